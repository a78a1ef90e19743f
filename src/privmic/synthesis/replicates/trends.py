"""One measurement of the trend between every two variables, so that no pair is wholly unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from privmic.arrays import Floats
from privmic.curator.curator import Curator
from privmic.curator.queries.regression_trends import FULL_WEIGHT, Products, ProductSums
from privmic.domain.variables import Variable
from privmic.synthesis.fitting.priors import normal_scores
from privmic.synthesis.marginals.samples import Sample

_UNIT = 16  # a score of one standard deviation
_MAX_SCORE, _TAIL = 5.0, 0.01
_FEW_LEVELS, _OFTEN_MISSING = 4, 0.2
_MAX_VARIABLES, _MAX_ROWS = 30, 500_000
_MAX_SHARE = 0.07  # of what is left
_MAX_NOISE, _ENOUGH_NOISE = 0.1, 1.5  # on a correlation; and against its sampling error


@dataclass(frozen=True, eq=False)
class Trends:
    """The noisy sums of the products, each with noise of `std`."""

    variables: Sequence[Variable]
    products: Products
    sums: Floats
    std: float

    def on(self, finer: Sequence[Variable]) -> Self:
        """The same, for variables whose levels were split."""
        views = (old.whole.on(new) for old, new in zip(self.variables, finer, strict=True))
        scores = tuple(own[view.groups] for own, view in zip(self.products.scores, views, strict=True))
        return type(self)(finer, Products(scores, self.products.limit), self.sums, self.std)


def measure_trends(curator: Curator, variables: Sequence[Variable], rows: float) -> Trends | None:
    """None if a small share leaves them too noisy to help, as with many columns or no δ."""
    if curator.budget.pure or not 2 <= sum(each.size > 1 for each in variables) <= _MAX_VARIABLES:
        return None
    sample = Sample.of(curator, max(rows, 1), _MAX_ROWS)
    products, most, rows = _products(variables), _MAX_SHARE * curator.left, max(rows, 1) * sample.rate
    noise = curator.std(most) * products.limit / _UNIT**2 / rows
    if noise > _MAX_NOISE:
        return None
    query = ProductSums(tuple(each.whole.axis for each in variables), products)
    share = most * min(noise**2 * rows / _ENOUGH_NOISE**2, 1)
    (answer,) = sample.curator.measure("measure trends", [query], [share])
    std = np.hypot(answer.std, FULL_WEIGHT * _UNIT**2 * np.sqrt(rows * (1 - sample.rate)))
    return Trends(tuple(variables), products, answer.counts / sample.rate, float(std) / sample.rate)


def _products(variables: Sequence[Variable]) -> Products:
    """The limit is the root mean square of a row's length, were the variables independent."""
    scores = tuple(np.rint(_UNIT * _scores(each)).astype(np.int64) for each in variables)
    shares = (each.counts / each.counts.sum() for each in variables)
    squares = np.array([(each @ own**2).sum() for each, own in zip(shares, scores, strict=True)])
    return Products(scores, int(np.sqrt((squares.sum() ** 2 - squares @ squares) / 2)) + 1)


def _scores(variable: Variable) -> Floats:
    """[level, score], uncorrelated and of variance 1 or less: a scale's trend, or the commonest categories."""
    shares, present = variable.counts / variable.counts.sum(), len(variable.present_counts)
    levels = np.eye(variable.size)
    if variable.ordered and present > 2:
        trend = normal_scores(variable.present_counts, _TAIL) @ levels[:present]
        shapes = [trend, *levels[present:][shares[present:] > _OFTEN_MISSING]]
    else:
        shapes = list(levels[np.argsort(-shares)[: variable.size - 1 if variable.size <= _FEW_LEVELS else 1]])
    roots = np.sqrt(shares)[:, None]
    scores = (np.linalg.qr(np.column_stack([np.ones(variable.size), *shapes]) * roots)[0] / roots)[:, 1:]
    return np.asarray(scores / np.maximum(np.abs(scores).max(axis=0) / _MAX_SCORE, 1))
