"""Keeps each node's desired config equal to what the policies and its pods call for."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Q

from console.agents.inputs import input_digests
from console.agents.models import NodeConfig
from console.nodes.models import Node
from console.pauses.queries import Paused, paused_nodes
from console.policies.store import current_policies
from console.prepared import one_of, read, run, update
from console.rollouts.queries import staged_records, with_staged
from console.topology.store import topology_of
from scheduling.cgroup_plan import NodePlan, NodeShape, PodOnNode, plan_node
from scheduling.numa import RESOURCE_STATUS

_MAX_PASSES = 4
_FORGET_AFTER_SECONDS = 24 * 3600
_PODS = """SELECT node_name, uid, namespace, name, priority, size, scheduler_name, bound_at,
    '[' || CAST(labels AS TEXT) || ',' || CAST(annotations AS TEXT) || ','
    || CAST(requests AS TEXT) || ',' || CAST(limits AS TEXT) || ','
    || CAST(partial_limits AS TEXT) || ']'
FROM decisions_pod WHERE ended_at IS NULL AND """
_STORED = """SELECT node_name, revision, CAST(plan AS TEXT), paused_revision
FROM agents_nodeconfig WHERE """


def refresh_configs(node_names: Sequence[str]) -> None:
    """Give each of these nodes a new revision if its plan changed. Takes a few hundred at most."""
    # Another process may have planned from newer inputs meanwhile, so whoever writes looks again.
    for _ in range(_MAX_PASSES):
        outdated = _outdated(node_names)
        if not outdated:
            return
        _write(outdated)
        node_names = list(outdated)


def forget_departed_nodes() -> None:
    cutoff = time.time() - _FORGET_AFTER_SECONDS
    NodeConfig.objects.filter(
        Q(reported_at=None) | Q(reported_at__lt=cutoff), planned_at__lt=cutoff
    ).exclude(node_name__in=Node.objects.values("name")).delete()


def pods_by_node(node_names: Sequence[str]) -> dict[str, list[PodOnNode]]:
    pods: dict[str, list[PodOnNode]] = defaultdict(list)
    condition, parameter = one_of("node_name", node_names)
    for node_name, uid, namespace, name, priority, *rest, text in run(
        _PODS + condition, [parameter]
    ):
        labels, annotations, *amounts = msgspec.json.decode(text)
        pod = PodOnNode(uid, namespace, name, labels, annotations, priority, *amounts, *rest)
        pods[node_name].append(pod)
    return pods


def _outdated(node_names: Sequence[str]) -> dict[str, str]:
    """The digest of each node's inputs, if its plan was made from others."""
    if not node_names:
        return {}
    condition, parameter = one_of("node_name", node_names)
    sql = f"SELECT node_name, planned_from FROM agents_nodeconfig WHERE {condition}"
    planned = dict(run(sql, [parameter]))
    return {
        name: new for name, new in input_digests(node_names).items() if planned.get(name) != new
    }


def _write(digests: dict[str, str]) -> None:
    condition, parameter = one_of("node_name", digests)
    stored = {name: rest for name, *rest in run(_STORED + condition, [parameter])}
    now, changes, created = time.time(), [], []
    for name, plan in sorted(_plan_nodes(list(digests)).items()):
        # A Threshold's new revision may change these and nothing for the agent.
        fields: dict[str, Any] = {"policies": _policies_in(plan), "planned_from": digests[name]}
        revision, plan_json, paused_since = stored.get(name, (0, "null", None))
        if (wanted := plan.to_json()) != msgspec.json.decode(plan_json):
            fields |= {
                "plan": wanted,
                "planned_at": now,
                "revision": revision + 1,
                "paused_revision": (paused_since or revision + 1) if plan.is_paused else None,
            }
        if name in stored:
            changes.append((name, revision, fields))
        else:
            created.append(NodeConfig(node_name=name, epoch=int(now), **fields))
    with transaction.atomic():
        for name, revision, fields in changes:
            update(NodeConfig, fields, "node_name = %s AND revision = %s", name, revision)
        NodeConfig.objects.bulk_create(created, ignore_conflicts=True)


def _plan_nodes(node_names: Sequence[str]) -> dict[str, NodePlan]:
    # In this order, so that a rollout completed in between does not take its nodes back a step.
    staged, policies, paused = staged_records(node_names), current_policies(), paused_nodes()
    observing = dataclasses.replace(policies, mode="observe") if paused != Paused() else policies
    nodes = read(Node, *one_of("name", node_names))
    rows = [(node.name, node.labels, node.memory_allocatable_bytes) for node in nodes]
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
