"""Agents prove their nodes with tokens that a real API server issued."""

import time
from contextlib import closing

import jwt
import pytest

from console.kube.agent_removal import wait_for_restore
from console.kube.api import KubeApi
from console.kube.credentials import Credentials
from console.kube.token_review import review_token
from console.kube.transport import Transport
from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.node_agent import make_cgroup_root, running_agent
from tests.support.waiting import eventually

ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as started:
        for name in ("agent", "other"):
            started.request("POST", ACCOUNTS, {"metadata": {"name": name}})
        started.create(kube.node("node-a"), kube.node("node-b"))
        yield started


@pytest.fixture(scope="module")
def console(plane, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("up"), {"LOADLINE_AGENT_SERVICE_ACCOUNT": "default/agent"}
    # Each web process remembers only the tokens that it has checked itself.
    one_process = ["--web-workers", "1"]
    with Installation(
        folder, kubeconfig=plane.kubeconfig, env=env, arguments=one_process
    ) as started:
        yield started


def issue(plane, bound=None, *, account="agent", audience="loadline"):
    reference = bound and {"apiVersion": "v1", "kind": bound["kind"]} | {
        "name": bound["metadata"]["name"]
    }
    spec = {"audiences": [audience], "boundObjectRef": reference}
    return plane.request("POST", f"{ACCOUNTS}/{account}/token", {"spec": spec})["status"]["token"]


def pod(plane, name, node="node-a", account="agent"):
    fields = {"nodeName": node} if node else {"schedulerName": "none"}
    return plane.create(kube.pod(name, serviceAccountName=account, **fields))


def report(console, token, node="node-a"):
    return console.api("POST", f"nodes/{node}/reports/", {"agent": {}}, token)


def verdict(console, token, node="node-a"):
    """After a refusal, the same address has to wait a second for its next turn."""
    return eventually(lambda: (reply := report(console, token, node)).status != 503 and reply, 20)


def test_a_token_speaks_for_its_pods_node_and_may_do_nothing_else(plane, console):
    token = issue(plane, pod(plane, "own"))
    assert "config" in verdict(console, token).json
    assert verdict(console, token, "node-b").status == 403
    assert console.api("GET", "nodes/", token=token).status == 403


def test_other_tokens_are_refused(plane, console):
    own, gone = pod(plane, "refused"), pod(plane, "gone")
    good, of_gone = issue(plane, own), issue(plane, gone)
    plane.delete_pod("gone")
    claims = jwt.decode(good, options={"verify_signature": False})
    # The API server issues no token for less than ten minutes, so its key dates one back.
    past = {key: int(time.time()) - 7200 for key in ("iat", "nbf")}
    key = (plane.folder / "accounts.key").read_text()
    header = jwt.get_unverified_header(good)
    expired = jwt.encode(claims | past | {"exp": past["iat"] + 600}, key, "ES256", header)
    of_other = issue(plane, pod(plane, "other", account="other"), account="other")
    for token, reason in [
        (of_other, "agents' service account"),
        (issue(plane, own, audience="vault"), "audience loadline"),
        (issue(plane), "not bound to a pod"),
        (issue(plane, kube.node("node-a")), "not bound to a pod"),
        (issue(plane, pod(plane, "pending", node=None)), "not bound to a pod on a node"),
        (of_gone, "Kubernetes refused"),
        (expired, "expired"),
        (f"{good.rpartition('.')[0]}.{of_other.rpartition('.')[2]}", "Kubernetes refused"),
    ]:
        reply = verdict(console, token)
        assert (reply.status, reason in reply.text) == (401, True), (reason, reply.text)


def test_the_api_servers_own_tokens_are_not_for_this_audience(plane):
    with closing(Transport(Credentials(plane.kubeconfig))) as transport:
        assert review_token(transport, plane.token, "loadline").user == ""


def test_a_running_agent_follows_its_token_file(plane, console, tmp_path):
    make_cgroup_root(tmp_path)
    wrong, own = issue(plane, pod(plane, "first")), pod(plane, "second", "node-b")

    def sampled_at():
        return console.api("GET", "nodes/node-b/").json["sampledAt"] or 0

    with running_agent(tmp_path, console.url, wrong, "--report-every", 1, node="node-b"):
        eventually(lambda: list(tmp_path.glob("state/unsent/*")))
        assert not sampled_at()
        for _ in range(2):
            (tmp_path / "token").write_text(issue(plane, own))
            eventually(lambda since=time.time(): sampled_at() > since, 20)  # noqa: B008


def test_the_uninstall_waits_until_every_node_is_restored(plane):
    labels, path = {"app": "restore"}, "/apis/apps/v1/namespaces/default/daemonsets"
    template = {"metadata": {"labels": labels}, "spec": {"containers": [kube.container()]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    with closing(KubeApi(Transport(Credentials(plane.kubeconfig)))) as api:
        assert "there is no DaemonSet" in wait_for_restore(api, "default/restore", 0)
        plane.request("POST", path, {"metadata": {"name": "restore"}, "spec": spec})
        assert "not been started" in wait_for_restore(api, "default/restore", 0)
        status = {"observedGeneration": 1, "desiredNumberScheduled": 2, "numberReady": 1}
        plane.request("PATCH", f"{path}/restore/status", {"status": status})
        assert "1 of 2 nodes" in wait_for_restore(api, "default/restore", 0)
        plane.request("PATCH", f"{path}/restore/status", {"status": {"numberReady": 2}})
        assert wait_for_restore(api, "default/restore", 0) is None
    assert plane.items(path) == []


def test_without_the_api_server_a_new_token_waits_and_a_known_one_works(plane, console):
    own = pod(plane, "outage")
    known, new = issue(plane, own), issue(plane, own)
    assert verdict(console, known).status == 200
    plane.kill("kube-apiserver")
    assert (report(console, new).status, report(console, known).status) == (503, 200)
    plane.start_api_server()
    assert verdict(console, new).status == 200
