from collections.abc import Iterator

import numpy as np

from scheduling.constraints import NodeTerm
from scheduling.framework import (
    Change,
    Cycle,
    Deny,
    Floats,
    Plugin,
    Refusal,
    Rows,
    scale_to_highest,
)


class NodeAffinity(Plugin):
    """The pod's node selector and node affinity."""

    name = "NodeAffinity"
    wakes_on = Change.NODE

    def pre_filter(self, cycle: Cycle) -> Deny | Refusal | None:
        names = _pinned_names(cycle.pod.node_rules.required or ())
        if names is None:
            return None
        if not names:
            return Deny("pod affinity terms conflict")
        others = cycle.nodes.everywhere()
        others[[cycle.nodes.row_of[name] for name in names if name in cycle.nodes.row_of]] = False
        return Refusal(others, f"node(s) didn't satisfy plugin(s) [{self.name}]", unresolvable=True)

    def filter(self, cycle: Cycle) -> Iterator[Refusal]:
        rules = cycle.pod.node_rules
        if rules.selector.requirements or rules.required is not None:
            reason = "node(s) didn't match Pod's node affinity/selector"
            yield Refusal(~cycle.nodes.admitted_by(rules), reason, unresolvable=True)

    def score(self, cycle: Cycle, rows: Rows) -> Floats | None:
        preferred, nodes = cycle.pod.node_rules.preferred, cycle.nodes
        if not preferred:
            return None

        def sum_weights() -> Floats:
            weights = np.zeros(len(nodes))
            for weight, term in preferred:
                weights += weight * nodes.in_any_term([term])
            return weights

        return nodes.cached((self.name, preferred), sum_weights)[rows]

    def normalize_score(self, cycle: Cycle, scores: Floats) -> Floats:
        return scale_to_highest(scores)


def _pinned_names(terms: tuple[NodeTerm, ...]) -> set[str] | None:
    """The nodes that the terms name, if every term names some."""
    names: set[str] = set()
    for term in terms:
        lists = [each.values for each in term.names if each.operator == "In"]
        if not lists:
            return None
        names |= frozenset.intersection(*lists)
    return names if terms else None
