"""Regressions without noise, on rows that a model drew, and the rule that combines those of replicates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privmic.aggregates.regression.baseline import Baseline, pieces_of
from privmic.aggregates.regression.design import Design, labels_in, number_term, starting_design
from privmic.aggregates.regression.formula import RegressionFormula
from privmic.aggregates.regression.inference import Fit, in_own_units, prior_precisions
from privmic.aggregates.regression.matrices import power
from privmic.arrays import Floats
from privmic.curator.backends.partition import Partition
from privmic.curator.queries.regression_rows import LevelTerm, NumberTerm, Term
from privmic.errors import InputError
from privmic.schema.coding import OTHER
from privmic.schema.column import Column
from privmic.schema.names import quoted

_MAX_STEPS, _PIECES, _TRENDS = 40, 30, 3
_MIN_EVENTS = 10


def design_for(formula: RegressionFormula, columns: Mapping[str, Column], rows: Partition) -> Design:
    """From complete rows."""

    def terms(name: str) -> list[Term]:
        found = _terms(name, columns[name], rows, name == formula.binary)
        if not found or (name in (formula.outcome, formula.event) and not found[-1].values(rows).any()):
            raise InputError(
                f"In this model {quoted(name)} has one value only, so a regression cannot use it."
            )
        return found

    outcome = terms(formula.binary or formula.outcome)[-1]
    predictors = [term for name in formula.predictors for term in terms(name)]
    design = starting_design(formula.family, predictors, outcome, outcome.centre)
    if formula.family != "cox":
        return design
    time, event = number_term(formula.outcome, columns[formula.outcome]), design.outcome
    assert isinstance(event, LevelTerm)
    times = time.values(rows)[event.values(rows) > 0]
    ends = np.unique(np.quantile(times, np.linspace(0, 1, _PIECES + 1)[1:], method="higher"))
    if len(times) < _MIN_EVENTS or len(ends) < 2:
        raise InputError("This model has too few events, or too few times, for --family cox.")
    edges = np.append(times.min() - 1e-3 * (ends[-1] - ends[0]), ends)
    counts = pieces_of(time, event, edges).exact(rows)[:-1].astype(np.float64)
    return replace(design, baseline=Baseline.of(time, edges, counts, _TRENDS))


def _terms(name: str, column: Column, rows: Partition, is_binary: bool) -> list[Term]:
    if column.labels is None:
        values = (term := number_term(name, column)).values(rows)
        return [NumberTerm(term.field, term.bounds, float(values.mean()), float(values.std()) or 1.0)]
    coding = labels_in(name, column)
    shares = np.bincount(rows.codes(coding), minlength=coding.size) / rows.height
    kept = [
        code for code, label in enumerate(column.labels) if label != OTHER or (shares[code] and not is_binary)
    ]
    return [LevelTerm(coding, code, float(shares[code])) for code in kept[1:]]


@dataclass(frozen=True)
class Optimum:
    coefficients: Floats
    scores: Floats  # [row, coefficient]
    roots: Floats  # of the information, [layer, row, coefficient]
    inverse: Floats  # of the information
    dispersion: float


def maximise(design: Design, rows: Partition) -> Optimum:
    """By Newton's method."""
    coefficients, prior = design.start, np.diag(prior_precisions(design))
    for _ in range(_MAX_STEPS):
        likelihood = design.at(coefficients)
        scores, roots = likelihood.scores(rows).sum(axis=0), likelihood.information_roots(rows)
        dispersion = float(np.mean(scores[:, -1] ** 2)) if design.family == "linear" else 1.0
        inverse = power(sum(layer.T @ layer for layer in roots) + dispersion * prior, -1)
        step = inverse @ (scores.sum(axis=0) - dispersion * prior @ (coefficients - design.start))
        coefficients = coefficients + step / (1 if design.family == "linear" else max(np.abs(step).max(), 1))
        if np.abs(step).max() < 1e-4:
            break
    return Optimum(coefficients, scores, roots, inverse, dispersion)


def fit_exactly(design: Design, rows: Partition) -> Fit:
    """With the sandwich estimate of the covariance where that is the larger."""
    best = maximise(design, rows)
    pulls = best.scores @ best.inverse
    covariances = best.dispersion * best.inverse, pulls.T @ pulls
    fits = [in_own_units(design, best.coefficients, each, each) for each in covariances]
    return replace(fits[0], variances=np.maximum(fits[0].variances, fits[1].variances))


def combined(fits: Sequence[Fit], scale: float = 1.0) -> tuple[Floats, Floats, Floats]:
    """Rubin's rules: the estimates, their variances and their degrees of freedom.

    Each fit's own variances count `scale` times, if the replicates were not as long as the table.
    """
    estimates, count = np.array([fit.estimates for fit in fits]), len(fits)
    within = scale * np.mean([fit.variances for fit in fits], axis=0)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1) + 1e-300
    with np.errstate(over="ignore"):
        return estimates.mean(axis=0), within + between, (count - 1) * (1 + within / between) ** 2
