"""All that was measured of one table, as one linear map from its cells to noisy sums."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from privmic.arrays import Floats, contracted
from privmic.synthesis.marginals.measurements import Clique, Measurement


class Observations:
    """Each measurement is a block of one array, and all else in it has no precision. Repeats share their block."""

    def __init__(self, views: Clique, measurements: Sequence[Measurement]) -> None:
        """The child's view comes last."""
        self.count = len(measurements)
        self.shares = [view.counts / view.counts.sum() for view in views]
        blocks = [_aligned(each, views) for each in measurements]
        self.weights, places = zip(
            *map(_side_by_side, zip(*(each for each, _ in blocks), strict=True)), strict=True
        )
        self._back = [each.T.copy() for each in self.weights]
        totals, precisions = np.zeros((2, *(each.shape[1] for each in self.weights)))
        for each, (weights, own), block in zip(measurements, blocks, zip(*places, strict=True), strict=True):
            squares = [
                view.counts @ axis**2 / view.counts.sum() for view, axis in zip(views, weights, strict=True)
            ]
            chance = (
                views[0].counts.sum() * reduce(np.multiply.outer, squares) if each.contrasts else np.abs(own)
            )
            # Simulated rows cannot match a sum exactly, and chasing it at a huge ε would blow the weights up.
            precision = np.nan_to_num(1 / (each.std**2 + 4 + 0.2 * chance + (0.002 * own) ** 2))
            precisions[block] += precision
            totals[block] += precision * np.nan_to_num(own)
        self.sums, self.precisions = (totals / (precisions + 1e-300)).ravel(), precisions.ravel()
        self.freedom = max(
            (own.size // own.shape[-1] - (len(views) == 2)) * (own.shape[-1] - 1) for _, own in blocks
        )

    def of(self, table: Floats) -> Floats:
        return contracted(table, self.weights)

    def spread(self, sums: Floats) -> Floats:
        """Weighted by their precision, and handed back to the table's cells."""
        return np.asarray(contracted(sums * self.precisions, self._back))


def _side_by_side(matrices: Sequence[Floats]) -> tuple[Floats, list[slice]]:
    """The different ones as one matrix, and the columns of each."""
    distinct = {each.tobytes(): each for each in matrices}
    ends = dict(zip(distinct, accumulate(each.shape[1] for each in distinct.values()), strict=True))
    places = [slice((end := ends[each.tobytes()]) - each.shape[1], end) for each in matrices]
    return np.hstack(list(distinct.values())), places


def _aligned(measurement: Measurement, views: Clique) -> tuple[list[Floats], Floats]:
    """Its weights for the groups of views that are at least as fine, and its counts with the axes in their order."""
    axes = [measurement.positions.index(view.variable.position) for view in views]
    weights = []
    for view, axis in zip(views, axes, strict=True):
        groups = np.empty(view.size, dtype=np.int64)
        groups[view.groups] = measurement.views[axis].groups
        weights.append(measurement.weights[axis][groups])
    return weights, measurement.counts.transpose(axes)
