"""From noisy scores and information to estimates, with all that may have moved them in their covariance."""

from dataclasses import dataclass

import numpy as np

from privmic.aggregates.regression.clipping import NoisyScore
from privmic.aggregates.regression.design import Design
from privmic.aggregates.regression.matrices import NoisyMatrix, power
from privmic.arrays import Flags, Floats

_PRIOR_STD, _INTERCEPT_STD = 3.0, 50.0  # of centred and scaled terms
_USUAL_STEP = 0.5
_MAX_PRIOR_SHARE = 0.25
_LARGE_EFFECT, _MAX_LARGE_STD, _MAX_EFFECT = 2.0, 0.5, 7.0
_SLOPE_DOUBT = 0.2  # the share by which the information may differ from the slope of the clipped score
_DOUBT = 1.6  # the standard errors by which noise may have raised the information


@dataclass(frozen=True)
class Fit:
    """Of a design's named terms, in their own units. A term that the data leave open has an infinite variance."""

    estimates: Floats
    variances: Floats
    sampling_variances: Floats  # what they would be without privacy
    clipped_share: float = 0.0  # of the people

    @property
    def widening(self) -> float | None:
        """How many times as wide as without privacy the median interval is, unless it is open."""
        median = float(np.median(np.sqrt(self.variances / self.sampling_variances)))
        return round(median, 2) if median < np.inf else None


def prior_precisions(design: Design) -> Floats:
    """A prior so weak that it only steadies what the data leave open."""
    return np.where(np.arange(design.size) == len(design.predictors), _INTERCEPT_STD, _PRIOR_STD) ** -2.0


def newton_step(design: Design, score: NoisyScore, slope: Floats) -> Floats:
    return _posterior(design, score, slope, score.noise)[0]


def held_back(step: Floats, slope: Floats, noise: Floats) -> Floats:
    """Less of a step in directions where its noise is as large as a usual step, and could lead far astray."""
    inverse = np.linalg.inv(slope)
    return np.asarray(np.linalg.solve(np.eye(len(step)) + inverse @ noise @ inverse / _USUAL_STEP**2, step))


def conclude(
    design: Design,
    optimum: Floats,
    score: NoisyScore,
    information: NoisyMatrix,
    sampling: Floats,
    bias: Floats,
    clipped: float,
) -> Fit:
    """`sampling` and `bias` are covariances of the score: from drawing the people, and from clipping them."""
    step, noise = _posterior(design, score, information.floored(), score.noise)
    # As in Fieller's interval, a direction whose information noise could have made is left wholly open.
    least = information.mapped(lambda values: np.sqrt(np.maximum(np.maximum(values, 0) ** 2 - _DOUBT**2, 0)))
    errors = (
        sampling
        + bias
        + score.noise
        + information.drifted(_SLOPE_DOUBT).error_on(np.outer(step, step) + noise)
    )
    covariance = _posterior(design, score, least, errors)[1]
    if design.baseline is not None:
        covariance += np.diag((design.baseline.roughness * optimum) ** 2)
    own = _posterior(design, score, information.floored(), sampling)[1]
    return in_own_units(design, optimum, covariance, own, clipped)


def in_own_units(
    design: Design, coefficients: Floats, covariance: Floats, sampling: Floats, clipped: float = 0.0
) -> Fit:
    matrix, offsets = design.in_own_units()
    variances, own = (np.einsum("ij,jk,ik->i", matrix, each, matrix) for each in (covariance, sampling))
    prior_shares = variances / (matrix**2 @ np.full(design.size, _PRIOR_STD**2))
    is_open = (prior_shares > _MAX_PRIOR_SHARE) | _runs_off(design, coefficients, covariance, matrix)
    # The prior gets no credit for narrowing an interval.
    variances = np.where(is_open, np.inf, variances / (1 - np.minimum(prior_shares, _MAX_PRIOR_SHARE)))
    return Fit(matrix @ coefficients + offsets, variances, own, clipped)


def _runs_off(design: Design, coefficients: Floats, covariance: Floats, matrix: Floats) -> Flags:
    """An effect that is huge, or large and unsure, may be separation: a likelihood with no peak to lie around."""
    sizes, stds = (
        each[: len(design.predictors)] for each in (np.abs(coefficients), covariance.diagonal() ** 0.5)
    )
    huge = (sizes > _MAX_EFFECT) | ((sizes > _LARGE_EFFECT) & (stds > _MAX_LARGE_STD))
    return np.asarray((matrix[:, : len(huge)] != 0) @ huge & (design.family != "linear"))


def _posterior(design: Design, score: NoisyScore, slope: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """The step to the optimum and its covariance, if the score is `slope` times that step, but for these errors."""
    whitening, prior = power(errors, -0.5), prior_precisions(design)
    rise = whitening @ slope
    covariance = power(rise.T @ rise + np.diag(prior), -1)
    return covariance @ (
        rise.T @ whitening @ score.value - prior * (score.coefficients - design.start)
    ), covariance
