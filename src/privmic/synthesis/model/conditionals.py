"""The model's building block: one variable's distribution given earlier ones, and drawing from it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from privmic.arrays import Codes, Flags, Floats
from privmic.curator.backends.counting import Side, add_digit
from privmic.synthesis.model.particles import MIN_ODDS, Chances, Contexts, combine, draw, draw_independently

_WORK_FOR_THREADS = 100_000
_PULL = 2.0  # how hard a draw leans towards what its contexts are owed, on average


@dataclass(frozen=True, eq=False)
class Potential:
    """Odds [context, level]. A context is a combination of the parents' groups, the last varying fastest."""

    parents: tuple[Side, ...]
    odds: Chances

    @cached_property
    def is_mask(self) -> bool:
        return not self.odds.all()


@dataclass(frozen=True, eq=False)
class Conditional:
    """A level's chance is proportional to its base odds times its odds in every term."""

    variable: int
    base: Floats
    terms: tuple[Potential, ...]

    def chances(self, levels: Codes) -> Chances:
        """[row, level], given the rows' earlier `levels`."""
        chances = np.empty((levels.shape[1], len(self.base)), dtype=np.float32)
        contexts = [context_of(term.parents, levels) for term in self.terms]
        odds = np.concatenate([self.base[None], *(term.odds for term in self.terms)], dtype=np.float64)
        stacked = _stacked(contexts, [len(term.odds) for term in self.terms], len(chances))
        _by_rows(partial(combine, np.ascontiguousarray(odds), stacked, chances), stacked)
        return chances

    def rules_out(self, levels: Codes) -> Flags:
        """The rows that its masks left no level to take."""
        found = np.zeros(levels.shape[1], dtype=bool)
        for term in self.terms:
            if term.is_mask:
                found |= term.odds[context_of(term.parents, levels), levels[self.variable]] == 0
        return found


def context_of(parents: Sequence[Side], levels: Codes) -> Contexts:
    context = np.zeros(levels.shape[1], dtype=np.uint32)
    for variable, groups in parents:
        # One layout for each argument, since every other would be compiled anew.
        codes = np.ascontiguousarray(levels[variable])
        add_digit(context.view(np.int32), int(groups.max()) + 1, codes, groups.astype(np.int64))
    return context


def as_odds(log_odds: Floats) -> Chances:
    return np.asarray(
        np.maximum(np.exp(log_odds - log_odds.max(axis=1, keepdims=True)), MIN_ODDS).astype(np.float32)
    )


def draw_levels(
    chances: Chances, balanced: Sequence[Contexts | Codes] | None, random: np.random.Generator, drawn: Codes
) -> None:
    """Fill `drawn`, keeping the counts within each of the `balanced` contexts close to their expectation.

    With None, not even the totals are.
    """
    if balanced is None:
        draw_independently(chances, random.random(len(chances)), drawn)
        return
    sizes = [int(context.max()) + 1 for context in balanced]
    contexts = _stacked(balanced, sizes, len(chances))
    uniforms = random.random(len(chances))

    def draw_rows(start: int, stop: int) -> None:
        debts = np.zeros((1 + sum(sizes), chances.shape[1]), dtype=np.float32)
        draw(chances, contexts, debts, _PULL / len(contexts), uniforms, drawn, start, stop)

    _by_rows(draw_rows, contexts)


def _by_rows(work: Callable[[int, int], None], contexts: Contexts) -> None:
    """Much work is done in two halves at once. Always two, so that a seed gives the same rows on any machine."""
    rows = contexts.shape[1]
    if contexts.size < _WORK_FOR_THREADS:
        work(0, rows)
        return
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(work, 0, rows // 2)
        work(rows // 2, rows)
        other.result()


def _stacked(contexts: Sequence[Contexts | Codes], sizes: Sequence[int], rows: int) -> Contexts:
    """Each context as a line of one table that stacks them all, after a first line that every row shares."""
    stacked = np.zeros((len(contexts) + 1, rows), dtype=np.uint32)
    for line, (context, first) in enumerate(zip(contexts, accumulate(sizes, initial=1), strict=False), 1):
        np.add(context, np.uint32(first), out=stacked[line])
    return stacked
