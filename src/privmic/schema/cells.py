"""A column held as its distinct values and an index, so that each distinct value is parsed once.

What a cell reads as depends on that cell alone: 1, 1.0 and "1" agree whatever the column's dtype,
because one person's cell can change the dtype. Two values may therefore have the same reading, and
floats may even be equal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from privmic.arrays import Floats, Index, Integers
from privmic.schema.literals import DAY, dates
from privmic.schema.literals.values import Kind, ParsedValues, read_only

__all__ = ["Cells", "FrameLibrary", "Kind", "Table", "detached", "index_dtype"]

FrameLibrary = Literal["polars", "pandas", "arrow"]


@dataclass(frozen=True, eq=False)
class Cells:
    """Row r holds values[index[r]], and a null is a missing cell. Each method gives one entry a value."""

    values: pl.Series
    index: Index
    verbatim: bool = False  # for ids, among which "1e3" and "1000" are two people

    @classmethod
    def of(cls, values: pl.Series) -> "Cells":
        """Values to be read, with no rows."""
        return cls(values, np.empty(0, np.uint8))

    @cached_property
    def _parsed(self) -> ParsedValues:
        return ParsedValues(self.values)

    def kinds(self) -> NDArray[np.int8]:
        return self._parsed.kinds

    def texts(self) -> pl.Series:
        """Canonical text: numbers at their shortest, ISO dates, true and false."""
        return self.typed() if self.verbatim else self._parsed.texts

    def labels(self) -> pl.Series:
        """What each value is called as a category: canonical text, but 250.80, 50% and 9:00 as they were typed."""
        return self.typed() if self.verbatim else self._parsed.labels

    def typed(self) -> pl.Series:
        """Text as it was typed, or canonical text for values that are not text."""
        if getattr(self.values.dtype, "time_zone", None):
            return dates.instant_texts(self._parsed.moments)
        return self._parsed.values if self._parsed.is_text else self._parsed.texts

    def numbers(self, type: str | None) -> Floats:
        """Places on the number line of a column type; NaN if missing or of another kind.

        An integer column rounds a fraction, and a date column drops the time of day. Moments, times and
        durations are in seconds.
        """
        if type == "datetime":
            return self._parsed.moments
        if type in ("time", "duration"):
            return self._parsed.times if type == "time" else self._parsed.durations
        if type == "date":
            return np.floor(self._parsed.moments / DAY)
        return np.rint(self._parsed.numbers) if type == "integer" else self._parsed.numbers

    def booleans(self) -> Floats:
        return self._parsed.booleans

    def positions(self, labels: Sequence[str]) -> Integers:
        """Each value's place among the labels, or -1: exact, or else despite case, spaces or 1.0 for 1."""
        key = tuple(labels)
        if key not in self._parsed.positions:
            self._parsed.positions[key] = read_only(_positions(self._parsed, key))
        return self._parsed.positions[key]

    def take(self, rows: NDArray[Any] | slice) -> "Cells":
        """Some rows. Some of the values may no longer be used."""
        index = self.index[rows]
        if 2 * len(index) < len(self.values):
            is_used = np.zeros(len(self.values), np.bool_)
            is_used[index] = True
            used = np.flatnonzero(is_used)
            places = np.empty(len(self.values), index_dtype(len(used)))
            places[used] = np.arange(len(used))
            return Cells(detached(self.values.gather(used)), places[index], self.verbatim)
        taken = Cells(self.values, index, self.verbatim)
        vars(taken)["_parsed"] = self._parsed
        return taken

    def bare(self) -> "Cells":
        """The same cells, without the readings that were worked out."""
        return Cells(self.values, self.index, self.verbatim)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.values, self.index, self.verbatim)

    def __sizeof__(self) -> int:
        """When bare. Polars leaves out of its estimate the 16 bytes that point to each text."""
        pointers = 16 * len(self.values) if self.values.dtype == pl.String else 0
        return int(self.values.estimated_size()) + pointers + self.index.nbytes


@dataclass(frozen=True, eq=False)
class Table:
    columns: dict[str, Cells]
    height: int


def detached(values: pl.Series) -> pl.Series:
    """Gathered texts still point into their source, and would keep all of it in memory."""
    return values + "" if values.dtype == pl.String else values


def index_dtype(values: int) -> np.dtype[Any]:
    return np.min_scalar_type(max(values - 1, 0))


def _positions(parsed: ParsedValues, labels: tuple[str, ...]) -> Integers:
    found = np.full(len(parsed.values), -1, np.int64)
    for texts, keys in _ways_to_match(parsed, pl.Series(labels, dtype=pl.String)):
        found = np.where(found < 0, _look_up(texts, keys), found)
        if (found < 0).sum() == parsed.values.null_count():
            break
    return found


def _ways_to_match(parsed: ParsedValues, labels: pl.Series) -> Iterator[tuple[pl.Series, pl.Series]]:
    """From the strictest and cheapest to the most forgiving."""
    if parsed.is_text:
        yield parsed.values, labels
    yield parsed.texts, labels
    yield parsed.folded, ParsedValues(labels.str.strip_chars()).folded


def _look_up(texts: pl.Series, keys: pl.Series) -> Integers:
    """A key that occurs twice matches nothing."""
    places = keys.is_unique().arg_true()
    found = texts.cast(pl.Enum(keys.gather(places)), strict=False).to_physical()
    return places.cast(pl.Int64).gather(found).fill_null(-1).to_numpy()
