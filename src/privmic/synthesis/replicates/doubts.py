"""How far each pair's dependence may be from the fitted one, given what was measured and with what noise.

Beforehand, the error in a pair's log odds is a random mix of shapes. A measurement pins down the shapes that
its cells tell apart, as far as its noise allows. A pair that was never measured keeps all of its doubt.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from statistics import NormalDist

import numpy as np

from privmic.arrays import Floats
from privmic.domain.variables import Coarsening, Variable
from privmic.synthesis.marginals.measurements import Measurement
from privmic.synthesis.model.structure import Evidence

# An error of 1 is a correlation of 1. A pair whose error is many times the noise would have been measured.
_NOISES, _MAX_DOUBT, _CHAIN_DOUBT = 14.0, 0.068, 0.06
_MAX_TOTAL = 0.4  # of the squares of all the doubts about one variable
# What no measurement removes, at least and as a share: levels are coarse, and the model is mostly of pairs.
_FLOOR, _KEPT = 0.016, 0.35
_CURVES = (1.0, 0.4, 0.2)  # the sizes of a trend, a bend and a wave
_MAX_SHAPE = 5.0


@dataclass(frozen=True)
class PairDoubt:
    """An error in the log odds is `first` · Z · `second`ᵀ, for independent normals Z of these `stds`."""

    first: Floats  # [level, shape]
    second: Floats
    stds: Floats


def pair_doubts(evidence: Evidence) -> dict[tuple[int, int], PairDoubt]:
    """By the pair's positions, the lower first."""
    live = [variable for variable in evidence.variables if variable.size > 1]
    shapes, measured = {each.position: _shapes(each) for each in live}, _pair_marginals(evidence)
    prior = _prior_doubt(evidence, len(live))
    doubts = {}
    for pair in combinations(shapes, 2):
        first, second = (shapes[position] for position in pair)
        unmeasured = PairDoubt(first, second, np.full((first.shape[1], second.shape[1]), prior))
        known = [_narrowed(unmeasured, each, evidence.rows) for each in measured.get(pair, [])]
        best = min([unmeasured, *known], key=lambda doubt: np.log(doubt.stds).sum())
        doubts[pair] = replace(best, stds=np.hypot(best.stds, max(_FLOOR, _KEPT * prior)))
    return doubts


def _prior_doubt(evidence: Evidence, width: int) -> float:
    stds = [each.std for each in evidence.measurements] or [np.inf]
    doubt = max(
        _NOISES * float(np.median(stds)) / max(evidence.rows, 1), _CHAIN_DOUBT * evidence.is_chain, 1e-4
    )
    return float(min(doubt, _MAX_DOUBT, (_MAX_TOTAL / max(width, 1)) ** 0.5))


def _pair_marginals(evidence: Evidence) -> dict[tuple[int, ...], list[Measurement]]:
    found: dict[tuple[int, ...], list[Measurement]] = {}
    for measurement in evidence.measurements:
        axes = set(range(len(measurement.views)))
        for kept in combinations(sorted(axes), 2) if measurement.is_whole else ():
            pair = measurement.summed_over(*axes.difference(kept))
            found.setdefault(tuple(sorted(pair.positions)), []).append(pair)
    return found


def _narrowed(doubt: PairDoubt, pair: Measurement, rows: float) -> PairDoubt:
    """To first order a measured cell moves in proportion to each shape, so the posterior is normal."""
    step = 1 if pair.positions[0] < pair.positions[1] else -1
    (first_seen, first_axes), (second_seen, second_axes) = map(
        _visible, pair.views[::step], pair.weights[::step], (doubt.first, doubt.second)
    )
    precisions = np.outer(first_seen, second_seen) * (rows / max(pair.std, 1e-3)) ** 2
    stds = (doubt.stds**-2 + precisions) ** -0.5
    return PairDoubt(doubt.first @ first_axes, doubt.second @ second_axes, stds)


def _visible(view: Coarsening, weights: Floats, shapes: Floats) -> tuple[Floats, Floats]:
    """The mixes of shapes that move the measured sums independently, and the squares of how far."""
    moves = weights[view.groups].T * (view.variable.counts / view.variable.counts.sum()) @ shapes
    squares, mixes = np.linalg.eigh(moves.T @ moves)
    return squares.clip(min=0), mixes


def _shapes(variable: Variable) -> Floats:
    """[level, shape], of mean 0 and about variance 1: smooth curves on a scale, and otherwise each level alone."""
    shares, present = variable.counts / variable.counts.sum(), len(variable.present_counts)
    shapes = np.diag(np.minimum(shares**-0.5, _MAX_SHAPE))
    if variable.ordered and present > 2:
        within = shares[:present] / shares[:present].sum()
        scores = [
            NormalDist().inv_cdf(rank) for rank in (np.cumsum(within) - within / 2).clip(1e-6, 1 - 1e-6)
        ]
        powers = np.vander(scores, min(len(_CURVES) + 1, present), increasing=True) * within[:, None] ** 0.5
        curves = (np.linalg.qr(powers)[0] / within[:, None] ** 0.5)[:, 1:]
        curves = np.pad(
            curves.clip(-_MAX_SHAPE, _MAX_SHAPE) * _CURVES[: present - 1], ((0, variable.has_missing), (0, 0))
        )
        shapes = np.hstack([curves, shapes[:, present:]])
    else:
        shapes /= (variable.size - 1) ** 0.25
    return np.asarray(shapes - shares @ shapes)
