"""How each two columns rise together, for all pairs at the price of one row's length."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from privmic.arrays import Codes, Floats, Integers
from privmic.curator.backends.partition import Partition
from privmic.curator.queries.base import Aggregate
from privmic.curator.truncation import ContributionBounds
from privmic.privacy.noise import Sensitivity
from privmic.schema.coding import Axis

FULL_WEIGHT = 64
_MAX_SCORE, _MAX_SCORES = 128, 90
_BLOCK = 2**16  # rows at a time. Their sums stay under 2⁵³, so floats hold them exactly in any order.


@dataclass(frozen=True, eq=False)
class Products:
    """A row's products of each two scores of different variables, weighted down to a length of at most `limit`."""

    scores: tuple[Integers, ...]  # [level, score] for each variable
    limit: int

    def __post_init__(self) -> None:
        is_small = all(np.abs(each).max(initial=0) <= _MAX_SCORE for each in self.scores)
        if not (is_small and len(self._owners) <= _MAX_SCORES and 0 < self.limit < 2**24):
            raise ValueError("the scores are too large")

    @cached_property
    def pairs(self) -> tuple[Integers, ...]:
        """The two scores of each product."""
        return np.nonzero(np.less.outer(self._owners, self._owners))

    def factors(self, levels: Codes | Integers) -> tuple[Floats, Integers]:
        """Each row's scores [score, row], and its weight from 0 to FULL_WEIGHT. `levels` is [variable, row]."""
        lines = [each.T.take(own, axis=1) for each, own in zip(self.scores, levels, strict=True)]
        squares = np.array([(each**2).sum(axis=0) for each in lines])
        squared_lengths = (squares.sum(axis=0) ** 2 - (squares**2).sum(axis=0)) // 2
        allowed = (FULL_WEIGHT * self.limit) ** 2 // np.arange(FULL_WEIGHT, 0, -1) ** 2
        return np.vstack(lines, dtype=np.float64), FULL_WEIGHT - np.searchsorted(allowed, squared_lengths)

    def summed(self, levels: Codes | Integers) -> Integers:
        total = np.zeros(len(self.pairs[0]), dtype=np.int64)
        for start in range(0, levels.shape[1], _BLOCK):
            scores, weights = self.factors(levels[:, start : start + _BLOCK])
            total += (scores * weights @ scores.T)[self.pairs].astype(np.int64)
        return total

    @cached_property
    def _owners(self) -> Integers:
        return np.repeat(np.arange(len(self.scores)), [each.shape[1] for each in self.scores])


@dataclass(frozen=True, eq=False)
class ProductSums(Aggregate):
    axes: tuple[Axis, ...]  # the levels of each variable
    products: Products

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """A row's weight is the largest that keeps its vector's L2 norm within FULL_WEIGHT · limit."""
        length = bounds.rows * FULL_WEIGHT * self.products.limit
        return Sensitivity(length * (math.isqrt(len(self.products.pairs[0])) + 1), length**2)

    def exact(self, partition: Partition) -> Integers:
        levels = np.empty((len(self.axes), partition.height), dtype=np.uint16)
        for line, axis in zip(levels, self.axes, strict=True):
            line[:] = axis.groups[partition.codes(axis.coding)]
        return self.products.summed(levels)
