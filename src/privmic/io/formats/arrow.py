"""Every Arrow type as a Polars column, and Feather files.

Polars panics on several types and zones and drops the meaning of others, so they are converted first.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from json import loads
from pathlib import Path
from typing import Any
from uuid import UUID

import polars as pl
import pyarrow as pa

from privmic.errors import InputError
from privmic.extras import needs_extra
from privmic.io.formats.frames import from_objects, is_stored_index
from privmic.io.formats.source import Batch, Declared, ReadOptions, Source, numbered
from privmic.schema.names import quoted


def to_series(array: Any, field: pa.Field) -> pl.Series:
    """The cells of an array or chunked array. Moments in a zone that Polars lacks come in UTC."""
    if isinstance(array, pa.ChunkedArray):
        chunks = array.chunks or [pa.nulls(0, array.type)]
        return pl.concat([to_series(chunk, field) for chunk in chunks], rechunk=False)
    kind = array.type
    if pa.types.is_dictionary(kind):
        return to_series(array.dictionary, field).gather(pl.Series(array.indices))
    if pa.types.is_run_end_encoded(kind):
        from pyarrow import compute

        return to_series(compute.run_end_decode(array), field)
    if isinstance(kind, pa.BaseExtensionType):
        return _extended(to_series(array.storage, pa.field(field.name, kind.storage_type)), field, kind)
    if pa.types.is_union(kind):
        return from_objects(array.to_pylist())
    if pa.types.is_nested(kind):
        raise InputError(
            f"Column {quoted(field.name)} holds {'Struct' if pa.types.is_struct(kind) else 'List'} values, which are "
            "not single numbers, dates or texts: convert it, or leave it out with --drop."
        )
    if pa.types.is_interval(kind):
        return durations([cell and (*cell[:2], cell[2] // 1000) for cell in array.to_pylist()], field.name)
    series = pl.Series(array.cast(plain) if (plain := _plain_type(kind)) != kind else array)
    if series.dtype == pl.Binary:
        series = series.bin.encode("hex") if pa.types.is_fixed_size_binary(kind) else _decoded(series)
    return _extended(series, field, None)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind) and kind.tz:
        try:
            pl.Series([0]).cast(pl.Datetime(time_zone=kind.tz))
        except pl.exceptions.PolarsError:
            return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal(kind):
        fits = 0 <= kind.scale <= kind.precision <= 38
        return pa.decimal128(kind.precision, kind.scale) if fits else pa.string()
    return pa.date32() if pa.types.is_date(kind) else kind


def _extended(stored: pl.Series, field: pa.Field, kind: Any) -> pl.Series:
    """An extension that nobody has registered is named in the field alone."""
    notes = field.metadata or {}
    name = kind.extension_name if kind else notes.get(b"ARROW:extension:name", b"").decode()
    if name == "arrow.bool8":
        return stored != 0
    if name == "arrow.uuid":
        return pl.Series([cell and str(UUID(cell)) for cell in stored], dtype=pl.String)
    if name == "pandas.period":
        with needs_extra("pandas"):
            from pandas import PeriodIndex
        unit = kind.freq if kind else loads(notes[b"ARROW:extension:metadata"])["freq"]
        periods = PeriodIndex.from_ordinals(stored.fill_null(0).to_numpy(), freq=unit)
        return pl.Series(list(map(str, periods)), dtype=pl.String).set(stored.is_null(), None)
    return stored


def _decoded(cells: pl.Series) -> pl.Series:
    """Hive and Impala store text as bare bytes."""
    return pl.Series([None if cell is None else bytes_text(cell) for cell in cells], dtype=pl.String)


def bytes_text(cell: bytes) -> str:
    """The text that the bytes spell, or else their hexadecimal digits."""
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() else "\\x" + cell.hex()


def durations(intervals: Sequence[tuple[int, int, int] | None], name: str) -> pl.Series:
    """From months, days and microseconds."""
    if any(cell[0] for cell in intervals if cell):
        raise InputError(
            f"Column {quoted(name)} holds intervals in months, which have no fixed length: convert it to a "
            "number of months or days, or leave it out with --drop."
        )
    lengths = [cell and cell[1] * 86_400e6 + cell[2] for cell in intervals]
    return pl.Series(lengths, dtype=pl.Float64).cast(pl.Int64, strict=False).cast(pl.Duration("us"))


class ArrowFileSource(Source):
    """What Parquet and Feather files share."""

    format: str
    start = 0  # the rows to pass over

    def __init__(self, path: Path, options: ReadOptions, declared: Declared) -> None:
        self.where, self.path = str(path), path.absolute()
        with self.faults(), pa.OSFile(str(path)) as file:
            fields = [field for field in self.schema(file) if not is_stored_index(field.name)]
        self.names, self.fields = [field.name for field in fields], {field.name: field for field in fields}

    @abstractmethod
    def schema(self, file: pa.NativeFile) -> pa.Schema: ...

    @abstractmethod
    def tables(self, file: pa.NativeFile, names: Sequence[str]) -> Iterator[pa.RecordBatch]: ...

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        with self.faults(), pa.OSFile(str(self.path)) as file:
            frames = (
                pl.DataFrame({name: self.column(rows[name], name) for name in names})
                for rows in self.tables(file, names)
            )
            yield from numbered(frames, self.where, self.start)
        pa.default_memory_pool().release_unused()  # which nothing else could use

    def column(self, cells: pa.Array, name: str) -> pl.Series:
        return to_series(cells, self.fields[name])

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """Of the ordered categoricals that pandas wrote. Other writers may list them as the rows first show them."""
        names = [name for name, field in self.fields.items() if getattr(field.type, "ordered", False)]
        found: dict[str, list[str]] = {}
        with self.faults(), pa.OSFile(str(self.path)) as file:
            for rows in self.tables(file, names) if names and self.schema(file).pandas_metadata else ():
                for name in names:
                    listed = self.column(rows[name].dictionary, name).cast(pl.String).to_list()
                    found[name] = max(found.get(name, []), listed, key=len)
        return found

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            cause = quoted(str(error).partition("\n")[0], 120)
            raise InputError(
                f"{self.where} cannot be read as {self.format} ({cause}): is it whole?"
            ) from None


class FeatherSource(ArrowFileSource):
    """Arrow's own file, or its stream."""

    format = "Feather"

    def _reader(self, file: pa.NativeFile) -> Any:
        return pa.ipc.open_file(file) if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream(file)

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        return self._reader(file).schema

    def tables(self, file: pa.NativeFile, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        reader = self._reader(file)
        is_file = isinstance(reader, pa.RecordBatchFileReader)
        for rows in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            rows.validate(full=True)  # the format has no checksum, and bad offsets would crash the process
            yield rows
