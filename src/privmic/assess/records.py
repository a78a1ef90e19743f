"""A table as plain arrays. Types are read off the raw cells where the schema leaves them open."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from privmic.arrays import Floats, Integers
from privmic.assess.ranking import interpolated, places
from privmic.schema.cells import Cells, Kind, Table
from privmic.schema.coding import MISSING, OTHER
from privmic.schema.column import Column
from privmic.schema.inference import KindCounts
from privmic.schema.names import quoted
from privmic.schema.schema import Schema
from privmic.schema.types import SCALES
from privmic.schema.types.base import Scale

_LARGEST = 1e30
_QUANTILES = 1000
_WEIGHTED_ROWS = 200_000
_COPIES_A_ROW = 4
_MAX_CODES = 30
_MAX_STRAY_SPELLINGS = 3
_MAX_STRAY_SHARE = 0.01
_HELD_OUT_SHARE = 0.2

logger = logging.getLogger("privmic")


@dataclass(frozen=True)
class RecordColumn:
    """One column. A value is a point on its number line, a position among `labels`, or NaN if missing."""

    name: str
    kind: str  # category, or a type on a number line, with float for integer too
    values: Floats
    labels: tuple[str, ...] = ()
    noticed: bool = False  # whether cells that do not fit it are reported already, here or by the reader
    zone: str | None = None

    @property
    def is_category(self) -> bool:
        return self.kind == "category"

    @property
    def scale(self) -> Scale:
        return SCALES[self.kind].in_zone(self.zone)

    @property
    def present(self) -> Floats:
        return self.values[~gaps] if (gaps := np.isnan(self.values)).any() else self.values

    @property
    def varies(self) -> bool:
        return bool(((present := self.present) != present[:1]).any())

    @cached_property
    def knots(self) -> tuple[Floats, Floats]:
        """Distinct quantiles of a column of numbers, and the share of its values below the middle of each."""
        ordered = np.sort(tamed(self.present))
        picks = np.linspace(0, len(ordered) - 1, _QUANTILES if len(ordered) else 0).astype(np.int64)
        quantiles, counts = np.unique(ordered[picks], return_counts=True)
        return quantiles, (counts.cumsum() - counts / 2) / _QUANTILES

    def ranks(self, values: Floats) -> Floats:
        """Where each value stands among this column's, from 0 to 1. A missing one stays so."""
        values, (quantiles, shares) = tamed(values), self.knots
        return interpolated(values, places(quantiles, values), quantiles, shares)

    def texts(self, values: Floats) -> pl.Series:
        """Values of this column as a person would write them."""
        if self.is_category:
            positions = pl.Series(values, nan_to_null=True).cast(pl.Int64)
            return pl.Series(self.labels, dtype=pl.String).gather(positions).fill_null(MISSING)
        cells = self.scale.series(values)
        if cells.dtype.is_numeric():
            return cells.cast(pl.String).str.strip_suffix(".0").fill_null(MISSING)
        formats = {"datetime": "%F %T%.f", "time": "%T%.f", "duration": "polars"}
        return cells.dt.to_string(formats.get(self.kind)).fill_null(MISSING)

    def text(self, value: float) -> str:
        return str(self.texts(np.array([value + 0.0]))[0])


@dataclass(frozen=True)
class Records:
    """Subsets are seeded, so that the same tables always give the same report."""

    variables: dict[str, RecordColumn]
    people: Integers  # the person of each row, as a small number

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, name: str) -> Floats:
        return self.variables[name].values

    def changed(self, change: Callable[[RecordColumn], Floats]) -> "Records":
        columns = {name: replace(each, values=change(each)) for name, each in self.variables.items()}
        return Records(columns, self.people)

    def take(self, rows: Integers) -> "Records":
        return replace(self.changed(lambda each: each.values[rows]), people=self.people[rows])

    def at_most(self, rows: int) -> "Records":
        return self if len(self) <= rows else self.take(seeded().choice(len(self), rows, replace=False))

    def having(self, name: str) -> "Records":
        """The rows in which this column is not missing."""
        gaps = np.isnan(self[name])
        return self.take(np.flatnonzero(~gaps)) if gaps.any() else self

    def weighted(self, weights: Floats | None) -> "Records":
        """Rows repeated in proportion to their weights, by systematic sampling."""
        if weights is None:
            return self
        totals = weights.cumsum()
        rows = max(len(self), min(_COPIES_A_ROW * len(self), _WEIGHTED_ROWS))
        return self.take(np.searchsorted(totals, (np.arange(rows) + 0.5) / rows * totals[-1]))

    def shuffled(self, random: np.random.Generator) -> "Records":
        """Every column right and every relationship lost."""
        return self.changed(lambda each: random.permutation(each.values))

    def select(self, names: Iterable[str]) -> "Records":
        return Records({name: self.variables[name] for name in names}, self.people)

    def aligned(self, first: str, second: str) -> tuple[Floats, Floats]:
        """Two columns of one number line, in the coarser one's units: beside a date, a time of day is dropped."""
        columns = self.variables[first], self.variables[second]
        coarse = max((each.scale for each in columns), key=lambda scale: scale.unit)
        ours, theirs = (
            each.values if each.scale.unit == coarse.unit else each.scale.to_local(each.values) // coarse.unit
            for each in columns
        )
        return ours, theirs

    def matrix(self) -> Floats:
        return np.column_stack([variable.values for variable in self.variables.values()])


def to_records(table: Table, schema: Schema | None, id_column: str | None, forgiving: bool) -> Records:
    """Every column but the id. If `forgiving`, a few words do not turn a column of numbers into categories."""
    declared = schema.columns if schema else {}
    variables = {}
    for name, cells in table.columns.items():
        if name != id_column:
            column = declared.get(name, Column())
            kind = _kind(cells, column, forgiving)
            labels = _labels(cells, column) if kind == "category" else ()
            unread = RecordColumn(name, kind, np.empty(0), labels, column.type is not None, column.zone)
            variables[name] = _read(unread, cells)
    return Records(variables, _people(table, id_column))


def to_records_like(model: Records, table: Table, id_column: str | None = None) -> Records:
    """The columns of `model` from another table. Categories that `model` lacks share the next position."""
    variables = {name: _read(each, table.columns[name]) for name, each in model.variables.items()}
    return Records(variables, _people(table, id_column))


def distinct_people(people: Integers) -> int:
    return int(np.count_nonzero(np.bincount(people)))


def tamed(values: Floats) -> Floats:
    """A stray 1e308 would overflow any sum."""
    return values.clip(-_LARGEST, _LARGEST)


def seeded() -> np.random.Generator:
    return np.random.default_rng(0)


def split_by_person(people: Integers) -> tuple[Integers, Integers]:
    """The rows to train on and the rows held out. Nobody is on both sides."""
    everyone = seeded().permutation(np.unique(people))
    held_out = np.isin(people, everyone[: round(len(everyone) * _HELD_OUT_SHARE)])
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _people(table: Table, id_column: str | None) -> Integers:
    if id_column is None:
        return np.arange(table.height)
    cells = table.columns[id_column]
    return cells.texts().rank("dense").fill_null(0).to_numpy().astype(np.int64)[cells.index] - 1


def _kind(cells: Cells, column: Column, forgiving: bool) -> str:
    name = column.type or _likely_type(cells, forgiving)
    return "category" if name not in SCALES else "float" if name == "integer" else name


def _likely_type(cells: Cells, forgiving: bool) -> str:
    """That of the cells which are not words, if the words are few enough to be strays."""
    rows = np.bincount(cells.index, minlength=len(cells.values)) * cells.values.is_not_null().to_numpy()
    kinds = KindCounts.exact(cells).counts
    kinds[Kind.TEXT] = 0
    if np.count_nonzero(rows) <= 2 or (name := KindCounts(kinds).type) not in SCALES:
        return "category"
    readable = np.isfinite(SCALES[name].numbers(cells))
    fits = not rows[~readable].any() or (forgiving and _are_strays(rows[~readable], rows[readable]))
    return name if fits else "category"


def _are_strays(words: Integers, numbers: Integers) -> bool:
    """Words for a gap have few spellings, and slips are rare. A short list of codes is categories anyway."""
    few = np.count_nonzero(words) <= _MAX_STRAY_SPELLINGS or words.sum() <= _MAX_STRAY_SHARE * numbers.sum()
    return bool(few and np.count_nonzero(numbers) > _MAX_CODES)


def _labels(cells: Cells, column: Column) -> tuple[str, ...]:
    """The declared categories, then whatever else the column holds."""
    declared = column.labels or ()
    undeclared = cells.labels()
    if declared:
        undeclared = undeclared.filter(pl.Series(np.isnan(_positions(cells, declared))))
    return (*declared, *undeclared.drop_nulls().unique().sort())


def _positions(cells: Cells, labels: tuple[str, ...]) -> Floats:
    """True and false match in any spelling, since a release need not spell them as its input did."""
    positions, truths = cells.positions(labels), _truths(labels[:2])
    if set(truths) == {0, 1}:
        for position, truth in enumerate(truths):
            positions = np.where((positions < 0) & (cells.booleans() == truth), position, positions)
    return np.where(positions < 0, np.nan, positions)


@lru_cache
def _truths(labels: tuple[str, ...]) -> Floats:
    return Cells.of(pl.Series(labels, dtype=pl.String)).booleans()


def _read(model: RecordColumn, cells: Cells) -> RecordColumn:
    values = _positions(cells, model.labels) if model.is_category else model.scale.numbers(cells)
    strays = ~np.isfinite(values) & cells.values.is_not_null().to_numpy()
    if model.is_category:
        labels = (*model.labels, OTHER) if strays.any() else model.labels
        return replace(model, values=np.where(strays, len(model.labels), values)[cells.index], labels=labels)
    if strays.any() and not model.noticed:
        example = quoted(cells.texts()[int(strays.argmax())])
        logger.warning(
            f"Column {quoted(model.name)} has cells such as {example} that do not fit it; read as missing."
        )
        model = replace(model, noticed=True)
    return replace(model, values=np.where(strays, np.nan, values)[cells.index])
