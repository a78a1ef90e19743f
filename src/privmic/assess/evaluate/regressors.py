"""Which regression to fit to both tables: the one that was asked for, or a target's on the other columns."""

from dataclasses import dataclass, replace

import numpy as np

from privmic.aggregates.regression.formula import MAX_TERMS, RegressionFormula, check_family
from privmic.arguments import Several, several
from privmic.arrays import Floats
from privmic.assess.evaluate.inputs import EvaluatedTables
from privmic.assess.evaluate.sampling import TablePair
from privmic.assess.records import RecordColumn, Records, tamed
from privmic.errors import InputError
from privmic.schema.names import quoted

_SCREENED_ROWS = 5000
_MAX_CHOSEN = 60
_MAX_CATEGORIES = 20
_ROWS_A_TERM = 15  # or, where there are events, rows with the rarer outcome
_MIN_ROWS = 10  # of a category, with each outcome


@dataclass(frozen=True)
class Regressor:
    """A column's number, with a missing one at the mean, or one of its categories."""

    column: str
    name: str
    code: int | None
    mean: float = 0.0

    def of(self, values: Floats) -> Floats:
        if self.code is not None:
            return np.where(values == self.code, 1.0, 0.0)
        return np.where(np.isnan(values), self.mean, tamed(values))


@dataclass(frozen=True)
class AskedRegression:
    """With no predictors, the strongest are chosen. `pair` has the outcome, even if that is a difference."""

    formula: RegressionFormula
    pair: TablePair


def asked_regression(
    tables: EvaluatedTables, family: str | None, outcome: str | None, predictor: Several, event: str | None
) -> AskedRegression | None:
    if outcome is None:
        if family or event or several(predictor):
            raise InputError("A regression needs --outcome COLUMN: for --family cox, the time.")
        return None
    pair, outcome = _with_outcome(tables, str(outcome))
    family = family or ("cox" if event is not None else usual_family(pair.real.variables[outcome]))
    check_family(family, event)
    predictors = tuple(dict.fromkeys(tables.compared(name, "--predictor") for name in several(predictor)))
    event = None if event is None else tables.compared(event, "--event")
    formula = RegressionFormula(family, outcome, predictors, event).checked()
    _check_outcomes(formula, pair.real)
    return AskedRegression(formula, pair)


def usual_family(outcome: RecordColumn) -> str:
    return "logistic" if outcome.is_category else "linear"


def _with_outcome(tables: EvaluatedTables, name: str) -> tuple[TablePair, str]:
    """A name such as "left-admitted" is the difference of two columns, which are then no predictors."""
    pair, columns = tables.weighted, tables.weighted.real.variables
    halves = [(name[:at].strip(), name[at + 1 :].strip()) for at in range(len(name)) if name[at] == "-"]
    for ends in halves if name not in columns else []:
        if all(end in columns and not columns[end].is_category for end in ends):
            real, released = (
                replace(table, variables=table.variables | {name: _difference(name, table, *ends)})
                for table in pair.both
            )
            return TablePair(real, released, pair.sizes), name
    return pair, tables.compared(name, "--outcome")


def _difference(name: str, table: Records, later: str, earlier: str) -> RecordColumn:
    return RecordColumn(name, "float", np.subtract(*map(tamed, table.aligned(later, earlier))))


def _check_outcomes(formula: RegressionFormula, real: Records) -> None:
    outcome = real.variables[formula.outcome]
    binary = real.variables[formula.binary or formula.outcome]
    if formula.binary and not binary.is_category and not np.isin(binary.present, (0, 1)).all():
        raise InputError(
            f"{quoted(binary.name)} must say whether something happened: 0 and 1, or a category."
        )
    if formula.family != "logistic" and outcome.is_category and (formula.event or len(outcome.labels) > 2):
        raise InputError(
            f"--family {formula.family} needs numbers, but {quoted(outcome.name)} holds categories."
        )
    if formula.family == "poisson" and (outcome.present < 0).any():
        raise InputError(f"--family poisson needs counts, but {quoted(outcome.name)} has numbers below 0.")


def response(column: RecordColumn, is_asked: bool) -> Regressor:
    """Of a category the last value counts, as in `regress`, but for a target of over two the commonest does."""
    if not column.is_category:
        return _number(column)
    counts = np.bincount(column.present.astype(np.int64))
    return _category(
        column, len(counts) - 1 if is_asked or np.count_nonzero(counts) == 2 else int(counts.argmax())
    )


def regressors(pair: TablePair, formula: RegressionFormula, answers: list[Floats]) -> list[Regressor]:
    """`answers` are each table's events, or else its outcomes."""
    events = answers if formula.binary else None
    if formula.predictors:
        found = [term for name in formula.predictors for term in _terms(pair, name, events, MAX_TERMS)]
        if len(found) > MAX_TERMS:
            raise InputError(f"Those predictors make {len(found):,} terms, over the limit of {MAX_TERMS}.")
    else:
        used = {*formula.names, *map(str.strip, formula.outcome.split("-"))}
        columns = [
            _terms(pair, name, events, _MAX_CATEGORIES) for name in pair.real.variables if name not in used
        ]
        found = _strongest(pair, columns, answers, events is not None)
    # Of collinear terms the last is dropped, and a number can go without changing what the others mean.
    return sorted(found, key=lambda each: each.code is None)


def _number(column: RecordColumn) -> Regressor:
    return Regressor(column.name, column.name, None, float(tamed(column.present).mean()))


def _category(column: RecordColumn, code: int) -> Regressor:
    return Regressor(column.name, f"{column.name}={column.labels[code]}", code)


def _strongest(
    pair: TablePair, columns: list[list[Regressor]], answers: list[Floats], are_events: bool
) -> list[Regressor]:
    """As many as the rows support. Both tables choose, or the real effects would be the luckier ones."""
    shares = [min(each.mean(), 1 - each.mean()) if are_events else 1 for each in answers]
    room = min(_MAX_CHOSEN, np.multiply(shares, pair.sizes).min() / _ROWS_A_TERM)
    steps = [slice(None, None, len(table) // _SCREENED_ROWS + 1) for table in pair.both]
    pooled = np.concatenate(
        [each[step] - each[step].mean() for each, step in zip(answers, steps, strict=True)]
    )

    def strength(predictor: Regressor) -> float:
        values = [table[predictor.column][step] for table, step in zip(pair.both, steps, strict=True)]
        line = predictor.of(np.concatenate(values))
        return float(abs(line @ pooled) / (line.std() or np.inf))

    chosen: list[Regressor] = []
    for terms in sorted(filter(None, columns), key=lambda terms: -max(map(strength, terms))):
        chosen += terms if len(chosen) + len(terms) <= room else []
    return chosen


def _terms(pair: TablePair, name: str, events: list[Floats] | None, most: int) -> list[Regressor]:
    """Categories stand against the first that both tables have enough of, and the rare ones join it."""
    column = pair.real.variables[name]
    if not column.is_category:
        return [_number(column)] if column.varies and 2 * len(column.present) >= len(column.values) else []
    enough = np.ones(len(column.labels), np.bool_)
    for side, (table, size) in enumerate(zip(pair.both, pair.sizes, strict=True)):
        codes = np.nan_to_num(table[name], nan=len(enough)).astype(np.int64)
        for weights in [None] if events is None else [events[side], 1 - events[side]]:
            enough &= np.bincount(codes, weights, len(enough))[: len(enough)] * size / len(table) >= _MIN_ROWS
    levels = np.flatnonzero(enough)
    return [_category(column, int(code)) for code in levels[1:]] if len(levels) <= most else []
