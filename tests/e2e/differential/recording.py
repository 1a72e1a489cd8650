"""Stores a scenario in the API server, and records kube-scheduler's answer to each probe."""

import json
import re
from contextlib import contextmanager

from tests.e2e.differential.dice import NAMESPACE_LABELS, NAMESPACES
from tests.e2e.differential.draw_cluster import admission_objects, draw_scenario
from tests.e2e.differential.witness import Witness
from tests.support.control_plane import collection_path
from tests.support.kube_objects import namespace

_SCORE_LINE = re.compile(
    r'"Plugin scored node for pod".* pod="[^/"]+/([^"]+)" plugin="(\w+)" node="([^"]+)" score=(\d+)'
)
_ATTEMPT_SECONDS = 60


def prepare(plane):
    """Creates what all scenarios share. Without a controller, a namespace cannot be removed."""
    plane.create(*admission_objects(), *(namespace(name) for name in NAMESPACES[1:]))


def record(plane, seed):
    """Plain JSON: the profiles, the stored objects, and each stored probe with its answer."""
    scenario = draw_scenario(seed)
    objects = [_store(plane, each) for each in scenario.objects]
    names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in objects}
    log = plane.folder / "kube-scheduler.log"
    log.write_text("")
    with Witness(plane) as witness, _kube_scheduler(plane, witness, scenario.profiles):
        cases = {
            probe["metadata"]["name"]: _probe(plane, witness, probe, names)
            for probe in scenario.probes
        }
        attempted = [name for name in witness.attempted() if name not in cases]
    for pod, plugin, node, score in _SCORE_LINE.findall(log.read_text()):
        cases[pod]["answer"]["scores"].setdefault(plugin, {})[node] = int(score)
    _remove(plane, objects)
    return {
        "seed": seed,
        "profiles": scenario.profiles,
        "objects": objects,
        "attempted": attempted,
        "cases": list(cases.values()),
    }


@contextmanager
def _kube_scheduler(plane, witness, profiles):
    """A new process lists the whole cluster before its first cycle, and has no history."""
    kubeconfig = plane.write_kubeconfig(plane.folder / "witness.kubeconfig", server=witness.url)
    plugins = {
        # Loadline has no DRA, and this plugin adds words of its own to every pending message.
        "multiPoint": {"disabled": [{"name": "DynamicResources"}]},
        # It would wait for a volume controller.
        "preBind": {"disabled": [{"name": "VolumeBinding"}]},
    }
    extender = {
        "urlPrefix": witness.url,
        "filterVerb": "filter",
        "preemptVerb": "preempt",
        "nodeCacheCapable": True,
        "httpTimeout": f"{_ATTEMPT_SECONDS}s",
        "enableHTTPS": True,
        "tlsConfig": {"caFile": str(plane.certificate)},
    }
    connection = {"kubeconfig": str(kubeconfig), "contentType": "application/json", "qps": -1}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": connection,
        "leaderElection": {"leaderElect": False},
        "podInitialBackoffSeconds": 3600,
        "podMaxBackoffSeconds": 3600,
        "extenders": [extender],
        "profiles": [
            {
                "schedulerName": name,
                "plugins": plugins,
                "pluginConfig": [{"name": key, "args": args} for key, args in arguments.items()],
            }
            for name, arguments in profiles.items()
        ],
    }
    path = plane.folder / "kube-scheduler.json"
    path.write_text(json.dumps(config))
    # With these off, a probe is tried once, and its victims go before its status is written.
    gates = "SchedulerAsyncPreemption=false,SchedulerPopFromBackoffQ=false"
    plane.start_scheduler(
        f"--config={path}", "--vmodule=schedule_one=10", f"--feature-gates={gates}"
    )
    try:
        yield
    finally:
        plane.kill("kube-scheduler")


def _probe(plane, witness, drawn, names_by_uid):
    witness.deleted.clear()
    pod = _store(plane, drawn)
    if "schedulingGates" in pod["spec"]:
        pod = plane.request("PATCH", _path(pod), {"spec": {"schedulingGates": None}})
    attempt = witness.attempt(pod["metadata"]["name"])
    log = plane.folder / "kube-scheduler.log"
    assert attempt.ended.wait(_ATTEMPT_SECONDS), log.read_text()[-3000:]
    nominated = attempt.status.get("nominatedNodeName", pod["status"].get("nominatedNodeName"))
    answer = {
        "feasible": attempt.feasible,
        "node": attempt.node,
        "scores": {},
        "message": "" if attempt.node else attempt.status["conditions"][0]["message"],
        "is_error": not attempt.node
        and attempt.status["conditions"][0]["reason"] != "Unschedulable",
        "nominated": "" if attempt.node else nominated or "",
        "deleted": sorted(witness.deleted),
        "candidates": {
            node: {
                "victims": sorted(names_by_uid[each["UID"]] for each in victims["Pods"]),
                "violations": victims["NumPDBViolations"],
            }
            for node, victims in attempt.candidates.items()
        },
    }
    # The next probe reaches kube-scheduler behind this deletion, on the same watch.
    plane.request("DELETE", _path(pod))
    return {"pod": pod, "answer": answer}


def _path(item):
    return f"{collection_path(item)}/{item['metadata']['name']}"


def _store(plane, drawn):
    """Creates the object, then writes what creation drops: its status and its deletion."""
    if drawn["kind"] == "Namespace":
        labels = dict.fromkeys(NAMESPACE_LABELS) | drawn["metadata"]["labels"]
        return plane.request("PATCH", _path(drawn), {"metadata": {"labels": labels}})
    stored = plane.create(drawn)
    if "status" in drawn and drawn["kind"] != "Node":
        stored = plane.request("PATCH", f"{_path(drawn)}/status", {"status": drawn["status"]})
    if "deletionTimestamp" in drawn["metadata"]:
        stored = plane.request("DELETE", _path(drawn))
    stored["metadata"].pop("managedFields", None)
    return stored


def _remove(plane, objects):
    for each in objects:
        if each["kind"] == "Namespace":
            continue
        if each["metadata"].get("finalizers"):
            plane.request("PATCH", _path(each), {"metadata": {"finalizers": None}})
            if "deletionTimestamp" in each["metadata"]:
                continue
        plane.request("DELETE", f"{_path(each)}?gracePeriodSeconds=0&propagationPolicy=Background")
