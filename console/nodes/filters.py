"""Search, filter and sort the nodes."""

from collections.abc import Callable
from typing import Any

from console.nodes.fleet import NodeRow
from console.ui.lists import FilterForm, choice_field, search_field, sort_field

_STATES: dict[str, tuple[str, Callable[[NodeRow], bool]]] = {
    "": ("Any state", lambda row: True),
    "over": ("Over threshold", lambda row: row.is_over),
    "stale": ("Stale or no samples", lambda row: row.is_stale),
    "not-ready": ("Not ready", lambda row: not row.node.ready),
    "cordoned": ("Cordoned", lambda row: row.node.unschedulable),
}
_SORT_KEYS: dict[str, Callable[[NodeRow], Any]] = {
    "name": lambda row: row.name,
    "load": lambda row: row.pressure,
    "cpu": lambda row: row.cpu.p99_percent,
    "memory": lambda row: row.memory.p99_percent,
    "cpu-requested": lambda row: row.cpu.requested_percent,
    "memory-requested": lambda row: row.memory.requested_percent,
    "pods": lambda row: row.node.pod_count,
    "sampled": lambda row: row.sampled_at,
}


def sorted_rows(rows: list[NodeRow], sort_key: str) -> list[NodeRow]:
    """Nodes without the figure come last in either direction."""
    key = _SORT_KEYS[sort_key.removeprefix("-")]
    known = [row for row in rows if key(row) is not None]
    known.sort(key=key, reverse=sort_key.startswith("-"))
    return known + [row for row in rows if key(row) is None]


def _matches(row: NodeRow, word: str) -> bool:
    key, equals, value = word.partition("=")
    return row.node.labels.get(key) == value if equals else word.lower() in row.name


class NodeFilters(FilterForm):
    q = search_field("Name, or label=value")
    state = choice_field("State", {key: label for key, (label, _) in _STATES.items()})
    threshold = search_field("Name of the threshold in force", label="Threshold")
    sort = sort_field(_SORT_KEYS)

    def apply(self, rows: list[NodeRow]) -> list[NodeRow]:
        words, threshold = self.value("q").split(), self.value("threshold")
        _, is_in_state = _STATES[self.value("state")]
        kept = [
            row
            for row in rows
            if is_in_state(row)
            and threshold in ("", row.threshold.name)
            and all(_matches(row, word) for word in words)
        ]
        return sorted_rows(kept, self.sort_key)
