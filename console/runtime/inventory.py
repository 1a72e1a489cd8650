"""Mirrors the core's nodes and pods into the database, for pages, reports and agents' configs."""

import itertools
import threading
import time
import zlib
from collections.abc import Mapping

from django.db import transaction

from console.batches import batches
from console.decisions.models import Pod as PodRow
from console.nodes.models import Node as NodeRow
from console.prepared import json_text
from console.row_writes import Row, insert_rows
from console.runtime.signals import inventory_changed, nodes_changed
from scheduling.cgroup_plan import STATIC_POD_HASH
from scheduling.cluster import Cluster
from scheduling.node import Node
from scheduling.pod import Pod
from scheduling.resources import Amounts, Resources

_NodeState = tuple[Node, tuple[int, int, int]]

_BATCH = 900
# Past this, deleted pods are forgotten; the audit still closes the rows that they had.
_MOST_ENDED_WAITING = 100_000
_AUDIT_EVERY_SECONDS = 600
# The API takes a request for 1e30 bytes, which a column, or a sum over it, does not.
_LARGEST_AMOUNT = 2**53
_KEPT_ANNOTATION_DOMAINS = ("loadline.dev", "koordinator.sh")
_LONGEST_ANNOTATION = 8192

# A new leader sees every pod afresh, and must not move the times at which things happened.
_KEEP_FIRST_TIMES = {
    column: f"CASE WHEN excluded.{column} IS NOT NULL "
    f"THEN COALESCE(stored.{column}, excluded.{column}) END"
    for column in ("bound_at", "ended_at")
}


class Inventory:
    """`collect` runs on the core's thread and only notes what changed; `write` runs on another.

    Changes to one object replace each other, so an outage costs no more memory than the cluster.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._nodes: dict[str, _NodeState] = {}
        self._pods: dict[str, Pod] = {}
        self._dirty_nodes: set[str] = set()
        self._dirty_pods: set[str] = set()
        self._deleted_pods: dict[str, tuple[Pod, float]] = {}
        self._has_collected = False
        self._audit_due_at = 0.0
        self._announced_labels: dict[str, object] = {}
        self._changed_nodes: set[str] = set()

    def collect(self, cluster: Cluster, now: float) -> None:
        """The first call must come after every kind has been listed."""
        node_names, pods = cluster.drain_changes()
        with self._lock:
            for name in node_names:
                if (node := cluster.node(name)) is None:
                    self._nodes.pop(name, None)
                else:
                    self._nodes[name] = (node, cluster.requested(name))
            self._dirty_nodes |= node_names
            for uid, (pod, is_gone) in pods.items():
                if is_gone:
                    self._pods.pop(uid, None)
                    self._dirty_pods.discard(uid)
                    if len(self._deleted_pods) < _MOST_ENDED_WAITING:
                        self._deleted_pods[uid] = (pod, now)
                else:
                    self._pods[uid] = pod
                    self._dirty_pods.add(uid)
                    self._deleted_pods.pop(uid, None)
            self._has_collected = True

    def write(self) -> None:
        if not self._has_collected:
            return
        touched: set[str] = set()
        try:
            self._write_changes(touched)
            if time.monotonic() >= self._audit_due_at:
                self._audit(touched)
                self._audit_due_at = time.monotonic() + _AUDIT_EVERY_SECONDS
        except Exception:
            # The database that comes back may be an older copy.
            self._audit_due_at = 0
            raise
        finally:
            changed_nodes, self._changed_nodes = self._changed_nodes, set()
            if changed_nodes:
                nodes_changed.send_robust(sender=Inventory, node_names=changed_nodes)
            if node_names := (touched | changed_nodes) - {""}:
                inventory_changed.send_robust(sender=Inventory, node_names=node_names)

    def _write_changes(self, touched: set[str]) -> None:
        with self._lock:
            names, self._dirty_nodes = self._dirty_nodes, set()
            uids, self._dirty_pods = self._dirty_pods, set()
            deleted, self._deleted_pods = self._deleted_pods, {}
            nodes = {name: self._nodes.get(name) for name in names}
            pods: list[tuple[Pod, float | None]] = [(self._pods[uid], None) for uid in uids]
        try:
            for batch in batches(nodes, _BATCH):
                self._changed_nodes |= self._write_nodes({name: nodes[name] for name in batch})
            for pod_batch in batches(itertools.chain(deleted.values(), pods), _BATCH):
                now = time.time()
                rows = [_pod_row(pod, deleted_at, now) for pod, deleted_at in pod_batch]
                with transaction.atomic():
                    insert_rows(PodRow, rows, ("uid",), _KEEP_FIRST_TIMES)
                touched.update(pod.node_name for pod, _ in pod_batch)
        except Exception:
            with self._lock:
                self._dirty_nodes |= names
                self._dirty_pods |= uids & self._pods.keys()
                self._deleted_pods = deleted | self._deleted_pods
            raise

    def _write_nodes(self, nodes: dict[str, _NodeState | None]) -> set[str]:
        """Returns the nodes that came, went or were relabelled."""
        now = time.time()
        rows = [_node_row(*state, now) for state in nodes.values() if state]
        with transaction.atomic():
            insert_rows(NodeRow, rows, ("name",))
            if gone := [name for name, state in nodes.items() if state is None]:
                NodeRow.objects.filter(name__in=gone).delete()
        changed = set(gone)
        for name, state in nodes.items():
            if state is None:
                self._announced_labels.pop(name, None)
            elif self._announced_labels.get(name) != state[0].labels:
                self._announced_labels[name] = state[0].labels
                changed.add(name)
        return changed

    def _audit(self, touched: set[str]) -> None:
        """Close the rows of what vanished unseen, and write again what is missing or differs."""
        with self._lock:
            unmatched = self._pods.copy()
            deleted = set(self._deleted_pods)
        vanished = {}
        open_rows = PodRow.objects.filter(ended_at=None).values_list("uid", "node_name", "phase")
        for uid, node_name, phase in open_rows.iterator():
            pod = unmatched.get(uid)
            if pod is None:
                if uid not in deleted:
                    vanished[uid] = node_name
            elif (pod.node_name, pod.phase) == (node_name, phase):
                del unmatched[uid]
        for batch in batches(vanished, _BATCH):
            now = time.time()
            PodRow.objects.filter(uid__in=batch).update(ended_at=now, updated_at=now)
            touched.update(vanished[uid] for uid in batch)
        stored_nodes = set(NodeRow.objects.values_list("name", flat=True))
        with self._lock:
            self._dirty_nodes |= stored_nodes | self._nodes.keys()
            self._dirty_pods |= unmatched.keys() & self._pods.keys()
        self._write_changes(touched)


def _amount(amount: float) -> int:
    return int(min(amount, _LARGEST_AMOUNT))


def _node_row(node: Node, requested: tuple[int, int, int], now: float) -> Row:
    cpu_milli, memory_bytes, pod_count = map(_amount, requested)
    return {
        "name": node.name,
        "labels": node.labels,
        "addresses": node.addresses,
        "ready": node.ready,
        "unschedulable": node.unschedulable,
        "cpu_capacity_milli": _amount(node.capacity.get("cpu", 0)),
        "memory_capacity_bytes": _amount(node.capacity.get("memory", 0)),
        "cpu_allocatable_milli": _amount(node.allocatable.get("cpu", 0)),
        "memory_allocatable_bytes": _amount(node.allocatable.get("memory", 0)),
        "cpu_requested_milli": cpu_milli,
        "memory_requested_bytes": memory_bytes,
        "pod_count": pod_count,
        "updated_at": now,
    }


def _clamped(amounts: Amounts) -> dict[str, int]:
    return {name: min(amount, _LARGEST_AMOUNT) for name, amount in amounts.items()}


def _resource_columns(resources: Resources) -> Row:
    requests, limits = _clamped(resources.requests), _clamped(resources.limits)
    size = zlib.crc32(f"{json_text(requests)}{json_text(limits)}{resources.containers}".encode())
    return {
        "cpu_request_milli": _amount(requests.get("cpu", 0)),
        "memory_request_bytes": _amount(requests.get("memory", 0)),
        "requests": requests,
        "limits": limits,
        "partial_limits": resources.partial_limits,
        "size": f"{size:08x}",
    }


def _kept_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in annotations.items()
        if key == STATIC_POD_HASH or key.partition("/")[0].endswith(_KEPT_ANNOTATION_DOMAINS)
        # PostgreSQL cannot store NUL.
        if len(value) <= _LONGEST_ANNOTATION and "\0" not in value
    }


def _pod_row(pod: Pod, deleted_at: float | None, now: float) -> Row:
    return {
        "uid": pod.uid,
        "namespace": pod.namespace,
        "name": pod.name,
        "node_name": pod.node_name,
        "phase": pod.phase[:16],
        "scheduler_name": pod.scheduler_name[:253],
        "labels": pod.labels,
        "workload": pod.workload[:320],
        "priority": pod.priority,
        "gates": ", ".join(pod.gates),
        **_resource_columns(pod.resources),
        "annotations": _kept_annotations(pod.annotations),
        "created_at": pod.created_at,
        "bound_at": (pod.bound_at or now) if pod.node_name else None,
        "ended_at": (pod.finished_at or deleted_at or now) if pod.finished else deleted_at,
        "updated_at": now,
    }
