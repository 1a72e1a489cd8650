"""The policy kinds. Validation, forms, pages, REST routes and schemas all follow from this file."""

# `setting` returns a dataclasses.field, which ruff cannot see.
# ruff: noqa: RUF009

from dataclasses import dataclass

from scheduling.policy.definition import Kind, setting
from scheduling.policy.fields import Choice, Duration, Integer, NameList, Percent, Reference
from scheduling.policy.names import check_namespace
from scheduling.policy.selector_field import Selector
from scheduling.selectors import LabelSelector

AGGREGATIONS = ("avg", "p50", "p90", "p95", "p99", "max")
QOS_CLASSES = ("LSE", "LSR", "LS", "BE")

_ALL = LabelSelector()
_PRIORITY = Integer(-(2**31), 2**31 - 1)
_PRIORITY_HELP = "Where several match, the highest wins, then the first name; default always loses."
_SELECTOR_HELP = "A label selector. Empty selects all."


# fmt: off
@dataclass(frozen=True, slots=True)
class Threshold:
    name: str = "default"
    revision: int = 0
    node_selector: LabelSelector = setting(
        "nodeSelector", Selector(), _ALL, "Nodes", _SELECTOR_HELP, section="Applies to")
    priority: int = setting(
        "priority", _PRIORITY, 0, "Priority", _PRIORITY_HELP, section="Applies to")
    aggregation: str = setting(
        "aggregation", Choice(AGGREGATIONS), "p99", "Aggregation",
        "The statistic of a node's usage that is held against the limits.", section="Limits")
    window_seconds: int = setting(
        "window", Duration("1m", "7d"), 18 * 3600, "Window",
        "How far back the statistic looks, from 1m to 7d.", section="Limits")
    cpu_percent: float | None = setting(
        "cpu", Percent(), 55, "CPU limit",
        "Percent of allocatable CPU, with the new pod counted.", section="Limits")
    memory_percent: float | None = setting(
        "memory", Percent(), 85, "Memory limit",
        "Percent of allocatable memory, with the new pod counted.", section="Limits")
    estimate_cpu_percent: float = setting(
        "estimate.cpu", Percent(low=0), 85, "CPU estimate",
        "Percent of its CPU size that a pod with no history is taken to use.", section="New pods")
    estimate_memory_percent: float = setting(
        "estimate.memory", Percent(low=0), 70, "Memory estimate",
        "Percent of its memory size that such a pod is taken to use.", section="New pods")
    stale_after_seconds: int | None = setting(
        "staleAfter", Duration("1s", "7d"), 180, "Stale after",
        "A node with no sample this recent is scored on requests and never refused for load.",
        section="Fallbacks")
    relax_after_seconds: int | None = setting(
        "relaxAfter", Duration("1s", "7d"), 600, "Relax after",
        "A pod refused this long for load alone takes the coolest node that fits.",
        section="Fallbacks")


@dataclass(frozen=True, slots=True)
class QoSPolicy:
    name: str = "default"
    revision: int = 0
    qos_class: str = setting(
        "class", Choice(QOS_CLASSES), "LS", "Class",
        "LSE, LSR and LS are latency-sensitive; BE is best effort. A pod's own label wins.",
        section="Service")
    pod_selector: LabelSelector = setting(
        "podSelector", Selector(), _ALL, "Pods", _SELECTOR_HELP, section="Applies to")
    namespaces: tuple[str, ...] = setting(
        "namespaces", NameList(check_namespace), (), "Namespaces",
        "Empty means every namespace.", section="Applies to")
    node_selector: LabelSelector = setting(
        "nodeSelector", Selector(), _ALL, "Nodes", _SELECTOR_HELP, section="Applies to")
    priority: int = setting(
        "priority", _PRIORITY, 0, "Priority", _PRIORITY_HELP, section="Applies to")
    cpu_weight: int | None = setting(
        "cpu.weight", Integer(1, 10000), None, "CPU weight",
        "The pod's cgroup v2 cpu.weight, 1 to 10000, written in enforce mode. "
        "Without it the kubelet's value stays.", section="Service")


@dataclass(frozen=True, slots=True)
class Tenant:
    name: str = "default"
    revision: int = 0
    namespaces: tuple[str, ...] = setting(
        "namespaces", NameList(check_namespace), (), "Namespaces",
        "A namespace belongs to one tenant at most.", section="Tenant")
    default_qos_policy: str | None = setting(
        "defaultQoSPolicy", Reference("QoSPolicy"), None, "Default QoS policy",
        "For this tenant's pods that no QoS policy selects.", section="Tenant")
# fmt: on


_KINDS = (
    Kind(
        Threshold,
        plural="thresholds",
        title="threshold",
        title_plural="Thresholds",
        summary="How loaded a node may be and still take a new pod.",
        collection="thresholds",
        columns=("nodeSelector", "aggregation", "window", "cpu", "memory", "priority"),
        not_enforced={"deschedule": (), "reclaim": (), "suppress": (), "evict": ()},
    ),
    Kind(
        QoSPolicy,
        plural="qos-policies",
        title="QoS policy",
        title_plural="QoS policies",
        summary="The service class and CPU weight of the pods that it selects.",
        collection="qos_policies",
        columns=("class", "podSelector", "namespaces", "cpu.weight", "priority"),
        not_enforced={
            "cpu.burstPercent": (0,),
            "memory.protectPercent": (0,),
            "memory.throttlePercent": (),
            "numa": ("none",),
        },
    ),
    Kind(
        Tenant,
        plural="tenants",
        title="tenant",
        title_plural="Tenants",
        summary="A team's namespaces, reported on together.",
        collection="tenants",
        columns=("namespaces", "defaultQoSPolicy"),
        not_enforced={"parent": (), "weight": (1,), "quota": ({},), "allowedClasses": ([],)},
    ),
)
KINDS = {kind.name: kind for kind in _KINDS}
