"""Each node's load and the threshold that governs it, as columns."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from scheduling.classes import classify
from scheduling.columns import Floats, Mask
from scheduling.estimate import estimate_from_size
from scheduling.load import NodeLoad, Usage
from scheduling.node_table import NodeTable
from scheduling.pod import Pod
from scheduling.policy import PolicySet, Threshold

__all__ = ["LOAD_RESOURCES", "LoadTable"]

LOAD_RESOURCES = ("cpu", "memory")
# A long window's percentile hardly notices a new pod: 1% of 18 h is 11 minutes. For this long
# after an arrival, the node's present level counts when it is the higher figure.
_ARRIVAL_SECONDS = 900
# The API gives binding times in whole seconds.
_BIND_TIME_STEP_SECONDS = 1
_NO_USAGE = Usage(0, 0)


class Level(NamedTuple):
    """How one figure of a node's load came about."""

    # The threshold's aggregate.
    aggregate: Usage
    # The aggregate, or the present level where that is higher just after an arrival.
    measured: Usage
    # What the pods that the samples do not show yet are expected to add.
    unseen: Usage = _NO_USAGE


class Reading(NamedTuple):
    """The levels are None where the window holds no sample."""

    threshold: Threshold
    load: NodeLoad | None
    whole: Level | None = None
    # The node without its batch pods, which give way to all others.
    services: Level | None = None

    def level(self, *, with_batch: bool) -> Level | None:
        return self.whole if with_batch else self.services


class LoadTable:
    """`used[resource]` is measured plus unseen load, and `limit[resource]` the most allowed.

    `used_by_services` leaves out batch pods.
    """

    def __init__(self, nodes: NodeTable, pods_by_node: Mapping[str, Mapping[str, Pod]]) -> None:
        self._nodes = nodes
        self._pods_by_node = pods_by_node
        self._policies = PolicySet()
        self._loads: dict[str, NodeLoad] = {}
        self._readings: dict[str, Reading] = {}
        self._governing: dict[str, Threshold] = {}
        self._thresholds: dict[Threshold, int] = {}
        self._outdated: set[str] = set()
        # By node, the pods placed since its reading, which can be added without a recount.
        self._arrivals: dict[str, list[Pod]] = {}
        self.used = nodes.new_columns()
        self.used_by_services = nodes.new_columns()
        self.limit = nodes.new_columns()
        self._facts = nodes.new_columns()

    @property
    def stale_at(self) -> Floats:
        """When each node's newest sample stops counting."""
        return self._facts["stale_at"]

    @property
    def relax_after_seconds(self) -> Floats:
        return self._facts["relax_after_seconds"]

    def fresh(self, now: float) -> Mask:
        return self.stale_at >= now

    def reading(self, node_name: str) -> Reading:
        return self._readings[node_name]

    def load_of(self, node_name: str) -> NodeLoad | None:
        return self._loads.get(node_name)

    def estimates(self, pod: Pod) -> tuple[Usage, ...]:
        """What the pod is expected to use under each threshold in force."""
        return tuple([estimate_from_size(pod, each) for each in self._thresholds] or [_NO_USAGE])

    def by_node(self, estimates: tuple[Usage, ...]) -> tuple[Floats | float, Floats | float]:
        """Those estimates as cpu and memory: one figure, or a column where thresholds differ."""
        if len(set(estimates)) == 1:
            return estimates[0]
        by_node = np.array(estimates).take(self._facts["threshold"].astype(np.intp), axis=0)
        return by_node[:, 0], by_node[:, 1]

    def set_policies(self, policies: PolicySet) -> None:
        self._policies = policies
        self._governing.clear()
        self._thresholds.clear()
        self._outdated.update(self._nodes.row_of)

    def set_load(self, node_name: str, load: NodeLoad) -> None:
        self._loads[node_name] = load
        self._outdated.add(node_name)

    def pod_placed(self, pod: Pod) -> None:
        self._arrivals.setdefault(pod.node_name, []).append(pod)

    def pods_changed(self, node_name: str) -> None:
        self._outdated.add(node_name)

    def node_changed(self, node_name: str) -> None:
        self._governing.pop(node_name, None)
        self._outdated.add(node_name)

    def refresh(self) -> bool:
        """Bring the columns up to date, and say whether any node's figure fell."""
        fell = False
        while self._arrivals:
            name, pods = self._arrivals.popitem()
            if name not in self._outdated and (earlier := self._readings.get(name)):
                reading = _with_pods(earlier, pods, self._is_batch)
                fell |= self._store(name, self._nodes.row_of[name], reading)
        while self._outdated:
            name = self._outdated.pop()
            row = self._nodes.row_of.get(name)
            if row is None:
                self._readings.pop(name, None)
            else:
                fell |= self._refresh_row(name, row)
        return fell

    def _refresh_row(self, name: str, row: int) -> bool:
        threshold = self._governing.get(name) or self._govern(name, row)
        pods = self._pods_by_node.get(name, {}).values()
        reading = _start(threshold, self._loads.get(name))
        return self._store(name, row, _with_pods(reading, pods, self._is_batch))

    def _is_batch(self, pod: Pod) -> bool:
        node = self._nodes.nodes[self._nodes.row_of[pod.node_name]]
        return classify(self._policies, pod, node.labels).is_batch

    def _store(self, name: str, row: int, reading: Reading) -> bool:
        self._readings[name] = reading
        self._nodes.touch(row)
        threshold, stale_at = reading.threshold, -math.inf
        if reading.load and reading.whole:
            stale_at = reading.load.sampled_at + (threshold.stale_after_seconds or math.inf)
        fell = stale_at < self.stale_at[row]
        self.stale_at[row] = stale_at
        for columns, level in (
            (self.used, reading.whole),
            (self.used_by_services, reading.services),
        ):
            for index, resource in enumerate(LOAD_RESOURCES):
                used = level.measured[index] + level.unseen[index] if level else 0
                column = columns[resource]
                fell = fell or used < column.item(row)
                column[row] = used
        return bool(fell)

    def _govern(self, name: str, row: int) -> Threshold:
        node = self._nodes.nodes[row]
        threshold = self._governing[name] = self._policies.threshold_for(node.labels)
        self._facts["threshold"][row] = self._thresholds.setdefault(
            threshold, len(self._thresholds)
        )
        relax_after = threshold.relax_after_seconds
        self.relax_after_seconds[row] = math.inf if relax_after is None else relax_after
        for resource, percent in limit_percents(threshold).items():
            allocatable = node.allocatable.get(resource, 0)
            unlimited = percent is None or not allocatable
            self.limit[resource][row] = (
                math.inf if unlimited else allocatable * (percent or 0) / 100
            )
        return threshold


def limit_percents(threshold: Threshold) -> dict[str, float | None]:
    return {"cpu": threshold.cpu_percent, "memory": threshold.memory_percent}


def _start(threshold: Threshold, load: NodeLoad | None) -> Reading:
    """A reading of the samples alone."""
    aggregate = load.aggregates.get(threshold.aggregation) if load else None
    if load is None or aggregate is None:
        return Reading(threshold, load)
    services = load.service_aggregates.get(threshold.aggregation, aggregate)
    return Reading(threshold, load, Level(aggregate, aggregate), Level(services, services))


def _with_pods(reading: Reading, pods: Iterable[Pod], is_batch: Callable[[Pod], bool]) -> Reading:
    """Add what the samples miss of these pods."""
    threshold, load, whole, services = reading
    if not (load and whole and services):
        return reading
    for pod in pods:
        age_seconds = load.sampled_at - (pod.bound_at or 0)
        # A pod that the kubelet is still starting uses nothing yet, but is about to.
        starting = pod.phase == "Pending" and pod.started_at is not None
        if age_seconds < _BIND_TIME_STEP_SECONDS or starting:
            expected = estimate_from_size(pod, threshold)
            seen = load.pods.get(pod.uid, _NO_USAGE)
            missed = Usage(max(expected[0] - seen[0], 0), max(expected[1] - seen[1], 0))
            # The part that was taken off its estimate shows only in the present level.
            is_measured = pod.uid in load.pods
        elif age_seconds < _ARRIVAL_SECONDS:
            missed, is_measured = _NO_USAGE, True
        else:
            continue
        whole = _raised(whole, missed, load.recent if is_measured else None)
        if not is_batch(pod):
            recent = load.service_recent or load.recent
            services = _raised(services, missed, recent if is_measured else None)
    return Reading(threshold, load, whole, services)


def _raised(level: Level, missed: Usage, recent: Usage | None) -> Level:
    aggregate, measured, unseen = level
    if recent:
        measured = Usage(*map(max, aggregate, recent))
    return Level(aggregate, measured, Usage(unseen[0] + missed[0], unseen[1] + missed[1]))
