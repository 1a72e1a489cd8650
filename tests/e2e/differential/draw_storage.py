"""Draws storage classes, volumes, claims and attachment limits, and the volumes of pods."""

from tests.e2e.differential.dice import NODE_LABELS, ZONE, api_object
from tests.support.kube_objects import HOSTNAME

_STORAGE = "storage.k8s.io/v1"
_DRIVER = "disk.example.com"
_METERED_DRIVER = "metered.example.com"
_EBS_DRIVER = "ebs.csi.aws.com"
_SIZES = ["1Gi", "5Gi", "10Gi"]


def draw_storage(dice, node_names):
    """The objects, and the names of the claims by namespace."""
    objects = [*_classes(dice), *_limits(dice, node_names)]
    for index in range(dice.randint(1, 4)):
        volume = _volume(
            dice, f"free-{index}", node_names, dice.choice(["local", "local", "zonal"])
        )
        volume["status"] = {"phase": dice.choice(["Available"] * 6 + ["Released"])}
        objects.append(volume)
    claims = {}
    for index in range(9):
        name, namespace = f"claim-{index}", "default" if index < 7 else "red"
        claims.setdefault(namespace, []).append(name)
        draw = _bound_claim if dice.chance(0.55) else _unbound_claim
        objects += draw(dice, name, namespace, node_names)
    volumes = [each["metadata"]["name"] for each in objects if each["kind"] == "PersistentVolume"]
    for index, name in enumerate(dice.some(volumes)):
        source = {"persistentVolumeName": name}
        spec = {"attacher": _DRIVER, "nodeName": dice.choice(node_names), "source": source}
        objects.append(api_object(_STORAGE, "VolumeAttachment", f"attached-{index}", spec=spec))
    return objects, claims


def draw_volumes(dice, claim_names):
    def source():
        if claim_names and dice.chance(0.3 if dice.theme == "disks" else 0.8):
            name = dice.choice(claim_names) if dice.chance(0.98) else "absent"
            return {"persistentVolumeClaim": {"claimName": name}}
        if dice.chance(0.03):
            return {"ephemeral": {"volumeClaimTemplate": {"spec": _claim_spec(dice, "zonal")}}}
        mode = {"readOnly": dice.chance(0.4)}
        target = {"targetPortal": "10.0.0.9:3260", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}
        return dice.choice(
            [
                {"gcePersistentDisk": {"pdName": "disk", **mode}},
                {"awsElasticBlockStore": {"volumeID": dice.choice(["vol-1", "vol-2"]), **mode}},
                {"iscsi": {**target, **mode}},
                {"rbd": {"monitors": dice.some(["m1", "m2"]), "image": "disk", **mode}},
                {"csi": {"driver": _DRIVER}},
                {"emptyDir": {}},
            ]
        )

    return [{"name": f"volume-{i}", **each} for i, each in enumerate(dice.several(source))]


def _classes(dice):
    def storage_class(name, provisioner, mode="WaitForFirstConsumer", **fields):
        fields |= {"provisioner": provisioner, "volumeBindingMode": mode}
        return api_object(_STORAGE, "StorageClass", name, **fields)

    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": dice.some(NODE_LABELS[ZONE])}]}]
    yield storage_class("local", "kubernetes.io/no-provisioner")
    yield storage_class("zonal", _DRIVER, **dice.fields(allowedTopologies=(0.7, [zones])))
    yield storage_class("instant", _DRIVER, "Immediate")
    yield storage_class("metered", _METERED_DRIVER)
    spec = {"storageCapacity": dice.chance(0.85)}
    yield api_object(_STORAGE, "CSIDriver", _METERED_DRIVER, spec=spec)
    for index in range(2):
        fields = dice.fields(
            capacity=(0.9, _SIZES),
            maximumVolumeSize=(0.3, _SIZES),
            nodeTopology=(0.9, lambda: dice.selector(NODE_LABELS)),
        )
        fields["storageClassName"] = "metered"
        yield api_object(_STORAGE, "CSIStorageCapacity", f"room-{index}", "default", **fields)


def _limits(dice, node_names):
    for name in node_names:
        if dice.chance(0.75):
            drivers = [
                {"name": driver, "nodeID": name}
                | dice.fields(allocatable=(0.85, lambda: {"count": dice.choice([0, 1, 1, 2, 3])}))
                for driver in [_DRIVER, _METERED_DRIVER, _EBS_DRIVER]
                if dice.chance(0.8)
            ]
            migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
            metadata = dice.fields(annotations=(0.6, [migrated]))
            yield api_object(
                _STORAGE, "CSINode", name, metadata=metadata, spec={"drivers": drivers}
            )


def _volume(dice, name, node_names, class_name):
    spec = {
        "capacity": {"storage": dice.choice([*_SIZES, "20Gi"])},
        "accessModes": dice.choice([["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]]),
        "storageClassName": class_name,
        **dice.fields(volumeMode=(0.08, ["Block"])),
    }
    if dice.chance(0.75):
        spec["csi"] = {"driver": _DRIVER, "volumeHandle": name}
    else:
        spec["nfs"] = {"server": "files", "path": "/"}
    if dice.chance(0.55):
        key, values = dice.choice([(HOSTNAME, node_names), (ZONE, NODE_LABELS[ZONE])])
        expression = {"key": key, "operator": "In", "values": dice.some(values, 3)}
        terms = [{"matchExpressions": [expression]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    labels = dice.fields(tier=(0.5, ["fast"]))
    if dice.chance(0.3):
        key = dice.choice([ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone"])
        labels[key] = "__".join(dice.some(NODE_LABELS[ZONE]))
    return api_object("v1", "PersistentVolume", name, metadata={"labels": labels}, spec=spec)


def _claim_spec(dice, class_name):
    return {
        "accessModes": dice.choices(
            [["ReadWriteOnce"], ["ReadWriteMany"], ["ReadWriteOncePod"]], [6, 1, 2]
        )[0],
        "resources": {"requests": {"storage": dice.choice(_SIZES)}},
        "storageClassName": class_name,
    }


def _bound_claim(dice, name, namespace, node_names):
    volume = _volume(dice, f"of-{name}", node_names, "zonal")
    volume["spec"]["claimRef"] = {"namespace": namespace, "name": name}
    spec = {**_claim_spec(dice, "zonal"), "volumeName": f"of-{name}"}
    metadata = dice.fields(
        annotations=(0.96, [{"pv.kubernetes.io/bind-completed": "yes"}]),
        deletionTimestamp=(0.03, ["2024-01-01T00:00:00Z"]),
    )
    claim = api_object("v1", "PersistentVolumeClaim", name, namespace, metadata=metadata, spec=spec)
    if dice.chance(0.03):
        claim["status"] = {"phase": "Lost"}
    return [claim, volume] if dice.chance(0.96) else [claim]


def _unbound_claim(dice, name, namespace, node_names):
    classes = ["local", "zonal", "metered", "instant", "absent", ""]
    class_name = dice.choices(classes, [12, 10, 10, 1, 1, 1])[0]
    spec = _claim_spec(dice, class_name)
    spec |= dice.fields(selector=(0.15, [{"matchLabels": {"tier": "fast"}}]))
    chosen = {"volume.kubernetes.io/selected-node": dice.choice(node_names)}
    metadata = dice.fields(annotations=(0.12, [chosen]))
    claim = api_object("v1", "PersistentVolumeClaim", name, namespace, metadata=metadata, spec=spec)
    if not dice.chance(0.12):
        return [claim]
    reserved = _volume(dice, f"for-{name}", node_names, class_name)
    reserved["spec"]["claimRef"] = {"namespace": namespace, "name": name}
    return [claim, reserved]
