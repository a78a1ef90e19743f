"""Codings: public rules that turn each cell into a small integer, whatever the other cells hold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from privmic.arrays import Flags, Floats, Integers
from privmic.schema.cells import Cells, Kind
from privmic.schema.literals.zones import to_local
from privmic.schema.search import Borders
from privmic.schema.types import SCALES

OTHER = "(other)"
MISSING = "(missing)"  # where a missing value needs a label


@dataclass(frozen=True)
class Field:
    """A column read as a type; with `since`, its offset past another column of the same row.

    A subclass works out other cells, each from its own row alone.
    """

    name: str
    type: str = "category"
    since: str | None = None
    since_type: str | None = None  # if it is not this column's
    zone: str | None = None  # in which the days of one of the two are counted

    def cells(self, columns: Mapping[str, Cells]) -> Cells:
        if self.since is None:
            return columns[self.name]
        own, other = (SCALES[each].in_zone(self.zone) for each in (self.type, self.since_type or self.type))
        end = own.numbers(columns[self.name])[columns[self.name].index]
        start = own.placed(other.numbers(columns[self.since]), other)[columns[self.since].index]
        with np.errstate(over="ignore"):  # a warning may be raised as an error, and would betray one row
            offsets = np.maximum(end - np.where(np.isfinite(start), start, np.nan_to_num(end)), 0)
        values, index = np.unique(offsets, return_inverse=True)
        return Cells(pl.Series(values, nan_to_null=True), index.astype(np.uint32))

    def numbers(self, cells: Cells) -> Floats:
        return SCALES.get(self.type if self.since is None else "float", SCALES["float"]).numbers(cells)


@dataclass(frozen=True, eq=False)
class Coding(ABC):
    field: Field

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def encode(self, cells: Cells) -> Integers:
        """A code below `size` for each distinct value."""

    @property
    def missing(self) -> int:
        """The last code takes whatever has no other."""
        return self.size - 1


@dataclass(frozen=True, eq=False)
class Labels(Coding):
    """A category's position among the labels. Any other text is `(other)` if that is a label."""

    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def encode(self, cells: Cells) -> Integers:
        if self.field.type == "boolean":
            return np.nan_to_num(cells.booleans(), nan=self.missing).astype(np.int64)
        positions = cells.positions(self.labels)
        if (positions < 0).sum() == cells.values.null_count() or OTHER not in self.labels:
            return np.where(positions < 0, self.missing, positions)
        unmatched = np.where(cells.texts().is_null().to_numpy(), self.missing, self.labels.index(OTHER))
        return np.where(positions < 0, unmatched, positions)


@dataclass(frozen=True)
class Lattice:
    """The multiples of `step`, counted in ticks from `low` to `high` inclusive."""

    step: float
    low: float
    high: float

    def ticks(self, numbers: Floats) -> Floats:
        """The nearest tick within the range. NaN stays NaN."""
        ticks = np.asarray(np.clip(numbers, self.low * self.step, self.high * self.step) / self.step)
        # Adding zero turns -0.0 into 0.0, which would otherwise be a key of its own.
        return np.asarray(
            np.add(np.clip(np.rint(ticks, out=ticks), self.low, self.high, out=ticks), 0.0, out=ticks)
        )


class Cuts(Coding, ABC):
    """The stretch of the number line that a number falls in. The outer ones take whatever lies beyond."""

    limit: float | None = None  # a number of this size or more counts as missing

    @property
    @abstractmethod
    def borders(self) -> Floats:
        """The least number of each stretch but the first."""

    def encode(self, cells: Cells) -> Integers:
        numbers = self.field.numbers(cells)
        codes = Borders(self.borders, has_tails=True).reached(numbers)
        codes[np.isnan(numbers) if self.limit is None else ~(np.abs(numbers) < self.limit)] = self.missing
        return codes

    def counts(self, rising: Floats) -> Integers:
        """How many of some sorted numbers have each code. NaN comes last."""
        low, high = (-np.inf, np.nan) if self.limit is None else (np.nextafter(-self.limit, 0), self.limit)
        first, last = np.searchsorted(rising, [low, high])
        below = np.searchsorted(rising[first:last], self.borders)
        return np.diff(np.concatenate([[0], below, [last - first, len(rising)]]))


@dataclass(frozen=True, eq=False)
class Intervals(Cuts):
    """The interval of a lattice that a number falls in. Interval i starts at tick `starts[i]`."""

    lattice: Lattice
    starts: Floats
    grain: int = 1  # an interval that holds multiples of so many ticks is decoded as one of those

    @property
    def size(self) -> int:
        return len(self.starts) + 1

    @property
    def edges(self) -> Floats:
        return np.append(self.starts, self.lattice.high + 1)

    @property
    def borders(self) -> Floats:
        return (self.starts[1:] - 0.5) * self.lattice.step


@dataclass(frozen=True, eq=False)
class Kinds(Coding):
    """What kind of thing a cell looks like."""

    @property
    def size(self) -> int:
        return max(Kind) + 1

    def encode(self, cells: Cells) -> Integers:
        return cells.kinds().astype(np.int64)


@dataclass(frozen=True, eq=False)
class Steps(Coding):
    """The first of some falling steps that a number is a multiple of, to six significant digits."""

    steps: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.steps) + 1

    def encode(self, cells: Cells) -> Integers:
        numbers = to_local(self.field.numbers(cells), self.field.zone)
        sizes = np.abs(numbers)
        sizes[~(sizes < 1e200)] = 0
        steps, codes = np.array(self.steps), np.zeros(len(sizes), np.uint8)
        # From the first step that is fine enough, then up while the number is a multiple.
        for step in steps[:-1]:
            codes += 1 if step >= 1 else (sizes < 1e5 * step).view(np.uint8)
        codes[sizes == 0] = self.missing  # zero is a multiple of every step
        coarser = np.concatenate([[np.nan], steps[:-1], [np.nan]])
        running = np.flatnonzero(_is_whole(sizes / coarser.take(codes)))
        while len(running):
            codes[running] -= 1
            running = running[_is_whole(sizes[running] / coarser.take(codes[running]))]
        return codes.astype(np.int64)


def _is_whole(sizes: Floats) -> Flags:
    return np.asarray(np.abs(sizes - np.rint(sizes)) <= 1e-12 * sizes)


@dataclass(frozen=True, eq=False)
class Multiples(Coding):
    """The first of some factors that a tick is a multiple of. Each divides the one before, and the last is 1."""

    lattice: Lattice
    factors: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.factors) + 1

    def encode(self, cells: Cells) -> Integers:
        ticks = self.lattice.ticks(self.field.numbers(cells))
        ticks[np.isnan(ticks)] = 0
        running = np.flatnonzero(ticks != 0)  # zero is a multiple of all
        codes, whole = np.full(len(ticks), self.missing), ticks[running].astype(np.int64)
        for code, factor in reversed(list(enumerate(self.factors))):
            if factor > 1:
                kept = np.flatnonzero(whole // factor * factor == whole)  # quicker than a remainder
                running, whole = running[kept], whole[kept]
            codes[running] = code
        return codes


@dataclass(frozen=True, eq=False)
class Residues(Coding):
    """A tick's remainder by a prime. It tells a few thousand values apart, wherever they lie."""

    MODULUS: ClassVar[int] = 8191
    lattice: Lattice

    @property
    def size(self) -> int:
        return self.MODULUS + 1

    def encode(self, cells: Cells) -> Integers:
        ticks = self.lattice.ticks(self.field.numbers(cells))
        # Quicker than a remainder, and exact below 2⁵³.
        residues = (ticks - np.floor(ticks / self.MODULUS) * self.MODULUS).clip(0, self.MODULUS - 1)
        return np.asarray(np.fmin(residues, self.missing), np.int64)


@dataclass(frozen=True, eq=False)
class Magnitudes(Cuts):
    """Bands between public edges."""

    edges: Floats
    limit: float = np.inf

    @property
    def size(self) -> int:
        return len(self.edges)

    @property
    def borders(self) -> Floats:
        return self.edges[1:-1]


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a count table: a coding, and the group that each of its codes is counted in."""

    coding: Coding
    groups: Integers
    size: int

    @classmethod
    def of(cls, coding: Coding, groups: Integers | None = None) -> "Axis":
        groups = np.arange(coding.size) if groups is None else groups
        return cls(coding, groups, int(groups.max()) + 1)
