"""History that is loaded through reports steers placement on a real API server."""

import itertools
import time
from functools import partial

from tests.support.installation import Installation
from tests.support.kube_objects import node, pod
from tests.support.waiting import eventually

DAY = 86400
# The hour, counted from now, of each workload's daily peak.
PEAK_HOURS = {"shop": 6, "search": 6, "backup": 18, "mail": 18}


def replica(workload, number, **spec):
    made = pod(f"{workload}-{number}", cpu="1", **spec)
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": workload, "uid": workload}
    made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return made


def load_week(loadline, uids):
    hour = int(time.time()) // 3600 * 3600
    memory = {"memoryBytes": [1e8] * 24}
    pods = {
        uids[workload]: memory | {"cpuCores": [3 if at == peak else 0.1 for at in range(24)]}
        for workload, peak in PEAK_HOURS.items()
    }
    for days_ago in range(1, 8):
        report = {"start": hour - days_ago * DAY, "interval": 3600, "cpuCores": [1] * 24}
        reply = loadline.api("POST", "nodes/old/reports/", report | memory | {"pods": pods})
        assert reply.status == 200, reply.text


def test_workloads_that_peak_together_part_and_others_share(cluster, tmp_path):
    cluster.free_lease()
    cluster.create(node("old", unschedulable=True), node("a", cpu=16), node("b", cpu=16))
    cluster.create(*(replica(workload, 0, nodeName="old") for workload in PEAK_HOURS))
    uids = {workload: cluster.pod(f"{workload}-0")["metadata"]["uid"] for workload in PEAK_HOURS}
    with Installation(tmp_path, kubeconfig=cluster.kubeconfig) as loadline:
        eventually(lambda: loadline.api("GET", "pods/").json["count"] == len(uids))
        # Present load speaks for "a" every time, so only history can send a pod to "b".
        loadline.report("a", cpu_cores=0.1)
        loadline.report("b", cpu_cores=0.5)
        cluster.create(replica("shop", 1, nodeName="a"), replica("mail", 1, nodeName="b"))
        load_week(loadline, uids)
        deadline = time.monotonic() + 10
        numbers = itertools.count(1)

        def place(workload):
            """The node of a new pod, if history had a say."""
            number = next(numbers)
            name = f"{workload}-{number}"
            cluster.create(replica(workload, number))
            node_name = eventually(lambda: cluster.pod(name)["spec"].get("nodeName"))
            explain = partial(loadline.api, "GET", f"pods/default/{name}/explain/")
            eventually(lambda: "LoadAwareScheduling" in explain().text)
            cluster.delete_pod(name)
            return node_name if "hourly peaks" in explain().text else None

        eventually(lambda: place("search"), deadline - time.monotonic())
        assert [place(workload) for workload in ("search", "backup") * 2] == ["b", "a"] * 2
        forecast = loadline.api("GET", "nodes/a/forecast/").json
        peak = max(forecast["series"], key=lambda point: point["cpu"])
        assert 4 * 3600 < peak["time"] - time.time() < 7 * 3600
