"""Some people's rows. Every person is whole within one partition."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from privmic.arrays import Codes, Flags, Floats, Hashes, Integers
from privmic.schema.cells import Cells
from privmic.schema.coding import Coding, Cuts, Field

Answer = TypeVar("Answer")
Task = TypeVar("Task")

_LONG = 30_000  # rows, from which threads are worth their start
_BLOCK_ROWS = 1 << 17

# Once it has freed a block this large, glibc stops handing smaller ones back to the system, which would have to
# clear the pages of every temporary array anew.
np.empty(1 << 23, np.uint8)


class Partition:
    """The columns are as the reader gives them, so each value of the id column is one person.

    Without ids, `first_row` is how many rows earlier partitions hold. All else is a cache.
    """

    def __init__(self, columns: Mapping[str, Cells], id_column: str | None, first_row: int = 0) -> None:
        self.columns = columns
        self.id_column = id_column
        self.first_row = first_row
        self.height = len(next(iter(columns.values())).index)
        self._fields: dict[Field, Cells] = {}
        self._frequencies: dict[Cells, Integers] = {}
        self._rising: dict[Field, Floats] = {}
        self._matrix: Codes = np.empty((0, self.height), dtype=np.uint16)
        self._lines: dict[Coding, int] = {}

    def bare(self) -> "Partition":
        """The same rows, with nothing cached."""
        columns = {name: cells.bare() for name, cells in self.columns.items()}
        return Partition(columns, self.id_column, self.first_row)

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, (self.columns, self.id_column, self.first_row)

    def __sizeof__(self) -> int:
        """When bare. Dask spills by this."""
        return sum(map(sys.getsizeof, self.columns.values()))

    @property
    def people(self) -> Integers:
        """A small number for the person of each row."""
        if self.id_column is None:
            return np.arange(self.height)
        return self.columns[self.id_column].index.astype(np.int64)

    @cached_property
    def rows_of_people(self) -> Integers:
        """By each person's number. Some numbers may have no rows."""
        if self.id_column is None:
            return np.ones(self.height, dtype=np.int64)
        return self.rows_of_values(Field(self.id_column))

    def by_person(self, key: int, rule: Callable[[Hashes], NDArray[Any]]) -> NDArray[Any]:
        """For each row, `rule` of a keyed hash of its id as text, which is the same in every partition and dtype."""
        assert self.id_column is not None
        ids = self.columns[self.id_column]
        return rule(_value_hashes(ids, key))[ids.index]

    def cells(self, field: Field) -> Cells:
        if field not in self._fields:
            self._fields[field] = field.cells(self.columns)
        return self._fields[field]

    def take(self, rows: Integers) -> "Partition":
        taken = self.each(lambda cells: cells.take(rows), self.columns.values())
        return Partition(dict(zip(self.columns, taken, strict=True)), self.id_column, self.first_row)

    def with_columns(self, columns: Mapping[str, Cells]) -> "Partition":
        assert not columns.keys() & self.columns.keys()
        return Partition({**self.columns, **columns}, self.id_column, self.first_row)

    def rows_of_values(self, field: Field) -> Integers:
        cells = self.cells(field)
        if cells not in self._frequencies:
            self._frequencies[cells] = np.bincount(cells.index, minlength=len(cells.values))
        return self._frequencies[cells]

    def is_repetitive(self, field: Field) -> bool:
        """Only speed may depend on this."""
        return 4 * len(self.cells(field).values) < self.height

    def rising(self, field: Field) -> Floats:
        """Every row's number, sorted. NaN comes last."""
        if field not in self._rising:
            cells = self.cells(field)
            (numbers := field.numbers(cells).take(cells.index)).sort()
            self._rising[field] = numbers
        return self._rising[field]

    def counts(self, coding: Coding) -> Integers:
        """The rows that have each code. Where most numbers are distinct, sorting them once beats coding them."""
        field = coding.field
        if self.is_repetitive(field):
            codes = coding.encode(self.cells(field))
            return np.bincount(codes, self.rows_of_values(field), coding.size).astype(np.int64)
        if isinstance(coding, Cuts):
            return coding.counts(self.rising(field))
        if not (cells := self.cells(field)).values.dtype.is_float() or self.height <= _BLOCK_ROWS:
            return np.bincount(self.codes(coding), minlength=coding.size)
        # Floats cost nothing to read again, and a block's temporary arrays stay in the cache.
        blocks = np.split(cells.index, range(_BLOCK_ROWS, self.height, _BLOCK_ROWS))
        coded = (coding.encode(Cells.of(cells.values.gather(block))) for block in blocks)
        return np.asarray(sum(np.bincount(each, minlength=coding.size) for each in coded))

    def each(self, work: Callable[[Task], Answer], tasks: Iterable[Task]) -> list[Answer]:
        """Some work on each of several columns, on threads if they are long."""
        if self.height < _LONG:
            return list(map(work, tasks))
        with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:
            return list(pool.map(work, tasks))

    def where(self, kept: Flags) -> "Partition":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def codes(self, coding: Coding) -> Integers:
        """Each row's."""
        cells = self.cells(coding.field)
        return coding.encode(cells).take(cells.index)

    def coded(self, codings: Collection[Coding]) -> tuple[Codes, dict[Coding, int]]:
        """A matrix [line, row] and each coding's line in it. Rounds ask for the same codings, so it is kept.

        The next call may write over it.
        """
        if new := [coding for coding in codings if coding not in self._lines]:
            # A coding that a newer one of its field has replaced gives up its line.
            fields, wanted = {coding.field for coding in new}, set(codings)
            kept = {
                old: line for old, line in self._lines.items() if old in wanted or old.field not in fields
            }
            if (needed := len(kept) + len(new)) > len(self._matrix):
                # Lines to spare take no memory until they are written.
                known = self._matrix
                self._matrix = np.empty((needed + len(self.columns), self.height), dtype=np.uint16)
                for line in kept.values():
                    self._matrix[line] = known[line]
            lines = dict(zip(new, sorted(set(range(needed)) - set(kept.values())), strict=False))

            def fill(coding: Coding) -> None:
                cells = self.cells(coding.field)
                self._matrix[lines[coding]] = coding.encode(cells).astype(np.uint16)[cells.index]

            self._lines = kept
            self.each(fill, new)
            self._lines = kept | lines
        return self._matrix, self._lines

    def hashes(self, rows: Integers, key: int) -> Hashes:
        """A keyed hash of each of these rows' content."""
        hashes = np.zeros(len(rows), dtype=np.uint64)
        for cells in self.columns.values():
            hashes ^= _value_hashes(cells, key)[cells.index[rows]]
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(29)
        return hashes


def _value_hashes(cells: Cells, key: int) -> Hashes:
    """A number is hashed as a float, whatever its dtype, which saves writing a million of them as text."""
    if cells.verbatim:
        return cells.bare().typed().hash(key).to_numpy()
    numbers = cells.numbers("float")
    others = np.flatnonzero(np.isnan(numbers))
    if len(others) == len(numbers):  # whose texts later questions want too
        return cells.texts().hash(key).to_numpy()
    hashes = pl.Series(numbers, nan_to_null=True).hash(key).to_numpy(writable=True)
    if len(others):
        hashes[others] = Cells.of(cells.values.gather(others)).texts().hash(key).to_numpy()
    return hashes


class Store(Protocol):
    """Where the partitions are."""

    def ask(self, question: Callable[[Partition], Answer], merge: Callable[[list[Answer]], Answer]) -> Answer:
        """The partitions' answers, merged in their order, perhaps a few at a time."""

    def derive(self, change: Callable[[Partition], Partition]) -> "Store": ...

    def for_counts(self, names: Collection[str]) -> "Store":
        """The quickest store to ask for `Partition.counts` of these columns, and for nothing else."""


class LocalStore:
    """One partition, in this process."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition

    def ask(self, question: Callable[[Partition], Answer], merge: Callable[[list[Answer]], Answer]) -> Answer:
        return question(self._partition)

    def derive(self, change: Callable[[Partition], Partition]) -> "LocalStore":
        return LocalStore(change(self._partition))

    def for_counts(self, names: Collection[str]) -> "LocalStore":
        return self
