"""What may hold between the cells of one row: a rule, an order or a formula."""

import math
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from privmic.arrays import Flags, Floats
from privmic.schema.column import Column, Name, Names, StrictModel
from privmic.schema.names import listed, quoted

MAX_RULES = 2000
_MAX_CONDITIONS = 32
_PRODUCT_SLACK = 0.005  # a product is often worked out before its terms are rounded

Conditions = Annotated[
    tuple[str, ...],
    Field(max_length=_MAX_CONDITIONS),
    BeforeValidator(lambda given: (given,) if isinstance(given, str) else given),
]
Power = Literal[1, -1, -2]
POWERS: tuple[Power, ...] = (1, -1, -2)
Columns = Mapping[str, Column]
Values = Mapping[str, Floats]  # each column's places on its line, or labels' positions; NaN is missing


class Rule(StrictModel):
    """A row that meets every condition of `if` meets every one of `then`."""

    model_config = ConfigDict(populate_by_name=True)

    premises: Conditions = Field((), alias="if")
    then: Annotated[Conditions, Field(min_length=1)]

    def __str__(self) -> str:
        premises = f"if {' and '.join(self.premises)} then" if self.premises else "always"
        return f"{premises} {' and '.join(self.then)}"


Rules = Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES, fail_fast=True)]


class Order(StrictModel):
    column: Name
    earlier: Name
    strict: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, self.earlier

    def broken(self, values: Values, columns: Columns) -> Flags:
        earlier = columns[self.column].placed(values[self.earlier], columns[self.earlier])
        return values[self.column] <= earlier if self.strict else values[self.column] < earlier

    def words(self, columns: Columns) -> str:
        scale = columns[self.column].scale
        words = (
            ("never below", "always above") if scale and scale.is_amount else ("never before", "always after")
        )
        return f"{self.column} is {words[self.strict]} {self.earlier}"


class Formula(StrictModel):
    """A column is the sum of some terms or, given their `powers`, a multiple of their product."""

    column: Name
    terms: Names
    powers: tuple[Power, ...] = ()
    factor: float = 1.0
    # The column is missing when a term is, when its own variable says so, or never: a missing term is then 0.
    missing: Literal["terms", "own", "never"] = "terms"

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, *self.terms

    def result(self, values: Values) -> Floats:
        """Before rounding. An overflow may not warn, or it would betray one row."""
        with np.errstate(all="ignore"):
            if self.powers:
                raised = (values[term] ** power for term, power in zip(self.terms, self.powers, strict=False))
                return np.asarray(math.prod(raised, start=self.factor))
            terms = [values[term] for term in self.terms]
            if self.missing == "never":
                terms = [np.where(np.isnan(term), 0, term) for term in terms]
            # One after another: NumPy's sum adds the terms of a lone row in another order.
            return np.asarray(sum(terms))

    def broken(self, values: Values, columns: Columns) -> Flags:
        """By more than rounding explains. A row with a missing cell breaks nothing."""
        own, result = values[self.column], self.result(values)
        rounded = [columns[term] for term in self.terms if columns[term].type == "float" and not self.powers]
        slack = sum(
            0.501 * (column.step or (column.type != "float")) for column in (columns[self.column], *rounded)
        )
        with np.errstate(all="ignore"):
            return np.asarray(
                np.abs(own - result) > slack + np.abs(own) * (_PRODUCT_SLACK if self.powers else 1e-9)
            )

    def words(self, columns: Columns) -> str:
        if not self.powers:
            return f"{self.column} = {' + '.join(self.terms)}"
        signs = {1: " × {}", -1: " / {}", -2: " / {}²"}
        product = "".join(
            signs[power].format(term) for term, power in zip(self.terms, self.powers, strict=False)
        )
        return f"{self.column} = " + f"{self.factor:g}{product}".removeprefix("1 × ")


def declared_relations(columns: Columns) -> list[Order | Formula]:
    """Those whose columns are all here: one may have been dropped, or have come out empty."""
    relations: list[Order | Formula] = []
    for name, column in columns.items():
        if column.not_before is not None:
            relations.append(Order(column=name, earlier=column.not_before))
        if column.sum_of:
            relations.append(Formula(column=name, terms=column.sum_of))
    return [each for each in relations if all(name in columns for name in each.names)]


def check_derived(columns: Columns) -> None:
    """Raises ValueError unless every `sum_of` and `determined_by` can hold."""
    for name, column in columns.items():
        if column.sum_of and column.determined_by:
            raise ValueError(f"{quoted(name)} has both sum_of and determined_by: keep one")
        for key, sources in (("sum_of", column.sum_of), ("determined_by", column.determined_by)):
            for source in sources or ():
                if source == name or source not in columns or columns[source].type in ("id", "text"):
                    raise ValueError(
                        f"{key} of {quoted(name)} names {quoted(source)}, which is not another released column"
                    )
        if column.sum_of:
            _check_sum(name, column, [columns[term] for term in column.sum_of])
    try:
        TopologicalSorter({name: column.sum_of or () for name, column in columns.items()}).prepare()
    except CycleError as error:
        raise ValueError(f"sum_of goes round in a circle through {listed(error.args[1][1:])}") from None


def _check_sum(name: str, total: Column, terms: list[Column]) -> None:
    if not all(total.is_comparable(term) for term in terms):
        raise ValueError(f"sum_of of {quoted(name)} needs columns that are declared as numbers of its kind")
    lows, highs = np.array([term.bounds or (-np.inf, np.inf) for term in terms]).T
    if total.bounds and (lows.sum() > total.bounds[1] or highs.sum() < total.bounds[0]):
        raise ValueError(f"the range of {quoted(name)} holds no sum of the columns of its sum_of")
