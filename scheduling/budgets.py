"""Pod disruption budgets."""

from typing import NamedTuple

from scheduling.raw import Raw
from scheduling.selectors import LabelSelector


class Budget(NamedTuple):
    name: str
    # None selects no pod.
    selector: LabelSelector | None
    disruptions_allowed: int
    # Pods whose eviction the figure above already counts.
    disrupted_pods: frozenset[str]


def parse_budget(raw: Raw) -> Budget:
    selector, status = (raw.get("spec") or {}).get("selector"), raw.get("status") or {}
    return Budget(
        raw["metadata"]["name"],
        None if selector is None else LabelSelector.parse(selector),
        int(status.get("disruptionsAllowed") or 0),
        frozenset(status.get("disruptedPods") or ()),
    )
