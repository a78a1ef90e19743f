"""Which regression is asked for, and how each of its columns is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from privmic.aggregates.domains import as_numbers
from privmic.arguments import Several, check_choice, several
from privmic.errors import InputError
from privmic.schema.coding import OTHER
from privmic.schema.column import Column
from privmic.schema.names import quoted
from privmic.schema.schema import ColumnNames

FAMILIES = ("linear", "logistic", "poisson", "cox")
MAX_TERMS = 100
BOOLEAN = Column(type="boolean", nullable=True)


@dataclass(frozen=True)
class RegressionFormula:
    family: str
    outcome: str  # of a Cox model, the time
    predictors: tuple[str, ...]
    event: str | None = None

    @property
    def binary(self) -> str | None:
        """The column that says whether something happened."""
        return self.outcome if self.family == "logistic" else self.event

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.predictors, self.outcome, *several(self.event))

    def checked(self) -> Self:
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise InputError(f"{quoted(twice[0])} can be only one of the outcome, the event and a predictor.")
        return self

    def __str__(self) -> str:
        outcome = self.outcome if self.event is None else f"({self.outcome}, {self.event})"
        return f"{outcome} ~ {' + '.join(self.predictors)}"


def parse_formula(
    names: ColumnNames, family: str, outcome: str, predictor: Several, event: str | None
) -> RegressionFormula:
    check_family(family, event)
    predictors = tuple(dict.fromkeys(names.find(name, "--predictor") for name in several(predictor)))
    if not predictors:
        raise InputError("Name at least one --predictor COLUMN.")
    event = None if event is None else names.find(str(event), "--event")
    return RegressionFormula(family, names.find(str(outcome), "--outcome"), predictors, event).checked()


def check_family(family: str, event: str | None) -> None:
    check_choice(family, FAMILIES, "--family")
    if family == "cox" and event is None:
        raise InputError("--family cox needs --event COLUMN, which says whether the time ended in an event.")
    if family != "cox" and event is not None:
        raise InputError("--event is only for --family cox: leave it out.")


def as_read(
    formula: RegressionFormula, columns: Mapping[str, Column], can_discover: bool
) -> dict[str, Column]:
    """The formula's columns, each as its part needs it. Refuses a declared type that cannot play that part."""
    read = {}
    for name in formula.names:
        column = columns[name]
        if column.type == "text" or column.values == ():
            raise InputError(f"{quoted(name)} is free text or empty, so a regression cannot use it.")
        if name == formula.binary:
            read[name] = _as_binary(name, column, can_discover)
        elif name == formula.outcome:
            read[name] = _as_outcome(name, column, formula.family)
        else:
            read[name] = column
    check_size(formula, read)
    return read


def check_size(formula: RegressionFormula, columns: Mapping[str, Column]) -> None:
    terms = sum(len(columns[name].labels or "01") - 1 for name in formula.predictors)
    if terms > MAX_TERMS:
        raise InputError(
            f"Those predictors make {terms:,} terms, over the limit of {MAX_TERMS}: leave out one with many values."
        )


def _as_binary(name: str, column: Column, can_discover: bool) -> Column:
    if column.type is None:
        return Column(type="category", nullable=True) if can_discover else BOOLEAN
    if column.type in ("integer", "float") and column.bounds in (None, (0, 1)):
        return BOOLEAN
    if column.scale is not None or (column.values and len(set(column.values) - {OTHER}) < 2):
        raise InputError(
            f"{quoted(name)} must say whether something happened: a boolean, 0 and 1, or a category of two or "
            "more values, of which the last counts."
        )
    return column


def _as_outcome(name: str, column: Column, family: str) -> Column:
    column = as_numbers(column) if column.type == "category" else column
    if column.type is None or (column.type == "boolean" and family != "cox"):
        return column
    if column.scale is None or (column.scale.is_dated and family != "linear"):
        needed = "a length of time" if family == "cox" else "numbers"
        raise InputError(
            f"--family {family} needs {needed} as its outcome, but {quoted(name)} is of type {column.type}."
        )
    if family == "poisson" and column.bounds and column.bounds[0] < 0:
        raise InputError(f"--family poisson needs counts, but the range of {quoted(name)} starts below 0.")
    return column
