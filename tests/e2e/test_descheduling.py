"""A migration on a real API server, with the controllers that replace pods and keep budgets."""

import time

from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
BUDGET = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/guard"
SELECTOR = {"matchLabels": {"app": "web"}}
POD_CORES = 3


def add_guarded_deployment(plane):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": kube.pod("web")["spec"]}
    plane.create(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web", "namespace": "default"},
            "spec": {"replicas": 3, "selector": SELECTOR, "template": template},
        },
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": "guard", "namespace": "default"},
            "spec": {"maxUnavailable": 0, "selector": SELECTOR},
        },
    )


def play_kubelet(plane):
    """Start the bound pods and end the evicted ones. Returns the UIDs that run, by node."""
    running = {}
    for pod in plane.items(PODS):
        path = f"{PODS}/{pod['metadata']['name']}"
        if "deletionTimestamp" in pod["metadata"]:
            plane.request("DELETE", f"{path}?gracePeriodSeconds=0")
        elif node := pod["spec"].get("nodeName"):
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            plane.request("PATCH", f"{path}/status", {"status": status})
            running.setdefault(node, []).append(pod["metadata"]["uid"])
    return running


def report(loadline, node, uids, seconds, start):
    each = {"cpuCores": [POD_CORES] * seconds, "memoryBytes": [1e7] * seconds}
    pods = dict.fromkeys(uids, each)
    loadline.report(node, POD_CORES * len(uids), seconds=seconds, start=start, pods=pods)


def test_a_hot_nodes_pod_moves_to_the_held_target_as_the_preview_said(tmp_path):
    with ControlPlane() as plane:
        plane.start_controller_manager()
        plane.create(kube.node("hot", cpu=10))
        add_guarded_deployment(plane)
        with Installation(tmp_path, kubeconfig=plane.kubeconfig) as loadline:
            check_migration(plane, loadline)


def check_migration(plane, loadline):
    def preview():
        return loadline.api("GET", "descheduling/preview/").json

    def migrations():
        return loadline.api("GET", "migrations/").json["results"]

    eventually(lambda: len(play_kubelet(plane).get("hot", ())) == 3, 30)
    eventually(lambda: plane.request("GET", BUDGET)["status"]["currentHealthy"] == 3)
    plane.create(kube.node("cool-1", cpu=10), kube.node("cool-2", cpu=10))
    eventually(lambda: loadline.api("GET", "nodes/").json["count"] == 3)
    running, start = play_kubelet(plane), int(time.time()) - 598
    assert preview()["moves"] == preview()["blocked"] == []
    for node in ("hot", "cool-1", "cool-2"):
        report(loadline, node, running.get(node, []), 600, start)
    change = {"spec": {"deschedule": {"cpu": 70, "for": "5m"}}}
    effects = loadline.api("PUT", "thresholds/default/?dryRun=true", change).json["effects"]
    assert "3 pods would be held by a budget" in effects["verdict"], effects
    assert "disruption budget guard" in effects["sections"][0]["items"][0]["reason"]
    assert preview()["blocked"] == []
    loadline.api("PUT", "thresholds/default/", change)

    guarded = preview()
    assert guarded["moves"] == []
    assert any("guard" in entry["reason"] for entry in guarded["blocked"]), guarded

    plane.request("PATCH", BUDGET, {"spec": {"maxUnavailable": 1}})
    (move,) = eventually(lambda: preview()["moves"])
    assert migrations() == []
    loadline.api("PUT", "mode/", {"mode": "enforce"})
    eventually(lambda: [each for each in migrations() if each["state"] == "replaced"], 20)
    running = play_kubelet(plane)
    (done,) = eventually(lambda: [each for each in migrations() if each["state"] == "succeeded"])
    for field in ("namespace", "name", "from", "to", "reason"):
        assert done[field] == move[field]
    assert running[move["to"]] == [done["replacement"]["uid"]]
    replacement = plane.request("GET", f"{PODS}/{done['replacement']['name']}")
    assert "loadline.dev/hold" in replacement["metadata"]["annotations"]

    assert done["loadBefore"]["from"]["cpuPercent"] == 90
    report(loadline, "hot", running["hot"], 100, int(time.time()) + 1)
    assert preview()["moves"] == []
    assert len(running["hot"]) == 2 and len(migrations()) == 1
    usage = loadline.api("GET", "nodes/hot/utilization/?window=10m").json["series"]
    levels = [point["cpu"]["avg"] for point in usage if point["cpu"]]
    assert (levels[0], levels[-1]) == (90, 60)
