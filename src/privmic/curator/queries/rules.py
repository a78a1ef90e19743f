"""Queries that find and test rules between columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privmic.arrays import Codes, Floats, Integers
from privmic.compiled import compiled
from privmic.curator.backends.counting import summed_over_rows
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
        numbers = numbers_in(
            partition, {name for each in self.relations for name in each.names}, self.columns
        )
        codings = {axis.coding: None for each in self.labelled for axis in each.axes}
        codes, lines = (
            partition.coded(codings) if codings else (np.zeros((0, partition.height), np.uint16), {})
        )
        sides = [[(lines[axis.coding], axis.groups) for axis in each.axes] for each in self.labelled]
        return np.asarray(self.count(numbers, codes, sides)[0])

    def count(
        self, numbers: dict[str, Floats], codes: Codes, sides: Sequence[Sequence[tuple[int, Integers]]]
    ) -> Integers:
        """The answer for any rows, simulated ones too, and below it their plain counts."""
        size = max([len(self.relations), *(int(each.regions.max()) + 1 for each in self.labelled)])
        most = len(self.relations) + len(self.labelled)
        weights = np.array(
            [0] + [ROW_UNITS // m if self.pure else isqrt(ROW_UNITS**2 // m) for m in range(1, most + 1)]
        )
        block_rows = min(_BLOCK_ROWS, 2**23 // max(most, 1) + 1)
        labels = [each.regions.astype(np.int32).ravel() for each in self.labelled]

        def count_rows(start: int, stop: int) -> Integers:
            counts = np.zeros((2, size), dtype=np.int64)
            room = np.empty(most * block_rows, dtype=np.int32)
            for first in range(start, stop, block_rows):
                block = slice(first, min(first + block_rows, stop))
                own, values = codes[:, block], {name: each[block] for name, each in numbers.items()}
                regions = room[: most * own.shape[1]].reshape(most, own.shape[1])
                for place, relation in enumerate(self.relations):
                    regions[place] = np.where(relation.broken(values, self.columns), place, -1)
                for line, each, its_sides, its_labels in zip(
                    regions[len(self.relations) :], self.labelled, sides, labels, strict=True
                ):
                    line[:] = 0
                    *leading, (last_source, last_groups) = its_sides
                    for (source, groups), length in zip(leading, each.regions.shape[:-1], strict=True):
                        add_digit(line, length, own[source], groups)
                    _label(line, each.regions.shape[-1], own[last_source], last_groups, its_labels)
                _add_rows(regions, weights, np.zeros(own.shape[1], dtype=np.int32), counts)
            return counts

        return summed_over_rows(count_rows, codes.shape[1], most)


@compiled()
def add_digit(cells: NDArray[np.int32], size: int, codes: Codes, groups: Integers) -> None:
    """Splits each row's cell by the group of its code, of which there are `size`."""
    for row in range(len(cells)):
        cells[row] = cells[row] * size + groups[codes[row]]


@compiled()
def _label(
    cells: NDArray[np.int32], size: int, codes: Codes, groups: Integers, labels: NDArray[np.int32]
) -> None:
    """Adds the last digit, and replaces each row's cell by its label."""
    last = np.uint32(len(labels) - 1)
    for row in range(len(cells)):
        cells[row] = labels[min(np.uint32(cells[row] * size + groups[codes[row]]), last)]


@compiled()
def _add_rows(
    regions: NDArray[np.int32], weights: Integers, memberships: NDArray[np.int32], counts: Integers
) -> None:
    for line in regions:
        for row in range(len(line)):
            memberships[row] += line[row] >= 0
    for line in regions:
        for row in range(len(line)):
            if line[row] >= 0:
                counts[0, line[row]] += weights[memberships[row]]
                counts[1, line[row]] += 1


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
    fields = {name: Field(name, columns[name].type or "float") for name in names}
    return {
        name: field.numbers(partition.cells(field))[partition.cells(field).index]
        for name, field in fields.items()
    }
