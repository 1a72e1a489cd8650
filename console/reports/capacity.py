"""A tenant's capacity report. The page, the JSON and the CSV all show this one result."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from console.policies.models import Revision
from console.policies.store import current_policies
from console.reports.holdings import requested_levels
from console.tenants.tree import namespaces_under
from console.usage.models import DAY, HOUR
from console.usage.report import Floats
from console.usage.slots import SLOT_SECONDS, USE, mean_use, measured_seconds, measured_span
from console.usage.workloads import WHOLE_NAMESPACE, fold_small_backlog, read_slots
from scheduling.policy import PolicyDocument, Tenant

MEASURES = ("guaranteed", "requested", "used", "borrowed", "lent")
FIGURES = (
    *(f"{measure}CoreHours" for measure in MEASURES),
    *(f"{measure}GiBHours" for measure in MEASURES),
    "p99Cores",
    "p99GiB",
    "dataPercent",
)
SERIES_FIGURES = ("requestedCores", "requestedGiB", "usedCores", "usedGiB")

# Millicores in a core, and bytes in a GiB.
_UNITS = np.array([1000, 2**30])
_SERIES_STEPS_SECONDS = (SLOT_SECONDS, HOUR, 6 * HOUR, DAY)
_MAX_SERIES_POINTS = 750


def capacity_report(tenant: Tenant, start: float, end: float, now: float) -> dict[str, Any]:
    """Return the figures for a period, for each UTC day of it, and a series for charts."""
    fold_small_backlog(now)
    step = next(s for s in _SERIES_STEPS_SECONDS if (end - start) / s <= _MAX_SERIES_POINTS)
    # Every step divides a day, so these edges hold the days' edges too.
    edges = _edges(start, end, step)
    namespaces = namespaces_under(current_policies(), tenant.name)
    revised_at, guarantees = _guarantees(tenant)
    times, requested = requested_levels(namespaces, np.union1d(edges, revised_at.clip(start, end)))
    timeline = _Timeline(
        times,
        requested,
        guarantees[revised_at.searchsorted(times[:-1], "right")],
        *read_slots(namespaces, WHOLE_NAMESPACE, start, end),
    )
    return {
        "tenant": tenant.name,
        "namespaces": namespaces,
        **timeline.figures(start, end),
        "days": [timeline.figures(*day) for day in pairwise(_edges(start, end, DAY).tolist())],
        "step": step,
        "series": [timeline.point(*part) for part in pairwise(edges.tolist())],
    }


def _guarantees(tenant: Tenant) -> tuple[Floats, Floats]:
    """Return when each revision was saved, and the millicores and bytes that were guaranteed.

    Those have one row more: the first is for the time before the tenant existed.
    """
    revisions = Revision.objects.filter(
        document__kind="Tenant", document__name=tenant.name, document__deleted_at=None
    )
    times, levels = [], [(0, 0)]
    for each in revisions.order_by("number"):
        quota = dict(PolicyDocument("Tenant", tenant.name, each.spec).build().quota_min)
        times.append(each.created_at)
        levels.append((quota.get("cpu", 0), quota.get("memory", 0)))
    # Web processes' clocks may differ, but revisions took effect in their order.
    return np.maximum.accumulate(np.array(times, np.float64)), np.array(levels, np.float64)


def _edges(start: float, end: float, step: int) -> Floats:
    return np.array([start, *np.arange((start // step + 1) * step, end, step), end], np.float64)


def _rounded(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else round(value, 6) for value in values.tolist()]


@dataclass(frozen=True, slots=True)
class _Timeline:
    change_times: Floats
    requested: Floats
    guaranteed: Floats
    slot_times: Floats
    slots: Floats

    def figures(self, start: float, end: float) -> dict[str, Any]:
        seconds, requested, guaranteed = self._levels(start, end)
        slots, shares = self._usage(start, end)
        measured = measured_seconds(slots)
        seconds_with_data = shares @ measured
        integrals = [
            seconds @ guaranteed,
            seconds @ requested,
            np.where(seconds_with_data > 0, shares @ slots[:, USE], np.nan),
            seconds @ np.maximum(requested - guaranteed, 0),
            seconds @ np.maximum(guaranteed - requested, 0),
        ]
        p99s = np.full(2, np.nan)
        for resource, means in enumerate(mean_use(slots, measured).T):
            if len(known := means[~np.isnan(means)]):
                p99s[resource] = np.percentile(known, 99, method="inverted_cdf")
        values = np.concatenate(
            [
                (np.array(integrals) / _UNITS / HOUR).T.ravel(),
                p99s / _UNITS,
                [100 * seconds_with_data.min() / (end - start)],
            ]
        )
        return {"from": start, "to": end, **dict(zip(FIGURES, _rounded(values), strict=True))}

    def point(self, start: float, end: float) -> dict[str, Any]:
        seconds, requested, _ = self._levels(start, end)
        slots, shares = self._usage(start, end)
        used = mean_use((shares @ slots)[None], (shares @ measured_seconds(slots))[None])[0]
        values = (np.array([seconds @ requested / (end - start), used]) / _UNITS).ravel()
        return {"time": start, **dict(zip(SERIES_FIGURES, _rounded(values), strict=True))}

    def _levels(self, start: float, end: float) -> tuple[Floats, Floats, Floats]:
        """Return how long each step lasted, and what was requested and guaranteed in it."""
        first, last = self.change_times.searchsorted([start, end])
        seconds = np.diff(self.change_times[first : last + 1])
        return seconds, self.requested[first:last], self.guaranteed[first:last]

    def _usage(self, start: float, end: float) -> tuple[Floats, Floats]:
        """Return the slots measured in a period, and the share of each that lies inside it."""
        first = self.slot_times.searchsorted(start - SLOT_SECONDS, "right")
        part = slice(first, self.slot_times.searchsorted(end))
        times, slots = self.slot_times[part], self.slots[part]
        opens, closes = measured_span(slots)
        inside = np.minimum(times + closes, end) - np.maximum(times + opens, start)
        kept = inside > 0
        return slots[kept], inside[kept] / (closes - opens)[kept]
