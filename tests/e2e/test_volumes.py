"""`loadline up` binds claims together with the real volume controller."""

import pytest

from tests.support.installation import Installation
from tests.support.kube_objects import node, pod
from tests.support.storage_objects import (
    DRIVER,
    SELECTED_NODE,
    claim,
    pod_with,
    storage_class,
    volume,
)
from tests.support.waiting import eventually

CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
VOLUMES = "/api/v1/persistentvolumes"
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


@pytest.fixture(scope="module", autouse=True)
def installation(control_plane, tmp_path_factory):
    control_plane.free_lease()
    control_plane.start_controller_manager("persistentvolume-binder", "--kube-api-qps=500")
    try:
        with Installation(tmp_path_factory.mktemp("up"), kubeconfig=control_plane.kubeconfig):
            yield
    finally:
        control_plane.kill("kube-controller-manager")
        for path in (CLAIMS, VOLUMES, CLASSES):
            for each in control_plane.items(path):
                address = f"{path}/{each['metadata']['name']}"
                control_plane.request("PATCH", address, {"metadata": {"finalizers": None}})
                control_plane.request("DELETE", address)


def test_local_volumes_are_each_taken_by_one_pod(cluster):
    cluster.create(node("a"), node("b"), node("c"), storage_class())
    cluster.create(volume("on-a", on=["a"]), volume("on-b", on=["b"]))
    cluster.create(*(claim(name) for name in "xyz"), *(pod_with(name, name) for name in "xyz"))
    eventually(lambda: {"a", "b", None} == set(cluster.placements().values()), 30)
    (left_out,) = (name for name, placed in cluster.placements().items() if not placed)
    reason = "3 node(s) didn't find available persistent volumes to bind"
    eventually(lambda: reason in (cluster.pending_message(left_out) or ""))

    cluster.create(volume("on-c", on=["c"]))
    assert cluster.wait_for_binding(left_out) == "c"
    for name, node_name in cluster.placements().items():
        stored = cluster.request("GET", f"{CLAIMS}/{name}")
        assert stored["spec"]["volumeName"] == f"on-{node_name}"


def test_pods_wait_for_a_slow_provisioner_without_holding_up_others(cluster):
    def selected_nodes():
        claims = (each["metadata"] for each in cluster.items(CLAIMS))
        return {each["name"]: each.get("annotations", {}).get(SELECTED_NODE) for each in claims}

    # More than there are binding threads.
    names = [f"slow-{index}" for index in range(20)]
    cluster.create(node("d"), node("e"), storage_class("slow", DRIVER))
    cluster.create(*(claim(name, storageClassName="slow") for name in names))
    cluster.create(*(pod_with(name, name) for name in names))
    eventually(lambda: all(map(selected_nodes().get, names)), 30)
    cluster.create(pod("plain"))
    cluster.wait_for_binding("plain")
    assert [name for name, placed in cluster.placements().items() if placed] == ["plain"]

    selected = selected_nodes()["slow-0"]
    made = volume("made", on=[selected], kept_for="slow-0", storageClassName="slow")
    made["spec"]["claimRef"]["uid"] = cluster.request("GET", f"{CLAIMS}/slow-0")["metadata"]["uid"]
    cluster.create(made)
    assert cluster.wait_for_binding("slow-0") == selected

    # A provisioner that gives up removes the annotation, and the pod is placed anew.
    cluster.request(
        "PATCH", f"{CLAIMS}/slow-1", {"metadata": {"annotations": {SELECTED_NODE: None}}}
    )
    assert eventually(lambda: selected_nodes()["slow-1"], 30) in ("d", "e")
