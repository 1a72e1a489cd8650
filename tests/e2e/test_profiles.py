"""Profiles saved over REST, acting on a real API server."""

from tests.support.installation import Installation
from tests.support.kube_objects import node, pod
from tests.support.waiting import eventually


def scoring_by(strategy):
    fit = {"name": "NodeResourcesFit"}
    return {
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [fit]}},
        "pluginConfig": [{**fit, "args": {"scoringStrategy": {"type": strategy}}}],
    }


def test_profiles_place_differently_and_an_edit_acts_at_once(cluster, tmp_path):
    cluster.free_lease()
    cluster.create(node("empty"), node("busy"), pod("old", cpu=2, nodeName="busy"))

    def place(name, scheduler_name):
        cluster.create(pod(name, schedulerName=scheduler_name))
        cluster.wait_for_binding(name)
        return cluster.pod(name)["spec"]["nodeName"]

    with Installation(tmp_path, kubeconfig=cluster.kubeconfig) as loadline:
        eventually(lambda: loadline.api("GET", "nodes/").json["count"] == 2)
        for name, strategy in (("pack", "MostAllocated"), ("spread", "LeastAllocated")):
            reply = loadline.api("POST", "profiles/", {"name": name, "spec": scoring_by(strategy)})
            assert reply.status == 201, reply.text
        assert (place("a", "pack"), place("b", "spread")) == ("busy", "empty")

        # The new name shows when the edit has reached the scheduler.
        edited = {**scoring_by("LeastAllocated"), "schedulerName": "edited"}
        assert loadline.api("PUT", "profiles/pack/", {"spec": edited}).status == 200
        assert place("c", "edited") == "empty"
