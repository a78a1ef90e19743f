"""From batches of rows to columns of cells, in steps that each partition of a large table takes by itself.

1. `RawColumns(batches, plan)` encodes the rows, and `.evidence()` reports what they show of the conventions.
2. `settle(report, plan)` decides the conventions or refuses, on the evidence of all partitions added up.
3. `.finish(conventions)` gives the columns, and a report to be added up for `notices.report_misfits`.
"""

import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from privmic.errors import InputError
from privmic.io.conventions.dates import DateConventions, note_dates, respelt_dates, settle_dates
from privmic.io.conventions.declared import by_format, doubt_serials, from_serials, in_zone, note_serials
from privmic.io.conventions.numerals import (
    NUMERIC_TYPES,
    Numerals,
    doubt_units,
    is_point_fixed,
    note_points,
    note_units,
    settle_marks,
)
from privmic.io.conventions.spellings import trimmed, without_missing
from privmic.io.dictionary import encode, encode_batches, recoded
from privmic.io.flagged_cells import CellReport
from privmic.io.formats.source import Batch, RowNumbers
from privmic.io.notices import find_misfits
from privmic.io.plan import ReadPlan
from privmic.io.style import Style
from privmic.schema import literals
from privmic.schema.cells import Cells, Table
from privmic.schema.limits import MAX_CELL_BYTES
from privmic.schema.literals.dates import ISO_MOMENT
from privmic.schema.names import quoted


@dataclass(frozen=True, eq=False)
class SourceTable(Table):
    """A table as the reader gives it."""

    style: Style

    @classmethod
    def of(cls, columns: dict[str, Cells], height: int, plan: ReadPlan) -> "SourceTable":
        return cls(columns, height, plan.style)


@dataclass(frozen=True)
class Conventions:
    decimal_marks: str
    dates: DateConventions


def settle(evidence: CellReport, plan: ReadPlan) -> Conventions:
    for blank in evidence.of("blank id"):
        raise InputError(
            f"The id column {quoted(blank.column)} is blank at {blank.place}: "
            "fill in or remove the rows without an id."
        )
    for blurred in evidence.of("blurred id"):
        raise InputError(
            f"The id {blurred} is a float too large to tell people apart: store ids as text or integers."
        )
    doubt_serials(evidence)
    doubt_units(evidence)
    return Conventions(settle_marks(evidence, plan), settle_dates(evidence))


class RawColumns:
    """Columns without their stray spaces and gaps, whose numbers and dates are still as they were written."""

    def __init__(self, batches: Iterable[Batch], plan: ReadPlan) -> None:
        self.height = 0
        self._plan = plan
        self._starts: list[int] = []
        self._places: list[tuple[str, RowNumbers]] = []
        encoded = encode_batches(self._frames(batches), _numeric_columns(plan))
        nothing = Cells.of(pl.Series(dtype=pl.String))
        self.columns = {
            name: self._tidied(name, encoded.pop(key, nothing)) for name, key in plan.source_names.items()
        }
        self._respellable = {
            name for name, cells in self.columns.items() if not _is_plain(cells.values, plan)
        }

    def _frames(self, batches: Iterable[Batch]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            self._starts.append(self.height)
            self._places.append((batch.place, batch.numbers))
            self.height += batch.frame.height
            self._refuse_long_cells(batch)
            yield batch.frame

    def _refuse_long_cells(self, batch: Batch) -> None:
        """As the rows come, since such cells could fill the memory before the end of the file."""
        texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
        is_long = texts.cast(pl.String).str.len_bytes() > MAX_CELL_BYTES
        found = batch.frame.select(is_long.any())
        for name in compress(found.columns, found.row(0) if found.width else ()):
            row = int(batch.frame.select(is_long)[name].alias("").fill_null(False).to_numpy().argmax())
            raise InputError(
                f"Column {quoted(name)} has a cell over the limit of {MAX_CELL_BYTES:,} bytes "
                f"({batch.place} {batch.numbers[row]}): shorten it, or leave the column out with --drop."
            )

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self.columns.values()))

    def locate(self, row: int) -> str:
        batch = bisect_right(self._starts, row) - 1
        place, numbers = self._places[batch]
        return f"{place} {numbers[row - self._starts[batch]]}"

    def _tidied(self, name: str, cells: Cells) -> Cells:
        values = trimmed(cells.values, is_delimited=self._plan.separator is not None)
        return recoded(cells, without_missing(values, self._plan.columns[name], self._plan.spellings(name)))

    def evidence(self) -> CellReport:
        report = CellReport()
        for name, cells in self.columns.items():
            column = self._plan.columns[name]
            if column.type == "id":
                report.note("blank id", name, cells, cells.values.is_null().to_numpy(), self.locate)
            if is_point_fixed(self._plan):
                note_points(report, name, cells, column, self.locate)
            note_serials(report, name, cells, column, self.locate)
            if name in self._respellable:
                report.count_filled(name, cells)
                Numerals(cells.values, column, is_point_fixed(self._plan)).note(
                    report, name, cells, self.locate
                )
                note_units(report, name, cells, column, self.locate)
                note_dates(report, name, cells, column, self.locate)
            elif column.type == "id" and cells.values.dtype.is_float():
                report.note(
                    "blurred id", name, cells, np.abs(literals.floats(cells.values)) >= 2**53, self.locate
                )
        return report

    def finish(self, conventions: Conventions) -> tuple[dict[str, Cells], CellReport]:
        columns = {
            name: self._respelt(name, cells.bare(), conventions) for name, cells in self.columns.items()
        }
        return columns, find_misfits(columns, self._plan, self.locate)

    def _respelt(self, name: str, cells: Cells, conventions: Conventions) -> Cells:
        column, marks = self._plan.columns[name], conventions.decimal_marks
        if column.type == "id":
            return _one_value_a_person(cells)
        if column.type is None and self._plan.style[name].is_ordered:
            return cells  # each label must stay that of its level
        values, today, is_open = cells.values, self._plan.today, name in self._respellable
        if is_open:
            values = Numerals(values, column, marks[0] == ".").respelt(marks)
        values = from_serials(by_format(values, name, column, today), column)
        if is_open:
            values = respelt_dates(values, column, conventions.dates, today)
        if values is not cells.values:
            # Only now can -200,0 be seen to be the -200 that marks a missing value.
            values = without_missing(values, column, self._plan.spellings(name))
        return recoded(cells, in_zone(values, column))


def _is_plain(values: pl.Series, plan: ReadPlan) -> bool:
    """Most columns hold only words, bare numbers or ISO dates, which are no evidence and need no respelling."""
    if values.dtype != pl.String:
        return True
    decimals = r"(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?" if is_point_fixed(plan) else ""
    return values.str.contains(rf"^\D*$|^-?[0-9]+{decimals}$|{ISO_MOMENT}").all()


def _numeric_columns(plan: ReadPlan) -> set[str]:
    """Those in which the text of a float reads as the float, and is no evidence of anything."""
    names = (name for name, column in plan.columns.items() if column.type in NUMERIC_TYPES)
    return {plan.source_names[name] for name in names} if is_point_fixed(plan) else set()


def _one_value_a_person(ids: Cells) -> Cells:
    """Ids stay as typed, so 12e3 and 12000 are two people. Only 7.0 is 7, as a spreadsheet may have made it."""
    dtype = ids.values.dtype
    if ids.values.str.contains(".0", literal=True).any() if dtype == pl.String else not dtype.is_integer():
        merged = encode(ids.typed().str.replace(r"^(-?[0-9]+)\.0+$", "$1"))
        ids = Cells(merged.values, merged.index[ids.index])
    return Cells(ids.values, ids.index, verbatim=True)
