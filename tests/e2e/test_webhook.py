"""The webhook, called by a real API server."""

import base64
import signal
import socket
import ssl

import pytest
import requests

from console.webhook.names import CONFIGURATION_PATH, OBJECT_PATHS, PRIORITY_CLASSES
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.kube_objects import container, namespace, node, pod
from tests.support.programs import free_port
from tests.support.waiting import eventually

POLICY = """
{apiVersion: loadline.dev/v1, kind: Threshold, metadata: {name: default},
 spec: {reclaim: {cpu: 60, memory: 65}}}
---
{apiVersion: loadline.dev/v1, kind: QoSPolicy, metadata: {name: batch},
 spec: {class: BE, podSelector: {matchLabels: {tier: batch}}}}
---
{apiVersion: loadline.dev/v1, kind: QoSPolicy, metadata: {name: web},
 spec: {class: LS, podSelector: {matchLabels: {tier: web}}}}
"""
BATCH, ENABLED = {"tier": "batch"}, {"loadline-injection": "enabled"}


@pytest.fixture(scope="module")
def kube():
    """One of its own, since a webhook and a default PriorityClass would reach other tests."""
    with ControlPlane() as started:
        started.create(node("only"), namespace("shop", labels=ENABLED))
        yield started


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def loadline(kube, port, tmp_path_factory):
    folder = tmp_path_factory.mktemp("webhook")
    (folder / "policy.yaml").write_text(POLICY)
    arguments = ["--webhook-url", f"https://127.0.0.1:{port}"]
    arguments += ["--injection-label", "koordinator-injection"]
    with Installation(
        folder,
        kubeconfig=kube.kubeconfig,
        mode="enforce",
        policy=folder / "policy.yaml",
        arguments=arguments,
    ) as started:
        eventually(lambda: is_handed_over(kube), 20)
        yield started


def plain(name="trial", where="shop", **fields):
    return pod(name, namespace=where, **{"schedulerName": "default-scheduler"} | fields)


def trial(kube, item):
    """The pod as the API server would store it, and the warnings that kubectl would print."""
    reply = requests.post(
        f"{kube.url}/api/v1/namespaces/{item['metadata']['namespace']}/pods?dryRun=All",
        json=item,
        headers={"Authorization": f"Bearer {kube.token}"},
        verify=str(kube.certificate),
        timeout=30,
    )
    assert reply.ok, reply.text
    return reply.json()["spec"], reply.headers.get("Warning", "")


def is_handed_over(kube, **fields):
    return trial(kube, plain(**fields))[0]["schedulerName"] == "loadline-scheduler"


def label(kube, name, labels):
    kube.request("PATCH", f"/api/v1/namespaces/{name}", {"metadata": {"labels": labels}})


def bundle(kube):
    entry = kube.request("GET", CONFIGURATION_PATH)["webhooks"][0]
    return base64.b64decode(entry["clientConfig"]["caBundle"]).decode()


@pytest.mark.parametrize("key", ["loadline-injection", "koordinator-injection"])
def test_label_mutate_unlabel(kube, loadline, key):
    kube.create(namespace(key))
    assert not is_handed_over(kube, where=key)
    label(kube, key, {key: "enabled"})
    eventually(lambda: is_handed_over(kube, where=key))
    stored = kube.create(plain("web", key, labels={"tier": "web"}))
    assert stored["metadata"]["labels"]["loadline.dev/qos-class"] == "LS"
    assert (stored["spec"]["priorityClassName"], stored["spec"]["priority"]) == (
        "loadline-prod",
        9500,
    )
    assert kube.wait_for_binding("web", key) == "only"
    label(kube, key, {key: None})
    eventually(lambda: not is_handed_over(kube, where=key))


def test_a_batch_pod_is_accepted_with_batch_resources_in_enforce_mode_only(kube, loadline):
    main = container(
        resources={"requests": {"cpu": "0.5"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    )
    first = [container("init"), container("sidecar", restartPolicy="Always")]
    job = plain(labels=BATCH, containers=[main], initContainers=first)
    job["metadata"]["generateName"] = job["metadata"].pop("name")
    stored = kube.create(job)
    spec = stored["spec"]
    requests = {"kubernetes.io/batch-cpu": "500", "kubernetes.io/batch-memory": "1Gi"}
    # The other containers have no limit, so this one's must stay with the kubelet.
    assert spec["containers"][0]["resources"] == {
        "requests": {**requests, "cpu": "0", "memory": "0"},
        "limits": {"cpu": "2", "memory": "1Gi"},
    }
    alone = kube.create({**job, "spec": {**job["spec"], "initContainers": []}})
    assert alone["spec"]["containers"][0]["resources"] == {
        "requests": requests,
        "limits": {"kubernetes.io/batch-cpu": "2k", "kubernetes.io/batch-memory": "1Gi"},
    }
    small = {"kubernetes.io/batch-cpu": "100", "kubernetes.io/batch-memory": "64Mi"}
    assert [each["resources"] for each in spec["initContainers"]] == [{"requests": small}] * 2
    assert (spec["priority"], spec["preemptionPolicy"]) == (5500, "Never")
    assert alone["status"]["qosClass"] == "BestEffort"

    loadline.api("PUT", "mode/", {"mode": "observe"})
    assert trial(kube, job)[0]["containers"][0]["resources"]["requests"]["cpu"] == "500m"
    loadline.api("PUT", "mode/", {"mode": "enforce"})
    outcome = "Handed to Loadline as batch work"
    eventually(lambda: outcome in loadline.api("GET", "webhook/").text)


def test_a_default_priority_class_and_a_limit_range_do_not_get_a_pod_refused(kube, loadline):
    limits = [{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}]
    kube.create(
        namespace("capped", labels=ENABLED),
        {
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "ratio", "namespace": "capped"},
            "spec": {"limits": limits},
        },
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "usual"},
            "value": 100,
            "globalDefault": True,
        },
    )
    job = plain(
        where="capped", labels=BATCH, containers=[container(resources={"limits": {"cpu": "1"}})]
    )
    eventually(lambda: trial(kube, job)[0]["priority"] == 5500)
    spec, warning = trial(kube, job)
    assert spec["containers"][0]["resources"]["requests"] == {"cpu": "1"}
    assert "no batch resources: a ResourceQuota or LimitRange" in warning


def test_what_it_leaves_alone(kube, loadline):
    label(kube, "kube-system", ENABLED)
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    spec, warning = trial(kube, plain(resourceClaims=claims))
    assert spec["schedulerName"] == "default-scheduler"
    assert "Loadline left this pod alone: resource claims (DRA) are unsupported" in warning
    assert is_handed_over(kube, labels={"scheduling.x-k8s.io/pod-group": "g"})
    assert not is_handed_over(kube, where="kube-system")
    assert not is_handed_over(kube, labels={"app.kubernetes.io/name": "loadline"})


def test_rotation_and_healing_need_no_restart(kube, loadline, port):
    def issuer():
        context = ssl.create_default_context(cadata=bundle(kube))
        with (
            socket.create_connection(("127.0.0.1", port)) as raw,
            context.wrap_socket(raw, server_hostname="127.0.0.1") as secured,
        ):
            return secured.getpeercert()["issuer"]

    def has_rotated():
        if not is_handed_over(kube):
            pytest.fail("a pod slipped through during the rotation")
        return issuer() != first

    first = issuer()
    assert loadline.api("POST", "webhook/rotate/").status == 202
    eventually(has_rotated, 20)
    assert bundle(kube).count("BEGIN CERTIFICATE") == 2

    stored = kube.request("GET", CONFIGURATION_PATH)
    for path in (CONFIGURATION_PATH, f"{PRIORITY_CLASSES}/loadline-free"):
        kube.request("DELETE", path)
    healed = eventually(lambda: kube.request("GET", CONFIGURATION_PATH))
    assert healed["webhooks"] == stored["webhooks"]
    assert all(kube.request("GET", path) for path in OBJECT_PATHS)
    eventually(lambda: is_handed_over(kube))


def test_with_loadline_down_pods_are_created_for_the_default_scheduler(kube, loadline):
    loadline.process.send_signal(signal.SIGKILL)
    loadline.stop()
    assert kube.request("GET", CONFIGURATION_PATH)["webhooks"]
    created = [kube.create(plain(f"outage-{number}")) for number in range(20)]
    assert [each["spec"]["schedulerName"] for each in created] == ["default-scheduler"] * 20
    assert kube.create(plain("own", labels={"app.kubernetes.io/name": "loadline"}))
