"""A regression's terms, centred and scaled, and the way back to the columns' own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privmic.aggregates.regression.baseline import Baseline
from privmic.aggregates.regression.formula import RegressionFormula
from privmic.arrays import Floats
from privmic.curator.grouping import Grouping
from privmic.curator.queries.regression_rows import LevelTerm, Likelihood, NumberTerm, Term
from privmic.curator.transformations import InGroups
from privmic.curator.weights import UNWEIGHTED, Weight
from privmic.schema.coding import Field, Labels, Magnitudes
from privmic.schema.column import Column

INTERCEPT = "intercept"


def number_term(name: str, column: Column) -> NumberTerm:
    term = NumberTerm(Field(name, column.type or "float"))
    return replace(term, bounds=column.bounds or term.bounds)


def labels_in(name: str, column: Column) -> Labels:
    return Labels(Field(name, column.type or "category"), column.labels or ())


def complete_rows(formula: RegressionFormula, columns: Mapping[str, Column]) -> InGroups:
    """Those in which none of the formula's cells is missing."""
    whole_line = np.array([-np.inf, np.inf])
    codings = tuple(
        labels_in(name, column) if column.labels else Magnitudes(number_term(name, column).field, whole_line)
        for name in formula.names
        for column in [columns[name]]
    )
    return InGroups(Grouping(codings, tuple(coding.missing for coding in codings)))


def term_name(term: Term) -> str:
    if isinstance(term, LevelTerm):
        return f"{term.coding.field.name}={term.coding.labels[term.code]}"
    return term.field.name


@dataclass(frozen=True)
class Design:
    """Its coefficients are in the order of a `Likelihood`'s."""

    family: str
    predictors: Sequence[Term]
    outcome: Term
    intercept: float  # to start from
    baseline: Baseline | None = None
    weight: Weight = UNWEIGHTED
    mean_weight: float = 1.0

    @property
    def size(self) -> int:
        return len(self.predictors) + (1 if self.baseline is None else self.baseline.trends.shape[1])

    @property
    def is_exponential(self) -> bool:
        return self.family in ("poisson", "cox")

    @property
    def start(self) -> Floats:
        return np.asarray(self.intercept * np.eye(self.size)[len(self.predictors)])

    @property
    def names(self) -> list[str]:
        return [INTERCEPT] * (self.baseline is None) + list(map(term_name, self.predictors))

    def at(self, coefficients: Floats) -> Likelihood:
        hazard = self.baseline.hazard(coefficients[len(self.predictors) + 1 :]) if self.baseline else None
        return Likelihood(
            self.family,
            tuple(self.predictors),
            self.outcome,
            coefficients,
            hazard,
            self.weight,
            self.mean_weight,
        )

    def in_own_units(self) -> tuple[Floats, Floats]:
        """The matrix [name, coefficient] and the offsets that give the named terms' estimates."""
        count = len(self.predictors)
        matrix = np.eye(count, self.size) / np.array([[term.scale] for term in self.predictors])
        if self.baseline is not None:
            return matrix, np.zeros(count)
        intercept = np.eye(self.size)[count] - [term.centre for term in self.predictors] @ matrix
        return np.vstack([intercept, matrix]) * self.outcome.scale, np.eye(count + 1)[0] * self.outcome.centre


def starting_design(family: str, predictors: Sequence[Term], outcome: Term, mean: float) -> Design:
    """`outcome` comes centred, which only a linear model wants. The fit starts from its `mean`."""
    if family == "linear":
        return Design(family, predictors, outcome, 0.0)
    if isinstance(outcome, NumberTerm):
        outcome = NumberTerm(outcome.field, (0.0, outcome.bounds[1]))
    level = {"logistic": mean / max(1 - mean, 1e-9), "poisson": mean, "cox": 1.0}[family]
    return Design(family, predictors, replace(outcome, centre=0.0), float(np.log(max(level, 1e-9))))
