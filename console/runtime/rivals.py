"""Withdraws a placement when another scheduler's pod takes its room before the bind is sent.

The API server accepts any binding. A placement may wait for a binder, a 429, its volumes or its
gang, and without this check all of that wait would be part of the race.
"""

from console.kube.cluster_api import Raw
from scheduling.cluster import Cluster
from scheduling.scheduler import Scheduler


class Rivals:
    """`upsert` runs on the core's thread; the rest on any."""

    def __init__(self) -> None:
        # By pod UID, the resource that its node has run out of.
        self._outrun: dict[str, str] = {}

    def upsert(self, scheduler: Scheduler, kind: str, item: Raw, now: float) -> None:
        """As `Scheduler.upsert`, for pods."""
        cluster = scheduler.cluster
        if scheduler.queued_count() == len(scheduler.queue):
            # No placement waits for its binding.
            self._outrun.clear()
            scheduler.upsert(kind, item, now)
            return
        uid = item["metadata"].get("uid")
        before = cluster.placed.get(uid)
        scheduler.upsert(kind, item, now)
        pod = cluster.placed.get(uid)
        if pod and (before is None or before.node_name != pod.node_name):
            self._review(cluster, pod.node_name)

    def objection_to_binding(self, uid: str) -> str:
        resource = self._outrun.get(uid)
        return f"a pod that was placed by others took the {resource} first" if resource else ""

    def forget(self, uid: str) -> None:
        self._outrun.pop(uid, None)

    def _review(self, cluster: Cluster, node_name: str) -> None:
        pods, node = list(cluster.pods_on(node_name)), cluster.node(node_name)
        unbound = [pod for pod in pods if cluster.is_assumed(pod.uid)]
        if node is None or not unbound:
            return
        for resource, allocatable in node.allocatable.items():
            default = int(resource == "pods")
            if sum(pod.requests.get(resource, default) for pod in pods) > allocatable:
                for pod in unbound:
                    if pod.requests.get(resource, default):
                        self._outrun[pod.uid] = resource
