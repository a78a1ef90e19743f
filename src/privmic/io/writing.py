"""Outputs are written whole or not at all, and never over an input."""

import errno
import gzip
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from types import TracebackType
from typing import Self

import polars as pl

from privmic.errors import InputError
from privmic.io import formulas
from privmic.io.formats.labelled_writing import LabelledWriter, write_spss, write_stata
from privmic.io.formats.workbooks.writing import LETTERS_A_CELL, write_workbook
from privmic.io.parts import part_paths
from privmic.schema.names import quoted

Batches = Iterable[pl.DataFrame]
Render = Callable[[pl.DataFrame, bool, BytesIO], None]


class Outputs:
    """Temporary files that all take their names on a clean exit, and are removed on any other."""

    def __init__(self, inputs: Sequence[str | Path | None] = ()) -> None:
        self._inputs = [Path(path) for path in inputs if path is not None]
        self._temporaries: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def reserve(self, path: str | Path) -> Path:
        """A file to write in place of `path`, made now to find an unwritable output before any spending."""
        target = Path(os.path.realpath(path))
        temporary = target.with_name(f".privmic-{secrets.token_hex(8)}.part")
        try:
            self._check(target, path)
            self._temporaries[target] = temporary  # first, so that no signal can leave it behind
            temporary.touch(stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666, exist_ok=False)
        except OSError as error:
            self._temporaries.pop(target, None)
            reason = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
            raise InputError(f"Cannot write {path}: {reason}.") from None
        return temporary

    def _check(self, target: Path, path: str | Path) -> None:
        if target in self._temporaries:
            raise InputError(f"Two outputs would both be written to {path}: give each its own name.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
        if target.exists() and any(
            part.exists() and target.samefile(part) for source in self._inputs for part in part_paths(source)
        ):
            raise InputError(f"{path} is an input, and is never written over: choose another name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                for target, temporary in self._temporaries.items():
                    temporary.replace(target)
        except OSError as failure:
            error = failure
        finally:
            for temporary in self._temporaries.values():
                with suppress(OSError):
                    temporary.unlink()
        if isinstance(error, OSError) and self._temporaries:
            names = ", ".join(target.name for target in self._temporaries)
            raise InputError(f"Could not write {names}: {error.strerror or error}.") from None


def check_table_name(path: str | Path, texts: Iterable[str] = ()) -> None:
    """Refuses an output of no known format, or whose format lacks its library or cannot hold one of `texts`."""
    writer = _writer(path)
    if isinstance(writer, LabelledWriter):
        writer.library()
    for text in texts if writer is write_workbook or writer is write_spss else ():
        if len(text.encode() if writer is write_spss else text) > LETTERS_A_CELL:  # the same number in both
            raise InputError(
                f"{path} cannot hold {quoted(text, 20)}, which is over {LETTERS_A_CELL:,} characters long: "
                "write CSV or Parquet."
            )


def write_table(batches: Batches, temporary: Path, name: str | Path) -> int:
    """Writes to `temporary` in the format that the ending of `name` asks for, and gives the number of rows."""
    heights = []

    def counted(batch: pl.DataFrame) -> pl.DataFrame:
        heights.append(batch.height)
        return batch

    _writer(name)(map(counted, batches), temporary)
    return sum(heights)


def _writer(path: str | Path) -> Callable[[Batches, Path], None]:
    for ending, writer in _WRITERS.items():
        if str(path).lower().endswith(ending):
            return writer
    raise InputError(f"Cannot tell the format of {path}: end its name with one of {', '.join(_WRITERS)}.")


def _write_text(render: Render, packed: bool, batches: Batches, path: Path) -> None:
    # With no name or time in the gzip header, the same rows give the same bytes.
    with (
        path.open("wb") as file,
        gzip.GzipFile("", "wb", 4, file, 0) if packed else nullcontext(file) as sink,
    ):
        for number, batch in enumerate(batches):
            text = BytesIO()  # so that a full disk is Python's own error
            render(batch, number == 0, text)
            sink.write(text.getbuffer())


def _delimited(separator: str, batch: pl.DataFrame, is_first: bool, text: BytesIO) -> None:
    names = formulas.defused(pl.Series(batch.columns))
    safe = pl.DataFrame(
        {name: _as_written(column.alias("")) for name, column in zip(names, batch, strict=True)}
    )
    if is_first:
        text.write((separator.join(map(_header_cell, names)) + "\n").encode())
    safe.write_csv(
        text, include_header=False, separator=separator, datetime_format="%F %T%.f", time_format="%T%.f"
    )


def _header_cell(name: str) -> str:
    """Quoted if it holds any separator, since the header is what a reader tells the separator by."""
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',;|\t"\r\n') else name


def _as_written(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.to_string("%F %T%.f%:z")
    if column.dtype == pl.Duration:
        return formulas.defused(column.dt.to_string("iso"))
    if isinstance(column.dtype, pl.Enum):
        return formulas.defused(column.dtype.categories).gather(column.to_physical())
    return formulas.defused(column.cast(pl.String)) if column.dtype in (pl.String, pl.Categorical) else column


def _write_parquet(batches: Batches, path: Path) -> None:
    """By Arrow, since Polars cannot append to a file."""
    from pyarrow import parquet, types

    tables = (batch.to_arrow() for batch in batches)
    first = next(tables)
    # Looking for repeats among floats takes three times as long as writing them, and saves little.
    repetitive = [field.name for field in first.schema if not types.is_floating(field.type)]
    with (
        path.open("wb") as file,  # so that a full disk is Python's own error
        parquet.ParquetWriter(file, first.schema, compression="zstd", use_dictionary=repetitive) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)


_TEXT_FORMATS: dict[str, Render] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": lambda batch, is_first, text: batch.write_ndjson(text),
}
_WRITERS: dict[str, Callable[[Batches, Path], None]] = {
    **{ending: partial(_write_text, render, False) for ending, render in _TEXT_FORMATS.items()},
    **{ending + ".gz": partial(_write_text, render, True) for ending, render in _TEXT_FORMATS.items()},
    ".parquet": _write_parquet,
    ".xlsx": write_workbook,
    ".dta": write_stata,
    ".sav": write_spss,
}
