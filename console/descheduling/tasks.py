import time

from console.background import every
from console.celery import app
from console.descheduling.models import Migration
from console.descheduling.rounds import Descheduler
from console.runtime.controllers import register_steward
from console.usage.models import DAY, HOUR

_KEPT_SECONDS = 30 * DAY

register_steward("descheduling", Descheduler)


@app.task
def prune() -> None:
    Migration.objects.filter(decided_at__lt=time.time() - _KEPT_SECONDS).delete()


every(HOUR, prune)
