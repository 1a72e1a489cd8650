"""The pods that wait for a node: active, backing off, or parked until something changes."""

import heapq
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from scheduling.changes import Change
from scheduling.grouping import discard
from scheduling.pod import Pod

_MAX_BACKOFF_SECONDS = 10
# With nothing else to do, a woken pod waits only this long, unless it failed on an error.
_IDLE_BACKOFF_SECONDS = 1
# A parked pod is tried this often anyway, in case no plugin named the change that helps it.
_PARK_SECONDS = 300


@dataclass(slots=True, eq=False)
class Entry:
    pod: Pod
    sort_key: tuple[float, ...]
    failures: int = 0
    failed_at: float = -math.inf
    memory: dict[str, Any] = field(default_factory=dict)
    # The last pending message that was reported, and when.
    reported: tuple[str, float] = ("", -math.inf)
    # Heaps are not searched: a place in one counts only while it carries the entry's ticket.
    ticket: int = -1
    wakes_on: Change | None = None

    @property
    def backoff_ends_at(self) -> float:
        seconds = min(2.0 ** min(self.failures - 1, 8), _MAX_BACKOFF_SECONDS)
        return self.failed_at + seconds


class _Heap:
    def __init__(self) -> None:
        self._items: list[tuple[Any, int, Entry]] = []
        self._compact_at = 1024

    def push(self, key: Any, entry: Entry) -> None:
        heapq.heappush(self._items, (key, entry.ticket, entry))
        if len(self._items) > self._compact_at:
            self._items = [item for item in self._items if item[1] == item[2].ticket]
            heapq.heapify(self._items)
            self._compact_at = 1024 + 2 * len(self._items)

    def first(self, up_to: float | None = None) -> Entry | None:
        items = self._items
        while items and items[0][1] != items[0][2].ticket:
            heapq.heappop(items)
        return items[0][2] if items and (up_to is None or items[0][0] <= up_to) else None


class SchedulingQueue:
    """Holds an entry for each pod from its arrival until the API shows it bound or gone."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._tickets = itertools.count()
        self._active = _Heap()
        self._timers = _Heap()
        self._when_idle = _Heap()
        self._parked: dict[Change, dict[str, Entry]] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def activate(self, entry: Entry) -> None:
        self.entries[entry.pod.uid] = entry
        self._take_out(entry)
        self._active.push(entry.sort_key, entry)

    def remove(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self._take_out(entry)

    def has_due(self, now: float) -> bool:
        return self._next(now) is not None

    def pop(self, now: float) -> Entry | None:
        entry = self._next(now)
        if entry:
            self._take_out(entry)
        return entry

    def park(self, entry: Entry, wakes_on: Change, now: float, retry_at: float = math.inf) -> None:
        self._count_failure(entry, now)
        entry.wakes_on = wakes_on
        self._parked.setdefault(wakes_on, {})[entry.pod.uid] = entry
        earliest = now + _IDLE_BACKOFF_SECONDS
        self._timers.push(min(max(retry_at, earliest), now + _PARK_SECONDS), entry)

    def back_off(self, entry: Entry, now: float) -> None:
        """After an error, which no change in the cluster need follow."""
        self._count_failure(entry, now)
        self._timers.push(entry.backoff_ends_at, entry)

    def wake(self, change: Change) -> None:
        for wakes_on in [each for each in self._parked if each & change]:
            for entry in self._parked.pop(wakes_on).values():
                self._take_out(entry)
                self._timers.push(entry.backoff_ends_at, entry)
                self._when_idle.push(entry.failed_at + _IDLE_BACKOFF_SECONDS, entry)

    def _next(self, now: float) -> Entry | None:
        while due := self._timers.first(up_to=now):
            self.activate(due)
        if self._active.first() is None:
            # All at once, so that the room that woke them goes to the highest priority.
            while woken := self._when_idle.first(up_to=now):
                self.activate(woken)
        return self._active.first()

    def _count_failure(self, entry: Entry, now: float) -> None:
        self._take_out(entry)
        entry.failures += 1
        entry.failed_at = now

    def _take_out(self, entry: Entry) -> None:
        entry.ticket = next(self._tickets)
        if entry.wakes_on is not None:
            discard(self._parked, entry.wakes_on, entry.pod.uid)
            entry.wakes_on = None
