"""A database restored from a backup that the cluster has since left behind."""

import json
import subprocess
import time

from prometheus_client.parser import text_string_to_metric_families

from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import LOADLINE, Installation, clean_environment
from tests.support.node_agent import add_pod_cgroup, make_cgroup_root, running_agent
from tests.support.servers import postgres_server
from tests.support.waiting import eventually

GIB = 2**30
BATCH = {"loadline.dev/qos-class": "BE"}
WEB = {"tier": "web"}


def run(*arguments, **env):
    env = clean_environment(**env)
    return subprocess.run([*LOADLINE, *arguments], env=env, capture_output=True, text=True)


def run_pod(plane, name, node_name, labels):
    uid = plane.create(kube.pod(name, nodeName=node_name, labels=labels))["metadata"]["uid"]
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    plane.request("PATCH", f"/api/v1/namespaces/default/pods/{name}/status", {"status": status})
    return uid


def set_weight(loadline, weight):
    spec = {"class": "LS", "podSelector": {"matchLabels": WEB}, "cpu": {"weight": weight}}
    assert loadline.api("PUT", "qos-policies/web/", {"spec": spec}).status < 300


def metric(loadline, name, **labels):
    families = text_string_to_metric_families(loadline.request("GET", "/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return next((s.value for s in samples if (s.name, s.labels) == (name, labels)), None)


def test_a_restore_onto_postgresql_evicts_nothing_overfills_nothing_and_reaches_agents(tmp_path):
    with ControlPlane() as plane, postgres_server() as database:
        plane.create(kube.node("pressed", memory="100Gi", cpu="1"), kube.node("small", cpu="4"))
        batch = run_pod(plane, "job", "pressed", BATCH)
        node = tmp_path / "node"
        weight = add_pod_cgroup(make_cgroup_root(node), run_pod(plane, "web", "small", WEB))
        before = Installation(tmp_path / "before", kubeconfig=plane.kubeconfig, mode="enforce")
        with before:
            token = before.api("POST", "tokens/", {"name": "a", "role": "node", "node": "small"})
            flags = (before.url, token.json["token"], "--no-listen", "--report-every", 1)
            with running_agent(node, *flags, node="small"):
                backup = back_up_and_move_on(plane, before, batch, weight, tmp_path / "backup")
                before.stop()

                env = {"DATABASE_URL": database}
                after = Installation(
                    tmp_path / "after", kubeconfig=plane.kubeconfig, env=env, port=before.port
                )
                done = run("restore", backup, "--data-dir", after.data_dir, **env)
                assert "The mode is enforce" in done.stdout, done.stderr
                assert "secret key differs" in done.stdout
                with after:
                    refused = run("restore", backup, "--replace", "--data-dir", node / "x", **env)
                    assert (refused.returncode, "is in use" in refused.stderr) == (1, True)
                    check_after_restore(plane, after, batch, weight)
                    check_doctor(plane, after, env)


def press(loadline, batch):
    used = {batch: {"cpuCores": [0] * 60, "memoryBytes": [20 * GIB] * 60}}
    loadline.report("pressed", memory_bytes=95 * GIB, pods=used)


def back_up_and_move_on(plane, loadline, batch, weight, backup):
    """The backup holds fresh load that calls for an eviction, which only a budget holds off."""
    spec = {"minAvailable": 1, "selector": {"matchLabels": BATCH}}
    metadata = {"name": "guard", "namespace": "default"}
    plane.create(
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": metadata,
            "spec": spec,
        }
    )
    set_weight(loadline, 200)
    loadline.api("PUT", "thresholds/default/", {"spec": {"evict": {"memory": 90}, "cpu": None}})
    eventually(lambda: loadline.api("GET", "pods/").json["count"] == 2)
    press(loadline, batch)
    blocked = {"cause": "memory", "outcome": "blocked"}
    eventually(lambda: metric(loadline, "loadline_evictions_total", **blocked) == 1, 30)
    eventually(lambda: weight.read_text() == "200\n", 30)

    done = run("backup", backup, "--data-dir", loadline.data_dir)
    assert done.returncode == 0, done.stderr
    refused = run("restore", backup, "--replace", "--data-dir", loadline.data_dir)
    assert (refused.returncode, "is in use" in refused.stderr) == (1, True)

    set_weight(loadline, 300)
    eventually(lambda: weight.read_text() == "300\n", 30)
    plane.create(kube.pod("since", cpu="2", nodeSelector={kube.HOSTNAME: "small"}))
    plane.wait_for_binding("since")
    return backup


def check_after_restore(plane, loadline, batch, weight):
    plane.request("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets/guard")
    unguarded_at = time.monotonic()
    eventually(lambda: weight.read_text() == "200\n", 30)

    # The backup knows nothing of the pod that took two of the four cores.
    plane.create(kube.pod("too-large", cpu="2"), kube.pod("fits", cpu="1500m"))
    assert plane.wait_for_binding("fits")
    assert "Insufficient cpu" in eventually(lambda: plane.pending_message("too-large"), 30)
    eventually(lambda: metric(loadline, "loadline_binds_total", result="success") == 1, 30)
    eventually(lambda: metric(loadline, "loadline_queue_oldest_wait_seconds"), 30)
    eventually(lambda: metric(loadline, "loadline_queue_pods") == 1, 30)
    eventually(lambda: metric(loadline, "loadline_cycle_duration_seconds_count") >= 2, 30)
    eventually(lambda: metric(loadline, "loadline_watch_up", kind="Pod") == 1, 30)

    # Three rounds of pressure evictions.
    time.sleep(max(0, unguarded_at + 6 - time.monotonic()))
    assert not any("deletionTimestamp" in pod["metadata"] for pod in plane.items("/api/v1/pods"))

    # Nothing but the restore held it back: the same load, reported afresh, evicts.
    press(loadline, batch)
    eventually(lambda: "deletionTimestamp" in plane.pod("job")["metadata"], 30)
    evicted = {"cause": "memory", "outcome": "evicted"}
    eventually(lambda: metric(loadline, "loadline_evictions_total", **evicted) == 1, 30)


def check_doctor(plane, loadline, env):
    where = ("--kubeconfig", plane.kubeconfig, "--data-dir", loadline.data_dir)
    done = run("doctor", *where, "-o", "json", **env)
    print(done.stdout, done.stderr)
    statuses = {each["check"]: each["status"] for each in json.loads(done.stdout)["findings"]}
    assert done.returncode == 0
    assert statuses.pop("agents") == "warning"
    # Its first task may be yet to run.
    assert statuses.pop("background") in ("ok", "warning")
    assert set(statuses.values()) == {"ok"}
