"""The scheduler as a state machine: objects and time go in, decisions come out.

One thread drives it. Only `bind` may be called from others.
"""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from scheduling import plugins
from scheduling.changes import Change
from scheduling.cluster import Cluster
from scheduling.decision import Decision
from scheduling.explanation import explain
from scheduling.filtering import Verdict, run_filters
from scheduling.framework import Binding, ClusterWriter, Cycle, Deny, Remedy, Wait
from scheduling.history import Series, WorkloadKey
from scheduling.holds import HOLD, Hold
from scheduling.kinds import KINDS, key_of
from scheduling.load import NodeLoad
from scheduling.numa.pinning import NO_PINNING, RESOURCE_STATUS
from scheduling.numa.topology import Topology
from scheduling.pod import Pod
from scheduling.policy import PolicySet
from scheduling.profile import Profile
from scheduling.queue import Entry, SchedulingQueue
from scheduling.raw import Raw, checked
from scheduling.scoring import Ranking, rank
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
        profiles: Sequence[Profile] | None = None,
        profiles_of: Callable[[PolicySet], Iterable[Profile]] | None = None,
        inspect: Callable[[Cycle, Ranking | None], None] | None = None,
    ) -> None:
        """Fixed `profiles` replace those of the policies. `inspect` sees every cycle's result."""
        self.cluster = Cluster(policies)
        self.queue = SchedulingQueue(self.cluster.quotas.share_of)
        self._profiles_of = (lambda _: profiles) if profiles else profiles_of or plugins.profiles_of
        self._profiles = {each.scheduler_name: each for each in self._profiles_of(policies)}
        self._inspect = inspect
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
        """Every unbound pod is judged anew: its profile may have come, gone or changed."""
        self.cluster.set_policies(policies)
        self._profiles = {each.scheduler_name: each for each in self._profiles_of(policies)}
        for pod in self.cluster.pods.values():
            if not pod.node_name:
                self._enqueue(pod, anew=True)

    def set_load(self, node_name: str, load: NodeLoad, now: float) -> None:
        # A node's clock may be ahead, but its samples cannot show a pod that is bound after now.
        if load.sampled_at > now:
            load = dataclasses.replace(load, sampled_at=now)
        self.cluster.load.set_load(node_name, load)
        if self.cluster.zones.set_load(node_name, load):
            self.queue.wake(Change.NODE)

    def set_history(self, key: WorkloadKey, series: Series, now: float) -> None:
        """Merged into what is known, so the newest slots are enough. Do not reuse its arrays."""
        self.cluster.load.history.put(key, series, now)

    def forget_history(self, key: WorkloadKey) -> None:
        self.cluster.load.history.forget(key)

    def set_topology(self, node_name: str, topology: Topology) -> None:
        if self.cluster.zones.set_topology(node_name, topology):
            self.queue.wake(Change.NODE)

    def hold(self, hold: Hold) -> None:
        self.queue.wake(self.cluster.holds.add(hold))

    def release(self, hold_id: str) -> None:
        self.queue.wake(self.cluster.holds.remove(hold_id))

    def profile_of(self, pod: Pod) -> Profile | None:
        return self._profiles.get(pod.scheduler_name)

    def trial_cycle(self, pod: Pod, now: float) -> Cycle:
        """A cycle for asking where a pod could go. Its answer is the same every time."""
        self.catch_up(now)
        profile, nodes = self._profiles[pod.scheduler_name], self.cluster.nodes
        rng = np.random.default_rng(0)
        return Cycle(pod, self.cluster, profile, now, rng, WaitingRoom(), nodes.everywhere())

    def catch_up(self, now: float) -> None:
        """Bring holds and load up to date."""
        if change := self.cluster.holds.expire(now):
            self.queue.wake(change)
        self.cluster.load.history.advance(now)
        if self.cluster.load.refresh():
            self.queue.wake(Change.LOAD)

    def queued_count(self) -> int:
        return len(self.queue) - len(self._reserved)

    def has_work(self, now: float) -> bool:
        return self._waiting.has_released or self.queue.has_due(now)

    def step(self, now: float) -> list[Decision]:
        """Run the timers and at most one scheduling cycle."""
        self.catch_up(now)
        decisions: list[Decision | None] = []
        if entry := self.queue.pop(now):
            holds = self.cluster.holds
            if holds and (own := holds.open_to(entry.pod)):
                with holds.lifted(own):
                    self.cluster.load.refresh()
                    by_node = {hold.node_name: hold.id for hold in reversed(own)}
                    decisions.append(self._attempt(entry, now, by_node))
            else:
                decisions.append(self._attempt(entry, now, {}))
        for held, denial in self._waiting.release_due(now):
            if self._reserved.get(held.pod.uid) is held:
                decisions.append(held if denial is None else self._deny(held, denial, now))
        return [each for each in decisions if each]

    def bind(self, decision: Decision, api: ClusterWriter) -> None:
        """Run PreBind, Bind and PostBind. It blocks, and raises if the pod was not bound.

        After `NotReady`, call it again: it resumes with the plugin that raised that.
        """
        binding, profile = decision.binding, decision.profile
        assert binding and profile
        for plugin in profile.at["pre_bind"][binding.pre_bound :]:
            plugin.pre_bind(binding, api)
            binding.pre_bound += 1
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

    def preemption_failed(self, decision: Decision, now: float) -> None:
        """The victims could not be deleted, so the pod must not wait for them to go."""
        pod, nominations = decision.pod, self.cluster.nominations
        entry = self.queue.entries.get(pod.uid)
        still_stands = nominations.node_of(pod.uid) == decision.nominated_node_name
        if entry and still_stands and pod.uid not in self._reserved:
            self.queue.wake(nominations.nominate(pod, ""))
            self.queue.back_off(entry, now)

    def _enqueue(self, pod: Pod, *, anew: bool = False) -> None:
        if pod.node_name or pod.finished or pod.terminating:
            self._dequeue(pod.uid, bound_to=pod.node_name)
            return
        entry = self.queue.entries.get(pod.uid)
        profile = self._profiles.get(pod.scheduler_name)
        if entry and pod.uid in self._reserved:
            entry.pod = pod
        elif profile is None or (sort_key := self._admit(pod, profile)) is None:
            self.queue.remove(pod.uid)
        elif entry and not anew and _spec_of(entry.pod) == _spec_of(pod):
            entry.pod = pod
        else:
            entry = entry or Entry(pod, ())
            entry.pod, entry.reported = pod, ("", 0)
            tenant = self.cluster.policies.tenant_of(pod.namespace)
            entry.sort_key, entry.tenant = sort_key, tenant.name if tenant else ""
            self.queue.activate(entry)

    def _admit(self, pod: Pod, profile: Profile) -> tuple[float, ...] | None:
        """The pod's sort key, or None if it is to stay out of the queue until it changes."""
        try:
            if not any(each.pre_enqueue(pod) for each in profile.at["pre_enqueue"]):
                return profile.at["queue_sort"][0].queue_sort(pod, self.cluster)
        except Exception:
            _logger.exception("A plugin failed while queueing %s", pod.key)
        return None

    def _dequeue(self, uid: str, *, bound_to: str) -> None:
        self.queue.remove(uid)
        if reserved := self._reserved.get(uid):
            self._waiting.deny(uid, "the pod is gone")
            if reserved.node_name == bound_to:
                del self._reserved[uid]
            else:
                self._unreserve(uid)

    def _attempt(self, entry: Entry, now: float, holds: Mapping[str, str]) -> Decision | None:
        pod, cluster = entry.pod, self.cluster
        if pod.scheduler_name not in self._profiles:
            # Its profile was deleted while it was being bound, and the binding failed.
            self.queue.remove(pod.uid)
            return None
        if not cluster.nodes:
            self.queue.park(entry, Change.NODE, now)
            message = "no nodes available to schedule pods"
            return _once(entry, Decision(pod, "pending", message, now))
        profile, nodes = self._profiles[pod.scheduler_name], cluster.nodes
        cycle = Cycle(pod, cluster, profile, now, self._rng, self._waiting, nodes.everywhere())
        cycle.memory, cycle.holds = entry.memory, holds
        try:
            verdict = run_filters(cycle)
            ranking = rank(cycle) if np.count_nonzero(cycle.feasible) else None
            if self._inspect:
                self._inspect(cycle, ranking)
            explanation = explain(cycle, verdict, ranking)
            if ranking is None:
                return self._park(entry, cycle, verdict, explanation)
            return self._reserve(cycle, nodes.nodes[ranking.rows[ranking.winner]].name, explanation)
        except Exception as error:
            # One pod's trouble with one plugin must not stop the others.
            _logger.exception("Scheduling %s failed", pod.key)
            self._unreserve(pod.uid)
            self.queue.back_off(entry, now)
            return _once(entry, Decision(pod, "error", f"a plugin failed: {error!r}", now))

    def _park(
        self, entry: Entry, cycle: Cycle, verdict: Verdict, explanation: dict[str, Any]
    ) -> Decision | None:
        pod, node_count = cycle.pod, len(cycle.nodes)
        remedy = _find_remedy(cycle, verdict)
        wakes_on = Change.NODE
        for plugin, _ in verdict.refusals:
            wakes_on |= plugin.wakes_on
        if cycle.details:
            wakes_on |= Change.LOAD
        if remedy.node_name is not None:
            self._nominate(pod, remedy)
        self.queue.park(entry, wakes_on, cycle.now, cycle.retry_at)
        sentences = [verdict.message(node_count), remedy.message, *cycle.details]
        message = " ".join(filter(None, sentences))
        decision = Decision(pod, "pending", message, cycle.now, explanation)
        if remedy.node_name:
            explanation["preemption"] = {
                "node": remedy.node_name,
                "victims": [victim.key for victim in remedy.victims.pods],
                "budgetViolations": remedy.victims.budget_violations,
                "candidates": remedy.candidate_count,
            }
            # One that waits at Permit has not started, and only loses its place.
            running = tuple(each for each in remedy.victims.pods if each.uid not in self._waiting)
            for victim in remedy.victims.pods:
                self._waiting.deny(victim.uid, "it was preempted while it waited")
            return dataclasses.replace(
                decision, nominated_node_name=remedy.node_name, victims=running
            )
        if remedy.node_name == "" and pod.nominated_node_name:
            return dataclasses.replace(decision, nominated_node_name="")
        return _once(entry, decision)

    def _nominate(self, pod: Pod, remedy: Remedy) -> None:
        nominations = self.cluster.nominations
        node_name = remedy.node_name or ""
        # A victim that waits at Permit is not deleted, so the pod must not wait for it to go.
        doomed = [each for each in remedy.victims.pods if each.uid not in self._waiting]
        self.queue.wake(nominations.nominate(pod, node_name, doomed))
        for rival in list(nominations.on(node_name)):
            entry = self.queue.entries.get(rival.uid)
            yields = rival.priority < pod.priority and not self.cluster.quotas.outranks(rival, pod)
            if yields and entry and rival.uid not in self._reserved:
                self.queue.wake(nominations.nominate(rival, ""))
                self.queue.activate(entry)

    def _reserve(
        self, cycle: Cycle, node_name: str, explanation: dict[str, Any]
    ) -> Decision | None:
        pod, profile, now = cycle.pod, cycle.profile, cycle.now
        binding = Binding(pod, node_name)
        if RESOURCE_STATUS in pod.annotations:
            # A pod copied from a running one must not keep that one's CPUs, in any profile.
            binding.annotations[RESOURCE_STATUS] = NO_PINNING
        placed = pod.on(node_name, now)
        if node_name in cycle.holds:
            binding.annotations[HOLD] = cycle.holds[node_name]
            placed = placed._replace(annotations={**pod.annotations, HOLD: cycle.holds[node_name]})
        message = f"Successfully assigned {pod.key} to {node_name}"
        decision = Decision(pod, "bound", message, now, explanation, node_name, binding, profile)
        self._reserved[pod.uid] = decision
        self.queue.wake(self.cluster.place(placed))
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


def _find_remedy(cycle: Cycle, verdict: Verdict) -> Remedy:
    """The first PostFilter plugin to name a node wins; else all say why they found none."""
    failures = []
    for plugin in cycle.profile.at["post_filter"]:
        if remedy := plugin.post_filter(cycle, verdict.resolvable(len(cycle.nodes))):
            if remedy.node_name:
                return remedy
            failures.append(remedy)
    ends_nomination = any(each.node_name == "" for each in failures)
    return Remedy(", ".join(each.message for each in failures), "" if ends_nomination else None)


def _spec_of(pod: Pod) -> Pod:
    """The pod without what the scheduler itself writes, which is no reason to try again."""
    return pod._replace(scheduled_message="", nominated_node_name="", raw=None)


def _once(entry: Entry, decision: Decision) -> Decision | None:
    """Drop a decision that only repeats the last one."""
    message, reported_at = entry.reported
    if message == decision.message and decision.decided_at < reported_at + _REPEAT_SECONDS:
        return None
    entry.reported = (decision.message, decision.decided_at)
    return decision
