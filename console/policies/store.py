"""The policies in force, for readers."""

from console.policies.models import Document, PolicyState
from scheduling.policy import PolicySet

_cached: tuple[str, PolicySet] | None = None


def current_policies() -> PolicySet:
    """One query, and the same object, for as long as nothing changes."""
    global _cached
    cached = _cached
    stamp, mode = _read_state()
    if cached and cached[0] == stamp:
        return cached[1]
    while True:
        documents = [each.as_policy_document() for each in Document.objects.live()]
        # A save between the two queries would pair one moment's mode with another's documents.
        if (state := _read_state()) == (stamp, mode):
            break
        stamp, mode = state
    policies = PolicySet.of(documents, mode)
    _cached = (stamp, policies)
    return policies


def _read_state() -> tuple[str, str]:
    return PolicyState.objects.values_list("stamp", "mode").first() or ("", "observe")
