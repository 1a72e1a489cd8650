import time

from django.db.models import QuerySet

from console.runtime.clock import skew_seconds
from console.runtime.models import Heartbeat

_SILENT_AFTER_SECONDS = 10


def running_schedulers() -> QuerySet[Heartbeat]:
    """Beats are dated by the database's clock."""
    return Heartbeat.objects.filter(
        beat_at__gte=time.time() - skew_seconds() - _SILENT_AFTER_SECONDS
    )
