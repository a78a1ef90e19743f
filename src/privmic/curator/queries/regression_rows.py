"""What each row adds to a regression's score and information.

Only elementwise +, −, ×, ÷ and √ touch a row. Those are rounded the same way wherever the row stands, which
BLAS, sums over rows and vectorised exponentials are not.
"""

from dataclasses import dataclass

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.curator.backends.partition import Partition
from privmic.curator.weights import UNWEIGHTED, Weight
from privmic.schema.coding import Field, Labels

_LARGEST = 2.0**64
_MAX_EXPONENT = 40.0
_HALVINGS = 10


@dataclass(frozen=True)
class NumberTerm:
    """A column's number, clamped to `bounds`, less `centre` and in units of `scale`."""

    field: Field
    bounds: tuple[float, float] = (-_LARGEST, _LARGEST)
    centre: float = 0.0
    scale: float = 1.0

    def values(self, partition: Partition) -> Floats:
        cells = partition.cells(self.field)
        numbers: Floats = (self.field.numbers(cells).clip(*self.bounds) - self.centre) / self.scale
        return numbers[cells.index]


@dataclass(frozen=True)
class LevelTerm:
    """1 for a row that has this code and 0 for any other, less `centre`."""

    coding: Labels
    code: int
    centre: float = 0.0
    scale = 1.0

    def values(self, partition: Partition) -> Floats:
        return np.asarray((partition.codes(self.coding) == self.code) - self.centre)


Term = NumberTerm | LevelTerm


@dataclass(frozen=True)
class Hazard:
    """A baseline hazard that is constant on each piece of time. Its logarithm is linear in a piece's `trends`."""

    time: NumberTerm
    edges: Floats  # a piece includes its upper edge
    trends: Floats  # [piece, trend]; the first trend is 1
    within: Floats  # the hazard of each whole piece, times its trends
    before: Floats  # the same, summed over earlier pieces
    spreads: Floats  # [piece, trend, trend]: the root of the trends' scatter over a follow-up that ends there

    def follow(self, partition: Partition) -> tuple[Integers, Floats, Floats]:
        """Each row's last piece, its cumulative hazard times the trends, and 0 if it outlasts the pieces, else 1."""
        times = self.time.values(partition)
        pieces = np.searchsorted(self.edges[1:-1], times)
        passed = ((times - self.edges[pieces]) / np.diff(self.edges)[pieces]).clip(1e-6, 1)
        cumulative = self.before[pieces] + passed[:, None] * self.within[pieces]
        return pieces, cumulative, np.where(times <= self.edges[-1], 1.0, 0.0)


@dataclass(frozen=True)
class Likelihood:
    """A model at some coefficients: the predictors', then the intercept, then those of a hazard's other trends."""

    family: str
    predictors: tuple[Term, ...]
    outcome: Term  # of a Cox model, the event
    coefficients: Floats
    hazard: Hazard | None = None
    weight: Weight = UNWEIGHTED
    mean_weight: float = 1.0

    def scores(self, partition: Partition) -> Floats:
        """[layer, row, coefficient]: vectors that add up to the gradient of each row's log likelihood.

        A Cox model has two layers: that of the time at risk, then that of the event.
        """
        design, linear = self._design(partition)
        outcome, weights = self.outcome.values(partition), self._weights(partition)
        if self.hazard is None:
            design *= (weights * (outcome - self._mean(linear)))[:, None]
            return design[None]
        pieces, cumulative, in_time = self.hazard.follow(partition)
        layers, first = np.stack([design, design]), len(self.predictors)
        layers[0, :, :first] *= cumulative[:, :1]
        layers[0, :, first:], layers[1, :, first:] = cumulative, self.hazard.trends[pieces]
        layers *= (weights * np.stack([-_exp(linear), outcome * in_time]))[:, :, None]
        return layers

    def information_roots(self, partition: Partition) -> Floats:
        """[layer, row, coefficient]: vectors whose outer products add up to each row's information."""
        design, linear = self._design(partition)
        weights, first = self._weights(partition), len(self.predictors)
        if self.hazard is None:
            mean = self._mean(linear)
            variances = {"logistic": mean * (1 - mean), "poisson": mean}.get(self.family, 1.0)
            design *= np.sqrt(weights * variances)[:, None]
            return design[None]
        pieces, cumulative, _ = self.hazard.follow(partition)
        design[:, first:] = cumulative / cumulative[:, :1]
        roots = np.zeros((cumulative.shape[1], *design.shape))
        roots[0] = design * np.sqrt(cumulative[:, :1])
        roots[1:, :, first + 1 :] = self.hazard.spreads[pieces].transpose(1, 0, 2)
        roots *= np.sqrt(weights * _exp(linear))[:, None]
        return roots

    def _design(self, partition: Partition) -> tuple[Floats, Floats]:
        """[row, coefficient], and each row's linear predictor."""
        design = np.ones((partition.height, len(self.coefficients)), order="F")
        linear = np.full(partition.height, self.coefficients[len(self.predictors)])
        for place, term in enumerate(self.predictors):
            design[:, place] = term.values(partition)
            linear += self.coefficients[place] * design[:, place]
        return design, linear

    def _mean(self, linear: Floats) -> Floats:
        if self.family == "logistic":
            return np.asarray(1 / (1 + _exp(-linear)))
        return linear if self.family == "linear" else _exp(linear)

    def _weights(self, partition: Partition) -> Floats:
        return np.asarray(np.minimum(self.weight.unclipped(partition), self.weight.bound) / self.mean_weight)


def _exp(exponents: Floats) -> Floats:
    """Taylor's series of a small fraction of the exponent, squared back up. It errs by under 1e-6."""
    small = exponents.clip(-_MAX_EXPONENT, _MAX_EXPONENT) / 2**_HALVINGS
    result: Floats = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small / 24)))
    for _ in range(_HALVINGS):
        result *= result
    return result
