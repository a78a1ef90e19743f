"""The marginals that a round may measure, and the selection among them. Built from public and noisy figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import ClassVar

import numpy as np

from privmic.arrays import Codes, Flags, Floats, Integers
from privmic.curator.backends.counting import count_tables
from privmic.curator.queries.selections import WorstMarginal
from privmic.domain.variables import Variable
from privmic.synthesis.marginals.contrasts import ContrastClique
from privmic.synthesis.marginals.measurements import Clique, cells_of, marginal_of, positions_of
from privmic.synthesis.marginals.resolutions import Pair, Resolutions, distinct_pairs, ring_pairs

_WIDEST_FOR_ALL_PAIRS = 48
_NOISE_KEPT = 0.55  # the share of a cell's noise that is left after shrinkage
MAX_CELLS = 4096
_TIGHT = 0.5  # a strength
_SIMULATION = 0.25  # the variance of balanced draws, against that of independent ones
_MAX_TRIPLES = 400


@dataclass(frozen=True)
class Candidates:
    triple_weights: ClassVar = 0.9, 0.4  # with the target and without, against a pair's 1

    even: Resolutions
    informative: Resolutions | None  # cut where a variable says the most about the target
    preferences: Floats  # of each variable, from 0 to 1
    live: list[int]  # the variables of more than one level
    targets: tuple[int, ...]
    is_aimed: bool = field(
        default=False, kw_only=True
    )  # every marginal holds a target, and preferences steer

    def refined(self, variables: Sequence[Variable]) -> "Candidates":
        """For variables some of whose levels were split."""
        informative = self.informative and Resolutions(
            [
                [view.on(variable) for view in views]
                for views, variable in zip(self.informative.views, variables, strict=True)
            ]
        )
        return replace(self, even=Resolutions.even(variables), informative=informative)

    def aimed(self) -> "Candidates":
        return replace(self, is_aimed=True)

    def cliques(self, strengths: Floats, max_cells: float, random: np.random.Generator) -> list[Clique]:
        """Pairs and triples, each at a few resolutions."""
        closest = [
            np.flatnonzero(row)[np.argsort(-row[row > 0], kind="stable")].tolist() for row in strengths
        ]
        pairs, triples = self._pairs(closest, strengths, random), self._triples(closest, strengths)
        pair_sizes = (1, 1 / 3, 1 / 9) if len(self.live) <= _WIDEST_FOR_ALL_PAIRS else (1, 1 / 4)
        cliques, targets = [], set(self.targets)
        # A triple with the target cut in two may be larger: tied columns leave most of its cells empty.
        for groups, sizes, split_growth in ((pairs, pair_sizes, 1), (triples, (1, 1 / 4), 3)):
            with_target = [group for group in groups if not targets.isdisjoint(group)]
            for cells in (size * max_cells for size in sizes):
                cliques += self.even.fitting(groups, cells)
                cliques += self.even.fitting(
                    with_target, min(cells * split_growth, MAX_CELLS), coarse=self.targets
                )
                cliques += self.informative.fitting(with_target, cells / 2) if self.informative else []
        whole = {each: self.even.views[each][0].variable.whole for each in self.live}
        # Two columns as tightly tied as coordinates fill few cells of their joint grid, however fine it is.
        tight = [
            (whole[first], whole[second]) for first, second in pairs if strengths[first, second] > _TIGHT
        ]
        cliques += [each for each in tight if cells_of(each) <= min(6 * max_cells, MAX_CELLS)]
        if self.is_aimed:
            return [each for each in dict.fromkeys(cliques) if not targets.isdisjoint(positions_of(each))]
        return list(
            dict.fromkeys(
                [*cliques, *((each,) for each in whole.values() if each.variable.ordered and each.size > 12)]
            )
        )

    def contrasts(self, clique: Clique) -> ContrastClique:
        return ContrastClique.of(clique, [view in self.even.views[view.variable.position] for view in clique])

    def selection(
        self, cliques: Sequence[Clique], levels: Codes, rows: float, std: float, rate: float
    ) -> WorstMarginal:
        """A marginal scores by how far the model's rows are off in it, less the error that measuring would leave."""
        places = {
            view: place for place, view in enumerate({view: None for clique in cliques for view in clique})
        }
        sides = [(view.variable.position, view.groups) for view in places]
        simulated = count_tables(levels, sides, [[places[view] for view in clique] for clique in cliques])
        expected = np.concatenate(simulated) * (rows / levels.shape[1])
        # Noise does little harm in a cell that the model knows to be nearly empty.
        noise = (_NOISE_KEPT * std) ** 2 * expected / (expected + std)
        # The real rows scored and the simulated ones differ by chance too, which only a very exact count can mend.
        chance = expected * (1 / rate - expected / (expected + std**2) + _SIMULATION * rows / levels.shape[1])
        starts = np.cumsum([0] + [len(clique) for clique in simulated[:-1]])
        penalties = np.add.reduceat(np.sqrt(2 / np.pi * (noise + chance)), starts)
        members = members_of(cliques)
        rivals = partial(self._rivals, members)
        marginals = [marginal_of(clique) for clique in cliques]
        return WorstMarginal(marginals, expected * rate, penalties * rate, self._weights(members), rivals)

    def _rivals(self, members: Integers, winner: int) -> Flags:
        """The marginals that the winner's columns hold would mend the same error."""
        is_held = np.zeros(len(self.preferences) + 1, dtype=bool)
        is_held[[*members[winner], -1]] = True
        first, second, third = is_held[members].T
        return np.asarray(first & second & third)

    def _weights(self, members: Integers) -> Floats:
        is_triple = members[:, 2] >= 0
        with_target = np.isin(members, self.targets).any(axis=1)
        weights = self.preferences_of(members) * np.where(
            is_triple, np.where(with_target, *self.triple_weights), 1
        )
        return np.asarray(weights / weights.max())

    def preferences_of(self, members: Integers) -> Floats:
        if not self.is_aimed:
            return np.ones(len(members))
        return np.asarray(np.append(self.preferences, 0)[members].sum(axis=1) / (members >= 0).sum(axis=1))

    def _pairs(self, closest: list[list[int]], strengths: Floats, random: np.random.Generator) -> list[Pair]:
        live = self.live
        if len(live) <= _WIDEST_FOR_ALL_PAIRS:
            return list(combinations(live, 2))
        # Related columns tend to stand together, to share a partner, or both to matter; chance covers the rest.
        prominence = self.preferences + strengths.sum(axis=1)
        hubs = sorted(live, key=lambda position: -prominence[position])
        pairs = {(position, hub) for position in live for hub in hubs[:2]} | set(combinations(hubs[:12], 2))
        near, far = random.choice(range(3, 11), 2, replace=False), random.integers(1, len(live), 3)
        pairs.update(ring_pairs(live, [1, 2, *near, *far]))
        for partners in closest:
            pairs.update(combinations(partners[:4], 2))
        return distinct_pairs(pairs)

    def _triples(self, closest: list[list[int]], strengths: Floats) -> list[tuple[int, ...]]:
        """Those whose members are most strongly tied, for only those have more to them than their pairs."""
        ties: dict[tuple[int, ...], float] = {}
        for middle, partners in enumerate(closest):
            for first, second in combinations(partners[:8], 2):
                triple = tuple(sorted((first, middle, second)))
                tie = (
                    strengths[middle, first]
                    * strengths[middle, second]
                    * (4 if set(self.targets) & set(triple) else 1)
                )
                ties[triple] = ties.get(triple, 0) + tie
        return sorted(ties, key=ties.__getitem__, reverse=True)[: min(8 * len(self.live), _MAX_TRIPLES)]


def members_of(cliques: Sequence[Clique]) -> Integers:
    """A line of three positions for each, filled out with -1."""
    return np.array([(*positions_of(clique), -1, -1)[:3] for clique in cliques])
