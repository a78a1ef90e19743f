"""Reading the real table, and the tables that are compared with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from privmic.api.checked_input import named_ids, schema_of
from privmic.api.options import SourceOptions
from privmic.arguments import several
from privmic.arrays import Floats
from privmic.assess.records import Records, to_records
from privmic.curator.weights import read_weights
from privmic.domain.weights import weight_column
from privmic.errors import InputError
from privmic.io.raw_columns import SourceTable
from privmic.io.reading import ReadOptions, read_header, read_table
from privmic.schema.cells import Table
from privmic.schema.coding import OTHER
from privmic.schema.column import Column
from privmic.schema.names import folded, quoted, require_column
from privmic.schema.schema import ColumnNames, Schema

REFERENCES = ("not_before", "sum_of", "determined_by")  # the keys of a column that name others
_MIN_FREE_TEXTS = 50


@dataclass(frozen=True)
class RealTable:
    table: SourceTable
    schema: Schema | None
    id_columns: tuple[str, ...]
    options: ReadOptions

    @property
    def id_column(self) -> str | None:
        """Several are read as one, under the first one's name."""
        return next(iter(self.id_columns), None)

    @cached_property
    def records(self) -> Records:
        return self.read(self.table.columns, forgiving=True)

    @cached_property
    def texts(self) -> list[str]:
        """Names and notes: declared so, or with most cells unlike all before them."""
        return [
            name
            for name, each in self.records.variables.items()
            if (column := self.column(name)).type in ("text", "id")
            or (column.values is None and len(each.labels) > max(_MIN_FREE_TEXTS, len(each.present) / 2))
        ]

    def read(self, names: Iterable[str], *, forgiving: bool) -> Records:
        """With what a typed source says of its columns, such as their time zone, where the schema is silent."""
        columns = self.table.style.completed({name: self.column(name) for name in names})
        table = replace(
            self.table, columns={name: self.table.columns[name] for name in self.with_id(columns)}
        )
        return to_records(table, Schema.model_construct(columns=columns), self.id_column, forgiving)

    def column(self, name: str) -> Column:
        return self.schema.columns.get(name, Column()) if self.schema else Column()

    def find(self, name: str, option: str) -> str:
        name = require_column({**self.table.columns, **dict.fromkeys(self.id_columns)}, name, option)
        if name in self.id_columns:
            raise InputError(f"{option} names the id column {quoted(name)}: name another.")
        return name

    def weight_column(self, given: str | None) -> str | None:
        """The one given, or else the schema's."""
        names = ColumnNames(
            {name: self.column(name) for name in self.table.columns if name != self.id_column},
            id_columns=self.id_columns,
        )
        return next(iter(weight_column(names, given)), None)

    def with_id(self, names: Iterable[str]) -> list[str]:
        return [*names] if self.id_column is None else [*names, self.id_column]

    def read_beside(self, source: object, names: Iterable[str], what: str, *, alike: bool = False) -> Table:
        """Those of `names` that another table has. Only a file saved `alike` gets every reading option."""
        options = replace(self.options, query=None) if alike else ReadOptions(self.options.missing)
        header = {folded(name) for name in read_header(source, options)}
        columns = {name: self.column(name) for name in names if folded(name) in header}
        if not columns.keys() - {self.id_column}:
            raise InputError(f"{what} has none of the columns to compare: check that it is the right file.")
        ids = [name for name in self.id_columns if self.id_column in columns and folded(name) in header]
        columns |= {name: self.column(name) for name in ids}
        missing = self.schema.missing if self.schema else ()
        return read_table(source, _lenient(columns, missing), options, id_column=ids)


def read_real(source: object, keywords: Mapping[str, Any]) -> RealTable:
    if unknown := sorted(set(keywords) - set(SourceOptions.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    options = cast(SourceOptions, keywords)
    schema, reading = schema_of(options), ReadOptions.of(options)
    # Nothing here is private, so a call that names no person takes each row for one.
    ids = named_ids(options, schema) if "id" in options else schema.id_columns if schema else ()
    lenient = schema and _lenient(schema.columns, schema.missing)
    table = read_table(source, lenient, reading, drop=several(options.get("drop")), id_column=ids)
    return RealTable(table, schema, ids, reading)


def weights_of(table: Table, name: str | None) -> Floats | None:
    if name is None or name not in table.columns:
        return None
    weights = read_weights(table.columns[name])[table.columns[name].index]
    if not weights.any():
        raise InputError(f"No row has a weight above 0 in {quoted(name)}: check --weight.")
    return np.asarray(weights)


def _lenient(columns: Mapping[str, Column], missing: tuple[str, ...]) -> Schema:
    """Tables are assessed as they are, so nothing is clamped and no category is unknown."""
    unbound = dict.fromkeys(["range", "step", *REFERENCES]) | {"nullable": True}
    opened = {}
    for name, column in columns.items():
        values = column.values and tuple(dict.fromkeys([*column.values, OTHER]))
        opened[name] = column.model_copy(update=unbound | {"values": values})
    return Schema(columns=opened, missing=missing)
