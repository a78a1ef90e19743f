"""Finding why a column is missing: just when another one is, holds some category, or is past some value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from privmic.arrays import Flags, Floats, Integers
from privmic.curator.curator import Curator, NoisyCounts
from privmic.curator.queries.marginals import Marginal
from privmic.curator.queries.rules import FewestExceptions, LabelledCells
from privmic.domain.variables import Variable
from privmic.schema.coding import Axis, Intervals
from privmic.synthesis.rules.blocks import Block
from privmic.synthesis.rules.testing import NOISE_BAR, count_regions, pick_share, share_for

_ALLOWANCE = 0.55  # for exceptions, as a share of those that guessing "never" or "always" would leave
_MAX_PICK_SHARE, _MAX_TEST_SHARE = 0.015, 0.09
_FIRST_SHARE, _SHARE_A_CAUSE, _MAX_SHARE = 0.04, 0.008, 0.09  # of what is left, for all picks
_MIN_PICK_SHARE = 0.002
_MAX_SOURCES, _MAX_CANDIDATES = 60, 200
_NEAR = 2  # codes on either side of a threshold that are counted one by one


@dataclass(frozen=True, eq=False)
class Cause:
    """`column` is missing in just the rows where `source` has one of these codes."""

    column: Variable
    source: Variable
    codes: Flags

    @property
    def axes(self) -> tuple[Axis, Axis]:
        coding = self.column.histogram.coding
        flag = Axis(coding, (np.arange(coding.size) == coding.missing).astype(np.int64), 2)
        return Axis(self.source.histogram.coding, self.codes.astype(np.int64), 2), flag

    @property
    def near(self) -> list[np.ndarray]:
        """The codes on either side of a threshold, nearest first."""
        occupied = np.flatnonzero(self.source.histogram.counts[:-1])
        turns = np.flatnonzero(np.diff(self.codes[occupied])) + 1
        if not isinstance(self.source.histogram.coding, Intervals) or len(turns) != 1:
            return []
        return [occupied[: turns[0]][:0:-1][:_NEAR], occupied[turns[0] : -1][:_NEAR]]


def find_causes(
    curator: Curator, variables: list[Variable], rows: float
) -> tuple[list[Variable], list[Block]]:
    """The variables, cut at any thresholds, and the blocks that were then found to be empty."""
    causes = _pick(curator, variables, rows)
    steps = [cause.source.histogram.counts[own].mean() for cause in causes for own in cause.near if len(own)]
    share = share_for(curator, min([*steps, rows / 80]) / 8, _MAX_TEST_SHARE)
    # The first count weeds out false causes, whose exceptions would otherwise hide each other in the second.
    causes = [cause for cause, _ in _tested(curator, causes, 0.35 * share)]
    tested = _tested(curator, causes, 0.65 * share)
    # The same rows may be exceptions to all of a column's causes, and then count for less in each.
    pooled = {
        cause.column: [own for each, own in tested if each.column is cause.column] for cause, _ in tested
    }
    causes = [
        each
        for each, _ in tested
        if np.sum(pooled[each.column], axis=0).max() < NOISE_BAR * len(pooled[each.column]) ** 0.5
    ]
    named = {each.name: each for each in variables}
    for cause in causes:
        named[cause.source.name] = named[cause.source.name].split(cause.codes)
    return list(named.values()), [block for cause in causes for block in _blocks(cause, named)]


def _pick(curator: Curator, variables: list[Variable], rows: float) -> list[Cause]:
    """The cheapest columns first. Each speaks for those that are missing along with it."""
    rarer = {each: min(each.counts[-1], rows - each.counts[-1]) for each in variables if each.has_missing}
    causes, spoken_for, start = list[Cause](), set[Variable](), curator.left
    for column in sorted(rarer, key=lambda each: -rarer[each]):
        allowance = min(_ALLOWANCE * rarer[column], 4 * curator.std(_MIN_PICK_SHARE))
        share = pick_share(curator, allowance, 1.0)
        if (
            column in spoken_for
            or rarer[column] < 6 * curator.std(_MAX_TEST_SHARE * start)
            or share > 5 * _MAX_PICK_SHARE * start
        ):
            continue
        # The search may cost more the more it finds.
        limit = min(_FIRST_SHARE + _SHARE_A_CAUSE * len(causes), _MAX_SHARE) * start
        own = _picks(
            curator, column, variables, allowance, min(share, _MAX_PICK_SHARE * start), start - limit
        )
        causes += [*own, *(_guesses(column, own, causes) if share > _MAX_PICK_SHARE * start / 3 else ())]
        flags = [each.source for each in own if not each.codes[:-1].any()]
        spoken_for.update(
            each for each in flags if abs(each.counts[-1] - column.counts[-1]) < 0.2 * rarer[column]
        )
    return causes


def _guesses(column: Variable, picked: list[Cause], others: list[Cause]) -> Iterator[Cause]:
    """Part of what explains one column often explains a rarer one, and it costs next to nothing to test that too."""
    tried = {column, *(each.source for each in picked)}
    for other in others:
        if other.source not in tried and other.codes[:-1].any():
            tried.add(other.source)
            yield from islice(
                (each for each in _candidates(column, other.source) if (each.codes <= other.codes).all()), 1
            )


def _picks(
    curator: Curator,
    column: Variable,
    variables: list[Variable],
    allowance: float,
    share: float,
    floor: float,
) -> list[Cause]:
    """Until none is picked, or only `floor` is left."""
    sources = sorted(variables, key=lambda each: abs(each.position - column.position))[1:_MAX_SOURCES]
    candidates = (
        cause for source in sources if curator.left > floor for cause in _candidates(column, source)
    )
    offered, causes = {cause: Marginal(cause.axes) for cause in islice(candidates, _MAX_CANDIDATES)}, []
    while offered and curator.left > floor:
        query = FewestExceptions(list(offered.values()), np.full(len(offered), allowance), on_diagonal=True)
        (winner,) = curator.select("find why values are missing", query, [share])
        if winner == len(offered):
            break
        causes.append(list(offered)[winner])
        offered = {
            each: marginal for each, marginal in offered.items() if each.source is not causes[-1].source
        }
    return causes


def _candidates(column: Variable, source: Variable) -> Iterator[Cause]:
    """Sets of codes that hold about as many rows as are missing."""
    counts, wanted = source.histogram.counts, column.counts[-1]
    places = np.arange(len(counts))
    is_missing = places == places[-1]
    if isinstance(source.histogram.coding, Intervals):
        below = np.cumsum(counts[:-1])
        sliver = max(NOISE_BAR * source.histogram.std, 0.05 * wanted)
        lows = (
            places
            <= np.flatnonzero((counts[:-1] > 0) & (below > sliver) & (below < below[-1] - sliver))[:, None]
        )
        sets = np.vstack([is_missing, ~is_missing, lows, ~lows & ~is_missing])
    else:
        sets = places == np.union1d(np.argsort(-counts)[:16], places[-1])[:, None]
        sets = np.unique(np.vstack([sets, ~sets]) & (counts > 0), axis=0)
    noise = np.hypot(
        column.histogram.std,
        source.histogram.std * np.sqrt(np.minimum(sets.sum(axis=1), (~sets).sum(axis=1)).clip(1, 9)),
    )
    misfits = np.abs(sets @ counts - wanted) / (noise + 0.02 * min(wanted, counts.sum() - wanted))
    for place in np.argsort(misfits * sets[:, :-1].any(axis=1), kind="stable")[:7]:
        if misfits[place] < NOISE_BAR and abs(sets[place] @ counts - wanted) < 0.6 * min(
            wanted, counts.sum() - wanted
        ):
            yield Cause(column, source, sets[place])


def _tested(curator: Curator, causes: list[Cause], share: float) -> list[tuple[Cause, Floats]]:
    """Those that hold, each with its exceptions in either direction, in standard deviations."""
    labelled: list[LabelledCells] = []
    for cause in causes:
        labelled.append(_exceptions(cause, int(labelled[-1].regions.max()) + 1 if labelled else 0))
    if not labelled:
        return []
    answer = count_regions(curator, [], labelled, {}, share)
    judged = [
        _judged(each, own.regions.max(axis=1), answer) for each, own in zip(causes, labelled, strict=True)
    ]
    return [(each, exceptions) for each, exceptions in judged if exceptions.max() < NOISE_BAR]


def _exceptions(cause: Cause, start: int) -> LabelledCells:
    """Rows that are missing without the cause, rows that are not with it, and each code near a threshold."""
    labels = cause.codes.astype(np.int64)
    near = np.concatenate([np.zeros(0, np.int64), *cause.near])
    labels[near] = 2 + np.arange(len(near))
    regions = np.where(np.equal.outer(cause.codes, [True, False]), start + labels[:, None], -1)
    return LabelledCells((Axis.of(cause.source.histogram.coding), cause.axes[1]), regions)


def _judged(cause: Cause, labels: Integers, answer: NoisyCounts) -> tuple[Cause, Floats]:
    """A threshold first moves past codes most of whose rows are exceptions."""
    rows, moved = cause.source.histogram.counts, np.zeros(len(labels), dtype=bool)
    for side in cause.near:
        surplus = np.cumsum(answer.counts[labels[side]] - np.maximum(0.4 * rows[side], 1.5 * answer.std))
        if len(side) and surplus.max() > 0 and not moved.any():
            first, last = sorted((side[0], side[surplus.argmax()]))
            moved[first : last + 1] = True
    counts = [answer.counts[np.unique(labels[(cause.codes == truth) & ~moved])] for truth in (False, True)]
    exceptions = [max(own[:1].sum(), own.sum() / max(len(own), 1) ** 0.5) / answer.std for own in counts]
    return replace(cause, codes=cause.codes ^ moved), np.array(exceptions)


def _blocks(cause: Cause, named: dict[str, Variable]) -> Iterator[Block]:
    source, column = named[cause.source.name], named[cause.column.name]
    caused = np.bincount(source.level_of_code, source.histogram.counts * cause.codes) > 0
    is_missing = np.arange(column.size) == column.size - 1
    # A range of numbers and the missing ones are named apart.
    apart = (np.arange(source.size) == source.size - 1) & (
        source.has_missing and bool(source.histogram.column.scale)
    )
    for own, other in ((caused, ~is_missing), (~caused, is_missing)):
        yield from (
            Block((source, column), (part, other)) for part in (own & ~apart, own & apart) if part.any()
        )
