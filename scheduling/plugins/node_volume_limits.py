from collections.abc import Iterator

from scheduling.framework import Change, Cycle, Plugin, Pod, Refusal


class NodeVolumeLimits(Plugin):
    """The number of volumes that each CSI driver can attach to a node."""

    name = "NodeVolumeLimits"
    wakes_on = Change.POD_LEFT | Change.STORAGE

    def filter(self, cycle: Cycle) -> Iterator[Refusal]:
        if cycle.pod.volumes.may_attach:
            attached = cycle.cluster.storage.attached
            over = attached.over_limit_with(attached.of_pod(cycle.pod))
            yield Refusal(over, "node(s) exceed max volume count")

    def is_affected_by(self, cycle: Cycle, other: Pod) -> bool:
        return cycle.pod.volumes.may_attach and other.volumes.may_attach
