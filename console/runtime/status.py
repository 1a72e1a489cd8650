"""The scheduler's state, as any process of the installation can read it."""

import time
from typing import TypedDict

from console.runtime.models import Heartbeat

_SILENT_AFTER_SECONDS = 10


class SchedulerStatus(TypedDict):
    live: bool
    leader: str | None
    queued: int
    problem: str | None


def scheduler_status(*, heard_since: float = 0) -> SchedulerStatus:
    """`live` says that a leader is scheduling now; if none is, `problem` says why."""
    since = max(heard_since, time.time() - _SILENT_AFTER_SECONDS)
    beat = Heartbeat.objects.filter(beat_at__gte=since).order_by("-leading", "-beat_at").first()
    if beat is None:
        return SchedulerStatus(
            live=False, leader=None, queued=0, problem="No scheduler is running."
        )
    return SchedulerStatus(
        live=beat.scheduling,
        leader=beat.identity if beat.leading else None,
        queued=beat.queued,
        problem=beat.problem or None,
    )
