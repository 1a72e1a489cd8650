"""What a pod is expected to use before it has been measured."""

import math

from scheduling.load import Usage
from scheduling.pod import Pod
from scheduling.policy import Threshold
from scheduling.resources import BATCH_CPU, BATCH_MEMORY, MID_CPU, MID_MEMORY, Resources

# For a pod that states no size at all.
_UNSIZED = Usage(cpu_milli=250, memory_bytes=200 * 2**20)
_CPU_NAMES = ("cpu", BATCH_CPU, MID_CPU)
_MEMORY_NAMES = ("memory", BATCH_MEMORY, MID_MEMORY)


def estimate_from_size(pod: Pod, threshold: Threshold) -> Usage:
    """The threshold's share of the larger of request and limit, and never above the limit."""
    resources = pod.resources
    return Usage(
        _share(resources, _CPU_NAMES, threshold.estimate_cpu_percent, _UNSIZED.cpu_milli),
        _share(resources, _MEMORY_NAMES, threshold.estimate_memory_percent, _UNSIZED.memory_bytes),
    )


def _share(resources: Resources, names: tuple[str, ...], percent: float, unsized: float) -> float:
    for name in names:
        limit = resources.limits.get(name, 0)
        size = max(resources.requests.get(name, 0), limit)
        if size:
            return min(math.floor(size * percent / 100 + 0.5), limit or math.inf)
    return unsized
