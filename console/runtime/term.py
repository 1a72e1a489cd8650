"""One spell as leader: a new core, the thread that owns it, and the threads around it.

Nothing is carried from one term to the next. Another leader may have bound pods in between, and
only a fresh list is sure to show them.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from console.extenders.transport import HttpTransport
from console.policies.store import current_policies
from console.runtime.binder import Binder
from console.runtime.cluster_api import ClusterApi
from console.runtime.controllers import (
    Controller,
    Steward,
    registered_controllers,
    registered_stewards,
)
from console.runtime.crew import Crew
from console.runtime.decision_log import DecisionLog
from console.runtime.informer import Informer, unused_kinds
from console.runtime.inventory import Inventory
from console.runtime.mailbox import CoreCall, Mailbox, NotLeadingError
from console.runtime.notices import Notices
from console.runtime.preemption import Preemptor
from console.topology.store import TopologyPoller
from console.usage.history import HistoryPoller, Update
from console.usage.loads import LoadPoller
from scheduling.decision import Decision
from scheduling.kinds import WATCHED
from scheduling.load import NodeLoad
from scheduling.numa.topology import Topology
from scheduling.plugins import profiles_of
from scheduling.policy import PolicySet
from scheduling.scheduler import Scheduler

T = TypeVar("T")

_IDLE_SECONDS = 0.1
_WAIT_FOR_BINDERS_SECONDS = 0.01
_POLL_SECONDS = 1.0
_WRITE_SECONDS = 0.25
_STEWARD_SECONDS = 0.25
# Most pods of a backlog are then written once, bound, and not first as pending.
_COLLECT_IN_BACKLOG_SECONDS = 2.0
_CONTROLLER_TIMEOUT_SECONDS = 60


class Term:
    def __init__(self, api: ClusterApi, is_leading: Callable[[], bool]) -> None:
        self._api = api
        self._is_leading = is_leading
        self._readers = Crew()
        self._writers = Crew()
        self._helpers = Crew()
        self._extenders = HttpTransport(may_send=is_leading)
        self._scheduler = Scheduler(
            PolicySet(), profiles_of=partial(profiles_of, transport=self._extenders)
        )
        self._scheduler.cluster.offers.is_live = True
        self.mailbox = Mailbox(self._readers.stopping)
        self._informers = [
            Informer(kind, path, api, self.mailbox, self._readers) for kind, path in WATCHED.items()
        ]
        self._binder = Binder(self._scheduler, api, self.mailbox, self._conclude)
        self._preemptor = Preemptor(api, self.mailbox, self._conclude)
        self._notices = Notices(api)
        self._decisions = DecisionLog()
        self._inventory = Inventory()
        self._load_poller = LoadPoller()
        self._history_poller = HistoryPoller()
        self._topology_poller = TopologyPoller()
        self._policies: PolicySet | None = None
        self._unused_kinds: frozenset[str] = frozenset()
        self._has_policies = False
        self._has_loads = False
        self._has_pods_due = False
        # Held from reading to posting, so that an older reading never overtakes a newer one.
        self._polling = threading.Lock()
        self._stewards = {name: create(self) for name, create in registered_stewards().items()}
        self._unresumed = set(self._stewards)
        self.queued = 0

    def start(self) -> None:
        self._binder.start()
        self._readers.start("scheduling", self._run_core)
        for informer in self._informers:
            self._readers.start(informer.name, informer.run)
        for name, read in (("policies", self._read_policies), ("loads", self._read_loads)):
            self._readers.repeat(f"reading {name}", _POLL_SECONDS, partial(self._poll, read))
        for name, steward in self._stewards.items():
            self._readers.repeat(name, _STEWARD_SECONDS, partial(self._run_steward, name, steward))
        self._readers.repeat("reading history", _POLL_SECONDS, self._read_history)
        for controller in registered_controllers():
            self._readers.start(controller.name, partial(self._run_controller, controller))
        preempt = partial(self._preemptor.write, self.is_scheduling)
        self._readers.repeat("preempting", _IDLE_SECONDS, preempt)
        write_events = partial(self._notices.write_events, self._has_backlog)
        jobs: list[tuple[str, float, Callable[[], None]]] = [
            ("writing pod conditions", _IDLE_SECONDS, self._notices.write_conditions),
            ("writing events", _IDLE_SECONDS, write_events),
            ("recording decisions", _WRITE_SECONDS, self._decisions.write),
            ("recording nodes and pods", _WRITE_SECONDS, self._inventory.write),
        ]
        for name, pause_seconds, write in jobs:
            self._writers.repeat(name, pause_seconds, partial(self._if_leading, write), flush=True)

    def stop(self) -> None:
        # Readers may sit in a watch for long, and have nothing to finish.
        self._readers.stop(wait_seconds=0)
        self._helpers.stop(wait_seconds=0)
        self._binder.stop(wait_seconds=2)
        self._extenders.close()
        self._writers.stop(wait_seconds=2.5)

    @property
    def has_ended(self) -> bool:
        return self._readers.stopping.is_set()

    def is_binding(self) -> bool:
        """After a stop: whether a bind is still under way, or in doubt."""
        return self._binder.is_working()

    def is_scheduling(self) -> bool:
        """While a watch is down, others' pods may be taking room unseen, so nothing is placed."""
        return self._is_informed() and not self._unresumed

    @property
    def api(self) -> ClusterApi:
        return self._api

    @property
    def crew(self) -> Crew:
        return self._helpers

    def ask(self, call: CoreCall[T]) -> T:
        return self.mailbox.ask(call, _CONTROLLER_TIMEOUT_SECONDS)

    def catch_up(self) -> None:
        self._poll(self._read_policies)
        self._poll(self._read_loads)

    def _poll(self, read: Callable[[], None]) -> None:
        with self._polling:
            read()

    def _run_steward(self, name: str, steward: Steward) -> None:
        if name in self._unresumed and self._is_informed():
            steward.resume()
            self._unresumed.discard(name)
        elif self.is_scheduling():
            steward.work()

    def _is_informed(self) -> bool:
        return (
            self._has_policies
            and self._has_loads
            and self._is_current()
            and self._is_leading()
            and not self.has_ended
        )

    def problem(self) -> str:
        starting = "" if self.is_scheduling() else "Reading the cluster, policies and loads."
        problems = [self._readers.problem(), self._writers.problem()]
        problems += [informer.problem() for informer in self._informers]
        problems += [informer.hindrance(self._unused_kinds) for informer in self._informers]
        # Last, what does not hold up scheduling.
        problems += [starting, self._helpers.problem()]
        problems += [informer.remark(self._unused_kinds) for informer in self._informers]
        return next(filter(None, problems), "")

    def _is_current(self) -> bool:
        return all(informer.allows_scheduling(self._unused_kinds) for informer in self._informers)

    def _run_core(self) -> None:
        try:
            self._schedule_until_stopped()
        except Exception as error:
            # The core may be half changed. The service starts a new term from a fresh list.
            self._readers.note_failure("scheduling", error)
            self._readers.stopping.set()

    def _schedule_until_stopped(self) -> None:
        scheduler = self._scheduler
        wait_seconds = collected_at = 0.0
        while not self.has_ended:
            self.mailbox.deliver(scheduler, wait_seconds)
            wait_seconds = _IDLE_SECONDS
            if not (self._binder.has_room() and self._preemptor.has_room()):
                wait_seconds = _WAIT_FOR_BINDERS_SECONDS
            elif self.is_scheduling():
                now = time.time()
                for decision in scheduler.step(now):
                    if decision.outcome == "bound":
                        self._binder.submit(decision)
                    else:
                        self._conclude(decision)
                        self._preemptor.submit(decision)
                self._has_pods_due = scheduler.has_work(now)
                if self._has_pods_due:
                    wait_seconds = 0
            else:
                self._has_pods_due = False
            pause_seconds = _COLLECT_IN_BACKLOG_SECONDS if self._has_pods_due else _WRITE_SECONDS
            if time.monotonic() >= collected_at + pause_seconds and self._is_current():
                collected_at = time.monotonic()
                self._inventory.collect(scheduler.cluster, time.time())
                self.queued = scheduler.queued_count()

    def _has_backlog(self) -> bool:
        """The binders' queue alone does not tell: it is empty whenever they outrun the core."""
        return self._has_pods_due or self._binder.has_backlog()

    def _conclude(self, decision: Decision) -> None:
        self._decisions.add(decision)
        self._notices.add(decision, self._scheduler.cluster.policies)

    def _if_leading(self, write: Callable[[], None]) -> None:
        if self._is_leading():
            write()

    def _read_policies(self) -> None:
        policies = current_policies()
        if policies is not self._policies:
            self._policies = policies
            self.mailbox.post(partial(self._set_policies, policies))

    def _set_policies(self, policies: PolicySet, scheduler: Scheduler, now: float) -> None:
        scheduler.set_policies(policies, now)
        self._unused_kinds = unused_kinds(policies)
        self._has_policies = True

    def _read_loads(self) -> None:
        # First, since scheduling starts with the first loads, and would pin nothing without these.
        if topologies := self._topology_poller.poll():
            self.mailbox.post(partial(_set_topologies, topologies))
        loads = self._load_poller.poll()
        if loads or not self._has_loads:
            self.mailbox.post(partial(self._set_loads, loads))

    def _set_loads(self, loads: dict[str, NodeLoad], scheduler: Scheduler, now: float) -> None:
        for node_name, load in loads.items():
            scheduler.set_load(node_name, load, now)
        self._has_loads = True

    def _read_history(self) -> None:
        # Waiting for each step keeps a large cluster's week from crowding out the watches.
        with contextlib.suppress(NotLeadingError):
            for update in self._history_poller.poll(time.time()):
                self.ask(partial(_set_history, update))

    def _run_controller(self, controller: Controller[Any]) -> None:
        def run_once() -> None:
            controller.act(self.ask(controller.observe), self._api)

        while not self.has_ended:
            pause_seconds = _POLL_SECONDS
            if self.is_scheduling():
                self._readers.attempt(controller.name, run_once)
                pause_seconds = controller.every_seconds
            self._readers.stopping.wait(pause_seconds)


def _set_history(update: Update, scheduler: Scheduler, now: float) -> None:
    for key, series in update.series.items():
        scheduler.set_history(key, series, now)
    for key in update.gone:
        scheduler.forget_history(key)


def _set_topologies(topologies: dict[str, Topology], scheduler: Scheduler, now: float) -> None:
    for node_name, topology in topologies.items():
        scheduler.set_topology(node_name, topology)
