"""Waits for the DaemonSet that runs `loadline-agent restore`, since Helm waits only for Jobs."""

import time

from console.kube.api import KubeApi

_POLL_SECONDS = 1


def wait_for_restore(api: KubeApi, daemon_set: str, seconds: float) -> str | None:
    """None once each pod of NAMESPACE/NAME is ready, which means restored; else what is left."""
    deadline = time.monotonic() + seconds
    while (problem := _problem(api, daemon_set)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return problem


def _problem(api: KubeApi, daemon_set: str) -> str | None:
    namespace, _, name = daemon_set.partition("/")
    found = api.get(f"/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}") if name else None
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
