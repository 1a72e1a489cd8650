import os
from functools import cache

from django.conf import settings

from console.runtime.cluster_api import ClusterApi
from console.runtime.controllers import Controller, register_controller
from console.sources.collector import Collector
from console.sources.config import configured_sources
from console.sources.kubernetes_sources import Koordinator

_ROUND_SECONDS = 10


@cache
def _collector() -> Collector:
    return Collector([Koordinator()] if settings.SIMULATED else configured_sources(os.environ))


def _collect(_: None, api: ClusterApi) -> None:
    _collector().collect(api)


register_controller(
    Controller("reading load sources", _ROUND_SECONDS, lambda scheduler, now: None, _collect)
)
