"""What the webhook does to one pod: a pure function, which changes nothing a second time."""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from console.kube.cluster_api import Raw
from console.webhook.names import (
    OWN_POD_LABEL,
    OWN_POD_NAMES,
    PRIORITY_CLASS_NAMES,
    SYSTEM_NAMESPACES,
)
from scheduling.classes import Standing, classify
from scheduling.plugins.unsupported import unsupported_features
from scheduling.pod import Pod, parse_pod
from scheduling.policy import PolicySet
from scheduling.policy.kinds import DEFAULT_SCHEDULER_NAME, KUBE_SCHEDULER_NAME
from scheduling.policy.policy_set import labelled_class
from scheduling.quantity import parse_amount
from scheduling.resources import BATCH_CPU, BATCH_MEMORY, MID_CPU, MID_MEMORY

_CLASS_LABEL = "loadline.dev/qos-class"
_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
_RECLAIMED_NAMES = {
    "batch": {"cpu": BATCH_CPU, "memory": BATCH_MEMORY},
    "mid": {"cpu": MID_CPU, "memory": MID_MEMORY},
}


class Surroundings(NamedTuple):
    policies: PolicySet
    # By name, each PriorityClass that matters, as the pod fields that the API server derives.
    priority_classes: Mapping[str, Raw] = {}
    # The class that the API server gives a pod that names none.
    default_priority_class: str = ""
    # Namespaces whose ResourceQuota or LimitRange insists on plain cpu or memory.
    constrained_namespaces: Collection[str] = ()


class Verdict(NamedTuple):
    # A JSON Patch; empty if the pod stays as it is.
    patch: list[Raw]
    # One of a fixed set of phrases, which the console counts.
    outcome: str
    warning: str = ""


def left_alone(reason: str) -> Verdict:
    return Verdict([], f"Left alone: {reason}", f"Loadline left this pod alone: {reason}")


def mutate(raw: Raw, namespace: str, surroundings: Surroundings) -> Verdict:
    pod = _parsed(raw, namespace)
    if namespace in SYSTEM_NAMESPACES or pod.labels.get(OWN_POD_LABEL) in OWN_POD_NAMES:
        return Verdict([], "Left alone: a part of the system")
    if _MIRROR_ANNOTATION in (raw["metadata"].get("annotations") or {}):
        return Verdict([], "Left alone: a mirror pod")
    policies = surroundings.policies
    served = {DEFAULT_SCHEDULER_NAME}
    served.update(each.scheduler_name for each in policies.records("SchedulerProfile"))
    is_ours = pod.scheduler_name in {KUBE_SCHEDULER_NAME, *served}
    is_ours &= not (pod.node_name or pod.is_daemon)
    if is_ours and (features := unsupported_features(pod)):
        return left_alone(f"{' and '.join(features)} are unsupported")

    changed = copy.deepcopy(raw)
    is_open = _class_depends_on_node(policies, pod)
    qos_class = None if is_open else _class_of(policies, pod)
    if qos_class and _CLASS_LABEL not in pod.labels:
        changed["metadata"]["labels"] = {**pod.labels, _CLASS_LABEL: qos_class}
    if not is_ours:
        outcome = "Scheduling left alone: bound, of a DaemonSet, or for another scheduler"
        return Verdict(_patch(raw, changed), outcome)

    spec, outcome, warning = changed["spec"], "Handed to Loadline", ""
    if pod.scheduler_name not in served:
        spec["schedulerName"] = DEFAULT_SCHEDULER_NAME
    # With its label, which a policy may select on; without its priority, which may be in a band
    # by chance.
    standing = classify(policies, _parsed(changed, namespace)._replace(priority=0), None)
    if not is_open and (qos_class or standing.band != "prod"):
        _set_priority(spec, standing, surroundings)
        tier = "batch" if standing.is_batch else standing.band
        if policies.mode == "enforce" and (standing.is_batch or tier == "mid"):
            if obstacle := _obstacle(spec, namespace, surroundings):
                outcome += f" with its own requests: {obstacle}"
                warning = f"Loadline gave this pod no {tier} resources: {obstacle}"
            else:
                _rename_resources(spec, _RECLAIMED_NAMES[tier], _reclaimed(policies))
                outcome += f" as {tier} work"
    return Verdict(_patch(raw, changed), outcome, warning)


def _parsed(raw: Raw, namespace: str) -> Pod:
    """A controller's pod has no name yet."""
    return parse_pod(raw | {"metadata": {"name": "", **raw["metadata"], "namespace": namespace}})


def _class_of(policies: PolicySet, pod: Pod) -> str | None:
    return policies.qos_class_of(pod.namespace, pod.labels, None)


def _class_depends_on_node(policies: PolicySet, pod: Pod) -> bool:
    """A label outranks every policy, so it would silence one that holds only on some nodes."""
    if labelled_class(pod.labels):
        return False
    for policy in policies.qos_policies:
        if policy.namespaces and pod.namespace not in policy.namespaces:
            continue
        if policy.pod_selector.matches(pod.labels):
            if not policy.node_selector.requirements:
                return False
            if policy.qos_class != _class_of(policies, pod):
                return True
    return False


def _set_priority(spec: Raw, standing: Standing, surroundings: Surroundings) -> None:
    """The API server checks the three fields against the class again after a webhook's change."""
    current = spec.get("priorityClassName") or ""
    fields = surroundings.priority_classes.get(PRIORITY_CLASS_NAMES[standing.band])
    if fields is None or current not in ("", surroundings.default_priority_class):
        return
    # Below the cluster's default, a service could be preempted by any pod at all.
    if standing.band != "prod" or fields["priority"] >= (spec.get("priority") or 0):
        spec.update(fields)


def _reclaimed(policies: PolicySet) -> list[str]:
    """The most that any one Threshold reclaims; a pod must find all of it on a single node."""
    offers = (
        [name for name in ("cpu", "memory") if getattr(each, f"reclaim_{name}_percent") is not None]
        for each in policies.thresholds
    )
    return max(offers, key=len, default=[])


def _obstacle(spec: Raw, namespace: str, surroundings: Surroundings) -> str:
    """Why the pod would be refused, never placed or misled without plain cpu and memory."""
    if not _reclaimed(surroundings.policies):
        return "no Threshold reclaims"
    if namespace in surroundings.constrained_namespaces:
        return "a ResourceQuota or LimitRange needs cpu or memory"
    if any((spec.get("resources") or {}).values()):
        return "pod-level resources take only cpu and memory"
    if any(name.startswith("hugepages-") for amounts in _amounts(spec) for name in amounts):
        return "huge pages need cpu or memory"
    if _reads_own_size(spec):
        return "it reads its cpu or memory by resourceFieldRef"
    return ""


def _is_partly_limited(spec: Raw, name: str) -> bool:
    """The agent limits whole pods, so a limit that one container lacks would be lost for all."""
    spellings = {name, *(names[name] for names in _RECLAIMED_NAMES.values())}
    limits = [(each.get("resources") or {}).get("limits") or {} for each in _containers(spec)]
    return any(name in each for each in limits) and any(map(spellings.isdisjoint, limits))


def _reads_own_size(value: Any) -> bool:
    """Without the limit, the downward API gives the whole node's size, and a heap is set by it."""
    if isinstance(value, list):
        return any(map(_reads_own_size, value))
    if not isinstance(value, dict):
        return False
    reference = value.get("resourceFieldRef")
    if isinstance(reference, dict) and reference.get("resource", "").endswith((".cpu", ".memory")):
        return True
    return any(map(_reads_own_size, value.values()))


def _containers(spec: Raw) -> list[Raw]:
    return [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]


def _amounts(spec: Raw) -> Iterator[Raw]:
    """The requests and the limits of every container, to be changed in place."""
    for container in _containers(spec):
        for kind in ("requests", "limits"):
            if amounts := (container.get("resources") or {}).get(kind):
                yield amounts


def _rename_resources(spec: Raw, new_names: Mapping[str, str], reclaimed: list[str]) -> None:
    for name in reclaimed:
        keeps_limits = _is_partly_limited(spec, name)
        for container in _containers(spec):
            resources = container.get("resources") or {}
            requests, limits = resources.get("requests") or {}, resources.get("limits") or {}
            _rename(requests, name, new_names[name])
            if not keeps_limits:
                _rename(limits, name, new_names[name])
            elif name in limits:
                # The kubelet goes on enforcing it. Without a request, the limit would become one.
                resources["requests"] = {**requests, name: "0"}


def _rename(amounts: Raw, name: str, new_name: str) -> None:
    if name in amounts:
        quantity = amounts.pop(name)
        # Reclaimed CPU is a plain count of millicores.
        amounts.setdefault(
            new_name, str(parse_amount(name, quantity)) if name == "cpu" else quantity
        )


def _patch(before: Raw, after: Raw) -> list[Raw]:
    """Replaces whole fields ("add" does, if one exists), so no path holds text of the user's."""
    return [
        {"op": "add", "path": f"/{part}/{field}", "value": value}
        for part in ("metadata", "spec")
        for field, value in after[part].items()
        if before[part].get(field) != value
    ]
