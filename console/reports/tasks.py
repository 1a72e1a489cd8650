import time

from console.background import every
from console.celery import app
from console.reports.retention import prune_records


@app.task
def prune() -> None:
    prune_records(time.time())


every(3600, prune)
