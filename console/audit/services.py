"""Writes the audit log."""

import time

from console.accounts.access import Actor
from console.audit.models import Entry

MAX_DETAIL_CHARACTERS = 2000


def record(actor: Actor, action: str, subject: str, detail: str = "") -> None:
    """Note a change, in the caller's transaction. Never pass it a secret."""
    Entry.objects.create(
        at=time.time(),
        actor=_fitted(actor.name, 150),
        role=actor.role,
        address=actor.address,
        action=action,
        subject=_fitted(subject, 400),
        detail=_fitted(detail, MAX_DETAIL_CHARACTERS),
    )


def _fitted(text: str, limit: int) -> str:
    """One line that any database stores: odd text must not undo the change that it describes."""
    cut = text if len(text) <= limit else text[: limit - 1] + "…"
    return "".join(character if character.isprintable() else " " for character in cut)
