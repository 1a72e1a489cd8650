"""Builders of tenants and gang members."""

from tests.support.kube_objects import pod

GANG_NAME = "gang.scheduling.koordinator.sh/name"
GANG_MINIMUM = "gang.scheduling.koordinator.sh/min-available"


def document(kind, name, **spec):
    return {"apiVersion": "loadline.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def tenant(name, guarantee=None, ceiling=None, **spec):
    """A tenant of the namespace of the same name. Amounts are in CPUs."""
    amounts = {"min": guarantee, "max": ceiling}
    quota = {key: {"cpu": str(cpus)} for key, cpus in amounts.items() if cpus is not None}
    return document("Tenant", name, **{"namespaces": [name], "quota": quota, **spec})


def gang_annotations(gang_name, minimum):
    return {GANG_NAME: gang_name, GANG_MINIMUM: str(minimum)}


def gang(name, size, **fields):
    """The pods NAME-0, NAME-1 and so on, which start together or not at all."""
    members = [pod(f"{name}-{number}", **fields) for number in range(size)]
    for member in members:
        member["metadata"]["annotations"] = gang_annotations(name, size)
    return members
