from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from scheduling.framework import Binding, Cycle, Deny, Plugin


@dataclass(frozen=True)
class Coscheduling(Plugin):
    """Where a profile has this at Permit, the scheduler starts each gang in one step."""

    name = "Coscheduling"
    refused_arguments: ClassVar[Mapping[str, str]] = {
        "podGroupRejectPercentage": "a gang that cannot start always gives all its room back"
    }

    permit_waiting_time_seconds: int = 60
    pod_group_backoff_seconds: int = 0

    def __post_init__(self) -> None:
        if self.permit_waiting_time_seconds < 1 or self.pod_group_backoff_seconds < 0:
            raise ValueError(
                "permitWaitingTimeSeconds must be 1 or more, and podGroupBackoffSeconds 0 or more"
            )

    def permit(self, cycle: Cycle, binding: Binding) -> Deny | None:
        gangs = cycle.cluster.gangs
        gang = gangs.of(cycle.pod)
        # The step that placed the whole minimum says so, which saves counting for each member.
        if gang and not cycle.state.get(self.name) and (needed := gangs.needed(gang)):
            return Deny(f"gang {gang.key} needs {needed} more pod(s)")
        return None
