"""What every private call over a table does first: check the options, read the table, and only then spend."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from privmic.api.options import SourceOptions, TableOptions
from privmic.arguments import several, whole_number
from privmic.curator.backends.partition import LocalStore, Partition, Store
from privmic.curator.curator import Curator
from privmic.domain.discovery import needs_thresholds
from privmic.errors import InputError
from privmic.extras import needs_extra
from privmic.io import people
from privmic.io.formats.frames import is_dask_frame
from privmic.io.reading import ReadOptions, read_header, read_table
from privmic.io.style import Style
from privmic.privacy.budget import Account, Guarantee
from privmic.privacy.ledger import check_ledger, open_account, read_ledger
from privmic.schema.column import Column
from privmic.schema.names import listed, quoted, require_column
from privmic.schema.schema import ColumnNames, Schema, load_schema

MAX_ROWS_A_PERSON = 100_000


@dataclass(frozen=True)
class CheckedInput:
    """An accepted table, on which nothing has been spent yet. Only `store` holds private data."""

    store: Store
    columns: dict[str, Column]  # without the id
    schema: Schema | None
    guarantee: Guarantee
    id_columns: tuple[str, ...]
    max_rows: int | None
    ledger: Path | None
    style: Style  # holds private levels, so only its `published` form may be kept with a result
    unsure: list[str]  # the columns of which nobody has said whether they have missing values

    @property
    def id_column(self) -> str | None:
        """Several are read as one, under the first one's name."""
        return next(iter(self.id_columns), None)

    @property
    def unit(self) -> str:
        return unit_name(self.id_columns)

    @property
    def needs_thresholds(self) -> bool:
        return any(map(needs_thresholds, self.columns.values()))

    @property
    def can_threshold(self) -> bool:
        """Whether there is a δ to spend on thresholds that help but are not needed."""
        return self.guarantee.delta > 0 and not (self.ledger and read_ledger(self.ledger).budget.pure)

    def column(self, name: str, option: str) -> str:
        """The column that an option means."""
        return ColumnNames(self.columns, self.id_columns).find(name, option)

    def open(self, what: str, *, thresholds: bool, pure: bool = False) -> tuple[Curator, Account]:
        """From here on the budget is spent, and only the curator has the rows, so those it drops are freed."""
        account = open_account(
            self.guarantee, thresholds=thresholds, ledger=self.ledger, what=what, unit=self.unit, pure=pure
        )
        return Curator(vars(self).pop("store"), account), account


def public_columns(data: object, options: TableOptions) -> ColumnNames:
    """The columns that a statistic may name, from the schema or else the header."""
    schema = schema_of(options)
    given = schema.columns if schema else dict.fromkeys(read_header(data, ReadOptions.of(options)), Column())
    ids = tuple(
        require_column(given, name, "--id") if schema is None or ColumnNames(given).has(name) else name
        for name in named_ids(options, schema)
    )
    dropped = {require_column(given, name, "--drop") for name in several(options.get("drop"))}
    unsure = schema is not None and schema.discovery is not None  # nobody has said that no value is missing
    columns = {
        name: column.model_copy(
            update={"nullable": column.nullable or unsure or column.type is None, "not_before": None}
        )
        for name, column in given.items()
        if name not in ids and name not in dropped
    }
    return ColumnNames(columns, ids, from_schema=schema is not None)


def check_input(
    data: object,
    epsilon: float,
    options: TableOptions,
    only: tuple[ColumnNames, Mapping[str, Column]] | None = None,
) -> CheckedInput:
    """`only` is what `public_columns` gave, and the columns that the call needs. There may be none of those."""
    if unknown := sorted(set(options) - set(TableOptions.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    guarantee = Guarantee.parse(epsilon, options.get("delta"))
    max_rows = whole_number(options.get("max_rows"), "--max-rows", MAX_ROWS_A_PERSON)
    given = schema_of(options)
    ids = named_ids(options, given) if only is None else only[0].id_columns
    _check_discovery_unit(given, ids)
    if not ids and max_rows not in (None, 1):
        raise InputError("--max-rows needs --id: with --no-id each person has one row.")
    ledger = None if (path := options.get("ledger")) is None else Path(path)
    check_ledger(ledger, guarantee, unit_name(ids))
    schema, drop = (given, several(options.get("drop"))) if only is None else (_narrowed(given, *only), ())
    store, names, style = _read(data, schema, ids, drop, options)
    columns = {name: schema.columns[name] if schema else Column() for name in names if name not in ids}
    if only is None and all(column.type == "text" for column in columns.values()):
        raise InputError("No column is left to work on, besides the id and free text.")
    if not ids:
        _check_rows_are_people(store, _unexplained_people(given.columns if given else {}, columns))
    unsure = [name for name, column in columns.items() if (given and given.discovery) or column.type is None]
    return CheckedInput(
        store, style.completed(columns), schema, guarantee, ids, max_rows, ledger, style, unsure
    )


def schema_of(options: SourceOptions) -> Schema | None:
    return None if (given := options.get("schema")) is None else load_schema(given)


def _narrowed(schema: Schema | None, names: ColumnNames, needed: Mapping[str, Column]) -> Schema:
    """The schema of just the columns to read. Rows cannot be counted without reading some column."""
    declared = schema.columns if schema else {}
    doubted = [] if names.id_columns else _unexplained_people(declared, names.columns)
    columns = dict.fromkeys(doubted, Column(type="text")) | dict(needed)
    columns |= {name: declared.get(name, Column()) for name in names.id_columns}
    if not (columns := columns or {name: Column(type="text") for name in list(names.columns)[:1]}):
        raise InputError("--drop leaves no column.")
    kept = {"missing": schema.missing, "discovery": schema.discovery} if schema else {}
    return Schema.model_construct(columns=columns, **kept)  # type: ignore[arg-type]


def _unexplained_people(declared: Mapping[str, Column], columns: Mapping[str, Column]) -> list[str]:
    untyped = (name for name in columns if declared.get(name, Column()).type is None)
    return list(filter(people.is_named_like_a_person, untyped))


def _check_rows_are_people(store: Store, doubted: list[str]) -> None:
    for name in doubted:

        def sketch(partition: Partition, name: str = name) -> people.Sketch:
            return people.sketch(partition.columns[name])

        people.refuse_repeated_people(name, store.ask(sketch, people.merge_sketches))


def _check_discovery_unit(schema: Schema | None, ids: tuple[str, ...]) -> None:
    """Costs add up only for one unit: a schema that hides one row may show what one person's many rows hold."""
    if schema and schema.discovery and schema.discovery.unit != unit_name(ids):
        raise InputError(
            f"The schema was discovered with the unit {quoted(schema.discovery.unit)}, so it does not protect "
            f"{quoted(unit_name(ids))}: run privmic schema again with this call's --id or --no-id."
        )


def _read(
    data: object, schema: Schema | None, ids: tuple[str, ...], drop: tuple[str, ...], options: TableOptions
) -> tuple[Store, list[str], Style]:
    reading, scheduler = ReadOptions.of(options), options.get("scheduler")
    if scheduler is None and not is_dask_frame(data):
        table = read_table(data, schema, reading, drop=drop, id_column=ids)
        store = LocalStore(Partition(table.columns, next(iter(ids), None)))
        return store, list(table.columns), table.style
    with needs_extra("dask"):
        from privmic.curator.backends.cluster.reading import read_on_cluster
    return read_on_cluster(data, schema, reading, drop, ids, scheduler)


def unit_name(ids: tuple[str, ...]) -> str:
    """No two ways of naming a person share one, not even a column called `row` and none."""
    if len(ids) > 1 or ids == ("row",):
        return f"each {' with '.join(map(repr, sorted(ids)))}"
    return f"one {ids[0] if ids else 'row'}"


def named_ids(options: SourceOptions, schema: Schema | None) -> tuple[str, ...]:
    """The columns that together name a person; none if each row is one."""
    declared, given = schema.id_columns if schema else (), tuple(dict.fromkeys(several(options.get("id"))))
    if not (declared or given or ("id" in options and options["id"] is None)):
        raise InputError(
            "Say what one person is, since the guarantee protects all of a person's rows: --id COLUMN if a column "
            "names them, or --no-id if each row is a different person."
        )
    if "id" in options and declared and set(given) != set(declared):
        asked = f"--id {listed(given)}" if given else "--no-id"
        raise InputError(
            f"The schema says that {listed(declared)} names a person, which {asked} contradicts: leave it out."
        )
    return declared or given


def target_column(checked: CheckedInput, target: str) -> str:
    name = checked.column(target, "--target")
    if checked.columns[name].type == "text":
        raise InputError(f"--target names {quoted(name)}, which the schema says is free text.")
    return name


def with_categoricals(checked: CheckedInput) -> CheckedInput:
    """That a frame's column is a categorical is its author's choice, and public; its levels are not."""
    undeclared = [
        name
        for name in checked.style.categorical & set(checked.columns)
        if checked.columns[name].type is None
    ]
    return replace(
        checked,
        columns=checked.columns | {name: Column(type="category", nullable=True) for name in undeclared},
    )
