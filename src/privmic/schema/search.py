"""A search among borders for many numbers, on which a binary search would spend its time in missed branches."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from privmic.arrays import Floats, Integers

_FEW_NUMBERS = 2000
_STEPS_A_BORDER, _MAX_STEPS = 32, 1 << 15


class Borders:
    """The line is cut into even steps. Only a number that shares its step with a border is searched for."""

    def __init__(self, rising: Floats, has_tails: bool = False) -> None:
        """With `has_tails`, the outer borders may lie far out, so the steps go by the others."""
        self._borders = rising
        outer, self._room = has_tails * len(rising) // 8, 1.5 * has_tails
        bulk: list[float] = rising[[outer, -1 - outer]].tolist() if len(rising) else [0, 0]
        self._low, self._width = bulk[0], bulk[1] - bulk[0]
        self._steps = min(int(_STEPS_A_BORDER * len(rising) * (1 + 2 * self._room)), _MAX_STEPS)

    def reached(self, numbers: Floats) -> Integers:
        """`np.searchsorted(rising, numbers, side="right")`, but for NaN, which gets any answer."""
        if len(numbers) < _FEW_NUMBERS or not 1e-300 < self._width < 1e300:
            return np.searchsorted(self._borders, numbers, side="right")
        found = self._table.take(self._step_of(numbers)).astype(np.int64)
        unsettled = np.flatnonzero(found < 0)
        found[unsettled] = np.searchsorted(self._borders, numbers[unsettled], side="right")
        return found

    @cached_property
    def _table(self) -> NDArray[np.int32]:
        held = np.bincount(self._step_of(self._borders), minlength=self._steps + 1)
        return np.where(held, -1, np.cumsum(held)).astype(np.int32)

    def _step_of(self, numbers: Floats) -> Integers:
        """Never falls as a number rises, however it is rounded."""
        with np.errstate(all="ignore"):
            places = numbers - (self._low - self._room * self._width)
            places *= self._steps / ((1 + 2 * self._room) * self._width)
            return np.asarray(np.fmax(places.clip(max=self._steps, out=places), 0, out=places), np.int64)
