"""A model with other errors: each variable gains a term on each earlier one, and its own terms another strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from privmic.arrays import Codes, Flags, Floats
from privmic.domain.variables import Variable
from privmic.synthesis.fitting.newton import match_margins
from privmic.synthesis.model.conditionals import Conditional, Potential, as_odds, context_of, draw_levels
from privmic.synthesis.replicates.doubts import PairDoubt

_PARTICLES = 3000
_MAX_FOLLOWED = 300
_STRENGTH_DOUBT = 0.25  # as a share of a fitted term's log odds


@dataclass(frozen=True)
class Tilts:
    """A tilt is a vector: the sizes of each pair's shapes in turn, and last the change in strength."""

    variables: Sequence[Variable]
    conditionals: Sequence[Conditional]
    doubts: Mapping[tuple[int, int], PairDoubt]

    @cached_property
    def stds(self) -> Floats:
        return np.concatenate([*(each.stds.ravel() for each in self.doubts.values()), [_STRENGTH_DOUBT]])

    def applied(
        self, tilt: Floats, margin_errors: Sequence[Floats], random: np.random.Generator
    ) -> tuple[Conditional, ...]:
        """Each variable's margin stays as it was, but for a factor on each level."""
        parts = np.split(tilt, np.cumsum([each.stds.size for each in self.doubts.values()], dtype=np.int64))
        errors = {}
        for ((first, second), doubt), part in zip(self.doubts.items(), parts, strict=False):
            errors[first, second] = doubt.first @ part.reshape(doubt.stds.shape) @ doubt.second.T
            errors[second, first] = errors[first, second].T
        levels = np.zeros((len(self.variables), _PARTICLES), dtype=np.uint16)
        tilted: list[Conditional] = []
        for conditional in self.conditionals:
            child, earlier = conditional.variable, dict.fromkeys(each.variable for each in tilted)
            if child not in earlier:
                margin = conditional.chances(levels).sum(axis=0) * margin_errors[child]
                terms = [self._rescaled(term, child, 1 + tilt[-1]) for term in conditional.terms]
                terms += [
                    _term(parent, errors[parent, child]) for parent in earlier if (parent, child) in errors
                ]
                conditional = _with_margin(replace(conditional, terms=tuple(terms)), levels, margin)
            draw_levels(conditional.chances(levels), [], random, levels[child])
            tilted.append(conditional)
        return tuple(tilted)

    def simulated(self, rows: int, random: np.random.Generator) -> tuple[Codes, dict[int, Floats]]:
        """Levels [variable, row] and, in the order of drawing, each level's indicator less its chance [row, level]."""
        levels = np.zeros((len(self.variables), rows), dtype=np.uint16)
        surprises: dict[int, Floats] = {}
        for conditional in self.conditionals:
            chances, drawn = conditional.chances(levels), levels[conditional.variable]
            draw_levels(chances, [], random, drawn)
            surprises.setdefault(
                conditional.variable, np.eye(chances.shape[1], dtype=np.float32)[drawn] - chances
            )
        return levels, surprises

    @cached_property
    def followed(self) -> Flags:
        """The entries of a tilt that `slopes` gives. Two long lists of categories have too many."""
        sizes = np.array([*(each.stds.size for each in self.doubts.values()), 1])
        return np.repeat(sizes <= _MAX_FOLLOWED, sizes)

    def slopes(self, figures: Floats, levels: Codes, surprises: Mapping[int, Floats]) -> Floats:
        """[figure, followed entry]: how the means of simulated rows' centred `figures` [figure, row] respond.

        That is their covariance with the gradient of a row's log chance.
        """
        order, slopes = list(surprises), []
        for pair, doubt in self.doubts.items():
            if doubt.stds.size <= _MAX_FOLLOWED:
                child = max(pair, key=order.index)
                shapes = (each.astype(np.float32) for each in (doubt.first, doubt.second))
                first, second = (
                    surprises[own] @ each if own == child else each[levels[own]]
                    for own, each in zip(pair, shapes, strict=True)
                )
                slopes.append(figures @ (first[:, :, None] * second[:, None, :]).reshape(len(first), -1))
        slopes.append(figures @ self._strength_gradient(levels, surprises))
        return np.asarray(np.column_stack(slopes) / levels.shape[1], dtype=np.float64)

    def _strength_gradient(self, levels: Codes, surprises: Mapping[int, Floats]) -> Floats:
        gradient = np.zeros(levels.shape[1], dtype=np.float32)
        for child, conditional in {each.variable: each for each in reversed(self.conditionals)}.items():
            for term in conditional.terms:
                if self._is_on_scale(term, child):
                    log_odds = np.log(term.odds)[context_of(term.parents, levels)]
                    gradient += np.einsum("ij,ij->i", log_odds, surprises[child])
        return np.asarray(gradient)

    def _is_on_scale(self, term: Potential, child: int) -> bool:
        members = (self.variables[position] for position in (child, *(parent for parent, _ in term.parents)))
        return not term.is_mask and any(each.ordered and each.size > 2 for each in members)

    def _rescaled(self, term: Potential, child: int, strength: float) -> Potential:
        """A dependence on a scale, made stronger or weaker: coarse levels miss more of a strong one."""
        if not self._is_on_scale(term, child):
            return term
        return Potential(term.parents, as_odds(np.log(term.odds, dtype=np.float64) * strength))


def _term(parent: int, errors: Floats) -> Potential:
    return Potential(((parent, np.arange(len(errors))),), as_odds(errors))


def _with_margin(conditional: Conditional, levels: Codes, margin: Floats) -> Conditional:
    chances, scales = conditional.chances(levels).astype(np.float64), np.ones(len(margin))
    match_margins(chances, np.ones(_PARTICLES), margin * _PARTICLES / margin.sum(), scales)
    # A level that no particle could take keeps its odds.
    return replace(conditional, base=conditional.base * np.where(scales > 0, scales, 1).clip(1e-3, 1e3))
