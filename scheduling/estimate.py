"""What a pod is expected to use before it has been measured."""

import math

from scheduling.history.table import HistoryTable
from scheduling.load import Usage
from scheduling.pod import Pod
from scheduling.policy import Threshold
from scheduling.resources import BATCH_CPU, BATCH_MEMORY, MID_CPU, MID_MEMORY, Resources

# For a pod that states no size at all.
_UNSIZED = Usage(cpu_milli=250, memory_bytes=200 * 2**20)
_CPU_NAMES = ("cpu", BATCH_CPU, MID_CPU)
_MEMORY_NAMES = ("memory", BATCH_MEMORY, MID_MEMORY)


def estimate(pod: Pod, threshold: Threshold, history: HistoryTable) -> Usage:
    """From its workload's past, or else from its size. Never above its limit."""
    row = history.row_of.get((pod.namespace, pod.workload))
    if row is None:
        return estimate_from_size(pod, threshold)
    past = history.aggregate(row, threshold.aggregation, threshold.window_seconds)
    resources = pod.resources
    return Usage(
        _capped(round(past.cpu_milli), resources, _CPU_NAMES),
        _capped(round(past.memory_bytes), resources, _MEMORY_NAMES),
    )


def estimate_from_size(pod: Pod, threshold: Threshold) -> Usage:
    """The threshold's share of the larger of request and limit, and never above the limit."""
    resources = pod.resources
    return Usage(
        _share(resources, _CPU_NAMES, threshold.estimate_cpu_percent, _UNSIZED.cpu_milli),
        _share(resources, _MEMORY_NAMES, threshold.estimate_memory_percent, _UNSIZED.memory_bytes),
    )


def _capped(amount: float, resources: Resources, names: tuple[str, ...]) -> float:
    """A limit that only some containers have, such as a sidecar's, does not bound the pod."""
    for name in names:
        if (limit := resources.limits.get(name, 0)) >= max(resources.requests.get(name, 0), 1):
            return limit if amount > limit and name not in resources.partial_limits else amount
    return amount


def _share(resources: Resources, names: tuple[str, ...], percent: float, unsized: float) -> float:
    for name in names:
        limit = resources.limits.get(name, 0)
        size = max(resources.requests.get(name, 0), limit)
        if size:
            share = math.floor(size * percent / 100 + 0.5)
            return _capped(share, resources, (name,)) if 0 < limit < share else share
    return unsized
