"""pandas, Polars and Arrow frames. pandas and Arrow are imported only by those who pass them."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from privmic.errors import InputError
from privmic.io.conventions.dtypes import ColumnStyle
from privmic.io.formats.source import Batch, Source, rows_a_batch
from privmic.schema.cells import Cells, FrameLibrary
from privmic.schema.names import quoted


def _library_of(frame: object) -> FrameLibrary:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return "polars"
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        return "pandas"
    if (arrow := sys.modules.get("pyarrow")) and isinstance(frame, arrow.Table | arrow.RecordBatch):
        return "arrow"
    raise InputError(
        f"The data must be a path or a pandas, Polars or Arrow table, not {type(frame).__name__}."
    )


def is_dask_frame(frame: object) -> bool:
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(frame, dask.DataFrame)


def is_stored_index(name: str) -> bool:
    """pandas stores an index so unless it runs 0, 1, 2, ...: one dropped row would add the column."""
    return name.startswith("__index_level_") or name == "__null_dask_index__"


class FrameSource(Source):
    """A frame in memory. Its index and the unused levels of its categoricals are never read as cells."""

    def __init__(self, frame: Any) -> None:
        self.where = "The table"
        self.library = _library_of(frame)
        self._frame: Any = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        labels = frame.column_names if self.library == "arrow" else self._frame.columns
        self._places = {str(label): place for place, label in enumerate(labels)}
        self.labels = {str(label): label for label in labels}
        self.names = [str(label) for label in labels if not is_stored_index(str(label))]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        try:
            whole = pl.DataFrame({name: self._series(name) for name in names})
        except UnicodeError:
            raise InputError("The table holds text that is not valid Unicode: decode it again.") from None
        step = rows_a_batch(len(names))
        for start in range(0, max(whole.height, 1), step):
            yield Batch(whole.slice(start, step), "row", range(start + 1, whole.height + 1))

    def _column(self, name: str) -> Any:
        place = self._places[name]
        if self.library == "pandas":
            return self._frame.iloc[:, place]
        return self._frame.column(place) if self.library == "arrow" else self._frame.to_series(place)

    def _series(self, name: str) -> pl.Series:
        column = self._column(name)
        if self.library == "pandas":
            return _from_pandas(column, name)
        if self.library == "arrow":
            return _from_arrow(column, self._frame.schema.field(self._places[name]))
        return from_objects(column.to_list()) if column.dtype == pl.Object else column

    def style(self, name: str) -> ColumnStyle:
        column = self._column(name)
        if self.library == "polars":
            return ColumnStyle.of_dtype(column.dtype)
        if self.library == "arrow":
            arrow_field = self._frame.schema.field(self._places[name])
            style = ColumnStyle.of_field(arrow_field)
            chunks = getattr(column, "chunks", [column]) if style.is_ordered else []
            return _with_levels(style, [_from_arrow(chunk.dictionary, arrow_field) for chunk in chunks])
        if column.dtype.name == "category":
            style = ColumnStyle(is_categorical=True, is_ordered=bool(column.cat.ordered))
            levels = [_from_pandas(column.cat.categories.to_series(), name)] if style.is_ordered else []
            return _with_levels(style, levels)
        if _holds_objects(column) or column.dtype.kind in "iufb":
            return ColumnStyle()
        return ColumnStyle.of_field(_to_arrow(column.iloc[:0], name)[1])


def _with_levels(style: ColumnStyle, levels: Sequence[pl.Series]) -> ColumnStyle:
    return replace(
        style, levels=tuple(text for each in levels for text in Cells.of(each).typed().drop_nulls())
    )


def _holds_objects(column: Any) -> bool:
    return bool(column.dtype.name.startswith(("object", "period", "interval", "complex", "Sparse")))


def _from_pandas(column: Any, name: str) -> pl.Series:
    if column.dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy())
        return _from_pandas(column.cat.categories.to_series(), name).gather(codes.set(codes < 0, None))
    if _holds_objects(column):
        return from_objects(column.astype(object).where(column.notna(), None).tolist())
    return _from_arrow(*_to_arrow(column, name))


def _to_arrow(column: Any, name: str) -> tuple[Any, Any]:
    import pyarrow as pa

    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError):
        raise InputError(
            f"Column {quoted(name)} has the dtype {quoted(column.dtype)}, which cannot be read: "
            "convert it, or leave it out with --drop."
        ) from None
    return array, pa.field(name, array.type)


def _from_arrow(array: Any, arrow_field: Any) -> pl.Series:
    from privmic.io.formats.arrow import to_series

    return to_series(array, arrow_field)


def from_objects(cells: list[Any]) -> pl.Series:
    """Each cell becomes text by itself, since a common type would depend on the other cells."""
    return pl.Series(
        [cell if cell is None or type(cell) is str else _text(cell) for cell in cells], dtype=pl.String
    )


def _text(cell: object) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return f"{'-' if cell < timedelta(0) else ''}PT{abs(cell).total_seconds():.6f}S"
    if isinstance(cell, float | np.floating) and float(cell).is_integer() and abs(float(cell)) < 2**63:
        return str(int(cell))
    return str(cell)
