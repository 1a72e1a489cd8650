"""The nodes and NUMA zones with the worst p99 of the last day, and the tenants on them."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import chain
from typing import Any

from django.db.models import Count, Q, TextField
from django.db.models.functions import Cast
from msgspec.json import decode

from console.decisions.models import Pod
from console.nodes.models import Node
from console.policies.store import current_policies
from console.ui.later import MOST_NODES_AT_ONCE
from console.ui.lists import FilterForm, choice_field
from console.usage.buckets import FLUSH_SECONDS, Samples, window_grid
from console.usage.models import DAY, NodeState, NodeSummary
from console.usage.report import RESOURCES
from console.usage.summaries import day_p99

_SHOWN = 10
# A stored figure lags by up to five minutes, or more on a silent node, so the leaders are
# measured again; in a large cluster, only the silent ones.
_MEASURED_AGAIN = 25


class HotSpotFilters(FilterForm):
    resource = choice_field("Resource", {"cpu": "CPU", "memory": "Memory"})


# Minus its percent, so that the worst sorts first; its node; and its zone, or "" for the node.
_Spot = tuple[float, str, str]


def hot_spots(resource: str, now: float) -> dict[str, Any]:
    """As REST gives it. Percent of a node's allocatable, or of a zone's capacity."""
    column, (since, _) = RESOURCES.index(resource), window_grid(DAY, now)
    unit = ("milli", "bytes")[column]
    allocatable = dict(Node.objects.values_list("name", f"{resource}_allocatable_{unit}"))
    summaries = NodeSummary.objects.filter(sampled_at__gte=since)
    is_small = len(allocatable) <= MOST_NODES_AT_ONCE
    # Django's decoding of the two columns would take longer than all the rest.
    texts = (Cast(name, TextField()) for name in ("zones", "day_p99"))
    sizes, spots, lagging, size_key = {}, {}, set(), f"{resource}_capacity_{unit}"
    for name, sampled_at, zones_text, p99_text in summaries.values_list("pk", "sampled_at", *texts):
        if name in allocatable:
            sizes[name] = {key: zone[size_key] for key, zone in decode(zones_text).items()}
            sizes[name][""] = allocatable[name]
            spots[name] = _spots(name, sizes[name], decode(p99_text), column)
            if is_small or now - sampled_at > FLUSH_SECONDS:
                lagging.add(name)

    nodes, zones = _ranked(spots)
    leaders = {name for _, name, _ in (*nodes[:_MEASURED_AGAIN], *zones[:_MEASURED_AGAIN])}
    unranked = sorted(spots.keys() - {name for _, name, _ in nodes})
    if again := (leaders & lagging) | set(unranked[:_MEASURED_AGAIN]):
        for name, tail in NodeState.objects.filter(pk__in=again).values_list("node_name", "tail"):
            p99s = day_p99(name, Samples.from_bytes(tail), filter(None, sizes[name]), now)
            spots[name] = _spots(name, sizes[name], p99s, column)
        nodes, zones = _ranked(spots)
    zones = zones[:_SHOWN]
    tenants = _tenants_on({name for _, name, _ in (*nodes[:_SHOWN], *zones)}, since)

    def spelled(spot: _Spot) -> dict[str, Any]:
        negative_percent, node, zone = spot
        return {
            "node": node,
            "zone": zone or None,
            "p99": round(-negative_percent, 3),
            "tenants": [{"tenant": t, "pods": n} for t, n in tenants[node].most_common()],
        }

    return {
        "resource": resource,
        "from": since,
        "to": now,
        "nodes": [spelled(spot) for spot in nodes[:_SHOWN]],
        "zones": [spelled(spot) for spot in zones],
        "nodesWithoutSamples": len(allocatable) - len(nodes),
    }


def _spots(
    name: str, sizes: dict[str, float], p99s: dict[str, list[float | None]], column: int
) -> list[_Spot]:
    return [
        (-100 * amount / sizes[zone], name, zone)
        for zone, pair in p99s.items()
        if (amount := pair[column]) is not None and sizes.get(zone)
    ]


def _ranked(spots: dict[str, list[_Spot]]) -> tuple[list[_Spot], list[_Spot]]:
    """All nodes, and the leading zones."""
    everything = list(chain.from_iterable(spots.values()))
    zones = heapq.nsmallest(_MEASURED_AGAIN, (spot for spot in everything if spot[2]))
    return sorted(spot for spot in everything if not spot[2]), zones


def _tenants_on(node_names: Collection[str], since: float) -> dict[str, Counter[str | None]]:
    """How many pods of each tenant ran there; None stands for those of no tenant."""
    owners = {name: each.name for each in current_policies().tenants for name in each.namespaces}
    pods = Pod.objects.filter(Q(ended_at=None) | Q(ended_at__gt=since), node_name__in=node_names)
    counts = pods.values_list("node_name", "namespace").annotate(Count("pk")).order_by("namespace")
    found: dict[str, Counter[str | None]] = defaultdict(Counter)
    for node_name, namespace, count in counts:
        found[node_name][owners.get(namespace)] += count
    return found
