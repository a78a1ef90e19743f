"""Parquet files, read a batch at a time."""

import struct
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate, pairwise
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from privmic.io.formats.arrow import ArrowFileSource, durations
from privmic.io.formats.source import rows_a_batch

_DICTIONARY_BYTES = 1 << 20  # past which writers turn to plain values
_DENSE_BYTES = 4  # a cell
_ROWS_A_PAGE = 1 << 18


def _opened(file: pa.NativeFile, **settings: Any) -> parquet.ParquetFile:
    # In nanoseconds, the INT96 moments of Spark and Hive would wrap round outside 1677 to 2262.
    return parquet.ParquetFile(
        file,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
        pre_buffer=False,
        **settings,
    )


class ParquetSource(ArrowFileSource):
    format = "Parquet"
    _stop = 1 << 63

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        reader = _opened(file)
        self._intervals = {each.path for each in reader.schema if each.converted_type == "INTERVAL"}
        return reader.schema_arrow

    def tables(self, file: pa.NativeFile, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        footer = _opened(file).metadata
        heights = (footer.row_group(group).num_rows for group in range(footer.num_row_groups))
        edges = list(accumulate(heights, initial=0))
        groups = [
            n for n, (start, stop) in enumerate(pairwise(edges)) if start < self._stop and stop > self.start
        ]
        if not groups:
            return
        reader = _opened(
            file, metadata=footer, read_dictionary=_repetitive_texts(footer.row_group(groups[0]))
        )
        first = edges[groups[0]]
        for whole in _batches(reader, groups, list(names)):
            rows = whole[max(self.start - first, 0) : self._stop - first]
            if len(rows):
                yield rows
            if (first := first + len(whole)) >= self._stop:
                return

    def column(self, cells: pa.Array, name: str) -> pl.Series:
        if name not in self._intervals:
            return super().column(cells, name)
        parts = (cell and struct.unpack("<3I", cell) for cell in cells.to_pylist())
        return durations([cell and (*cell[:2], cell[2] * 1000) for cell in parts], name)

    def spans(self, max_rows: int) -> Iterator[tuple[int, "ParquetSource"]]:
        """Runs of rows that together make the file, each with its length."""
        with self.faults():
            height = parquet.read_metadata(self.path).num_rows
        for start in range(0, height, max_rows):
            span = copy(self)
            span.start, span._stop = start, min(start + max_rows, height)
            yield span._stop - start, span


def _batches(reader: parquet.ParquetFile, groups: list[int], names: list[str]) -> Iterator[pa.RecordBatch]:
    """To give a few rows at a time, Arrow holds three copies of a page of each column: more than a dense group."""
    rows, stored = rows_a_batch(len(names)), [reader.metadata.row_group(group) for group in groups]
    is_dense = all(_DENSE_BYTES * each.num_rows * each.num_columns < each.total_byte_size for each in stored)
    if is_dense and rows < max(each.num_rows for each in stored) <= _ROWS_A_PAGE:
        for group in groups:
            yield from reader.read_row_group(group, names).to_batches()
    else:
        yield from reader.iter_batches(rows, groups, names)


def _repetitive_texts(group: Any) -> list[str]:
    """The columns that are best left as a dictionary, so that each text is in memory once."""
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and column.total_uncompressed_size < _DICTIONARY_BYTES + 2 * column.num_values
    ]
