"""Fold reported pod usage into the series of workloads and namespaces."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np
from django.db import transaction
from django.db.models import F, QuerySet

from console.decisions.models import Pod
from console.usage.models import DAY, HOUR, JobLock, PodBatch, UsageDay
from console.usage.report import Floats
from console.usage.slots import (
    COLUMNS,
    SLOT_SECONDS,
    SLOTS_A_DAY,
    add_slots,
    pack_slots,
    unpack_slots,
)

WHOLE_NAMESPACE = ""
# Long enough for a report on the last quarter.
WORKLOAD_KEPT_SECONDS = 100 * DAY
# Samples wait this long for their pod to appear in the inventory.
_ORPHAN_KEPT_SECONDS = 6 * HOUR
# These keep a transaction short, since on SQLite it holds up every other writer.
_BATCHES_A_TRANSACTION = 200
_SLOTS_A_TRANSACTION = 100_000
_KEYS_A_QUERY = 500
# Each fold rewrites its workloads' rows, so a large cluster's are left to gather for longer.
_SMALL_BACKLOG_BATCHES = 50
_LOCK = "fold"

_Days = dict[tuple[str, str, int], Floats]
_T = TypeVar("_T")


def chunks(items: Collection[_T]) -> Iterator[list[_T]]:
    """Split keys into lists short enough for one query's parameters."""
    rest = iter(items)
    while chunk := list(islice(rest, _KEYS_A_QUERY)):
        yield chunk


def fold_pod_usage(now: float) -> None:
    """Fold every batch that is due."""
    _fold_all(PodBatch.objects.filter(due_at__lte=now), now)


def fold_urgent_usage(now: float) -> None:
    """Fold a small backlog whole, and of a large one the reports that load history."""
    due = PodBatch.objects.filter(due_at__lte=now)
    if due[: _SMALL_BACKLOG_BATCHES + 1].count() > _SMALL_BACKLOG_BATCHES:
        due = due.filter(first_slot__lt=_first_live_slot(now))
    _fold_all(due, now)


def last_fold() -> int:
    """Return the newest revision. Every row with this one or a lower one is committed."""
    return JobLock.objects.filter(pk=_LOCK).values_list("last_run", flat=True).first() or 0


def fold_small_backlog(now: float) -> None:
    """Bring the series up to date for a reader, unless that would keep it waiting."""
    batches = PodBatch.objects.order_by("due_at")
    if 0 < batches[: _BATCHES_A_TRANSACTION + 1].count() <= _BATCHES_A_TRANSACTION:
        with transaction.atomic():
            JobLock.hold(_LOCK)
            _fold(batches, now)
        fold_pod_usage(now)


def read_slots(
    namespaces: Collection[str], workload: str, start: float, end: float
) -> tuple[Floats, Floats]:
    """Return the start of each slot that touches a period, and the namespaces' sums in it."""
    first, last = int(start // SLOT_SECONDS), int(-(-end // SLOT_SECONDS))
    origin = first // SLOTS_A_DAY * SLOTS_A_DAY
    slots = np.zeros((max(last - origin, 0) + SLOTS_A_DAY, COLUMNS))
    rows = UsageDay.objects.filter(
        namespace__in=namespaces,
        workload=workload,
        start__gte=origin * SLOT_SECONDS,
        start__lt=last * SLOT_SECONDS,
    )
    for day, blob in rows.values_list("start", "slots"):
        offset = day // SLOT_SECONDS - origin
        add_slots(slots[offset : offset + SLOTS_A_DAY], unpack_slots(blob))
    times = np.arange(first, last, dtype=np.float64) * SLOT_SECONDS
    return times, slots[first - origin :][: len(times)]


def _first_live_slot(now: float) -> int:
    """An agent's regular report lies in the present slot or the one before."""
    return int(now // SLOT_SECONDS) - 1


def _fold_all(batches: QuerySet[PodBatch], now: float) -> None:
    while batches.exists():
        with transaction.atomic():
            JobLock.hold(_LOCK)
            _fold(batches.order_by("due_at"), now)


def _fold(waiting: QuerySet[PodBatch], now: float) -> None:
    batches, slot_count = [], 0
    for batch in waiting[:_BATCHES_A_TRANSACTION]:
        slots = unpack_slots(batch.slots)
        batches.append((batch, slots.reshape(len(batch.uids), -1, COLUMNS)))
        if (slot_count := slot_count + len(slots)) > _SLOTS_A_TRANSACTION:
            break
    owners = {
        uid: owner
        for uids in chunks({uid for batch, _ in batches for uid in batch.uids})
        for uid, *owner in Pod.objects.filter(pk__in=uids).values_list(
            "uid", "namespace", "workload", "node_name"
        )
    }
    days: _Days = defaultdict(lambda: np.zeros((SLOTS_A_DAY, COLUMNS)))
    orphans = []
    for batch, slots in batches:
        unknown = []
        for index, uid in enumerate(batch.uids):
            namespace, workload, node_name = owners.get(uid, ("", "", ""))
            if not namespace or (batch.is_node_token and not node_name):
                unknown.append(index)
            elif node_name == batch.node_name or not batch.is_node_token:
                _add_pod(days, namespace, workload, batch.first_slot, slots[index], now)
        if unknown and now - batch.received_at < _ORPHAN_KEPT_SECONDS:
            orphans.append(_retry_of(batch, slots, unknown, now))
    if days:
        _save(days, now)
    PodBatch.objects.filter(pk__in=[batch.pk for batch, _ in batches]).delete()
    PodBatch.objects.bulk_create(orphans)


def _retry_of(batch: PodBatch, slots: Floats, pods: list[int], now: float) -> PodBatch:
    return PodBatch(
        node_name=batch.node_name,
        is_node_token=batch.is_node_token,
        received_at=batch.received_at,
        # The wait doubles, so that pods that never appear cost little.
        due_at=now + max(1.0, now - batch.received_at),
        uids=[batch.uids[index] for index in pods],
        first_slot=batch.first_slot,
        slots=pack_slots(slots[pods]),
    )


def _add_pod(
    days: _Days, namespace: str, workload: str, first_slot: int, slots: Floats, now: float
) -> None:
    while len(slots):
        day, offset = divmod(first_slot, SLOTS_A_DAY)
        part, slots = slots[: SLOTS_A_DAY - offset], slots[SLOTS_A_DAY - offset :]
        is_kept = day * DAY >= now - WORKLOAD_KEPT_SECONDS
        for name in {WHOLE_NAMESPACE, workload} if is_kept else {WHOLE_NAMESPACE}:
            add_slots(days[namespace, name, day * DAY][offset : offset + len(part)], part)
        first_slot += len(part)


def _save(days: _Days, now: float) -> None:
    JobLock.objects.filter(pk=_LOCK).update(last_run=F("last_run") + 1)
    revision, live = last_fold(), _first_live_slot(now)
    backfills = {
        key: revision
        for key, slots in days.items()
        if slots[: max(live - key[2] // SLOT_SECONDS, 0)].any()
    }
    for keys in chunks(sorted(days)):
        namespaces, workloads, starts = map(set, zip(*keys, strict=True))
        rows = UsageDay.objects.filter(
            namespace__in=namespaces, workload__in=workloads, start__in=starts
        )
        wanted = set(keys)
        for row in rows.values_list("namespace", "workload", "start", "slots", "backfill_revision"):
            if row[:3] in wanted:
                add_slots(days[row[:3]], unpack_slots(row[3]))
                backfills.setdefault(row[:3], row[4])
    UsageDay.objects.bulk_create(
        [
            UsageDay(
                namespace=namespace,
                workload=workload,
                start=start,
                slots=pack_slots(slots),
                revision=revision,
                backfill_revision=backfills.get((namespace, workload, start), 0),
            )
            for (namespace, workload, start), slots in days.items()
        ],
        update_conflicts=True,
        unique_fields=["namespace", "workload", "start"],
        update_fields=["slots", "revision", "backfill_revision"],
    )
