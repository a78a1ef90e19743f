"""What a dependence is expected to look like before it is measured.

On a scale, it is mostly a smooth trend. And groups that behave alike in the tables fitted so far are expected
to behave alike in the next, so that each table borrows strength from the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from privmic.arrays import Floats
from privmic.domain.variables import Coarsening

# Prior variances, relative to that of a smooth curve.
_TREND, _GROUP_ALONE, _SPIKE, _MISSING, _CONSTANT = 0.4, 0.07, 0.5, 1.5, 0.3
_CURVE_LENGTH = 0.67  # in normal scores
_LIKENESS_SHARE = 0.3


@dataclass(frozen=True)
class Basis:
    """Orthonormal shapes over a view's groups, one a column, and the prior variance of each."""

    shapes: Floats
    variances: Floats


def kernel_of(view: Coarsening, likeness: Floats | None = None) -> Floats:
    """The prior covariance of the groups' effects, of mean variance 1. `likeness` is over the variable's levels."""
    present = view.size - view.variable.has_missing
    shares, kernel = view.counts / view.counts.sum(), np.eye(view.size)
    if _is_on_scale(view):
        kernel *= _MISSING
        kernel[:present, :present] = _scale_kernel(view.counts[:present])
    centring = np.eye(view.size) - shares
    kernel = centring @ kernel @ centring.T
    kernel /= shares @ np.diag(kernel) or 1
    if likeness is None:
        return np.asarray(kernel)
    means = np.equal.outer(np.arange(view.size), view.groups) * view.variable.counts / view.counts[:, None]
    return np.asarray((1 - _LIKENESS_SHARE) * kernel + _LIKENESS_SHARE * means @ likeness @ means.T)


def _is_on_scale(view: Coarsening) -> bool:
    return view.variable.ordered and view.size - view.variable.has_missing > 2


def basis_of(view: Coarsening, with_constant: bool, likeness: Floats | None = None) -> Basis:
    if not _is_on_scale(view) and (likeness is None or view.size < 3):
        return Basis(np.eye(view.size), np.ones(view.size))
    kernel = kernel_of(view, likeness)
    # With two parents, one of them may be constant: the factor then holds a pair's shapes too.
    variances, shapes = np.linalg.eigh(kernel + _CONSTANT * with_constant)
    kept = variances > 1e-9
    return Basis(np.ascontiguousarray(shapes[:, kept]), variances[kept])


def likeness_of(tables: Sequence[Floats]) -> Floats | None:
    """How alike a variable's levels are in these [level, other] tables, as a kernel of mean variance 1."""
    kernel, total = 0.0, 0.0
    for table in tables:
        shares, others = (table.sum(axis=axis) / table.sum() + 1e-12 for axis in (1, 0))
        # The offset keeps an empty cell from counting as an endless distance.
        lifts = np.log(table / table.sum() / np.outer(shares, others) + 0.3)
        lifts -= (lifts @ others)[:, None]
        lifts -= shares @ lifts
        variance = shares @ lifts**2 @ others
        # One strong link, such as that of a code to its label, must not drown the others.
        weight = 1 / (variance + 0.03)
        kernel, total = kernel + weight * (lifts * others) @ lifts.T, total + weight * variance
    return np.asarray(kernel / total) if total > 0.1 else None


def normal_scores(counts: Floats, tail: float = 1e-6) -> Floats:
    """Of each group's middle rank, which is kept at least `tail` from either end."""
    shares = counts / counts.sum()
    middles = np.clip(np.cumsum(shares) - shares / 2, tail, 1 - tail)
    return np.array(list(map(NormalDist().inv_cdf, middles.tolist())))


def _scale_kernel(counts: Floats) -> Floats:
    """A trend in normal scores, a smooth curve about it, and a little for each group alone."""
    shares, scores = counts / counts.sum(), normal_scores(counts)
    distances = np.abs(np.subtract.outer(scores, scores)) / _CURVE_LENGTH
    trend = scores - shares @ scores
    curve = (1 + distances) * np.exp(-distances)
    alone = np.diag(_GROUP_ALONE + _SPIKE * shares)
    return np.asarray(_TREND * np.outer(trend, trend) + curve + alone)
