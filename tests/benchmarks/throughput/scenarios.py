"""The nodes, and the backlogs to place on them. A new scenario is one more entry in SCENARIOS."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from tests.support import kube_objects, sharing

ZONE = "topology.kubernetes.io/zone"
ZONES = ("a", "b", "c")
NODE_CORES, NODE_MEBIBYTES, NODE_PODS = 32, 128 << 10, 110
_GROUP_SIZE = 20
_TENANTS, _GANG_SIZE = 500, 50


@dataclass(frozen=True)
class Scenario:
    title: str
    # From a pod's number and a seeded generator, the keywords of `kube_objects.pod`.
    pod_fields: Callable[[int, random.Random], dict]
    # Given the bound pods and the nodes by name, asserts the scenario's own rules.
    check: Callable[[list, dict], None] = lambda pods, nodes: None
    # Policies that Loadline starts with. A scenario that has some is for Loadline alone.
    documents: tuple[dict, ...] = ()

    def pods(self, count, namespace, scheduler_name):
        generator = random.Random(0)
        common = {"namespace": namespace, "schedulerName": scheduler_name}
        return [
            kube_objects.pod(f"pod-{number}", **common, **self.pod_fields(number, generator))
            for number in range(count)
        ]


def make_nodes(count):
    size = {"cpu": NODE_CORES, "memory": f"{NODE_MEBIBYTES}Mi", "pods": NODE_PODS}
    return [
        kube_objects.node(f"node-{number}", labels={ZONE: ZONES[number % len(ZONES)]}, **size)
        for number in range(count)
    ]


def check_room(pods):
    """Every pod is bound, and no node holds more than it has."""
    used = defaultdict(Counter)
    for pod in pods:
        assert pod["spec"].get("nodeName"), f"{pod['metadata']['name']} is not bound"
        requests = pod["spec"]["containers"][0]["resources"]["requests"]
        used[pod["spec"]["nodeName"]].update(
            milli=int(requests["cpu"].removesuffix("m")),
            mebibytes=int(requests["memory"].removesuffix("Mi")),
            pods=1,
        )
    room = Counter(milli=NODE_CORES * 1000, mebibytes=NODE_MEBIBYTES, pods=NODE_PODS)
    for name, amounts in used.items():
        assert amounts <= room, f"{name} is overfilled: {amounts}"


def _plain(number, generator):
    # Below a core and a GiB, so that the API server keeps these units.
    return {
        "cpu": f"{generator.randrange(50, 1000, 10)}m",
        "memory": f"{generator.randrange(64, 1024, 16)}Mi",
    }


def _spread(number, generator):
    group = number // _GROUP_SIZE
    labels = {"app": f"group-{group}"}
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": labels},
    }
    return _plain(number, random.Random(group)) | {
        "labels": labels,
        "affinity": kube_objects.anti_affinity(labels),
        "topologySpreadConstraints": [constraint],
    }


def _check_spread(pods, nodes):
    groups = defaultdict(list)
    for pod in pods:
        groups[pod["metadata"]["labels"]["app"]].append(pod["spec"]["nodeName"])
    for group, hosts in groups.items():
        assert len(set(hosts)) == len(hosts), f"two pods of {group} share a node"
        in_zone = Counter(nodes[host]["metadata"]["labels"][ZONE] for host in hosts)
        counts = [in_zone[zone] for zone in ZONES]
        assert max(counts) - min(counts) <= 1, f"{group} is spread as {counts}"


class _TenantScenario(Scenario):
    """Of five runs of 50 pods, one is single pods dealt out to the tenants and four are gangs."""

    def pods(self, count, namespace, scheduler_name):
        pods = super().pods(count, namespace, scheduler_name)
        owners = itertools.cycle(each["metadata"]["name"] for each in self.documents)
        for number, start in enumerate(range(0, count, _GANG_SIZE)):
            members = pods[start : start + _GANG_SIZE]
            if number % 5 == 0:
                for pod in members:
                    pod["metadata"]["namespace"] = next(owners)
                continue
            owner = self.documents[number % _TENANTS]["metadata"]["name"]
            annotations = sharing.gang_annotations(f"gang-{number}", len(members))
            for pod in members:
                pod["metadata"].update(namespace=owner, annotations=annotations)
        return pods


def _tenant(number):
    quota = {"min": {"cpu": "16", "memory": "32Gi"}, "max": {"cpu": "1000", "memory": "1Ti"}}
    return sharing.tenant(f"run-tenant-{number}", quota=quota, weight=1 + number % 3)


SCENARIOS = {
    "plain": Scenario("Plain pods with varied requests", _plain),
    "spread": Scenario("Zone spread and host anti-affinity, groups of 20", _spread, _check_spread),
    "tenants": _TenantScenario(
        "500 tenants with quotas, gangs of 50",
        _plain,
        documents=tuple(map(_tenant, range(_TENANTS))),
    ),
}
