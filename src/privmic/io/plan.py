"""Which columns are read, under what names and by what rules. No cell plays a part."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from privmic.arguments import Several, several
from privmic.errors import InputError
from privmic.io.formats.source import ReadOptions, Source
from privmic.io.style import Style
from privmic.schema.column import Column
from privmic.schema.names import check_names, folded, quoted, require_column
from privmic.schema.schema import Schema


@dataclass(frozen=True)
class ReadPlan:
    columns: dict[str, Column]
    source_names: dict[str, str]  # each column's name in the source
    missing: tuple[str, ...]
    separator: str | None
    decimal_mark: str | None
    id_columns: tuple[str, ...]
    style: Style
    today: date = field(default_factory=date.today)  # the same for every partition

    def spellings(self, name: str) -> tuple[str, ...]:
        """A table's code for a gap, such as 999, is no reason to lose person 999."""
        column = self.columns[name]
        return column.missing if column.type == "id" else (*self.missing, *column.missing)


def plan_reading(
    source: Source, schema: Schema | None, options: ReadOptions, drop: Sequence[str], ids: Several
) -> ReadPlan:
    check_names(source.names, source.where)
    columns = dict(schema.columns) if schema else dict.fromkeys(source.names, Column())
    for id_column in several(ids):
        columns = _with_id(columns, source.names, id_column)
    known = list(dict.fromkeys([*columns, *source.names]))
    for name in drop:
        dropped = columns.pop(require_column(known, name, "--drop"), None)
        if dropped is not None and dropped.type == "id":
            raise InputError(
                f"--drop names the id column {quoted(name)}, which is needed and never released."
            )
    if not columns:
        raise InputError("--drop leaves no column.")
    source_names = {name: require_column(source.names, name, "The schema") for name in columns}
    if len(set(source_names.values())) < len(source_names):
        raise InputError(
            "Two columns of the schema differ only in case or spaces, and the table has one of them."
        )
    missing = (*options.missing, *(schema.missing if schema else ()))
    style = Style.of(source, source_names).given(columns, bool(schema and schema.discovery))
    return ReadPlan(
        style.completed(columns),
        source_names,
        missing,
        source.separator,
        options.decimal_mark,
        several(ids),
        style,
    )


def _with_id(columns: dict[str, Column], names: Sequence[str], id_column: str) -> dict[str, Column]:
    """The id column goes by the name that the caller gave it."""
    in_source = require_column(names, id_column, "--id")
    renamed = {}
    for name, column in columns.items():
        if name == in_source or (name not in names and folded(name) == folded(in_source)):
            renamed[id_column] = Column(
                type="id", missing=column.missing, case_sensitive=column.case_sensitive
            )
        else:
            renamed[name] = column
    renamed.setdefault(id_column, Column(type="id"))
    return renamed
