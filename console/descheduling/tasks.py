import time

from console.background import every
from console.celery import app
from console.descheduling.models import Migration, PreviewRequest
from console.descheduling.rounds import Descheduler
from console.runtime.controllers import register_steward
from console.usage.models import DAY, HOUR

_KEPT_SECONDS = 30 * DAY

register_steward("descheduling", Descheduler)


@app.task
def prune() -> None:
    now = time.time()
    Migration.objects.filter(decided_at__lt=now - _KEPT_SECONDS).delete()
    # Left by a web process that was killed while it waited.
    PreviewRequest.objects.filter(asked_at__lt=now - HOUR).delete()


every(HOUR, prune)
