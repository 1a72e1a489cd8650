"""Draws pods: the residents of a cluster, and the probes that both schedulers answer."""

from tests.e2e.differential.dice import (
    GPU,
    IMAGE_MEBIBYTES,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    PRIORITIES,
    TOPOLOGY_KEYS,
    api_object,
)
from tests.e2e.differential.draw_storage import draw_volumes
from tests.support.core import timestamp

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT_KEYS = ["spot", "dedicated"]
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]
GATE = [{"name": "example.com/gate"}]
_CPUS = ["0", "50m", "100m", "250m", "333m", "0.5", "700m", "1", "1500m"]
_MEMORIES = ["0", "64Mi", "100M", "300Mi", "512Mi", "1e9", "1Gi", "2Gi"]
_LONG_AGO = 1_700_000_000


def priority_class(priority, *, preempts=True):
    return f"drawn{priority}" + ("" if preempts else "-never")


def draw_resident(dice, index, node_names, claims):
    pod = _draw_pod(dice, f"resident-{index}", node_names, claims, rate=0.6)
    pod["spec"]["nodeName"] = dice.choice(node_names)
    pod["spec"]["priorityClassName"] = priority_class(dice.choice(PRIORITIES[:-1]))
    # No two start together: kube-scheduler orders such victims by the history of its cache.
    started = timestamp(_LONG_AGO + dice.randrange(1000) * 1000 + index)
    phase = dice.choices(["Running", "Pending", "Succeeded", "Failed"], [20, 2, 1, 1])[0]
    pod["status"] = {"phase": phase, "startTime": started}
    if phase == "Running" and dice.chance(0.12):
        pod["status"] |= _resize(dice, pod["spec"]["containers"][0])
    elif phase == "Running" and dice.chance(0.12):
        pod["metadata"]["deletionTimestamp"] = started
        if dice.chance(0.6):
            condition = {"type": "DisruptionTarget", "reason": "PreemptionByScheduler"}
            pod["status"]["conditions"] = [{**condition, "status": "True"}]
    return pod


def draw_nominee(dice, index, node_names, claims):
    """A pod that keeps its nomination, since it fits nowhere and may not preempt."""
    pod = _draw_pod(dice, f"nominee-{index}", node_names, claims, rate=1)
    pod["spec"]["nodeSelector"] = {"disk": "none"}
    pod["spec"]["priorityClassName"] = priority_class(dice.choice(PRIORITIES), preempts=False)
    pod["status"] = {"nominatedNodeName": dice.choice(node_names)}
    return pod


def draw_gated(dice, node_names):
    pod = _draw_pod(dice, "gated", node_names, {}, rate=0.5)
    pod["spec"]["schedulingGates"] = GATE
    return pod


def draw_probe(dice, index, node_names, claims, scheduler_names):
    pod = _draw_pod(dice, f"probe-{index}", node_names, claims, rate=dice.choice([0.5, 1, 1.6]))
    pod["spec"]["schedulerName"] = dice.choice(scheduler_names)
    priority = dice.choice([*PRIORITIES, 100, 1000, 1000])
    pod["spec"]["priorityClassName"] = priority_class(priority, preempts=dice.chance(0.92))
    if dice.chance(0.2):
        large = dice.choice([{"cpu": "2"}, {"cpu": "3500m"}, {"memory": "6Gi"}, {"cpu": "7"}])
        pod["spec"]["containers"][0]["resources"] = {"requests": large}
        pod["spec"].pop("resources", None)
    if dice.chance(0.12):
        # The gate holds the pod until its status has been written.
        pod["spec"]["schedulingGates"] = GATE
        pod["status"] = {"nominatedNodeName": dice.choice(node_names)}
    return pod


def _draw_pod(dice, name, node_names, claims, *, rate):
    """`rate` scales the chance of every constraint."""
    namespace = dice.namespace()
    labels = dice.labels(POD_LABELS)
    free_ports = dice.sample([80, 443, 53, 8080, 8081, 8082], 6)

    def container(name, **fields):
        return {**_container(dice, name, free_ports, rate), **fields}

    def init_container(index):
        return container(f"init-{index}", **dice.fields(restartPolicy=(0.5, ["Always"])))

    spec = dice.fields(
        initContainers=(0.2 * rate, lambda: [init_container(i) for i in range(dice.randint(1, 3))]),
        runtimeClassName=(0.08, ["sandbox"]),
        nodeSelector=(0.1 * rate, lambda: dice.one_label(NODE_LABELS)),
        tolerations=(0.5, lambda: dice.several(lambda: _toleration(dice), 3)),
        topologySpreadConstraints=(dice.odds(0.3 * rate, "spread"), lambda: _spread(dice, labels)),
        volumes=(
            dice.odds(0.28 * rate, "volumes", "disks"),
            lambda: draw_volumes(dice, claims.get(namespace, [])),
        ),
    )
    spec["containers"] = [container(f"main-{i}") for i in range(dice.choice([1, 1, 1, 2]))]
    spec["affinity"] = dice.fields(
        nodeAffinity=(dice.odds(0.3 * rate, "scores"), lambda: _node_affinity(dice, node_names)),
        podAffinity=(dice.odds(0.22 * rate, "affinity"), lambda: _pod_affinity(dice)),
        podAntiAffinity=(dice.odds(0.22 * rate, "affinity"), lambda: _pod_affinity(dice)),
    )
    if dice.chance(0.08):
        _move_requests_to_pod(dice, spec)
    metadata = {"labels": labels}
    if dice.chance(0.4):
        version, kind = dice.choice(
            [("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController")]
        )
        owner = {"apiVersion": version, "kind": kind, "name": "owner", "uid": "owner"}
        metadata["ownerReferences"] = [{**owner, "controller": dice.chance(0.9)}]
    return api_object("v1", "Pod", name, namespace, metadata=metadata, spec=spec)


def _container(dice, name, free_ports, rate):
    requests = dice.fields(cpu=(0.8, _CPUS), memory=(0.8, _MEMORIES))
    requests |= dice.fields(**{"ephemeral-storage": (0.08, ["1Gi", "6Gi"])})
    limits = dice.fields(**{GPU: (0.08 * rate, ["0", "1", "1", "2"])})
    if requests.keys() & {"cpu", "memory"}:
        limits |= dice.fields(**{"hugepages-2Mi": (0.03 * rate, ["64Mi", "256Mi"])})
    image = dice.choice([*IMAGE_MEBIBYTES, "web", "host:5000/big", "db", "absent:1"])
    container = {
        "name": name,
        "image": image,
        "resources": {"requests": requests, "limits": limits},
    }
    if dice.chance(0.2 * rate):
        port = free_ports.pop(free_ports.index(min(free_ports[:3])))
        extras = dice.fields(
            protocol=(0.2, ["UDP"]), hostIP=(0.3, ["0.0.0.0", "10.0.0.1", "10.0.0.2"])
        )
        container["ports"] = [{"containerPort": port, "hostPort": port, **extras}]
    return container


def _move_requests_to_pod(dice, spec):
    requests = dice.fields(cpu=(0.7, ["600m", "2"]), memory=(0.7, ["700Mi", "3Gi"])) or {"cpu": "1"}
    spec["resources"] = {"requests": requests}
    small = {"cpu": "100m", "memory": "64Mi"}
    for container in spec["containers"] + spec.get("initContainers", []):
        container["resources"]["limits"].pop("hugepages-2Mi", None)
        own = container["resources"]["requests"]
        own |= {name: small[name] for name in requests if name in own}


def _resize(dice, container):
    def amounts():
        return {"cpu": dice.choice(_CPUS), "memory": dice.choice(_MEMORIES)}

    status = {"name": container["name"], "resources": {"requests": amounts()}}
    status |= dice.fields(allocatedResources=(0.7, amounts))
    reason = dice.choice(["Infeasible", "Deferred"])
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {"containerStatuses": [status], "conditions": [pending] if dice.chance(0.6) else []}


def _toleration(dice):
    effect = dice.fields(effect=(0.4, EFFECTS))
    if dice.chance(0.2):
        return {"operator": "Exists", **effect}
    key = dice.choice([*TAINT_KEYS, *TAINT_KEYS, "node.kubernetes.io/unschedulable"])
    return {"key": key, **dice.choice([{"operator": "Exists"}, {"value": "yes"}, {}]), **effect}


def _node_affinity(dice, node_names):
    def expression():
        if dice.chance(0.15):
            return {"key": "rack", "operator": dice.choice(["Gt", "Lt"]), "values": ["2"]}
        return dice.expression(NODE_LABELS)

    def field():
        operator, name = dice.choice(["In", "In", "NotIn"]), dice.choice([*node_names, "absent"])
        return {"key": "metadata.name", "operator": operator, "values": [name]}

    def term():
        return dice.fields(
            matchExpressions=(0.8, lambda: dice.several(expression)),
            matchFields=(0.3, lambda: dice.several(field)),
        )

    def preference():
        return {"weight": dice.randint(1, 100), "preference": term()}

    options = {
        REQUIRED: (
            0.1 if dice.theme == "scores" else 0.6,
            lambda: {"nodeSelectorTerms": dice.several(term)},
        ),
        PREFERRED: (0.6, lambda: dice.several(preference, 3)),
    }
    return dice.fields(**options)


def _label_keys(dice, selector, *fields):
    """The API server refuses a key that the selector names too."""
    if selector is None or "rev" in repr(selector) or not dice.chance(0.25):
        return {}
    return {dice.choice(fields): ["rev"]}


def _pod_affinity(dice):
    def term():
        selector = dice.selector() if dice.chance(0.96) else None
        return {
            "labelSelector": selector,
            "topologyKey": dice.choice(TOPOLOGY_KEYS),
            **_label_keys(dice, selector, "matchLabelKeys", "mismatchLabelKeys"),
            **dice.fields(
                namespaces=(0.2, lambda: dice.some(NAMESPACES)),
                namespaceSelector=(0.25, lambda: dice.selector(NAMESPACE_LABELS)),
            ),
        }

    def preference():
        return {"weight": dice.randint(1, 100), "podAffinityTerm": term()}

    options = {
        REQUIRED: (0.5, lambda: dice.several(term)),
        PREFERRED: (0.6, lambda: dice.several(preference)),
    }
    return dice.fields(**options)


def _spread(dice, labels):
    def constraint(key, action):
        selector = dice.selector() if dice.chance(0.96) else None
        if "app" in labels and dice.chance(0.5):
            selector = {"matchLabels": {"app": labels["app"]}}
        return {
            "maxSkew": dice.choice([1, 1, 1, 2, 3]),
            "topologyKey": key,
            "whenUnsatisfiable": action,
            "labelSelector": selector,
            **_label_keys(dice, selector, "matchLabelKeys"),
            **dice.fields(
                minDomains=(0.25 if action == "DoNotSchedule" else 0, [2, 3, 5]),
                nodeAffinityPolicy=(0.4, ["Honor", "Ignore"]),
                nodeTaintsPolicy=(0.4, ["Honor", "Ignore"]),
            ),
        }

    pairs = [(key, each) for key in TOPOLOGY_KEYS for each in ["DoNotSchedule", "ScheduleAnyway"]]
    return [constraint(*pair) for pair in dice.some(pairs, 3)]
