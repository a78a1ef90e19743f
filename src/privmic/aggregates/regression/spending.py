"""Preparatory questions need only be rough, so with many people they cost next to nothing."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from privmic.arrays import Floats
from privmic.curator.curator import Curator
from privmic.curator.queries.base import Aggregate
from privmic.curator.queries.people import PeopleByRows
from privmic.curator.queries.regression import QuantileCell
from privmic.curator.transformations import Subsample
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.errors import TooFewPeopleError
from privmic.privacy.selection import pick_epsilon

_COUNT_SHARE = 0.004
# Of what a question may cost. Where that buys more than it needs, it makes a wild answer rarer.
_MIN_PART = 0.06
_MIN_PEOPLE, _MIN_SIGNAL = 20, 50
_ENOUGH_PEOPLE, _ENOUGH_SIGNAL, _ENOUGH_RARE = 15_000, 3000, 150
_LONG = 2**20


@dataclass(frozen=True)
class Purse:
    curator: Curator
    people: float  # a noisy count
    rate: float = 1.0  # the share of all the people that these are

    @classmethod
    def counted(cls, curator: Curator) -> Self:
        """A first count is cheap, and is repeated at a higher price if it leaves doubt."""
        for share in (_COUNT_SHARE, 6 * _COUNT_SHARE):
            (answer,) = curator.measure("count people", [PeopleByRows((1,))], [share])
            purse = cls(curator, float(answer.counts[0]))
            if purse.people > 12 * answer.std:
                break
        if purse.people < _MIN_PEOPLE or purse.signal < _MIN_SIGNAL:
            raise too_few("with a value in every column of the regression", "Use more people")
        return purse

    def one_row_each(self) -> Self:
        return replace(self, curator=self.curator.transformed(Truncation(ContributionBounds.of(1))))

    def enough(self, rarest: float) -> Self:
        """As few of the people as rough questions need, given the share of them that hold the rarest value."""
        noise = self.noise(1.0)
        needed = max(_ENOUGH_PEOPLE, _ENOUGH_SIGNAL * noise, _ENOUGH_RARE * max(noise, 3) / max(rarest, 1e-9))
        if (rate := needed / self.people) > 0.5:
            return self
        return type(self)(self.curator.transformed(Subsample(rate)), needed, rate)

    @property
    def signal(self) -> float:
        """The people, against the noise on a count that had the whole budget."""
        return self.people / self.noise(1.0)

    def noise(self, share: float) -> float:
        """For each unit of a long vector's length. On a count itself, slight Laplace noise would all but vanish."""
        return ContributionBounds.of(1).noise(self.curator.budget, share, _LONG).std / _LONG

    def share(self, precision: float, most: float) -> float:
        """What it costs to make a count's noise `precision` times smaller than the people, up to `most`."""
        wanted = 1.4 * precision / self.signal if self.curator.budget.pure else (precision / self.signal) ** 2
        return float(np.clip(wanted, _MIN_PART * most, most))

    def quantile_cell(
        self,
        step: str,
        histogram: Aggregate,
        level: Fraction,
        surprises: Floats,
        share: float,
        kind: type[QuantileCell] = QuantileCell,
    ) -> int:
        """A cell's surprise is minus the logarithm of its chance beforehand."""
        budget = self.curator.budget
        epsilon = float(pick_epsilon(budget.amount * Fraction(share), budget.pure))
        unit = 2 * max(level.numerator, level.denominator - level.numerator) / epsilon
        query = kind(histogram, level, np.rint(surprises * unit).astype(np.int64))
        return self.curator.select(step, query, [share])[0]


def too_few(which: str, remedy: str) -> TooFewPeopleError:
    return TooFewPeopleError(
        f"For this ε there are too few people {which}. The budget is spent. {remedy}, or use a larger ε."
    )
