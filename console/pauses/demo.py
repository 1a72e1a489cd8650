"""The demo's paused node."""

from console.accounts.access import SYSTEM
from console.audit.models import Entry
from console.nodes.models import Node
from console.pauses.services import pause

_NODE = "node-17"


def populate() -> None:
    was_shown = Entry.objects.filter(action="pause.started").exists()
    if not was_shown and Node.objects.filter(pk=_NODE).exists():
        pause(actor=SYSTEM, node=_NODE, reason="Measuring a slow disk without throttling")
