"""Each contender starts a scheduler, and yields its name and processes once it is ready."""

import contextlib
import json
import random
import sqlite3
import tempfile
import time
from pathlib import Path

from tests.benchmarks.throughput import processes
from tests.benchmarks.throughput.rig import in_parallel
from tests.benchmarks.throughput.scenarios import NODE_CORES, NODE_MEBIBYTES
from tests.support import kube_objects
from tests.support.installation import Installation

# Each node reports once. These settings keep that report fresh and its window still for a run.
_THRESHOLD = {
    "apiVersion": "loadline.dev/v1",
    "kind": "Threshold",
    "metadata": {"name": "default"},
    "spec": {"window": "7d", "staleAfter": "1h"},
}
_SAMPLES = 30


@contextlib.contextmanager
def loadline(rig, documents=()):
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "policy.yaml")
        policy.write_text("\n---\n".join(map(json.dumps, [_THRESHOLD, *documents])))
        kubeconfig = rig.control_plane.kubeconfig
        # As an administrator, like kube-scheduler here.
        installation = Installation(
            folder, kubeconfig=kubeconfig, mode="enforce", policy=policy, as_admin=True
        )
        with installation:
            report_loads(installation, rig.nodes)
            _place_one_pod(rig, "loadline-scheduler")
            yield "loadline-scheduler", processes.family(installation.process.pid)
            _check_decisions(installation, len(rig.nodes))


@contextlib.contextmanager
def kube_scheduler(rig):
    control_plane = rig.control_plane
    control_plane.start_scheduler("--kube-api-qps=-1")
    try:
        _place_one_pod(rig, "default-scheduler")
        yield "default-scheduler", [control_plane.pid_of("kube-scheduler")]
    finally:
        control_plane.kill("kube-scheduler")


def report_loads(installation, node_names):
    def report(name):
        share = random.Random(name).uniform(0.05, 0.45)
        body = {
            "start": int(time.time()) - _SAMPLES,
            "interval": 1,
            "cpuCores": [share * NODE_CORES] * _SAMPLES,
            "memoryBytes": [share * NODE_MEBIBYTES * 2**20] * _SAMPLES,
        }
        reply = installation.api("POST", f"nodes/{name}/reports/", body)
        assert reply.status == 200, reply.text

    in_parallel(report, node_names, threads=3)
    # The scheduler looks for new loads once a second.
    time.sleep(1.5)


def _place_one_pod(rig, scheduler_name):
    rig.control_plane.create(kube_objects.pod("first", schedulerName=scheduler_name))
    rig.control_plane.wait_for_binding("first", timeout=120)
    rig.control_plane.delete_pod("first")


def _check_decisions(installation, node_count):
    """Every bound pod has its record, which says that all nodes were judged, on fresh load."""
    with contextlib.closing(sqlite3.connect(installation.data_dir / "loadline.sqlite3")) as db:
        explanations = db.execute(
            "SELECT explanation FROM decisions_pod LEFT JOIN decisions_decision "
            "ON pod_uid = uid AND outcome = 'bound' WHERE decisions_pod.namespace LIKE 'run-%'"
        ).fetchall()
    assert explanations, "no pod was recorded"
    for (text,) in explanations:
        assert text, "a pod has no decision record"
        explanation = json.loads(text)
        assert explanation["nodeCount"] == node_count, explanation
        notes = [note for note in explanation["notes"] if "with its gang" not in note]
        assert not notes, notes


CONTENDERS = {"Loadline": loadline, "kube-scheduler": kube_scheduler}
