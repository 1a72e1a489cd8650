"""Pod usage in five-minute slots, as sums that add up across pods and reports."""

import zlib

import numpy as np
from numpy.typing import NDArray

from console.usage.models import DAY
from console.usage.packing import Blob, compress
from console.usage.report import Floats

SLOT_SECONDS = 300
SLOTS_A_DAY = DAY // SLOT_SECONDS

# A slot's columns. For cpu and memory: use times seconds, then the pod-seconds measured. The
# last two bound the measured part: the seconds from its start to the slot's end, and from the
# slot's start to its end. Both merge by maximum, and an all-zero slot is a gap.
USE = slice(0, 2)
POD_SECONDS = slice(2, 4)
_SUMS = slice(0, 4)
_BOUNDS = slice(4, 6)
COLUMNS = 6


def pack_slots(slots: Floats) -> bytes:
    return compress(slots.astype("<f4").tobytes())


def unpack_slots(blob: Blob) -> Floats:
    """Return an array of shape (slot, column)."""
    rows = np.frombuffer(zlib.decompress(blob), "<f4").reshape(-1, COLUMNS)
    return rows.astype(np.float64, order="F")


def add_slots(target: Floats, more: Floats) -> None:
    target[:, _SUMS] += more[:, _SUMS]
    np.maximum(target[:, _BOUNDS], more[:, _BOUNDS], out=target[:, _BOUNDS])


def summed_slots(keys: NDArray[np.int64], slots: Floats) -> tuple[NDArray[np.int64], Floats]:
    """Return the distinct keys in order, and each one's slots added up."""
    order = keys.argsort()
    distinct, firsts = np.unique(keys[order], return_index=True)
    sums = np.add.reduceat(slots[order, _SUMS], firsts)
    return distinct, np.hstack([sums, np.maximum.reduceat(slots[order, _BOUNDS], firsts)])


def measured_span(slots: Floats) -> tuple[Floats, Floats]:
    """Return where each slot's measured part starts and ends, in seconds into the slot."""
    lead, end = slots[:, _BOUNDS].T
    return np.minimum(SLOT_SECONDS - lead, end), end


def measured_seconds(slots: Floats) -> Floats:
    """Return for how long any pod was measured, shape (slot, resource)."""
    start, end = measured_span(slots)
    return np.minimum((end - start)[:, None], slots[:, POD_SECONDS])


def cut_slots(times: Floats, slots: Floats, start: float, end: float) -> Floats:
    """Return the part of each slot that lies in a period; `times` has the slots' starts."""
    opens, closes = measured_span(slots)
    first, last = np.maximum(opens, start - times), np.minimum(closes, end - times)
    inside = np.maximum(last - first, 0)
    shares = np.divide(inside, closes - opens, out=np.zeros_like(inside), where=inside > 0)
    bounds = np.array([SLOT_SECONDS - first, last]).T * (inside > 0)[:, None]
    return np.hstack([slots[:, _SUMS] * shares[:, None], bounds])


def mean_use(slots: Floats, seconds: Floats) -> Floats:
    """Return use divided by seconds, shape (slot, resource), with NaN for a gap."""
    means: Floats = np.full_like(seconds, np.nan, np.float64)
    np.divide(slots[:, USE], seconds, out=means, where=seconds > 0)
    return means


def slots_of(values: Floats, edges: NDArray[np.int64], fresh: NDArray[np.bool_]) -> Floats:
    """Spread samples over the slots that they span; return shape (pod, slot, column).

    `values` has shape (pod, resource, sample). Sample i lasts from second `edges[i]` up to
    `edges[i + 1]`, and only the seconds marked in `fresh`, from `edges[0]` on, count.
    """
    first, end = int(edges[0]), int(edges[-1])
    lead = first % SLOT_SECONDS
    is_each_second = end - first == values.shape[2] and fresh.all()
    if is_each_second and lead + end - first <= SLOT_SECONDS:
        sums = values.sum(axis=2)
        # A regular report lies in one slot and has no gap, and so needs none of what follows.
        if not np.isnan(sums).any():
            slots = np.empty((len(values), 1, COLUMNS))
            slots[:, 0, USE], slots[:, 0, POD_SECONDS] = sums, end - first
            slots[:, 0, _BOUNDS] = SLOT_SECONDS - lead, lead + end - first
            return slots
    slot_edges = np.arange(first // SLOT_SECONDS * SLOT_SECONDS, end, SLOT_SECONDS).clip(first)
    # A piece lies within one sample and one slot.
    cuts = np.union1d(edges, slot_edges)
    starts, ends = cuts[:-1], cuts[1:]
    pieces = values[:, :, edges.searchsorted(starts, "right") - 1]
    seconds = np.add.reduceat(fresh, starts - first, dtype=np.int64) * ~np.isnan(pieces)
    offsets = starts % SLOT_SECONDS
    bounds = np.array([SLOT_SECONDS - offsets, offsets + ends - starts])
    groups = starts.searchsorted(slot_edges)
    columns = [
        np.add.reduceat(np.fmax(pieces, 0) * seconds, groups, axis=2),
        np.add.reduceat(seconds, groups, axis=2),
        np.maximum.reduceat(bounds * seconds.any(axis=1, keepdims=True), groups, axis=2),
    ]
    return np.concatenate(columns, axis=1).transpose(0, 2, 1)
