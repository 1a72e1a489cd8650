"""Gathers samples into reports, and holds those until the console has taken them."""

import json
import logging
import threading
import zlib
from collections import deque
from collections.abc import Sequence
from typing import Any

from nodeagent.sampler import Sample, Usage

_log = logging.getLogger(__name__)

_MAX_SAMPLES_A_REPORT = 60
_MAX_BYTES = 8 * 1024 * 1024
_MISSED = Usage(None, None)


class Backlog:
    """`add` and `seal` belong to the sampling thread; `oldest` and `discard` to the sender."""

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._start = 0
        self._samples: list[Sample] = []
        self._lock = threading.Lock()
        self._reports: deque[bytes] = deque()
        self._held_bytes = 0

    def add(self, second: int, sample: Sample) -> None:
        # A pause or a step of the clock starts a new report, which leaves the gap a gap.
        if second != self._start + len(self._samples):
            self.seal()
        if not self._samples:
            self._start = second
        self._samples.append(sample)
        if len(self._samples) >= _MAX_SAMPLES_A_REPORT:
            self.seal()

    def seal(self) -> None:
        """Close the report being gathered. It never changes after, so a resend counts once."""
        if not self._samples:
            return
        report = json.dumps(_report(self._start, self._samples), separators=(",", ":"))
        packed = zlib.compress(report.encode(), 1)
        self._samples = []
        with self._lock:
            self._reports.append(packed)
            self._held_bytes += len(packed)
            while self._held_bytes > self._max_bytes:
                self._held_bytes -= len(self._reports.popleft())
                _log.warning("The buffer is full; its oldest samples were dropped.")

    def oldest(self) -> bytes | None:
        with self._lock:
            return self._reports[0] if self._reports else None

    def discard(self, packed: bytes) -> None:
        with self._lock:
            if self._reports and self._reports[0] is packed:
                self._held_bytes -= len(self._reports.popleft())


def unpack(packed: bytes) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(zlib.decompress(packed))
    return report


def _report(start: int, samples: Sequence[Sample]) -> dict[str, Any]:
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
    return {"start": start, "interval": 1, **node, "zones": zones, "pods": pods}


def _series(usages: Sequence[Usage]) -> dict[str, Any]:
    return {
        "cpuCores": [None if cores is None else round(cores, 4) for cores, _ in usages],
        "memoryBytes": [memory_bytes for _, memory_bytes in usages],
    }
