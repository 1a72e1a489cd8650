"""Writes how each gang stands to the database, and to its PodGroup."""

from collections.abc import Sequence
from datetime import UTC, datetime

from django.db import transaction

from console.batches import batches
from console.gangs.models import Gang
from console.kube.cluster_api import ApiError, ClusterApi, Raw
from scheduling.gangs.status import Status, statuses
from scheduling.gangs.terms import POD_GROUPS_API
from scheduling.scheduler import Scheduler

_COLUMNS = [
    "phase",
    "minimum",
    "waiting",
    "bound",
    "running",
    "succeeded",
    "failed",
    "group",
    "message",
]
_BATCH = 500
# The rest follow in later rounds, which leaves the API to the binders.
_MOST_PATCHES = 50


def observe(scheduler: Scheduler, now: float) -> list[Status]:
    return list(statuses(scheduler))


def publish(found: Sequence[Status], api: ClusterApi) -> None:
    _store(found)
    due = [(status, patch) for status in found if (patch := _status_patch(status))]
    failure = None
    for status, patch in due[:_MOST_PATCHES]:
        path = f"{POD_GROUPS_API}/namespaces/{status.namespace}/podgroups/{status.name}/status"
        try:
            api.patch(path, patch)
        except ApiError as error:
            # These two mean that it was deleted or replaced meanwhile.
            failure = failure if error.status in (404, 409) else error
    if failure:
        raise failure


def _store(found: Sequence[Status]) -> None:
    stored = {(row.namespace, row.name): row for row in Gang.objects.all()}
    outdated, fresh = [], []
    for status in found:
        values = {column: getattr(status, column) for column in _COLUMNS}
        row = stored.pop((status.namespace, status.name), None)
        if row is None or any(getattr(row, name) != value for name, value in values.items()):
            outdated += [row.pk] if row else []
            fresh.append(Gang(namespace=status.namespace, name=status.name, **values))
    outdated += [row.pk for row in stored.values()]
    if outdated or fresh:
        with transaction.atomic():
            for keys in batches(outdated, _BATCH):
                Gang.objects.filter(pk__in=keys).delete()
            Gang.objects.bulk_create(fresh, batch_size=_BATCH)


def _status_patch(status: Status) -> Raw | None:
    if status.pod_group is None:
        return None
    written = status.pod_group.status
    wanted: Raw = {"phase": status.phase}
    for count in ("running", "succeeded", "failed"):
        wanted[count] = getattr(status, count)
    if status.owner:
        wanted["occupiedBy"] = f"{status.namespace}/{status.owner}"
    if status.phase != "Pending" and not written.get("scheduleStartTime"):
        moment = datetime.now(UTC)
        wanted["scheduleStartTime"] = moment.strftime("%Y-%m-%dT%H:%M:%SZ")
    if all(written.get(name, 0) == value for name, value in wanted.items()):
        return None
    return {"metadata": {"uid": status.pod_group.uid}, "status": wanted}
