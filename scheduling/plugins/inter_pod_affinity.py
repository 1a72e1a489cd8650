from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scheduling.constraints import PodTerm
from scheduling.framework import MAX_SCORE, Change, Cycle, Floats, Mask, Plugin, Refusal, Rows
from scheduling.pod import Pod
from scheduling.pod_index import AllOf, Holding, Query, Selected


@dataclass(frozen=True)
class InterPodAffinity(Plugin):
    """Pod affinity and anti-affinity: the pod's own, and that of the pods already placed."""

    name = "InterPodAffinity"
    wakes_on = Change.NODE | Change.POD_PLACED | Change.POD_LEFT | Change.OTHER
    default_weight = 2

    # What a placed pod's required affinity for the newcomer adds to the score of its domain.
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.hard_pod_affinity_weight <= MAX_SCORE:
            raise ValueError("hardPodAffinityWeight must be from 0 to 100")

    def is_affected_by(self, cycle: Cycle, other: Pod) -> bool:
        if not self._is_engaged(cycle):
            return False
        selected_by = cycle.cluster.selected_by
        return any(
            not term.weight and _sought_by(cycle, term).matches(other)
            for term in cycle.pod.pod_terms
        ) or any(
            term.repels and not term.weight and selected_by(term).matches(cycle.pod)
            for term in other.pod_terms
        )

    def filter(self, cycle: Cycle) -> Iterator[Refusal]:
        if cycle.moved and not self._is_engaged(cycle):
            return
        required = [term for term in cycle.pod.pod_terms if not term.weight]
        attracting = [term for term in required if not term.repels]
        own = [(term, _sought_by(cycle, term)) for term in required if term.repels]
        others = [(t, Holding(t)) for t in _terms_about(cycle) if t.repels and not t.weight]
        # A node is refused for the first of the three rules that it breaks.
        refused: Mask | bool = False
        if attracting:
            refused = ~_attracted(cycle, attracting)
            yield Refusal(refused, "node(s) didn't match pod affinity rules", unresolvable=True)
        for repelling, reason in (
            (own, "node(s) didn't match pod anti-affinity rules"),
            (others, "node(s) didn't satisfy existing pods anti-affinity rules"),
        ):
            for term, query in repelling:
                occupied = _count_around(cycle, term, query) > 0
                yield Refusal(occupied > refused, reason)
                refused = occupied | refused

    def rivals(self, cycle: Cycle) -> Iterator[tuple[str, Query]]:
        """The pods that keep this one out of their domain, with that domain's key."""
        for term in cycle.pod.pod_terms:
            if term.repels and not term.weight:
                yield term.topology_key, _sought_by(cycle, term)
        for term in _terms_about(cycle):
            if term.repels and not term.weight:
                yield term.topology_key, Holding(term)

    def score(self, cycle: Cycle, rows: Rows) -> Floats | None:
        pulls: list[tuple[PodTerm, Query]] = [
            (term, _sought_by(cycle, term)) for term in cycle.pod.pod_terms if term.weight
        ]
        if pulls or not self.ignore_preferred_terms_of_existing_pods:
            pulls += [(t, Holding(t)) for t in _terms_about(cycle) if t.weight or not t.repels]
        if not pulls:
            return None
        total = np.zeros(len(cycle.nodes))
        for term, query in pulls:
            weight = -term.weight if term.repels else term.weight or self.hard_pod_affinity_weight
            total += weight * _count_around(cycle, term, query)
        return total[rows]

    def normalize_score(self, cycle: Cycle, scores: Floats) -> Floats:
        lowest, span = scores.min(), np.ptp(scores)
        return np.floor(MAX_SCORE * ((scores - lowest) / span)) if span else np.zeros_like(scores)

    def _is_engaged(self, cycle: Cycle) -> bool:
        """Whether a rule applied before any trial. If none did, kube-scheduler skips the filter,
        and so never sees a nominee's anti-affinity. A trial asks this before its first move.
        """
        if self.name not in cycle.state:
            cycle.state[self.name] = any(not term.weight for term in cycle.pod.pod_terms) or any(
                _count_around(cycle, term, Holding(term)).any()
                for term in _terms_about(cycle)
                if term.repels and not term.weight
            )
        return bool(cycle.state[self.name])


def _sought_by(cycle: Cycle, term: PodTerm) -> Selected:
    """The pods that a term of the pod being placed is about.

    For these terms, kube-scheduler 1.34 also tries the namespace selector on an empty set of
    labels. So one with only NotIn and DoesNotExist reaches every namespace.
    """
    scope = term.namespace_selector
    if scope is not None and scope.matches({}):
        return Selected(term.selector, None)
    return cycle.cluster.selected_by(term)


def _terms_about(cycle: Cycle) -> list[PodTerm]:
    """The terms of placed pods that select this pod."""
    cluster, pod = cycle.cluster, cycle.pod
    return [t for t in cluster.index.terms_selecting(pod) if cluster.selected_by(t).matches(pod)]


def _count_around(cycle: Cycle, term: PodTerm, query: Query) -> Floats:
    return cycle.nodes.domains(term.topology_key).total_around(cycle.cluster.index.counts(query))


def _attracted(cycle: Cycle, terms: list[PodTerm]) -> Mask:
    """The nodes that share each term's domain with a pod that matches all the terms."""
    query = AllOf(tuple(_sought_by(cycle, term) for term in terms))
    near = [_count_around(cycle, term, query) > 0 for term in terms]
    if not any(each.any() for each in near) and query.matches(cycle.pod):
        # The first of a group that wants to be together may go wherever the keys exist.
        near = [cycle.nodes.domains(term.topology_key).labelled for term in terms]
    attracted: Mask = np.logical_and.reduce(near)
    return attracted
