"""Queries that find and test rules between columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import isqrt
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from privmic.arrays import Codes, Floats, Index, Integers
from privmic.compiled import compiled
from privmic.curator.backends.counting import Side, add_digit, summed_over_rows
from privmic.curator.backends.partition import Partition
from privmic.curator.queries.base import Aggregate, Ask, Selection
from privmic.curator.queries.marginals import Marginal
from privmic.curator.truncation import ContributionBounds
from privmic.privacy.noise import Sensitivity
from privmic.schema.coding import Axis, Field
from privmic.schema.rules import Columns, Formula, Order

ROW_UNITS = 4096
_BLOCK_ROWS = 32_768


@dataclass(frozen=True, eq=False)
class LabelledCells:
    """For each cell of a marginal, the number of the region that it belongs to, or -1."""

    axes: tuple[Axis, ...]
    regions: Integers


@dataclass(frozen=True, eq=False)
class IndexedNumbers:
    """Each row's number, looked up a slice at a time."""

    values: Floats
    index: Index

    @classmethod
    def of(cls, partition: Partition, name: str, columns: Columns) -> Self:
        cells = partition.cells(source := Field(name, columns[name].type or "float"))
        return cls(source.numbers(cells), cells.index)

    def __getitem__(self, rows: slice) -> Floats:
        return self.values.take(self.index[rows])


@dataclass(frozen=True, eq=False)
class RegionCounts(Aggregate):
    """The rows in each of many regions, in `ROW_UNITS`: those that break each relation, then the labelled ones.

    A row that lies in m regions adds 1/√m to each, or 1/m if `pure`. Regions that are nearly empty hardly
    overlap, so hundreds of them are counted for the price of one.
    """

    relations: Sequence[Order | Formula]
    labelled: Sequence[LabelledCells]
    pure: bool
    columns: Columns = field(default_factory=dict)

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """The labels of two marginals must differ, so that a row adds to a region once."""
        owned = np.concatenate([[], *(np.unique(each.regions[each.regions >= 0]) for each in self.labelled)])
        assert len(np.unique(owned)) == len(owned)
        assert (owned >= len(self.relations)).all()
        reach, most = bounds.rows * ROW_UNITS, len(self.relations) + len(self.labelled)
        return Sensitivity(l1=reach * (1 if self.pure else isqrt(most) + 1), l2_squared=reach**2)

    def exact(self, partition: Partition) -> Integers:
        names = {name for each in self.relations for name in each.names}
        numbers = {name: IndexedNumbers.of(partition, name, self.columns) for name in names}
        codings = {axis.coding: None for each in self.labelled for axis in each.axes}
        codes, lines = (
            partition.coded(codings) if codings else (np.zeros((0, partition.height), np.uint16), {})
        )
        sides = [[(lines[axis.coding], axis.groups) for axis in each.axes] for each in self.labelled]
        return np.asarray(self.count(numbers, codes, sides)[0])

    def count(
        self, numbers: Mapping[str, Floats | IndexedNumbers], codes: Codes, sides: Sequence[Sequence[Side]]
    ) -> Integers:
        """The answer for any rows, simulated ones too, and below it their plain counts."""
        size = max([len(self.relations), *(int(each.regions.max()) + 1 for each in self.labelled)])
        most = len(self.relations) + len(self.labelled)
        weights = np.array(
            [0] + [ROW_UNITS // m if self.pure else isqrt(ROW_UNITS**2 // m) for m in range(1, most + 1)]
        )
        block_rows = min(_BLOCK_ROWS, 2**22 // max(most, 1) + 1)
        labels = [each.regions.astype(np.int32).ravel() for each in self.labelled]

        def members(block: slice) -> Iterator[tuple[Integers, Integers]]:
            """For each relation and marginal, the block's rows that lie in a region of it, and in which."""
            own, values = codes[:, block], {name: each[block] for name, each in numbers.items()}
            for place, relation in enumerate(self.relations):
                broken = np.flatnonzero(relation.broken(values, self.columns))
                yield broken, np.full(len(broken), place)
            cells, (rows, regions) = np.empty(own.shape[1], np.int32), np.empty((2, own.shape[1]), np.int64)
            for each, its_sides, its_labels in zip(self.labelled, sides, labels, strict=True):
                for (source, groups), length in zip(its_sides, (0, *each.regions.shape[1:]), strict=True):
                    add_digit(cells, length, own[source], groups)
                found = _find_labelled(cells, its_labels, rows, regions)
                yield rows[:found].copy(), regions[:found].copy()

        def count_rows(start: int, stop: int) -> Integers:
            counts = np.zeros((2, size), dtype=np.int64)
            for first in range(start, stop if most else start, block_rows):
                block = slice(first, min(first + block_rows, stop))
                rows, regions = map(np.concatenate, zip(*members(block), strict=True))
                counts[0] += np.bincount(regions, weights[np.bincount(rows)[rows]], size).astype(np.int64)
                counts[1] += np.bincount(regions, minlength=size)
            return counts

        return summed_over_rows(count_rows, codes.shape[1], most)


@compiled()
def _find_labelled(
    cells: NDArray[np.int32], labels: NDArray[np.int32], rows: Integers, found: Integers
) -> int:
    """Notes each row whose cell has a label, and that label. Returns how many there are."""
    count, last = 0, np.uint32(len(labels) - 1)
    for row in range(len(cells)):
        label = labels[min(np.uint32(cells[row]), last)]
        if label >= 0:
            rows[count] = row
            found[count] = label
            count += 1
    return count


@dataclass(frozen=True)
class FewestExceptions(Selection):
    """A marginal whose last axis the others determine or, as the last candidate, none.

    An exception is a row that does not hold its keys' commonest value or, `on_diagonal`, the key's own group.
    A score is the rows, less twice the exceptions beyond a public allowance.
    """

    candidates: Sequence[Marginal]
    allowances: Floats
    on_diagonal: bool = False

    def sensitivity(self, bounds: ContributionBounds, pure: bool) -> int:
        """One more row adds 1 to the rows, and 0 or 1 to the exceptions."""
        return bounds.rows

    def scores(self, ask: Ask, memo: dict[Any, Any]) -> Integers:
        known = memo.setdefault((FewestExceptions, self.on_diagonal), {})
        new = [each for each in self.candidates if each not in known]
        for each, counts in zip(new, ask(new), strict=True):
            known[each] = counts.sum(), np.trace(counts) if self.on_diagonal else counts.max(axis=-1).sum()
        rows, regular = np.array([known[each] for each in self.candidates], dtype=np.int64).T
        return np.append(2 * (regular + np.rint(self.allowances).astype(np.int64)) - rows, rows[0])


def numbers_in(partition: Partition, names: Iterable[str], columns: Columns) -> dict[str, Floats]:
    """Each row's place on these columns' lines."""
    return {name: IndexedNumbers.of(partition, name, columns)[:] for name in names}
