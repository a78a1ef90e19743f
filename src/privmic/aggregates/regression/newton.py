"""Fitting: cheap, hard-clipped Newton steps to come near, then dear ones that clip almost nobody.

Lengths to clip at are in upper quartiles of people's lengths. They grow as the noise falls.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from privmic.aggregates.regression.clipping import Clipper, NoisyScore
from privmic.aggregates.regression.geometry import Geometry
from privmic.aggregates.regression.inference import Fit, conclude, held_back, newton_step
from privmic.aggregates.regression.matrices import length_between, power
from privmic.aggregates.regression.preparation import Prepared
from privmic.arrays import Floats


class _Schedule(NamedTuple):
    """Shares are of what is left before the rough rounds, or after them. A rise is of a round's over the last's."""

    rough_share: float
    rough_rounds: int  # at least
    rough_rise: float
    pick_share: float
    squares_share: float
    tail_share: float
    last_rounds: int
    last_rise: float


# Pure costs add up as the noise's inverse, not as its square, so a few dear questions beat many cheap ones.
_GAUSSIAN, _PURE = (
    _Schedule(0.09, 3, 1.5, 0.01, 0.03, 0.05, 5, 1.6),
    _Schedule(0.25, 2, 1.5, 0.02, 0.05, 0.05, 2, 2.0),
)
_MAX_ROUNDS = 10
_ROUGH_LENGTH, _SHAPING_LENGTH, _INFORMATION_LENGTH, _EVENT_LENGTHS = 1.4, 3.0, 2.5, 1.5
_ROUGH_REACH, _LAST_REACH = 0.8, 1.0  # the part of a person's length that their score may take
# Of the length that clipping takes off, the part that is expected to bias a direction, and the part allowed for.
_LIKELY_BIAS, _ALLOWED_BIAS = 0.22, 0.27
_MIN_PICK_PRECISION = 8  # a rougher pick is worse than the last length
_STALENESS = 0.3  # the share by which the information may be off between two steps
_DAMPING, _MAX_DRIFT, _NEAR = 0.75, 0.65, 0.02


def fit(prepared: Prepared) -> Fit:
    """Spends all that is left."""
    fitter = _Fitter(prepared)
    fitter.approach()
    return fitter.finish()


def _rising(rounds: int, rise: float, total: float) -> Floats:
    parts = rise ** np.arange(rounds)
    return np.asarray(total * parts / parts.sum())


@dataclass(frozen=True)
class _Clipping:
    """How a round clips. The information's `length` is in upper quartiles."""

    score: Clipper
    reach: float
    information: Clipper
    length: float


class _Fitter:
    def __init__(self, prepared: Prepared) -> None:
        self._purse, self._design, self._geometry = prepared.purse, prepared.design, Geometry(prepared)
        self._coefficients = self._design.start
        self._schedule = _PURE if self._purse.curator.budget.pure else _GAUSSIAN

    def approach(self) -> None:
        """Ever dearer rounds, until a step is short and mostly noise."""
        purse, geometry, scores = self._purse, self._geometry, list[NoisyScore]()
        plan = self._schedule
        rounds = np.clip(
            int(1.3 * np.log2(self._precision(plan.rough_share) / 6)), plan.rough_rounds, _MAX_ROUNDS
        )
        for share in _rising(rounds, plan.rough_rise, plan.rough_share * purse.curator.left):
            pick, start = purse.share(25, 0.1 * share), self._coefficients
            pick *= purse.people / purse.noise(pick) > _MIN_PICK_PRECISION
            length = _ROUGH_LENGTH * max(self._precision(share / 2) / 25, 1) ** 0.7
            of_score = geometry.covering(
                geometry.clipper("score", start, (_ROUGH_LENGTH * length) ** 0.5, pick), 1
            )
            clipping = _Clipping(
                of_score, _ROUGH_REACH, geometry.clipper("information", start, length, pick), length
            )
            scores.append(last := self._measure(clipping, share - 2 * pick))
            self._step(scores, self._design.is_exponential)
            is_noise = last.value @ np.linalg.solve(last.noise, last.value) < 2.5 * len(start)
            if (
                len(scores) >= plan.rough_rounds
                and is_noise
                and np.abs(self._coefficients - start).max() < _NEAR
            ):
                break

    def finish(self) -> Fit:
        """The rough scores are not used again, since clipping moved their root."""
        purse, geometry, start, left = (
            self._purse,
            self._geometry,
            self._coefficients,
            self._purse.curator.left,
        )
        pick = purse.share(40, self._schedule.pick_share * left)
        squares, squares_length, quartile = self._squared_scores(pick, self._schedule.squares_share * left)
        tail = quartile.tail(self._design.at(start), self._schedule.tail_share * left)
        left = purse.curator.left - pick
        of_score = quartile.stretched(tail.best_length(purse.noise(left), _LIKELY_BIAS))
        length = max(_INFORMATION_LENGTH * (self._precision(left) / 40) ** 0.7, 1.5)
        of_information = geometry.clipper("information", start, length, pick)
        of_score = geometry.covering(of_score, _EVENT_LENGTHS)
        clipping = _Clipping(geometry.sparing_rare(of_score, quartile), _LAST_REACH, of_information, length)
        scores = []
        for share in _rising(self._schedule.last_rounds, self._schedule.last_rise, purse.curator.left):
            scores.append(self._measure(clipping, share))
            score = self._step(scores, len(scores) < self._schedule.last_rounds)

        length = length_between(of_score.shape, quartile.shape)
        sampling = squares * max(tail.squares(length) / tail.squares(squares_length), 1)
        bias = (_ALLOWED_BIAS * tail.excess(length)) ** 2 * quartile.shape
        information, clipped = geometry.information(self._coefficients), tail.past(length) / purse.people
        return conclude(self._design, self._coefficients, score, information, sampling, bias, clipped)

    def _squared_scores(self, pick: float, share: float) -> tuple[Floats, float, Clipper]:
        """With the length that they were clipped at, and the upper quartile of a clipper that has their shape."""
        geometry, length = self._geometry, _SHAPING_LENGTH * max(self._purse.signal / 600, 0.1) ** 0.3
        quartile = geometry.clipper("score", self._coefficients, length, pick).stretched(1 / length)
        wide = geometry.covering(quartile.stretched(max(0.07 * self._precision(share), 1.7) ** 0.4), 1)
        squares = geometry.squared_scores(wide, self._coefficients, share)
        shaped = geometry.clipper("score", self._coefficients, length, pick, squares)
        return squares, length_between(wide.shape, quartile.shape), shaped.stretched(1 / length)

    def _precision(self, share: float) -> float:
        """The people for each coefficient, against the noise on a count that had this share.

        An L1 norm grows with the entries, so pure noise counts for more.
        """
        size = self._design.size
        return (
            self._purse.people
            / size ** (2 if self._purse.curator.budget.pure else 1)
            / self._purse.noise(share)
        )

    def _measure(self, clipping: _Clipping, share: float) -> NoisyScore:
        likelihood = self._design.at(self._coefficients)
        score, information = clipping.score.score(likelihood, share, clipping.information, clipping.reach)
        self._geometry.record(self._coefficients, information, clipping.length)
        return score

    def _step(self, scores: Sequence[NoisyScore], is_damped: bool) -> NoisyScore:
        """From the mean of these scores, which is returned."""
        slope, score = self._geometry.slope(self._coefficients), scores[-1]
        for _ in range(2):
            optimum = score.coefficients + newton_step(self._design, score, slope)
            score = NoisyScore.mean(scores, self._weights(scores, optimum))
        step = score.coefficients + newton_step(self._design, score, slope) - self._coefficients
        if is_damped and self._design.family != "linear":
            step = _DAMPING * held_back(step, slope, score.noise)
        self._coefficients = self._coefficients + step / max(self._geometry.drift(step) / _MAX_DRIFT, 1)
        return score

    def _weights(self, scores: Sequence[NoisyScore], optimum: Floats) -> Floats:
        """A score that was taken far off counts for less, since the information's error grows with the distance."""
        unit, information = power(scores[-1].noise, -1), self._geometry.information(self._coefficients)
        errors = []
        for score in scores:
            step = optimum - score.coefficients
            stale = self._geometry.carried(information, score.coefficients, optimum, _STALENESS)
            errors.append(np.trace(unit @ (score.noise + stale.error_on(np.outer(step, step)))))
        return np.asarray(np.reciprocal(errors) / np.reciprocal(errors).sum())
