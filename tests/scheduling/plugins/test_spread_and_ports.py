import pytest

from tests.support.core import Core, feasible, owned_by, scores, with_metadata
from tests.support.kube_objects import container, node, pod

WEB = {"app": "web"}
ZONE = "topology.kubernetes.io/zone"


def spread(when="DoNotSchedule", **fields):
    rule = {"topologyKey": ZONE, "maxSkew": 1, "labelSelector": {"matchLabels": WEB}}
    return {"topologySpreadConstraints": [{**rule, "whenUnsatisfiable": when, **fields}]}


def zones(*placed_on):
    nodes = [node(name, labels={ZONE: name[0], "pool": name[1]}) for name in ("a1", "a2", "b1")]
    pods = [pod(f"w{i}", labels=WEB, nodeName=name) for i, name in enumerate(placed_on)]
    return Core(*nodes, node("none"), *pods)


@pytest.mark.parametrize(
    ("placed_on", "spec", "expected"),
    [
        pytest.param([], spread(), ["a1", "a2", "b1"], id="empty"),
        pytest.param(["a1"], spread(), ["b1"], id="skewed"),
        pytest.param(["a1"], spread(maxSkew=2), ["a1", "a2", "b1"], id="wider"),
        pytest.param(["a1", "b1"], spread(minDomains=3), [], id="too-few-domains"),
        pytest.param(["a2"], {**spread(), "nodeSelector": {"pool": "2"}}, ["a2"], id="honour"),
        pytest.param(
            ["a2"],
            {**spread(nodeAffinityPolicy="Ignore"), "nodeSelector": {"pool": "2"}},
            [],
            id="ignore",
        ),
        pytest.param(["a1"], spread(matchLabelKeys=["rev"]), ["a1", "a2", "b1"], id="new-revision"),
    ],
)
def test_required_spread(placed_on, spec, expected):
    assert (
        feasible(zones(*placed_on).place(pod("p", labels={**WEB, "rev": "2"}, **spec))) == expected
    )


def test_terminating_pods_do_not_count():
    core = zones("a1")
    core.add(with_metadata(core.raw_pods["w0"], deletionTimestamp="2027-01-01T00:00:00Z"))
    assert len(feasible(core.place(pod("p", labels=WEB, **spread())))) == 3


def test_preferred_spread():
    # Crowding is round(count * ln 4): 3 in zone a and 1 in b.
    decision = zones("a1", "a2", "b1").place(pod("p", labels=WEB, **spread("ScheduleAnyway")))
    assert scores(decision, "PodTopologySpread") == {"a1": 66, "a2": 66, "b1": 200, "none": 0}


def test_a_replica_sets_pods_spread_by_default():
    core = zones("a1", "a1")
    metadata = {"name": "web", "namespace": "default"}
    core.add(
        {"kind": "ReplicaSet", "metadata": metadata, "spec": {"selector": {"matchLabels": WEB}}}
    )
    by_node = scores(
        core.place(owned_by(pod("p", labels=WEB), "ReplicaSet", "web")), "PodTopologySpread"
    )
    assert by_node["a1"] < by_node["a2"] < by_node["b1"]


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [
        ({"hostPort": 80}, False),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, False),
        ({"hostPort": 80, "hostIP": "10.0.0.2"}, True),
        ({"hostPort": 80, "protocol": "UDP"}, True),
        ({"hostPort": 81}, True),
    ],
)
def test_host_ports(wanted, fits):
    def listening(name, port, **spec):
        return pod(name, containers=[container(ports=[port])], **spec)

    core = Core(node("a"), listening("first", {"hostPort": 80, "hostIP": "10.0.0.1"}, nodeName="a"))
    assert (core.place(listening("p", wanted)).outcome == "bound") is fits
