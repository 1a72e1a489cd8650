"""The kernel's list text for CPUs and memory nodes, such as `0-3,8`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from nodeagent.readings import read_text

_MAX_ID = 8191
_MAX_LENGTH = 8192
_RANGE = re.compile(r"(\d{1,4})(?:-(\d{1,4}))?", re.ASCII)


@lru_cache(maxsize=64)
def parse_cpu_list(text: str) -> frozenset[int]:
    ids: set[int] = set()
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"the list is over {_MAX_LENGTH} characters")
    for part in text.strip().split(",") if text.strip() else ():
        match = _RANGE.fullmatch(part)
        if not match or not int(match[1]) <= (last := int(match[2] or match[1])) <= _MAX_ID:
            raise ValueError(f"{text[:80]!r} is not a list like 0-3,8, with ids up to {_MAX_ID}")
        ids.update(range(int(match[1]), last + 1))
    return frozenset(ids)


def read_cpu_list(path: str) -> frozenset[int]:
    """Empty if the file cannot be read, or holds no list."""
    try:
        return parse_cpu_list(read_text(path) or "")
    except ValueError:
        return frozenset()


def format_cpu_list(ids: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for each in sorted(ids):
        if runs and runs[-1][1] == each - 1:
            runs[-1][1] = each
        else:
            runs.append([each, each])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
