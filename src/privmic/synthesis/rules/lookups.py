"""Columns that others determine: one noisy marginal gives the value for each key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from privmic.arrays import Flags, Floats, Integers
from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal
from privmic.domain.histograms import NoisyHistogram
from privmic.domain.variables import Variable
from privmic.schema.binning import equal_mass, heaviest_alone
from privmic.schema.coding import OTHER, Axis, Intervals, Labels
from privmic.synthesis.model.decoding import as_numbers
from privmic.synthesis.rules.constraints import Lookup, LookupKey
from privmic.synthesis.rules.masks import Mask

_MAX_CELLS = 4_000_000
_MAX_KEYS = 50_000
_MAX_MASK_CELLS = 200_000
_MAX_NESTED_CODES = 300
_FEW_CODES = 32
_SURE = 4.5  # standard deviations


@dataclass(frozen=True, eq=False)
class Dependency:
    """A column and its keys, each with its codes in groups that are as fine as a marginal can hold."""

    variables: tuple[Variable, ...]  # the keys, then the column
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, variables: Sequence[Variable], axis_of: Callable[[Variable, int], Axis]) -> "Dependency":
        sizes = [_useful_codes(variable) for variable in variables]
        while prod(map(float, sizes)) > _MAX_CELLS or prod(map(float, sizes[:-1])) > _MAX_KEYS:
            widest = int(np.argmax(sizes if prod(map(float, sizes)) > _MAX_CELLS else sizes[:-1]))
            sizes[widest] = sizes[widest] * 3 // 4
        return cls(tuple(variables), tuple(map(axis_of, variables, sizes)))

    @cached_property
    def pooled(self) -> Flags:
        """The combinations of keys in which one is `(other)`, which stands for many values."""
        flags = np.zeros([axis.size for axis in self.axes[:-1]], dtype=bool)
        for place, axis in enumerate(self.axes[:-1]):
            if isinstance(axis.coding, Labels) and OTHER in axis.coding.labels:
                np.moveaxis(flags, place, 0)[axis.groups[axis.coding.labels.index(OTHER)]] = True
        return flags

    def counts_on(self, axis: int) -> Floats:
        return np.bincount(self.axes[axis].groups, self.variables[axis].histogram.counts).astype(np.float64)


@dataclass(frozen=True, eq=False)
class KeyMapping:
    """The column's group for each combination of its keys' groups, and whether the noise leaves no doubt of it."""

    dependency: Dependency
    groups: Integers
    is_sure: Flags
    sure_rows: float
    is_free: Flags  # the column keeps the value that was drawn for it

    @property
    def is_nested(self) -> bool:
        """Whether the levels of its one key can be split so that each has one level of the column."""
        key = self.dependency.variables[0]
        return self.groups.ndim == 1 and (not key.ordered or key.histogram.coding.size <= _MAX_NESTED_CODES)

    @property
    def codes(self) -> Integers:
        """The column's code for each combination: the commonest of its group."""
        counts, axis = self.dependency.variables[-1].histogram.counts, self.dependency.axes[-1]
        commonest, rising = np.zeros(axis.size, dtype=np.int64), np.argsort(counts)
        commonest[axis.groups[rising]] = rising
        return commonest[self.groups]

    def lookup(self) -> Lookup:
        *keys, variable = self.dependency.variables
        values = _middle_values(variable.histogram)[self.codes.ravel()]
        return Lookup(
            column=variable.name,
            keys=[
                LookupKey.of(axis.coding, key.name, axis.groups)
                for key, axis in zip(keys, self.dependency.axes, strict=False)
            ],
            table=[None if np.isnan(value) else value for value in values.tolist()],
            free=tuple(np.flatnonzero(self.is_free).tolist()),
        )

    def levels(self, variable: Variable) -> Integers:
        """The column's level for each code of its only key, or -1 where it is free."""
        return np.where(self.is_free, -1, variable.level_of_code[self.codes])[self.dependency.axes[0].groups]

    def masks(self, variables: Sequence[Variable]) -> list[Mask]:
        """A level of the column is allowed with those of its keys if some of their codes give it."""
        *keys, variable = members = [variables[each.position] for each in self.dependency.variables]
        occupied = [np.flatnonzero(key.histogram.counts) for key in keys]
        if max(prod(each.size for each in members), prod(map(len, occupied))) > _MAX_MASK_CELLS:
            return []
        groups = np.ix_(
            *(axis.groups[own] for axis, own in zip(self.dependency.axes, occupied, strict=False))
        )
        allowed = np.zeros([each.size for each in members], dtype=bool)
        key_levels = np.ix_(*(key.level_of_code[own] for key, own in zip(keys, occupied, strict=True)))
        allowed[(*key_levels, variable.level_of_code[self.codes[groups]])] = True
        np.logical_or.at(allowed, key_levels, self.is_free[groups][..., None])
        return [Mask.on_levels([each.position for each in members], allowed)]


def measure_mappings(curator: Curator, dependencies: Sequence[Dependency], share: float) -> list[KeyMapping]:
    marginals = [Marginal(each.axes) for each in dependencies]
    answers = curator.measure(
        "map determined columns", marginals, [share / len(marginals) for _ in marginals]
    )
    return [
        _mapping(each, answer.counts, answer.std) for each, answer in zip(dependencies, answers, strict=True)
    ]


def _mapping(dependency: Dependency, noisy: Floats, std: float) -> KeyMapping:
    """The likeliest value for each key, the clearest keys first, since each uses up some of its value's rows."""
    table, room = noisy.reshape(-1, noisy.shape[-1]), dependency.counts_on(-1)
    possible, coding = room > 0, dependency.axes[-1].coding
    if isinstance(coding, Labels):  # noise may have emptied a rare category, whose key then needs it
        possible[dependency.axes[-1].groups[:-1][np.array(coding.labels) != OTHER]] = True
    if not dependency.variables[-1].histogram.column.nullable and possible.sum() > 1:
        possible[dependency.axes[-1].groups[-1]] &= dependency.variables[-1].histogram.counts[-1] == 0
    table = np.where(possible, table, -np.inf)
    groups, peaks = table.argmax(axis=1), table.max(axis=1)
    is_sure = peaks > _SURE * std
    rows = dependency.counts_on(0) if noisy.ndim == 2 else np.maximum(peaks - std, 0)
    room -= np.bincount(groups[is_sure], rows[is_sure], len(room))
    sure, doubtful = np.flatnonzero(is_sure), np.flatnonzero(~is_sure)
    # In a sorted list of codes, neighbours tend to share a value.
    staying = np.mean(np.diff(groups[sure]) == 0) if len(sure) > 2 else 0.0
    is_used = np.isin(np.arange(len(room)), groups[sure])
    is_one_to_one = is_used.sum() >= len(sure) - 1 > 2
    for key in doubtful[np.argsort(-rows[doubtful])]:
        prior = np.maximum(room, 0.05 * std) * np.where(is_used & is_one_to_one, 1e-4, 1)
        prior *= (1 - staying + 0.01) / prior.sum()
        place = int(np.searchsorted(sure, key))
        np.add.at(prior, groups[sure[max(place - 1, 0) : place + 1]], staying / 2)
        groups[key] = (table[key] * ((rows[key] + 0.1 * std) / std**2) + np.log(prior)).argmax()
        room[groups[key]] -= rows[key]
        is_used[groups[key]] = True
    shape = noisy.shape[:-1]
    return KeyMapping(
        dependency,
        groups.reshape(shape),
        is_sure.reshape(shape),
        float(peaks[is_sure].sum()),
        np.zeros(shape, dtype=bool),
    )


def _middle_values(histogram: NoisyHistogram) -> Floats:
    coding = histogram.coding
    if isinstance(coding, Intervals):
        return np.append(
            as_numbers(np.floor((coding.starts + coding.edges[1:] - 1) / 2), histogram.column), np.nan
        )
    return np.append(np.arange(coding.missing), np.nan)


def fine_axis(variable: Variable, most: int) -> Axis:
    """Each code in a group of its own, as far as `most` groups allow. An idle interval joins the one before."""
    coding, counts = variable.histogram.coding, variable.histogram.counts
    if isinstance(coding, Labels):
        return Axis.of(coding, None if coding.size <= most else heaviest_alone(counts, most))
    if _useful_codes(variable) <= most:
        return Axis.of(coding, np.maximum(np.cumsum(_is_useful(variable)) - 1, 0))
    groups = equal_mass(counts[:-1], max(most - 1, 1))
    return Axis.of(coding, np.append(groups, groups.max() + (counts[-1] > 0)))


def _useful_codes(variable: Variable) -> int:
    coding = variable.histogram.coding
    return coding.size if isinstance(coding, Labels) else int(_is_useful(variable).sum())


def _is_useful(variable: Variable) -> Flags:
    """Of a few intervals even the empty ones are, for a row there would break the mapping of its neighbour."""
    counts = variable.histogram.counts
    return np.asarray((counts > 0) | (np.arange(len(counts)) < len(counts) - 1) & (len(counts) <= _FEW_CODES))
