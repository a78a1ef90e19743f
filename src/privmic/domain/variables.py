"""A column as the model sees it: a few dozen levels, and coarsenings of them to measure."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from privmic.arrays import Flags, Floats, Integers
from privmic.domain.histograms import NoisyHistogram
from privmic.schema.binning import equal_mass, heaviest_alone
from privmic.schema.coding import Axis, Field, Intervals, Labels

_FINE_CODES = 100
_VALLEY_WIDTH = 6.0  # against the usual step between quantiles on either side


class Variable:
    """Every level has a positive count. Missing values, if the column has any, are the last level."""

    def __init__(self, position: int, name: str, histogram: NoisyHistogram, levels: Integers) -> None:
        """`levels` holds the level of each code but the missing one."""
        self.position = position
        self.name = name
        self.histogram = histogram
        self.ordered = is_ordered(histogram)
        present = histogram.counts[:-1]
        self.has_missing = bool(histogram.counts[-1] > 0 and present.any())
        commonest = np.bincount(levels, present).argmax()
        self.level_of_code: Integers = np.append(levels, levels.max() + 1 if self.has_missing else commonest)
        self.counts: Floats = np.bincount(self.level_of_code, histogram.counts).astype(np.float64)
        self.size = len(self.counts)
        self._views: dict[bytes, Coarsening] = {}
        self._even_views: dict[int, Coarsening] = {}

    @property
    def present_counts(self) -> Floats:
        return self.counts[: self.size - self.has_missing]

    @property
    def is_plain(self) -> bool:
        """Whether its codes are the column's own values, rather than an offset or a part of them."""
        field = self.histogram.coding.field
        return type(field) is Field and field.since is None

    @cached_property
    def whole(self) -> "Coarsening":
        return self.grouped(np.arange(self.size))

    def grouped(self, groups: Integers | Flags) -> "Coarsening":
        """The coarsening that puts each level in this group. Equal ones are one object."""
        groups = groups.astype(np.int64)
        return self._views.setdefault(groups.tobytes(), Coarsening(self, groups, int(groups.max()) + 1))

    def view(self, present_groups: Integers) -> "Coarsening":
        """The coarsening that groups the present levels so, with missing values apart."""
        return self.grouped(np.append(present_groups, [present_groups.max() + 1] * self.has_missing))

    def even_view(self, count: int) -> "Coarsening":
        """About `count` groups: of equal mass on a scale, otherwise the commonest categories and the rest."""
        count = min(count, self.size)
        if count not in self._even_views:
            grouping = equal_mass if self.ordered else heaviest_alone
            self._even_views[count] = self.view(grouping(self.present_counts, count))
        return self._even_views[count]

    def split(self, classes: Integers | Flags) -> "Variable":
        """The same variable, with no level that holds codes of two classes."""
        occupied = np.flatnonzero(self.histogram.counts[:-1])
        if not len(occupied):
            return self
        pairs = np.stack([self.level_of_code[occupied], classes[occupied]], axis=1)
        if self.ordered:
            levels = np.append(0, np.cumsum(np.diff(pairs, axis=0).any(axis=1)))
        else:
            levels = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()
        nearest = np.searchsorted(occupied, np.arange(len(self.level_of_code) - 1), side="right") - 1
        return Variable(self.position, self.name, self.histogram, levels[np.maximum(nearest, 0)])


@dataclass(frozen=True, eq=False)
class Coarsening:
    variable: Variable
    groups: Integers  # of each level
    size: int

    def on(self, finer: Variable) -> "Coarsening":
        """The same groups, for a variable whose levels were split."""
        if finer is self.variable:
            return self
        groups, rising = np.zeros(finer.size, dtype=np.int64), np.argsort(finer.histogram.counts)
        groups[finer.level_of_code[rising]] = self.groups[self.variable.level_of_code[rising]]
        return finer.grouped(groups)

    @cached_property
    def axis(self) -> Axis:
        variable = self.variable
        return Axis.of(variable.histogram.coding, self.groups[variable.level_of_code])

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.groups, self.variable.counts).astype(np.float64)


def is_ordered(histogram: NoisyHistogram) -> bool:
    return isinstance(histogram.coding, Intervals) or histogram.column.ordered


def levels_of(histogram: NoisyHistogram, max_levels: int, min_count: float) -> Integers:
    """The level of each code but the missing one. A category may have four times as many."""
    present = histogram.counts[:-1]
    if not is_ordered(histogram):
        return heaviest_alone(present, min(int((present >= min_count).sum()) + 2, 4 * max_levels))
    if 0 < np.count_nonzero(present) <= max_levels:
        return np.asarray(np.maximum(np.cumsum(present > 0) - 1, 0))
    opens = np.diff(equal_mass(present, max_levels), prepend=0) > 0
    if isinstance(histogram.coding, Intervals) and present.any():
        opens[_valleys(histogram.coding.edges, present, 4 * max_levels)] = True
    levels = np.cumsum(opens)
    return np.asarray(np.maximum(np.cumsum(np.bincount(levels, present) > 0) - 1, 0)[levels])


def _valleys(edges: Floats, masses: Floats, count: int) -> Integers:
    """The codes in the middle of wide stretches that hold next to nothing, as between two towns."""
    quantiles = np.interp(
        (np.arange(count) + 0.5) / count, np.append(0, np.cumsum(masses)) / masses.sum(), edges
    )
    steps = np.diff(quantiles)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 2, constant_values=np.inf), 5)
    usual = np.maximum(around[:, :2].min(axis=1), around[:, 3:].min(axis=1))
    is_wide = steps > np.maximum(_VALLEY_WIDTH * usual, max(0.02 * (quantiles[-1] - quantiles[0]), 2))
    return np.array(np.searchsorted(edges[:-2], (quantiles[:-1] + steps / 2)[is_wide]), dtype=np.int64)


def subdivided(histogram: NoisyHistogram) -> NoisyHistogram:
    """Codes that are fine enough for a rule to end between any two: single values, if there are few."""
    coding, counts = histogram.coding, histogram.counts
    if not isinstance(coding, Intervals) or type(coding.field) is not Field:
        return histogram
    widths = np.diff(coding.edges)
    wanted = (
        widths
        if widths @ (counts[:-1] > 0) <= 2 * _FINE_CODES
        else np.ceil(counts[:-1] / counts.sum() * _FINE_CODES)
    )
    pieces = np.clip(wanted * (counts[:-1] > 0), 1, widths).astype(np.int64)
    old = np.repeat(np.arange(len(pieces)), pieces)
    within = np.arange(len(old)) - (np.cumsum(pieces) - pieces)[old]
    finer, counts, _ = cut(coding, counts, coding.starts[old] + np.floor(within * (widths / pieces)[old]))
    return replace(histogram, coding=finer, counts=counts)


def cut(
    coding: Intervals | Labels, weights: Floats, ticks: Floats
) -> tuple[Intervals | Labels, Floats, Integers]:
    """A coding whose intervals also start at these ticks, its weights, and the old code of each."""
    if isinstance(coding, Labels):
        return coding, weights.copy(), np.arange(coding.size)
    finer = replace(coding, starts=np.union1d(coding.starts, ticks))
    old = np.searchsorted(coding.starts, finer.starts, side="right") - 1
    # An interval that holds multiples of the grain has all of its weight on them.
    sizes = np.diff(np.ceil(finer.edges / coding.grain))
    sizes = np.where(np.bincount(old, sizes)[old] > 0, sizes, np.diff(finer.edges))
    shares = np.append(sizes / np.bincount(old, sizes)[old], 1)
    old = np.append(old, coding.missing)
    return finer, weights[old] * shares, old


def useful_levels(histogram: NoisyHistogram, std: float) -> Integers:
    """For marginals that will carry about this much noise."""
    return levels_of(histogram, int(np.clip(histogram.counts.sum() / (10 * std), 16, 28)), std)


def make_variables(histograms: dict[str, NoisyHistogram], std: float) -> list[Variable]:
    return [
        Variable(position, name, histogram, useful_levels(histogram, std))
        for position, (name, histogram) in enumerate(histograms.items())
    ]
