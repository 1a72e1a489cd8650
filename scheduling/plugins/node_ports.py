from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from scheduling.constraints import HostPort
from scheduling.framework import Change, Cycle, Plugin, Pod, Refusal
from scheduling.pod_index import port_tag


@dataclass(frozen=True, slots=True)
class _Clashing:
    """The pods that hold a host port in the way of this one."""

    wanted: HostPort

    def anchors(self) -> list[tuple[Hashable, ...]]:
        return [(port_tag(self.wanted.protocol, self.wanted.port),)]

    def matches(self, pod: Pod) -> bool:
        protocol, port, address = self.wanted
        return any(
            (held.protocol, held.port) == (protocol, port)
            and (not address or held.address in ("", address))
            for held in pod.host_ports
        )


class NodePorts(Plugin):
    """Refuses nodes where one of the pod's host ports is taken."""

    name = "NodePorts"
    wakes_on = Change.NODE | Change.POD_LEFT

    def filter(self, cycle: Cycle) -> Iterator[Refusal]:
        if ports := cycle.pod.host_ports:
            counts = cycle.cluster.index.counts
            taken = counts(_Clashing(ports[0])) > 0
            for port in ports[1:]:
                taken |= counts(_Clashing(port)) > 0
            yield Refusal(taken, "node(s) didn't have free ports for the requested pod ports")

    def is_affected_by(self, cycle: Cycle, other: Pod) -> bool:
        return bool(cycle.pod.host_ports and other.host_ports)
