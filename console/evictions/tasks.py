import time

from console.background import every
from console.celery import app
from console.evictions.models import Eviction
from console.evictions.pressure import PressureRound
from console.runtime.controllers import Controller, register_controller
from console.usage.models import DAY

_KEPT_SECONDS = 30 * DAY

_round = PressureRound()
register_controller(Controller("relieving pressure", 2, _round.observe, _round.act))


@app.task
def prune() -> None:
    Eviction.objects.filter(decided_at__lt=time.time() - _KEPT_SECONDS).delete()


every(3600, prune)
