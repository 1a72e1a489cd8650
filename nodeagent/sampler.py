"""One sample of the node, each NUMA zone and each pod."""

import glob
import os
from typing import NamedTuple

from nodeagent.cgroups import CgroupTree
from nodeagent.console_limits import MAX_ZONES
from nodeagent.cpu_lists import read_cpu_list
from nodeagent.readings import KernelFile, number_after

# Use averaged over a longer pause would pass for one second's.
_MAX_PAUSE_SECONDS = 3
_ZONE_SPARE_KEYS = (b"MemFree:", b"Active(file):", b"Inactive(file):", b"SReclaimable:")


class Usage(NamedTuple):
    cpu_cores: float | None
    memory_bytes: int | None


class ZoneCapacity(NamedTuple):
    cpu_cores: int
    memory_bytes: int


class Sample(NamedTuple):
    node: Usage
    zones: dict[str, Usage]
    zone_capacities: dict[str, ZoneCapacity]
    pods: dict[str, Usage]


class _Zone(NamedTuple):
    cpus: list[bytes]
    meminfo: KernelFile


class _PodMeter:
    __slots__ = ("_cpu", "_is_v2", "_memory", "_memory_stat", "_used_seconds", "folder")

    def __init__(self, tree: CgroupTree, uid: str) -> None:
        def file(controller: str, name: str) -> KernelFile:
            return KernelFile(tree.absolute(tree.pod_file(uid, controller, name)))

        self.folder = tree.pods[uid]
        self._is_v2 = tree.version == 2
        self._cpu = file("cpuacct", "cpu.stat" if self._is_v2 else "cpuacct.usage")
        self._memory = file("memory", "memory.current" if self._is_v2 else "memory.usage_in_bytes")
        self._memory_stat = file("memory", "memory.stat")
        self._used_seconds: float | None = None

    def read(self, elapsed_seconds: float | None) -> Usage:
        counter = self._cpu.number(b"usage_usec " if self._is_v2 else b"")
        before = self._used_seconds
        used = self._used_seconds = (
            None if counter is None else counter / (1e6 if self._is_v2 else 1e9)
        )
        cores = None
        if elapsed_seconds and used is not None and before is not None and used >= before:
            cores = (used - before) / elapsed_seconds
        charged = self._memory.number()
        idle_cache = self._memory_stat.number(
            b"inactive_file " if self._is_v2 else b"total_inactive_file "
        )
        if charged is None or idle_cache is None:
            return Usage(cores, None)
        return Usage(cores, max(charged - idle_cache, 0))

    def close(self) -> None:
        for file in (self._cpu, self._memory, self._memory_stat):
            file.close()


class Sampler:
    """CPU use is a difference of counters, so the first sample has none."""

    def __init__(self, proc_root: str, sys_root: str) -> None:
        self._stat = KernelFile(os.path.join(proc_root, "stat"))
        self._meminfo = KernelFile(os.path.join(proc_root, "meminfo"))
        self._zones_folder = os.path.join(sys_root, "devices/system/node")
        self._zones: dict[str, _Zone] = {}
        self._pods: dict[str, _PodMeter] = {}
        self._ticks: dict[bytes, tuple[int, int]] = {}
        self._sampled_at: float | None = None

    def track_pods(self, tree: CgroupTree) -> None:
        for uid, meter in list(self._pods.items()):
            if tree.pods.get(uid) != meter.folder:
                self._pods.pop(uid).close()
        for uid in tree.pods.keys() - self._pods.keys():
            self._pods[uid] = _PodMeter(tree, uid)

    def find_zones(self) -> None:
        for zone in self._zones.values():
            zone.meminfo.close()
        self._zones = {}
        names = glob.glob("node[0-9]*", root_dir=self._zones_folder)
        # By number, and those need not be consecutive.
        for name in sorted(names, key=lambda name: (len(name), name)):
            if len(self._zones) == MAX_ZONES:
                break
            folder = os.path.join(self._zones_folder, name)
            if cpus := sorted(read_cpu_list(os.path.join(folder, "cpulist"))):
                self._zones[name.removeprefix("node")] = _Zone(
                    [b"cpu%d" % cpu for cpu in cpus], KernelFile(os.path.join(folder, "meminfo"))
                )

    def sample(self, monotonic_now: float) -> Sample:
        elapsed = None if self._sampled_at is None else monotonic_now - self._sampled_at
        if elapsed and elapsed > _MAX_PAUSE_SECONDS:
            elapsed, self._ticks = None, {}
        self._sampled_at = monotonic_now
        busy = self._busy_shares()
        zones, capacities = {}, {}
        for name, zone in self._zones.items():
            meminfo = zone.meminfo.read()
            if total_kib := number_after(meminfo, b"MemTotal:"):
                capacities[name] = ZoneCapacity(len(zone.cpus), total_kib * 1024)
                shares = [busy[cpu] for cpu in zone.cpus if cpu in busy]
                zones[name] = Usage(sum(shares) if shares else None, _working_set_bytes(meminfo))
        node = Usage(sum(busy.values()) if busy else None, _working_set_bytes(self._meminfo.read()))
        pods = {uid: meter.read(elapsed) for uid, meter in self._pods.items()}
        return Sample(node, zones, capacities, pods)

    def _busy_shares(self) -> dict[bytes, float]:
        """The share of its time that each CPU worked since the last call."""
        before, self._ticks = self._ticks, _parse_ticks(self._stat.read() or b"")
        shares = {}
        for cpu, (busy, total) in self._ticks.items():
            if cpu in before and total > before[cpu][1] and busy >= before[cpu][0]:
                shares[cpu] = min((busy - before[cpu][0]) / (total - before[cpu][1]), 1.0)
        return shares


def _parse_ticks(stat: bytes) -> dict[bytes, tuple[int, int]]:
    """(busy, total) ticks of each CPU. Guest time is already part of user time."""
    ticks = {}
    for line in stat.split(b"\n"):
        if line.startswith(b"cpu") and line[3:4].isdigit():
            name, *fields = line.split()
            try:
                counts = [int(field) for field in fields[:8]]
            except ValueError:
                continue
            # Idle, I/O wait and steal are time in which no work was done here.
            ticks[name] = (sum(counts[:3]) + sum(counts[5:7]), sum(counts))
    return ticks


def _working_set_bytes(meminfo: bytes | None) -> int | None:
    total_kib = number_after(meminfo, b"MemTotal:")
    spare_kib = number_after(meminfo, b"MemAvailable:")
    if spare_kib is None:
        # A zone has no MemAvailable; these are the parts that the kernel builds it from.
        parts = [number_after(meminfo, key) for key in _ZONE_SPARE_KEYS]
        if parts[0] is not None:
            spare_kib = sum(part or 0 for part in parts)
    if total_kib is None or spare_kib is None:
        return None
    return max(total_kib - spare_kib, 0) * 1024
