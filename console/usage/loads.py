"""Node summaries as the scheduling core wants them."""

from itertools import islice

from console.usage.models import NodeSummary
from scheduling.load import NodeLoad, Usage

_NAMES_A_QUERY = 500


def load_of(summary: NodeSummary) -> NodeLoad:
    cpu_milli, memory_bytes = summary.cpu_recent_milli, summary.memory_recent_bytes
    recent = None if cpu_milli is None or memory_bytes is None else Usage(cpu_milli, memory_bytes)
    return NodeLoad(
        sampled_at=summary.sampled_at,
        window_seconds=summary.window_seconds,
        aggregates={name: Usage(*pair) for name, pair in summary.aggregates.items()},
        recent=recent,
        pods={uid: Usage(*pair) for uid, pair in summary.pods.items()},
    )


class LoadPoller:
    """Gives every node's load at first, then only what has changed."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, float]] = {}

    def poll(self) -> dict[str, NodeLoad]:
        # Comparing each row's revision costs a narrow scan, but unlike "newer than my last
        # poll" it cannot skip a transaction that began early and committed late.
        rows = NodeSummary.objects.values_list("node_name", "revision", "updated_at")
        current = {name: (revision, updated_at) for name, revision, updated_at in rows}
        changed = (name for name, version in current.items() if self._seen.get(name) != version)
        loads = {}
        while names := list(islice(changed, _NAMES_A_QUERY)):
            for summary in NodeSummary.objects.filter(pk__in=names).defer("hourly", "zones"):
                loads[summary.node_name] = load_of(summary)
        self._seen = current
        return loads
