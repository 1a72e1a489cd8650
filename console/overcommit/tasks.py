import time

from console.background import every
from console.celery import app
from console.overcommit.history import prune_history
from console.overcommit.publisher import ROUND_SECONDS, Publisher
from console.runtime.controllers import Controller, register_controller


@app.task
def prune() -> None:
    prune_history(time.time())


# Thinning reads the whole week's points.
every(3600, prune)

_publisher = Publisher()
register_controller(
    Controller("publishing batch capacity", ROUND_SECONDS, _publisher.observe, _publisher.act)
)
