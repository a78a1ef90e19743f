"""Newton's steps on noisy scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from privmic.aggregates.regression.clipping import Clipper, NoisyScore
from privmic.aggregates.regression.geometry import Geometry
from privmic.aggregates.regression.inference import held_back, newton_step
from privmic.aggregates.regression.matrices import power
from privmic.aggregates.regression.preparation import Prepared
from privmic.arrays import Floats

_STALENESS = 0.3  # the share by which the information may be off between two steps
_SURE_STDS = 1.0
_DAMPING, _MAX_DRIFT = 0.75, 0.65


@dataclass(frozen=True)
class Clipping:
    """How a round clips each person."""

    score: Clipper
    reach: float  # the part of a person's length that their score may take
    information: Clipper
    length: float  # of the information, in upper quartiles


class Walk:
    def __init__(self, prepared: Prepared) -> None:
        self._design, self.geometry = prepared.design, Geometry(prepared)
        self.coefficients = self._design.start

    def measure(self, clipping: Clipping, share: float) -> NoisyScore:
        likelihood = self._design.at(self.coefficients)
        score, information = clipping.score.score(likelihood, share, clipping.information, clipping.reach)
        self.geometry.record(self.coefficients, information, clipping.length)
        return score

    def step(self, scores: Sequence[NoisyScore], is_damped: bool) -> NoisyScore:
        """From the mean of these scores, which is returned."""
        slope, score = _steepened(self.geometry.slope(self.coefficients), scores), scores[-1]
        for _ in range(2):
            optimum = score.coefficients + newton_step(self._design, score, slope)
            score = NoisyScore.mean(scores, self._weights(scores, optimum))
        step = score.coefficients + newton_step(self._design, score, slope) - self.coefficients
        if is_damped and self._design.family != "linear":
            step = _DAMPING * held_back(step, slope, score.noise)
        self.coefficients = self.coefficients + step / max(self.geometry.drift(step) / _MAX_DRIFT, 1)
        return score

    def _weights(self, scores: Sequence[NoisyScore], optimum: Floats) -> Floats:
        """A score that was taken far off counts for less, since the information's error grows with the distance."""
        unit, information = power(scores[-1].noise, -1), self.geometry.information(self.coefficients)
        errors = []
        for score in scores:
            step = optimum - score.coefficients
            stale = self.geometry.carried(information, score.coefficients, optimum, _STALENESS)
            errors.append(np.trace(unit @ (score.noise + stale.error_on(np.outer(step, step)))))
        return np.asarray(np.reciprocal(errors) / np.reciprocal(errors).sum())


def _steepened(slope: Floats, scores: Sequence[NoisyScore]) -> Floats:
    """Along each step over which the score fell by more than the slope and noise explain, lest steps swing wider.

    Clipping can hide most of the information on a rare value.
    """
    for before, after in pairwise(scores):
        step = after.coefficients - before.coefficients
        line, noise = slope @ step, np.sqrt(step @ (before.noise + after.noise) @ step)
        if (excess := step @ (before.value - after.value - line) - _SURE_STDS * noise) > 0 and line.any():
            slope = slope + np.outer(line, line) * excess / (step @ line) ** 2
    return slope
