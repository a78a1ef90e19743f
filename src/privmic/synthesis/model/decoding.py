"""From a variable's levels back to the cells of a column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field

from privmic.arrays import Codes, Floats, Integers
from privmic.domain.columns.cycles import EVEN_SHARES, Cycle, Period, aligned, cycles_of, day_phases
from privmic.domain.histograms import field_of, lattice_for
from privmic.domain.variables import Variable
from privmic.schema.coding import Intervals, Labels
from privmic.schema.column import Column, StrictModel
from privmic.schema.literals import DAY
from privmic.schema.search import Borders
from privmic.schema.types import SCALES

MAX_LEVELS = 4096
_COMMON_SHARE = 0.01
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Decoder:
    """Each code of the column belongs to a level, and has a weight within it."""

    column: Column
    coding: Intervals | Labels
    level_of_code: Integers
    weights: Floats

    @classmethod
    def of(cls, variable: Variable) -> "Decoder":
        histogram = variable.histogram
        return cls(histogram.column, histogram.coding, variable.level_of_code, histogram.counts)

    def decode(self, levels: Codes, random: np.random.Generator, spread: Floats | None = None) -> Floats:
        """For each row a label's position or a tick, and NaN if missing. It rises with `spread`, from 0 to 1."""
        spread = (_evenly_spread(levels, random) if spread is None else spread).clip(max=1 - 1e-12)
        line = self._line
        places = line.ranks.take(levels) + spread
        chosen = line.ends.reached(places)
        values = self._values(
            line.codes.take(chosen), (places - line.starts.take(chosen)) / line.shares.take(chosen)
        )
        return values if self.column.nullable else self.without_missing(values, random)

    def without_missing(self, values: Floats, random: np.random.Generator) -> Floats:
        """Missing values are filled from the column's own distribution."""
        missing, weights = np.flatnonzero(np.isnan(values)), self.weights[:-1] + 1e-12
        codes = random.choice(len(weights), len(missing), p=weights / weights.sum())
        filled = values.copy()
        filled[missing] = self._values(codes, random.random(len(codes)))
        return filled

    def _values(self, codes: Integers, within: Floats) -> Floats:
        firsts, counts, grains = self._runs
        values = firsts.take(codes)
        if isinstance(self.coding, Intervals):
            values += np.floor(within.clip(0, 1 - 1e-12) * counts.take(codes))
            values *= grains.take(codes) if self.coding.grain > 1 else 1
        return values

    @cached_property
    def _runs(self) -> tuple[Floats, Floats, Floats]:
        """Each code stands for so many multiples of its grain, from a first one on."""
        if isinstance(self.coding, Labels):
            ones = np.ones(self.coding.size)
            return np.append(np.arange(self.coding.missing), np.nan), ones, ones
        edges = np.append(self.coding.edges, np.nan)
        grains = np.where(np.diff(np.ceil(edges / self.coding.grain)) > 0, float(self.coding.grain), 1.0)
        firsts, ends = (np.ceil(each / grains) for each in (edges[:-1], edges[1:]))
        return firsts, ends - firsts, grains

    @cached_property
    def _line(self) -> "_CodeLine":
        codes = np.argsort(self.level_of_code, kind="stable")
        codes = codes[self.weights[codes] > 0]
        level_weights = np.bincount(self.level_of_code, self.weights)
        shares = self.weights[codes] / level_weights[self.level_of_code[codes]]
        ends, ranks = np.cumsum(shares), np.cumsum(level_weights > 0, dtype=np.float64) - 1
        ends[np.append(np.diff(self.level_of_code[codes]) > 0, True)] = np.arange(ranks[-1] + 1) + 1
        return _CodeLine(
            ranks, codes, ends - shares, shares, Borders(np.minimum.accumulate(ends[::-1])[::-1])
        )


class _CodeLine(NamedTuple):
    """A line on which each level has a stretch of length 1, from its rank on, and each code its share of that."""

    ranks: Floats
    codes: Integers
    starts: Floats
    shares: Floats
    ends: Borders


class StoredDecoder(StrictModel):
    """A decoder in a model file, which is checked before anything indexes by it."""

    name: str
    period: Period | None = None  # of a date's further variable
    starts: Annotated[list[float], Field(fail_fast=True)] | None
    grain: Annotated[int, Field(ge=1, le=2**53)] = 1
    level_of_code: Annotated[list[Annotated[int, Field(ge=0, lt=MAX_LEVELS)]], Field(fail_fast=True)]
    weights: Annotated[list[Annotated[float, Field(ge=0, le=1e18)]], Field(fail_fast=True)]

    @classmethod
    def of(cls, decoder: Decoder) -> Self:
        return cls(
            name=decoder.coding.field.name,
            period=field.period if isinstance(field := decoder.coding.field, Cycle) else None,
            starts=decoder.coding.starts.tolist() if isinstance(decoder.coding, Intervals) else None,
            grain=decoder.coding.grain if isinstance(decoder.coding, Intervals) else 1,
            level_of_code=decoder.level_of_code.tolist(),
            weights=decoder.weights.tolist(),
        )

    def decoder(self, columns: dict[str, Column]) -> Decoder:
        """Raises ValueError if it does not fit its column."""
        column = columns.get(self.name, Column())
        if not (column.range or column.labels):
            raise ValueError("a column is not fully described")
        field = field_of(self.name, column, columns)
        if self.period is not None:
            if self.period not in (cycles := cycles_of(self.name, column)):
                raise ValueError("a column has no such cycle")
            field, column = cycles[self.period]
        coding: Intervals | Labels = Labels(field, column.labels or ())
        if column.range:
            coding = Intervals(field, lattice_for(column, columns), np.array(self.starts or []), self.grain)
            if not (self.starts and (np.diff(coding.edges) > 0).all()):
                raise ValueError("a column's intervals are out of order")
        if not len(self.level_of_code) == len(self.weights) == coding.size:
            raise ValueError("a column has the wrong number of codes")
        levels = np.array(self.level_of_code, dtype=np.int64)
        if not np.bincount(levels, self.weights).all():
            raise ValueError("a level has no weight")
        return Decoder(column, coding, levels, np.array(self.weights))


def assemble(
    decoders: Sequence[Decoder],
    values: Sequence[Floats],
    random: np.random.Generator,
    earlier: Floats | None = None,
) -> Floats:
    """One column's labels' positions or numbers, from what its decoders drew.

    An offset is added to `earlier`, the numbers of the column that this one is never before.
    """
    column = decoders[0].column
    if column.scale is None:
        return values[0]
    field = decoders[0].coding.field
    if earlier is not None and field.since_type:
        earlier = column.scale.placed(earlier, SCALES[field.since_type].in_zone(field.zone))
    numbers = as_numbers(values[0] + (0 if earlier is None else ticks_not_before(earlier, column)), column)
    if earlier is not None and column.zone and column.step:  # a local step was rounded to, perhaps downwards
        later = as_numbers((numbers + column.step) / column.lattice.step, column)
        numbers = np.where(numbers < earlier, later, numbers)
    if len(decoders) == 1:
        return numbers
    assert column.bounds is not None
    lowest = np.fmax(np.full(len(numbers), column.bounds[0]), np.nan if earlier is None else earlier)
    return aligned(column, numbers, lowest, _phases(decoders, values, numbers, random))


def _phases(
    decoders: Sequence[Decoder], values: Sequence[Floats], numbers: Floats, random: np.random.Generator
) -> dict[Period, Floats]:
    """What each cycle drew, or NaN where the first variable says more: at a common value, or a short offset."""
    first, ticks = decoders[0], values[0]
    coding = first.coding
    assert isinstance(coding, Intervals)
    codes = np.searchsorted(coding.edges, ticks, side="right") - 1
    is_exact = np.append(np.diff(coding.edges) == 1, True)[codes]
    is_common = is_exact & (first.weights[codes] >= _COMMON_SHARE * first.weights[:-1].sum())
    phases: dict[Period, Floats] = {}
    for decoder, drawn in zip(decoders[1:], values[1:], strict=True):
        cycle = decoder.coding.field
        assert isinstance(cycle, Cycle)
        if cycle.period == "time":
            is_short = (ticks * coding.lattice.step < DAY) & bool(coding.field.since)
            phases["time"] = np.where(is_common | is_short, np.nan, as_numbers(drawn, decoder.column))
            continue
        # An offset or an exact day is kept, unless it lands on a kind of day that the column seldom has.
        landed = np.nan_to_num(day_phases(first.column, numbers, cycle.period)).astype(np.int64)
        odds = decoder.weights[:-1] / (decoder.weights[:-1].sum() + 1e-9) / EVEN_SHARES[cycle.period]
        is_usual = random.random(len(ticks)) < odds[landed]
        stays = is_usual if coding.field.since else is_common | (is_exact & is_usual)
        phases[cycle.period] = np.where(stays, np.nan, drawn)
    return phases


def as_numbers(ticks: Floats, column: Column) -> Floats:
    """Ticks as places on the column's number line, within its range."""
    assert column.bounds is not None
    step = column.lattice.step
    if column.step and step < column.step and column.scale:  # the step is counted on the zone's clock
        scale, (low, high) = column.scale, column.scale.to_local(np.array(column.bounds)) / column.step
        shown = np.clip(np.rint(scale.to_local(ticks * step) / column.step), np.ceil(low), np.floor(high))
        return np.clip(scale.from_local(shown * column.step), *column.bounds)
    # Dividing by a whole number gives the float nearest to the decimal; multiplying by 0.1 would not.
    per_unit = round(1 / step)
    if abs(per_unit * step - 1) < 1e-9:
        return np.clip(ticks / per_unit, *column.bounds) + 0.0
    numbers = ticks * step if step >= 1e6 else np.round(ticks * step, 6 - math.floor(math.log10(step)))
    return np.clip(numbers, *column.bounds) + 0.0


def ticks_not_before(numbers: Floats, column: Column) -> Floats:
    """The column's first tick at or after each number."""
    return np.asarray(np.ceil(numbers / column.lattice.step - 1e-6))


def as_frame(columns: Mapping[str, Column], values: Mapping[str, Floats], rows: int) -> pl.DataFrame:
    """A column that has no values comes out empty."""
    empty = np.full(rows, np.nan)
    return pl.DataFrame({name: column.series(values.get(name, empty)) for name, column in columns.items()})


def _evenly_spread(levels: Codes, random: np.random.Generator) -> Floats:
    """A number in [0, 1) for each row, uniform, and evenly spaced among the rows of one level."""
    # One sort, by level and then at random, of keys whose last bits are the row's number.
    row_bits = (1 << len(levels).bit_length()) - 1
    keys = levels.astype(np.int64) << 47
    keys |= random.integers(1 << 47, size=len(levels)) & ~row_bits
    keys |= (places := np.arange(len(levels)))
    keys.sort()
    spread, turns = np.empty(len(levels)), random.random() + _GOLDEN_RATIO * places
    spread[keys & row_bits] = turns - np.floor(turns)
    return spread
