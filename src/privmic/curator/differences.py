"""The difference of two columns, as a new column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.curator.backends.partition import Partition
from privmic.curator.transformations import Transformation
from privmic.schema.cells import Cells
from privmic.schema.literals import DAY
from privmic.schema.types.base import Scale


@dataclass(frozen=True)
class Difference:
    """One column less another, by the first pair of types that both cells can be read as. Dates give days."""

    end: str
    start: str
    readings: tuple[tuple[Scale, Scale], ...]

    def cells(self, columns: Mapping[str, Cells]) -> Cells:
        ends, starts = columns[self.end], columns[self.start]
        differences = np.full(len(ends.index), np.nan)
        for own, other in self.readings:
            line = other if other.is_whole and other.is_dated else own  # against a date, days are whole
            end, start = line.placed(own.numbers(ends), own), line.placed(other.numbers(starts), other)
            with np.errstate(all="ignore"):  # a warning may be raised as an error, and would betray one row
                found = (end[ends.index] - start[starts.index]) * (line.unit / DAY if line.is_dated else 1)
            differences = np.where(np.isnan(differences), found, differences)
        values, index = np.unique(differences, return_inverse=True)
        return Cells(pl.Series(values, nan_to_null=True), index.astype(np.uint32))


@dataclass(frozen=True)
class WithDifferences(Transformation):
    """The same rows, with a new column for each difference."""

    differences: tuple[tuple[str, Difference], ...]

    def apply(self, partition: Partition, key: int) -> Partition:
        added = {name: difference.cells(partition.columns) for name, difference in self.differences}
        return Partition({**partition.columns, **added}, partition.id_column, partition.first_row)
