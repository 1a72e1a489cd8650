"""What the planning of nodes' configs needs to know of rollouts."""

from collections.abc import Iterable
from typing import Any

from console.policies.store import record_of
from console.rollouts.models import KIND, ChosenNode, Rollout


def staged_records(node_names: Iterable[str]) -> dict[str, list[Any]]:
    """By node, the revisions that it gets ahead of the others."""
    rows = ChosenNode.objects.filter(node_name__in=node_names, rollout__state=Rollout.State.RUNNING)
    staged: dict[str, list[Any]] = {}
    for node, name, revision, spec_json in rows.values_list(
        "node_name", "rollout__document__name", "rollout__revision", "rollout__document__spec_json"
    ):
        staged.setdefault(node, []).append(record_of(KIND, name, revision, spec_json))
    return staged
