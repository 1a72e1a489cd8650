"""Builders of Kubernetes objects, as the API takes them."""

HOSTNAME = "kubernetes.io/hostname"


def node(name, *, cpu="4", memory="16Gi", pods=110, labels=None, address="127.0.0.1", **spec):
    resources = {"cpu": str(cpu), "memory": memory, "pods": str(pods)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": spec,
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def container(name="main", *, cpu="100m", memory="64Mi", **fields):
    requests = {"cpu": str(cpu), "memory": memory}
    return {"name": name, "image": "pause", "resources": {"requests": requests}, **fields}


def pod(name, *, namespace="default", cpu="100m", memory="64Mi", labels=None, **spec):
    """Further keywords are fields of the pod's spec, such as nodeName or affinity."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}},
        "spec": {
            "schedulerName": "loadline-scheduler",
            "containers": [container(cpu=cpu, memory=memory)],
            **spec,
        },
    }


def namespace(name, *, labels=None):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def node_affinity(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    required = {"nodeSelectorTerms": [term]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def anti_affinity(labels, topology_key=HOSTNAME):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": topology_key}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
