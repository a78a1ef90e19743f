"""A model read straight off noisy tables, one table a variable, as the classic methods make it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from privmic.arrays import Floats
from privmic.domain.variables import Variable
from privmic.schema.binning import shift_to_total
from privmic.synthesis.fitting.newton import bounded, reachable
from privmic.synthesis.marginals.measurements import (
    Clique,
    Measurement,
    shares_of,
    sides_of,
)
from privmic.synthesis.model.conditionals import Conditional, Potential, as_odds, draw_levels
from privmic.synthesis.rules.masks import Mask, masks_by_child

_SWEEPS = 8
_PARTICLES = 20_000
_INDEPENDENT_SHARE = 0.05  # of one cell's noise, in each cell on average


class Chain:
    def __init__(
        self, variables: Sequence[Variable], measurements: Sequence[Measurement], rows: float
    ) -> None:
        self._measurements = measurements
        self._rows = rows
        self._shares = [shares_of(variable, measurements) for variable in variables]

    def conditionals(
        self, masks: Sequence[Mask], random: np.random.Generator, root: int | None
    ) -> list[Conditional]:
        """A marginal's last variable is drawn given its others. A lone marginal gives each of them in turn."""
        tied: dict[int, tuple[Potential, ...]] = {}
        for measurement in self._measurements:
            views, table = measurement.views, self.cleaned(measurement)
            for count in range(2 if len(self._measurements) == 1 else len(views), len(views) + 1):
                summed = table.sum(axis=tuple(range(count, len(views))))
                tied[views[count - 1].variable.position] = (self._potential(views[:count], summed),)
        first = [
            each
            for each in (root, *(each.positions[0] for each in self._measurements))
            if each is not None and each not in tied
        ]
        order = list(dict.fromkeys([*first, *tied, *range(len(self._shares))]))
        masked = masks_by_child(masks, {position: rank for rank, position in enumerate(order)})
        chain = [
            Conditional(each, self._shares[each], (*masked.get(each, ()), *tied.get(each, ())))
            for each in order
        ]
        return self._rebalanced(chain, random) if masked else chain

    def _rebalanced(self, chain: list[Conditional], random: np.random.Generator) -> list[Conditional]:
        """What a mask takes from a level is given back to it in the rows that allow it."""
        levels, balanced = np.zeros((len(chain), _PARTICLES), dtype=np.uint16), []
        for each in chain:
            _, scales = reachable(each.chances(levels), each.base * self._rows)
            balanced.append(replace(each, base=bounded(each.base * scales)))
            draw_levels(balanced[-1].chances(levels), [], random, levels[each.variable])
        return balanced

    def cleaned(self, measurement: Measurement) -> Floats:
        """The nearest table without negative counts, rescaled to agree with each variable's own counts."""
        margins = [
            np.bincount(view.groups, self._shares[view.variable.position]) for view in measurement.views
        ]
        table = shift_to_total(measurement.counts.ravel(), self._rows).reshape(measurement.counts.shape)
        # A trace of independence leaves no combination impossible, which rescaling and --where both need.
        trace = min(_INDEPENDENT_SHARE * measurement.std * table.size, 0.01 * self._rows)
        table += trace * reduce(np.multiply.outer, margins)
        for _ in range(_SWEEPS):
            for axis, margin in enumerate(margins):
                by_group = np.moveaxis(table, axis, -1)
                by_group *= self._rows * margin / by_group.sum(axis=tuple(range(table.ndim - 1)))
        return table

    def _potential(self, views: Clique, table: Floats) -> Potential:
        child = views[-1]
        odds = table.reshape(-1, child.size) / np.bincount(
            child.groups, self._shares[child.variable.position]
        )
        return Potential(sides_of(views[:-1]), as_odds(np.log(odds + 1e-300)[:, child.groups]))
