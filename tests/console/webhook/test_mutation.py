import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.webhook.mutation import Surroundings, mutate
from scheduling.policy import PolicySet
from scheduling.policy.policy_set import PolicyDocument
from tests.support.kube_objects import container, pod

CLASSES = {
    f"loadline-{band}": {"priorityClassName": f"loadline-{band}", "priority": value}
    for band, value in {"prod": 9500, "mid": 7500, "batch": 5500, "free": 3500}.items()
}
TIERS = {
    "web": {"class": "LS"},
    "batch": {"class": "BE"},
    "mid": {"class": "LS", "band": "mid"},
    "free": {"class": "BE", "band": "free"},
    "roaming": {"class": "BE", "nodeSelector": {"matchLabels": {"pool": "spot"}}},
}
OWN = {"cpu": "100m", "memory": "64Mi"}


def world(mode="enforce", reclaim=(("cpu", 60), ("memory", 65)), **fields):
    documents = [
        PolicyDocument("QoSPolicy", tier, spec | {"podSelector": {"matchLabels": {"tier": tier}}})
        for tier, spec in TIERS.items()
    ]
    documents.append(
        PolicyDocument("Threshold", "default", {"reclaim": dict(reclaim)} if reclaim else {})
    )
    documents.append(PolicyDocument("SchedulerProfile", "packing", {}))
    return Surroundings(PolicySet.of(documents, mode), CLASSES, **fields)


def plain(tier="batch", metadata=None, **spec):
    item = pod("p", labels={"tier": tier}, **{"schedulerName": "default-scheduler"} | spec)
    item["metadata"] |= metadata or {}
    return item


def mutated(item, surroundings=None):
    for change in mutate(item, "shop", surroundings or world()).patch:
        _, part, field = change["path"].split("/")
        item = item | {part: item[part] | {field: change["value"]}}
    return item


def requests_of(item):
    return item["spec"]["containers"][0]["resources"]["requests"]


def reclaimed(tier):
    return {f"kubernetes.io/{tier}-cpu": "100", f"kubernetes.io/{tier}-memory": "64Mi"}


@pytest.mark.parametrize(
    ("item", "qos_class", "priority", "requests"),
    [
        (plain("web"), "LS", 9500, OWN),
        (plain("batch"), "BE", 5500, reclaimed("batch")),
        (plain("free"), "BE", 3500, reclaimed("batch")),
        (plain("mid"), "LS", 7500, reclaimed("mid")),
        (plain("none"), None, None, OWN),
        (plain("roaming"), None, None, OWN),
        (plain("web", priorityClassName="mine", priority=7100), "LS", 7100, OWN),
        (
            plain(metadata={"labels": {"koordinator.sh/qosClass": "BE"}}),
            "BE",
            5500,
            reclaimed("batch"),
        ),
    ],
)
def test_class_priority_and_resources(item, qos_class, priority, requests):
    result = mutated(item)
    assert result["spec"]["schedulerName"] == "loadline-scheduler"
    assert result["metadata"]["labels"].get("loadline.dev/qos-class") == qos_class
    assert (result["spec"].get("priority"), requests_of(result)) == (priority, requests)


def test_a_profiles_name_is_kept_and_its_pod_converted():
    result = mutated(plain(schedulerName="packing"))
    assert (result["spec"]["schedulerName"], requests_of(result)) == ("packing", reclaimed("batch"))


@pytest.mark.parametrize(("default", "expected"), [(100, 9500), (10**6, 10**6)])
def test_the_clusters_default_class_is_replaced_unless_a_service_would_sink(default, expected):
    item = plain("web", priorityClassName="usual", priority=default)
    assert mutated(item, world(default_priority_class="usual"))["spec"]["priority"] == expected


@pytest.mark.parametrize(
    "item",
    [
        plain(nodeName="n1"),
        plain(schedulerName="volcano"),
        plain(
            metadata={"ownerReferences": [{"kind": "DaemonSet", "name": "d", "controller": True}]}
        ),
        plain(metadata={"annotations": {"kubernetes.io/config.mirror": "x"}}),
        plain(metadata={"labels": {"app.kubernetes.io/name": "loadline-agent"}}),
    ],
)
def test_scheduling_that_is_not_loadlines_is_kept(item):
    assert mutated(item)["spec"] == item["spec"]


def test_a_pod_that_loadline_could_not_schedule_is_left_with_a_warning():
    verdict = mutate(plain(resourceClaims=[{"name": "gpu"}]), "shop", world())
    assert verdict.patch == []
    assert verdict.warning == "Loadline left this pod alone: resource claims (DRA) are unsupported"


SIZED_HEAP = [{"name": "HEAP", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}]
HUGE = container("huge", resources={"limits": {"hugepages-2Mi": "2Mi", "cpu": "1"}})


@pytest.mark.parametrize(
    ("item", "surroundings", "warning"),
    [
        (plain(), world("observe"), ""),
        (plain(), world(reclaim=None), "no Threshold reclaims"),
        (plain(), world(constrained_namespaces=["shop"]), "ResourceQuota"),
        (plain(resources={"limits": {"cpu": "1"}}), world(), "pod-level"),
        (plain(initContainers=[HUGE]), world(), "huge pages"),
        (plain(containers=[container(env=SIZED_HEAP)]), world(), "resourceFieldRef"),
    ],
)
def test_requests_stay_where_batch_resources_would_not_work(item, surroundings, warning):
    assert requests_of(mutated(item, surroundings)) == OWN
    said = mutate(item, "shop", surroundings).warning
    assert warning in said if warning else not said


def test_only_a_reclaimed_resource_is_converted():
    result = mutated(plain(), world(reclaim={"cpu": 60}))
    assert requests_of(result) == {"kubernetes.io/batch-cpu": "100", "memory": "64Mi"}


AMOUNTS = st.dictionaries(
    st.sampled_from(["cpu", "memory", "kubernetes.io/batch-cpu", "kubernetes.io/mid-memory"]),
    st.sampled_from(["0", "1", "250m", "2Gi"]),
)


@given(st.sampled_from([*TIERS, "none"]), AMOUNTS, AMOUNTS, st.sampled_from(["observe", "enforce"]))
def test_the_mutation_is_pure_and_idempotent(tier, requests, limits, mode):
    item = plain(tier, containers=[container(resources={"requests": requests, "limits": limits})])
    before = repr(item)
    assert mutate(mutated(item, world(mode)), "shop", world(mode)).patch == []
    assert repr(item) == before
