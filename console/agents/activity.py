"""Stores the `activity` part of reports, and reads it back."""

from collections import defaultdict
from typing import Annotated, Any

import msgspec
from django.db.models import QuerySet

from console.agents.models import ActivityHour, NodeConfig, Throttle
from console.prepared import read, upsert

KEPT_SECONDS = 7 * 86_400
POINT_SECONDS = 30
SERIES = (
    "allowanceCores",
    "batchCores",
    "pressurePercent",
    "batchThrottledPercent",
    "serviceThrottledPercent",
)
_HOUR_SECONDS = 3600
_CLOCK_LEAD_SECONDS = 300
_MOST_STEPS = 360
_SILENT_AFTER_SECONDS = 600

_Figure = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_Time = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[a-z]{1,32}\Z")]


class Point(msgspec.Struct, array_like=True):
    time: _Time
    allowance_cores: _Figure | None
    batch_cores: _Figure | None
    pressure_percent: _Figure | None
    batch_throttled_percent: _Figure | None
    service_throttled_percent: _Figure | None


class _Throttle(msgspec.Struct, rename="camel"):
    started_at: _Time
    until: _Time
    ongoing: bool
    cause: _Word
    control: _Word
    node_cores: _Figure
    service_cores: _Figure
    batch_cores: _Figure
    allowance_cores: _Figure
    lowest_allowance_cores: _Figure
    pressure_percent: _Figure | None = None
    last_allowance_cores: _Figure | None = None
    last_batch_cores: _Figure | None = None


class ActivityPart(msgspec.Struct):
    points: Annotated[list[Point], msgspec.Meta(max_length=3000)] = []
    throttles: Annotated[list[_Throttle], msgspec.Meta(max_length=100)] = []


def record_activity(node_name: str, part: ActivityPart | None, now: float) -> None:
    """Agents repeat what is recent, so only what is new is written."""
    if part is not None:
        oldest, newest = now - KEPT_SECONDS, now + _CLOCK_LEAD_SECONDS
        _record_points(node_name, [each for each in part.points if oldest <= each.time <= newest])
        throttles = [each for each in part.throttles if oldest <= each.until <= newest]
        _record_throttles(node_name, throttles)


def prune_activity(now: float) -> None:
    ActivityHour.objects.filter(start__lt=now - KEPT_SECONDS - _HOUR_SECONDS).delete()
    Throttle.objects.filter(until__lt=now - KEPT_SECONDS).delete()


def activity_series(node_name: str, window_seconds: float, now: float) -> list[dict[str, Any]]:
    """Means over even steps, with None where the agent gave no figure."""
    step = POINT_SECONDS * int(-(-window_seconds // (POINT_SECONDS * _MOST_STEPS)))
    since = int(now - window_seconds) // step * step
    hours = ActivityHour.objects.filter(node_name=node_name, start__gt=since - _HOUR_SECONDS)
    steps = defaultdict(list)
    for points in hours.values_list("points", flat=True):
        for at, *figures in points:
            steps[at // step * step].append(figures)
    return [
        {"time": start}
        | {name: _mean([row[column] for row in steps[start]]) for column, name in enumerate(SERIES)}
        for start in range(since, int(now) + 1, step)
    ]


def throttles_of(node_name: str) -> QuerySet[Throttle]:
    return Throttle.objects.filter(node_name=node_name).order_by("-started_at")


def throttle_json(throttle: Throttle, now: float) -> dict[str, Any]:
    state = "ended"
    if throttle.ongoing:
        state = "ongoing" if now - throttle.until < _SILENT_AFTER_SECONDS else "unknown"
    times = {"startedAt": throttle.started_at, "until": throttle.until}
    return times | {"state": state} | dict(throttle.figures)


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(sum(known) / len(known), 3) if known else None


def _record_points(node_name: str, points: list[Point]) -> None:
    hours: dict[int, dict[int, list[float | None]]] = defaultdict(dict)
    for point in points:
        at = int(point.time) // POINT_SECONDS * POINT_SECONDS
        hours[at - at % _HOUR_SECONDS][at] = [at, *msgspec.structs.astuple(point)[1:]]
    if not hours:
        return
    where = "node_name = %s AND start BETWEEN %s AND %s"
    rows = read(ActivityHour, where, node_name, min(hours), max(hours))
    stored = {row.start: row.points for row in rows}
    changed = []
    for start, reported in hours.items():
        known = {point[0]: point for point in stored.get(start, ())}
        if reported.keys() - known.keys():
            merged = [point for _, point in sorted((reported | known).items())]
            changed.append({"node_name": node_name, "start": start, "points": merged})
    upsert(ActivityHour, ("node_name", "start"), changed)


def _threshold_of(node_name: str) -> dict[str, Any]:
    """The Threshold that the agent suppresses by, which a spell keeps from its start."""
    held = NodeConfig.objects.filter(pk=node_name).values_list("applied_policies", flat=True)
    for each in held.first() or ():
        if each["kind"] == "Threshold":
            return {"threshold": each["name"], "thresholdRevision": each["revision"]}
    return {}


def _record_throttles(node_name: str, throttles: list[_Throttle]) -> None:
    reported = {each.started_at: each for each in throttles}
    where = "node_name = %s AND (ongoing OR started_at >= %s)"
    known = read(Throttle, where, node_name, min(reported, default=1e11))
    stored = {row.started_at: row for row in known if row.ongoing or row.started_at in reported}
    # An agent that no longer knows a spell has been stopped since, which ended it.
    if forgotten := stored.keys() - reported.keys():
        throttles_of(node_name).filter(started_at__in=forgotten).update(ongoing=False)
    changed = []
    for started_at, throttle in reported.items():
        row = stored.get(started_at)
        if row is None or (row.until, row.ongoing) != (throttle.until, throttle.ongoing):
            figures = (row.figures if row else _threshold_of(node_name)) | msgspec.to_builtins(
                throttle
            )
            del figures["startedAt"]
            state = {"until": figures.pop("until"), "ongoing": figures.pop("ongoing")}
            changed.append(
                {"node_name": node_name, "started_at": started_at, "figures": figures, **state}
            )
    upsert(Throttle, ("node_name", "started_at"), changed)
