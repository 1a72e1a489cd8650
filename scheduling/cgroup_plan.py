"""What a node's pods should get, as intent. The node's agent maps it to cgroup files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from scheduling.policy import PolicySet, QoSPolicy

__all__ = ["NodePlan", "PodIntent", "PodOnNode", "plan_node"]


@dataclass(frozen=True, slots=True)
class PodOnNode:
    """A pod that is bound to the node and has not ended, whether it runs yet or not."""

    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class PodIntent:
    pod: PodOnNode
    qos_class: str | None
    policy: QoSPolicy
    controls: Mapping[str, int]

    def to_json(self) -> dict[str, Any]:
        return {
            "namespace": self.pod.namespace,
            "name": self.pod.name,
            "class": self.qos_class,
            "policy": {"name": self.policy.name, "revision": self.policy.revision},
            "controls": dict(self.controls),
        }


@dataclass(frozen=True, slots=True)
class NodePlan:
    """The whole of what is wanted: the agent puts back whatever a plan does not name."""

    mode: str
    pods: tuple[PodIntent, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"mode": self.mode, "pods": {each.pod.uid: each.to_json() for each in self.pods}}


def plan_node(
    policies: PolicySet, node_labels: Mapping[str, str], pods: Iterable[PodOnNode]
) -> NodePlan:
    """Pods that no policy sets anything for are left out, and so never touched."""
    if policies.mode != "enforce":
        return NodePlan(policies.mode)
    intents = []
    for pod in pods:
        policy = policies.qos_policy_for(pod.namespace, pod.labels, node_labels)
        if policy is not None and (controls := _controls_of(policy)):
            qos_class = policies.qos_class_of(pod.namespace, pod.labels, node_labels)
            intents.append(PodIntent(pod, qos_class, policy, controls))
    return NodePlan(policies.mode, tuple(intents))


def _controls_of(policy: QoSPolicy) -> dict[str, int]:
    wanted = {"cpuWeight": policy.cpu_weight}
    return {control: value for control, value in wanted.items() if value is not None}
