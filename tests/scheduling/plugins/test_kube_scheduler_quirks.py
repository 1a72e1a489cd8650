"""Answers of kube-scheduler 1.34 that its documentation would not lead one to expect."""

import pytest

from tests.support.core import Core, feasible, owned_by, scores, with_metadata
from tests.support.kube_objects import HOSTNAME, anti_affinity, namespace, node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}


def nominated(raw, node_name):
    return {**raw, "status": {"nominatedNodeName": node_name}}


def spread(selector):
    rule = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    return [{**rule, "labelSelector": selector}]


def test_the_fit_score_counts_pod_level_requests_only_once_the_pod_is_placed():
    core = Core(node("a"))
    large = {"requests": {"cpu": "2", "memory": "8Gi"}}
    first = core.place(pod("first", cpu=1, memory="4Gi", resources=large))
    assert scores(first, "NodeResourcesFit") == {"a": 75}
    assert scores(core.place(pod("second", cpu=1, memory="4Gi")), "NodeResourcesFit") == {"a": 25}


def test_overhead_displaces_the_stand_in_request_of_a_pod_with_pod_level_requests():
    placed = pod("placed", nodeName="a", resources={"requests": {"memory": "8Gi"}})
    placed["spec"] |= {"overhead": {"cpu": "1"}, "containers": [{"name": "main", "image": "web"}]}
    decision = Core(node("a"), placed).place(pod("p", cpu=1, memory="0"))
    assert scores(decision, "NodeResourcesFit") == {"a": 50}


def test_a_namespace_selector_that_passes_no_labels_reaches_everywhere_only_for_the_newcomer():
    affinity = anti_affinity(WEB)
    outside = {"key": "team", "operator": "NotIn", "values": ["x"]}
    affinity["podAntiAffinity"][REQUIRED][0]["namespaceSelector"] = {"matchExpressions": [outside]}
    cluster = [namespace("default", labels={"team": "x"}), node("a"), node("b")]

    core = Core(*cluster, pod("web", labels=WEB, nodeName="a"))
    assert feasible(core.place(pod("shy", affinity=affinity))) == ["b"]
    core = Core(*cluster, pod("shy", affinity=affinity, nodeName="a"))
    assert feasible(core.place(pod("web", labels=WEB))) == ["a", "b"]


@pytest.mark.parametrize(
    ("nominated_to", "reasons"),
    [
        ("a", "2 node(s) didn't satisfy plugin(s) [NodeAffinity NodeResourcesFit]."),
        ("b", "1 node(s) didn't match Pod's node affinity/selector, 1 node(s) didn't satisfy"),
    ],
)
def test_a_pinned_pods_nominated_node_is_filtered_first(nominated_to, reasons):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    pinned = pod("p", cpu=5, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    decision = Core(node("a"), node("b"), node("c")).place(nominated(pinned, nominated_to))
    assert decision.message.startswith(f"0/3 nodes are available: 1 Insufficient cpu, {reasons}")


def test_an_empty_spread_selector_counts_nominees_but_not_placed_pods():
    nominee = nominated(pod("nominee", preemptionPolicy="Never", nodeSelector=WEB), "a")
    core = Core(node("a"), node("b"), pod("placed", nodeName="b"), nominee)
    assert feasible(core.place(pod("p", topologySpreadConstraints=spread({})))) == ["b"]


def test_a_terminating_victim_lowers_a_spread_count_that_it_was_not_in():
    leaving = pod("leaving", labels=WEB, nodeName="a")
    core = Core(
        node("a"),
        node("b", unschedulable=True),
        pod("staying", labels=WEB, priority=5, nodeName="a"),
        with_metadata(leaving, deletionTimestamp="2027-01-01T00:00:00Z"),
    )
    rules = spread({"matchLabels": WEB})
    decision = core.place(pod("p", labels=WEB, priority=9, topologySpreadConstraints=rules))
    assert [victim.name for victim in decision.victims] == ["leaving"]


def test_a_replication_controllers_selector_replaces_a_services_on_the_same_key():
    def selecting(kind, labels):
        metadata = {"name": "owner", "namespace": "default"}
        return {"kind": kind, "metadata": metadata, "spec": {"selector": labels}}

    core = Core(
        node("a"),
        node("b"),
        selecting("Service", WEB),
        selecting("ReplicationController", {"app": "db"}),
        pod("db", labels={"app": "db"}, nodeName="a"),
    )
    decision = core.place(owned_by(pod("p", labels=WEB), "ReplicationController"))
    assert scores(decision, "PodTopologySpread") == {"a": 132, "b": 200}


@pytest.mark.parametrize(("own_rule", "expected"), [(False, ["a", "b"]), (True, ["b"])])
def test_a_nominees_anti_affinity_holds_only_if_another_rule_is_in_play(own_rule, expected):
    nominee = pod("nominee", preemptionPolicy="Never", cpu=1, nodeSelector=WEB)
    nominee["spec"]["affinity"] = anti_affinity(WEB)
    core = Core(node("a"), node("b"), nominated(nominee, "a"))
    affinity = anti_affinity({"app": "absent"}) if own_rule else {}
    assert feasible(core.place(pod("web", labels=WEB, affinity=affinity))) == expected


def storage(kind, name, **fields):
    return {"kind": kind, "metadata": {"name": name, "namespace": "default"}, **fields}


def using_claim(times):
    source = {"persistentVolumeClaim": {"claimName": "data"}}
    return [{"name": f"volume-{index}", **source} for index in range(times)]


def local_claim(access_mode, volume_count):
    yield storage(
        "StorageClass",
        "local",
        provisioner="kubernetes.io/no-provisioner",
        volumeBindingMode="WaitForFirstConsumer",
    )
    spec, size = {"storageClassName": "local", "accessModes": [access_mode]}, {"storage": "1Gi"}
    yield storage("PersistentVolumeClaim", "data", spec={**spec, "resources": {"requests": size}})
    for index in range(volume_count):
        fields = {"spec": {**spec, "capacity": size}, "status": {"phase": "Available"}}
        yield storage("PersistentVolume", f"disk-{index}", **fields)


@pytest.mark.parametrize(("volume_count", "outcome"), [(1, "pending"), (2, "bound")])
def test_a_waiting_claim_named_twice_needs_two_volumes_and_takes_one(volume_count, outcome):
    core = Core(node("a"), *local_claim("ReadWriteOnce", volume_count))
    decision = core.place(pod("p", volumes=using_claim(2)))
    assert decision.outcome == outcome
    if outcome == "bound":
        assert len(decision.binding.state["VolumeBinding"].choices) == 1


def test_one_victim_frees_a_single_pod_claim_that_two_pods_hold():
    holders = [pod(f"on-{name}", nodeName=name, volumes=using_claim(1)) for name in "ab"]
    cluster = [node("a"), node("b", unschedulable=True), *local_claim("ReadWriteOncePod", 1)]
    decision = Core(*cluster, *holders).place(pod("p", priority=9, volumes=using_claim(1)))
    assert [victim.name for victim in decision.victims] == ["on-a"]
