"""Keeps each node's desired config equal to what the policies and its pods call for."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from console.agents.models import NodeConfig
from console.decisions.models import Pod
from console.nodes.models import Node
from console.pauses.queries import Paused, paused_nodes
from console.policies.store import current_policies
from console.rollouts.queries import staged_records, with_staged
from console.topology.store import topology_of
from scheduling.cgroup_plan import NodePlan, NodeShape, PodOnNode, plan_node
from scheduling.numa import RESOURCE_STATUS

_MAX_PASSES = 4
_FORGET_AFTER_SECONDS = 24 * 3600
_POD_COLUMNS = tuple(each.name for each in dataclasses.fields(PodOnNode))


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


def pods_by_node(node_names: Sequence[str]) -> dict[str, list[PodOnNode]]:
    pods: dict[str, list[PodOnNode]] = defaultdict(list)
    live = Pod.objects.filter(node_name__in=node_names, ended_at=None)
    for node_name, *columns in live.values_list("node_name", *_POD_COLUMNS):
        pods[node_name].append(PodOnNode(*columns))
    return pods


def _write_changed(node_names: Sequence[str]) -> list[str]:
    rows = NodeConfig.objects.filter(node_name__in=node_names)
    columns = "node_name", "revision", "plan", "policies", "paused_revision"
    stored = {row[0]: row[1:] for row in rows.values_list(*columns)}
    now = time.time()
    changed, created = [], []
    for name, plan in _plan_nodes(node_names).items():
        fields = {"plan": plan.to_json(), "policies": _policies_in(plan), "planned_at": now}
        if name not in stored:
            fields["paused_revision"] = 1 if plan.is_paused else None
            created.append(NodeConfig(node_name=name, epoch=int(now), **fields))
        elif stored[name][1] != fields["plan"]:
            revision, paused_since = stored[name][0], stored[name][3]
            fields["paused_revision"] = (paused_since or revision + 1) if plan.is_paused else None
            NodeConfig.objects.filter(pk=name, revision=revision).update(
                revision=revision + 1, **fields
            )
        elif stored[name][2] != fields["policies"]:
            # A Threshold's new revision that changes nothing for the agent.
            NodeConfig.objects.filter(pk=name, revision=stored[name][0]).update(
                policies=fields["policies"]
            )
        else:
            continue
        changed.append(name)
    NodeConfig.objects.bulk_create(created, ignore_conflicts=True)
    return changed


def _plan_nodes(node_names: Sequence[str]) -> dict[str, NodePlan]:
    # In this order, so that a rollout completed in between does not take its nodes back a step.
    staged, policies, paused = staged_records(node_names), current_policies(), paused_nodes()
    observing = dataclasses.replace(policies, mode="observe") if paused != Paused() else policies
    nodes = Node.objects.filter(name__in=node_names)
    rows = list(nodes.values_list("name", "labels", "memory_allocatable_bytes"))
    pods = pods_by_node([name for name, _, _ in rows])
    # Without a node's labels no node selector can be judged, so an unlisted node is left alone.
    plans = dict.fromkeys(node_names, NodePlan(policies.mode))
    for name, labels, memory_bytes in rows:
        shape = NodeShape(labels, memory_bytes, _cpu_zones(name, pods[name]))
        if paused.covers(name):
            plan = plan_node(observing, shape, pods[name])
            plans[name] = dataclasses.replace(plan, is_paused=True)
        else:
            plans[name] = plan_node(with_staged(policies, staged, name), shape, pods[name])
    return plans


def _cpu_zones(node_name: str, pods: Sequence[PodOnNode]) -> dict[int, int]:
    is_needed = any(RESOURCE_STATUS in pod.annotations for pod in pods)
    topology = topology_of(node_name) if is_needed else None
    return {cpu.id: cpu.zone for cpu in topology.cpus} if topology else {}


def _policies_in(plan: NodePlan) -> list[dict[str, Any]]:
    records = (plan.threshold, *(intent.policy for intent in plan.pods))
    used = sorted({(type(each).__name__, each.name, each.revision) for each in records if each})
    return [{"kind": kind, "name": name, "revision": revision} for kind, name, revision in used]
