"""The Kubernetes kinds that the core reads."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from scheduling.budgets import parse_budget
from scheduling.changes import Change
from scheduling.node import parse_node
from scheduling.pod import parse_pod, pod_uid
from scheduling.priority_classes import parse_priority_class
from scheduling.raw import Raw
from scheduling.selectors import LabelSelector
from scheduling.storage import objects as storage

_STORAGE_API = "/apis/storage.k8s.io/v1"


class Kind(NamedTuple):
    path: str
    parse: Callable[[Raw], Any]
    change: Change = Change.OTHER
    namespaced: bool = False
    # A CRD that the cluster may lack.
    optional: bool = False


def _namespace_labels(raw: Raw) -> Mapping[str, str]:
    return dict(raw["metadata"].get("labels") or {})


def _label_set(raw: Raw) -> LabelSelector:
    return LabelSelector.of_labels((raw.get("spec") or {}).get("selector") or {})


def _selector(raw: Raw) -> LabelSelector:
    return LabelSelector.parse((raw.get("spec") or {}).get("selector"))


KINDS = {
    "Node": Kind("/api/v1/nodes", parse_node),
    "Pod": Kind("/api/v1/pods", parse_pod, namespaced=True),
    "Namespace": Kind("/api/v1/namespaces", _namespace_labels),
    # These four tell which pods belong together, for the default spread.
    "Service": Kind("/api/v1/services", _label_set, Change.NONE, True),
    "ReplicationController": Kind("/api/v1/replicationcontrollers", _label_set, Change.NONE, True),
    "ReplicaSet": Kind("/apis/apps/v1/replicasets", _selector, Change.NONE, True),
    "StatefulSet": Kind("/apis/apps/v1/statefulsets", _selector, Change.NONE, True),
    "PodDisruptionBudget": Kind(
        "/apis/policy/v1/poddisruptionbudgets", parse_budget, Change.NONE, True
    ),
    # An exemption from preemption that ends can help a pod, whichever filter refused it.
    "PriorityClass": Kind(
        "/apis/scheduling.k8s.io/v1/priorityclasses", parse_priority_class, Change.ANY
    ),
    "PersistentVolume": Kind("/api/v1/persistentvolumes", storage.parse_volume, Change.STORAGE),
    "PersistentVolumeClaim": Kind(
        "/api/v1/persistentvolumeclaims", storage.parse_claim, Change.STORAGE, True
    ),
    "StorageClass": Kind(f"{_STORAGE_API}/storageclasses", storage.parse_class, Change.STORAGE),
    "CSINode": Kind(f"{_STORAGE_API}/csinodes", storage.parse_csi_node, Change.STORAGE),
    "CSIDriver": Kind(f"{_STORAGE_API}/csidrivers", storage.parse_csi_driver, Change.STORAGE),
    "CSIStorageCapacity": Kind(
        f"{_STORAGE_API}/csistoragecapacities", storage.parse_capacity, Change.STORAGE, True
    ),
    "VolumeAttachment": Kind(
        f"{_STORAGE_API}/volumeattachments", storage.parse_attachment, Change.STORAGE
    ),
}
WATCHED = {name: kind.path for name, kind in KINDS.items()}


def key_of(kind: str, raw: Raw) -> str:
    """What tells an object from others of its kind: a pod's UID, else "[namespace/]name"."""
    if kind == "Pod":
        return pod_uid(raw)
    metadata = raw["metadata"]
    if KINDS[kind].namespaced:
        return f"{metadata.get('namespace') or 'default'}/{metadata['name']}"
    return str(metadata["name"])
