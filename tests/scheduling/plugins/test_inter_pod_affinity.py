import pytest

from tests.support.core import Core, feasible, scores
from tests.support.kube_objects import anti_affinity, namespace, node, pod

DB = {"app": "db"}


def rule(kind, *, weight=None, **fields):
    term = {"labelSelector": {"matchLabels": DB}, "topologyKey": "zone", **fields}
    if weight:
        preferred = [{"weight": weight, "podAffinityTerm": term}]
        return {kind: {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def zones(*objects):
    nodes = [node(name, labels={"zone": name[0]}) for name in ("a1", "a2", "b1")]
    return Core(*nodes, node("none"), namespace("other", labels={"team": "x"}), *objects)


@pytest.mark.parametrize(
    ("affinity", "expected"),
    [
        (rule("podAffinity"), ["a1", "a2"]),
        (rule("podAntiAffinity"), ["b1", "none"]),
        (rule("podAffinity", namespaces=["other"]), ["b1"]),
        (rule("podAffinity", namespaceSelector={"matchLabels": {"team": "x"}}), ["b1"]),
        (rule("podAntiAffinity", namespaceSelector={}), ["none"]),
        (rule("podAffinity", labelSelector=None), []),
    ],
)
def test_the_pods_own_rules(affinity, expected):
    core = zones(
        pod("db", labels=DB, nodeName="a1"), pod("far", namespace="other", labels=DB, nodeName="b1")
    )
    assert feasible(core.place(pod("p", affinity=affinity))) == expected


def test_a_placed_pods_anti_affinity_binds_newcomers_until_it_leaves():
    loner = pod("loner", nodeName="a1", affinity=rule("podAntiAffinity"))
    core = zones(loner)
    assert feasible(core.place(pod("p", labels=DB))) == ["b1", "none"]
    core.remove(loner)
    assert len(feasible(core.place(pod("q", labels=DB)))) == 4


def test_the_first_of_a_group_may_start_wherever_the_key_exists():
    decision = zones().place(pod("p", labels=DB, affinity=rule("podAffinity")))
    assert feasible(decision) == ["a1", "a2", "b1"]


def test_a_pod_wakes_when_its_partner_is_placed():
    core = zones()
    assert "didn't match pod affinity" in core.place(pod("p", affinity=rule("podAffinity"))).message
    core.add(pod("db", labels=DB, nodeName="b1"))
    assert core.run(after=1)["p"].node_name == "b1"


def test_replicas_in_one_burst_see_each_other():
    core = zones(*(pod(f"p{number}", labels=DB, affinity=anti_affinity(DB)) for number in range(5)))
    decisions = core.run(confirm=False)
    assert sorted(each.node_name for each in decisions.values()) == ["", "a1", "a2", "b1", "none"]
    assert "4 node(s) didn't match pod anti-affinity rules." in decisions["p4"].message


def test_preferences_count_in_both_directions():
    core = zones(
        pod("db", labels=DB, nodeName="a1"),
        pod("shy", nodeName="b1", affinity=rule("podAntiAffinity", weight=10)),
    )
    decision = core.place(pod("p", labels=DB, affinity=rule("podAffinity", weight=30)))
    assert scores(decision, "InterPodAffinity") == {"a1": 200, "a2": 200, "b1": 0, "none": 50}
