import threading
import time

from console.background import every
from console.celery import app
from console.usage.retention import prune_usage
from console.usage.summaries import reconcile_summaries
from console.usage.workloads import fold_pod_usage, fold_urgent_usage

_folding = threading.Lock()


@app.task
def refresh_summaries(node_names: list[str] | None = None) -> None:
    reconcile_summaries(time.time(), node_names)


@app.task
def fold_usage() -> None:
    fold_pod_usage(time.time())


@app.task
def fold_urgent() -> None:
    # Behind a long fold, these runs would take up every thread of the worker.
    if _folding.acquire(blocking=False):
        try:
            fold_urgent_usage(time.time())
        finally:
            _folding.release()


@app.task
def prune() -> None:
    prune_usage(time.time())


every(3, fold_urgent)
every(15, refresh_summaries)
every(30, fold_usage)
every(300, prune)
