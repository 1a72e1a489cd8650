"""Runs a profile's filters, and words the result as kube-scheduler does."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from scheduling.columns import Mask
from scheduling.framework import Cycle, Deny, Plugin, Refusal
from scheduling.profile import Profile


@dataclass(slots=True)
class Verdict:
    """Why nodes were refused. Each node is charged to the first plugin that refused it."""

    refusals: list[tuple[Plugin, Refusal]] = field(default_factory=list)
    # Set when a PreFilter plugin turned the pod down outright.
    denial: str | None = None

    def refuse(self, cycle: Cycle, plugin: Plugin, refusals: Iterable[Refusal]) -> None:
        # All of one plugin's reasons count, so they are judged against the same nodes.
        remaining = cycle.feasible
        for refusal in refusals:
            nodes = refusal.nodes & remaining
            if np.count_nonzero(nodes):
                self.refusals.append((plugin, Refusal(nodes, *refusal[1:])))
                cycle.feasible = cycle.feasible & ~nodes

    def resolvable(self, node_count: int) -> Mask:
        mask = np.ones(node_count, bool)
        for _, refusal in self.refusals:
            mask &= ~(refusal.nodes & refusal.unresolvable)
        return mask

    def message(self, node_count: int) -> str:
        if self.denial is not None:
            return f"0/{node_count} nodes are available: {self.denial}."
        counts: Counter[str] = Counter()
        for _, refusal in self.refusals:
            counts[refusal.reason] += int(np.count_nonzero(refusal.nodes))
        return unavailable_message(node_count, counts)


def unavailable_message(node_count: int, counts: Mapping[str, int]) -> str:
    reasons = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
    return f"0/{node_count} nodes are available: {', '.join(reasons)}."


def run_filters(cycle: Cycle, profile: Profile) -> Verdict:
    """Narrow `cycle.feasible` to the nodes that can take the pod."""
    verdict = Verdict()
    for plugin in profile.at["pre_filter"]:
        outcome = plugin.pre_filter(cycle)
        if isinstance(outcome, Deny):
            cycle.feasible = cycle.nodes.everywhere()
            denied = Verdict(denial=outcome.reason)
            denied.refuse(cycle, plugin, [Refusal(cycle.feasible, *outcome)])
            return denied
        if outcome is not None:
            verdict.refuse(cycle, plugin, [outcome])
    for last in (False, True):
        for plugin in profile.at["filter"]:
            if plugin.filters_last is last:
                verdict.refuse(cycle, plugin, plugin.filter(cycle))
    return verdict
