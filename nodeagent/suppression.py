"""The one-second loop that holds batch pods to the CPU that services leave.

It writes no cgroup. It gives an overlay of controls, which the enforcer journals and applies.
"""

import json
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from nodeagent import suppression_rules as rules
from nodeagent.cgroups import CgroupTree
from nodeagent.config import Config
from nodeagent.cpu_lists import format_cpu_list
from nodeagent.pressure import ServicePressure
from nodeagent.readings import read_text
from nodeagent.sampler import Sample
from nodeagent.suppression_activity import ActivityLog, Figures
from nodeagent.topology import read_topology
from nodeagent.wishes import Overlay

_log = logging.getLogger(__name__)

_CPU_LINE = re.compile(r"^cpu\d", re.MULTILINE)
_TOPOLOGY_EVERY_SECONDS = 60
_SPLIT_EVERY_SECONDS = 5
_LIFT_AFTER_CALM_ROUNDS = 10
_CALM_SHARE = 0.7
# A quota stops and starts batch work, which costs services more than a narrow cpuset does.
_QUOTA_BELOW_MILLI = 500
_BACK_OFF_STEP, _RECOVERY_STEP, _LEAST_SHARE = 0.8, 0.05, 0.25


class _Hold(NamedTuple):
    """How batch pods are held. With neither field they are not."""

    cpu_count: int | None = None
    quota_milli: int | None = None

    @property
    def granted_milli(self) -> int:
        return self.quota_milli or 1000 * (self.cpu_count or 0)


_FREE = _Hold()


class Suppressor:
    def __init__(
        self, proc_root: str, sys_root: str, state_dir: str, wall_clock: Callable[[], float]
    ) -> None:
        self._wall_clock = wall_clock
        self._stat_path = os.path.join(proc_root, "stat")
        self._capacity_milli = 0
        self._sys_root = sys_root
        self._saved_path = os.path.join(state_dir, "suppression.json")
        self._pressure = ServicePressure()
        self._activity = ActivityLog()
        self._cpus: list[int] = []
        self._topology_at = self._split_at = 0.0
        self._limit_milli: int | None = None
        # The part of the allowance that pressure on services leaves.
        self._share = 1.0
        self._calm_rounds = 0
        self._hold = _FREE
        self._quotas: dict[str, int] = {}
        self._resume()

    def tick(
        self,
        now: float,
        config: Config | None,
        tree: CgroupTree,
        sample: Sample | None,
        may_use_cpusets: bool = True,
    ) -> Overlay:
        """Without a sample, or with a gap in it, the hold stays as it is."""
        if now >= self._topology_at:
            if topology := read_topology(self._sys_root):
                self._cpus = rules.batch_cpu_order(topology["cpus"])
            counted = len(self._cpus) or len(_CPU_LINE.findall(read_text(self._stat_path) or ""))
            self._capacity_milli = 1000 * counted or self._capacity_milli
            self._topology_at = now + _TOPOLOGY_EVERY_SECONDS
        if config is None or not config.enforces:
            self._stand_down()
            return {}
        if config.settings.suppress is None:
            self._stand_down()
        cpus = [cpu for cpu in self._cpus if cpu not in config.settings.exclusive_cpus]
        if not may_use_cpusets:
            cpus = []
        if sample is not None:
            self._step(now, config, tree, sample, len(cpus))
        return self._overlay(config, tree, cpus)

    def activity(self) -> dict[str, Any]:
        return {"points": self._activity.points, "throttles": self._activity.throttles}

    def _step(
        self, now: float, config: Config, tree: CgroupTree, sample: Sample, usable_count: int
    ) -> None:
        cores = {u: use.cpu_cores for u, use in sample.pods.items() if use.cpu_cores is not None}
        batch = {uid: round(1000 * cores.pop(uid)) for uid in config.batch_uids & cores.keys()}
        # An unread service counts as the system, which is as good. An unread batch pod would too.
        has_gap = len(batch) < len(config.batch_uids & sample.pods.keys())
        if (
            sample.node.cpu_cores is None
            or has_gap
            or not self._capacity_milli
            or not tree.pod_roots
        ):
            return
        node_milli, batch_milli = round(1000 * sample.node.cpu_cores), sum(batch.values())
        service_milli, capacity_milli = round(1000 * sum(cores.values())), self._capacity_milli
        has_risen = self._pressure.has_risen(now, tree, cores)
        figures = Figures(node_milli, service_milli, batch_milli, None, self._pressure.percent)
        if setting := config.settings.suppress:
            allowance = rules.allowance_milli(
                capacity_milli=capacity_milli,
                threshold_percent=setting.cpu_percent,
                node_milli=node_milli,
                service_milli=service_milli,
                batch_milli=batch_milli,
            )
            if has_risen and batch_milli > rules.MIN_LIMIT_MILLI:
                self._share = max(self._share * _BACK_OFF_STEP, _LEAST_SHARE)
            elif has_risen is not None or not self._pressure.is_offered:
                self._share = min(self._share + _RECOVERY_STEP, 1)
            wanted = int(allowance * self._share)
            wanted = rules.at_least_minimum(wanted, capacity_milli, setting.min_percent)
            limit = rules.next_limit_milli(capacity_milli, wanted, self._limit_milli)
            self._limit_milli = limit
            figures = figures._replace(allowance_milli=limit)
            hold = self._next_hold(limit, batch, usable_count) if batch else _FREE
            is_resplit = hold.quota_milli != self._hold.quota_milli or now >= self._split_at
            if hold.quota_milli and (is_resplit or batch.keys() != self._quotas.keys()):
                self._quotas = rules.split_quota(hold.quota_milli, batch)
                self._split_at = now + _SPLIT_EVERY_SECONDS
            self._take(hold, figures, "pressure" if batch_milli <= allowance else "allowance")
        self._activity.add(self._wall_clock(), figures, tree, config.batch_uids)

    def _next_hold(self, limit_milli: int, batch: dict[str, int], usable_count: int) -> _Hold:
        batch_milli = sum(batch.values())
        if self._hold == _FREE:
            self._calm_rounds = 0
            if batch_milli <= limit_milli:
                return _FREE
        else:
            is_calm = batch_milli < _CALM_SHARE * min(limit_milli, self._hold.granted_milli)
            # Use says nothing of demand while a pod is at its own part of the quota.
            quotas = self._quotas if self._hold.quota_milli else {}
            is_calm &= all(batch.get(uid, 0) < _CALM_SHARE * part for uid, part in quotas.items())
            self._calm_rounds = self._calm_rounds + 1 if is_calm else 0
            if self._calm_rounds >= _LIFT_AFTER_CALM_ROUNDS:
                return _FREE
        if not usable_count:
            return _Hold(quota_milli=limit_milli)
        count = rules.cpu_count(limit_milli, self._hold.cpu_count)
        return _Hold(
            count if count < usable_count else None,
            limit_milli if limit_milli < _QUOTA_BELOW_MILLI else None,
        )

    def _take(self, hold: _Hold, figures: Figures, cause: str) -> None:
        before, self._hold = self._hold, hold
        if before == hold == _FREE:
            return
        if before == _FREE:
            _log.info("Holding batch pods to %.2f cores.", hold.granted_milli / 1000)
            control = "quota" if hold.quota_milli else "cpuset"
            self._activity.begin(self._wall_clock(), figures, cause, control)
        self._activity.prolong(self._wall_clock(), figures)
        if hold == _FREE:
            self._release()
        elif hold != before:
            self._save()

    def _overlay(self, config: Config, tree: CgroupTree, cpus: list[int]) -> Overlay:
        if self._hold == _FREE:
            return {}
        batch_uids = config.batch_uids & tree.pods.keys()
        equal = rules.split_quota(self._hold.granted_milli, dict.fromkeys(batch_uids, 0))
        listed = format_cpu_list(cpus[: self._hold.cpu_count or 0])
        overlay: dict[str, dict[str, Any]] = {}
        for uid in batch_uids:
            # A pod with CPUs of its own stays in its NUMA zone, so only a quota can hold it.
            may_move = listed and "cpus" not in config.pods[uid]
            cpuset = tree.absolute(tree.pod_file(uid, "cpuset", "cpuset.cpus"))
            overlay[uid] = {"cpus": listed} if may_move and os.path.exists(cpuset) else {}
            if self._hold.quota_milli or not overlay[uid]:
                quotas = self._quotas if self._hold.quota_milli else equal
                overlay[uid]["cpuLimitMilli"] = quotas.get(uid, equal[uid])
        return overlay

    def _stand_down(self) -> None:
        self._limit_milli, self._share = None, 1.0
        if self._hold != _FREE:
            self._release()

    def _release(self) -> None:
        _log.info("Batch pods are no longer held.")
        self._hold, self._quotas = _FREE, {}
        self._activity.end()
        with suppress(OSError):
            os.remove(self._saved_path)

    def _save(self) -> None:
        """So that a crash does not lift the hold. Losing the file costs two seconds of it."""
        saved = {"hold": self._hold, "throttle": self._activity.throttles[-1]}
        with suppress(OSError):
            with open(f"{self._saved_path}.new", "w") as file:
                json.dump(saved, file)
            os.replace(f"{self._saved_path}.new", self._saved_path)

    def _resume(self) -> None:
        with suppress(ValueError, KeyError, TypeError):
            saved = json.loads(read_text(self._saved_path) or "")
            hold = _Hold(*(None if part is None else max(int(part), 1) for part in saved["hold"]))
            if hold != _FREE and saved["throttle"]["lowestAllowanceCores"] >= 0:
                self._activity.throttles = [saved["throttle"]]
                self._hold, self._limit_milli = hold, hold.granted_milli
