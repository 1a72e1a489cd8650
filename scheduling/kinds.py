"""The Kubernetes kinds that the core reads."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from scheduling.changes import Change
from scheduling.node import parse_node
from scheduling.pod import parse_pod, pod_uid
from scheduling.raw import Raw


class Kind(NamedTuple):
    path: str
    parse: Callable[[Raw], Any]
    change: Change = Change.OTHER
    namespaced: bool = False


def _namespace_labels(raw: Raw) -> Mapping[str, str]:
    return dict(raw["metadata"].get("labels") or {})


KINDS = {
    "Node": Kind("/api/v1/nodes", parse_node),
    "Pod": Kind("/api/v1/pods", parse_pod, namespaced=True),
    "Namespace": Kind("/api/v1/namespaces", _namespace_labels),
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
