"""The report that an agent would send for a node with these pods on it."""

import numpy as np

from console.demo import objects
from console.demo.workloads import GIB, SYSTEM, Series
from console.kube.cluster_api import Raw

_ZONE_CORES = objects.NODE_CORES / objects.NUMA_ZONES
_ZONE_BYTES = objects.NODE_GIB * GIB / objects.NUMA_ZONES
# The kernel keeps a pod mostly, not wholly, on one NUMA zone.
_HOME_ZONE_SHARE = 0.6


def report_for(node_name: str, pods: list[Raw], start: int, end: int, interval: int) -> Raw:
    times = np.arange(start, end, interval, dtype=np.float64)
    even = np.full((objects.NUMA_ZONES, 1), 1 / objects.NUMA_ZONES)
    cpu_cores = even * SYSTEM.cpu_cores(node_name, times)
    memory_bytes = even * SYSTEM.memory_bytes(node_name, times)
    pod_parts = {}
    for position, pod in enumerate(pods):
        workload, name = objects.workload_of(pod), pod["metadata"]["name"]
        running = times >= objects.bound_at(pod)
        if not running.any():
            continue
        pod_cores = workload.cpu_cores(name, times) * running
        pod_bytes = workload.memory_bytes(name, times) * running
        shares = np.full_like(even, (1 - _HOME_ZONE_SHARE) / (objects.NUMA_ZONES - 1))
        shares[position % objects.NUMA_ZONES] = _HOME_ZONE_SHARE
        cpu_cores += shares * pod_cores
        memory_bytes += shares * pod_bytes
        pod_parts[pod["metadata"]["uid"]] = _series(pod_cores, pod_bytes, int(running.argmax()))
    cpu_cores = np.minimum(cpu_cores, _ZONE_CORES)
    memory_bytes = np.minimum(memory_bytes, _ZONE_BYTES)
    capacity = {"cpuCapacityCores": _ZONE_CORES, "memoryCapacityBytes": _ZONE_BYTES}
    return {
        "start": start,
        "interval": interval,
        **_series(cpu_cores.sum(axis=0), memory_bytes.sum(axis=0)),
        "zones": {
            str(zone): capacity | _series(cpu_cores[zone], memory_bytes[zone])
            for zone in range(objects.NUMA_ZONES)
        },
        "pods": pod_parts,
    }


def _series(cpu_cores: Series, memory_bytes: Series, missed: int = 0) -> Raw:
    return {
        "cpuCores": [None] * missed + cpu_cores[missed:].tolist(),
        "memoryBytes": [None] * missed + memory_bytes[missed:].tolist(),
    }
