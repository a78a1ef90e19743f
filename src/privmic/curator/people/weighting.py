"""Note beside each row how many it will stand for, so that a bound on a person need not cost their weight."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.arrays import Floats, Index
from privmic.curator.backends.partition import Partition
from privmic.curator.transformations import Transformation, as_coins, coins
from privmic.curator.weights import read_weights
from privmic.schema.cells import Cells

MAX_EXPONENT = 16
_EXPONENTS = np.arange(MAX_EXPONENT + 1)


@dataclass(frozen=True)
class Thinning(Transformation):
    """Keep a row whose survey weight is under `unit` with a chance in proportion to that weight."""

    weight: str
    unit: float
    bound: float  # a greater weight counts as this
    whole_people: bool = False  # each row has the mean weight of its person's, so they stay or go together

    def apply(self, partition: Partition, key: int) -> Partition:
        return partition.where(coins(partition, key) < self.units(partition))

    def units(self, partition: Partition) -> Floats:
        cells = partition.columns[self.weight]
        units = np.asarray(np.minimum(read_weights(cells), self.bound) / self.unit)[cells.index]
        if self.whole_people:
            people = partition.people
            return np.asarray(np.bincount(people, units)[people] / np.bincount(people)[people])
        return units


@dataclass(frozen=True)
class WithMultiplicity(Transformation):
    """Add the column `name`: an exponent e, drawn so that 2^e is on average the rows that a row stands for.

    That is its weight after `thinning`, times its person's rows for each of the `max_rows` that will be kept.
    """

    name: str
    max_rows: int | None
    thinning: Thinning | None

    def apply(self, partition: Partition, key: int) -> Partition:
        rows = np.maximum(partition.rows_of_people / (self.max_rows or np.inf), 1)
        if self.thinning is None and partition.id_column is not None:  # once a person, not once a row
            drawn = partition.by_person(key, lambda hashes: _drawn_exponents(rows, as_coins(hashes)))
        else:
            units = 1 if self.thinning is None else np.maximum(self.thinning.units(partition), 1)
            drawn = _drawn_exponents(units * rows[partition.people], coins(partition, key))
        return partition.with_columns({self.name: Cells(pl.Series(_EXPONENTS), drawn)})


def _drawn_exponents(rows: Floats, coins: Floats) -> Index:
    between = np.interp(rows, 2**_EXPONENTS, _EXPONENTS)
    whole = between.astype(np.uint8)
    return np.asarray(whole + (coins < between - whole))
