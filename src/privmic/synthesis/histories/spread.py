"""Where within its level each simulated reading lies, so that steps can be finer than the levels."""

from statistics import NormalDist

import numpy as np

from privmic.arrays import Codes, Floats, Integers
from privmic.curator.grouping import run_starts
from privmic.curator.truncation import places_in_runs
from privmic.synthesis.fitting.priors import normal_scores
from privmic.synthesis.histories.linkage import Series
from privmic.synthesis.model.decoding import Decoder

_MIN_VARIANCE = 0.01  # of a reading's normal score, given its neighbours


def spread(
    series: Series, decoder: Decoder, levels: Codes, person: Integers, random: np.random.Generator
) -> Floats:
    """From 0 to 1, and uniform within each level. It drifts from row to row, and leans towards the rows around."""
    spreads = np.zeros(len(levels))
    rows = np.flatnonzero(levels <= decoder.level_of_code[:-1].max())
    if not len(rows):
        return spreads
    levels, firsts = levels[rows], run_starts(person[rows])
    # A random walk between two mirrors is uniform at every row.
    moves = series.drift * random.standard_normal(len(rows))
    moves[firsts] = 2 * random.random(len(firsts))
    keys = 12**0.5 * np.abs(np.cumsum(moves) % 2 - 1) + _leanings(decoder, levels, person[rows])
    order = np.lexsort((keys, levels))
    ranks = np.empty(len(rows))
    ranks[order] = places_in_runs(levels[order].astype(np.int64))
    fresh = (ranks + random.random(len(rows))) / np.bincount(levels)[levels]
    is_new = (random.random(len(rows)) >= series.repeats) | (levels != np.roll(levels, 1))
    is_new[firsts] = True
    spreads[rows] = fresh[np.maximum.accumulate(np.arange(len(rows)) * is_new)]
    return spreads


def _leanings(decoder: Decoder, levels: Codes, person: Integers) -> Floats:
    """The slope of a reading's log density across its level, were normal scores a Gaussian process."""
    counts = np.bincount(decoder.level_of_code[:-1], decoder.weights[:-1]).astype(np.float64)
    scores = normal_scores(counts)[levels]
    linked = np.append(person[1:] == person[:-1], False)
    neighbours = linked.astype(int) + np.roll(linked, 1)
    around = (linked * np.roll(scores, -1) + np.roll(linked * scores, 1)) / np.maximum(neighbours, 1)
    expected = around * np.clip(around @ scores / (around @ around + 1), 0, 1)
    misses = np.where(neighbours > 0, expected - scores, 0)
    variance = max(misses @ misses / max(np.count_nonzero(neighbours), 1), _MIN_VARIANCE)
    quartiles = (np.cumsum(counts) - np.outer([0.75, 0.25], counts)) / counts.sum()
    low, high = np.vectorize(NormalDist().inv_cdf)(quartiles.clip(1e-6, 1 - 1e-6))
    return np.asarray((0.7 * (high - low))[levels] * misses / variance)
