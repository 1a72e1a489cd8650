"""How much load a node can still take before the load filter refuses every service pod."""

from typing import NamedTuple

from scheduling.cluster import Cluster
from scheduling.load_table import LOAD_RESOURCES, limit_percents
from scheduling.node import Node
from scheduling.policy import Threshold, format_duration


class Room(NamedTuple):
    """Percents of allocatable, for the resources that have a limit and a fresh reading."""

    threshold: Threshold
    used: dict[str, float]
    limits: dict[str, float]

    @property
    def margins(self) -> dict[str, float]:
        return {name: self.limits[name] - used for name, used in self.used.items()}

    @property
    def is_closed(self) -> bool:
        return any(margin <= 0 for margin in self.margins.values())

    def describe(self, resource: str) -> str:
        threshold = self.threshold
        if resource not in self.used:
            has_limit = limit_percents(threshold)[resource] is not None
            why = "has no fresh metrics" if has_limit else "has no limit"
            return f"{resource} {why} (threshold {threshold.name})"
        return (
            f"{resource} {threshold.aggregation} over {format_duration(threshold.window_seconds)} "
            f"is {self.used[resource]:.1f}%, limit {self.limits[resource]:g}% "
            f"(threshold {threshold.name})"
        )


def room_of(cluster: Cluster, node: Node, now: float) -> Room:
    table, row = cluster.load, cluster.nodes.row_of[node.name]
    room = Room(table.reading(node.name).threshold, {}, {})
    for name in LOAD_RESOURCES if table.stale_at.item(row) >= now else ():
        percent, size = limit_percents(room.threshold)[name], node.allocatable.get(name)
        if percent is not None and size:
            room.used[name] = 100 * table.used_by_services[name].item(row) / size
            room.limits[name] = percent
    return room
