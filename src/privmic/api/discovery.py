"""`privmic.discover_schema`: a schema that can be edited and reused."""

from fractions import Fraction
from typing import Any, Unpack

from privmic.api.checked_input import check_input
from privmic.api.frames import Data
from privmic.api.options import TableOptions, documenting
from privmic.arguments import several
from privmic.domain.stage import survey
from privmic.io.conventions.dtypes import ColumnStyle
from privmic.io.reading import ReadOptions, read_header
from privmic.schema.column import Column
from privmic.schema.names import require_column
from privmic.schema.schema import Discovery, Schema, blank_form

_COLUMNS_SHARE = 0.6  # the rest finds rules between them


@documenting(TableOptions)
def discover_schema(data: Data[Any], *, epsilon: float, **options: Unpack[TableOptions]) -> Schema:
    """Find types, ranges, categories and rules privately. The schema records what that cost.

    Args:
        data: A path, or a pandas, Polars, Arrow or Dask table.
        epsilon: ε, the privacy cost of the whole call.
        **options: shared.

    Examples:
        >>> privmic.discover_schema("examples/clinic.csv", epsilon=1, id="patient").columns["age"].type
        'integer'
    """
    from privmic.synthesis.rules.declared import (
        declared_rules,  # these load Numba, which a blank form does without
    )
    from privmic.synthesis.rules.writing import with_found_rules

    checked = check_input(data, epsilon, options)
    given = checked.schema or Schema(columns=checked.columns)
    declared = declared_rules(checked.schema, checked.columns)
    curator, account = checked.open("schema", thresholds=checked.needs_thresholds)
    has_id, share = checked.id_column is not None, _COLUMNS_SHARE if len(checked.columns) > 1 else 1.0
    curator, found = survey(curator, checked.columns, has_id, checked.max_rows, share)
    columns, rules = (
        with_found_rules(curator, found, declared) if share < 1 else (found.findings.columns, declared.rules)
    )
    spent, earlier = account.guarantee, given.discovery
    cost = Discovery(
        epsilon=float(spent.epsilon + Fraction(str(earlier.epsilon if earlier else 0))),
        delta=float(spent.delta + Fraction(str(earlier.delta if earlier else 0))),
        unit=checked.unit,
    )
    ids = {
        name: given.columns[name] if name in given.id_columns else Column(type="id")
        for name in checked.id_columns
    }
    columns = {name: _in_order(column, checked.style[name]) for name, column in columns.items()}
    missing = tuple(dict.fromkeys((*given.missing, *several(options.get("missing")))))
    return Schema(columns=ids | columns, rules=rules, missing=missing, discovery=cost)


def _in_order(column: Column, style: ColumnStyle) -> Column:
    if not (style.is_ordered and column.values):
        return column
    return column.model_copy(update={"values": tuple(style.in_order(column.values)), "ordered": True})


def schema_form(data: object, **options: Unpack[TableOptions]) -> str:
    """A blank form to fill in. It reads the column names alone, which are public."""
    names = read_header(data, ReadOptions.of(options))
    dropped = {require_column(names, name, "--drop") for name in several(options.get("drop"))}
    return blank_form([name for name in names if name not in dropped])
