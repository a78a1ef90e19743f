"""Each column's values with their numbers of rows. One pass finds them, and answers every question about one column."""

from collections.abc import Sequence

import numpy as np

from privmic.arrays import Integers
from privmic.curator.backends.partition import Partition
from privmic.io.dictionary import joined
from privmic.schema.cells import Cells
from privmic.schema.coding import Coding

Tally = tuple[Cells, Integers]  # one row for each value, and the rows that it stands for
Tallies = dict[str, Tally]

_MAX_VALUES = 4_000_000  # of all columns together; one with more than its part is left out


def tallies_of(partition: Partition) -> Tallies:
    return {
        name: (
            Cells(cells.values, np.arange(len(cells.values), dtype=np.uint32)),
            np.bincount(cells.index, minlength=len(cells.values)),
        )
        for name, cells in partition.columns.items()
        if name != partition.id_column and len(cells.values) <= _MAX_VALUES // len(partition.columns)
    }


def merge_tallies(parts: Sequence[Tallies]) -> Tallies:
    merged = {}
    for name in set(parts[0]).intersection(*parts):
        cells = joined([part[name][0] for part in parts])
        rows = np.bincount(cells.index, np.concatenate([part[name][1] for part in parts]), len(cells.values))
        if len(rows) <= _MAX_VALUES // len(parts[0]):
            merged[name] = Cells(cells.values, np.arange(len(rows), dtype=np.uint32)), rows.astype(np.int64)
    return merged


class TalliedColumns(Partition):
    """Stands in for the whole table, but for `counts` alone."""

    def __init__(self, tallies: Tallies) -> None:
        super().__init__({name: cells for name, (cells, _) in tallies.items()}, None)
        self._rows = {name: rows for name, (_, rows) in tallies.items()}

    def counts(self, coding: Coding) -> Integers:
        return np.bincount(self.codes(coding), self._rows[coding.field.name], coding.size).astype(np.int64)
