"""Count tables laid out for publication: one sheet each, with the last key across the page and with totals."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from privmic.arrays import Floats
from privmic.io.formats.workbooks.writing import LETTERS_A_CELL, new_workbook, write_text
from privmic.schema.coding import MISSING

_MAX_ACROSS, _ACROSS_A_PAGE, _MAX_OPEN_FILES = 60, 10, 100
_LIMITS = ("Lower limit", "Upper limit")
_NUMBER = {"num_format": "#,##0"}
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 13},
    "note": {"italic": True, "font_color": "#595959"},
    "spanner": {"bold": True, "top": 1},
    "stub head": {"bold": True, "bottom": 1, "valign": "bottom"},
    "head": {"bold": True, "bottom": 1, "align": "right", "text_wrap": True},
    "cell": _NUMBER,
    "limit": _NUMBER | {"font_color": "#595959"},
    "subtotal": _NUMBER | {"bold": True, "bottom": 4},
    "total": _NUMBER | {"bold": True, "top": 1, "bottom": 1},
    "row total": _NUMBER | {"bold": True},
}

Line = tuple[Sequence[str], Floats, str]  # its labels, its figures [count or limit, column], and its style


def write_cross_tables(tables: Mapping[str, pl.DataFrame], notes: Sequence[str], path: Path) -> None:
    """Each table has its keys, and then a count with its two limits."""
    with new_workbook(path, streamed=len(tables) <= _MAX_OPEN_FILES) as workbook:
        styles = {name: workbook.add_format(style) for name, style in _STYLES.items()}
        for number, (title, table) in enumerate(tables.items(), 1):
            name = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", f"{number} {title}")[:31].strip()
            heading = f"Table {number}. {' by '.join(table.columns[:-3])}"
            _CrossTableSheet(workbook.add_worksheet(name), styles, table).write(heading, notes)


class _CrossTableSheet:
    def __init__(self, sheet: Any, styles: dict[str, Any], table: pl.DataFrame) -> None:
        self._sheet, self._styles = sheet, styles
        keys = [
            cells.cast(pl.String).fill_null(MISSING).str.head(LETTERS_A_CELL)
            for cells in table.get_columns()[:-3]
        ]
        across = keys[-1].unique(maintain_order=True)
        # A key that is nested in another leaves holes in a grid, so it goes down the page with the rest.
        is_grid = len(table) % len(across) == 0 and keys[-1].to_list() == across.to_list() * (
            len(table) // len(across)
        )
        is_across = len(keys) > 1 and 1 < len(across) <= _MAX_ACROSS and is_grid
        self._spanner = across.name if is_across else ""
        self._heads: list[str] = [*across, "Total"] if is_across else ["Count"]
        self._width = len(across) if is_across else 1
        self._stub = [cells.gather_every(self._width) for cells in keys[: len(keys) - is_across]]
        figures = np.array([cells.to_numpy() for cells in table.get_columns()[-3:]], dtype=np.float64)
        self._figures = figures.reshape(3, -1, self._width).swapaxes(0, 1)
        first = len(self._stub) + len(self._heads) + 1
        self._limits_at = (first, first + self._width + is_across)

    def write(self, heading: str, notes: Sequence[str]) -> None:
        top = len(notes) + 2
        self._text(0, 0, heading, "title")
        for row, note in enumerate(notes, 1):
            self._text(row, 0, note, "note")
        self._write_heads(top)
        for row, line in enumerate(self._lines(), top + 2):
            self._write_line(row, *line)
        self._set_up_page(top, row)

    def _set_up_page(self, top: int, bottom: int) -> None:
        sheet = self._sheet
        for place, cells in enumerate(self._stub):
            sheet.set_column(
                place, place, min(max(len(cells.name), *cells.unique().str.len_chars(), 6) + 2, 40)
            )
        digits = len(f"{self._figures[:, 0].sum():,.0f}")
        sheet.set_column(
            len(self._stub),
            self._limits_at[1] + self._width,
            max(digits, min(max(map(len, self._heads)), 16), 10) + 2,
        )
        for start in self._limits_at[: 1 + bool(self._spanner)]:
            sheet.set_column(start - 1, start - 1, 3)
        sheet.freeze_panes(top + 2, len(self._stub))
        sheet.hide_gridlines(2)
        sheet.repeat_rows(top, top + 1)
        sheet.set_landscape()
        sheet.fit_to_pages(-(-self._width // _ACROSS_A_PAGE), 0)
        if self._width > 2:  # the limits would crowd the page
            sheet.print_area(0, 0, bottom, self._limits_at[0] - 2)

    def _write_heads(self, top: int) -> None:
        stub, heads = len(self._stub), self._heads
        for place in range(stub + len(heads)):
            self._text(top, place, self._spanner if place == stub else "", "spanner")
        for start, limit in zip(self._limits_at, _LIMITS, strict=True):
            for place in range(self._width):
                self._text(top, start + place, limit if self._spanner and not place else "", "spanner")
        for place, cells in enumerate(self._stub):
            self._text(top + 1, place, cells.name, "stub head")
        limits = [heads[:-1] if self._spanner else [limit] for limit in _LIMITS]
        for start, texts in zip((stub, *self._limits_at), (heads, *limits), strict=True):
            for place, text in enumerate(texts, start):
                self._text(top + 1, place, text, "head")

    def _lines(self) -> Iterator[Line]:
        """With a subtotal for each value of the first key, if there are more keys down the page."""
        blank = [""] * (len(self._stub) - 2)
        lines = zip(zip(*self._stub, strict=True), self._figures, strict=True)
        for first, run in groupby(lines, lambda line: line[0][0]):
            block = list(run)
            yield from ((labels, figures, "cell") for labels, figures in block)
            if len(block) > 1:
                yield (
                    [first, "Total", *blank],
                    np.sum([figures[:1] for _, figures in block], axis=0),
                    "subtotal",
                )
        yield ["Total", *[""] * (len(self._stub) - 1)], self._figures[:, :1].sum(axis=0), "total"

    def _write_line(self, row: int, labels: Sequence[str], figures: Floats, style: str) -> None:
        for place, label in enumerate(labels):
            self._text(row, place, label, style)
        counts, *limits = figures.tolist()
        self._sheet.write_row(row, len(labels), counts, self._styles[style])
        if self._spanner:
            total_style = self._styles["row total" if style == "cell" else style]
            self._sheet.write_number(row, len(labels) + self._width, sum(counts), total_style)
        for start, ends in zip(self._limits_at, limits, strict=False):
            self._sheet.write_row(row, start, ends, self._styles["limit"])

    def _text(self, row: int, place: int, text: str, style: str) -> None:
        if text:
            write_text(self._sheet, (row, place), text[:LETTERS_A_CELL], self._styles[style])
        else:
            self._sheet.write_blank(row, place, None, self._styles[style])
