"""From a formula to a design: keep the complete rows, and centre and scale the terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from scipy.linalg import block_diag

from privmic.aggregates.regression.baseline import find_baseline
from privmic.aggregates.regression.design import (
    Design,
    complete_rows,
    labels_in,
    number_term,
    starting_design,
)
from privmic.aggregates.regression.formula import RegressionFormula
from privmic.aggregates.regression.location import STEP, locate, quantile_cell
from privmic.aggregates.regression.spending import Purse, too_few
from privmic.arrays import Floats
from privmic.curator.curator import Curator
from privmic.curator.grouping import Grouping
from privmic.curator.queries.marginals import Marginal
from privmic.curator.queries.regression import PersonByPerson
from privmic.curator.queries.regression_rows import LevelTerm, NumberTerm, Term
from privmic.curator.transformations import Filter, InGroups
from privmic.curator.weights import MAX_WEIGHT, Weight
from privmic.domain.weights import count_weights
from privmic.schema.coding import OTHER, Field, Labels
from privmic.schema.column import Column
from privmic.schema.conditions import Among
from privmic.schema.names import quoted

# The most that each part may spend.
_CENTRING_SHARE, _BASELINE_SHARE, _WEIGHT_SHARE = 0.25, 0.2, 0.04
_SURE_EVENTS = 7  # times the noise on their count


@dataclass(frozen=True)
class Prepared:
    """`spread` is a guess at one row's second moments. `pseudo_rows` is those of a row at each rare extreme."""

    purse: Purse  # of the complete rows
    rough: Purse  # of enough of them for rough questions
    design: Design
    spread: Floats
    pseudo_rows: Floats
    long_tails: Floats  # of each predictor, from 0 to 1
    growth: float  # from 0 to 1: whether residuals grow along such a tail
    event_size: float  # about the weighted residual of an event, if events are rare


@dataclass(frozen=True)
class _Centred:
    terms: list[Term]
    spread: Floats
    pseudo_rows: Floats
    mean: float  # of the last term, roughly, before centring
    rarest: float  # the share of the people who hold the rarest value, or a number that is not the usual one
    long_tail: float = 0.0


def prepare(curator: Curator, formula: RegressionFormula, columns: Mapping[str, Column]) -> Prepared:
    """A row counts only if none of the formula's cells is missing. A column of type weight weighs the rows."""
    codings = {name: labels_in(name, columns[name]) for name in formula.names if columns[name].labels}
    purse = Purse.counted(curator.transformed(complete_rows(formula, columns)).transformed(PersonByPerson()))
    sample = purse.one_row_each()
    most = _CENTRING_SHARE / len(formula.names)
    counts = {
        name: _count_levels(sample, coding, most, name == formula.binary) for name, coding in codings.items()
    }
    kept = Grouping(tuple(codings.values()), tuple(map(len, counts.values())))
    purse = replace(purse, curator=purse.curator.transformed(InGroups(kept)))

    def centred(name: str) -> _Centred:
        if name in codings:
            return _centred_levels(name, codings[name], counts[name], name == formula.binary)
        return _centred_number(sample, number_term(name, columns[name]), most)

    parts = list(map(centred, formula.predictors))
    outcome = centred(formula.binary or formula.outcome)
    design = starting_design(
        formula.family, [term for part in parts for term in part.terms], outcome.terms[-1], outcome.mean
    )
    design = _weighted(design, sample, {name: columns[name] for name in columns if name not in formula.names})
    event_size = 1 - 1.2 * (min(outcome.mean, 1 - outcome.mean) if formula.binary else outcome.rarest)
    if isinstance(event := design.outcome, LevelTerm):
        happened = sample.curator.transformed(Filter([Among(event.coding, (event.code,))]))
        cases = Purse(happened, counts[event.coding.field.name][event.code])
        event_size *= _relative_weight(design, cases)
        if formula.family == "cox":
            time = number_term(formula.outcome, columns[formula.outcome])
            design = replace(design, baseline=find_baseline(sample, cases, time, event, _BASELINE_SHARE))
    others = np.eye(design.size - len(design.predictors))
    return Prepared(
        purse,
        purse.enough(min(part.rarest for part in (*parts, outcome))),
        design,
        block_diag(*(part.spread for part in parts), others),
        block_diag(*(part.pseudo_rows for part in parts), 0.05 * others),
        np.array([part.long_tail for part in parts for _ in part.terms]),
        outcome.long_tail if formula.family == "linear" else design.is_exponential,
        event_size,
    )


def _count_levels(sample: Purse, coding: Labels, most: float, is_binary: bool) -> Floats:
    """Without a last level `(other)`, unless more people are pooled there than noise explains."""
    shares = [sample.share(35, most / 3)]
    (answer,) = sample.curator.measure(STEP, [Marginal.of(coding)], shares)
    if is_binary and (rarest := answer.counts[:2].min()) < _SURE_EVENTS * answer.std:
        share = replace(sample, people=max(rarest, answer.std)).share(_SURE_EVENTS, most - shares[0])
        (answer,) = sample.curator.measure(STEP, [Marginal.of(coding)], [max(share, shares[0])])
    counts = answer.counts[:-1]
    is_empty = coding.labels[-1] == OTHER and counts[-1] < 4 * answer.std
    return np.maximum(counts[: len(counts) - is_empty], answer.std / 2)


def _centred_levels(name: str, coding: Labels, counts: Floats, is_binary: bool) -> _Centred:
    shares = counts / counts.sum()
    last = len(counts) - 1 - (is_binary and coding.labels[len(counts) - 1] == OTHER)
    if not last:
        raise too_few(f"with a second value of {quoted(name)}", "Leave it out, list its values in a schema")
    extremes = (np.eye(len(shares)) - shares)[:, 1:]
    terms: list[Term] = [LevelTerm(coding, code, float(shares[code])) for code in range(1, last + 1)]
    return _Centred(
        terms,
        extremes.T * shares @ extremes,
        extremes.T @ extremes,
        shares[last],
        shares[: last + 1].min(),
    )


def _centred_number(sample: Purse, term: NumberTerm, most: float) -> _Centred:
    term, ties, long_tail = locate(sample, term, most)
    mean = term.centre + (1 - ties) * (0.2 + ties) * term.scale
    return _Centred(
        [term],
        np.array([[1.05 - ties]]),
        np.array([[ties**2 + 0.05]]),
        mean,
        1 - ties,
        long_tail,
    )


def _weighted(design: Design, sample: Purse, weights: Mapping[str, Column]) -> Design:
    """A weight needs no bound of its own, since it is clipped with the rest of its person."""
    for name, column in weights.items():
        bands = count_weights(sample.curator, name, column, sample.share(120, _WEIGHT_SHARE))
        mean = float(bands.rows @ bands.typical / bands.rows.sum())
        design = replace(design, weight=Weight(name, (column.bounds or (0, MAX_WEIGHT))[1]), mean_weight=mean)
    return design


def _relative_weight(design: Design, cases: Purse) -> float:
    """A high weight among the cases, against the mean. A survey that seeks them out gives them low ones."""
    if design.weight.column is None:
        return 1.0
    doublings, weights = np.arange(-24, 9) / 2, NumberTerm(Field(design.weight.column, "float"))
    edges = np.array([-np.inf, *(design.mean_weight * 2 ** doublings[:-1]), np.inf])
    share = cases.share(40, _WEIGHT_SHARE / 2)
    return float(
        2 ** doublings[quantile_cell(cases, weights, edges, Fraction(3, 4), share, 0.7 * abs(doublings))]
    )
