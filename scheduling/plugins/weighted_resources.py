"""What the plugins that score by requests have in common."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scheduling.framework import Cycle, Floats, Rows

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


@dataclass(frozen=True)
class WeightedResource:
    name: str
    weight: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.weight <= 100:
            raise ValueError(f"the weight of {self.name} must be from 1 to 100")


CPU_AND_MEMORY = (WeightedResource("cpu"), WeightedResource("memory"))


class Demand(NamedTuple):
    """One resource over the scored nodes, with the pod counted."""

    weight: int
    requested: Floats
    allocatable: Floats


def demands(
    cycle: Cycle, rows: Rows, resources: Iterable[WeightedResource], *, with_stand_ins: bool
) -> Iterator[Demand]:
    """`with_stand_ins` counts a small request for each container that states none."""
    nodes, asked = cycle.nodes, cycle.pod.resources
    for each in resources:
        name = each.name
        if with_stand_ins and name in ("cpu", "memory"):
            column = nodes.scored_requested[name]
            amount = asked.scored_container_requests.get(name, 0)
        elif name in _ALWAYS_SCORED or name in asked.requests:
            column, amount = nodes.requested[name], asked.requests.get(name, 0)
        else:
            continue
        yield Demand(each.weight, column[rows] + amount, nodes.allocatable[name][rows])
