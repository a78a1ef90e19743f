"""Ask the curator for each statistic. All get an equal share, and those that can share an answer do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.aggregates.bounds import BoundChooser, ChosenBounds, GivenBounds
from privmic.aggregates.consistency import whole_counts
from privmic.aggregates.intervals import (
    Noisy,
    blanked,
    count_columns,
    gaussian_is_better,
    mode_margin,
    pooled,
)
from privmic.aggregates.put_back import PutBack, measure_bounded
from privmic.aggregates.stats.layout import Figures, ResultLayout
from privmic.aggregates.stats.moments import NoisyMoments, terms_for
from privmic.aggregates.stats.quantiles import quantile
from privmic.aggregates.stats.request import COUNT, MOMENTS, PEOPLE, PICKED, Statistic
from privmic.aggregates.stats.survival import kaplan_meier
from privmic.curator.curator import Curator
from privmic.curator.queries.group_counts import GroupRows, Mode
from privmic.curator.queries.group_sums import RowSums
from privmic.curator.queries.sums import MAX_TICKS, GroupSums, MomentTerms
from privmic.curator.transformations import OnceInGroup
from privmic.curator.truncation import ContributionBounds
from privmic.curator.weights import Weight

_LARGEST_NOISE = 2**42
_HARM_TO_A_RATIO = 1 / 3  # clipped weight is lost from both of its sides


@dataclass(frozen=True)
class MeasuredStatistics:
    figures: Figures
    bounds: ChosenBounds
    put_back: PutBack | None
    is_laplace: bool


def measure(curator: Curator, layout: ResultLayout, given: GivenBounds, may_turn: bool) -> MeasuredStatistics:
    """Spends all that is left. With `may_turn`, a lone statistic leaves Laplace noise if Gaussian is better.

    A count of people needs only one row of each in a group, so it has bounds of its own.
    """
    statistics = layout.request.statistics
    others = [each for each in statistics if each != PEOPLE or not given.has_id]
    if len(others) == len(statistics):
        return _measure_bounded(curator, layout, statistics, given, may_turn)
    once = curator.transformed(OnceInGroup(layout.grouping, Weight(next(iter(given.weight), None))))
    people = _measure_bounded(once, layout, [PEOPLE], given, may_turn, len(others))
    if not others:
        return people
    rest = _measure_bounded(curator, layout, others, given, may_turn)
    rest.figures.update(people.figures)
    return rest


def _measure_bounded(
    curator: Curator,
    layout: ResultLayout,
    statistics: Sequence[Statistic],
    given: GivenBounds,
    may_turn: bool,
    later: int = 0,
) -> MeasuredStatistics:
    """Leaves their shares for the statistics that come `later`."""
    kind, grouping = statistics[0].kind, layout.grouping
    saved = curator.left * later / (later + len(statistics))

    def std(bounds: ContributionBounds) -> float:
        if may_turn and gaussian_is_better(kind, curator.rest, bounds):
            return bounds.noise(curator.rest.budget(thresholds=False), 1.0).std
        return bounds.noise(curator.budget, (curator.left - saved) / len(statistics)).std

    part = len(statistics) / len(layout.request.statistics)
    harm = float(
        np.mean([_HARM_TO_A_RATIO if each.kind in ("mean", "variance") else 1 for each in statistics])
    )
    chooser = BoundChooser(curator, grouping, grouping.size, std, part, list(statistics) == [PEOPLE], harm)
    bounds = chooser.choose(given)
    if may_turn and gaussian_is_better(kind, curator.rest, bounds.truncation.bounds):
        curator = curator.turned_gaussian(str(statistics[0]))
    truncated, share = curator.transformed(bounds.truncation), (curator.left - saved) / len(statistics)
    asker = _Asker(truncated, layout, bounds.weight, share)
    questions = dict(asker.questions([each for each in statistics if each.kind not in PICKED]))
    steps, shares = (
        [", ".join(map(str, served)) for served in questions],
        [share * len(served) for served in questions],
    )
    answers = measure_bounded(truncated, curator, bounds.shortfall, steps, list(questions.values()), shares)
    figures = asker.figures(questions, answers.restored()) | {
        each: asker.pick(each) for each in statistics if each.kind in PICKED
    }
    return MeasuredStatistics(figures, bounds, answers.put_back, curator.budget.pure)


@dataclass(frozen=True)
class _Asker:
    curator: Curator
    layout: ResultLayout
    weight: Weight
    share: float  # of each statistic

    def questions(self, statistics: list[Statistic]) -> Iterator[tuple[tuple[Statistic, ...], RowSums]]:
        """Each with the statistics whose shares it takes. A column's sum, mean and variance have one answer."""
        grouping, left = self.layout.grouping, [each for each in statistics if each.kind not in MOMENTS]
        # Enormous noise takes a coarser lattice, so that it fits in 64 bits.
        max_ticks = min(
            MAX_TICKS, _LARGEST_NOISE / self.curator.bounds.noise(self.curator.budget, self.share).std
        )
        for name in dict.fromkeys(each.of.column for each in statistics if each.kind in MOMENTS):
            served = [each for each in statistics if each.kind in MOMENTS and each.of.column == name]
            kinds = {each.kind for each in served}
            # With a share for each of its terms, the answer counts as well as the count's own share would.
            if COUNT in left and {"sum", "mean"} <= kinds:
                served.insert(0, left.pop(left.index(COUNT)))
            terms = terms_for(name, self.layout.domains.lines[name], kinds, max_ticks)
            yield tuple(served), GroupSums(grouping, terms, weight=self.weight)
        for each in left:
            codings = tuple(bins.coding for bins in self.layout.bins.get(each, ()))
            yield (each,), GroupRows(grouping, codings, weight=self.weight)

    def figures(self, questions: dict[tuple[Statistic, ...], RowSums], answers: list[Noisy]) -> Figures:
        figures: Figures = {}
        row_counts = []
        for (served, query), noisy in zip(questions.items(), answers, strict=True):
            if isinstance(query, GroupSums):
                moments = NoisyMoments(noisy, query.terms, self.layout.domains.lines[query.terms.field.name])
                figures |= {each: moments.figures(each.kind) for each in served if each != COUNT}
                row_counts += [moments.rows] if isinstance(query.terms, MomentTerms) else []
            elif served == (COUNT,):
                row_counts.append(noisy[:, 0])
            else:
                figures[served[0]] = self._from_counts(served[0], noisy)
        if any(COUNT in served for served in questions):
            figures[COUNT] = self._counts(pooled(row_counts))
        return figures

    def pick(self, statistic: Statistic) -> list[pl.Series]:
        curator, grouping = self.curator, self.layout.grouping
        if statistic.kind != "mode":
            column = self.layout.domains.lines[statistic.of.column]
            return quantile(curator, statistic, grouping, column, self.weight, self.share)
        (bins,) = self.layout.bins[statistic]
        picked = curator.select(str(statistic), Mode(grouping, bins.coding, self.weight), [self.share])
        shortfall = (
            mode_margin(curator.budget, curator.bounds, self.share, bins.coding.missing) * self.weight.bound
        )
        return [bins.labels.gather(picked), pl.Series(np.full(len(picked), min(int(shortfall), 2**62)))]

    def _from_counts(self, statistic: Statistic, rows: Noisy) -> list[pl.Series]:
        if statistic.kind == "survival":
            estimate, low, high = blanked(kaplan_meier(rows, *self.layout.bins[statistic]), 0, 1) * 1e4
            ends = np.rint(estimate), np.floor(low), np.ceil(high)
            return [pl.Series(end.ravel() / 1e4, nan_to_null=True) for end in ends]
        return self._counts(
            rows if statistic == PEOPLE else rows[:, : len(self.layout.bins[statistic][0].labels)]
        )

    def _counts(self, noisy: Noisy) -> list[pl.Series]:
        return count_columns(whole_counts(noisy, self.curator.budget.pure), noisy)
