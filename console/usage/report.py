"""Check a report and turn it into arrays. Nothing here touches the database."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from console.usage.models import DAY

Floats = NDArray[np.float64]

RESOURCES = ("cpu", "memory")
CLOCK_SKEW_SECONDS = 120
HISTORY_SECONDS = 400 * DAY
MAX_ZONES = 64
MAX_PODS = 2000
# A pod's sample is spread over every five minutes that it spans, so a few can fill much memory.
_MAX_POD_SECONDS = 1000 * DAY

# For each resource: the field of its samples, that of a zone's size, the largest believable
# value, and the factor that gives millicores or bytes.
_FIELDS = {
    "cpu": ("cpuCores", "cpuCapacityCores", 1e5, 1000.0),
    "memory": ("memoryBytes", "memoryCapacityBytes", 1e16, 1.0),
}
_SAMPLE_KEYS = ("cpuCores", "memoryBytes")
_ZONE_KEYS = (*_SAMPLE_KEYS, "cpuCapacityCores", "memoryCapacityBytes")
_REPORT_KEYS = ("start", "interval", *_SAMPLE_KEYS, "zones", "pods", "agent")
_SAMPLE_TYPES = {int, float, type(None)}
_ZONE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}")
_POD_UID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}")
_NODE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}")


class ReportError(ValueError):
    """A report that was refused whole."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem


def stream_name(resource: str, zone: str | None = None) -> str:
    """Name one series of a node or of one of its zones."""
    return resource if zone is None else f"{zone}/{resource}"


@dataclass(frozen=True, slots=True)
class Report:
    """Samples in millicores and bytes, with NaN for a missed one."""

    times: Floats
    interval_seconds: float
    streams: dict[str, Floats] = field(default_factory=dict)
    # By zone: millicores and bytes.
    zone_capacities: dict[str, list[float]] = field(default_factory=dict)
    # By UID, each of shape (resource, sample).
    pods: dict[str, Floats] = field(default_factory=dict)


def check_node_name(name: str) -> None:
    if not _NODE_NAME.fullmatch(name):
        raise ReportError("node", f"{_shown(name)} is not a Kubernetes node name")


def parse_report(body: object, now: float) -> Report | None:
    """Return the report's samples, or None if it holds only the agent's status."""
    if isinstance(body, dict) and body.keys() == {"agent"} and body["agent"] is not None:
        return None
    body = _object(body, "", _REPORT_KEYS, required=("start", "interval", *_SAMPLE_KEYS))
    start = _number(body["start"], "start", 0, 1e18)
    interval = _number(body["interval"], "interval", 1, DAY)
    count = len(body["cpuCores"]) if isinstance(body["cpuCores"], list) else 0
    _check_span(start, interval, count, now)
    report = Report(start + interval * np.arange(count, dtype=np.float64), interval)
    report.streams.update(zip(RESOURCES, _samples(body, "", count), strict=True))
    for name, raw in _members(body, "zones", _ZONE_NAME, MAX_ZONES).items():
        path = f"zones.{name}."
        zone = _object(raw, path, _ZONE_KEYS, required=_ZONE_KEYS)
        report.zone_capacities[name] = [
            _number(zone[key], path + key, 0, limit) * scale
            for _, key, limit, scale in _FIELDS.values()
        ]
        for resource, values in zip(RESOURCES, _samples(zone, path, count), strict=True):
            report.streams[stream_name(resource, name)] = values
    pods = _members(body, "pods", _POD_UID, MAX_PODS)
    if len(pods) * count * interval > _MAX_POD_SECONDS:
        raise ReportError("pods", "more than 1,000 pod-days of samples; split the report")
    for uid, raw in pods.items():
        pod = _object(raw, f"pods.{uid}.", _SAMPLE_KEYS, required=_SAMPLE_KEYS)
        report.pods[uid] = _samples(pod, f"pods.{uid}.", count)
    if not count and body.get("agent") is None:
        raise ReportError("cpuCores", "holds no samples; send at least one")
    return report if count else None


def _check_span(start: float, interval: float, count: int, now: float) -> None:
    if count * interval > DAY:
        raise ReportError(
            "cpuCores",
            f"{count} samples at {interval:g} s are more than a day; split the report",
        )
    ahead = start + max(count - 1, 0) * interval - now
    if ahead > CLOCK_SKEW_SECONDS:
        raise ReportError(
            "start",
            f"the last sample is {ahead:.0f} s in the future and at most {CLOCK_SKEW_SECONDS} s "
            "is allowed; give Unix seconds, and check the node's clock",
        )
    if start < now - HISTORY_SECONDS:
        raise ReportError(
            "start",
            f"{start:.0f} is older than the {HISTORY_SECONDS // DAY} days that are kept; "
            "give Unix seconds, and check the node's clock",
        )


def _shown(value: object) -> str:
    text = ascii(value)
    return text if len(text) <= 40 else text[:37] + "..."


def _object(
    value: object, path: str, known: tuple[str, ...], required: tuple[str, ...]
) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ReportError(path.rstrip(".") or "report", f"must be an object, not {_shown(value)}")
    for key in value:
        if key not in known:
            raise ReportError(
                path + _shown(key).strip("'"), f"unknown field; the fields are {', '.join(known)}"
            )
    for key in required:
        if key not in value:
            raise ReportError(path + key, "is required")
    return value


def _members(body: dict[str, Any], key: str, name: re.Pattern[str], limit: int) -> dict[str, Any]:
    members = body.get(key)
    if members is None:
        return {}
    if not isinstance(members, dict):
        raise ReportError(key, f"must be an object, not {_shown(members)}")
    if len(members) > limit:
        raise ReportError(key, f"has {len(members)} entries; the limit is {limit}")
    for member in members:
        if not isinstance(member, str) or not name.fullmatch(member):
            raise ReportError(key, f"the key {_shown(member)} must match {name.pattern}")
    return members


def _number(value: object, path: str, lowest: float, highest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ReportError(path, f"must be a number, not {_shown(value)}")
    if value != value:
        raise ReportError(path, "must be a number, not NaN")
    if not lowest <= value <= highest:
        fault = "negative" if value < 0 else "out of range"
        raise ReportError(path, f"{_shown(value)} is {fault}; give {lowest:g} to {highest:g}")
    return float(value)


def _samples(holder: dict[str, Any], path: str, count: int) -> Floats:
    rows = []
    for key, _, limit, scale in _FIELDS.values():
        raw = holder[key]
        if not isinstance(raw, list):
            raise ReportError(path + key, f"must be a list of numbers, not {_shown(raw)}")
        if len(raw) != count:
            raise ReportError(
                path + key,
                f"has {len(raw)} samples and the node's cpuCores has {count}; "
                "send null for a missed sample",
            )
        rows.append(_series(raw, path + key, limit) * scale)
    return np.array(rows)


def _series(raw: list[Any], path: str, limit: float) -> Floats:
    if set(map(type, raw)) <= _SAMPLE_TYPES:
        try:
            values = np.array(raw, np.float64)
        except OverflowError:
            pass
        else:
            if np.count_nonzero((values >= 0) & (values <= limit)) == len(raw) - raw.count(None):
                return values
    # The slow way names the first bad sample.
    for index, value in enumerate(raw):
        if value is not None:
            try:
                _number(value, path, 0, limit)
            except ReportError as error:
                raise ReportError(path, f"sample {index}: {error.problem}") from None
    return np.array(raw, np.float64)
