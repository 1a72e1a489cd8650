"""The nodes and NUMA zones with the worst p99 of the last day, and the tenants on them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from django.db.models import Count, Q

from console.decisions.models import Pod
from console.nodes.models import Node
from console.policies.store import current_policies
from console.ui.lists import FilterForm, choice_field
from console.usage.buckets import Samples, window_grid
from console.usage.models import DAY, NodeState, NodeSummary
from console.usage.report import RESOURCES
from console.usage.summaries import day_p99

_SHOWN = 10
# A stored figure lags by up to five minutes, or more on a silent node, so the leaders are
# measured again.
_MEASURED_AGAIN = 25


class HotSpotFilters(FilterForm):
    resource = choice_field("Resource", {"cpu": "CPU", "memory": "Memory"})


class _Spot(NamedTuple):
    percent: float
    node: str
    # "" for the whole node.
    zone: str


def hot_spots(resource: str, now: float) -> dict[str, Any]:
    """As REST gives it. Percent of a node's allocatable, or of a zone's capacity."""
    column, (since, _) = RESOURCES.index(resource), window_grid(DAY, now)
    unit = ("milli", "bytes")[column]
    allocatable = dict(Node.objects.values_list("name", f"{resource}_allocatable_{unit}"))
    summaries = NodeSummary.objects.filter(sampled_at__gte=since)
    sizes, p99s = {}, {}
    for name, zones, stored in summaries.values_list("node_name", "zones", "day_p99"):
        if name in allocatable:
            capacities = {key: zone[f"{resource}_capacity_{unit}"] for key, zone in zones.items()}
            sizes[name], p99s[name] = {"": allocatable[name]} | capacities, stored

    def ranked(names: Collection[str], are_zones: bool) -> list[_Spot]:
        spots = (s for name in names for s in _spots(name, sizes[name], p99s[name], column))
        wanted = (spot for spot in spots if bool(spot.zone) == are_zones)
        return sorted(wanted, key=lambda spot: (-spot.percent, spot.node, spot.zone))

    leaders = {s.node for kind in (False, True) for s in ranked(sizes, kind)[:_MEASURED_AGAIN]}
    unranked = [
        name for name, stored in p99s.items() if stored.get("", (None, None))[column] is None
    ]
    leaders.update(unranked[:_MEASURED_AGAIN])
    for name, tail in NodeState.objects.filter(pk__in=leaders).values_list("node_name", "tail"):
        p99s[name] = day_p99(name, Samples.from_bytes(tail), filter(None, sizes[name]), now)
    nodes, zones = ranked(sizes, False), ranked(sizes, True)[:_SHOWN]
    tenants = _tenants_on({spot.node for spot in (*nodes[:_SHOWN], *zones)}, since)

    def spelled(spot: _Spot) -> dict[str, Any]:
        return {
            "node": spot.node,
            "zone": spot.zone or None,
            "p99": round(spot.percent, 3),
            "tenants": [{"tenant": t, "pods": n} for t, n in tenants[spot.node].most_common()],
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
) -> Iterator[_Spot]:
    for zone, pair in p99s.items():
        if (amount := pair[column]) is not None and sizes.get(zone):
            yield _Spot(100 * amount / sizes[zone], name, zone)


def _tenants_on(node_names: Collection[str], since: float) -> dict[str, Counter[str | None]]:
    """How many pods of each tenant ran there; None stands for those of no tenant."""
    owners = {name: each.name for each in current_policies().tenants for name in each.namespaces}
    pods = Pod.objects.filter(Q(ended_at=None) | Q(ended_at__gt=since), node_name__in=node_names)
    counts = pods.values_list("node_name", "namespace").annotate(Count("pk")).order_by("namespace")
    found: dict[str, Counter[str | None]] = defaultdict(Counter)
    for node_name, namespace, count in counts:
        found[node_name][owners.get(namespace)] += count
    return found
