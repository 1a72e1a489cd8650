"""The Celery app. Tasks live in each Django app's `tasks` module."""

import os
from typing import Any

from celery import Celery, signals
from kombu.transport import TRANSPORT_ALIASES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
TRANSPORT_ALIASES["sqla"] = "console.broker:Transport"

app = Celery("loadline")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@signals.setup_logging.connect
def _keep_django_logging(**_: Any) -> None:
    """With a receiver here, Celery leaves the LOGGING setting in force."""


@signals.celeryd_init.connect
def _add_scheduler_step(**_: Any) -> None:
    # Read when the worker starts, not on import: workers are forked from one loaded process.
    if os.environ.get("LOADLINE_ROLE") == "scheduler":
        from console.runtime.bootstep import SchedulerStep

        app.steps["worker"].add(SchedulerStep)
