"""What the next round would do. The web process asks the leader through the database."""

import time
from typing import Any

from console.accounts.access import Actor
from console.descheduling.models import PreviewRequest
from console.descheduling.planning import Plan
from console.policies.store import current_policies
from console.runtime.status import scheduler_status
from scheduling.pod import Pod

_WAIT_SECONDS = 8
_LOOK_EVERY_SECONDS = 0.05

Preview = dict[str, Any]


class NoPreviewError(Exception):
    """Its text says why the leader cannot answer."""


def preview_for(actor: Actor) -> Preview:
    """A tenant gets the entries of its own pods."""
    found, namespaces = _ask(), actor.visible_namespaces()
    if namespaces is not None:
        for part in ("moves", "blocked"):
            found[part] = [each for each in found[part] if each["namespace"] in namespaces]
    return found


def _ask() -> Preview:
    status = scheduler_status()
    if not status["live"]:
        raise NoPreviewError(status["problem"] or "No scheduler is leading.")
    asked = PreviewRequest.objects.filter(pk=PreviewRequest.objects.create(asked_at=time.time()).pk)
    deadline = time.monotonic() + _WAIT_SECONDS
    try:
        while time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_SECONDS)
            if found := asked.values_list("answer", flat=True).first():
                return dict(found)
    finally:
        asked.delete()
    problem = scheduler_status()["problem"] or ""
    raise NoPreviewError(f"The leader did not answer within {_WAIT_SECONDS} s. {problem}".strip())


def waiting_requests() -> list[int]:
    return list(PreviewRequest.objects.filter(answer__isnull=True).values_list("pk", flat=True))


def answer(request_ids: list[int], planned: Plan) -> None:
    moves = [
        _entry(move.pod, move.pod.node_name, move.cause, move.reason)
        | {"to": move.to, "figures": dict(move.figures)}
        for move in planned.round.moves
    ]
    blocked = [
        _entry(each.pod, each.node_name, each.cause, each.reason) | {"rule": each.rule}
        for each in planned.round.blocked
    ]
    about = {"mode": current_policies().mode, "plannedAt": planned.now}
    found = {"moves": moves, "blocked": blocked, **about}
    PreviewRequest.objects.filter(pk__in=request_ids).update(answer=found)


def _entry(pod: Pod | None, node_name: str, cause: str, reason: str) -> dict[str, Any]:
    namespace, name = (pod.namespace, pod.name) if pod else ("", "")
    about = {"namespace": namespace, "name": name, "from": node_name}
    return about | {"cause": cause, "reason": reason}
