"""Binning: a column cut by its values, into bands or into periods, and bins merged into fewer."""

import math
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from privmic.arrays import Floats, Integers
from privmic.errors import InputError
from privmic.schema.cells import Cells
from privmic.schema.coding import Coding, Field, Labels, Magnitudes
from privmic.schema.column import Column
from privmic.schema.literals import DAY
from privmic.schema.names import quoted
from privmic.schema.types.base import Scale

MAX_BINS = 100_000
_USUAL_BINS = 20
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CYCLES = ("hour", "weekday")
# For each period of the calendar: its length as Polars writes it, its mean length in days, and its label.
_PERIODS = {
    "day": ("1d", 1, pl.element()),
    "week": ("1w", 7, pl.element().dt.to_string("%G-W%V")),
    "month": ("1mo", 30.4, pl.element().dt.to_string("%Y-%m")),
    "quarter": ("1q", 91.3, pl.element().dt.to_string("%Y-Q%q")),
    "year": ("1y", 365.2, pl.element().dt.year().cast(pl.Int64)),
}


@dataclass(frozen=True)
class Binning:
    """A column cut by its values, by a period, into bands of a width, or at some edges."""

    column: str
    period: str | None = None
    width: Decimal | None = None
    edges: tuple[Decimal, ...] = ()

    @classmethod
    def parse(cls, column: str, grain: str, option: str) -> Self:
        """`grain` is what follows the colon."""
        if (period := grain.strip().lower()) in (*_CYCLES, *_PERIODS):
            return cls(column, period)
        numbers = [decimal(text) for text in grain.split(",")]
        given = tuple(number for number in numbers if number is not None)
        if len(numbers) == len(given) == 1 and given[0] >= Decimal("1e-100"):
            return cls(column, width=given[0])
        if len(numbers) == len(given) > 1 and all(float(low) < float(high) for low, high in pairwise(given)):
            return cls(column, edges=given)
        raise InputError(
            f"After the colon, {option} takes {', '.join((*_CYCLES, *_PERIODS))}, a positive width such as 10, "
            f"or rising edges such as 0,18,65, not {quoted(grain)}."
        )

    def __str__(self) -> str:
        return f"{self.column}:{self.grain}" if self.grain else self.column

    @property
    def grain(self) -> str:
        return self.period or ",".join(map(_text, [self.width] if self.width else self.edges))

    @property
    def heading(self) -> str:
        return f"{self.column}_{self.period}" if self.period else self.column

    @property
    def needs_range(self) -> bool:
        return not (self.edges or self.period in _CYCLES)


def decimal(text: str) -> Decimal | None:
    try:
        return number if abs(number := Decimal(text)) <= Decimal("1e100") else None
    except InvalidOperation:
        return None


@dataclass(frozen=True)
class Bins:
    """Code i has the label `labels[i]`. The last code has a null label, if the column may have missing values."""

    coding: Coding
    labels: pl.Series


@dataclass(frozen=True, eq=False)
class ClockPosition(Coding):
    """The hour of the day or the day of the week, on the clock of the column's zone."""

    scale: Scale
    cycle: str

    @property
    def size(self) -> int:
        return 1 + (24 if self.cycle == "hour" else 7)

    def encode(self, cells: Cells) -> Integers:
        seconds = self.scale.to_local(self.scale.numbers(cells)) * self.scale.unit
        passed = seconds // 3600 if self.cycle == "hour" else seconds // DAY + 3  # 1970 began on a Thursday
        return np.nan_to_num(passed % self.missing, nan=self.missing).astype(np.int64)


def bins_of(binning: Binning, column: Column, *, binned: bool = False) -> Bins:
    """`binned` lets a range be cut into a handy number of bins, where the binning does not say how."""
    bins = _without_missing(binning, column, binned)
    return Bins(bins.coding, bins.labels.extend_constant(None, int(column.nullable)))


def _without_missing(binning: Binning, column: Column, binned: bool) -> Bins:
    field = Field(binning.column, column.type or "category")
    if column.labels is not None:
        return Bins(Labels(field, column.labels), column.series(np.arange(float(len(column.labels)))))
    assert column.scale is not None
    if binning.period in _CYCLES or column.type == "time":
        coding = ClockPosition(field, column.scale, binning.period or "hour")
        return Bins(coding, pl.Series(range(24) if coding.cycle == "hour" else _WEEKDAYS))
    if column.scale.is_dated:
        return _periods(binning, field, column.scale, np.array(column.bounds))
    low, high = (Decimal(repr(end)) for end in column.bounds or (-math.inf, math.inf))
    is_whole = column.scale.is_whole
    if binning.edges:
        starts = [low, *(edge for edge in binning.edges if low < edge <= high)]
        return _bands(field, starts, Decimal("inf"), is_whole, open_below=low < binning.edges[0])
    width = binning.width or (round_width(float(high - low), is_whole) if binned else Decimal(1))
    first = math.floor(low / width)
    stop = math.floor(high / width) + 1 if is_whole else max(math.ceil(high / width), first + 1)
    check_bins(binning, stop - first)
    bins = _bands(field, [low, *(band * width for band in range(first + 1, stop))], high, is_whole)
    is_each_value = is_whole and width == 1 and max(-low, high) < 2**53
    return Bins(bins.coding, pl.Series(range(first, stop), dtype=pl.Int64)) if is_each_value else bins


def _periods(binning: Binning, field: Field, scale: Scale, ends: Floats) -> Bins:
    first, last = np.floor(scale.to_local(ends) * scale.unit / DAY).astype(np.int64)
    usual = "day" if last - first < 62 else "month" if last - first < 4 * 366 else "year"
    length, days, label = _PERIODS[binning.period or usual]
    check_bins(binning, (last - first) / days)
    starts = (
        pl.Series(np.arange(first, last + 1)).cast(pl.Date).dt.truncate(length).unique(maintain_order=True)
    )
    edges = scale.from_local(starts.to_physical().to_numpy() * (DAY / scale.unit))
    return Bins(Magnitudes(field, np.append(edges, np.inf)), starts.implode().list.eval(label)[0])


def _bands(
    field: Field, starts: list[Decimal], top: Decimal, is_whole: bool, open_below: bool = False
) -> Bins:
    """The last band takes the top too."""
    ends = [*(_text(edge - 1) if is_whole else f"<{_text(edge)}" for edge in starts[1:]), _text(top)]
    labels = [
        low if low == high else f"{low} to {high}" for low, high in zip(map(_text, starts), ends, strict=True)
    ]
    if top.is_infinite():
        labels[-1] = f"{_text(starts[-1])} and over"
    if open_below and starts[1:]:
        labels[0] = f"under {_text(starts[1])}"
    return Bins(Magnitudes(field, np.array([*starts, top], dtype=np.float64)), pl.Series(labels))


def round_width(span: float, is_whole: bool) -> Decimal:
    least = max(span / _USUAL_BINS, float(is_whole)) or 1.0
    power = Decimal(10) ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= Decimal(repr(least)))


def _text(number: Decimal) -> str:
    return f"{number.normalize():f}" if -9 < number.adjusted() < 20 else f"{number.normalize():g}"


def check_bins(binning: Binning, bins: float) -> None:
    if bins > MAX_BINS:
        raise InputError(
            f"{quoted(binning)} has over {MAX_BINS:,} parts: cut it more coarsely, as COLUMN:WIDTH or COLUMN:year."
        )


def equal_mass(masses: Floats, count: int) -> Integers:
    """The group of each bin, for about `count` runs of equal mass. A heavy bin stands alone."""
    if len(masses) <= count and masses.all():
        return np.arange(len(masses))
    heavy = np.zeros(len(masses), dtype=bool)
    for position in np.argsort(-masses, kind="stable")[: count - 1]:
        if not masses[position] or masses[position] < 0.75 * masses[~heavy].sum() / (count - heavy.sum()):
            break
        heavy[position] = True
    light = np.where(heavy, 0.0, masses)
    wanted = max(light.sum() / (count - heavy.sum()), 1e-300)
    groups = np.zeros(len(masses), dtype=np.int64)
    run_starts = np.flatnonzero(np.append(True, heavy[1:] | heavy[:-1]))
    opened = 0
    for start, stop in zip(run_starts, np.append(run_starts[1:], len(masses)), strict=True):
        run = light[start:stop]
        pieces = 1 if heavy[start] else int(run.sum() / wanted + 0.75)
        if pieces:
            middles = (np.cumsum(run) - run / 2) / max(run.sum(), 1e-300)
            groups[start:stop] = opened + np.minimum(middles * pieces, pieces - 1).astype(np.int64)
        else:  # a run too light for a group of its own joins the one before, or the first
            groups[start:stop] = max(opened - 1, 0)
        opened += pieces
    return _without_empty_groups(groups, masses)


def heaviest_alone(masses: Floats, count: int) -> Integers:
    """The group of each bin when the `count` − 1 heaviest stand alone and the rest are pooled."""
    ranks = np.argsort(np.argsort(-masses, kind="stable"), kind="stable")
    return _without_empty_groups(np.minimum(ranks, count - 1), masses)


def _without_empty_groups(groups: Integers, masses: Floats) -> Integers:
    """Number the groups from 0; one with no mass joins the one before it."""
    return np.asarray(np.maximum(np.cumsum(np.bincount(groups, masses) > 0) - 1, 0)[groups])


def shift_to_total(counts: Floats, total: float) -> Floats:
    """The nearest counts that are not negative and add up to `total`."""
    falling = np.sort(counts)[::-1]
    shifts = (total - np.cumsum(falling)) / np.arange(1, len(counts) + 1)
    return np.asarray(np.maximum(counts + shifts[falling + shifts > 0][-1], 0))
