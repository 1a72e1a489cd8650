"""Runs a profile's scores over the feasible nodes, and picks the winner."""

from typing import NamedTuple

import numpy as np

from scheduling.columns import Floats, Indexes, Rows
from scheduling.framework import MAX_SCORE, Cycle
from scheduling.profile import Profile


class Ranking(NamedTuple):
    """Arrays over the scored nodes, whose table rows are `rows`."""

    rows: Indexes
    totals: Floats
    # Each plugin's scores before its weight.
    scores: dict[str, Floats]
    # A position in those arrays.
    winner: int


def rank(cycle: Cycle, profile: Profile) -> Ranking:
    candidates = cycle.feasible.nonzero()[0]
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
            if not (scores.min() >= 0 and scores.max() <= MAX_SCORE):
                raise ValueError(f"plugin {plugin.name} gave a score outside 0..{MAX_SCORE}")
            weight = profile.score_weights[plugin.name]
            totals += scores if weight == 1 else scores * weight
    best = (totals == totals.max()).nonzero()[0]
    winner = best[int(cycle.rng.random() * len(best))]
    return Ranking(candidates, totals, by_plugin, int(winner))
