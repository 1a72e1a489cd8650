"""The policies in force, for readers."""

import json
from functools import lru_cache

from console.policies.models import Document, PolicyState
from scheduling.policy import PolicyDocument, PolicySet

_cached: tuple[str, PolicySet] | None = None


def current_policies() -> PolicySet:
    """One query, and the same object, for as long as nothing changes."""
    global _cached
    cached = _cached
    stamp, mode = _read_state()
    if cached and cached[0] == stamp:
        return cached[1]
    while True:
        documents = list(
            Document.objects.live().values_list("kind", "name", "revision", "spec_json")
        )
        # A save between the two queries would pair one moment's mode with another's documents.
        if (state := _read_state()) == (stamp, mode):
            break
        stamp, mode = state
    policies = PolicySet.of_records([_record(*each) for each in documents], mode)
    _cached = (stamp, policies)
    return policies


# One save changes one document, and there may be thousands.
@lru_cache(maxsize=8192)
def _record(kind: str, name: str, revision: int, spec_json: str) -> object:
    return PolicyDocument(kind, name, json.loads(spec_json), revision).build()


def _read_state() -> tuple[str, str]:
    return PolicyState.objects.values_list("stamp", "mode").first() or ("", "observe")
