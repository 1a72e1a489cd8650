"""Every control that the agent knows, and so every file that it may write."""

from collections.abc import Callable
from typing import NamedTuple


class ControlFile(NamedTuple):
    controller: str
    name: str
    render: Callable[[int], str] = str


class Control(NamedTuple):
    allowed: range
    # By cgroup version; a version that lacks the control is absent.
    files: dict[int, ControlFile]


def _shares_for_weight(weight: int) -> str:
    """The fewest v1 shares that the kubelet's own conversion turns into this v2 weight."""
    return str(2 - (1 - weight) * 262142 // 9999)


CONTROLS = {
    "cpuWeight": Control(
        range(1, 10_001),
        {
            1: ControlFile("cpu", "cpu.shares", _shares_for_weight),
            2: ControlFile("cpu", "cpu.weight"),
        },
    ),
}

WRITABLE_FILES = frozenset(
    file.name for control in CONTROLS.values() for file in control.files.values()
)
