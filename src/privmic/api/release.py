"""`privmic.release`: a table that is safe to publish."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from privmic.api.breaches import report_breaches
from privmic.api.checked_input import CheckedInput, check_input, target_column, with_categoricals
from privmic.api.frames import Data, Frame
from privmic.api.model import Model
from privmic.api.options import TableOptions, documenting
from privmic.api.receipt import make_receipt, survey_entries
from privmic.api.released import Release
from privmic.arguments import Several, check_choice, several, whole_number
from privmic.domain.stage import survey
from privmic.domain.weights import weight_column
from privmic.errors import InputError
from privmic.privacy import entropy
from privmic.schema.column import Column
from privmic.schema.limits import MAX_COLUMNS
from privmic.schema.names import listed, quoted
from privmic.schema.schema import ColumnNames
from privmic.synthesis.histories.linkage import MAX_PEOPLE
from privmic.synthesis.histories.linked import fit_histories, with_people
from privmic.synthesis.histories.survey import check_linkable, linked_survey
from privmic.synthesis.methods.job import Job, Progress
from privmic.synthesis.methods.registry import METHODS, SCORES
from privmic.synthesis.methods.row_forms import NoisyRows
from privmic.synthesis.model.file import MAX_ROWS
from privmic.synthesis.rules.declared import declared_rules
from privmic.synthesis.weighting import restored, weighted_survey


@documenting(TableOptions)
def release(
    data: Data[Frame],
    *,
    epsilon: float,
    target: Several = None,
    weight: str | None = None,
    linked: bool = False,
    order: str | None = None,
    people: int | None = None,
    method: str = "mic",
    score: str | None = None,
    alpha: float | None = None,
    top: int | None = None,
    rows: int | None = None,
    keep: str | Sequence[str | Sequence[str]] | None = None,
    progress: Progress = lambda doing, done: None,
    **options: Unpack[TableOptions],
) -> Release[Frame]:
    """Make a table that is safe to publish, under (ε, δ)-differential privacy for each person.

    An option that the method would ignore is refused.

    Args:
        data: A path, or a pandas, Polars, Arrow or Dask table.
        epsilon: ε, the privacy cost of the whole call. Smaller is more private; 1 is a common choice.
        target: The column that matters most, such as an outcome, or several.
        weight: A column of survey weights, or the schema's. The rows come out self-weighting, without it.
        linked: Keep each person's rows together, under a made-up id.
        order: The column that puts a person's rows in order. It implies `linked`.
        people: With `linked`, how many people to release; a noisy count of the table's if left out.
        method: "mic", "rows", "privbayes" or "contingency".
        score: "mic" if left out, or "pearson", "mahalanobis" or "uniform".
        alpha: How strongly the scores steer the budget; 0 is not at all.
        top: With `method="rows"`, release only the target and this many columns that score highest.
        rows: How many rows to release; a noisy count of the table's if left out.
        keep: Pairs or triples of columns that must be measured together, such as "age,ward".
        progress: Called with what is being done, and the share of the work that is done.
        **options: shared.

    Raises:
        InputError: For bad options or data. Nothing is spent.
        BudgetError: If the ledger cannot cover the call. Nothing is spent.
        TooFewPeopleError: If noise swamps even the number of people. The budget is spent.

    Examples:
        >>> result = privmic.release("examples/clinic.csv", epsilon=1, id="patient", target="died")
        >>> result.receipt["epsilon"], "patient" in result.table.columns
        (1.0, False)
    """
    target = several(target) or None
    check_method(method, target=target, score=score, alpha=alpha, top=top, rows=rows, keep=keep or None)
    linked = linked or order is not None
    _check_linking(linked, method, people, rows=rows, score=score, alpha=alpha)
    score = "mic" if score is None else score
    _check_scoring(method, score, alpha, top, target)
    top, people = whole_number(top, "--top", MAX_COLUMNS), whole_number(people, "--people", MAX_PEOPLE)
    rows = whole_number(rows, "--rows", MAX_ROWS)
    progress("Reading", 0.0)
    checked = with_categoricals(check_input(data, epsilon, options))
    checked, weights = _without_weight(checked, weight, method)
    weight = next(iter(weights), None)
    targets = tuple(dict.fromkeys(target_column(checked, name) for name in several(target)))
    groups = tuple(
        _kept_columns(checked, group) for group in ([keep] if isinstance(keep, str) else keep or ())
    )
    order = _order_column(checked, order) if linked else None
    METHODS[method].check(checked.columns)
    rules = declared_rules(checked.schema, checked.columns)
    report_breaches(checked.store, rules.by_rule, checked.columns)

    curator, account = checked.open(
        "release --linked" if linked else f"release --method {method}",
        thresholds=checked.needs_thresholds or checked.can_threshold,
    )
    progress("Finding what the columns hold", 0.1)
    histories = weighting = None
    if linked and checked.id_column is not None:
        curator, found, histories = linked_survey(
            curator, checked.columns | weights, checked.id_column, order, checked.max_rows, targets, weight
        )
    elif "model" in METHODS[method].options:
        curator, found, weighting = weighted_survey(
            curator, checked.columns | weights, checked.id_column, checked.max_rows, weight, targets
        )
    else:  # noisy rows cannot carry a weight
        has_id = checked.id_column is not None
        curator, found = survey(curator, checked.columns, has_id, checked.max_rows, targets=targets)
    # The budget is spent, so a column that came out empty is left out of the job rather than refused.
    targets = tuple(name for name in targets if name in found.columns)
    groups = tuple(group for group in groups if set(group) <= set(found.columns))
    random = np.random.default_rng(entropy.secret_key())
    job = Job(curator, found, checked.unsure, targets, score, alpha, groups, random, progress, top, rules)
    with threadpool_limits(1, "blas"):  # the products are tiny, and threads that wait for them only spin
        made = fit_histories(job, histories) if histories else METHODS[method].run(job)
    made = with_people(made, people) if people else made
    made = restored(made, weighting) if weighting else made

    rows = rows or max(round(made.rows), 1)
    receipt = make_receipt(
        "release", checked, account, curator.bounds.rows,
        method=method, target=next(iter(targets), None), targets=list(targets), weight=weight,
        rows_restored=weighting is not None and checked.max_rows is None,
        linked=linked, order=histories.order if histories else None,
        score=score if "score" in METHODS[method].options and not linked else None,
        scores=made.scores, rows=rows, swamped=made.swamped, **survey_entries(found), **made.details,
    )  # fmt: skip
    style = checked.style.published(found.findings.columns)
    product: Model[Frame] | NoisyRows = (
        made.product if isinstance(made.product, NoisyRows) else Model(made.product, rows, receipt, style)
    )
    return Release(receipt, product, found.findings.columns, style, int(random.integers(2**63)))


def _check_scoring(method: str, score: str, alpha: float | None, top: int | None, target: Several) -> None:
    check_choice(score, SCORES, "--score")
    if score == "uniform" and (alpha or top is not None):
        raise InputError("--score uniform ranks no column above another: leave out --alpha and --top.")
    if alpha and target is None and method == "mic":
        raise InputError(
            "--alpha steers the budget by the scores against a target: give --target, or leave it out."
        )
    if alpha is not None and not (isinstance(alpha, Real) and math.isfinite(alpha) and 0 <= alpha <= 100):
        raise InputError(f"--alpha must be a number from 0 to 100, not {alpha!r}.")


def _check_linking(linked: bool, method: str, people: int | None, **unused: object) -> None:
    if people is not None and not linked:
        raise InputError("--people needs --linked: for a number of unlinked rows, give --rows.")
    if linked and method != "mic":
        raise InputError(f"--method {method} cannot link a person's rows: use the default method.")
    if linked and (given := [option for option, value in unused.items() if value is not None]):
        remedy = "give --people" if given[0] == "rows" else "leave it out"
        raise InputError(f"--linked has no use for --{given[0]}: {remedy}.")


def _order_column(checked: CheckedInput, order: str | None) -> str | None:
    if checked.id_column is None:
        raise InputError("--linked needs --id: with --no-id each person has one row, and nothing to link.")
    order = None if order is None else checked.column(order, "--order")
    check_linkable(checked.columns, order)
    return order


def _without_weight(
    checked: CheckedInput, weight: str | None, method: str
) -> tuple[CheckedInput, dict[str, Column]]:
    """The columns to release, and the weight's, if there is one."""
    weights = weight_column(ColumnNames(checked.columns, checked.id_columns), weight)
    if weights and "model" not in METHODS[method].options:
        raise InputError(
            f"--method {method} cannot weigh rows by {listed([*weights])}: use the default method."
        )
    others = {name: column for name, column in checked.columns.items() if name not in weights}
    if all(column.type == "text" for column in others.values()):
        raise InputError("No column is left to release, besides the id, the weight and free text.")
    return replace(checked, columns=others), weights


def check_method(method: str, **given: object) -> None:
    """Refuse an unknown method, and any option that is not None and that the method would ignore."""
    check_choice(method, list(METHODS), "--method")
    for option, value in given.items():
        if value is not None and option not in METHODS[method].options:
            heeding = " or ".join(name for name in METHODS if option in METHODS[name].options)
            raise InputError(
                f"--method {method} has no use for --{option}: leave it out, or use --method {heeding}."
            )


def _kept_columns(checked: CheckedInput, group: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(
        dict.fromkeys(
            checked.column(name, "--keep")
            for name in (group.split(",") if isinstance(group, str) else several(group))
        )
    )
    if len(names) not in (2, 3):
        raise InputError(
            f"--keep takes two or three different columns, as A,B or A,B,C, not {quoted(group)}."
        )
    return names
