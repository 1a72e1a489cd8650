"""Nodes from node-exporter's series, and pods from cAdvisor's."""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from console.batches import batches
from console.kube.cluster_api import ClusterApi
from console.sources.prometheus_client import PrometheusClient, PrometheusError, Series
from console.sources.readings import (
    STEP_SECONDS,
    PodKey,
    Points,
    Reading,
    SourceError,
    Target,
)

_NAME_LABELS = ("node", "kubernetes_node", "nodename")
_NODES_PER_QUERY = 50
_NODES_PER_BACKFILL = 10
_BACKFILL_FROM_SECONDS = 900
_BACKFILL_CHUNK_SECONDS = 6 * 3600
# Workloads' history is kept in five-minute slots, so finer points would add nothing to it.
_BACKFILL_POD_STEP_SECONDS = 300
# After this the round ends, so that nodes which are filled already stay fresh.
_BACKFILL_BUDGET_SECONDS = 20
_POD_SAMPLE_AGE_SECONDS = 90


class Prometheus:
    name = "prometheus"
    keeps_history = True

    def __init__(self, client: PrometheusClient) -> None:
        self._client = client
        self._instances: dict[str, str] = {}

    def survey(
        self, addresses: Mapping[str, Sequence[str]], api: ClusterApi, now: float
    ) -> dict[str, float]:
        owners = _owners(addresses)
        names: dict[str, dict[str, str]] = defaultdict(dict)
        labelled = '{__name__=~"node_memory_MemTotal_bytes|node_uname_info"}'
        for series in self._client.query(labelled, now):
            names[series.labels.get("instance", "")] |= series.labels
        newest: dict[str, float] = {}
        for series in self._client.query(_sampled_at('instance!=""'), now):
            instance, sampled_at = series.labels["instance"], float(series.values[0])
            host = re.sub(r":\d+$", "", instance).strip("[]")
            aliases = [*(names[instance].get(label, "") for label in _NAME_LABELS), host, instance]
            name = next(filter(None, (owners.get(alias.lower()) for alias in aliases)), None)
            if name and sampled_at > newest.get(name, 0):
                newest[name], self._instances[name] = sampled_at, instance
        return newest

    def read(self, targets: list[Target], api: ClusterApi, now: float) -> Iterator[Reading]:
        current = [each for each in targets if now - each.since <= _BACKFILL_FROM_SECONDS]
        behind = [each for each in targets if now - each.since > _BACKFILL_FROM_SECONDS]
        pod_errors: list[PrometheusError] = []
        for batch in batches(current, _NODES_PER_QUERY):
            yield from self._read_batch(batch, now, pod_errors)
        deadline = time.monotonic() + _BACKFILL_BUDGET_SECONDS
        for batch in batches(behind, _NODES_PER_BACKFILL):
            yield from self._read_batch(batch, now, pod_errors)
            if time.monotonic() > deadline:
                break
        if pod_errors:
            raise SourceError(f"nodes are read, but not pods: {pod_errors[0]}")

    def _read_batch(
        self, targets: list[Target], now: float, pod_errors: list[PrometheusError]
    ) -> Iterator[Reading]:
        since = min(target.since for target in targets)
        chunks = math.ceil((now - since) / _BACKFILL_CHUNK_SECONDS)
        for end in (now - back * _BACKFILL_CHUNK_SECONDS for back in reversed(range(chunks))):
            start = max(since, end - _BACKFILL_CHUNK_SECONDS)
            nodes = self._nodes(targets, start, end)
            is_long = end - start > _BACKFILL_FROM_SECONDS
            step = _BACKFILL_POD_STEP_SECONDS if is_long else STEP_SECONDS
            pods = {}
            try:
                if nodes and not pod_errors:
                    pods = self._pods(targets, start, end, step)
            except PrometheusError as error:
                pod_errors.append(error)
            for target in targets:
                if points := nodes.get(self._instances[target.name]):
                    yield Reading(target, points, pods, (step + STEP_SECONDS) / 2)

    def _nodes(self, targets: list[Target], start: float, end: float) -> dict[str, Points]:
        chosen = _any_of("instance", (self._instances[target.name] for target in targets))
        busy = f'node_cpu_seconds_total{{{chosen},mode!~"idle|iowait|steal|guest.*"}}'
        total, free = (
            f"node_memory_Mem{kind}_bytes{{{chosen}}}" for kind in ("Total", "Available")
        )
        # The inner max counts a node once when two jobs scrape it.
        queries = (
            _sampled_at(chosen),
            f"sum by (instance) (max by (instance, cpu, mode) (irate({busy}[5m])))",
            f"max by (instance) ({total} - {free}) > 0",
        )
        found = {}
        for (instance,), columns in self._joined(queries, ["instance"], start, end, STEP_SECONDS):
            # Prometheus repeats a series' last value for five minutes. Its time gives that away.
            _, sampled_at, cpu_cores, memory_bytes = columns
            times, first = np.unique(sampled_at, return_index=True)
            found[instance] = Points(times, cpu_cores[first], memory_bytes[first])
        return found

    def _pods(
        self, targets: list[Target], start: float, end: float, step: int
    ) -> dict[PodKey, Points]:
        names = {pod.key[1] for target in targets for pod in target.pods}
        if not names:
            return {}
        chosen = f'{{{_any_of("pod", names)},container!="",container!="POD"}}'
        cpu, memory = (
            f"container_{name}{chosen}"
            for name in ("cpu_usage_seconds_total", "memory_working_set_bytes")
        )
        rate = "irate" if step == STEP_SECONDS else "rate"
        queries = [
            f"sum by (namespace, pod) (max by (namespace, pod, container) ({value} and "
            f"(time() - timestamp({series}) < {_POD_SAMPLE_AGE_SECONDS})))"
            for series, value in ((cpu, f"{rate}({cpu}[5m])"), (memory, memory))
        ]
        joined = self._joined(queries, ["namespace", "pod"], start, end, step)
        return {(namespace, name): Points(*columns) for (namespace, name), columns in joined}

    def _joined(
        self, queries: Sequence[str], labels: list[str], start: float, end: float, step: int
    ) -> Iterator[tuple[tuple[str, ...], list[np.ndarray]]]:
        """By those labels: the steps at which every query has a value, then each one's values."""
        start = end - math.ceil((end - start) / step) * step
        groups: dict[tuple[str, ...], list[Series]] = defaultdict(list)
        for query in queries:
            for series in self._client.query_range(query, start, end, step):
                groups[tuple(series.labels.get(label, "") for label in labels)].append(series)
        for key, group in groups.items():
            times = group[0].times
            for series in group[1:]:
                times = np.intersect1d(times, series.times)
            if len(group) == len(queries) and len(times):
                yield key, [times, *(s.values[s.times.searchsorted(times)] for s in group)]


def _sampled_at(chosen: str) -> str:
    """When an instance was scraped: the older of its CPU's time and its memory's."""
    cpu = f'max by (instance) (timestamp(node_cpu_seconds_total{{{chosen},mode="idle"}}))'
    memory = f"max by (instance) (timestamp(node_memory_MemAvailable_bytes{{{chosen}}}))"
    return f"({cpu} <= {memory}) or ({memory} < {cpu})"


def _any_of(label: str, values: Iterable[str]) -> str:
    pattern = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", each) for each in sorted(values))
    return f"{label}=~{json.dumps(pattern, ensure_ascii=False)}"


def _owners(addresses: Mapping[str, Sequence[str]]) -> dict[str, str | None]:
    """Each name and address with its node. An address that two nodes have is nobody's."""
    owners: dict[str, str | None] = {}
    for name, own in addresses.items():
        for address in {each.lower() for each in own if each}:
            owners[address] = None if address in owners else name
    return owners | {name.lower(): name for name in addresses}
