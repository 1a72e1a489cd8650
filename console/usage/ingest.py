"""Take in a node's report."""

from collections import defaultdict

import numpy as np
from django.db import transaction
from numpy.typing import NDArray

from console.agents.inputs import digest_of, input_digest
from console.decisions.models import Pod
from console.policies.store import current_policies
from console.prepared import Writes, one_of, read
from console.usage.buckets import Samples
from console.usage.ledger import Ledger
from console.usage.models import NodeState, NodeSummary, PodBatch
from console.usage.report import (
    MAX_ZONES,
    RESOURCES,
    Floats,
    Report,
    ReportError,
    check_node_name,
    parse_report,
)
from console.usage.service_load import SERVICE_STREAMS, service_values
from console.usage.slots import SLOT_SECONDS, pack_slots, slots_of
from console.usage.summaries import lock_node, node_labels, save_node
from scheduling.classes import classify

__all__ = ["ReportError", "ingest"]

_RECENT_SECONDS = 30


def ingest(
    node_name: str, report: object, now: float, *, is_node_token: bool = False, inputs: str = ""
) -> int:
    """Store a report and update the node's summary; return how many node samples were new.

    Raises ReportError, and then stores nothing. A node token speaks only for its own pods.
    `inputs` is the node's `input_digest`, if the caller has it.
    """
    check_node_name(node_name)
    parsed = parse_report(report, now)
    if parsed is None:
        return 0
    # The whole seconds at which each sample starts, then that at which the last one ends.
    edges = np.append(parsed.times, parsed.times[-1] + parsed.interval_seconds).astype(np.int64)
    inputs = digest_of(inputs or input_digest(node_name), parsed.pod_uids)
    with transaction.atomic():
        state, summary = lock_node(node_name)
        fields = ["tail"]
        if state.judged_from != inputs:
            _judge(state, summary, parsed.pod_uids)
            state.judged_from = inputs
            fields += ["judged_from", "batch_uids"]
        services = service_values(parsed, set(state.batch_uids)) if state.batch_uids else {}
        ledger = Ledger(node_name, int(edges[0]), int(edges[-1]))
        fresh = _claim_samples(ledger, parsed, edges, services)
        uids, slots = _claim_pods(ledger, parsed, edges)
        if not fresh.streams and not uids:
            return 0
        writes = Writes()
        ledger.save(writes)
        if uids:
            batch = {
                "node_name": node_name,
                "is_node_token": is_node_token,
                "received_at": now,
                "due_at": now,
                "uids": uids,
                "first_slot": int(edges[0]) // SLOT_SECONDS,
                "slots": pack_slots(np.concatenate(slots)),
            }
            writes.upsert(PodBatch, (), [batch])
        tail = Samples.from_bytes(state.tail).joined(fresh)
        _note_zones(summary, parsed)
        _note_recent(state, summary, parsed, tail)
        # A report that waited for the lock must not slide the window back.
        save_node(state, summary, tail, max(now, summary.updated_at), writes, *fields)
    return max(len(fresh.streams.get(resource, ())) for resource in RESOURCES)


def _judge(state: NodeState, summary: NodeSummary, uids: list[str]) -> None:
    """Apply the policies. A pod that the inventory does not show on this node is a service."""
    policies, labels = current_policies(), node_labels(state.node_name)
    summary.window_seconds = policies.threshold_for(labels).window_seconds
    condition, parameter = one_of("uid", uids)
    pods = read(Pod, condition, parameter) if uids else []
    state.batch_uids = [
        pod.uid
        for pod in pods
        if pod.node_name == state.node_name and classify(policies, pod, labels).is_batch
    ]


def _claim_samples(
    ledger: Ledger, report: Report, edges: NDArray[np.int64], services: dict[str, Floats]
) -> Samples:
    """Return the node's and zones' samples for whose second there was none before."""
    offsets = edges[:-1] - edges[0]
    rows = np.empty((len(report.streams), len(offsets), 2))
    rows[:, :, 0], rows[:, :, 1] = report.times, list(report.streams.values())
    wanted = np.zeros((len(rows), edges[-1] - edges[0]), bool)
    wanted[:, offsets] = ~np.isnan(rows[:, :, 1])
    masks = ledger.claim(report.streams, wanted)
    streams = {}
    for name, own, mask in zip(report.streams, rows, masks, strict=True):
        is_new = mask[offsets]
        streams[name] = own[is_new]
        if name in services:
            streams[SERVICE_STREAMS[name]] = np.column_stack([report.times, services[name]])[is_new]
    return Samples(streams)


def _claim_pods(
    ledger: Ledger, report: Report, edges: NDArray[np.int64]
) -> tuple[list[str], list[Floats]]:
    """Return the pods that have new seconds, and their usage over those seconds."""
    wanted = (~np.isnan(report.pod_values).all(axis=1)).repeat(edges[1:] - edges[:-1], axis=1)
    masks = ledger.claim((f"pod {uid}" for uid in report.pod_uids), wanted)
    # The ledger gives pods with one history the same mask, so they are summed in one go.
    alike = defaultdict(list)
    for index, mask in enumerate(masks):
        alike[id(mask)].append(index)
    uids, slots = [], []
    for group in alike.values():
        if (mask := masks[group[0]]).any():
            uids += [report.pod_uids[index] for index in group]
            slots.append(slots_of(report.pod_values[group], edges, mask))
    return uids, slots


def _note_zones(summary: NodeSummary, report: Report) -> None:
    is_newest = report.times[-1] >= summary.sampled_at
    for name, (cpu_milli, memory_bytes) in report.zone_capacities.items():
        if is_newest or name not in summary.zones:
            summary.zones[name] = {
                "cpu_capacity_milli": cpu_milli,
                "memory_capacity_bytes": memory_bytes,
            }
    if len(summary.zones) > MAX_ZONES:
        raise ReportError("zones", f"this would give the node more than {MAX_ZONES} zones")


def _note_recent(state: NodeState, summary: NodeSummary, report: Report, tail: Samples) -> None:
    """Follow the newest samples. History that is loaded later moves nothing back."""
    if newer := _recent_mean(tail.streams.get("cpu"), state.cpu_sampled_at):
        state.cpu_sampled_at, summary.cpu_recent_milli = newer
        summary.service_cpu_recent_milli = _service_mean(tail, "cpu")
    if newer := _recent_mean(tail.streams.get("memory"), state.memory_sampled_at):
        state.memory_sampled_at, summary.memory_recent_bytes = newer
        summary.service_memory_recent_bytes = _service_mean(tail, "memory")
    if report.times[-1] >= max(state.cpu_sampled_at or 0, state.memory_sampled_at or 0):
        summary.pods = _recent_pods(report)


def _recent_mean(rows: Floats | None, sampled_at: float | None) -> tuple[float, float] | None:
    if rows is None:
        return None
    times, values = rows.T
    newest = float(times.max())
    if sampled_at is not None and newest <= sampled_at:
        return None
    return newest, float(values[times > newest - _RECENT_SECONDS].mean())


def _service_mean(tail: Samples, resource: str) -> float | None:
    found = _recent_mean(tail.streams.get(SERVICE_STREAMS[resource]), None)
    return found[1] if found else None


def _recent_pods(report: Report) -> dict[str, list[float]]:
    first = report.times.searchsorted(report.times[-1] - _RECENT_SECONDS, "right")
    values = report.pod_values[:, :, first:]
    counts = (~np.isnan(values)).sum(axis=2)
    means = (np.nansum(values, axis=2) / np.maximum(counts, 1)).round(1).tolist()
    rows = zip(report.pod_uids, means, counts.all(axis=1).tolist(), strict=True)
    return {uid: mean for uid, mean, is_measured in rows if is_measured}
