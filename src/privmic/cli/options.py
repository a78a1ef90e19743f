"""The options that several commands share. Each is declared once, under the library's keyword for it."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from privmic.errors import InputError

Command = Callable[..., None]

PRIVACY_PANEL = "Privacy"
_READING_PANEL = "Reading the table"
_EPSILON = "ε, the privacy cost of the whole call. Smaller is more private; 1 is a common choice."


def flag(name: str, help: str, **settings: Any) -> Any:
    """An option that takes no value, and whose help shows none."""
    return Option(name, help=help, metavar="", **settings)


def _privacy(kind: Any, help: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, Option(help=help, metavar=metavar, rich_help_panel=PRIVACY_PANEL)]


def _reading(kind: Any, help: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, Option(help=help, metavar=metavar, rich_help_panel=_READING_PANEL)]


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A file (CSV, Parquet, Excel, JSON, Stata, SPSS, SAS, SQLite), a folder, a glob or a database URL.",
    ),
]
Epsilon = Annotated[float, Option(help=_EPSILON, rich_help_panel=PRIVACY_PANEL)]
OptionalEpsilon = Annotated[float | None, Option(help=_EPSILON, rich_help_panel=PRIVACY_PANEL)]
Output = Annotated[
    Path,
    Option("--output", "-o", help="The table to write: .csv, .tsv, .parquet, .xlsx, .jsonl, .dta or .sav."),
]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that matters most, such as an outcome.")
]
Weight = Annotated[
    str | None, Option(metavar="COLUMN", help="Survey weights, so that the result describes the population.")
]
Where = Annotated[
    list[str] | None, Option(metavar="CONDITION", help="Use only rows such as 'age>=65' or 'ward=icu|card'.")
]
FiguresOutput = Annotated[
    Path | None,
    Option("--output", "-o", help="Write the figures, with a receipt: .csv, .parquet, .xlsx or .json."),
]
Json = Annotated[bool, flag("--json", "Print the result as JSON.")]

_SHARED = {
    "delta": _privacy(float, "δ of the guarantee: 1e-9 if left out, 0 for pure ε-DP."),
    "id": _privacy(
        list[str],
        "The column that names a person, never released. Repeat if several do so.",
        "COLUMN",
    ),
    "no_id": Annotated[
        bool,
        flag("--no-id", "Instead of --id: each row is a different person.", rich_help_panel=PRIVACY_PANEL),
    ],
    "max_rows": _privacy(int, "Use at most K rows of a person; chosen privately if left out.", "K"),
    "ledger": _privacy(Path, "Charge the call to this ledger."),
    "schema": _reading(Path, "A TOML file of public types, ranges and categories: see `privmic schema`."),
    "drop": _reading(list[str], "Leave a column out. Repeat for several.", "COLUMN"),
    "missing": _reading(
        list[str], "A spelling of a missing value, such as -200. Repeat for several.", "TEXT"
    ),
    "separator": _reading(str, "The character between cells."),
    "encoding": _reading(str, "The text encoding, such as cp1252."),
    "decimal_mark": _reading(str, "The decimal mark: . or ,"),
    "sheet": _reading(str, "The sheet of a workbook."),
    "query": _reading(str, "The SQL that selects the table from a SQLite file or a database URL.", "SQL"),
    "scheduler": _reading(str, "Read and count Parquet files on this Dask cluster.", "ADDRESS"),
}
UNIT = ("id", "no_id")
READING = ("missing", "separator", "encoding", "decimal_mark", "sheet", "query")
TABLE = (*UNIT, "schema", "drop", *READING)
PRIVATE = ("delta", *TABLE, "max_rows", "ledger", "scheduler")


def shared(*names: str, without: str = "") -> Callable[[Command], Command]:
    """Give a command these options. Its `**options` get those that were given, as the library's keywords."""
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=False if name == "no_id" else None, annotation=kind)
        for name, kind in _SHARED.items()
        if name in names and name != without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(no_id: bool = False, **given: Any) -> None:
            given = {name: value for name, value in given.items() if name not in names or value is not None}
            if no_id and "id" in given:
                raise InputError("--id and --no-id contradict each other: give one of them.")
            if len(given.get("id", ())) == 1:
                given["id"] = given["id"][0]
            command(**given, **({"id": None} if no_id else {}))

        parameters = [*list(signature(command).parameters.values())[:-1], *added]
        vars(run)["__signature__"] = Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
