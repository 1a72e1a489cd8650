"""What tenants' pods requested, and when. A pod holds its requests from binding until it ends."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Collection

import numpy as np
from django.db import transaction
from django.db.models import Q, QuerySet, Sum

from console.decisions.models import Pod
from console.reports.models import HoldingDay
from console.usage.models import DAY, JobLock
from console.usage.packing import Blob, compress
from console.usage.report import HISTORY_SECONDS, Floats

POD_KEPT_SECONDS = 7 * DAY
_PODS_A_TRANSACTION = 500

# A holding's columns: a number for the pod, its start and end, then millicores and bytes.
_POD, _START, _END = range(3)
_REQUESTS = slice(3, 5)
_COLUMNS = 5


def requests_by_namespace(namespaces: Collection[str]) -> dict[str, tuple[int, int]]:
    """Return the millicores and bytes that bound, unfinished pods request now."""
    pods = Pod.objects.filter(namespace__in=namespaces, ended_at=None).exclude(node_name="")
    rows = pods.values_list("namespace").annotate(
        Sum("cpu_request_milli"), Sum("memory_request_bytes")
    )
    return {namespace: (int(cpu), int(memory)) for namespace, cpu, memory in rows}


def requested_cores(namespaces: Collection[str]) -> float:
    """Return the CPU that the namespaces hold now."""
    return sum(cpu_milli for cpu_milli, _ in requests_by_namespace(namespaces).values()) / 1000


def requested_levels(namespaces: Collection[str], edges: Floats) -> tuple[Floats, Floats]:
    """Return the total request between the first and last of `edges`, as a step function.

    The times include every edge. Row i of the levels, in millicores and bytes, holds from
    time i up to time i + 1.
    """
    start, end = edges[0], edges[-1]
    pods = Pod.objects.filter(
        Q(ended_at=None) | Q(ended_at__gt=start), namespace__in=namespaces, bound_at__lt=end
    )
    # Pods are read before the archive, so one that is pruned meanwhile is seen twice, not never.
    current = _holdings_of(pods, end)
    days = HoldingDay.objects.filter(namespace__in=namespaces, start__gt=start - DAY, start__lt=end)
    archived = np.concatenate([current[:0], *map(_unpack, days.values_list("holdings", flat=True))])
    holdings = np.concatenate([archived, current[~np.isin(current[:, _POD], archived[:, _POD])]])
    starts, ends = holdings[:, _START].clip(start, end), holdings[:, _END].clip(start, end)
    times = np.unique(np.concatenate([edges, starts, ends]))
    changes = np.zeros((len(times), 2))
    np.add.at(changes, times.searchsorted(starts), holdings[:, _REQUESTS])
    np.subtract.at(changes, times.searchsorted(np.maximum(starts, ends)), holdings[:, _REQUESTS])
    return times, changes.cumsum(axis=0)[:-1]


def prune_pods(now: float) -> None:
    """Delete the rows of pods that ended long ago, keeping exactly what they requested."""
    old = Pod.objects.filter(ended_at__lt=now - POD_KEPT_SECONDS)
    while uids := list(old.values_list("uid", flat=True)[:_PODS_A_TRANSACTION]):
        with transaction.atomic():
            JobLock.hold("prune-pods")
            pods = old.filter(pk__in=uids)
            for namespace in set(pods.values_list("namespace", flat=True)):
                _archive(namespace, _holdings_of(pods.filter(namespace=namespace), now), now)
            pods.delete()


def _holdings_of(pods: QuerySet[Pod], now: float) -> Floats:
    rows = pods.exclude(bound_at=None).values_list(
        "uid", "bound_at", "ended_at", "cpu_request_milli", "memory_request_bytes"
    )
    holdings = [
        (_number_of(uid), bound_at, now if ended_at is None else ended_at, cpu_milli, memory_bytes)
        for uid, bound_at, ended_at, cpu_milli, memory_bytes in rows
    ]
    return np.array(holdings, np.float64).reshape(-1, _COLUMNS)


def _number_of(uid: str) -> int:
    """Return 52 bits of a hash, which a float holds exactly."""
    return int.from_bytes(hashlib.blake2b(uid.encode(), digest_size=7).digest()) >> 4


def _unpack(blob: Blob) -> Floats:
    return np.frombuffer(zlib.decompress(blob), "<f8").reshape(-1, _COLUMNS)


def _archive(namespace: str, holdings: Floats, now: float) -> None:
    by_day = defaultdict(list)
    for pod, start, end, *requests in holdings.tolist():
        first_day = int(max(start, now - HISTORY_SECONDS) // DAY) * DAY
        for day in range(first_day, int(np.ceil(end)), DAY):
            by_day[day].append([pod, max(start, day), min(end, day + DAY), *requests])
    days = {day: np.array(rows) for day, rows in by_day.items()}
    stored = HoldingDay.objects.filter(namespace=namespace, start__in=list(days))
    for day, blob in stored.values_list("start", "holdings"):
        # A finished pod that is still in the cluster returns to the inventory on a relist.
        before, new = _unpack(blob), days[day]
        days[day] = np.concatenate([before, new[~np.isin(new[:, _POD], before[:, _POD])]])
    HoldingDay.objects.bulk_create(
        [
            HoldingDay(namespace=namespace, start=day, holdings=compress(h.astype("<f8").tobytes()))
            for day, h in days.items()
        ],
        update_conflicts=True,
        unique_fields=["namespace", "start"],
        update_fields=["holdings"],
    )
