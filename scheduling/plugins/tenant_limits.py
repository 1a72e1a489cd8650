from collections.abc import Iterator

from scheduling.framework import Change, Cycle, Deny, Plugin, Refusal
from scheduling.policy import Tenant


class TenantLimits(Plugin):
    """Holds a pod to the classes, priorities and nodes that its tenant and those above allow."""

    name = "TenantLimits"
    wakes_on = Change.NODE

    def pre_filter(self, cycle: Cycle) -> Deny | None:
        for tenant in _limiting(cycle):
            priority, qos_class = cycle.pod.priority, cycle.standing.qos_class or "LS"
            if tenant.max_priority is not None and priority > tenant.max_priority:
                return Deny(
                    f"tenant {tenant.name} allows priorities up to {tenant.max_priority}, "
                    f"and the pod has {priority}"
                )
            if tenant.allowed_classes and qos_class not in tenant.allowed_classes:
                return Deny(
                    f"tenant {tenant.name} allows only class "
                    f"{' or '.join(tenant.allowed_classes)}, and the pod is {qos_class}"
                )
        return None

    def filter(self, cycle: Cycle) -> Iterator[Refusal]:
        for tenant in _limiting(cycle):
            if requirements := tenant.node_selector.requirements:
                reason = f"node(s) didn't match the node selector of tenant {tenant.name}"
                yield Refusal(~cycle.nodes.labelled(requirements), reason, unresolvable=True)


def _limiting(cycle: Cycle) -> tuple[Tenant, ...]:
    account = cycle.cluster.quotas.by_namespace.get(cycle.pod.namespace)
    return account.limiting if account else ()
