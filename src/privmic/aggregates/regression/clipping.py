"""Clipped sums in the coefficients' own basis, and the lengths to clip at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from privmic.aggregates.regression.matrices import NoisyMatrix, from_triangle, power
from privmic.aggregates.regression.spending import Purse
from privmic.aggregates.regression.tail import EDGES, LengthTail
from privmic.arrays import Floats
from privmic.curator.queries.base import Aggregate
from privmic.curator.queries.regression import (
    ClippedSum,
    LengthQuantile,
    Moment,
    PeopleByLength,
    ScoreAndInformation,
)
from privmic.curator.queries.regression_rows import Likelihood
from privmic.curator.queries.regression_sums import BOUND

_STEP = "choose where to clip"
_LENGTHS = 2.0 ** (np.arange(-112, 73) / 8)


@dataclass(frozen=True)
class NoisyScore:
    """The score at some coefficients, and the covariance of its noise."""

    coefficients: Floats
    value: Floats
    noise: Floats

    def size(self, sampling: Floats | float) -> float:
        """The root mean square of its entries, in the standard errors that its noise and this covariance give."""
        return float(np.sqrt(self.value @ power(self.noise + sampling, -1) @ self.value / len(self.value)))

    @classmethod
    def mean(cls, scores: Sequence[Self], weights: Floats) -> Self:
        """The score is all but linear near the optimum, so the mean of some is the score at their mean."""
        return cls(
            weights @ [score.coefficients for score in scores],
            weights @ [score.value for score in scores],
            np.tensordot(weights**2, [score.noise for score in scores], 1),
        )


@dataclass(frozen=True)
class Clipper:
    """Asks for sums of a moment in which each person is clipped to the ellipsoid of the matrix `shape`.

    Given a `natural` shape, a score moves to the ellipsoid's nearest point by that measure, not straight inwards.
    """

    purse: Purse
    moment: Moment
    shape: Floats
    natural: Floats | None = None

    def stretched(self, length: float) -> Self:
        """The clipper that lets a person be `length` times as long."""
        factor = length ** (2 if self.moment == "score" else 1)
        return replace(
            self, shape=self.shape * factor, natural=None if self.natural is None else self.natural * factor
        )

    def containing(self, shape: Floats) -> Self:
        """Widened no more than it takes to contain this ellipsoid."""
        return replace(self, shape=NoisyMatrix(self.shape, shape).mapped(lambda values: values.clip(min=1)))

    def of(self, purse: Purse) -> Self:
        return replace(self, purse=purse)

    def at_upper_quartile(self, likelihood: Likelihood, share: float) -> Self:
        """The clipper that about a quarter of the people pass. It is expected to be near this one."""
        histogram, surprises = (
            PeopleByLength(self._query(likelihood), _LENGTHS[:-1]),
            np.abs(np.log2(_LENGTHS)),
        )
        cell = self.purse.quantile_cell(_STEP, histogram, Fraction(3, 4), surprises, share, LengthQuantile)
        return self.stretched(float(_LENGTHS[cell]))

    def tail(self, likelihood: Likelihood, share: float) -> LengthTail:
        """Given that this clipper is at about the upper quartile."""
        histogram = PeopleByLength(self._query(likelihood), EDGES)
        return LengthTail.fitted(self.purse.curator.measure(_STEP, [histogram], [share])[0])

    def score(
        self, likelihood: Likelihood, share: float, of_information: Self, reach: float
    ) -> tuple[NoisyScore, NoisyMatrix]:
        """With the information. A score takes at most the part `reach` of a person's length, and it has the rest."""
        wide = self.stretched(1 / reach)
        query = ScoreAndInformation(wide._query(likelihood), of_information._query(likelihood), reach)
        entries, std = self._measure("sum the score and the information", query, share)
        score, information = np.split(entries, [len(self.shape)])
        return (
            NoisyScore(likelihood.coefficients, wide._axes[0] @ score, std**2 * wide.shape),
            of_information._matrix(information, std),
        )

    def matrix(self, likelihood: Likelihood, share: float) -> NoisyMatrix:
        return self._matrix(*self._measure(f"sum the {self.moment}", self._query(likelihood), share))

    def _matrix(self, entries: Floats, std: float) -> NoisyMatrix:
        axes = self._axes[0]
        return NoisyMatrix(axes @ from_triangle(entries, len(axes)) @ axes.T, std * self.shape)

    def _measure(self, step: str, query: Aggregate, share: float) -> tuple[Floats, float]:
        (answer,) = self.purse.curator.measure(step, [query], [share])
        return answer.counts / BOUND / self.purse.rate, answer.std / BOUND / self.purse.rate

    def _query(self, likelihood: Likelihood) -> ClippedSum:
        axes, yielding = self._axes
        return ClippedSum(
            likelihood, self.moment, np.asarray(np.linalg.inv(axes)), self.purse.curator.budget.pure, yielding
        )

    @cached_property
    def _axes(self) -> tuple[Floats, tuple[float, ...]]:
        """The ellipsoid's half axes, one a column, and how readily a score gives way along each."""
        root, inverse = power(self.shape, 0.5), power(self.shape, -0.5)
        if self.natural is None or np.array_equal(self.natural, self.shape):
            return root, ()
        values, vectors = np.linalg.eigh(inverse @ self.natural @ inverse)
        return root @ vectors, tuple((values / values.max()).clip(min=1e-6))
