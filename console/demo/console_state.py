"""What people would have done in the console: logins, a rollout, a pause."""

from console.accounts import demo as accounts
from console.pauses import demo as pauses
from console.rollouts import demo as rollouts


def populate() -> None:
    """Needs the nodes and pods in the inventory. Repeating it adds nothing."""
    accounts.populate()
    rollouts.populate()
    pauses.populate()
