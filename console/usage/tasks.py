import time

from console.background import every
from console.celery import app
from console.usage.retention import prune_usage
from console.usage.summaries import reconcile_summaries
from console.usage.workloads import fold_pod_usage


@app.task
def refresh_summaries(node_names: list[str] | None = None) -> None:
    reconcile_summaries(time.time(), node_names)


@app.task
def fold_usage() -> None:
    fold_pod_usage(time.time())


@app.task
def prune() -> None:
    prune_usage(time.time())


every(15, refresh_summaries)
every(30, fold_usage)
every(300, prune)
