"""The model of one row, given its person and what went before.

Each simulated row moves on one step of its history at every fit, so the rows that one fit draws are the past
that the next is given. Every fit matches the measured margins, so the past has them too, and at the fixed point
a history that is drawn from its first row keeps them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from privmic.arrays import Codes, Flags, Floats, Integers
from privmic.domain.variables import Variable
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.histories.layout import HistoryLayout
from privmic.synthesis.histories.linkage import Linkage, Series
from privmic.synthesis.histories.walk import Walk
from privmic.synthesis.marginals.candidates import Candidates
from privmic.synthesis.marginals.measurements import Clique, positions_of
from privmic.synthesis.rules.masks import Mask


class StepNetwork(Network):
    def __init__(
        self,
        variables: Sequence[Variable],
        rows: float,
        random: np.random.Generator,
        masks: Sequence[Mask],
        arrange: Callable[[list[int]], list[int]],
        walk: Walk,
    ) -> None:
        super().__init__(variables, rows, (), random, masks, arrange)
        self._walk = walk

    def initial_levels(self, particles: int) -> Codes:
        return self._walk.levels

    def fit(self, particles: int, sweeps: int) -> Codes:
        levels, walk = super().fit(particles, sweeps).copy(), self._walk
        walk.step(len(walk.sizes))
        walk.restart(walk.earlier == walk.sizes)
        return levels


@dataclass(frozen=True)
class StepCandidates(Candidates):
    triple_weights: ClassVar = 0.9, 0.6

    drawn: frozenset[int] = frozenset()  # a marginal of other variables alone would change nothing
    owners: dict[int, int] = field(default_factory=dict)  # of the variables that only one series needs

    def cliques(self, strengths: Floats, max_cells: float, random: np.random.Generator) -> list[Clique]:
        offered = super().cliques(strengths, max_cells, random)
        return [clique for clique in offered if self._is_useful(positions_of(clique))]

    def _rivals(self, members: Integers, winner: int) -> Flags:
        """A column's past comes in several variables that say much the same, so a round takes each variable once."""
        return np.asarray(
            np.isin(members, list(set(members[winner].tolist()) - {-1, *self.targets})).any(axis=1)
        )

    def _is_useful(self, members: tuple[int, ...]) -> bool:
        return not self.drawn.isdisjoint(members) and all(
            self.owners.get(each, each) in members for each in members
        )


def run_masks(variables: Sequence[Variable], every: Sequence[Series]) -> Iterator[Mask]:
    """Those people have a final run whose last level is a lasting one."""
    for series in every:
        if series.run is not None:
            anchors, runs = (np.arange(variables[each].size) for each in (series.anchor, series.run))
            allowed = np.equal.outer(np.isin(anchors, series.lasting), runs < runs[-1])
            yield Mask.on_levels((series.anchor, series.run), allowed)


def series_masks(layout: HistoryLayout, linkage: Linkage) -> list[Mask]:
    """A settled row has its anchor's level, no other row has an absorbing one, and only a last row has no wait."""
    masks, variables = [], layout.variables
    for series in linkage.series:
        variable = variables[series.variable]
        same = np.eye(variable.size, dtype=bool)
        free = np.ones_like(same)
        free[:, list(layout.endings.get(series.variable, ()))] = False
        if variable.has_missing and not series.is_state:
            free[-1] = same[-1]
        masks.append(Mask.on_levels((series.settled, series.anchor, series.variable), np.array([free, same])))
    if linkage.clock is not None and linkage.clock.span is not None:
        later, wait = variables[layout.later], variables[linkage.clock.wait]
        is_last, is_missing = np.arange(later.size) == 0, np.arange(wait.size) == wait.size - 1
        masks.append(Mask.on_levels((later.position, wait.position), np.equal.outer(is_last, is_missing)))
    return masks
