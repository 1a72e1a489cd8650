"""One node's load: its samples, and what they do not show yet."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduling.estimate import estimate
from scheduling.history.table import HistoryTable
from scheduling.load import NodeLoad, Usage
from scheduling.pod import Pod
from scheduling.policy import Threshold

# A long window's percentile hardly notices a new pod: 1% of 18 h is 11 minutes. For this long
# after an arrival, the node's present level counts when it is the higher figure.
_ARRIVAL_SECONDS = 900
# The API gives binding times in whole seconds.
_BIND_TIME_STEP_SECONDS = 1
NO_USAGE = Usage(0, 0)


class Level(NamedTuple):
    """How one figure of a node's load came about."""

    # The threshold's aggregate.
    aggregate: Usage
    # The aggregate, or the present level where that is higher just after an arrival.
    measured: Usage
    # What the pods that the samples do not show yet are expected to add.
    unseen: Usage = NO_USAGE


class Reading(NamedTuple):
    """The levels are None where the window holds no sample."""

    threshold: Threshold
    load: NodeLoad | None
    whole: Level | None = None
    # The node without its batch pods, which give way to all others.
    services: Level | None = None
    # Whether the aggregates come from the history of the pods now on the node.
    is_by_pods: bool = False

    def level(self, *, with_batch: bool) -> Level | None:
        return self.whole if with_batch else self.services


def is_yet_to_show(pod: Pod, load: NodeLoad) -> bool:
    """Whether it was bound after the newest sample, or the kubelet is still starting it."""
    return load.sampled_at - (pod.bound_at or 0) < _BIND_TIME_STEP_SECONDS or (
        pod.phase == "Pending" and pod.started_at is not None
    )


def sampled(threshold: Threshold, load: NodeLoad | None) -> Reading:
    """A reading of the samples alone."""
    aggregate = load.aggregates.get(threshold.aggregation) if load else None
    if load is None or aggregate is None:
        return Reading(threshold, load)
    services = load.service_aggregates.get(threshold.aggregation, aggregate)
    return Reading(threshold, load, Level(aggregate, aggregate), Level(services, services))


def level_by_pods(past: Usage, recent: Usage | None, unseen: Usage) -> Level:
    """History covers the pods just bound too, so they add only what the present level lacks."""
    present = recent or NO_USAGE
    measured = Usage(*map(max, past, present))
    beyond = (
        max(now + new - top, 0) for now, new, top in zip(present, unseen, measured, strict=True)
    )
    return Level(past, measured, Usage(*beyond))


def with_pods(
    reading: Reading, pods: Iterable[Pod], is_batch: Callable[[Pod], bool], history: HistoryTable
) -> Reading:
    """Add what the samples miss of these pods."""
    threshold, load, whole, services, _ = reading
    if not (load and whole and services):
        return reading
    for pod in pods:
        if is_yet_to_show(pod, load):
            expected = estimate(pod, threshold, history)
            seen = load.pods.get(pod.uid, NO_USAGE)
            missed = Usage(max(expected[0] - seen[0], 0), max(expected[1] - seen[1], 0))
            # The part that was taken off its estimate shows only in the present level.
            is_measured = pod.uid in load.pods
        elif load.sampled_at - (pod.bound_at or 0) < _ARRIVAL_SECONDS:
            missed, is_measured = NO_USAGE, True
        else:
            continue
        whole = raised(whole, missed, load.recent if is_measured else None)
        if not is_batch(pod):
            recent = load.service_recent or load.recent
            services = raised(services, missed, recent if is_measured else None)
    return Reading(threshold, load, whole, services)


def raised(level: Level, missed: Usage, recent: Usage | None) -> Level:
    aggregate, measured, unseen = level
    if recent:
        measured = Usage(*map(max, aggregate, recent))
    return Level(aggregate, measured, Usage(unseen[0] + missed[0], unseen[1] + missed[1]))
