"""Waits for the DaemonSet that runs `loadline-agent restore`, since Helm waits only for Jobs."""

import time

from console.kube.api import KubeApi
from console.kube.cluster_api import Raw

_POLL_SECONDS = 1


def wait_for_restore(api: KubeApi, daemon_set: str, seconds: float) -> str | None:
    """Remove NAMESPACE/NAME once its pods are ready, which means restored. Else say why not."""
    namespace, _, name = daemon_set.partition("/")
    if not (namespace and name):
        return f"write the DaemonSet {daemon_set!r} as NAMESPACE/NAME"
    path = f"/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}"
    deadline = time.monotonic() + seconds
    while problem := _problem(api.get(path), daemon_set):
        if time.monotonic() >= deadline:
            return problem
        time.sleep(_POLL_SECONDS)
    api.delete(path)
    return None


def _problem(found: Raw | None, daemon_set: str) -> str | None:
    if found is None:
        return f"there is no DaemonSet {daemon_set}, so no cgroup is known to be restored"
    status = found.get("status", {})
    # Until its controller has seen it, a DaemonSet wants no pods and so looks complete.
    if not status.get("observedGeneration"):
        return f"the DaemonSet {daemon_set} has not been started by its controller"
    wanted, ready = status.get("desiredNumberScheduled", 0), status.get("numberReady", 0)
    if ready >= wanted:
        return None
    return (
        f"cgroups are restored on {ready} of {wanted} nodes; the DaemonSet {daemon_set} "
        "restores the others when they return, so delete it only then"
    )
