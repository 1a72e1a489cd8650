"""The volumes of a pod that bear on where it can run."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduling.raw import Raw


class Claim(NamedTuple):
    name: str
    # Made for this pod from an `ephemeral` volume.
    ephemeral: bool


class Disk(NamedTuple):
    """A disk named in the pod itself, which a node can mount for one writer only."""

    source: str
    identity: str
    read_only: bool
    # Two RBD volumes are one image only if they share a monitor.
    monitors: frozenset[str] = frozenset()


class Volumes(NamedTuple):
    claims: tuple[Claim, ...] = ()
    disks: tuple[Disk, ...] = ()
    # emptyDir or hostPath: data that a move would lose.
    has_local_storage: bool = False


_NONE = Volumes()
_DISK_IDENTITY_FIELDS = {
    "awsElasticBlockStore": "volumeID",
    "gcePersistentDisk": "pdName",
    "iscsi": "iqn",
    "rbd": "image",
}


def parse_volumes(pod_name: str, raw_volumes: Iterable[Raw] | None) -> Volumes:
    claims, disks, has_local_storage = [], [], False
    for raw in raw_volumes or ():
        if "persistentVolumeClaim" in raw:
            claims.append(Claim(raw["persistentVolumeClaim"]["claimName"], ephemeral=False))
        elif "ephemeral" in raw:
            claims.append(Claim(f"{pod_name}-{raw['name']}", ephemeral=True))
        elif "emptyDir" in raw or "hostPath" in raw:
            has_local_storage = True
        else:
            disks += [_disk(source, raw[source]) for source in raw.keys() & _DISK_IDENTITY_FIELDS]
    if not (claims or disks or has_local_storage):
        return _NONE
    return Volumes(tuple(claims), tuple(disks), has_local_storage)


def _disk(source: str, raw: Raw) -> Disk:
    identity = raw[_DISK_IDENTITY_FIELDS[source]]
    if source == "rbd":
        identity = f"{raw.get('pool') or 'rbd'}/{identity}"
    return Disk(source, identity, bool(raw.get("readOnly")), frozenset(raw.get("monitors") or ()))
