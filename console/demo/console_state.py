"""What people would have done in the console: logins, a rollout, a pause."""

from collections.abc import Callable

_STEPS: tuple[Callable[[], None], ...] = ()


def populate() -> None:
    """Needs the nodes and pods in the inventory. Repeating it adds nothing."""
    for step in _STEPS:
        step()
