"""Draws a whole scenario from a seed: profiles, a cluster, and probe pods."""

from typing import NamedTuple

from tests.e2e.differential import draw_pods
from tests.e2e.differential.dice import (
    GPU,
    IMAGE_MEBIBYTES,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    PRIORITIES,
    ZONE,
    Dice,
    api_object,
)
from tests.e2e.differential.draw_storage import draw_storage
from tests.support.kube_objects import namespace, node

PROBES_PER_CLUSTER = 40


class Scenario(NamedTuple):
    # By scheduler name, then by plugin: the arguments as KubeSchedulerConfiguration spells them.
    profiles: dict
    objects: list
    probes: list


def draw_scenario(seed):
    dice = Dice(seed)
    names = [f"node-{index}" for index in range(dice.randint(2, 8))]
    storage, claims = draw_storage(dice, names)
    residents = range(dice.randint(2 * len(names), 4 * len(names)))
    objects = [
        *(namespace(name, labels=dice.labels(NAMESPACE_LABELS)) for name in NAMESPACES),
        *(_node(dice, name) for name in names),
        *storage,
        *_workloads(dice),
        *(draw_pods.draw_resident(dice, index, names, claims) for index in residents),
        *(draw_pods.draw_nominee(dice, i, names, claims) for i in range(dice.randint(0, 3))),
        draw_pods.draw_gated(dice, names),
    ]
    _drop_repeated_ports(objects)
    profiles = _profiles(dice)
    probes = [
        draw_pods.draw_probe(dice, index, names, claims, list(profiles))
        for index in range(PROBES_PER_CLUSTER)
    ]
    return Scenario(profiles, objects, probes)


def admission_objects():
    """What the API server needs to fill in a pod's priority, preemption policy and overhead."""
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    yield api_object("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="vm", overhead=overhead)
    for value in PRIORITIES:
        for policy in ["PreemptLowerPriority", "Never"]:
            name = draw_pods.priority_class(value, preempts=policy != "Never")
            fields = {"value": value, "preemptionPolicy": policy}
            yield api_object("scheduling.k8s.io/v1", "PriorityClass", name, **fields)


def _drop_repeated_ports(objects):
    """kube-scheduler keeps a node's ports as a set, so whichever holder left first would free one.

    A kubelet never runs two pods on the same port anyway.
    """
    held = set()
    for pod in (each["spec"] for each in objects if each["kind"] == "Pod"):
        for container in pod["containers"] + pod.get("initContainers", []):
            if "nodeName" in pod and "ports" in container:
                port = {"protocol": "TCP", "hostIP": "0.0.0.0", **container["ports"][0]}
                key = (pod["nodeName"], port["protocol"], port["hostIP"], port["hostPort"])
                if key in held:
                    del container["ports"]
                held.add(key)


def _node(dice, name):
    def taint(key):
        effect = dice.choice(draw_pods.EFFECTS)
        return {"key": key, "effect": effect, **dice.fields(value=(0.6, ["yes", "no"]))}

    drawn = node(
        name,
        cpu=dice.choice(["2", "3900m", "4", "8"]),
        memory=dice.choice(["4Gi", "7500Mi", "8G", "16Gi"]),
        pods=dice.choice([3, 5]) if dice.chance(dice.odds(0.3)) else 110,
        labels=dice.labels(NODE_LABELS, 0.88),
        **dice.fields(
            unschedulable=(dice.odds(0.1), [True]),
            taints=(
                dice.odds(0.35),
                lambda: [taint(key) for key in dice.some(draw_pods.TAINT_KEYS)],
            ),
        ),
    )
    extras = {
        GPU: (0.6, ["0", "1", "2", "4"]),
        "ephemeral-storage": (0.9, ["10Gi", "50Gi"]),
        "hugepages-2Mi": (0.6, ["128Mi", "1Gi"]),
    }
    drawn["status"]["allocatable"] |= dice.fields(**extras)
    # An image has one size everywhere: kube-scheduler keeps the size that it happened to see first.
    drawn["status"]["images"] = [
        {"names": [image], "sizeBytes": mebibytes << 20}
        for image, mebibytes in IMAGE_MEBIBYTES.items()
        if dice.chance(0.35)
    ]
    return drawn


def _workloads(dice):
    for index in range(dice.randint(0, 2)):
        spec = {"clusterIP": "None", "selector": dice.labels(POD_LABELS, 0.6)}
        yield api_object("v1", "Service", f"service-{index}", dice.namespace(), spec=spec)
    for kind in ["ReplicaSet", "StatefulSet", "ReplicationController"]:
        labels = dice.one_label(POD_LABELS)
        containers = [{"name": "main", "image": "web"}]
        template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
        is_core = kind == "ReplicationController"
        spec = {"selector": labels if is_core else {"matchLabels": labels}, "template": template}
        yield api_object("v1" if is_core else "apps/v1", kind, "owner", "default", spec=spec)
    for index in range(dice.randint(0, 3)):
        spec = {"selector": dice.selector(), "minAvailable": 1}
        disrupted = {f"resident-{dice.randrange(6)}": "2024-01-01T00:00:00Z"}
        status = {"disruptionsAllowed": dice.choice([0, 0, 1, 2]), "observedGeneration": 1}
        status |= dice.fields(disruptedPods=(0.3, [disrupted]))
        name, fields = f"budget-{index}", {"spec": spec, "status": status}
        yield api_object("policy/v1", "PodDisruptionBudget", name, dice.namespace(), **fields)


def _profiles(dice):
    def resources(most_weight):
        names = dice.some(["cpu", "memory", GPU, "ephemeral-storage"], 4)
        return [{"name": name, "weight": dice.randint(1, most_weight)} for name in names]

    def tuned(strategy, **fields):
        scoring = {"type": strategy, "resources": resources(5), **fields}
        ignored = dice.fields(
            ignoredResources=(0.1, [[GPU]]), ignoredResourceGroups=(0.1, [["example.com"]])
        )
        return {"NodeResourcesFit": {"scoringStrategy": scoring, **ignored}} | dice.fields(
            NodeResourcesBalancedAllocation=(0.5, lambda: {"resources": resources(1)}),
            InterPodAffinity=(0.3, pod_affinity),
            PodTopologySpread=(0.25, spread),
            NodeAffinity=(0.15, added_affinity),
        )

    def pod_affinity():
        return {
            "hardPodAffinityWeight": dice.choice([0, 1, 40]),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.5),
        }

    def spread():
        action = dice.choice(["DoNotSchedule", "ScheduleAnyway"])
        constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": action}
        return {"defaultingType": "List", "defaultConstraints": [constraint]}

    def added_affinity():
        required, preferred = ({"matchExpressions": [dice.expression(NODE_LABELS)]} for _ in "ab")
        affinity = {
            draw_pods.REQUIRED: {"nodeSelectorTerms": [required]},
            draw_pods.PREFERRED: [{"weight": 30, "preference": preferred}],
        }
        return {"addedAffinity": affinity}

    utilizations = sorted(dice.sample([0, 15, 40, 70, 100], dice.randint(2, 4)))
    shape = [{"utilization": each, "score": dice.randint(0, 10)} for each in utilizations]
    return {
        "default-scheduler": {},
        "least": tuned("LeastAllocated"),
        "most": tuned("MostAllocated"),
        "ratio": tuned("RequestedToCapacityRatio", requestedToCapacityRatio={"shape": shape}),
    }
