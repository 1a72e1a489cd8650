"""The arithmetic of batch suppression. CPU is in millicores."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

MIN_LIMIT_MILLI = 20
# The kernel's least quota, 1 ms in a period of 100 ms.
_MIN_POD_MILLI = 10
# A little over half a CPU, so that an allowance near the middle does not flap.
_CPU_COUNT_SLACK_MILLI = 600


def allowance_milli(
    *,
    capacity_milli: int,
    threshold_percent: float,
    node_milli: int,
    service_milli: int,
    batch_milli: int,
) -> int:
    """What is left below the threshold after service pods and the system."""
    system_milli = max(node_milli - service_milli - batch_milli, 0)
    return int(capacity_milli * threshold_percent // 100) - service_milli - system_milli


def at_least_minimum(milli: int, capacity_milli: int, min_percent: float | None) -> int:
    return max(milli, int(capacity_milli * (min_percent or 0) // 100), MIN_LIMIT_MILLI)


def next_limit_milli(capacity_milli: int, allowance: int, current: int | None) -> int:
    """Fall at once, rise by a tenth of the node at most, and skip changes under a hundredth."""
    wanted = max(allowance, MIN_LIMIT_MILLI)
    if current is None:
        return wanted
    if abs(wanted - current) < capacity_milli / 100 and wanted != MIN_LIMIT_MILLI:
        return current
    return min(wanted, current + capacity_milli // 10)


def cpu_count(limit_milli: int, current_count: int | None) -> int:
    if current_count and abs(limit_milli - 1000 * current_count) <= _CPU_COUNT_SLACK_MILLI:
        return current_count
    return max((limit_milli + 500) // 1000, 1)


def batch_cpu_order(cpus: Sequence[Sequence[int]]) -> list[int]:
    """Order [id, core, socket, zone] rows as batch work takes them.

    Whole cores, so that it shares few with services, and from each zone in turn. The highest
    come first, since interrupts and the kubelet's reserved CPUs favour the lowest.
    """
    zones: dict[int, dict[tuple[int, int], list[int]]] = {}
    for cpu, core, socket, zone in sorted(cpus, key=lambda row: -row[0]):
        zones.setdefault(zone, {}).setdefault((socket, core), []).append(cpu)
    turns = zip_longest(*(cores.values() for cores in zones.values()))
    return [cpu for turn in turns for siblings in turn for cpu in siblings or ()]


def split_quota(limit_milli: int, used_milli: Mapping[str, int]) -> dict[str, int]:
    """Equal parts, except that a quiet pod keeps only room to double, and the rest goes by use."""
    parts, left = {}, limit_milli
    spare = min(50, limit_milli // (4 * len(used_milli) or 1))
    weight = sum(used_milli.values()) + len(used_milli)
    modest_first = sorted(used_milli, key=lambda uid: (used_milli[uid], uid))
    for position, uid in enumerate(modest_first):
        parts[uid] = min(left // (len(modest_first) - position), 2 * used_milli[uid] + spare)
        left -= parts[uid]
    return {
        uid: max((part + left * (used_milli[uid] + 1) // weight) // _MIN_POD_MILLI, 1)
        * _MIN_POD_MILLI
        for uid, part in parts.items()
    }
