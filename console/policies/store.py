"""The policies in force, for readers."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from console.policies.models import Document, PolicyState
from console.rollouts.models import OPEN, Rollout
from scheduling.policy import PolicyDocument, PolicySet

_cached: "_Sets | None" = None


class _Sets(NamedTuple):
    stamp: str
    saved: PolicySet
    in_force: PolicySet


def current_policies() -> PolicySet:
    """One query, and the same object, for as long as nothing changes.

    Until a rollout is completed, this holds the revision from before it.
    """
    return _sets().in_force


def saved_policies() -> PolicySet:
    """Every document at its newest revision, whether that is rolled out yet or not."""
    return _sets().saved


def _sets() -> _Sets:
    global _cached
    cached = _cached
    stamp, mode = _read_state()
    if cached and cached.stamp == stamp:
        return cached
    rollouts = Rollout.objects.filter(state__in=OPEN).values_list(
        "document__kind", "document__name", "previous_revision", "previous_spec_json"
    )
    while True:
        documents = list(
            Document.objects.live().values_list("kind", "name", "revision", "spec_json")
        )
        held = {row[:2]: row for row in rollouts.all()}
        # A save between the queries would pair one moment's mode with another's documents.
        if (state := _read_state()) == (stamp, mode):
            break
        stamp, mode = state
    saved = in_force = PolicySet.of_records([record_of(*each) for each in documents], mode)
    if held:
        kept = (held.get(each[:2], each) for each in documents)
        in_force = PolicySet.of_records([record_of(*each) for each in kept if each[2]], mode)
    _cached = _Sets(stamp, saved, in_force)
    return _cached


# One save changes one document, and there may be thousands.
@lru_cache(maxsize=8192)
def record_of(kind: str, name: str, revision: int, spec_json: str) -> Any:
    return PolicyDocument(kind, name, json.loads(spec_json), revision).build()


def _read_state() -> tuple[str, str]:
    return PolicyState.objects.values_list("stamp", "mode").first() or ("", "observe")
