"""`privmic.regress`: a regression whose intervals cover both the noise and the sampling error."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

from privmic.aggregates.domains import Use
from privmic.aggregates.regression.formula import RegressionFormula, as_read, parse_formula
from privmic.aggregates.regression.newton import fit
from privmic.aggregates.regression.open_columns import complete_columns
from privmic.aggregates.regression.preparation import prepare
from privmic.api.asked_rows import AskedRows
from privmic.api.frames import Data, Frame
from privmic.api.model import Model, load_model
from privmic.api.options import TableOptions, documenting
from privmic.api.receipt import make_receipt
from privmic.api.regress_model import is_model_file, regress_model
from privmic.api.regression_result import Regression, described, terms_table
from privmic.arguments import Several, several
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.domain.discovery import needs_thresholds
from privmic.errors import InputError
from privmic.privacy.ledger import read_ledger
from privmic.schema.binning import Binning
from privmic.schema.column import Column
from privmic.schema.names import quoted
from privmic.schema.schema import ColumnNames


@documenting(TableOptions)
def regress(
    data: Data[Frame] | Model[Frame],
    *,
    outcome: str,
    predictor: Several,
    family: str,
    event: str | None = None,
    epsilon: float | None = None,
    where: Several = None,
    weight: str | None = None,
    **options: Unpack[TableOptions],
) -> Regression[Frame]:
    """Fit a regression to a table at the cost (ε, δ), or to a release's model at no cost.

    Args:
        data: A path, a database URL or a frame; or a `Model`, or the path of its file.
        outcome: The column to explain. For "cox", the time until the event or censoring, such as "left-admitted".
        predictor: The columns that explain it. A category's values stand against its first.
        family: "linear", "logistic", "poisson" or "cox".
        event: For "cox", the column that says whether the time ended in an event.
        epsilon: ε of the guarantee. A model needs none.
        where: Conditions that rows must meet, such as "age>=65".
        weight: A column of survey weights.
        **options: shared.

    Examples:
        >>> fit = privmic.regress(
        ...     "examples/clinic.csv", outcome="died", predictor=["age", "sex"], family="logistic",
        ...     epsilon=1, schema="examples/clinic.toml",
        ... )
        >>> fit.table["term"].to_list()
        ['intercept', 'age', 'sex=M']
    """
    asked = partial(parse_formula, family=family, outcome=outcome, predictor=predictor, event=event)
    if isinstance(data, Model) or is_model_file(data):
        given = {"epsilon": epsilon, "weight": weight} | options
        if needless := [name for name, value in given.items() if value is not None]:
            raise InputError(
                f"A model is free to use and holds all it needs: leave out --{needless[0].replace('_', '-')}."
            )
        model = data if isinstance(data, Model) else load_model(cast(Path, data))
        return regress_model(model, asked(ColumnNames(model.structure.released)), several(where))
    if epsilon is None:
        raise InputError("A table needs --epsilon; only a model from `privmic release --model` is free.")
    rows, ledger = AskedRows(data, epsilon, where, weight, options), options.get("ledger")
    can_discover = options.get("delta") != 0 and not (ledger and read_ledger(ledger).budget.pure)
    return _regress_table(rows, asked, can_discover)


def _regress_table(
    rows: AskedRows, asked: Callable[[ColumnNames], RegressionFormula], can_discover: bool
) -> Regression[Any]:
    formula = asked(rows.names)
    if shared := set(rows.weight) & set(formula.names):
        raise InputError(f"{quoted(shared.pop())} is the weight, so it cannot be in the regression too.")
    as_read(formula, rows.names.columns, can_discover)  # refuses before the table is read
    checked, _ = rows.read(_uses(formula, rows.names.columns, can_discover), lambda domains: None)
    columns = as_read(formula, rows.names.columns, can_discover) | rows.weight
    needs_keys = any(
        needs_thresholds(column) and bool(column.type or (can_discover and name != formula.outcome))
        for name, column in columns.items()
    )

    curator, account = checked.open(rows.described(f"regress {formula}"), thresholds=needs_keys)
    curator = rows.kept(curator)
    if checked.max_rows:
        curator = curator.transformed(Truncation(ContributionBounds.of(checked.max_rows)))
    columns, thresholds = complete_columns(
        curator, formula, columns, lambda name, labels: checked.style[name].in_order(labels)
    )
    prepared = prepare(curator, formula, columns)
    fitted = fit(prepared)
    details = described(formula, prepared.design, rows.where) | {
        "weight": prepared.design.weight.column,
        "noise": "laplace" if curator.budget.pure else "gaussian",
        "people": round(prepared.purse.people),
        "clipped_people_share": round(fitted.clipped_share, 4),
        "widening": fitted.widening,
        "category_thresholds": thresholds,
    }
    # Unless --max-rows is given, all of a person's rows count, and the person is clipped as a whole.
    max_rows = checked.max_rows if checked.id_column else 1
    receipt = make_receipt("regress", checked, account, max_rows, regression=details)
    table = terms_table(prepared.design.names, fitted.estimates, fitted.variances)
    return Regression(table, receipt, checked.style.library, formula)


def _uses(formula: RegressionFormula, columns: Mapping[str, Column], can_discover: bool) -> list[Use]:
    """For each column, a statistic that reads it alike, so that one which could not be read is refused at no cost."""
    untyped = dict.fromkeys(formula.predictors, "histogram" if can_discover else "mean")
    untyped[formula.outcome] = "survival" if formula.family == "cox" else "sum"
    if formula.binary is not None:
        untyped[formula.binary] = "histogram" if can_discover else "event"
    return [("histogram" if columns[name].type else kind, Binning(name)) for name, kind in untyped.items()]
