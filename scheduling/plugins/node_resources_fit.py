from collections.abc import Iterator

import numpy as np

from scheduling.framework import MAX_SCORE, Change, Cycle, Floats, Plugin, Refusal, Rows
from scheduling.units import format_amount


class NodeResourcesFit(Plugin):
    """Refuses nodes without room for the pod's requests, and prefers those with the most left."""

    name = "NodeResourcesFit"
    wakes_on = Change.NODE | Change.POD_LEFT

    def filter(self, cycle: Cycle) -> Iterator[Refusal]:
        allocatable, requested = cycle.nodes.allocatable, cycle.nodes.requested
        yield Refusal(requested["pods"] >= allocatable["pods"], "Too many pods")
        for resource, amount in cycle.pod.requests.items():
            short = requested[resource] + amount > allocatable[resource]
            if np.count_nonzero(short):
                yield Refusal(short, f"Insufficient {resource}", allocatable[resource] < amount)

    def score(self, cycle: Cycle, rows: Rows) -> Floats:
        nodes, wanted = cycle.nodes, cycle.pod.resources.scored_requests
        total: Floats | float = 0
        for resource in ("cpu", "memory"):
            allocatable = nodes.allocatable[resource][rows]
            free = allocatable - nodes.scored_requested[resource][rows] - wanted.get(resource, 0)
            total += np.floor(np.maximum(free, 0) * MAX_SCORE / np.maximum(allocatable, 1))
        return np.floor(total / 2)

    def figures(self, cycle: Cycle, row: int) -> Iterator[str]:
        nodes = cycle.nodes
        for resource, amount in cycle.pod.requests.items():
            allocatable = nodes.allocatable[resource].item(row)
            free = allocatable - nodes.requested[resource].item(row)
            yield (
                f"{resource}: requests {format_amount(resource, amount)}; "
                f"{format_amount(resource, free)} of {format_amount(resource, allocatable)} free"
            )
