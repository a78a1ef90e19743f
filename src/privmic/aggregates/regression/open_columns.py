"""What a schema leaves open of a regression's columns: types and categories. Clipping makes a range needless."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from privmic.aggregates.domains import in_order
from privmic.aggregates.regression.formula import BOOLEAN, RegressionFormula, check_size
from privmic.aggregates.regression.spending import Purse, too_few
from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal
from privmic.domain.discovery import discover, needs_thresholds
from privmic.errors import InputError, PrivMICError
from privmic.schema.cells import Cells
from privmic.schema.coding import OTHER, Field, Kinds
from privmic.schema.column import Column
from privmic.schema.inference import KindCounts
from privmic.schema.names import listed, quoted

_TYPES_SHARE, _VALUES_SHARE, _COLUMN_SHARE = 0.06, 0.25, 0.08  # at most
_REMEDY = "List its values in a schema"


def complete_columns(
    curator: Curator,
    formula: RegressionFormula,
    columns: Mapping[str, Column],
    ordered: Callable[[str, Sequence[str]], Sequence[str]],
) -> tuple[dict[str, Column], dict[str, int]]:
    """The columns, and the people that a category needed. `ordered` gives a source's own order of values."""
    if not any(map(needs_thresholds, columns.values())):
        return dict(columns), {}
    purse = Purse.counted(curator).one_row_each()
    columns = dict(columns) | _types(purse, formula, [name for name in columns if columns[name].type is None])
    unlisted = {name: column for name, column in columns.items() if needs_thresholds(column)}
    found = discover(
        purse.curator, unlisted, min(len(unlisted) * purse.share(250, _COLUMN_SHARE), _VALUES_SHARE)
    )
    if found.empty:
        raise too_few(f"to find what {listed([*found.empty])} holds", _REMEDY)
    for name, column in found.columns.items():
        column = in_order(column, partial(ordered, name)) if column.values else _unranged(column.type)
        columns[name] = _as_binary(name, column) if name == formula.binary else column
    try:
        check_size(formula, columns)
    except InputError as error:
        raise PrivMICError(f"{error} Only discovery could show that, so the budget is spent.") from None
    return columns, {name: people for name, people in found.thresholds.items() if columns[name].values}


def _types(purse: Purse, formula: RegressionFormula, names: Sequence[str]) -> dict[str, Column]:
    """A predictor that mixes numbers and words is left for discovery to settle."""
    shares = [purse.share(25, _TYPES_SHARE / len(names)) for _ in names]
    answers = purse.curator.measure(
        "discover types", [Marginal.of(Kinds(Field(name))) for name in names], shares
    )
    found = {}
    for name, answer in zip(names, answers, strict=True):
        kinds = KindCounts(answer.counts, answer.std)
        if name == formula.outcome or not purse.curator.can_threshold:
            found[name] = _unranged("float" if kinds.type == "category" else kinds.type)
        elif not kinds.may_be_numbers:
            found[name] = _unranged(kinds.type)
    if formula.family == "cox" and found.get(formula.outcome) == BOOLEAN:
        found[formula.outcome] = _unranged("float")
    return found


def _unranged(type: str | None) -> Column:
    return Column(type="float" if type == "integer" else type, nullable=True)


def _as_binary(name: str, column: Column) -> Column:
    """Where `no` or `0` is found, its opposite counts even if it is too rare to be."""
    labels = [label for label in column.values or () if label != OTHER]
    if not np.isnan(Cells.of(pl.Series(labels, dtype=pl.String)).booleans()).any():
        return BOOLEAN
    if len(labels) < 2:
        raise too_few(f"to find a second value of {quoted(name)}", _REMEDY)
    return column
