"""Each task only moves rows toward what is wanted, so a lost or repeated one does no harm."""

import time

from console.agents import activity, desired, push
from console.background import enqueue, every
from console.batches import batches
from console.celery import app
from console.nodes.models import Node

_NODES_PER_QUERY = 200
_RETRY_WHILE_HEARD_SECONDS = 600


@app.task
def reconcile_configs(node_names: list[str] | None = None, heard_since: float = 0) -> None:
    """Plan these nodes, or all, and push what their agents lack."""
    nodes = Node.objects.values_list("name", flat=True)
    names = sorted(nodes if node_names is None else node_names)
    waiting: list[str] = []
    for batch in batches(names, _NODES_PER_QUERY):
        if node_names is not None:
            batch = list(nodes.filter(name__in=batch))
        desired.refresh_configs(batch)
        awaiting = push.awaiting_push().filter(node_name__in=batch, reported_at__gte=heard_since)
        waiting += awaiting.values_list("node_name", flat=True)
    # Pushes come last: neither they nor unreachable agents may hold up the planning.
    if len(names) <= push.PUSHES_AT_ONCE:
        push.push_configs(waiting)
    else:
        for group in batches(waiting, push.PUSHES_AT_ONCE):
            enqueue(push_configs, group)


@app.task
def push_configs(node_names: list[str]) -> None:
    push.push_configs(node_names)


@app.task
def sweep_configs() -> None:
    desired.forget_departed_nodes()
    reconcile_configs(heard_since=time.time() - _RETRY_WHILE_HEARD_SECONDS)


@app.task
def prune_activity() -> None:
    activity.prune_activity(time.time())


every(60, sweep_configs)
every(3600, prune_activity)
