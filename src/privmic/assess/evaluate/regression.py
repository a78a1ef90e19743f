"""One regression, as a researcher would fit it to each table."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import chdtrc, ndtr

from privmic.aggregates.regression.exact import design_for, maximise
from privmic.aggregates.regression.formula import BOOLEAN, RegressionFormula
from privmic.arrays import Floats, Integers
from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.regressors import regressors, response
from privmic.assess.evaluate.sampling import FALSE_ALARM, TablePair, critical
from privmic.assess.records import distinct_people
from privmic.curator.backends.partition import Partition
from privmic.errors import InputError
from privmic.schema.cells import Cells
from privmic.schema.column import Column
from privmic.schema.names import listed, quoted

EffectChange = Literal["reversed", "invented", "lost", "resized", "flipped"]

_SIGNIFICANT = 0.05
_OVERCONFIDENT = 0.7
_MAX_ROWS = 100_000
_COLLINEAR = 0.01
_CHANGES: dict[EffectChange, str] = {
    "reversed": "significant with the wrong sign",
    "invented": "significant only in the release",
    "lost": "significant only in the real table",
    "resized": "off by a factor of two or more",
}


@dataclass(frozen=True)
class Coefficient:
    """In the column's own units, on the link scale."""

    estimate: float
    standard_error: float
    p_value: float


@dataclass(frozen=True)
class Effect:
    """`change` is "flipped" if the sign changes but the effect is significant in neither table."""

    term: str
    real: Coefficient
    released: Coefficient
    change: EffectChange | None


@dataclass(frozen=True)
class RegressionTest:
    """`beyond_chance` says that the two fits differ by more than those to two samples would."""

    target: str
    outcome: str
    family: str
    effects: list[Effect]
    beyond_chance: bool
    event: str | None = None
    is_asked: bool = False

    @property
    def title(self) -> str:
        return (
            f"{self.family if self.family in ('linear', 'logistic') else self.family.capitalize()} regression"
        )


def compare_regressions(pair: TablePair, formula: RegressionFormula, is_asked: bool) -> RegressionTest | None:
    """On the rows that have all the formula's columns. None if nothing can be fitted."""
    for name in formula.names:
        pair = pair.resampled(*(table.having(name) for table in pair.both))
    pair, names = pair.at_most(_MAX_ROWS), formula.names[len(formula.predictors) :]
    if not all(table.variables[name].varies for table in pair.both for name in names):
        return None
    responses = [response(pair.real.variables[name], is_asked) for name in names]
    answers = [[each.of(table[each.column]) for each in responses] for table in pair.both]
    if not (terms := regressors(pair, formula, [each[-1] for each in answers])):
        return None
    designs = [np.array([each.of(table[each.column]) for each in terms]) for table in pair.both]
    collinear = {
        at for lines in designs for at in dependent_columns(np.atleast_2d(np.cov(lines)), _COLLINEAR)
    }
    if not (kept := [at for at in range(len(terms)) if at not in collinear]):
        return None
    try:
        fits = [
            _fit(formula.family, lines[kept], ys, table.people)
            for lines, ys, table in zip(designs, answers, pair.both, strict=True)
        ]
    except InputError:  # too few events
        return None
    effects, beyond_chance = _compared([terms[at].name for at in kept], pair, *fits)
    event = responses[-1].name if formula.event else None
    return RegressionTest(
        formula.outcome, responses[0].name, formula.family, effects, beyond_chance, event, is_asked
    )


@dataclass(frozen=True)
class _Slopes:
    estimates: Floats
    errors: Floats  # as a package would print them
    covariance: Floats  # a cautious one, to compare them by

    def coefficient(self, at: int) -> Coefficient:
        slope, error = float(self.estimates[at]), float(self.errors[at])
        return Coefficient(slope, error, float(2 * ndtr(-abs(slope) / error)))


def _compared(
    names: list[str], pair: TablePair, real: _Slopes, released: _Slopes
) -> tuple[list[Effect], bool]:
    """The effects, and whether the fits differ beyond chance."""
    both = real.covariance + released.covariance
    errors = np.sqrt(pair.variances(real.covariance.diagonal(), released.covariance.diagonal()))
    gaps, correlations = (released.estimates - real.estimates) / errors, both / np.outer(errors, errors)
    np.fill_diagonal(correlations, 1)
    differs, effects = np.abs(gaps) > critical(len(names)), []
    for at, name in enumerate(names):
        fits = real.coefficient(at), released.coefficient(at)
        effects.append(Effect(name, *fits, _change(*fits, differs[at])))
    all_differ = chdtrc(len(names), gaps @ np.linalg.lstsq(correlations, gaps)[0]) < FALSE_ALARM
    return effects, bool(all_differ or differs.any())


def dependent_columns(covariance: Floats, tolerance: float) -> dict[int, Floats]:
    """Those that earlier columns explain but for this share of their variance, with their slopes on them."""
    left, mixes, found = covariance.copy(), np.eye(len(covariance)), {}
    for at in range(len(left)):
        if left[at, at] <= tolerance * covariance[at, at]:
            found[at] = np.where(np.arange(len(left)) < at, -mixes[at], 0)
        else:
            slopes = left[at + 1 :, at, None] / left[at, at]
            left[at + 1 :] -= slopes * left[at]
            mixes[at + 1 :] -= slopes * mixes[at]
    return found


def _fit(family: str, lines: Floats, answers: list[Floats], people: Integers) -> _Slopes:
    """`answers` are the outcome and any event."""
    count, index = len(lines), np.arange(len(people), dtype=np.uint32)
    names = list(map(str, range(count + len(answers))))
    formula = RegressionFormula(family, names[count], tuple(names[:count]), *names[count + 1 :])
    columns = {name: BOOLEAN if name == formula.binary else Column(type="float") for name in names}
    series = dict(zip(names, map(pl.Series, (*lines, *answers)), strict=True))
    cells = {name: Cells(each, index) for name, each in series.items()}
    if formula.binary:
        cells[formula.binary] = Cells(pl.Series([False, True]), (answers[-1] > 0).astype(np.uint8))
    design = design_for(formula, columns, rows := Partition(cells, None))
    best, units = maximise(design, rows), design.in_own_units()[0][-count:]
    leverages = sum(np.einsum("ij,ij->i", layer @ best.inverse, layer) for layer in best.roots)
    weights = 1 / (1 - np.minimum(leverages, 0.99))
    by_person = csr_array((weights, (people, index))) @ best.scores @ best.inverse @ units.T
    robust, usual = by_person.T @ by_person, (units @ best.inverse @ units.T).diagonal() * best.dispersion
    usual = usual * (len(people) / max(len(people) - design.size, 1) if family == "linear" else 1)
    least = 1e-12 * units.diagonal() ** 2
    printed = usual if distinct_people(people) == len(people) else robust.diagonal()
    cautious = robust + np.diag(np.maximum(usual - robust.diagonal(), 0) + least)
    return _Slopes(units @ best.coefficients, np.sqrt(printed + least), cautious)


def _change(real: Coefficient, released: Coefficient, differs: bool) -> EffectChange | None:
    was, stays = real.p_value < _SIGNIFICANT, released.p_value < _SIGNIFICANT
    if was != stays:
        return "lost" if was else "invented"
    if (real.estimate < 0) != (released.estimate < 0):
        return "reversed" if was else "flipped"
    return "resized" if was and differs and not 0.5 < released.estimate / real.estimate < 2 else None


def judge_regression(test: RegressionTest, has_receipt: bool) -> Finding:
    """A larger sample may find more than the real table does, but a release made from that table cannot.

    Nor is chance an excuse for a release that changes a conclusion of the very model that its user will fit.
    """
    subject = f"In a {test.title} of {quoted(test.outcome)}"
    terms = {change: [each.term for each in test.effects if each.change == change] for change in _CHANGES}
    changes = [
        (f"effects of {listed(names)} are " if names[1:] else f"effect of {quoted(names[0])} is ")
        + _CHANGES[change]
        for change, names in terms.items()
        if names
    ]
    if not changes:
        return reassurance(f"{subject}, no effect changes its significance, or its sign while significant.")
    sentences = [f"{subject}, the {changes[0]}.", *(f"The {change}." for change in changes[1:])]
    narrowing = np.median([each.released.standard_error / each.real.standard_error for each in test.effects])
    if has_receipt and terms["invented"] and narrowing < _OVERCONFIDENT:
        sentences.append(f"Its standard errors are {1 - narrowing:.0%} smaller than the real table supports.")
    elif not (test.beyond_chance or (has_receipt and test.is_asked)):
        return reassurance(" ".join([*sentences, "Another sample of real people could differ as much."]))
    harm = 1 if terms["reversed"] or terms["invented"] else 0.5
    return warning(*sentences, "Do not take p-values from the release.", harm=harm)
