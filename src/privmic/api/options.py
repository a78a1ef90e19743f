"""The keywords that every call over a table takes, and their documentation."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from privmic.arguments import Several
from privmic.schema.schema import Schema

Function = TypeVar("Function", bound=Callable[..., Any])


class SourceOptions(TypedDict, total=False):
    """The keywords of every call that reads a table."""

    id: Several
    schema: str | Path | Schema | Mapping[str, Any] | None
    drop: Several
    missing: Several
    separator: str | None
    encoding: str | None
    decimal_mark: str | None
    sheet: str | None
    query: str | None


class TableOptions(SourceOptions, total=False):
    """The keywords of every private call over a table."""

    delta: float | None
    max_rows: int | None
    ledger: str | Path | None
    scheduler: object


_OPTION_DOCS = {
    "id": "The column that names a person, several that do so together, or None if each row is a different person.",
    "schema": "What is public about the columns: a path, a `Schema`, or a dict shaped like the TOML.",
    "drop": "Columns to leave out.",
    "missing": "Spellings of a missing value, besides the usual ones.",
    "separator": "The character between the cells of a text file.",
    "encoding": 'The encoding of a text file, such as "cp1252".',
    "decimal_mark": '"." or ",".',
    "sheet": "The sheet of a workbook.",
    "query": "The SQL that selects the table from a SQLite file or a database URL.",
    "delta": "δ of the guarantee: 1e-9 if left out, and 0 for pure ε-DP.",
    "max_rows": "Use at most this many rows of a person. If left out, their influence is bounded privately.",
    "ledger": "A ledger to charge the call to.",
    "scheduler": "The address of a Dask scheduler, or a client, to read and count on.",
}


def documenting(options: type) -> Callable[[Function], Function]:
    """Puts a line for each of these keywords in place of the docstring's line `**options: ...`."""

    def decorate(function: Function) -> Function:
        before, found, after = (function.__doc__ or "").partition("**options:")
        indent = "\n" + before.rpartition("\n")[2]
        lines = indent.join(f"{name}: {_OPTION_DOCS[name]}" for name in options.__annotations__)
        function.__doc__ = before + lines + "\n" + after.partition("\n")[2] if found else function.__doc__
        return function

    return decorate
