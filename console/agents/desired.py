"""Keeps each node's desired config equal to what the policies and its pods call for."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from console.agents.models import NodeConfig
from console.decisions.models import Pod
from console.nodes.models import Node
from console.policies.store import current_policies
from scheduling.cgroup_plan import NodePlan, PodOnNode, plan_node

_MAX_PASSES = 4
_FORGET_AFTER_SECONDS = 24 * 3600


def refresh_configs(node_names: Sequence[str]) -> None:
    """Give each of these nodes a new revision if its plan changed. Takes a few hundred at most."""
    # Another process may have planned from newer inputs meanwhile, so whoever writes looks again.
    for _ in range(_MAX_PASSES):
        if not node_names:
            return
        node_names = _write_changed(node_names)


def forget_departed_nodes() -> None:
    cutoff = time.time() - _FORGET_AFTER_SECONDS
    NodeConfig.objects.filter(
        Q(reported_at=None) | Q(reported_at__lt=cutoff), planned_at__lt=cutoff
    ).exclude(node_name__in=Node.objects.values("name")).delete()


def _write_changed(node_names: Sequence[str]) -> list[str]:
    rows = NodeConfig.objects.filter(node_name__in=node_names)
    stored = {
        name: (revision, plan)
        for name, revision, plan in rows.values_list("node_name", "revision", "plan")
    }
    now = time.time()
    changed, created = [], []
    for name, plan in _plan_nodes(node_names).items():
        fields = {"plan": plan.to_json(), "policies": _policies_in(plan), "planned_at": now}
        if name not in stored:
            created.append(NodeConfig(node_name=name, epoch=int(now), **fields))
        elif stored[name][1] != fields["plan"]:
            revision = stored[name][0]
            NodeConfig.objects.filter(pk=name, revision=revision).update(
                revision=revision + 1, **fields
            )
        else:
            continue
        changed.append(name)
    NodeConfig.objects.bulk_create(created, ignore_conflicts=True)
    return changed


def _plan_nodes(node_names: Sequence[str]) -> dict[str, NodePlan]:
    policies = current_policies()
    labels = dict(Node.objects.filter(name__in=node_names).values_list("name", "labels"))
    pods: dict[str, list[PodOnNode]] = defaultdict(list)
    if policies.qos_policies:
        # Without a node's labels no node selector can be judged, so its pods are left alone.
        live = Pod.objects.filter(node_name__in=list(labels), ended_at=None)
        for node_name, uid, namespace, name, pod_labels in live.values_list(
            "node_name", "uid", "namespace", "name", "labels"
        ):
            pods[node_name].append(PodOnNode(uid, namespace, name, pod_labels))
    return {name: plan_node(policies, labels.get(name, {}), pods[name]) for name in node_names}


def _policies_in(plan: NodePlan) -> list[dict[str, Any]]:
    used = sorted({(intent.policy.name, intent.policy.revision) for intent in plan.pods})
    return [{"kind": "QoSPolicy", "name": name, "revision": revision} for name, revision in used]
