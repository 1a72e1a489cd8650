"""The long-lived scheduler: campaigns for the Lease, and runs a term while it holds it."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from console.runtime import elections
from console.runtime.cluster_api import ClusterApi
from console.runtime.crew import Crew
from console.runtime.elections import Election
from console.runtime.identity import new_process_identity
from console.runtime.mailbox import CoreCall, NotLeadingError
from console.runtime.models import Heartbeat
from console.runtime.term import Term

T = TypeVar("T")

_log = logging.getLogger(__name__)
_CAMPAIGN_EVERY_SECONDS = 1.0
_BEAT_EVERY_SECONDS = 2.0
_LOOK_FOR_NEWS_SECONDS = 0.2
_running: "SchedulerService | None" = None


def run_on_core(call: CoreCall[T], timeout_seconds: float = 30) -> T:
    """Run `call(scheduler, now)` between two scheduling cycles, and return its result.

    For tasks on the `scheduler` queue. No pod is placed meanwhile, so copy what is needed and
    work on the copy. A standby's worker raises NotLeadingError: retry the task.
    """
    term = _running.term if _running else None
    if term is None or not term.is_scheduling():
        raise NotLeadingError("This worker is not the one that schedules just now.")
    return term.mailbox.ask(call, timeout_seconds)


class SchedulerService:
    def __init__(
        self, connect: Callable[[str], tuple[ClusterApi, Election]] = elections.connect
    ) -> None:
        self.term: Term | None = None
        self._identity = new_process_identity()
        self._connect = connect
        self._cluster: tuple[ClusterApi, Election] | None = None
        self._term_number: int | None = None
        self._crew = Crew()
        self._last_beat: dict[str, object] = {}
        self._beat_due_at = 0.0

    def start(self) -> None:
        global _running
        _running = self
        self._crew.start("leading", self._campaign_until_stopped)
        self._crew.repeat("recording the scheduler's state", _LOOK_FOR_NEWS_SECONDS, self._beat)

    def stop(self) -> None:
        global _running
        _running = None
        self._crew.stop(wait_seconds=6.5)

    def _campaign_until_stopped(self) -> None:
        while not self._crew.stopping.is_set():
            self._crew.attempt("reaching the cluster", self._campaign)
            self._crew.stopping.wait(_CAMPAIGN_EVERY_SECONDS)
        self._crew.attempt("releasing the Lease", self._resign)
        self._crew.attempt("recording the stop", self._forget_heartbeat)

    def _campaign(self) -> None:
        if self._cluster is None:
            self._cluster = self._connect(self._identity)
        api, election = self._cluster
        election.campaign()
        number = election.term
        if self.term and (self.term.has_ended or number != self._term_number):
            if self._term_number is not None:
                _log.warning("Scheduling has stopped. %s", self._problem())
                self._term_number = None
                self.term.stop()
            # A bind that may still land holds room that a new term would not know of.
            if not self.term.is_binding():
                self.term = None
        elif self.term is None and number is not None:
            _log.info("Leading as %s.", self._identity)
            self._term_number = number
            self.term = Term(api, lambda: election.term == number and election.is_held())
            self.term.start()

    def _resign(self) -> None:
        if self._cluster is None:
            return
        api, election = self._cluster
        try:
            if self.term:
                self.term.stop()
            # With a bind in doubt, the Lease is left to run out, which gives it time to land.
            if not (self.term and self.term.is_binding()):
                election.release()
        finally:
            api.close()

    def _problem(self) -> str:
        if problem := self._crew.problem():
            return problem
        cluster, term = self._cluster, self.term
        if cluster is None:
            return "Starting."
        return term.problem() if term and cluster[1].is_held() else cluster[1].waiting_for()

    def _beat(self) -> None:
        term = self.term
        beat: dict[str, object] = {
            "leading": self._cluster is not None and self._cluster[1].is_held(),
            "scheduling": term is not None and term.is_scheduling(),
            "problem": self._problem(),
        }
        if beat != self._last_beat or time.monotonic() >= self._beat_due_at:
            fields = {**beat, "queued": term.queued if term else 0, "beat_at": time.time()}
            Heartbeat.objects.update_or_create(identity=self._identity, defaults=fields)
            self._last_beat, self._beat_due_at = beat, time.monotonic() + _BEAT_EVERY_SECONDS

    def _forget_heartbeat(self) -> None:
        Heartbeat.objects.filter(identity=self._identity).delete()
