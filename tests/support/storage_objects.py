"""Small builders of storage objects, valid for a real API server."""

from tests.support.kube_objects import HOSTNAME, pod

DRIVER = "csi.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_STORAGE = "storage.k8s.io/v1"


def _object(version, kind, name, metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def pod_with(name, *claim_names, **fields):
    volumes = [
        {"name": f"v{index}", "persistentVolumeClaim": {"claimName": each}}
        for index, each in enumerate(claim_names)
    ]
    return pod(name, volumes=volumes, **fields)


def storage_class(name="late", provisioner="kubernetes.io/no-provisioner", **fields):
    fields = {"volumeBindingMode": "WaitForFirstConsumer", **fields}
    return _object(_STORAGE, "StorageClass", name, provisioner=provisioner, **fields)


def claim(name, size="1Gi", *, bound_to=None, selected=None, **spec):
    annotations = {SELECTED_NODE: selected} if selected else {}
    if bound_to:
        annotations["pv.kubernetes.io/bind-completed"] = "yes"
        spec["volumeName"] = bound_to
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
        **spec,
    }
    metadata = {"namespace": "default", "uid": f"uid-{name}", "annotations": annotations}
    return _object("v1", "PersistentVolumeClaim", name, metadata, spec=spec)


def volume(name, size="1Gi", *, on=(), key=HOSTNAME, labels=None, kept_for=None, **spec):
    """`on` lists the values of the node label `key` that can reach it."""
    spec = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "csi": {"driver": DRIVER, "volumeHandle": name},
        **spec,
    }
    if on:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(on)}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    if kept_for:
        spec["claimRef"] = {"namespace": "default", "name": kept_for}
    metadata, status = {"labels": labels or {}}, {"phase": "Available"}
    return _object("v1", "PersistentVolume", name, metadata, spec=spec, status=status)


def bound(name, **fields):
    """A claim and its volume, both of this name."""
    return claim(name, bound_to=name), volume(name, kept_for=name, **fields)


def csi_node(name, count, driver=DRIVER, migrated=""):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}}]
    metadata = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}}
    return _object(_STORAGE, "CSINode", name, metadata, spec={"drivers": drivers})


def csi_driver(*, publishes=True):
    return _object(_STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": publishes})


def capacity(node_name, size, **fields):
    fields = {"nodeTopology": {"matchLabels": {HOSTNAME: node_name}}, **fields}
    fields.update(storageClassName="late", capacity=size)
    return _object(_STORAGE, "CSIStorageCapacity", node_name, {"namespace": "default"}, **fields)


def attachment(volume_name, node_name):
    source = {"persistentVolumeName": volume_name}
    spec = {"attacher": DRIVER, "nodeName": node_name, "source": source}
    return _object(_STORAGE, "VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)
