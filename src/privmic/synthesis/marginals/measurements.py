"""Noisy count marginals over views, and what they say about each variable alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np

from privmic.arrays import Floats, contracted
from privmic.curator.backends.counting import Side
from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal, MarginalContrasts
from privmic.domain.variables import Coarsening, Variable
from privmic.synthesis.marginals.contrasts import CONTRAST_UNITS, ContrastClique

Clique = tuple[Coarsening, ...]

_DOUBTS = (0.0, 0.05, 0.15, 0.5)  # errors of a level's count, as a share of it


@dataclass(frozen=True, eq=False)
class Measurement:
    """A marginal's counts or, with `contrasts`, weighted sums of them. Each has noise of `std`."""

    views: Clique
    counts: Floats  # NaN where nothing was measured
    std: float
    contrasts: tuple[Floats, ...] = ()  # [group, contrast] for each view; the first contrast is constant

    @cached_property
    def positions(self) -> tuple[int, ...]:
        return positions_of(self.views)

    @cached_property
    def is_whole(self) -> bool:
        return not np.isnan(self.counts).any()

    @cached_property
    def weights(self) -> tuple[Floats, ...]:
        """For each view, what a row of each group adds along that axis of `counts`."""
        return self.contrasts or tuple(np.eye(view.size) for view in self.views)

    def summed_over(self, *axes: int) -> "Measurement":
        kept = [axis for axis in range(len(self.views)) if axis not in axes]
        views = tuple(self.views[axis] for axis in kept)
        if not self.contrasts:
            counts = self.counts.sum(axis=axes)
            return Measurement(views, counts, self.std * (self.counts.size / counts.size) ** 0.5)
        constant = prod(self.contrasts[axis][0, 0] for axis in axes)
        counts = self.counts[tuple(0 if axis in axes else slice(None) for axis in range(len(self.views)))]
        return Measurement(
            views, counts / constant, self.std / constant, tuple(self.contrasts[axis] for axis in kept)
        )

    def margins(self) -> list["Measurement"]:
        """Summed down to each variable alone."""
        axes = set(range(len(self.views)))
        return [self.summed_over(*(axes - {axis})) for axis in sorted(axes)]

    @cached_property
    def strength(self) -> float:
        """The share of rows that independence would misplace, beyond what noise explains."""
        rows = self.views[0].counts.sum()
        shares = [view.counts / view.counts.sum() for view in self.views]
        errors = self.counts - rows * reduce(np.multiply.outer, map(np.matmul, shares, self.weights))
        if not self.contrasts:
            # Noise alone gives each cell 0.34 of its standard deviation.
            excess = np.sqrt(np.maximum(errors**2 - self.std**2, 0))
            return float((excess.sum() - 0.34 * self.std * excess.size) / rows)
        errors = np.sign(errors) * np.sqrt(np.maximum(errors**2 - 2 * self.std**2, 0))
        return float(np.abs(contracted(errors[1:, 1:], map(_inverse, shares, self.contrasts))).sum() / rows)


def _inverse(shares: Floats, contrasts: Floats) -> Floats:
    """[contrast, group]: the gentlest change of the groups' counts that moves one contrast and keeps the total."""
    centred = contrasts[:, 1:] - shares @ contrasts[:, 1:]
    moves = centred.T * shares
    return np.asarray(np.linalg.solve(moves @ centred + 1e-6 * np.eye(len(moves)), moves), dtype=np.float64)


def positions_of(views: Clique) -> tuple[int, ...]:
    return tuple(view.variable.position for view in views)


def marginal_of(views: Clique) -> Marginal:
    return Marginal(tuple(view.axis for view in views))


def measure(
    curator: Curator, step: str, designs: Sequence[Clique | ContrastClique], shares: Sequence[float]
) -> list[Measurement]:
    cliques = [each.views if isinstance(each, ContrastClique) else each for each in designs]
    weights = [each.weights if isinstance(each, ContrastClique) else () for each in designs]
    queries = [
        MarginalContrasts(marginal_of(views), own) for views, own in zip(cliques, weights, strict=True)
    ]
    measurements = []
    for views, own, answer in zip(cliques, weights, curator.measure(step, queries, shares), strict=True):
        unit, contrasts = CONTRAST_UNITS ** len(own), tuple(each / CONTRAST_UNITS for each in own)
        measurements.append(Measurement(views, answer.counts / unit, answer.std / unit, contrasts))
    return measurements


class Margin:
    """A variable's level counts: its histogram, sharpened by every marginal that it is part of."""

    def __init__(self, variable: Variable) -> None:
        histogram, self._prior = variable.histogram, variable.counts
        cells = (
            histogram.cells * self._prior / self._prior.sum()
            if variable.ordered
            else np.bincount(variable.level_of_code)
        )
        self._variances = np.minimum(histogram.std**2 * np.maximum(cells, 0.7), self._prior**2)
        self._doubts = _DOUBTS if variable.ordered else _DOUBTS[:1]
        self._precision = np.zeros((variable.size, variable.size))
        self._pull = np.zeros(variable.size)
        self._shares: Floats | None = self._prior / self._prior.sum()

    def add(self, measurement: Measurement) -> None:
        weights = measurement.weights[0][measurement.views[0].groups]
        self._precision += weights @ weights.T / measurement.std**2
        self._pull += weights @ (measurement.counts - self._prior @ weights) / measurement.std**2
        self._shares = None

    def shares(self) -> Floats:
        """The least-squares counts that keep the total, as shares."""
        if self._shares is None:
            _, change, slack = max(map(self._solved, self._doubts), key=lambda each: each[0])
            counts = np.maximum(self._prior + change - slack * change.sum() / slack.sum(), 0.05 * self._prior)
            self._shares = counts / counts.sum()
        return self._shares

    def _solved(self, doubt: float) -> tuple[float, Floats, Floats]:
        """A histogram guesses at the shape within its cells. The marginals' likelihood says how far to doubt that."""
        variances = self._variances + doubt**2 * self._prior * (self._prior + self._prior.mean()) / 2
        precision = self._precision + np.diag(1 / variances)
        change, slack = np.linalg.solve(precision, np.stack([self._pull, np.ones(len(self._pull))], 1)).T
        return (
            float(self._pull @ change - np.linalg.slogdet(precision)[1] - np.log(variances).sum()),
            change,
            slack,
        )


def shares_of(variable: Variable, measurements: Iterable[Measurement]) -> Floats:
    margin = Margin(variable)
    for measurement in measurements:
        if variable.position in measurement.positions and measurement.is_whole:
            margin.add(measurement.margins()[measurement.positions.index(variable.position)])
    return margin.shares()


def cells_of(clique: Clique) -> int:
    return prod(view.size for view in clique)


def sides_of(clique: Clique) -> tuple[Side, ...]:
    return tuple((view.variable.position, view.groups) for view in clique)


def names_of(clique: Clique) -> list[str]:
    return [view.variable.name for view in clique]
