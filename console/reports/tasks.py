import time

from console.background import every
from console.celery import app
from console.reports.cluster import record_size
from console.reports.prepared import prepare_report
from console.reports.retention import prune_records
from console.reports.spare import SpareNodeFinder
from console.runtime.controllers import register_steward


@app.task
def prune() -> None:
    prune_records(time.time())


@app.task
def note_cluster_size() -> None:
    record_size(time.time())


@app.task
def prepare_cluster_report() -> None:
    prepare_report(time.time())


every(3600, prune)
every(30, prepare_cluster_report)
every(15, note_cluster_size)
register_steward("looking for spare nodes", SpareNodeFinder)
