"""Which weighted sums of a marginal to measure, in place of its cells.

A row may add any vector of length 1 for the price of a count. Spreading that length over the shapes that the prior
expects, and little on the margins that histograms have given, is worth about twice the budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.domain.variables import Coarsening
from privmic.synthesis.fitting.priors import kernel_of

CONTRAST_UNITS = 256

_EMPHASIS = 0.3  # a shape's part of the budget follows this power of its prior variance
_CUTS_SHARE = 0.5  # of the prior, for a step at the cuts that MIC chose
_SHORT_SHARE = 0.2  # of the rows: those nearest the average add a shorter vector


@dataclass(frozen=True)
class _Plan:
    """Each figure is against the view that the selection scored."""

    shapes: float
    finer: float  # the groups of categories, and of a scale unless it is resolved in full
    margins: float  # their part of the budget, against what plain counts give them


_PAIR, _TRIPLE = _Plan(1.5, 1.5, 0.6), _Plan(1.2, 1.4, 1.0)


@dataclass(frozen=True, eq=False)
class ContrastClique:
    views: tuple[Coarsening, ...]
    weights: tuple[
        Integers, ...
    ]  # [group, contrast] for each, in CONTRAST_UNITS; the first contrast is constant

    @classmethod
    def of(cls, views: Sequence[Coarsening], are_even: Sequence[bool]) -> "ContrastClique":
        """A view says how much detail the noise allows and, unless it is an even one, where steps are expected."""
        finer, weights = zip(*map(partial(_contrasts, in_pair=len(views) == 2), views, are_even), strict=True)
        return cls(finer, weights)


def _contrasts(view: Coarsening, is_even: bool, in_pair: bool) -> tuple[Coarsening, Integers]:
    variable, plan = view.variable, _PAIR if in_pair else _TRIPLE
    if in_pair and (variable.ordered or not is_even):
        fine = variable.whole
    else:
        fine = variable.even_view(round(plan.finer * view.size)) if is_even else view
    kernel = kernel_of(fine)
    if in_pair and not is_even:
        kernel += _CUTS_SHARE * (kernel_of(view)[np.ix_(view.groups, view.groups)] - kernel)
    count = int(np.clip(round(plan.shapes * (view.size - 1)), 1, fine.size - 1))
    shapes, constant = _leading_shapes(kernel, fine.counts, count), plan.margins / max(view.size, 2)
    weights = np.hstack([np.full((fine.size, 1), constant**0.5), (1 - constant) ** 0.5 * shapes])
    return fine, np.rint(CONTRAST_UNITS * weights).astype(np.int64)


def _leading_shapes(kernel: Floats, counts: Floats, count: int) -> Floats:
    """[group, shape]: the principal components of the prior over the rows, with no line longer than 1."""
    roots = np.sqrt(counts / counts.sum())[:, None]
    variances, shapes = np.linalg.eigh(roots * kernel * roots.T)
    shapes = (shapes / roots * np.abs(variances) ** (_EMPHASIS / 2))[:, len(counts) - count :]
    lengths = np.linalg.norm(shapes, axis=1)
    rising = np.argsort(lengths)
    least = lengths[rising[np.searchsorted(np.cumsum(counts[rising]), _SHORT_SHARE * counts.sum())]]
    return np.asarray(shapes / np.maximum(lengths, least + 1e-12)[:, None])
