import time

from console.background import every
from console.celery import app
from console.monitoring.models import Contribution, Totals
from console.monitoring.publishing import PUBLISH_EVERY_SECONDS, copy_queue, note_oldest
from console.runtime.controllers import Controller, register_controller
from console.usage.models import DAY

register_controller(
    Controller("measuring the queue", PUBLISH_EVERY_SECONDS, copy_queue, note_oldest)
)


@app.task
def note_background_work() -> None:
    """That this runs shows that beat, the broker and a worker all do."""
    now = time.time()
    Totals.objects.update_or_create(pk=1, defaults={"background_at": now})
    Contribution.objects.filter(published_at__lt=now - DAY).delete()


every(10, note_background_work)
