"""Keep each node's summary true to its samples and to the window of its threshold."""

from collections.abc import Collection, Iterable

from django.db import transaction

from console.nodes.models import Node
from console.policies.store import current_policies
from console.usage.buckets import (
    FLUSH_SECONDS,
    Histograms,
    Samples,
    add_to_buckets,
    merge,
    read_buckets,
    read_merged,
    snap,
    window_grid,
)
from console.usage.models import DAY, HEAT_MAP_HOURS, HOUR, NodeState, NodeSummary
from console.usage.packing import pack_histograms, unpack_histograms
from console.usage.report import RESOURCES, stream_name
from console.usage.service_load import SERVICE_STREAMS
from console.usage.trends import add_moments, trend_of
from scheduling.histogram import Histogram

# A silent node's window still slides; its summary follows at this pace.
_SLIDE_SECONDS = 60


def lock_node(node_name: str) -> tuple[NodeState, NodeSummary]:
    """Lock a node's usage until the current transaction ends."""
    state, _ = NodeState.objects.select_for_update().get_or_create(node_name=node_name)
    try:
        return state, NodeSummary.objects.get(pk=node_name)
    except NodeSummary.DoesNotExist:
        return state, NodeSummary(node_name=node_name)


def save_node(
    state: NodeState, summary: NodeSummary, tail: Samples, window_seconds: float, now: float
) -> None:
    """Move closed samples into buckets, recompute the summary, and write both rows."""
    open_since = snap(now, FLUSH_SECONDS)
    hours: dict[int, Histograms] = {}
    if (closed := tail.before(open_since)).streams:
        hours = add_to_buckets(state.node_name, closed, now)
        tail = tail.since(open_since)
        state.flush_count += 1
        state.moments = add_moments(state.moments, closed)
    state.tail = tail.to_bytes()

    summary.window_seconds = window_seconds
    since, step_seconds = window_grid(summary.window_seconds, now)
    hour = snap(now, HOUR)
    # The caches are the bulk of the row, so they are written only when they change.
    fields = ["tail", "flush_count", "cpu_sampled_at", "memory_sampled_at"]
    if state.cache_key != (cache_key := f"{since} {hour} {state.flush_count}"):
        state.cache_key = cache_key
        state.cached_window = pack_histograms(read_merged(state.node_name, step_seconds, since))
        this_hour = hours.get(hour) or read_buckets(state.node_name, HOUR, hour).get(hour, {})
        state.cached_hour = pack_histograms({r: this_hour[r] for r in RESOURCES if r in this_hour})
        fields += ["cache_key", "cached_window", "cached_hour", "moments"]
        summary.day_p99 = day_p99(state.node_name, tail, summary.zones, now)
    state.save(update_fields=fields)

    in_window = tail.since(since).histograms()
    _set_window_figures(summary, merge([unpack_histograms(state.cached_window), in_window]))
    own_tail = Samples({r: tail.streams[r] for r in RESOURCES if r in tail.streams})
    hours[hour] = merge(
        [unpack_histograms(state.cached_hour), own_tail.bucketed(HOUR).get(hour, {})]
    )
    _set_hourly(summary, hours, hour)
    summary.trend = trend_of(state, tail)
    # If one resource cannot be read any more, the node must go stale rather than look fresh.
    known = [time for time in (state.cpu_sampled_at, state.memory_sampled_at) if time is not None]
    if known:
        summary.sampled_at = min(known)
        summary.updated_at = now
        summary.revision += 1
        summary.save(force_insert=summary.revision == 1)


def day_p99(
    node_name: str, tail: Samples, zones: Iterable[str], now: float
) -> dict[str, list[float | None]]:
    """The p99 of CPU and memory over the last day, by zone; "" is the whole node."""
    since, step_seconds = window_grid(DAY, now)
    day = merge([read_merged(node_name, step_seconds, since), tail.since(since).histograms()])
    return {"": _p99s(day)} | {zone: _p99s(day, zone) for zone in zones}


def reconcile_summaries(now: float, node_names: Collection[str] | None = None) -> int:
    """Recompute summaries whose window has changed, or slid on with no report; count them."""
    nodes, summaries = Node.objects.all(), NodeSummary.objects.all()
    if node_names is not None:
        nodes, summaries = nodes.filter(pk__in=node_names), summaries.filter(pk__in=node_names)
    policies, labels = current_policies(), dict(nodes.values_list("name", "labels"))
    rows = summaries.values_list(
        "node_name", "window_seconds", "updated_at", "cpu_p99_milli", "memory_p99_bytes"
    )
    outdated = [
        name
        for name, window_seconds, updated_at, *figures in rows
        if window_seconds != policies.threshold_for(labels.get(name, {})).window_seconds
        or (figures != [None, None] and _has_slid(window_seconds, updated_at, now))
    ]
    for name in outdated:
        with transaction.atomic():
            state, summary = lock_node(name)
            window_seconds = current_policies().threshold_for(node_labels(name)).window_seconds
            tail = Samples.from_bytes(state.tail)
            save_node(state, summary, tail, window_seconds, max(now, summary.updated_at))
    return len(outdated)


def _has_slid(window_seconds: float, updated_at: float, now: float) -> bool:
    is_silent = now - updated_at > _SLIDE_SECONDS
    return is_silent and window_grid(window_seconds, updated_at) != window_grid(window_seconds, now)


def node_labels(node_name: str) -> dict[str, str]:
    return Node.objects.filter(pk=node_name).values_list("labels", flat=True).first() or {}


def _p99s(histograms: Histograms, zone: str | None = None) -> list[float | None]:
    found = [histograms.get(stream_name(resource, zone)) for resource in RESOURCES]
    return [round(histogram.percentiles([99])[0], 1) if histogram else None for histogram in found]


def _aggregates(cpu_and_memory: Iterable[Histogram]) -> dict[str, list[float]]:
    cpu, memory = (histogram.aggregates() for histogram in cpu_and_memory)
    return {name: [round(cpu[name], 1), round(memory[name], 1)] for name in cpu}


def _set_window_figures(summary: NodeSummary, window: Histograms) -> None:
    summary.cpu_p99_milli, summary.memory_p99_bytes = _p99s(window)
    summary.aggregates = summary.service_aggregates = {}
    if all(resource in window for resource in RESOURCES):
        summary.aggregates = _aggregates(window[resource] for resource in RESOURCES)
        if any(stream in window for stream in SERVICE_STREAMS.values()):
            summary.service_aggregates = _aggregates(
                window.get(service, window[whole]) for whole, service in SERVICE_STREAMS.items()
            )
    for name, zone in summary.zones.items():
        zone["cpu_p99_milli"], zone["memory_p99_bytes"] = _p99s(window, name)


def _set_hourly(summary: NodeSummary, changed: dict[int, Histograms], hour: int) -> None:
    oldest = hour // HOUR - HEAT_MAP_HOURS
    hourly = summary.hourly | {str(start // HOUR): _p99s(h) for start, h in changed.items() if h}
    summary.hourly = {key: p99s for key, p99s in hourly.items() if int(key) > oldest}
