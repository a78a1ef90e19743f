"""Holding a table's margins while its log odds change. Tables are [context, level]."""

import numpy as np

from privmic.arrays import Floats
from privmic.compiled import compiled
from privmic.synthesis.model.particles import Chances

_BALANCINGS = 3


@compiled(fastmath=True)
def match_margins(table: Floats, row_sums: Floats, column_sums: Floats, scales: Floats) -> None:
    """Rescale rows and columns in place towards these sums, and multiply `scales` by the columns' factors."""
    rows, levels = table.shape
    factors, sums = np.zeros(levels), np.zeros(levels)
    for attempt in range(40):
        worst = 0.0
        for level in range(levels):
            if not attempt:
                factors[level] = 1.0
            elif sums[level] > 0:
                factors[level] = min(max(column_sums[level] / (sums[level] + 1e-30), 1e-5), 1e5)
                worst = max(worst, abs(column_sums[level] - sums[level]))
            scales[level] *= factors[level]
            sums[level] = 0.0
        for row in range(rows):
            total = 1e-100
            for level in range(levels):
                total += table[row, level] * factors[level]
            for level in range(levels):
                table[row, level] *= factors[level] * (row_sums[row] / total)
                sums[level] += table[row, level]
        if attempt and worst < 1.0:
            break


@compiled(fastmath=True)
def respond(change: Floats, table: Floats, conditional: Floats, inverse: Floats) -> Floats:
    """How the table moves under a small change of its log odds, when both margins are held."""
    rows, levels = table.shape
    moved, column_moves = np.zeros(rows * levels), np.zeros(levels)
    for row in range(rows):
        mean = 0.0
        for level in range(levels):
            mean += conditional[row, level] * change[row * levels + level]
        for level in range(levels):
            moved[row * levels + level] = table[row, level] * (change[row * levels + level] - mean)
            column_moves[level] += moved[row * levels + level]
    offsets = np.zeros(levels)
    for level in range(levels):
        for other in range(levels):
            offsets[level] += inverse[level, other] * column_moves[other]
    for row in range(rows):
        mean = 0.0
        for level in range(levels):
            mean += conditional[row, level] * offsets[level]
        for level in range(levels):
            moved[row * levels + level] -= table[row, level] * (offsets[level] - mean)
    return moved


def reachable(chances: Chances, counts: Floats) -> tuple[Floats, Floats]:
    """The counts nearest to these that rows with such chances can have, and the factor of each level that gives them.

    Under masks there are few kinds of row, so they are balanced by kind.
    """
    _, first, repeats = np.unique(
        chances @ np.sqrt(np.arange(2, len(counts) + 2, dtype=np.float32)),
        return_index=True,
        return_counts=True,
    )
    table, scales = chances[first].astype(np.float64), np.ones(len(counts))
    for _ in range(_BALANCINGS):
        match_margins(table, repeats * (counts.sum() / len(chances)), counts, scales)
        scales = bounded(scales)
    return table.sum(axis=0) + 1e-9, scales


def bounded(odds: Floats) -> Floats:
    return np.asarray(np.maximum(odds / odds.max(), 1e-40))
