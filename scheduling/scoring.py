"""Runs a profile's scores over the feasible nodes, and picks the winner."""

from typing import NamedTuple

import numpy as np

from scheduling.columns import Floats, Indexes, Rows, greatest, least
from scheduling.framework import MAX_SCORE, Cycle

_FEWEST_NODES_TO_SCORE = 100


class Ranking(NamedTuple):
    """Arrays over the scored nodes, whose table rows are `rows`."""

    rows: Indexes
    totals: Floats
    # Each plugin's scores before its weight.
    scores: dict[str, Floats]
    # A position in those arrays.
    winner: int


def rank(cycle: Cycle) -> Ranking:
    profile = cycle.profile
    candidates = _sample(cycle, cycle.feasible.nonzero()[0])
    # A slice spares every plugin the copying of its columns.
    rows: Rows = slice(None) if len(candidates) == len(cycle.nodes) else candidates
    skipped = [plugin for plugin in profile.at["pre_score"] if not plugin.pre_score(cycle, rows)]
    totals = np.zeros(len(candidates))
    by_plugin = {}
    for plugin in profile.at["score"]:
        raw = None if plugin in skipped else plugin.score(cycle, rows)
        if raw is not None:
            scores = by_plugin[plugin.name] = plugin.normalize_score(cycle, raw)
            # NaN fails this test too.
            if not (least(scores) >= 0 and greatest(scores) <= MAX_SCORE):
                raise ValueError(f"plugin {plugin.name} gave a score outside 0..{MAX_SCORE}")
            weight = profile.score_weights[plugin.name]
            totals += scores if weight == 1 else scores * weight
    best = (totals == greatest(totals)).nonzero()[0]
    winner = best[int(cycle.rng.random() * len(best))]
    return Ranking(candidates, totals, by_plugin, int(winner))


def _sample(cycle: Cycle, rows: Indexes) -> Indexes:
    """Evenly spaced rows from a random start, so that no pool or zone is left out."""
    node_count = len(cycle.nodes)
    percentage = cycle.profile.percentage_of_nodes_to_score or max(5, 50 - node_count // 125)
    wanted = max(_FEWEST_NODES_TO_SCORE, node_count * percentage // 100)
    if wanted >= len(rows):
        return rows
    positions = (np.arange(wanted) + cycle.rng.random()) * (len(rows) / wanted)
    return rows.take(positions.astype(np.intp), mode="clip")
