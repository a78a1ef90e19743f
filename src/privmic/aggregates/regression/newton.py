"""Fitting: cheap, hard-clipped rounds to come near, then dear ones that clip almost nobody.

Lengths to clip at are in upper quartiles of people's lengths. They grow as the noise falls.
"""

from typing import NamedTuple

import numpy as np

from privmic.aggregates.regression.clipping import Clipper, NoisyScore
from privmic.aggregates.regression.inference import Fit, conclude
from privmic.aggregates.regression.matrices import length_between
from privmic.aggregates.regression.preparation import Prepared
from privmic.aggregates.regression.spending import Purse
from privmic.aggregates.regression.walk import Clipping, Walk
from privmic.arrays import Floats


class _Schedule(NamedTuple):
    """Shares are of what is left before the rough rounds, or after them."""

    rough_share: float
    rough_rounds: int  # at least
    pick_share: float
    squares_share: float
    tail_share: float
    last_rounds: int  # at least


_GAUSSIAN = _Schedule(0.09, 3, 0.01, 0.03, 0.05, 5)
_PURE = _Schedule(0.25, 2, 0.02, 0.05, 0.05, 2)  # halving a share doubles its noise, so questions are fewer
_MAX_ROUNDS, _RISE = 10, 1.6  # of each round's share over the one before
_ROUGH_LENGTH, _SHAPING_LENGTH, _INFORMATION_LENGTH, _EVENT_LENGTHS = 1.4, 3.0, 2.5, 1.5
_ROUGH_REACH = 0.8  # far from the root most may be clipped, and their information is still needed
# Of the length that clipping takes off, the part that is expected to bias a direction, and the part allowed for.
_LIKELY_BIAS, _ALLOWED_BIAS = 0.22, 0.27
_MIN_PICK_PRECISION = 8  # a rougher pick is worse than the last length
_NEAR, _FAR = (
    0.02,
    5.0,
)  # a step that ends the rough rounds; the standard errors of a score that adds a last one


def fit(prepared: Prepared) -> Fit:
    """Spends all that is left."""
    walk, schedule = Walk(prepared), _PURE if prepared.purse.curator.budget.pure else _GAUSSIAN
    _approach(walk, prepared, schedule)
    return _finish(walk, prepared, schedule)


def _approach(walk: Walk, prepared: Prepared, schedule: _Schedule) -> None:
    """Ever dearer rounds, until a step is short and mostly noise."""
    purse, geometry, size = prepared.rough, walk.geometry, prepared.design.size
    rounds = int(1.3 * np.log2(_precision(purse, size, schedule.rough_share) / 6))
    parts = _RISE ** np.arange(np.clip(rounds, schedule.rough_rounds, _MAX_ROUNDS))
    scores = []
    for share in schedule.rough_share * purse.curator.left * parts / parts.sum():
        pick, start = purse.share(25, 0.1 * share), walk.coefficients
        pick *= purse.people / purse.noise(pick) > _MIN_PICK_PRECISION
        length = _ROUGH_LENGTH * max(_precision(purse, size, share / 2) / 25, 1) ** 0.7
        of_score = geometry.covering(
            geometry.clipper("score", start, (_ROUGH_LENGTH * length) ** 0.5, pick), 1
        )
        of_information = geometry.clipper("information", start, length, pick)
        scores.append(
            walk.measure(Clipping(of_score, _ROUGH_REACH, of_information, length), share - 2 * pick)
        )
        walk.step(scores, prepared.design.is_exponential)
        is_near = scores[-1].size(0) < 1.6 and np.abs(walk.coefficients - start).max() < _NEAR
        if is_near and len(scores) >= schedule.rough_rounds:
            break


def _finish(walk: Walk, prepared: Prepared, schedule: _Schedule) -> Fit:
    purse, design, geometry, start = prepared.purse, prepared.design, walk.geometry, walk.coefficients
    left = purse.curator.left
    pick = prepared.rough.share(40, schedule.pick_share * left)
    squares, squares_length, quartile = _squared_scores(walk, purse, pick, schedule.squares_share * left)
    tail = quartile.tail(design.at(start), schedule.tail_share * left)

    left = purse.curator.left - pick
    length = max(_INFORMATION_LENGTH * (_precision(purse, design.size, left) / 40) ** 0.7, 1.5)
    of_score = quartile.stretched(tail.best_length(purse.noise(left), _LIKELY_BIAS))
    of_score = geometry.covering(of_score, _EVENT_LENGTHS)
    of_information = geometry.informed_by_rare(geometry.clipper("information", start, length, pick))
    clipping = Clipping(geometry.sparing_rare(of_score, quartile), 1.0, of_information, length)

    length = length_between(of_score.shape, quartile.shape)
    sampling = squares * max(tail.squares(length) / tail.squares(squares_length), 1)
    bias = (_ALLOWED_BIAS * tail.excess(length)) ** 2 * quartile.shape
    # Where a part of the people was enough so far, noise is slight and each round is a long pass.
    score = _settle(walk, clipping, 2 if prepared.rough.rate < 1 else schedule.last_rounds, sampling)
    information, clipped = geometry.information(walk.coefficients), tail.past(length) / purse.people
    return conclude(design, walk.coefficients, score, information, sampling, bias, clipped)


def _settle(walk: Walk, clipping: Clipping, rounds: int, sampling: Floats) -> NoisyScore:
    """The mean score of the last rounds. The rough ones are left out, since harder clipping moved their root."""
    curator, scores = clipping.score.purse.curator, list[NoisyScore]()
    is_damped = rounds > 2
    while rounds > 1:
        scores.append(walk.measure(clipping, curator.left / (_RISE ** np.arange(rounds)).sum()))
        walk.step(scores, is_damped)
        rounds -= rounds > 2 or len(scores) == _MAX_ROUNDS or scores[-1].size(sampling) < _FAR
    return walk.step([*scores, walk.measure(clipping, curator.left)], False)


def _squared_scores(walk: Walk, purse: Purse, pick: float, share: float) -> tuple[Floats, float, Clipper]:
    """With the length that they were clipped at, and the upper quartile of a clipper that has their shape."""
    geometry, start = walk.geometry, walk.coefficients
    length = _SHAPING_LENGTH * max(purse.signal / 600, 0.1) ** 0.3
    quartile = geometry.clipper("score", start, length, pick).stretched(1 / length).of(purse)
    wide = geometry.covering(
        quartile.stretched(max(0.07 * _precision(purse, len(start), share), 1.7) ** 0.4), 1
    )
    squares = geometry.squared_scores(wide, start, share)
    shaped = geometry.clipper("score", start, length, pick, squares)
    return squares, length_between(wide.shape, quartile.shape), shaped.stretched(1 / length).of(purse)


def _precision(purse: Purse, size: int, share: float) -> float:
    """The people for each of `size` coefficients, against the noise on a count that had this share.

    An L1 norm grows with the entries, so pure noise counts for more.
    """
    return purse.people / (size * size if purse.curator.budget.pure else size) / purse.noise(share)
