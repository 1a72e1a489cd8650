import pytest

from tests.support.core import Core, feasible, scores
from tests.support.kube_objects import node, pod


def term(key, operator, *values, field="matchExpressions"):
    return {field: [{"key": key, "operator": operator, "values": list(values)}]}


def required(*terms):
    selector = {"nodeSelectorTerms": list(terms)}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}
    }


def sized_nodes():
    return Core(node("a", labels={"size": "1"}), node("b", labels={"size": "10"}), node("c"))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"nodeSelector": {"size": "1"}}, "a"),
        (required(term("size", "In", "1", "10", "99")), "ab"),
        (required(term("size", "NotIn", "1")), "bc"),
        (required(term("size", "Exists")), "ab"),
        (required(term("size", "DoesNotExist")), "c"),
        (required(term("size", "Gt", "2")), "b"),
        (required(term("size", "Lt", "2"), term("size", "DoesNotExist")), "ac"),
        (required({}), ""),
        (required(term("metadata.name", "In", "c", field="matchFields")), "c"),
        (required(term("metadata.name", "NotIn", "c", field="matchFields")), "ab"),
        ({"nodeSelector": {"size": "1"}, **required(term("size", "Gt", "2"))}, ""),
    ],
)
def test_node_affinity(spec, expected):
    assert feasible(sized_nodes().place(pod("p", **spec))) == list(expected)


def test_preferred_node_affinity_is_scaled_to_the_best():
    preferred = [
        {"weight": 10, "preference": term("size", "Exists")},
        {"weight": 20, "preference": term("size", "Gt", "2")},
    ]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    decision = sized_nodes().place(pod("p", affinity=affinity))
    assert scores(decision, "NodeAffinity") == {"a": 66, "b": 200, "c": 0}


def test_a_relabelled_node_is_judged_anew():
    core = sized_nodes()
    assert core.place(pod("p", nodeSelector={"size": "5"})).outcome == "pending"
    core.add(node("c", labels={"size": "5"}))
    assert core.run(after=1)["p"].node_name == "c"


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"key": "gpu", "value": "yes"}, True),
        ({"key": "gpu", "value": "no"}, False),
        ({"key": "gpu", "operator": "Exists"}, True),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"operator": "Exists"}, True),
    ],
)
def test_tolerations(toleration, tolerated):
    core = Core(node("a", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]))
    assert (core.place(pod("p", tolerations=[toleration])).outcome == "bound") is tolerated


def test_a_preferred_taint_only_lowers_the_score():
    core = Core(node("a", taints=[{"key": "old", "effect": "PreferNoSchedule"}]), node("b"))
    assert scores(core.place(pod("p")), "TaintToleration") == {"a": 0, "b": 300}


def test_the_message_counts_each_node_under_its_first_failing_plugin():
    core = Core(
        node("cordoned", cpu=1, unschedulable=True),
        node("tainted", taints=[{"key": "x", "effect": "NoExecute"}]),
        node("small", cpu=1, memory="1Mi"),
        node("full", pods=0),
    )
    assert core.place(pod("p", cpu=2)).message.startswith(
        "0/4 nodes are available: 1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods, "
        "1 node(s) had untolerated taint(s), 1 node(s) were unschedulable."
    )


def test_a_constraint_that_no_plugin_checks_holds_the_pod():
    decision = Core(node("a")).place(pod("p", resourceClaims=[{"name": "gpu"}]))
    assert (decision.outcome, "unsupported" in decision.message) == ("pending", True)
