"""The scheduler as a state machine: objects and time go in, decisions come out.

One thread drives it. Only `bind` may be called from others.
"""

import dataclasses
import logging
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from scheduling.changes import Change
from scheduling.cluster import Cluster
from scheduling.decision import Decision
from scheduling.explanation import explain
from scheduling.filtering import Verdict, run_filters
from scheduling.framework import Binding, ClusterWriter, Cycle, Deny, Wait
from scheduling.kinds import KINDS, key_of
from scheduling.load import NodeLoad
from scheduling.plugins import default_profile
from scheduling.pod import Pod
from scheduling.policy import PolicySet
from scheduling.profile import Profile
from scheduling.queue import Entry, SchedulingQueue
from scheduling.raw import Raw, checked
from scheduling.scoring import rank
from scheduling.waiting import WaitingRoom

_logger = logging.getLogger(__name__)
# An unchanged pending message is reported no more often than this.
_REPEAT_SECONDS = 300


class Scheduler:
    def __init__(
        self,
        policies: PolicySet,
        *,
        seed: int | None = None,
        profiles: Iterable[Profile] | None = None,
    ) -> None:
        self.cluster = Cluster(policies)
        self.queue = SchedulingQueue()
        self._profiles = {each.scheduler_name: each for each in profiles or [default_profile()]}
        self._rng = np.random.default_rng(seed)
        self._waiting = WaitingRoom()
        # By pod UID, from Reserve until the API shows the pod bound.
        self._reserved: dict[str, Decision] = {}

    def upsert(self, kind: str, raw: Raw, now: float) -> None:
        parsed = checked(kind, KINDS[kind].parse, raw)
        if kind == "Pod":
            self.put_pod(parsed)
        elif kind == "Node":
            self.queue.wake(self.cluster.put_node(parsed))
        else:
            self.queue.wake(self.cluster.put_object(kind, key_of(kind, raw), parsed))

    def remove(self, kind: str, raw: Raw, now: float) -> None:
        self.remove_key(kind, checked(kind, lambda raw: key_of(kind, raw), raw))

    def retain(self, kind: str, keys: Set[str], now: float) -> None:
        """After a full list: drop what went while nobody was watching."""
        cluster = self.cluster
        known: dict[str, Mapping[str, object]] = {**cluster.objects}
        known.update(Pod=cluster.pods, Node=cluster.nodes.row_of)
        for key in known[kind].keys() - keys:
            self.remove_key(kind, key)

    def remove_key(self, kind: str, key: str) -> None:
        if kind == "Pod":
            self._dequeue(key, bound_to="")
            self.queue.wake(self.cluster.remove_pod(key))
        elif kind == "Node":
            self.queue.wake(self.cluster.remove_node(key))
        else:
            self.queue.wake(self.cluster.put_object(kind, key, None))

    def put_pod(self, pod: Pod) -> None:
        self.queue.wake(self.cluster.put_pod(pod))
        self._enqueue(pod)

    def set_policies(self, policies: PolicySet, now: float) -> None:
        self.cluster.set_policies(policies)
        for entry in list(self.queue.entries.values()):
            entry.reported = ("", now)
            if entry.pod.uid not in self._reserved:
                self.queue.activate(entry)

    def set_load(self, node_name: str, load: NodeLoad, now: float) -> None:
        # A node's clock may be ahead, but its samples cannot show a pod that is bound after now.
        if load.sampled_at > now:
            load = dataclasses.replace(load, sampled_at=now)
        self.cluster.load.set_load(node_name, load)

    def queued_count(self) -> int:
        return len(self.queue) - len(self._reserved)

    def has_work(self, now: float) -> bool:
        return self._waiting.has_released or self.queue.has_due(now)

    def step(self, now: float) -> list[Decision]:
        """Run the timers and at most one scheduling cycle."""
        if self.cluster.load.refresh():
            self.queue.wake(Change.LOAD)
        decisions: list[Decision | None] = []
        if entry := self.queue.pop(now):
            decisions.append(self._attempt(entry, now))
        for held, denial in self._waiting.release_due(now):
            if self._reserved.get(held.pod.uid) is held:
                decisions.append(held if denial is None else self._deny(held, denial, now))
        return [each for each in decisions if each]

    def bind(self, decision: Decision, api: ClusterWriter) -> None:
        """Run PreBind, Bind and PostBind. It blocks, and raises if the pod was not bound."""
        binding, profile = decision.binding, decision.profile
        assert binding and profile
        for plugin in profile.at["pre_bind"]:
            plugin.pre_bind(binding, api)
        if not any(plugin.bind(binding, api) for plugin in profile.at["bind"]):
            raise RuntimeError(f"no plugin of profile {profile.scheduler_name} binds this pod")
        for plugin in profile.at["post_bind"]:
            try:
                plugin.post_bind(binding, api)
            except Exception:
                # The pod is bound, so its room must not be given back.
                _logger.exception("PostBind plugin %s failed", plugin.name)

    def bind_failed(self, decision: Decision, error: str, now: float) -> Decision:
        """Give back the pod's room and try it again later."""
        uid = decision.pod.uid
        if self._reserved.get(uid) is decision:
            self._unreserve(uid)
            self.queue.back_off(self.queue.entries[uid], now)
        message = f"binding to {decision.node_name} failed: {error}"
        return Decision(decision.pod, "error", message, now, decision.explanation)

    def _enqueue(self, pod: Pod) -> None:
        profile = self._profiles.get(pod.scheduler_name)
        if pod.node_name or pod.finished or profile is None:
            self._dequeue(pod.uid, bound_to=pod.node_name)
            return
        entry = self.queue.entries.get(pod.uid)
        if entry and pod.uid in self._reserved and not pod.terminating:
            entry.pod = pod
        elif pod.terminating or any(each.pre_enqueue(pod) for each in profile.at["pre_enqueue"]):
            self._dequeue(pod.uid, bound_to="")
        elif entry and _spec_of(entry.pod) == _spec_of(pod):
            entry.pod = pod
        else:
            entry = entry or Entry(pod, ())
            entry.pod = pod
            entry.sort_key = profile.at["queue_sort"][0].queue_sort(pod, self.cluster)
            self.queue.activate(entry)

    def _dequeue(self, uid: str, *, bound_to: str) -> None:
        self.queue.remove(uid)
        if reserved := self._reserved.get(uid):
            self._waiting.deny(uid, "the pod is gone")
            if reserved.node_name == bound_to:
                del self._reserved[uid]
            else:
                self._unreserve(uid)

    def _attempt(self, entry: Entry, now: float) -> Decision | None:
        pod, cluster = entry.pod, self.cluster
        if not cluster.nodes:
            self.queue.park(entry, Change.NODE, now)
            return _once(
                entry, Decision(pod, "pending", "no nodes available to schedule pods", now)
            )
        profile = self._profiles[pod.scheduler_name]
        everywhere = cluster.nodes.everywhere()
        cycle = Cycle(pod, cluster, now, self._rng, self._waiting, everywhere, memory=entry.memory)
        try:
            verdict = run_filters(cycle, profile)
            if not np.count_nonzero(cycle.feasible):
                return self._park(entry, cycle, profile, verdict)
            ranking = rank(cycle, profile)
            node_name = cluster.nodes.nodes[ranking.rows[ranking.winner]].name
            return self._reserve(
                cycle, profile, node_name, explain(cycle, profile, verdict, ranking)
            )
        except Exception as error:
            # One pod's trouble with one plugin must not stop the others.
            _logger.exception("Scheduling %s failed", pod.key)
            self._unreserve(pod.uid)
            self.queue.back_off(entry, now)
            return _once(entry, Decision(pod, "error", f"a plugin failed: {error!r}", now))

    def _park(
        self, entry: Entry, cycle: Cycle, profile: Profile, verdict: Verdict
    ) -> Decision | None:
        node_count = len(cycle.nodes)
        explanation = explain(cycle, profile, verdict, None)
        sentences = [verdict.message(node_count)]
        for plugin in profile.at["post_filter"]:
            if remedy := plugin.post_filter(cycle, verdict.resolvable(node_count)):
                sentences.append(remedy.message)
                if remedy.node_name:
                    break
        wakes_on = Change.NODE
        for plugin, _ in verdict.refusals:
            wakes_on |= plugin.wakes_on
        self.queue.park(entry, wakes_on, cycle.now, cycle.retry_at)
        message = " ".join(sentences + cycle.details)
        return _once(entry, Decision(cycle.pod, "pending", message, cycle.now, explanation))

    def _reserve(
        self, cycle: Cycle, profile: Profile, node_name: str, explanation: dict[str, Any]
    ) -> Decision | None:
        pod, now = cycle.pod, cycle.now
        binding = Binding(pod, node_name)
        message = f"Successfully assigned {pod.key} to {node_name}"
        decision = Decision(pod, "bound", message, now, explanation, node_name, binding, profile)
        self._reserved[pod.uid] = decision
        self.queue.wake(self.cluster.place(pod._replace(node_name=node_name, bound_at=now)))
        for plugin in profile.at["reserve"]:
            if denial := plugin.reserve(cycle, binding):
                return self._deny(decision, denial.reason, now)
        waits: dict[str, Wait] = {}
        for plugin in profile.at["permit"]:
            outcome = plugin.permit(cycle, binding)
            if isinstance(outcome, Deny):
                return self._deny(decision, outcome.reason, now)
            if outcome is not None:
                waits[plugin.name] = outcome
        if not waits:
            return decision
        self._waiting.hold(decision, waits)
        return None

    def _deny(self, decision: Decision, reason: str, now: float) -> Decision | None:
        entry = self.queue.entries[decision.pod.uid]
        self._unreserve(decision.pod.uid)
        self.queue.back_off(entry, now)
        message = f"0/{len(self.cluster.nodes)} nodes are available: {reason}."
        denied = dataclasses.replace(
            decision, outcome="pending", message=message, decided_at=now, node_name=""
        )
        return _once(entry, denied)

    def _unreserve(self, uid: str) -> None:
        decision = self._reserved.pop(uid, None)
        if decision is None:
            return
        assert decision.binding and decision.profile
        for plugin in reversed(decision.profile.at["reserve"]):
            try:
                plugin.unreserve(self.cluster, decision.binding)
            except Exception:
                _logger.exception("Unreserve of plugin %s failed", plugin.name)
        if self.cluster.is_assumed(uid):
            self.queue.wake(self.cluster.unplace(uid))


def _spec_of(pod: Pod) -> Pod:
    """The pod without what the scheduler itself writes, which is no reason to try again."""
    return pod._replace(scheduled_message="", nominated_node_name="")


def _once(entry: Entry, decision: Decision) -> Decision | None:
    """Drop a decision that only repeats the last one."""
    message, reported_at = entry.reported
    if message == decision.message and decision.decided_at < reported_at + _REPEAT_SECONDS:
        return None
    entry.reported = (decision.message, decision.decided_at)
    return decision
