"""Key selection: which values a column holds, where no public list of them exists."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.arrays import Index, Integers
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
            people = _holders(
                keys.index[cells.index], len(keys.values), partition.columns[partition.id_column]
            )
        held = np.flatnonzero(keys.values.is_not_null().to_numpy() & (people > 0))
        return pl.DataFrame({"key": keys.values.gather(held), "people": people[held].astype(np.int64)})

    @staticmethod
    def merge(parts: Sequence[list[pl.DataFrame]]) -> list[pl.DataFrame]:
        return [pl.concat(counts).group_by("key").sum() for counts in zip(*parts, strict=True)]

    def finish(self, counts: pl.DataFrame) -> pl.DataFrame:
        """The people beyond the floor. One more still adds at most 1 to a key, and a key that is new has 1."""
        people = counts["people"].to_numpy() - self.floor
        kept = np.flatnonzero(people > 0)
        return pl.DataFrame({"key": counts["key"].gather(kept), "people": people[kept]})


def _holders(keys: Index, key_count: int, ids: Cells) -> Integers:
    """How many different people have each key in some row."""
    pairs: Index = keys.astype(np.uint32 if key_count * len(ids.values) < 2**32 else np.uint64)
    pairs *= len(ids.values)
    pairs += ids.index.astype(pairs.dtype, copy=False)
    pairs.sort()
    repeats = pairs[1:][pairs[1:] == pairs[:-1]]
    firsts = np.arange(key_count + 1, dtype=pairs.dtype) * len(ids.values)
    return np.diff(np.searchsorted(pairs, firsts) - np.searchsorted(repeats, firsts))
