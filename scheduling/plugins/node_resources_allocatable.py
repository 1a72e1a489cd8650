from dataclasses import dataclass
from typing import Literal

import numpy as np

from scheduling.framework import Cycle, Floats, Plugin, Rows, scale_to_range


@dataclass(frozen=True)
class AllocatableWeight:
    """Unlike other plugins' weights, this one also converts units, so it may be far above 100."""

    name: str
    weight: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.weight < 2**63:
            raise ValueError(f"the weight of {self.name} must be from 1 to 2^63 - 1")


@dataclass(frozen=True)
class NodeResourcesAllocatable(Plugin):
    """Prefers the smallest nodes, or the largest, whatever runs on them."""

    name = "NodeResourcesAllocatable"

    mode: Literal["Least", "Most"] = "Least"
    # A millicore counts as much as a MiB.
    resources: tuple[AllocatableWeight, ...] = (
        AllocatableWeight("cpu", 1 << 20),
        AllocatableWeight("memory"),
    )

    def __post_init__(self) -> None:
        if not self.resources:
            raise ValueError("resources must name at least one resource")

    def score(self, cycle: Cycle, rows: Rows) -> Floats:
        allocatable = cycle.nodes.allocatable
        total = sum(float(each.weight) * allocatable[each.name][rows] for each in self.resources)
        size: Floats = np.floor(total / float(sum(each.weight for each in self.resources)))
        return -size if self.mode == "Least" else size

    def normalize_score(self, cycle: Cycle, scores: Floats) -> Floats:
        return scale_to_range(scores)
