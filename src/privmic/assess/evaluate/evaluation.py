"""`evaluate`: what a release is worth and what it risks. Not private."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from privmic.api.frames import Data
from privmic.api.options import SourceOptions, documenting
from privmic.api.released import Release
from privmic.arguments import Several, several
from privmic.assess.evaluate.disclosure import MIN_PEOPLE, DisclosureRisk, measure_disclosure
from privmic.assess.evaluate.findings import Finding, verdict
from privmic.assess.evaluate.histories import HistoryFit, compare_histories, whole_people
from privmic.assess.evaluate.inputs import EvaluatedTables, read_tables
from privmic.assess.evaluate.receipts import ReceiptClaim, accuracy_limit, load_claim
from privmic.assess.evaluate.regressors import asked_regression
from privmic.assess.evaluate.risk_findings import risk_findings
from privmic.assess.evaluate.utility import Utility, judge_utility, measure_utility
from privmic.assess.records import distinct_people
from privmic.assess.results import NOT_PRIVATE, render_page, result_dict
from privmic.assess.sources import RealTable, read_real, weights_of
from privmic.errors import InputError
from privmic.io.reading import ReadOptions, read_header
from privmic.notebook import html_table


@dataclass(frozen=True)
class Scope:
    real_rows: int
    people: int
    id: str | None
    released_rows: int
    held_out_rows: int
    left_out: list[str]  # free text, or absent from the release, or empty there
    weight: str | None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What a release is worth and what it risks. Not private.

    Attributes:
        verdict: The worst finding, in a sentence. Its `level` is "good", "caution" or, for a leak, "stop".
        findings: A sentence for each check.
        scope: The rows and columns that were compared.
        claim: What the receipt promises, if there is one.
        accuracy_limit: The best that the claim lets any membership attack do.
        exposure: Copies, near copies and membership, by single rows.
        history_exposure: The same by whole histories, for a linked release.
        worth: Every figure on how well the release stands in for the real table.
    """

    verdict: Finding
    findings: list[Finding]
    scope: Scope
    claim: ReceiptClaim | None
    accuracy_limit: float | None
    exposure: DisclosureRisk
    history_exposure: DisclosureRisk | None
    worth: Utility

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        return result_dict(self) | {"claim": self.claim and self.claim.model_dump()}

    def to_html(self, real: str = "the real table", release: str = "The release") -> str:
        """A self-contained page, which calls the tables by the names given."""
        return render_page("evaluation.html", evaluation=self, real=real, release=release, fewest=MIN_PEOPLE)

    def __repr__(self) -> str:
        return f"<Evaluation, not private: {self.verdict.text}>"

    def _repr_html_(self) -> str:
        rows = [(each.mark, each.topic, each.text) for each in self.findings]
        return html_table(f"{self.verdict.text} {NOT_PRIVATE}", ["", "On", "Finding"], rows)


@documenting(SourceOptions)
def evaluate(
    real: Data[Any],
    release: Release[Any] | Data[Any],
    *,
    test: Data[Any] | None = None,
    target: Several = None,
    outcome: str | None = None,
    predictor: Several = None,
    family: str | None = None,
    event: str | None = None,
    order: str | None = None,
    weight: str | None = None,
    receipt: str | Path | Mapping[str, Any] | None = None,
    **options: Unpack[SourceOptions],
) -> Evaluation:
    """Compare a release with the table that it was made from. The result is not private.

    The receipt supplies `id`, `target`, `order` and `weight` where they are left out. Of the options on how a
    file is saved, only `missing` applies to the release.

    Args:
        real: The table that was released: a path, or a pandas, Polars or Arrow table.
        release: A `Release`, or the path or frame of a release from any tool. If it has the id column, it is
            judged as whole histories too.
        test: Real people who were kept out of the release's input, for the membership test and the model.
        target: The columns to predict and to regress on the others.
        outcome: That of a regression of your own, named as for `regress`, to fit to both tables.
        predictor: Its predictors. By default, as many of the other columns as the rows support.
        family: "linear", "logistic", "poisson" or "cox". By default "cox" given an event, or else by the outcome.
        event: For "cox", the column that says whether the time ended in an event.
        order: The column that puts a person's rows in order, in a linked release.
        weight: The column of survey weights. The release is compared with the weighted real table.
        receipt: A receipt or its path. By default that of the `Release`, or the one beside its file.
        **options: shared.

    Examples:
        >>> made = privmic.release("examples/clinic.csv", id="patient", target="died", epsilon=1)
        >>> evaluation = privmic.evaluate("examples/clinic.csv", made, test="examples/clinic_test.csv")
        >>> evaluation.worth.regressions[0].family, round(evaluation.accuracy_limit, 2)
        ('logistic', 0.73)
    """
    if isinstance(release, Release):
        release, receipt = release.table, receipt or release.receipt
    claim = load_claim(receipt, release)
    source = _read_real(real, options, claim)
    if weight is None and claim and claim.weight in source.table.columns:
        weight = claim.weight
    tables = read_tables(source, release, test, source.weight_column(weight))
    targets = list(dict.fromkeys(tables.compared(name, "--target") for name in several(target)))
    if claim and not targets:
        targets = [
            name for name in claim.targets or several(claim.target) if name in tables.pair.real.variables
        ]
    asked = asked_regression(tables, family, outcome, predictor, event)
    histories = _histories(tables, order, claim)
    with ThreadPoolExecutor(1) as beside:
        measuring = beside.submit(_exposures, tables, histories)
        worth, exposures = (
            measure_utility(tables, targets, bool(target), histories, asked),
            measuring.result(),
        )
    limit = None
    # A promise about rows, or about another unit, does not bound an attack on these people.
    if claim and (not source.id_columns or set(source.id_columns) == set(several(claim.unit.id))):
        limit = accuracy_limit(claim.total_epsilon, claim.total_delta)
    findings = risk_findings(exposures, claim, limit, tables.repeated_identifiers())
    findings += judge_utility(worth, tables.pair, has_receipt=claim is not None)
    return Evaluation(
        verdict(findings),
        findings,
        _scope(tables),
        claim,
        limit,
        exposures["row"],
        exposures.get("history"),
        worth,
    )


def _read_real(real: object, options: SourceOptions, claim: ReceiptClaim | None) -> RealTable:
    ids = several(claim.unit.id) if claim and "id" not in options else ()
    if ids and set(ids) <= set(read_header(real, ReadOptions.of(options))):
        options["id"] = ids
    return read_real(real, options)


def _histories(tables: EvaluatedTables, order: str | None, claim: ReceiptClaim | None) -> HistoryFit | None:
    if order is not None:
        if not tables.names_people:
            raise InputError("--order is for a linked release: both tables need the column that --id names.")
        order = tables.compared(order, "--order")
    elif claim and claim.order in tables.pair.real.variables:
        order = claim.order
    if not tables.names_people or all(
        distinct_people(table.people) == len(table) for table in tables.pair.both
    ):
        return None
    return compare_histories(tables.pair, order)


def _exposures(tables: EvaluatedTables, histories: HistoryFit | None) -> dict[str, DisclosureRisk]:
    weights = tables.holdout_weights if tables.holdout else weights_of(tables.source.table, tables.weight)
    exposures = {"row": measure_disclosure(*tables.pair.both, tables.holdout, weights)}
    if histories:
        real, released = (whole_people(table, histories.constant) for table in tables.pair.both)
        outsiders = tables.holdout and whole_people(tables.holdout, histories.constant)
        exposures["history"] = measure_disclosure(real, released, outsiders)
    return exposures


def _scope(tables: EvaluatedTables) -> Scope:
    source, (real, released) = tables.source, tables.pair.both
    left_out = [name for name in source.records.variables if name not in (*real.variables, tables.weight)]
    people, held_out_rows = distinct_people(real.people), len(tables.holdout or ())
    return Scope(len(real), people, source.id_column, len(released), held_out_rows, left_out, tables.weight)
