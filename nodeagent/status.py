"""What the agent says of itself in a report, cut to the lengths that the console takes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from nodeagent.console_limits import MAX_CONTROLS
from nodeagent.planning import ControlState

_MAX_ERRORS = 20
_MAX_TEXT_LENGTH = 500
_MAX_UID_LENGTH = 64


def shown_errors(errors: Sequence[str]) -> list[str]:
    return [error[:_MAX_TEXT_LENGTH] for error in errors[:_MAX_ERRORS]]


def shown_controls(
    states: Iterable[ControlState], console_uids: Mapping[str, str]
) -> list[dict[str, Any]]:
    return [
        {key: text and text[:_MAX_TEXT_LENGTH] for key, text in state.to_json().items()}
        | {"pod": console_uids.get(state.pod, state.pod)[:_MAX_UID_LENGTH]}
        for state in islice(states, MAX_CONTROLS)
    ]
