"""Remember which seconds a node has reported, so that each counts once."""

import struct
import zlib
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from console.prepared import Writes, run
from console.usage.models import DAY, LedgerDay
from console.usage.packing import compress, pack, unpack

Mask = NDArray[np.bool_]

_READ = "SELECT start, runs FROM usage_ledgerday WHERE node_name = %s AND start BETWEEN %s AND %s"
_RUN = struct.Struct("<i")


def reported_seconds(node_name: str, since: int) -> Callable[[str], NDArray[np.float64]]:
    """Return a look-up of the seconds from `since` on at which a series has a sample, in order."""
    rows = LedgerDay.objects.filter(node_name=node_name, start__gt=since - DAY).order_by("start")
    days = [(row.start, unpack(zlib.decompress(row.runs))) for row in rows]

    def seconds_of(series: str) -> NDArray[np.float64]:
        found = [np.zeros(0)]
        for start, day in days:
            runs = np.frombuffer(day.get(series, b""), "<i4")
            found.append(start + (np.arange(len(runs)) % 2 == 1).repeat(runs).nonzero()[0])
        seconds = np.concatenate(found)
        return seconds[seconds >= since]

    return seconds_of


class Ledger:
    """The seconds `first` up to `end` of one node. Use it while holding the node's lock.

    A series' day is stored as the lengths of its alternating unreported and reported runs.
    """

    def __init__(self, node_name: str, first: int, end: int) -> None:
        self._node_name = node_name
        self._first, self._end = first, end
        self._days: dict[int, dict[str, bytes]] = {
            start: {} for start in range(first // DAY * DAY, end, DAY)
        }
        for start, runs in run(_READ, [node_name, min(self._days), max(self._days)]):
            self._days[start] = unpack(zlib.decompress(runs))
        # Most of a node's series have the same history and the same gaps.
        self._claims: dict[tuple[bytes, ...], tuple[Mask, list[bytes]]] = {}

    def claim(self, names: Iterable[str], wanted: Mask) -> list[Mask]:
        """Record each series' row of wanted seconds, and return those of them that are new.

        Series that come out alike get the same object.
        """
        days, found = list(self._days.values()), []
        for index, (name, bits) in enumerate(zip(names, np.packbits(wanted, axis=1), strict=True)):
            before = [day.get(name, b"") for day in days]
            key = (bits.tobytes(), *before)
            if key not in self._claims:
                self._claims[key] = self._claim(wanted[index], before)
            fresh, after = self._claims[key]
            for day, runs in zip(days, after, strict=True):
                if runs:
                    day[name] = runs
            found.append(fresh)
        return found

    def save(self, writes: Writes) -> None:
        rows = [
            {"node_name": self._node_name, "start": start, "runs": compress(pack(day))}
            for start, day in self._days.items()
        ]
        writes.upsert(LedgerDay, ("node_name", "start"), rows)

    def _claim(self, wanted: Mask, before: list[bytes]) -> tuple[Mask, list[bytes]]:
        fresh, after = wanted.copy(), []
        for start, runs in zip(self._days, before, strict=True):
            low, high = max(start, self._first), min(start + DAY, self._end)
            part = fresh[low - self._first : high - self._first]
            edges = np.frombuffer(runs, "<i4").cumsum()
            if len(edges) and edges[-1] == low - start and part.all():
                # A regular report only makes the last run longer.
                (length,) = _RUN.unpack(runs[-_RUN.size :])
                after.append(runs[: -_RUN.size] + _RUN.pack(length + len(part)))
                continue
            if len(edges) and edges[-1] > low - start:
                cuts = (edges + (start - low)).clip(0, len(part))
                lengths = np.diff(cuts, prepend=0, append=len(part))
                part &= (np.arange(len(lengths)) % 2 == 0).repeat(lengths)
            new_edges = np.diff(part, prepend=False, append=False).nonzero()[0] + (low - start)
            # The new runs overlap no old one, so an edge that both have is where two runs join.
            edges = np.setxor1d(edges, new_edges, assume_unique=True)
            after.append(np.diff(edges, prepend=0).astype("<i4").tobytes())
        return fresh, after
