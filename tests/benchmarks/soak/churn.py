"""Plays the controllers and kubelets of a cluster in which no name ever comes back."""

import itertools
import random
import shutil
import time
from collections import Counter, defaultdict, deque

from tests.benchmarks.throughput.scenarios import NODE_CORES, NODE_MEBIBYTES, ZONE, make_nodes
from tests.nodeagent.node import Node as AgentNode
from tests.support import kube_objects as kube
from tests.support.core import owned_by
from tests.support.sharing import gang

AGENT_NODE = "with-agent"
_CONTESTED_NODE = "contested"
_PODS = "/api/v1/namespaces/default/pods"
_REPLICAS = 4
_LIVE_WORKLOADS = 24
_RESIDENTS_A_NODE = 3
_SAMPLES = 30


def _replicas(name, count=_REPLICAS, **spec):
    labels = {"app": name, "tier": "web"}
    pods = (kube.pod(f"{name}-{number}", labels=labels, **spec) for number in range(count))
    return [owned_by(pod, "StatefulSet", name) for pod in pods]


def _spread(name):
    selector = {"matchLabels": {"app": name}}
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return _replicas(
        name,
        affinity=kube.anti_affinity({"app": name}),
        topologySpreadConstraints=[rule | {"labelSelector": selector}],
    )


def _contender(name, **spec):
    """It takes the whole of the one contested node, and has left it before the next pair comes."""
    only_there = {"nodeSelector": {kube.HOSTNAME: _CONTESTED_NODE}}
    return _replicas(name, 1, cpu="1", **only_there, **spec)


_WORKLOADS = {
    "plain": _replicas,
    "victim": _contender,
    "spread": _spread,
    "gang": lambda name: gang(name, _REPLICAS, labels={"app": name}),
    "preemptor": lambda name: _contender(name, priorityClassName="urgent"),
    "oversized": lambda name: _replicas(name, 1, cpu=2 * NODE_CORES),
    "controlled": lambda name: _replicas(name, nodeSelector={kube.HOSTNAME: AGENT_NODE}),
}


class Churn:
    def __init__(self, plane, node_count, agent_folder):
        self.counts = Counter()
        self._plane = plane
        self._agent = AgentNode(agent_folder)
        self._agent.add_group("kubepods/burstable")
        self._kinds = itertools.cycle(_WORKLOADS)
        self._live = deque()
        self._running = defaultdict(set)
        self._residents = defaultdict(set)
        self._controlled = set()
        self._tokens = {}
        nodes = make_nodes(node_count)
        self._reporters = itertools.cycle([node["metadata"]["name"] for node in nodes])
        plane.create(
            *nodes,
            kube.node(AGENT_NODE, cpu=NODE_CORES, memory=f"{NODE_MEBIBYTES}Mi"),
            kube.node(_CONTESTED_NODE, cpu=1),
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": "urgent"},
                "value": 1000,
            },
        )
        for number in range(node_count * _RESIDENTS_A_NODE):
            node_name = next(self._reporters)
            pod = kube.pod(f"resident-{number}", nodeName=node_name)
            stored = plane.create(owned_by(pod, "StatefulSet", f"resident-{number // 20}"))
            self._residents[node_name].add(stored["metadata"]["uid"])

    def replace_a_workload(self):
        kind = next(self._kinds)
        name = f"{kind}-{self.counts['workloads']}"
        if kind == "victim":
            for older in [each for each in self._live if each.startswith("preemptor")]:
                self._remove(older)
        pods = _WORKLOADS[kind](name)
        self._plane.create(*pods)
        self._live.append(name)
        self.counts.update(workloads=1, pods=len(pods))
        if len(self._live) > _LIVE_WORKLOADS:
            self._remove(self._live[0])
        self._run_kubelets()

    def report(self, installation):
        """The next node's last 30 seconds."""
        node_name = next(self._reporters)

        def series(cores, size_bytes):
            shares = [random.uniform(0.5, 1) for _ in range(_SAMPLES)]
            return {
                "cpuCores": [round(cores * share, 3) for share in shares],
                "memoryBytes": [int(size_bytes * share) for share in shares],
            }

        uids = self._residents[node_name] | self._running.get(node_name, set())
        body = {"start": int(time.time()) - _SAMPLES, "interval": 1, **series(8, 2**35)}
        body["pods"] = {uid: series(0.1, 2**26) for uid in uids}
        if node_name not in self._tokens:
            asked = {"name": node_name, "role": "node", "node": node_name}
            self._tokens[node_name] = installation.api("POST", "tokens/", asked).json["token"]
        route, token = f"nodes/{node_name}/reports/", self._tokens[node_name]
        reply = installation.api("POST", route, body | {"agent": {}}, token)
        assert reply.status == 200, f"a report got {reply.status}: {reply.text[:200]}"
        self.counts["reports"] += 1

    def _remove(self, name):
        self._live.remove(name)
        self._plane.request("DELETE", f"{_PODS}?labelSelector=app%3D{name}&gracePeriodSeconds=0")

    def _run_kubelets(self):
        running = defaultdict(set)
        for pod in self._plane.items(f"{_PODS}?labelSelector=app"):
            metadata, node_name = pod["metadata"], pod["spec"].get("nodeName")
            if "deletionTimestamp" in metadata:
                self._plane.delete_pod(metadata["name"])
                self.counts["preempted"] += 1
            elif node_name:
                running[node_name].add(metadata["uid"])
                if pod["status"]["phase"] == "Pending":
                    self._plane.set_phase(metadata["name"], "Running")
                    self.counts["bound"] += 1
        self._running = running
        self._keep_cgroups(running[AGENT_NODE])

    def _keep_cgroups(self, uids):
        for uid in self._controlled - uids:
            folder = self._agent.root / f"kubepods/burstable/pod{uid}"
            self.counts["cgroups set"] += (folder / "cpu.weight").read_text().strip() != "39"
            shutil.rmtree(folder)
        for uid in uids - self._controlled:
            meters = {"cpu.stat": "usage_usec 0", "memory.stat": "inactive_file 0"}
            self._agent.add_group(f"kubepods/burstable/pod{uid}", meters)
        self._controlled = uids
