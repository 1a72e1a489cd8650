"""What the core keeps must follow the size of the cluster, and not its age."""

import gc
import itertools
from collections import Counter, deque
from types import FunctionType, ModuleType

from scheduling.load import Usage
from scheduling.numa.topology import Topology
from tests.support import kube_objects as kube
from tests.support.core import Core, owned_by
from tests.support.sharing import gang


def live_one_life(core, name):
    """A node, a namespace and their pods come and go. Returns the decisions' outcomes."""
    labels = {name: name}
    selector = {"matchLabels": labels}
    here = {
        "namespace": name,
        "labels": labels,
        "tolerations": [{"key": name, "operator": "Exists"}],
    }
    pinned = here | {"nodeSelector": labels}
    node = kube.node(name, labels=labels, taints=[{"key": name, "effect": "NoSchedule"}])
    node["status"]["images"] = [{"names": [f"{name}:1"], "sizeBytes": 10**9}]
    metadata = {"name": name, "namespace": name}
    rule = {"maxSkew": 1, "topologyKey": name, "whenUnsatisfiable": "DoNotSchedule"}
    objects = [
        node,
        kube.namespace(name, labels=labels),
        {"kind": "Service", "metadata": metadata, "spec": {"selector": labels}},
        {"kind": "PodDisruptionBudget", "metadata": metadata, "spec": {"selector": selector}},
    ]
    core.add(*objects)
    core.report(name, cpu=1, zone_capacities={"0": Usage(4000, 2**34)})
    core.scheduler.set_topology(name, Topology(capacities={0: Usage(0, 2**34)}))
    affinity = kube.anti_affinity({"absent": name})
    terms = affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    terms[0]["namespaceSelector"] = selector
    exotic = kube.pod("exotic", **here)
    exotic["spec"]["containers"][0]["resources"]["requests"][f"example.com/{name}"] = "1"
    pods = [
        owned_by(kube.pod("plain", **here), "ReplicaSet", name),
        kube.pod("spread", topologySpreadConstraints=[rule | {"labelSelector": selector}], **here),
        kube.pod("shy", affinity=affinity, **here),
        kube.pod("victim", cpu=2, **pinned),
        kube.pod("oversized", cpu=1000, **here),
        exotic,
        *gang(name, 2, **here),
        *gang(f"{name}-short", 3, **here)[:2],
    ]
    core.add(*pods)
    decisions = list(core.run(after=2).values())
    pods.append(kube.pod("urgent", cpu=3, priority=10, **pinned))
    core.add(pods[-1])
    decisions += core.run(after=2).values()
    for each in (*pods, *objects):
        core.remove(each)
    core.scheduler.set_topology(name, Topology())
    core.raw_pods.clear()
    core.run(after=2)
    return Counter("preempts" if each.victims else each.outcome for each in decisions)


def retained(root):
    """By the attribute that leads to them, how many objects and entries can be reached."""
    counts, seen, waiting = Counter(), set(), deque([(root, "")])
    while waiting:
        item, path = waiting.popleft()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType | int | float):
            continue
        seen.add(id(item))
        counts[path] += 1 + (len(item) if isinstance(item, dict | set | list) else 0)
        if path.count(".") < 4 and hasattr(item, "__dict__") and not isinstance(item, dict):
            waiting += [(value, f"{path}.{name}") for name, value in vars(item).items()]
        else:
            waiting += [(each, path) for each in gc.get_referents(item)]
    return counts


def test_nothing_is_kept_of_what_has_gone(monkeypatch):
    monkeypatch.setattr("scheduling.cluster._DEPARTED_NODES_KEPT", 5)
    monkeypatch.setattr("scheduling.columns._SPARE_COLUMNS", 0)
    core = Core(kube.node("lasting"), cpu_percent=None)
    names = (f"name-{number}" for number in itertools.count())

    def after(lives):
        outcomes = sum((live_one_life(core, next(names)) for _ in range(lives)), Counter())
        assert outcomes["bound"] >= 6 * lives and outcomes["preempts"] >= lives, outcomes
        assert outcomes["pending"] >= lives and not outcomes["error"], outcomes
        core.cluster.drain_changes()
        return retained(core.scheduler)

    before = after(20)
    assert after(40) - before == Counter()


def test_a_core_that_is_never_drained_can_forget_what_has_gone():
    core = Core(kube.node("lasting"), kube.pod("stays", nodeName="lasting"), cpu_percent=None)
    live_one_life(core, "brief")
    core.cluster.forget_departed()
    node_names, pods = core.cluster.drain_changes()
    assert (node_names, list(pods)) == ({"lasting"}, ["default/stays"])
