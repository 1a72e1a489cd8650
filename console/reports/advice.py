"""Right-sizing: what a workload's pods should request, going by their measured use."""

from typing import Any

import numpy as np

from console.reports.archive import CPU, END, MEMORY, RUNNING, START
from console.reports.figures import UNITS, p99_of, rounded
from console.reports.measured import Use
from console.usage.models import HOUR
from console.usage.report import RESOURCES, Floats
from console.usage.slots import POD_SECONDS, mean_use, measured_seconds

SIZING_FIGURES = ("request", "p99", "peak", "suggested", "frees")
_LEAST_HOURS = 72
_LEAST_POD_DATA_PERCENT = 50
# A pod short of CPU slows down, but one short of memory is killed.
_MARGINS = np.array([1.15, 1.25])
_GRAINS = np.array([10, 16 * 2**20])
# A smaller change is not worth a restart.
_LEAST_CHANGE = 0.15


def advise(rows: Floats, use: Use, pod_data_percent: float | None, end: float) -> dict[str, Any]:
    """`rows` are one workload's. Figures are for one pod, but `frees`, in cores and GiB."""
    pods = rows[(rows[:, RUNNING] > 0) & (rows[:, END] >= end)]
    if reason := _why_none(len(pods), use, pod_data_percent or 0):
        return {"pods": len(pods), "reason": reason, **dict.fromkeys(RESOURCES)}
    requests = pods[:, [CPU, MEMORY]]
    newest = requests[pods[:, START].argmax()]
    per_pod = mean_use(use.slots, use.slots[:, POD_SECONDS])
    p99, peak = p99_of(per_pod), np.fmax.reduce(per_pod)
    wanted = np.array([p99[0], peak[1]]) * _MARGINS
    suggested = np.ceil((wanted / _GRAINS).round(3)).clip(1) * _GRAINS
    is_kept = (abs(suggested - newest) <= _LEAST_CHANGE * newest) & (newest * _MARGINS >= wanted)
    suggested = np.where(is_kept, newest, suggested)
    frees = np.where(is_kept, 0, (requests - suggested).sum(axis=0))
    table = np.array([newest, p99, peak, suggested, frees]) / UNITS
    sizes = {
        resource: {
            "action": "keep" if kept else "lower" if column[3] < column[0] else "raise",
            **dict(zip(SIZING_FIGURES, rounded(column), strict=True)),
        }
        if column[0]
        else None
        for resource, column, kept in zip(RESOURCES, table.T, is_kept, strict=True)
    }
    reason = None if newest.any() else "Its pods request no CPU or memory."
    return {"pods": len(pods), "reason": reason, **sizes}


def _why_none(pod_count: int, use: Use, pod_data_percent: float) -> str | None:
    hours = measured_seconds(use.slots).sum(axis=0).min() / HOUR
    if not pod_count:
        return "No pod of it ran at the end of the period."
    if hours < _LEAST_HOURS:
        return f"Too little data: {int(hours)} h measured, and advice needs {_LEAST_HOURS} h."
    if pod_data_percent < _LEAST_POD_DATA_PERCENT:
        return (
            f"Too little data: {int(pod_data_percent)}% of its pods' time was measured, "
            f"and advice needs {_LEAST_POD_DATA_PERCENT}%."
        )
    return None
