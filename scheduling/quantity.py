"""Kubernetes quantities, parsed exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_PATTERN = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
_SUFFIXES = {
    **{f"{letter}i": Fraction(1024) ** (power + 1) for power, letter in enumerate("KMGTPE")},
    **{letter: Fraction(1000) ** (power + 1) for power, letter in enumerate("kMGTPE")},
    **{letter: Fraction(1000) ** -(power + 1) for power, letter in enumerate("mun")},
}
_MAX_LENGTH = 64
# Leaves room to add up a thousand such amounts in an int64 column.
_MAX_AMOUNT = 2**53


def parse_quantity(text: str | float) -> Fraction:
    """Return the exact value of a quantity such as "250m", "1.5Gi" or "1e3"."""
    spelled = str(text)
    match = _PATTERN.fullmatch(spelled) if len(spelled) <= _MAX_LENGTH else None
    if match is None:
        raise ValueError(
            f"{spelled[:_MAX_LENGTH]!r} is not a quantity; write it like 250m, 2 or 1.5Gi"
        )
    number, exponent, suffix = match.groups()
    return Fraction(number) * _SUFFIXES.get(suffix, 1) * Fraction(10) ** int(exponent or 0)


@lru_cache(maxsize=8192)
def parse_amount(resource: str, text: str | float) -> int:
    """Return millicores for "cpu" and whole units for any other resource, rounded up."""
    amount = math.ceil(parse_quantity(text) * (1000 if resource == "cpu" else 1))
    return min(amount, _MAX_AMOUNT)


def exact_quantity(resource: str, amount: int) -> str:
    """A quantity that `parse_amount` reads back exactly."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource.endswith(("memory", "storage")) or resource.startswith("hugepages-"):
        for suffix in ("Ti", "Gi", "Mi", "Ki", "T", "G", "M"):
            if amount and amount % _SUFFIXES[suffix] == 0:
                return f"{amount // _SUFFIXES[suffix]}{suffix}"
    return str(amount)
