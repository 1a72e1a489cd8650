import time
from typing import Any

from django.db.models import QuerySet

from console.background import every
from console.celery import app
from console.decisions.models import Decision, Pod
from console.runtime.models import Heartbeat

_KEEP_ENDED_PODS_SECONDS = 7 * 86400
_KEEP_HEARTBEATS_SECONDS = 3600
_BATCH = 900


@app.task
def forget_old_pods() -> None:
    """A pod and its decisions are kept for as long as it lives, and a week after."""
    now = time.time()
    cutoff = now - _KEEP_ENDED_PODS_SECONDS
    _delete_in_batches(Pod.objects.filter(ended_at__lt=cutoff))
    old_decisions = Decision.objects.filter(decided_at__lt=cutoff)
    _delete_in_batches(old_decisions.exclude(pod_uid__in=Pod.objects.values("uid")))
    Heartbeat.objects.filter(beat_at__lt=now - _KEEP_HEARTBEATS_SECONDS).delete()


def _delete_in_batches(rows: QuerySet[Any]) -> None:
    """Short transactions, since SQLite has one writer at a time."""
    keys = list(rows.values_list("pk", flat=True))
    for start in range(0, len(keys), _BATCH):
        rows.model.objects.filter(pk__in=keys[start : start + _BATCH]).delete()


every(3600, forget_old_pods)
