"""Filters that spell figures and times one way on every page. Unknown is a dash, never zero."""

import time
from datetime import UTC, datetime

from django import template
from django.utils.html import format_html

from scheduling.policy import format_duration

register = template.Library()

_UNKNOWN = "\N{EM DASH}"
_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_AGE_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def _trimmed(value: float, places: int) -> str:
    return f"{value:,.{places}f}".rstrip("0").rstrip(".")


def _as_utc(when: object) -> datetime | None:
    if isinstance(when, datetime):
        return when.astimezone(UTC)
    return datetime.fromtimestamp(when, UTC) if isinstance(when, int | float) and when else None


@register.filter
def number(value: object, places: int = 0) -> str:
    return f"{value:,.{places}f}" if isinstance(value, int | float) else _UNKNOWN


@register.filter
def percent(value: object) -> str:
    return f"{_trimmed(value, 1)}%" if isinstance(value, int | float) else _UNKNOWN


@register.filter
def cores(milli: object) -> str:
    if not isinstance(milli, int | float):
        return _UNKNOWN
    return _trimmed(milli / 1000, 3 if milli < 1000 else 1 if milli >= 10_000 else 2)


@register.filter
def size(size_bytes: object) -> str:
    if not isinstance(size_bytes, int | float):
        return _UNKNOWN
    power = sum(size_bytes >= 1024**step for step in range(1, len(_SIZE_UNITS)))
    return f"{_trimmed(size_bytes / 1024**power, 1)} {_SIZE_UNITS[power]}"


@register.filter
def duration(seconds: object) -> str:
    return format_duration(seconds) if isinstance(seconds, int | float) else _UNKNOWN


@register.filter
def moment(when: object) -> str:
    utc = _as_utc(when)
    return f"{utc:%Y-%m-%d %H:%M:%S} UTC" if utc else _UNKNOWN


@register.filter
def ago(when: object) -> str:
    utc = _as_utc(when)
    if utc is None:
        return _UNKNOWN
    age_seconds = time.time() - utc.timestamp()
    text = next(
        (
            f"{age_seconds // each:.0f} {unit} ago"
            for unit, each in _AGE_UNITS
            if age_seconds >= each
        ),
        "just now",
    )
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', utc.isoformat(), moment(utc), text
    )


@register.filter
def pairs(mapping: dict[str, str]) -> list[tuple[str, str]]:
    """Sorted items. In a template, `labels.items` would find a label named "items" first."""
    return sorted(mapping.items())
