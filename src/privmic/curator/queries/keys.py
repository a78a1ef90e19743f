"""Key selection: which values a column holds, where no public list of them exists."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import run_starts
from privmic.curator.queries.base import Query
from privmic.curator.truncation import ContributionBounds
from privmic.io.dictionary import encode
from privmic.schema.cells import Cells
from privmic.schema.coding import Field, Lattice


@dataclass(frozen=True)
class KeyCounts(Query):
    """The people who hold each key. A cell's key is its text or, given a lattice, its tick."""

    field: Field
    lattice: Lattice | None = None
    floor: int = 0  # people not counted in any key, so that the many rare keys need no noise

    def sensitivity(self, bounds: ContributionBounds) -> int:
        """A person adds 1 to each of their keys, of which they have no more than rows."""
        return bounds.rows

    def keys(self, cells: Cells) -> pl.Series:
        """A key for each distinct value; a null is not counted."""
        if self.lattice is None:
            return cells.labels()
        return pl.Series(self.lattice.ticks(self.field.numbers(cells)), nan_to_null=True)

    def exact(self, partition: Partition) -> pl.DataFrame:
        """Each `key` that someone holds, with the number of `people` who do."""
        cells = partition.cells(self.field)
        if self.lattice and partition.id_column is None and not partition.is_repetitive(self.field):
            ticks = self.lattice.ticks(partition.rising(self.field))
            ticks = ticks[: np.searchsorted(ticks, np.nan)]
            starts = run_starts(ticks)
            return pl.DataFrame({"key": ticks[starts], "people": np.diff(starts, append=len(ticks))})
        keys = encode(self.keys(cells))
        if partition.id_column is None:
            people = np.bincount(keys.index, partition.rows_of_values(self.field), len(keys.values))
        else:
            from privmic.curator.backends.counting import count_holders

            ids = partition.columns[partition.id_column]
            key_of_row = keys.index.astype(np.uint32)[cells.index]
            people = count_holders(key_of_row, len(keys.values), ids.index, len(ids.values))
        counts = pl.DataFrame({"key": keys.values, "people": people.astype(np.int64)})
        return counts.filter(pl.col("key").is_not_null() & (pl.col("people") > 0))

    @staticmethod
    def merge(parts: Sequence[list[pl.DataFrame]]) -> list[pl.DataFrame]:
        return [pl.concat(counts).group_by("key").sum() for counts in zip(*parts, strict=True)]

    def finish(self, counts: pl.DataFrame) -> pl.DataFrame:
        """The people beyond the floor. One more still adds at most 1 to a key, and a key that is new has 1."""
        return counts.with_columns(pl.col("people") - self.floor).filter(pl.col("people") > 0)
