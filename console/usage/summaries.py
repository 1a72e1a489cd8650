"""Keep each node's summary true to its samples and to the window of its threshold."""

from collections.abc import Collection, Iterable

import msgspec
from django.db import transaction

from console.policies.store import current_policies
from console.prepared import Writes, one_of, read, run
from console.usage import window_cache
from console.usage.buckets import (
    Histograms,
    Samples,
    add_to_buckets,
    merge,
    merge_packed,
    open_since,
    read_merged,
    snap,
    window_grid,
)
from console.usage.models import DAY, HEAT_MAP_HOURS, HOUR, NodeState, NodeSummary
from console.usage.packing import pack_histograms
from console.usage.report import CLOCK_SKEW_SECONDS, RESOURCES, stream_name
from console.usage.service_load import SERVICE_STREAMS
from console.usage.trends import add_moments, trend_of
from scheduling.histogram import Histogram

# A silent node's window still slides; its summary follows at this pace.
_SLIDE_SECONDS = 60
_LATE_SECONDS = 60
_OF_NODE = "node_name = %s"
# Every save makes these anew, but for `pods`, which only a report does.
_UNREAD = ("aggregates", "service_aggregates", "trend", "pods")
_SELDOM_CHANGED = ("hourly", "day_p99")
_SUMMARY_FIELDS = [field.attname for field in NodeSummary._meta.fields]
_WINDOWS = """SELECT node_name, window_seconds, summary.updated_at, CAST(labels AS TEXT),
    cpu_p99_milli IS NOT NULL OR memory_p99_bytes IS NOT NULL
FROM usage_nodesummary AS summary LEFT JOIN nodes_node ON name = node_name"""


def lock_node(node_name: str) -> tuple[NodeState, NodeSummary]:
    """Lock a node's usage until the current transaction ends."""
    states = read(NodeState, _OF_NODE, node_name, for_update=True) or [
        NodeState.objects.select_for_update().get_or_create(node_name=node_name)[0]
    ]
    summaries = read(NodeSummary, _OF_NODE, node_name, without=_UNREAD)
    return states[0], summaries[0] if summaries else NodeSummary(node_name=node_name)


def save_node(
    state: NodeState,
    summary: NodeSummary,
    tail: Samples,
    now: float,
    writes: Writes,
    *state_fields: str,
) -> None:
    """Move closed samples into buckets, recompute the summary, and write both rows.

    They are sent together with `writes`. `state_fields` are those that the caller has changed.
    """
    name, before = state.node_name, {key: getattr(summary, key) for key in _SELDOM_CHANGED}
    hours: dict[int, Histograms] = {}
    # The rest is the bulk of the row, so it is written only when it changes.
    fields = [*state_fields, "cpu_sampled_at", "memory_sampled_at"]
    # A report that is a little late leaves the flush to the next, or both would make one.
    reached = min(now, max((state.cpu_sampled_at or 0) + 1, now - _LATE_SECONDS))
    if is_flushed := tail.oldest < (first_open := open_since(name, reached)):
        closed, tail = tail.before(first_open), tail.since(first_open)
        hours = add_to_buckets(name, closed, now)
        state.flush_count += 1
        state.moments = add_moments(state.moments, closed)
        fields += ["tail", "flush_count", "moments"]
    state.tail = tail.to_bytes()
    if window_cache.renew(state, summary.window_seconds, now, hours):
        fields += window_cache.FIELDS
    if is_flushed or not summary.day_p99:
        summary.day_p99 = day_p99(name, tail, summary.zones, now)
    writes.update(NodeState, {key: getattr(state, key) for key in fields}, _OF_NODE, name)

    since, hour = window_grid(summary.window_seconds, now)[0], snap(now, HOUR)
    in_window = tail.since(since).histograms()
    _set_window_figures(
        summary,
        merge_packed([*window_cache.window_parts(state, since), pack_histograms(in_window)]),
    )
    is_all_in_both = max(since, hour) <= tail.oldest and now + CLOCK_SKEW_SECONDS < hour + HOUR
    in_hour = in_window if is_all_in_both else tail.bucketed(HOUR).get(hour, {})
    own = {resource: in_hour[resource] for resource in RESOURCES if resource in in_hour}
    hours[hour] = merge([window_cache.hour_part(state, hour), own])
    _set_hourly(summary, hours, hour)
    summary.trend = trend_of(state, tail)
    # If one resource cannot be read any more, the node must go stale rather than look fresh.
    known = [time for time in (state.cpu_sampled_at, state.memory_sampled_at) if time is not None]
    if known:
        summary.sampled_at = min(known)
        summary.updated_at = now
        summary.revision += 1
        loaded = vars(summary)
        values = {key: loaded[key] for key in _SUMMARY_FIELDS if key in loaded}
        if summary.revision == 1:
            writes.upsert(NodeSummary, (), [values])
        else:
            changed = {k: v for k, v in values.items() if k not in before or before[k] != v}
            writes.update(NodeSummary, changed, _OF_NODE, name)
    writes.send()


def day_p99(
    node_name: str, tail: Samples, zones: Iterable[str], now: float
) -> dict[str, list[float | None]]:
    """The p99 of CPU and memory over the last day, by zone; "" is the whole node."""
    since, step_seconds = window_grid(DAY, now)
    day = merge([read_merged(node_name, step_seconds, since), tail.since(since).histograms()])
    return {"": _p99s(day)} | {zone: _p99s(day, zone) for zone in zones}


def reconcile_summaries(now: float, node_names: Collection[str] | None = None) -> int:
    """Recompute summaries whose window has changed, or slid on with no report; count them."""
    sql, parameters = _WINDOWS, []
    if node_names is not None:
        condition, parameter = one_of("node_name", node_names)
        sql, parameters = f"{sql} WHERE {condition}", [parameter]
    policies = current_policies()

    def is_outdated(window_seconds: float, updated_at: float, labels: str, has_load: bool) -> bool:
        threshold = policies.threshold_for(msgspec.json.decode(labels or "{}"))
        return window_seconds != threshold.window_seconds or (
            has_load and _has_slid(window_seconds, updated_at, now)
        )

    rows = [row for row in run(sql, parameters) if is_outdated(*row[1:])]
    # The newest first: the others' next reports, which do the same, come sooner.
    rows.sort(key=lambda row: -row[2])
    for name, *_ in rows:
        policies = current_policies()
        if any(is_outdated(*row[1:]) for row in run(f"{_WINDOWS} WHERE {_OF_NODE}", [name])):
            _recompute(name, now)
    return len(rows)


@transaction.atomic
def _recompute(node_name: str, now: float) -> None:
    state, summary = lock_node(node_name)
    summary.window_seconds = current_policies().threshold_for(node_labels(node_name)).window_seconds
    state.judged_from = ""
    tail = Samples.from_bytes(state.tail)
    save_node(state, summary, tail, max(now, summary.updated_at), Writes(), "judged_from")


def _has_slid(window_seconds: float, updated_at: float, now: float) -> bool:
    is_silent = now - updated_at > _SLIDE_SECONDS
    return is_silent and window_grid(window_seconds, updated_at) != window_grid(window_seconds, now)


def node_labels(node_name: str) -> dict[str, str]:
    rows = run("SELECT CAST(labels AS TEXT) FROM nodes_node WHERE name = %s", [node_name])
    return msgspec.json.decode(rows[0][0], type=dict[str, str]) if rows else {}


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
