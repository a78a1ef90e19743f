"""Values that no row has, beside values that many have: a smooth fit would give them noise."""

from itertools import pairwise

import numpy as np

from privmic.arrays import Floats

SURE = 3.5  # standard deviations past which a count is not just noise
_CLIFF = 12


def with_holes(masses: Floats, ticks: Floats, std: float) -> Floats:
    """Empty what lies between two common values, as in 1, 2, 9, if the fall into it is a cliff and it holds noise."""
    masses, common = masses.copy(), np.flatnonzero((ticks == 1) & (masses > SURE * std))
    middle = np.searchsorted(np.cumsum(masses), masses.sum() / 2)
    for before, after in pairwise(common):
        between = masses[before + 1 : after]
        inner = masses[before if before >= middle else after]
        is_level = min(masses[before], masses[after]) > 1.5 * SURE * std and between.max(initial=0) < std
        if (inner > _CLIFF * std or is_level) and between.sum() < 1.5 * std * min(len(between), 4) ** 0.5:
            between[:] = 0
    return masses


def with_cliffs(masses: Floats, ticks: Floats, std: float) -> Floats:
    return _with_cliff(_with_cliff(masses, ticks, std)[::-1], ticks[::-1], std)[::-1]


def _with_cliff(masses: Floats, ticks: Floats, std: float) -> Floats:
    """Empty what lies past the last common value, as month 13 does, if it holds noise and the values had not faded."""
    common = np.flatnonzero(masses > 2 * SURE * std)
    if (
        not len(common)
        or ticks[last := common[-1]] > 1
        or masses[last + 1 :].sum() > min(SURE * std, masses[last] / 4)
    ):
        return masses
    has_faded = last > 0 and masses[last] < 0.4 * masses[last - 1] / ticks[last - 1]
    return masses if has_faded else np.where(np.arange(len(masses)) > last, 0.0, masses)
