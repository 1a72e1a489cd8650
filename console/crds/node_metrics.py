"""Keeps a NodeMetric for each node, at a rate that does not grow with the cluster."""

import time
from datetime import datetime
from typing import NamedTuple

from console.crds.installing import INSTALL_HINT
from console.crds.names import API_VERSION, NODE_METRIC, collection_path
from console.kube.cluster_api import ApiError, ClusterApi, Raw
from console.kube.wire import timestamp
from console.runtime.controllers import Leadership
from scheduling.load import NodeLoad, Usage
from scheduling.node import Node
from scheduling.policy import PolicySet, format_duration
from scheduling.scheduler import Scheduler

ROUND_SECONDS = 5
WRITES_A_ROUND = 25
_PATH = collection_path(NODE_METRIC)
_LIST_EVERY_SECONDS = 600
_SHORTEST_HEARTBEAT_SECONDS = 300
# Heartbeats take half of the writes at most, and leave the rest for news.
_HEARTBEAT_SECONDS_A_NODE = 2 * ROUND_SECONDS / WRITES_A_ROUND
_SHORTEST_GAP_SECONDS = 60
# The points by which each figure must move to be news.
_STEPS = {"cpuPercent": 5, "memoryPercent": 5, "cpuP99Percent": 1, "memoryP99Percent": 1}


class Fleet(NamedTuple):
    policies: PolicySet
    nodes: list[Node]
    # In the order of `nodes`.
    loads: list[NodeLoad | None]


class _Written(NamedTuple):
    at: float
    status: Raw


class NodeMetricKeeper:
    """Serves one term."""

    def __init__(self, leader: Leadership) -> None:
        self._leader = leader
        self._writer = NodeMetricWriter(leader.api)
        self._round_at = 0.0

    def resume(self) -> None:
        """Scheduling needs none of this."""

    def work(self) -> None:
        if time.monotonic() >= self._round_at:
            self._leader.crew.attempt("publishing node metrics", self._run_round)
            self._round_at = time.monotonic() + ROUND_SECONDS

    def _run_round(self) -> None:
        self._writer.write(self._leader.ask(_fleet_of), time.time())


def _fleet_of(scheduler: Scheduler, now: float) -> Fleet:
    cluster = scheduler.cluster
    nodes = list(cluster.nodes.nodes)
    return Fleet(cluster.policies, nodes, [cluster.load.load_of(node.name) for node in nodes])


class NodeMetricWriter:
    def __init__(self, api: ClusterApi) -> None:
        self._api = api
        self._written: dict[str, _Written] = {}
        self._list_at = 0.0

    def write(self, fleet: Fleet, now: float) -> None:
        """One round. What does not fit waits for the next, and the longest wait goes first."""
        try:
            if now >= self._list_at:
                self._written, self._list_at = self._list(), now + _LIST_EVERY_SECONDS
            self._write_most_urgent(fleet, now)
        except ApiError as error:
            if error.status == 404:
                why = f"its CRD is not installed; scheduling goes on; {INSTALL_HINT}"
                raise ApiError(404, why) from error
            raise

    def _list(self) -> dict[str, _Written]:
        found = {}
        for page in self._api.list_pages(_PATH):
            for item in page.items:
                status = item.get("status") or {}
                found[item["metadata"]["name"]] = _Written(_written_at(status), status)
        return found

    def _write_most_urgent(self, fleet: Fleet, now: float) -> None:
        heartbeat = max(_SHORTEST_HEARTBEAT_SECONDS, len(fleet.nodes) * _HEARTBEAT_SECONDS_A_NODE)
        nodes = {
            node.name: (node, load) for node, load in zip(fleet.nodes, fleet.loads, strict=True)
        }
        due: list[tuple[float, str]] = [(-1, name) for name in self._written.keys() - nodes.keys()]
        settled = []
        for name, (node, load) in nodes.items():
            last = self._written.get(name)
            if not (
                last and _state(node, load, fleet.policies, now).items() <= last.status.items()
            ):
                due.append((0, name))
            elif now - last.at >= _SHORTEST_GAP_SECONDS:
                settled.append((last.at, name))
        # Figures are slow to work out for thousands of nodes, so only until the round is full.
        for at, name in sorted(settled):
            if len(due) >= WRITES_A_ROUND:
                break
            status = _figures(*nodes[name], fleet.policies, now)
            is_heartbeat = now - at >= heartbeat and not status["stale"]
            if is_heartbeat or _has_moved(self._written[name].status, status):
                due.append((at, name))
        for _, name in sorted(due)[:WRITES_A_ROUND]:
            wanted = _figures(*nodes[name], fleet.policies, now) if name in nodes else None
            self._send(name, wanted, now)

    def _send(self, name: str, figures: Raw | None, now: float) -> None:
        if figures is None:
            self._api.delete(f"{_PATH}/{name}")
            del self._written[name]
            return
        sampled_at = figures["sampledAt"] and timestamp(figures["sampledAt"])
        status = figures | {"sampledAt": sampled_at, "updatedAt": timestamp(now)}
        try:
            if name in self._written:
                self._api.patch(f"{_PATH}/{name}", {"status": status})
            else:
                item = {"apiVersion": API_VERSION, "kind": NODE_METRIC, "metadata": {"name": name}}
                self._api.create(_PATH, item | {"status": status})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # Someone else made or deleted it. The next list shows which, or that the CRD is gone.
            self._list_at = 0
        else:
            self._written[name] = _Written(now, status)


def _written_at(status: Raw) -> float:
    try:
        return min(datetime.fromisoformat(status["updatedAt"]).timestamp(), time.time())
    except (KeyError, ValueError):
        return 0


def _state(node: Node, load: NodeLoad | None, policies: PolicySet, now: float) -> Raw:
    """The fields whose change is written at once."""
    threshold = policies.threshold_for(node.labels)
    stale_after = threshold.stale_after_seconds
    is_stale = (
        load is None
        or not load.aggregates
        or (stale_after is not None and now - load.sampled_at > stale_after)
    )
    return {"window": format_duration(threshold.window_seconds), "stale": is_stale}


def _figures(node: Node, load: NodeLoad | None, policies: PolicySet, now: float) -> Raw:
    state = _state(node, load, policies, now)
    cpu, memory = _percents(load.recent if load and not state["stale"] else None, node)
    cpu_p99, memory_p99 = _percents(load.aggregates.get("p99") if load else None, node)
    return {
        "cpuPercent": cpu,
        "memoryPercent": memory,
        "cpuP99Percent": cpu_p99,
        "memoryP99Percent": memory_p99,
        **state,
        "sampledAt": load.sampled_at if load and load.sampled_at else None,
    }


def _percents(usage: Usage | None, node: Node) -> tuple[float | None, float | None]:
    cpu_milli, memory_bytes = node.allocatable.get("cpu"), node.allocatable.get("memory")
    return (
        round(100 * usage.cpu_milli / cpu_milli, 1) if usage and cpu_milli else None,
        round(100 * usage.memory_bytes / memory_bytes, 1) if usage and memory_bytes else None,
    )


def _has_moved(before: Raw, after: Raw) -> bool:
    for key, step in _STEPS.items():
        old, new = before.get(key), after[key]
        if old != new and (old is None or new is None or abs(new - old) >= step):
            return True
    return False
