"""What the noisy sums say should be added to the model's prediction: a smooth curve a column, and some surfaces."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from privmic.arrays import Codes, Floats, Integers
from privmic.curator.queries.boosting import Additive, Cross
from privmic.synthesis.fitting.priors import basis_of
from privmic.synthesis.marginals.measurements import Clique, sides_of

_USUAL_SCALE = 0.003  # a term's variance, against the target's 1
_MAX_SHAPES, _MAX_TERM_CELLS = 200, 1500


@dataclass
class _Surface:
    cross: Cross
    cells: Integers  # of each simulated row
    shapes: Floats  # [cell, shape], each as large as its prior expects
    design: Floats  # [sum, shape]
    scale: float = _USUAL_SCALE


class Correction:
    """A Bayesian linear model. The simulated rows say how much of each shape lies in each leaf."""

    def __init__(self, levels: Codes, weights: Floats) -> None:
        """A simulated row adds its weight to its leaf's sum for each unit that the prediction is short."""
        self._levels, self._weights = levels, weights
        self._surfaces: dict[object, _Surface] = {}
        self._leaves: list[tuple[Integers, int]] = []
        self._sums, self._variances = np.zeros(0), np.zeros(0)
        self.additive = Additive(())

    def allow(self, views: Clique) -> None:
        """A term over these variables: a scale is resolved in full, and categories as they were measured."""
        fine = tuple(
            each.variable.whole if each.variable.ordered or len(views) == 1 else each for each in views
        )
        views = fine if Cross(sides_of(fine)).size <= _MAX_TERM_CELLS else views
        if views and (key := frozenset(views)) not in self._surfaces:
            bases = [basis_of(each, len(views) > 2) for each in views]
            variances = reduce(np.multiply.outer, [each.variances for each in bases])
            kept = np.argsort(-variances, axis=None, kind="stable")[:_MAX_SHAPES]
            columns = [
                each.shapes[:, own]
                for each, own in zip(bases, np.unravel_index(kept, variances.shape), strict=True)
            ]
            shapes = reduce(lambda first, second: (first[:, None] * second).reshape(-1, len(kept)), columns)
            cross = Cross(sides_of(views))
            surface = _Surface(
                cross,
                cross.of(self._levels),
                shapes * np.sqrt(variances.ravel()[kept]),
                np.zeros((0, len(kept))),
            )
            surface.design = np.vstack(
                [surface.design, *(self._design(surface, *each) for each in self._leaves)]
            )
            self._surfaces[key] = surface

    def observe(self, leaves: Integers, sums: Floats, variances: Floats) -> None:
        """Sums of residuals from the prediction as it is corrected so far."""
        self._leaves.append((leaves, len(sums)))
        for surface in self._surfaces.values():
            surface.design = np.vstack([surface.design, self._design(surface, leaves, len(sums))])
        known = np.bincount(leaves, self._weights * self.additive.of(self._levels), len(sums))
        self._sums, self._variances = (
            np.append(self._sums, sums + known),
            np.append(self._variances, variances),
        )

    def fit(self, steps: int) -> None:
        """Each step also re-estimates every term's scale, by MacKay's rule."""
        surfaces = list(self._surfaces.values())
        starts = np.cumsum([0] + [each.design.shape[1] for each in surfaces])
        design = np.hstack([each.design for each in surfaces]) / np.sqrt(self._variances)[:, None]
        reached = design.any(axis=1)  # a leaf that no simulated row is in says nothing
        design, sums = design[reached], (self._sums / np.sqrt(self._variances))[reached]
        for _ in range(steps):
            spreads = np.repeat([each.scale**0.5 for each in surfaces], np.diff(starts))
            scaled = design * spreads
            solved = np.linalg.inv(scaled @ scaled.T + np.eye(len(scaled))) @ scaled
            weights = sums @ solved
            determined, squares = (
                np.add.reduceat(each, starts[:-1]) for each in ((solved * scaled).sum(axis=0), weights**2)
            )
            for each, count, square in zip(surfaces, determined, squares, strict=True):
                each.scale = min((each.scale * square + _USUAL_SCALE) / (count + 1), 1.0)
        parts = np.split(weights * spreads, starts[1:-1])
        self.additive = Additive(
            tuple((each.cross, each.shapes @ own) for each, own in zip(surfaces, parts, strict=True))
        )

    def _design(self, surface: _Surface, leaves: Integers, size: int) -> Floats:
        cells = len(surface.shapes)
        return np.asarray(
            np.bincount(leaves * cells + surface.cells, self._weights, size * cells).reshape(size, cells)
            @ surface.shapes
        )
