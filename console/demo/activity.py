"""The `activity` that an agent would report for a node with these pods on it."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from console.agents.activity import POINT_SECONDS
from console.demo import objects
from console.demo.workloads import SYSTEM
from console.runtime.cluster_api import Raw

_HISTORY_SECONDS = 18 * 3600
_LEAST_CORES = 0.02


def activity_for(node_name: str, config: Raw, pods: list[Raw], since: int, now: float) -> Raw:
    """Points from `since`, and the throttles of the whole history."""
    setting = config.get("settings", {}).get("suppress")
    if config["mode"] != "enforce" or not setting:
        return {}
    end = int(now) // POINT_SECONDS * POINT_SECONDS
    times = np.arange(end - _HISTORY_SECONDS, end, POINT_SECONDS, dtype=np.float64)
    system = SYSTEM.cpu_cores(node_name, times)
    services, demand = np.zeros_like(times), np.zeros_like(times)
    for pod in pods:
        metadata = pod["metadata"]
        cores = objects.workload_of(pod).cpu_cores(metadata["name"], times)
        total = demand if config["pods"].get(metadata["uid"], {}).get("batch") else services
        total += cores * (times >= objects.bound_at(pod))
    rows = [
        _row(setting, *figures)
        for figures in zip(*(a.tolist() for a in (times, system, services, demand)), strict=True)
    ]
    spells = [list(run) for is_held, run in groupby(rows, lambda row: row["is_held"]) if is_held]
    return {
        "points": [row["point"] for row in rows if row["point"][0] >= since],
        # One that was under way when the history begins has no known start.
        "throttles": [
            _throttle(spell, spell[-1] is rows[-1]) for spell in spells if spell[0] is not rows[0]
        ][-20:],
    }


def _row(
    setting: Mapping[str, Any], at: float, system: float, services: float, demand: float
) -> Raw:
    left = objects.NODE_CORES * setting["cpuPercent"] / 100 - services - system
    least = objects.NODE_CORES * (setting.get("minPercent") or 0) / 100
    allowance = round(max(left, least, _LEAST_CORES), 3)
    batch = min(demand, allowance)
    node = system + services + batch
    pressure = min(12 * (node / objects.NODE_CORES) ** 4, 100)
    # Only a quota counts as throttled time, and one is set only below half a CPU.
    throttled = 100 * (demand - batch) if allowance < 0.5 else 0
    return {
        "is_held": demand > allowance,
        "point": [at, allowance, round(batch, 3), round(pressure, 2), round(throttled, 1), 0],
        "figures": {
            "control": "quota" if allowance < 0.5 else "cpuset",
            "nodeCores": round(system + services + demand, 3),
            "serviceCores": round(services, 3),
            "batchCores": round(demand, 3),
            "allowanceCores": allowance,
        },
    }


def _throttle(spell: list[Raw], is_ongoing: bool) -> Raw:
    last = spell[-1]["point"]
    return {
        **spell[0]["figures"],
        "startedAt": spell[0]["point"][0],
        "until": last[0] + POINT_SECONDS,
        "ongoing": is_ongoing,
        "cause": "allowance",
        "lowestAllowanceCores": min(row["point"][1] for row in spell),
        "lastAllowanceCores": last[1],
        "lastBatchCores": last[2],
    }
