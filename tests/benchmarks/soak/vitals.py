"""Samples each process's memory, threads and open files, and judges their trend."""

import contextlib
import os
import statistics
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from tests.benchmarks.throughput import processes

# The most that each may grow along its trend line, between warm-up and the end.
BOUNDS = {"MiB": 10, "threads": 4, "files": 10}


def _sample(pid):
    """Anonymous memory alone, since the kernel takes back the pages of files as it likes."""
    return {
        "MiB": processes.mebibytes(pid, "status", "RssAnon"),
        "threads": len(os.listdir(f"/proc/{pid}/task")),
        "files": len(os.listdir(f"/proc/{pid}/fd")),
    }


def _trend(minutes, values):
    """The median slope between samples half the run apart, which one spike cannot tilt."""
    half = len(values) // 2
    return statistics.median(
        (values[first + half] - values[first]) / (minutes[first + half] - minutes[first])
        for first in range(half)
    )


def _levels(values):
    """The median of each fifth. They tell a steady rise from one step, which a slope does not."""
    edges = sorted({len(values) * fifth // 5 for fifth in range(6)})
    return [statistics.median(values[start:end]) for start, end in pairwise(edges)]


class Vitals:
    def __init__(self, supervisor_pid, agent_pid):
        self._names = {supervisor_pid: "supervisor"}
        for pid in processes.family(supervisor_pid)[1:]:
            self._names[pid] = f"{Path(f'/proc/{pid}/comm').read_text().strip()} {pid}"
        self._names[agent_pid] = "agent"
        self._samples = defaultdict(list)
        self._began_at = time.monotonic()

    def sample(self):
        minute = (time.monotonic() - self._began_at) / 60
        for pid in self._names:
            # One that has ended has no folder, or no memory in it.
            with contextlib.suppress(OSError, TypeError):
                self._samples[pid].append((minute, _sample(pid)))

    def progress(self):
        levels = (f"{self._names[p]} {s[-1][1]['MiB']:.1f}" for p, s in self._samples.items())
        return f"{(time.monotonic() - self._began_at) / 60:4.1f} min, MiB: {', '.join(levels)}"

    def ended(self):
        """The processes that did not last: the supervisor starts another in the place of each."""
        most = max(map(len, self._samples.values()))
        return [name for pid, name in self._names.items() if len(self._samples[pid]) < most]

    def print_table(self, warm_up_minutes):
        """Returns what grew past its bound."""
        titles = "".join(f"{unit:>9}{'a minute':>10}" for unit in BOUNDS)
        print(f"{'':24}{titles}   MiB by fifths of that time")
        faults = []
        for pid, name in self._names.items():
            warm = [each for each in self._samples[pid] if each[0] >= warm_up_minutes]
            if len(warm) < 2:
                continue
            minutes, samples = zip(*warm, strict=True)
            line = f"{name:24}"
            for unit, bound in BOUNDS.items():
                slope = _trend(minutes, [each[unit] for each in samples])
                line += f"{samples[-1][unit]:9.0f}{slope:+10.2f}"
                if (growth := slope * (minutes[-1] - minutes[0])) > bound:
                    faults.append(f"{name} grew by {growth:.1f} {unit}; the bound is {bound}")
            levels = _levels([each["MiB"] for each in samples])
            print(f"{line}   " + " ".join(f"{level:.1f}" for level in levels))
        return faults
