"""A search among borders for many numbers, on which a binary search would spend its time in missed branches."""

import numpy as np

from privmic.arrays import Floats, Integers

_FEW_NUMBERS = 4000
_MAX_STEPS = 1 << 14


def borders_reached(borders: Floats, numbers: Floats) -> Integers:
    """`np.searchsorted(borders, numbers, side="right")`, but for NaN, which gets any answer.

    The line is cut into even steps. Only a number that shares its step with a border is searched for.
    """
    bulk = borders[(outer := len(borders) // 8) : len(borders) - outer].tolist()
    if len(numbers) < _FEW_NUMBERS or not (bulk and 1e-300 < (width := bulk[-1] - bulk[0]) < 1e300):
        return np.searchsorted(borders, numbers, side="right")
    steps = min(len(numbers) // 8, _MAX_STEPS)

    def step_of(values: Floats) -> Integers:
        """Never falls as a value rises, however it is rounded. The bulk takes the middle quarter."""
        with np.errstate(all="ignore"):
            places = values - bulk[0]
            places *= steps / 4 / width
            places += 3 * steps / 8
            return np.asarray(np.fmax(places.clip(max=steps, out=places), 0, out=places).astype(np.int64))

    held = np.bincount(step_of(borders), minlength=steps + 1)
    found = np.where(held, -1, np.cumsum(held)).take(step_of(numbers))
    unsettled = np.flatnonzero(found < 0)
    found[unsettled] = np.searchsorted(borders, numbers[unsettled], side="right")
    return found
