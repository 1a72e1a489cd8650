"""The period that a report covers, from a request's `from` and `to`."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

from django.core.exceptions import ValidationError

from console.usage.models import DAY
from console.usage.report import HISTORY_SECONDS
from scheduling.policy.errors import shown

_DEFAULT_DAYS = 7
_END_OF_YEAR_9998 = 253370764800


def iso_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_period(query: Mapping[str, object], now: float) -> tuple[float, float]:
    """Return the start and the end, which is at most now. Raises ValidationError by field."""
    start, end = _parse_time(query, "from"), _parse_time(query, "to")
    end = now if end is None else min(end, now)
    if start is None:
        start = (-(-end // DAY) - _DEFAULT_DAYS) * DAY
    if start >= end:
        limit = "the present" if end == now else "to"
        raise ValidationError({"from": f"must be before {limit} ({iso_time(end)})"})
    if end - start > HISTORY_SECONDS:
        days = HISTORY_SECONDS // DAY
        raise ValidationError({"from": f"a report covers at most {days} days; start later"})
    return start, end


def _parse_time(query: Mapping[str, object], key: str) -> float | None:
    text = str(query.get(key) or "").strip()
    if not text:
        return None
    try:
        if re.fullmatch(r"\d+(\.\d+)?", text):
            seconds = float(text)
        else:
            # The plus sign of an offset arrives as a space if it was not escaped.
            moment = datetime.fromisoformat(re.sub(r"(:[\d.]+) (?=\d)", r"\1+", text.upper()))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if 0 <= seconds < _END_OF_YEAR_9998:
            return seconds
    except ValueError:
        pass
    problem = f"{shown(text)} is not a time; write 2026-03-01, 2026-03-01T12:00:00Z or Unix seconds"
    raise ValidationError({key: problem})
