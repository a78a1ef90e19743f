"""Fitting the model: a chain of log-linear conditionals, each tuned on rows simulated from those before it.

No table over many columns is ever built, so a variable can depend on any number of others.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from privmic.arrays import Codes, Floats
from privmic.domain.variables import Coarsening, Variable
from privmic.synthesis.fitting.factor import Factor
from privmic.synthesis.fitting.newton import bounded, reachable
from privmic.synthesis.fitting.priors import basis_of, likeness_of
from privmic.synthesis.marginals.measurements import (
    Clique,
    Margin,
    Measurement,
    sides_of,
)
from privmic.synthesis.model.conditionals import Conditional, Potential, as_odds, context_of, draw_levels
from privmic.synthesis.model.particles import reweigh
from privmic.synthesis.rules.masks import Mask, masks_by_child, merged

_ROUGH_PARTICLES, _FULL_PARTICLES = 10_000, 28_000


class Network:
    def __init__(
        self,
        variables: Sequence[Variable],
        rows: float,
        roots: Sequence[int],
        random: np.random.Generator,
        masks: Sequence[Mask] = (),
        arrange: Callable[[list[int]], list[int]] = list,
    ) -> None:
        """`roots` are drawn first, and `arrange` has the last word on the order."""
        self.masks = masks
        self.fixed_factors: dict[int, list[Any]] = {}  # by child; fitted along with those of the measurements
        self._arrange = arrange
        self.variables = variables
        self.rows = rows
        self.strengths = np.zeros((len(variables), len(variables)))
        self.conditionals: list[Conditional] = []
        self.measurements: list[Measurement] = []
        self.asked: set[Clique] = set()  # the marginals measured, in whatever form
        self._roots = roots
        self._random = random
        self._margins = [Margin(variable) for variable in variables]
        self._evidence: dict[frozenset[object], list[Measurement]] = defaultdict(list)
        self._factors: dict[tuple[frozenset[object], int], Factor] = {}
        self._active: list[Factor] = []
        self._bases = [variable.counts for variable in variables]
        self._basis_of = cache(basis_of)

    def add(self, measurement: Measurement) -> None:
        self.measurements.append(measurement)
        if not measurement.is_whole:
            self._evidence[frozenset(measurement.positions)].append(measurement)
            return
        axes = range(len(measurement.views))
        for margin in measurement.margins():
            self._margins[margin.positions[0]].add(margin)
        if len(axes) == 2:
            self._add_pair(measurement)
        elif len(axes) == 3:
            self._evidence[frozenset(measurement.views)].append(measurement)
            for axis in axes:
                self._add_pair(measurement.summed_over(axis))

    def fit(self, particles: int, sweeps: int) -> Codes:
        """Refit every conditional, from where the last fit left off. Returns the simulated rows' levels."""
        order = self.drawn_order()
        rank = {position: rank for rank, position in enumerate(order)}
        factors, masks = self._factors_by_child(rank), masks_by_child(self.masks, rank)
        self._active = [factor for position in order for factor in factors[position]]
        levels = self.initial_levels(particles)
        self.conditionals = [
            self._fit_variable(
                each, factors[each] + self.fixed_factors.get(each, []), masks.get(each, []), levels, sweeps
            )
            for each in order
        ]
        return levels

    def fit_roughly(self) -> Codes:
        return self.fit(self.particles(_ROUGH_PARTICLES), sweeps=1)

    def fit_fully(self) -> Codes:
        self.learn_likeness()
        return self.fit(self.particles(_FULL_PARTICLES), sweeps=2)

    def particles(self, most: int) -> int:
        """A short or wide table is noisy enough to be fitted on fewer simulated rows."""
        return int(most * np.clip(min(50 / len(self.variables), self.rows / 20_000), 0.2, 1))

    def initial_levels(self, particles: int) -> Codes:
        """A subclass fills in the variables that are given, and leaves them out of `drawn_order`."""
        return np.zeros((len(self.variables), particles), dtype=np.uint16)

    def learn_likeness(self) -> None:
        """Give every factor priors that follow what the pairs fitted so far have in common."""
        tables = defaultdict(list)
        for factor in self._active:
            if len(factor.parents) == 1 and factor.table is not None:
                tables[factor.parents[0].variable].append(factor.table)
                tables[factor.child.variable].append(factor.table.T)
        likeness = {variable: likeness_of(tables[variable]) for variable in self.variables}
        self._basis_of = cache(lambda view, constant: basis_of(view, constant, likeness[view.variable]))
        for factor in self._active:
            factor.use_bases(self._basis_of)

    def refine(self, variables: Sequence[Variable], masks: Sequence[Mask]) -> None:
        """Go on from where the fit stands, with variables some of whose levels were split."""

        def finer(view: Any) -> Any:
            return view.on(variables[view.variable.position]) if isinstance(view, Coarsening) else view

        old, measurements, self.masks = self.variables, self.measurements, masks
        if list(old) == list(variables):
            return
        self._bases = [base[finer(each.whole).groups] for base, each in zip(self._bases, old, strict=True)]
        self._bases = [
            base * new.counts / each.counts[finer(each.whole).groups]
            for base, each, new in zip(self._bases, old, variables, strict=True)
        ]
        self.variables, self.measurements = variables, []
        self._margins, self._evidence, self._basis_of = (
            [Margin(each) for each in variables],
            defaultdict(list),
            cache(basis_of),
        )
        for each in measurements:
            self.add(replace(each, views=tuple(map(finer, each.views))))
        self._factors = {
            (frozenset(map(finer, key)), child): factor
            if all(finer(view) is view for view in (*factor.parents, factor.child))
            else factor.refined(variables, self._basis_of, self._evidence[frozenset(map(finer, key))])
            for (key, child), factor in self._factors.items()
            if factor in self._active
        }
        self._active = []

    def pair_tables(self) -> dict[tuple[int, int], Floats]:
        """The counts that the last fit gave each measured pair, by their levels."""
        return {
            (each.parents[0].variable.position, each.child.variable.position): each.table
            for each in self._active
            if len(each.parents) == 1 and each.table is not None
        }

    def evidence_on(self, first: int, second: int) -> list[Measurement]:
        return self._evidence.get(frozenset((first, second)), [])

    def margin(self, position: int) -> Floats:
        return self.rows * self._margins[position].shares()

    def _add_pair(self, measurement: Measurement) -> None:
        first, second = measurement.positions
        self._evidence[frozenset(measurement.positions)].append(measurement)
        strength = max(self.strengths[first, second], measurement.strength, 1e-6)
        self.strengths[first, second] = self.strengths[second, first] = strength

    def drawn_order(self) -> list[int]:
        """Each variable comes as soon as it is the most strongly tied to those placed, as in a spanning tree.

        Two parents are then seldom independent in the model merely because their link came later.
        """
        roots, order = (
            list(dict.fromkeys(self._roots)) or [int(self.strengths.sum(axis=0).argmax())],
            list[int](),
        )
        strengths = self.strengths.copy()
        for mask in merged(self.masks):
            if len(pair := mask.positions) == 2:
                first, second = (self.variables[each].counts / self.rows for each in pair)
                strengths[pair] = strengths[pair[::-1]] = max(
                    strengths[pair], 2 * first @ ~mask.allowed @ second
                )
        strongest, summed = np.zeros(len(self.variables)), np.zeros(len(self.variables))
        for place in range(len(self.variables)):
            order.append(roots[place] if place < len(roots) else int((strongest + 0.2 * summed).argmax()))
            strongest = np.maximum(strongest, strengths[order[-1]])
            summed += strengths[order[-1]]
            summed[order[-1]] = -np.inf
        return self._arrange(order)

    def _factors_by_child(self, rank: dict[int, int]) -> dict[int, list[Factor]]:
        by_child = defaultdict(list)
        for key, measurements in self._evidence.items():
            *parents, child = sorted(
                measurements[0].views, key=lambda view: rank.get(view.variable.position, -1)
            )
            if (position := child.variable.position) not in rank:
                continue
            if (key, position) not in self._factors:
                # A lone parent is resolved in full; two are resolved as they were measured, to bound the size.
                parents = [parents[0].variable.whole] if len(parents) == 1 else parents
                self._factors[key, position] = Factor(
                    tuple(parents), child.variable.whole, self._basis_of, measurements
                )
            self._factors[key, position].observe(measurements)
            by_child[position].append(self._factors[key, position])
        return by_child

    def _fit_variable(
        self, position: int, factors: list[Factor], masks: list[Potential], levels: Codes, sweeps: int
    ) -> Conditional:
        """Cycle through the factors. One pass over the rows applies a factor's change and tallies the next."""
        counts = self.margin(position)
        base = counts
        if masks:
            # What the masks put out of reach is not chased.
            counts, scales = reachable(Conditional(position, base, tuple(masks)).chances(levels), counts)
            base = bounded(base * scales)
        base = self._bases[position] if factors else base
        chances = Conditional(position, base, (*masks, *_terms(factors))).chances(levels)
        contexts = [context_of(sides_of(factor.parents), levels) for factor in factors]
        if factors:
            change, changed = np.zeros_like(factors[0].log_odds), contexts[0]
            for factor, context in [*zip(factors, contexts, strict=True)] * min(sweeps, len(factors)):
                tally = np.zeros(factor.log_odds.shape, dtype=np.float32)
                reweigh(chances, as_odds(change), changed, tally, context)
                before = factor.log_odds
                _, scales = factor.fit(tally.astype(np.float64) * (self.rows / len(chances)), counts)
                base = bounded(base * scales)
                change, changed = factor.log_odds - before + np.log(scales), context
            reweigh(chances, as_odds(change), changed, np.zeros(change.shape, dtype=np.float32), changed)
        self._bases[position] = base
        draw_levels(chances, contexts, self._random, levels[position])
        return Conditional(position, base, (*masks, *_terms(factors)))


def _terms(factors: Iterable[Factor]) -> tuple[Potential, ...]:
    return tuple(Potential(sides_of(factor.parents), as_odds(factor.log_odds)) for factor in factors)
