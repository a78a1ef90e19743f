"""What a release is worth: how well it stands in for the real table."""

import logging
from dataclasses import dataclass
from math import comb
from statistics import fmean

from privmic.aggregates.regression.formula import RegressionFormula
from privmic.arrays import Floats
from privmic.assess.evaluate.declared import declared_rules
from privmic.assess.evaluate.distributions import ColumnFit, bin_tables, fit_columns, judge_columns
from privmic.assess.evaluate.findings import Finding, warning
from privmic.assess.evaluate.groups import SubgroupErrors, group_errors, judge_groups
from privmic.assess.evaluate.histories import HistoryFit, judge_histories
from privmic.assess.evaluate.inputs import EvaluatedTables
from privmic.assess.evaluate.links import Link, compare_links, judge_links
from privmic.assess.evaluate.models import ModelTest, compare_models, judge_model
from privmic.assess.evaluate.regression import RegressionTest, compare_regressions, judge_regression
from privmic.assess.evaluate.regressors import AskedRegression, usual_family
from privmic.assess.evaluate.relationships import Relationships, compare_relationships, judge_relationships
from privmic.assess.evaluate.rules import ImpossibleRows, find_impossible_rows, judge_rules
from privmic.assess.evaluate.sampling import TablePair
from privmic.assess.evaluate.tails import Tail, find_tails, judge_tails
from privmic.assess.marginals import BinnedColumns, affordable_groups, marginal_error
from privmic.errors import InputError
from privmic.schema.names import quoted

_IMPRECISE = 0.05
_TINY_SHARE = 0.1  # of the real table's rows


@dataclass(frozen=True)
class MarginalDistance:
    """The mean distance over `groups` of the `possible` groups of `width` columns."""

    width: int
    groups: int
    possible: int
    error: float
    chance: float


@dataclass(frozen=True)
class Utility:
    marginals: list[MarginalDistance]
    model: ModelTest | None  # the first of `models`
    models: list[ModelTest]
    regressions: list[RegressionTest]
    impossible: ImpossibleRows
    tails: list[Tail]
    links: list[Link]
    histories: HistoryFit | None
    groups: SubgroupErrors
    relationships: Relationships | None
    columns: list[ColumnFit]  # the least faithful first


def measure_utility(
    tables: EvaluatedTables,
    targets: list[str],
    needs_models: bool,
    histories: HistoryFit | None,
    asked: AskedRegression | None,
) -> Utility:
    pair = tables.weighted
    bins, (links, strengths) = bin_tables(pair), compare_links(pair)
    columns, models = fit_columns(pair, bins), _models(tables, targets, strengths, needs_models)
    # A rule is one that every real row keeps, however little it weighs.
    every_row = TablePair(*tables.pair.both, pair.sizes)
    return Utility(
        marginals=_marginals(columns, *bins),
        model=next(iter(models), None),
        models=models,
        regressions=_regressions(pair, targets, asked),
        impossible=find_impossible_rows(every_row, strengths, declared_rules(tables)),
        tails=find_tails(pair),
        links=links,
        histories=histories,
        groups=group_errors(pair, *bins),
        relationships=compare_relationships(pair, strengths, next(iter(targets), None)),
        columns=columns,
    )


def _regressions(pair: TablePair, targets: list[str], asked: AskedRegression | None) -> list[RegressionTest]:
    formulas = [RegressionFormula(usual_family(pair.real.variables[name]), name, ()) for name in targets]
    tests = [test for formula in formulas if (test := compare_regressions(pair, formula, False))]
    if asked is None:
        return tests
    if (test := compare_regressions(asked.pair, asked.formula, True)) is None:
        raise InputError(
            f"The regression of {quoted(asked.formula.outcome)} cannot be fitted to both tables: each needs an "
            "outcome and a predictor that vary, and enough events."
        )
    return [test, *tests]


def _marginals(
    columns: list[ColumnFit], real: BinnedColumns, released: BinnedColumns, resampled: BinnedColumns
) -> list[MarginalDistance]:
    count, most = len(columns), affordable_groups(real, released)
    errors = fmean(each.error for each in columns), fmean(each.chance for each in columns)
    marginals = [MarginalDistance(1, count, count, *errors)]
    for width in range(2, min(count, 3) + 1):
        errors = marginal_error(real, released, width), marginal_error(real, resampled, width)
        marginals.append(MarginalDistance(width, min(comb(count, width), most), comb(count, width), *errors))
    return marginals


def _models(tables: EvaluatedTables, targets: list[str], strengths: Floats, needed: bool) -> list[ModelTest]:
    """If only the receipt names the targets, the evaluation goes ahead without a model that cannot be trained."""
    holdout, models = tables.holdout and tables.holdout.weighted(tables.holdout_weights), []
    for target in targets:
        try:
            models.append(compare_models(tables.weighted, holdout, target, strengths))
        except InputError as error:
            if needed:
                raise
            logging.getLogger("privmic").warning(f"No model was trained. {error}")
    return models


def judge_utility(worth: Utility, pair: TablePair, has_receipt: bool) -> list[Finding]:
    """The most harmful first."""
    is_tiny = len(pair.released) < _TINY_SHARE * len(pair.real) and worth.marginals[0].chance > _IMPRECISE
    findings = [
        *(judge_regression(test, has_receipt) for test in worth.regressions),
        *map(judge_model, worth.models),
        *(judge_histories(worth.histories) if worth.histories else []),
        judge_rules(worth.impossible),
        judge_links(worth.links),
        judge_relationships(worth.relationships),
        judge_columns(worth.columns),
        judge_tails(worth.tails) if any(each.kind != "category" for each in worth.columns) else None,
        judge_groups(worth.groups),
        warning("The release has too few rows for its counts to be precise.", harm=0.1) if is_tiny else None,
    ]
    return sorted(filter(None, findings), key=lambda finding: -finding.harm)
