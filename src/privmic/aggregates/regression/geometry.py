"""What is known so far of the likelihood's curvature, and the ellipsoids to clip people to that follow from it."""

import math
from functools import reduce

import numpy as np

from privmic.aggregates.regression.clipping import Clipper
from privmic.aggregates.regression.matrices import NoisyMatrix, length_between, power
from privmic.aggregates.regression.preparation import Prepared
from privmic.arrays import Floats
from privmic.curator.queries.regression import Moment

# The share by which the information changes when the linear predictor moves by 1.
_CURVING = {"linear": 0.0, "logistic": 0.35, "poisson": 0.6, "cox": 0.6}
# How far a long-tailed term's direction is widened: always, and for each unit of an effect, if residuals grow.
_SCORE_ROOM, _INFORMATION_ROOM, _SLOPE_ROOM = (2.0, 55.0), (0.7, 6.0), (0.15, 1.5)
_DRIFT_ROOM = 2.0  # in an exponential model, where a step counts most far out
_RARE_ROOM = 0.7  # for one who holds a rare value, against the upper quartile along the intercept
_SHORT = 6.0  # upper quartiles, past which clipping takes ever less of the information
# Given a plentiful signal, the information is not clipped at this chance of an event, nor at a rare value.
_PLENTIFUL_SIGNAL, _AT_RISK, _RARE_INFORMATION = 2000, 0.25, 0.12
_MAX_EFFECT = 0.5
_FOLLOWING = 0.45  # how much of their usual rise the other terms keep, far out on such a tail
_SURE_SIGNAL = 500  # below it, noise passes for a long tail
_GUESS_ERROR = 0.5  # of the first guess at the information, which takes the terms to be independent
_OUTDATED = (
    0.6  # information that was clipped this much shorter than the newest falls too far short to be used
)
_SHORTFALL = 0.3  # of the information, when people are clipped at their upper quartile
_CHANCE_MISFIT = (
    1.8  # of the squared scores against the information, as a multiple of what noise gives on average
)


class Geometry:
    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._design, self._purse = prepared, prepared.design, prepared.rough
        size = self._design.size
        self._spread = prepared.spread + 0.01 * prepared.pseudo_rows  # a row's second moments, about
        self._plenty = min(self._purse.signal / _PLENTIFUL_SIGNAL, 1)
        self._measured: list[tuple[Floats, NoisyMatrix, float]] = []
        self._sizes = {"information": 2.0 * size, "score": 1.0 * size}
        if self._purse.curator.budget.pure:  # L1 norms are longer
            self._sizes = {moment: 0.5 * size * each for moment, each in self._sizes.items()}

    def drift(self, step: Floats) -> float:
        """The share by which a step changes the information, from how far it moves a row's linear predictor."""
        spread = self._widened(self._spread, step, (_DRIFT_ROOM * self._design.is_exponential, 0))
        distance = math.sqrt(max(float(step @ spread @ step), 0))
        return _CURVING[self._design.family] * math.sqrt(min(5 / len(step), 1)) * distance

    def record(self, coefficients: Floats, measured: NoisyMatrix, length: float) -> None:
        """Information that was clipped at `length` upper quartiles."""
        self._measured.append((coefficients, measured, length))
        information, intercept = self.information(coefficients), len(self._design.predictors)
        guess = self._ridged(self._prepared.spread, 1) * information.floored()[intercept, intercept]
        floored = information.pooled(NoisyMatrix(guess, _GUESS_ERROR * guess)).floored()
        self._spread = floored / floored[intercept, intercept]

    def information(self, coefficients: Floats) -> NoisyMatrix:
        """The measurements, each counting for less the further off it was taken."""
        moved = [
            self.carried(
                self._grown(matrix, coefficients - place), place, coefficients, _SHORTFALL / length**2
            )
            for place, matrix, length in self._measured
            if length >= _OUTDATED * self._measured[-1][2]
        ]
        return reduce(NoisyMatrix.pooled, moved)

    def carried(self, information: NoisyMatrix, start: Floats, end: Floats, doubt: float) -> NoisyMatrix:
        """With the error that moving adds. As a term nears separation, its information falls exponentially."""
        nearness = (np.abs(end) - 1).clip(0, 1) * (np.arange(len(end)) < len(self._design.predictors))
        drifted = information.drifted(np.hypot(doubt, self.drift(end - start)))
        if self._design.family == "linear" or not nearness.any():
            return drifted
        return drifted.loosened(np.expm1(np.abs(end - start).clip(max=5)) * nearness)

    def slope(self, coefficients: Floats) -> Floats:
        """The information to step by. Clipping understates it along a long tail, where a step would overshoot."""
        always, for_effect = np.multiply(_SLOPE_ROOM, min(_SHORT / self._measured[-1][2], 1))
        return self._widened(self.information(coefficients).floored(), coefficients, (always, for_effect))

    def clipper(
        self, moment: Moment, coefficients: Floats, length: float, share: float, squares: Floats | None = None
    ) -> Clipper:
        """At `length` upper quartiles. Given the squared scores, its noise is shaped like the sampling error."""
        is_score, natural = moment == "score", self._spread
        if squares is not None:
            natural = squares * len(squares) / np.trace(np.linalg.solve(self._spread, squares))
        natural = self._ridged(natural, length**2 / 4 if is_score else length) * self._sizes[moment]
        shape = self._widened(natural, coefficients, _SCORE_ROOM if is_score else _INFORMATION_ROOM)
        guess = Clipper(self._purse, moment, shape, natural if is_score else None)
        found = guess.at_upper_quartile(self._design.at(coefficients), share) if share else guess
        self._sizes[moment] *= length_between(found.shape, shape) ** 2
        return found.stretched(length) if is_score else self._spacious(found.stretched(length))

    def _spacious(self, of_information: Clipper) -> Clipper:
        """With rare events a few people hold the information. Clipping them would make steps overshoot."""
        typical = np.trace(np.linalg.solve(of_information.shape, self._spread))
        typical *= _AT_RISK * self._plenty * self._prepared.event_size
        return of_information.stretched(max(float(typical), 1))

    def covering(self, clipper: Clipper, events: float) -> Clipper:
        """At least so many times as long as a typical event's score.

        Events may be too rare to show among the lengths, and clipping them all would make them seem rarer still.
        """
        typical = np.trace(np.linalg.solve(clipper.shape, self._spread)) ** 0.5
        typical *= (0.7 * len(clipper.shape)) ** 0.5 if self._purse.curator.budget.pure else 1
        return clipper.stretched(max(events * typical * self._prepared.event_size, 1))

    def sparing_rare(self, clipper: Clipper, quartile: Clipper) -> Clipper:
        """With room for an ordinary residual at each rare value, whose few holders do not show in the tail."""
        intercept = len(self._design.predictors)
        usual = _RARE_ROOM * power(quartile.shape, -1)[intercept, intercept] ** -0.5
        extremes = self._prepared.pseudo_rows * max(usual, 1.6 * _RARE_ROOM * self._prepared.event_size) ** 2
        return clipper.containing(extremes)

    def informed_by_rare(self, of_information: Clipper) -> Clipper:
        """With room for each rare value, against what the intercept has."""
        intercept = len(self._design.predictors)
        usual = _RARE_INFORMATION * self._plenty / power(of_information.shape, -1)[intercept, intercept]
        return of_information.containing(usual * self._prepared.pseudo_rows)

    def squared_scores(self, of_scores: Clipper, coefficients: Floats, share: float) -> Floats:
        """Drawn towards a multiple of the information, as they are if the model holds and rows are independent."""
        assert of_scores.natural is not None
        shape = self._widened(of_scores.natural, coefficients, _INFORMATION_ROOM)
        measured = Clipper(of_scores.purse, "squared score", shape).matrix(
            self._design.at(coefficients), share
        )
        root, inverse = power(measured.error, 0.5), power(measured.error, -0.5)
        value, expected = (
            inverse @ each @ inverse for each in (measured.value, self.information(coefficients).floored())
        )
        expected *= max(np.trace(value), len(value)) / np.trace(expected)
        trust = max(
            1 - _CHANCE_MISFIT * len(value) * (len(value) + 1) / 2 / ((value - expected) ** 2).sum(), 0
        )
        blend = root @ (expected + trust * (value - expected)) @ root
        return NoisyMatrix(blend, measured.error * max(trust, 0.01)).floored()

    def _grown(self, information: NoisyMatrix, step: Floats) -> NoisyMatrix:
        """In an exponential model it grows as the expected events do."""
        rise = np.clip(self._spread[len(self._design.predictors)] @ step, -5, 5) * self._design.is_exponential
        return NoisyMatrix(information.value * np.exp(rise), information.error * np.exp(rise))

    def _ridged(self, shape: Floats, room: float) -> Floats:
        """A rare value's direction is not narrowed so far that all who hold it are clipped, given this much room."""
        return shape + self._prepared.pseudo_rows / (1.5 * len(shape) * room)

    def _widened(self, shape: Floats, coefficients: Floats, room: tuple[float, float]) -> Floats:
        """Room for the few people far out on a term. Only that term's estimate pays for it with noise."""
        prepared, count = self._prepared, len(self._design.predictors)
        effects = (np.abs(coefficients) * self._spread.diagonal() ** 0.5)[:count].clip(max=_MAX_EFFECT)
        extra = prepared.long_tails * (room[0] + room[1] * effects * prepared.growth * prepared.long_tails)
        extra *= min(prepared.purse.signal / _SURE_SIGNAL, 1) ** 2
        # Far out, the other terms no longer rise with it, unless they have long tails too.
        rising = np.pad(prepared.long_tails, (0, len(shape) - count))
        lines = shape[:count] * np.maximum(np.eye(count, len(shape)), _FOLLOWING + (1 - _FOLLOWING) * rising)
        return np.asarray(shape + lines.T * (extra / lines.diagonal()) @ lines)
