"""Quantiles by the exponential mechanism: half of the budget picks a value, and half the reach of its interval."""

import math
from collections.abc import Callable
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl

from privmic.aggregates.intervals import CONFIDENCE, blanked, pick_scale
from privmic.aggregates.stats.request import Statistic
from privmic.arrays import Floats
from privmic.curator.curator import Curator
from privmic.curator.grouping import Grouping
from privmic.curator.queries.group_counts import QuantileWindow
from privmic.curator.weights import Weight
from privmic.schema.coding import Field, Lattice
from privmic.schema.column import Column

_MAX_CANDIDATES = 4096  # in one pick
_MAX_WINDOWS = 256  # more than the reaches of any lattice
_MAX_CELLS = 4_000_000  # candidates in all groups together
# In units of the pick's scale: the favour of each wider interval, and how much deeper it must be than the last.
_FAVOUR, _GROWTH = 0.6, 1.0


def spare_scales(confidence: float = CONFIDENCE, favour: float = _FAVOUR, growth: float = _GROWTH) -> float:
    """How deep inside its interval to ask the quantile to lie, in units of the pick's scale.

    On any data the odds of a miss are then at most those of `confidence`. Measure scores from the favour of the
    widest window that misses. The k-th narrower than it scores at most −spare − min(k, 2) · growth − k · favour.
    Of the windows that hold the quantile, two neighbours score x + favour and 2 · favour − x or more, where the
    depth passes `spare`; or else one scores spare + favour, which is more still.
    """
    steps = np.arange(_MAX_WINDOWS)
    misses, holds = np.exp(-np.minimum(steps, 2) * growth - steps * favour).sum(), 2 * math.exp(1.5 * favour)
    return max(math.log(misses / holds * confidence / (1 - confidence)), math.log(2) + favour / 2)


def quantile(
    curator: Curator, statistic: Statistic, grouping: Grouping, column: Column, weight: Weight, share: float
) -> list[pl.Series]:
    """The true quantile is the least tick that has the level's share of the rows at or below it."""
    lattice, level, step = _lattice(column), statistic.level, str(statistic)
    assert level is not None
    window = partial(
        QuantileWindow, grouping, Field(statistic.of.column, str(column.type)), lattice, level, weight
    )
    centres = _locate(
        lambda lows, highs, part: curator.select(step, window(lows, highs), [share / 2 * part]),
        lattice,
        grouping.size,
    )
    move = max(level.numerator, level.denominator - level.numerator) * weight.ticks
    scale = pick_scale(curator.budget, curator.bounds, share / 2, move)
    favour, growth = round(scale * _FAVOUR), math.ceil(scale * _GROWTH)
    offsets = math.ceil(scale * spare_scales(CONFIDENCE, favour / scale, growth / scale)), favour, growth
    lows, highs = (np.clip(centres + sign * _reaches(lattice), lattice.low, lattice.high) for sign in (-1, 1))
    picked = (np.arange(grouping.size), curator.select(step, window(lows, highs, *offsets), [share / 2]))
    ends = blanked(np.array([centres[:, 0], lows[picked], highs[picked]]), lattice.low, lattice.high)
    tick = Decimal(repr(lattice.step))  # so that 3 ticks of 0.1 are 0.3
    return [column.series(np.array([float(Decimal(ticks) * tick) for ticks in end])) for end in ends]


def _lattice(column: Column) -> Lattice:
    """A float with no step gets the finest decimal one that two picks can settle."""
    assert column.bounds is not None
    if column.type in ("float", "duration") and column.step is None:
        least = max((column.bounds[1] - column.bounds[0]) / _MAX_CANDIDATES**2, 1e-100)
        column = column.model_copy(update={"step": float(f"1e{math.ceil(math.log10(least))}")})
    return column.lattice


def _locate(pick: Callable[[Floats, Floats, float], list[int]], lattice: Lattice, groups: int) -> Floats:
    """[group, 1]. Each pick narrows the range down, to one tick in the end."""
    ticks = lattice.high - lattice.low + 1
    picks = max(math.ceil(math.log(ticks, min(_MAX_CANDIDATES, _MAX_CELLS // groups)) - 1e-9), 1)
    cells = math.ceil(ticks ** (1 / picks))
    starts = bottom = np.full((groups, 1), float(lattice.low))
    for width in (float(cells**power) for power in reversed(range(picks))):
        picked = pick(bottom, starts + width * np.arange(1, cells + 1) - 1, 1 / picks)
        starts = starts + width * np.array(picked)[:, None]
    return np.asarray(np.minimum(starts, lattice.high))


def _reaches(lattice: Lattice) -> Floats:
    """The candidate reaches of an interval. The last spans the range."""
    doublings = math.log2(lattice.high - lattice.low + 1)
    return np.unique(np.floor(2 ** (np.arange(-1, math.ceil(2 * doublings) + 1) / 2)))
