"""Gathers samples into reports, and holds those until the console has taken them."""

import json
import logging
import threading
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nodeagent.sampler import Sample, Usage
from nodeagent.spool import Spool

_log = logging.getLogger(__name__)

_MAX_SAMPLES_A_REPORT = 60
_MAX_BYTES = 8 * 1024 * 1024
# Each takes a block of the disk, however small it is.
_MAX_REPORTS = 2880
# Most of what a report costs the console is the same for any length. These keep a joined one
# short enough to be answered soon, and far below the console's 8 MiB.
_MAX_JOINED_SAMPLES = 300
_MAX_JOINED_BYTES = 256 * 1024
_MISSED = Usage(None, None)


@dataclass(slots=True, eq=False)
class Sealed:
    """A report never changes once it is sealed, so a resend counts once."""

    # By the agent's steady clock.
    start: int
    sample_count: int
    packed: bytes
    spool_name: str | None = None


def joined(run: Sequence[Sealed], correction_seconds: int = 0) -> dict[str, Any]:
    """One report of several that follow each other."""
    parts = [_unpack(sealed.packed) for sealed in run]

    def series(holders: list[dict[str, Any]]) -> dict[str, Any]:
        whole = {key: value for holder in holders for key, value in holder.items()}
        for key in ("cpuCores", "memoryBytes"):
            whole[key] = [
                value
                for holder, sealed in zip(holders, run, strict=True)
                for value in holder.get(key) or [None] * sealed.sample_count
            ]
        return whole

    report = series(parts) | {"start": run[0].start + correction_seconds}
    for group in ("zones", "pods"):
        names = {name for part in parts for name in part[group]}
        report[group] = {name: series([p[group].get(name, {}) for p in parts]) for name in names}
    return report


def _unpack(packed: bytes) -> dict[str, Any]:
    return dict(json.loads(zlib.decompress(packed)))


class Backlog:
    """`newest` and `discard` belong to the sender, and the rest to the sampling thread."""

    def __init__(self, spool: Spool, max_bytes: int = _MAX_BYTES) -> None:
        self._spool = spool
        self._max_bytes = max_bytes
        self._start = 0
        self._samples: list[Sample] = []
        self._lock = threading.Lock()
        self._reports: deque[Sealed] = deque()
        self._held_bytes = 0
        for start, name, packed in spool.saved():
            try:
                sealed = Sealed(start, len(_unpack(packed)["cpuCores"]), packed, name)
            except (zlib.error, ValueError, TypeError, KeyError):
                _log.warning("Dropping the saved report %s, which is damaged.", name)
                spool.remove(name)
            else:
                self._hold(sealed)

    def add(self, second: int, sample: Sample) -> None:
        # A pause starts a new report, which leaves the gap a gap.
        if second != self._start + len(self._samples):
            self.seal()
        if not self._samples:
            self._start = second
        self._samples.append(sample)
        if len(self._samples) >= _MAX_SAMPLES_A_REPORT:
            self.seal()

    def seal(self) -> None:
        """Close the report being gathered."""
        if self._samples:
            report = json.dumps(_report(self._samples), separators=(",", ":"))
            self._hold(Sealed(self._start, len(self._samples), zlib.compress(report.encode(), 1)))
            self._samples = []

    def save(self) -> None:
        """Put on the disk what is only in memory."""
        with self._lock:
            for sealed in self._reports:
                sealed.spool_name = sealed.spool_name or self._spool.save(
                    sealed.start, sealed.packed
                )
                if sealed.spool_name is None:
                    return

    def newest(self) -> list[Sealed]:
        """The newest report, after any that lead up to it without a gap and fit in one request."""
        run: list[Sealed] = []
        sample_count = size_bytes = 0
        with self._lock:
            for sealed in reversed(self._reports):
                sample_count += sealed.sample_count
                size_bytes += len(sealed.packed)
                fits = sample_count <= _MAX_JOINED_SAMPLES and size_bytes <= _MAX_JOINED_BYTES
                if run and not (fits and sealed.start + sealed.sample_count == run[0].start):
                    break
                run.insert(0, sealed)
        return run

    def discard(self, run: Sequence[Sealed]) -> None:
        with self._lock:
            for sealed in run:
                if sealed in self._reports:
                    self._drop(sealed)

    def _hold(self, sealed: Sealed) -> None:
        with self._lock:
            self._reports.append(sealed)
            self._held_bytes += len(sealed.packed)
            while self._held_bytes > self._max_bytes or len(self._reports) > _MAX_REPORTS:
                self._drop(self._reports[0])
                _log.warning("The buffer is full; its oldest samples were dropped.")

    def _drop(self, sealed: Sealed) -> None:
        self._reports.remove(sealed)
        self._held_bytes -= len(sealed.packed)
        if sealed.spool_name:
            self._spool.remove(sealed.spool_name)


def _report(samples: Sequence[Sample]) -> dict[str, Any]:
    capacities = {name: size for each in samples for name, size in each.zone_capacities.items()}
    zones = {
        name: {"cpuCapacityCores": size.cpu_cores, "memoryCapacityBytes": size.memory_bytes}
        | _series([each.zones.get(name, _MISSED) for each in samples])
        for name, size in capacities.items()
    }
    pods = {}
    for uid in set().union(*(each.pods for each in samples)):
        usages = [each.pods.get(uid, _MISSED) for each in samples]
        if any(usage != _MISSED for usage in usages):
            pods[uid] = _series(usages)
    node = _series([each.node for each in samples])
    return {"interval": 1, **node, "zones": zones, "pods": pods}


def _series(usages: Sequence[Usage]) -> dict[str, Any]:
    return {
        "cpuCores": [None if cores is None else round(cores, 4) for cores, _ in usages],
        "memoryBytes": [memory_bytes for _, memory_bytes in usages],
    }
