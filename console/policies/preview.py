"""Which of today's nodes or pods a document selects."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from console.decisions.models import Pod
from console.nodes.models import Node
from console.policies.store import current_policies
from scheduling.policy import PolicyDocument, PolicySet, QoSPolicy, Threshold

_MAX_NAMES = 100


class Reach(NamedTuple):
    """`governed` leaves out the matches on which another document wins."""

    subject: str
    matched: int
    governed: int
    names: list[str]

    def as_json(self) -> dict[str, Any]:
        figures = {"matched": self.matched, "governed": self.governed, "names": self.names}
        return {self.subject: figures}


def reach_of(document: PolicyDocument) -> Reach:
    """As if `document` were in force beside the other current ones."""
    record = document.build()
    subject, find = _FINDERS.get(document.kind, ("pods", _selected_pods))
    matches = sorted(find(record, current_policies().with_record(record)))
    governed = [name for name, wins in matches if wins]
    return Reach(subject, len(matches), len(governed), governed[:_MAX_NAMES])


def _threshold_nodes(threshold: Threshold, policies: PolicySet) -> Iterator[tuple[str, bool]]:
    for name, labels in Node.objects.values_list("name", "labels"):
        if threshold.node_selector.matches(labels):
            yield name, policies.threshold_for(labels) is threshold


def _deschedule_nodes(policy: Any, policies: PolicySet) -> Iterator[tuple[str, bool]]:
    for name, labels in Node.objects.values_list("name", "labels"):
        if policy.node_selector.matches(labels):
            yield name, policies.deschedule_policy_for(labels) is policy


def _qos_pods(policy: QoSPolicy, policies: PolicySet) -> Iterator[tuple[str, bool]]:
    alone = PolicySet(qos_policies=(policy,), tenants=policies.tenants)
    nodes = dict(Node.objects.values_list("name", "labels"))
    pods = Pod.objects.filter(ended_at=None).values_list("namespace", "name", "labels", "node_name")
    for namespace, name, labels, node_name in pods:
        facts = (namespace, labels, nodes.get(node_name))
        if alone.qos_policy_for(*facts):
            yield f"{namespace}/{name}", policies.qos_policy_for(*facts) is policy


def _selected_pods(record: Any, policies: PolicySet) -> Iterator[tuple[str, bool]]:
    pods = Pod.objects.filter(ended_at=None)
    for name, *facts in pods.values_list("name", "namespace", "labels", "scheduler_name"):
        if record.selects_pod(*facts):
            yield f"{facts[0]}/{name}", True


def _owner_pods(reservation: Any, policies: PolicySet) -> Iterator[tuple[str, bool]]:
    pods = Pod.objects.filter(ended_at=None)
    for name, *facts in pods.values_list("name", "namespace", "labels", "workload"):
        if reservation.is_for(*facts):
            yield f"{facts[0]}/{name}", True


# A kind that is not listed answers through its `selects_pod`.
_FINDERS: dict[str, tuple[str, Any]] = {
    "Threshold": ("nodes", _threshold_nodes),
    "DeschedulePolicy": ("nodes", _deschedule_nodes),
    "QoSPolicy": ("pods", _qos_pods),
    "Reservation": ("pods", _owner_pods),
}
