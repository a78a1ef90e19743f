"""`compare`: what each ε, method and score buys on one table. Not private."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Unpack

import numpy as np

from privmic.api.checked_input import named_ids, schema_of
from privmic.api.frames import Data
from privmic.api.options import SourceOptions, documenting
from privmic.arguments import Several, check_choice, several, whole_number
from privmic.assess.compare.curves import chart
from privmic.assess.compare.measures import MEASURES, CurvePoint, Measure, RunMean, UtilityCurve
from privmic.assess.records import seeded
from privmic.assess.results import NOT_PRIVATE, counted, render_page, result_dict
from privmic.assess.sources import RealTable, read_real
from privmic.errors import InputError, TooFewPeopleError
from privmic.notebook import html_table
from privmic.privacy.budget import Guarantee
from privmic.schema.names import quoted
from privmic.synthesis.methods.job import Progress
from privmic.synthesis.methods.registry import METHODS, SCORES

_EPSILONS = (0.1, 0.3, 1.0, 3.0, 10.0)
_METHODS = ("mic", "privbayes", "rows")
_MAX_EPSILONS = 30
_MAX_REPEATS = 1000


@dataclass(frozen=True, repr=False)
class Comparison:
    """A curve for each method, with an estimate of each measure at each ε. Not private."""

    target: str
    learner: str
    delta: float
    alpha: float | None
    repeats: int
    people: int  # in the part that is released
    held_out_people: int
    curves: list[UtilityCurve]
    references: dict[str, dict[str, RunMean]]  # "real rows" and "shuffled columns"
    refused: dict[str, str]  # why a method would not take the table

    @property
    def measures(self) -> dict[str, Measure]:
        """Those that apply."""
        every = [*self.references.values(), *(point.figures for each in self.curves for point in each.points)]
        return {key: measure for key, measure in MEASURES.items() if any(key in each for each in every)}

    @property
    def summary(self) -> str:
        model = "Boosted trees" if self.learner == "trees" else "Linear models"
        spread = (
            f"the mean of {self.repeats:,} runs ± its standard error" if self.repeats > 1 else "from one run"
        )
        return (
            f"Trial releases of {self.people:,} people were made at δ = {self.delta:g}, with {self.held_out_people:,} "
            f"others held out. {model} trained on each release predict {quoted(self.target)}. "
            f"Each figure is {spread}."
        )

    @property
    def notes(self) -> list[str]:
        """The runs that gave no release, and so no figures."""
        notes = [f"{method} refuses this table: {why}" for method, why in self.refused.items()]
        for curve in self.curves:
            failed = [
                f"{point.too_few_people} of {counted(self.repeats, 'run')} at ε = {point.epsilon:g}"
                for point in curve.points
                if point.too_few_people
            ]
            if failed:
                notes.append(f"{curve.label} had too few people in {', '.join(failed)}.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        return result_dict(self)

    def to_html(self, name: str = "the table") -> str:
        """A self-contained page of curves, which calls the table by the name given."""
        charts = {
            key: chart(self.curves, [each[key].mean for each in self.references.values() if key in each], key)
            for key in (self.measures if self.curves else ())
        }
        return render_page("comparison.html", comparison=self, name=name, charts=charts)

    def table(self, keys: Sequence[str]) -> list[list[str]]:
        """A row for each method at each ε and for each reference, with these measures in words."""
        lines = [(each.label, f"{at.epsilon:g}", at.figures) for each in self.curves for at in each.points]
        lines += [(label, "", figures) for label, figures in self.references.items()]
        return [
            [
                label,
                epsilon,
                *([str(figures.get(key, "")) for key in keys] if figures else ["too few people"]),
            ]
            for label, epsilon, figures in lines
        ]

    def _repr_html_(self) -> str:
        headers = ["Method", "ε", *(each.title for each in self.measures.values())]
        return html_table(
            " ".join([self.summary, *self.notes, NOT_PRIVATE]), headers, self.table([*self.measures])
        )

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(curve.label for curve in self.curves) or 'nothing'}: not private>"


@documenting(SourceOptions)
def compare(
    data: Data[Any],
    *,
    target: str | Sequence[str],
    epsilon: float | Sequence[float] | None = None,
    method: Several = None,
    score: Several = None,
    alpha: float | None = None,
    repeats: int = 3,
    learner: str = "trees",
    weight: str | None = None,
    delta: float | None = None,
    max_rows: int | None = None,
    progress: Progress = lambda doing, done: None,
    **options: Unpack[SourceOptions],
) -> Comparison:
    """Release four fifths of the people again and again, and judge each release on the rest. Not private.

    No release is kept, so no budget is spent. It needs the `reports` extra.

    Args:
        data: A path, or a pandas, Polars or Arrow table.
        target: The column to predict. Of several, each release favours all and the first is predicted.
        epsilon: One or several values of ε: 0.1, 0.3, 1, 3 and 10 if left out.
        method: One or several methods: "mic", "privbayes" and "rows" if left out.
        score: One or several scores to steer the methods that heed one: "mic" if left out.
        alpha: How strongly the scores steer the budget.
        repeats: The number of releases for each figure.
        learner: The model to train on each release: "trees" or "linear".
        weight: The column of survey weights. Releases are judged on the weighted real rows.
        delta: δ of each release.
        max_rows: As for `release`.
        progress: Called with what is being done and the share that is done.
        **options: shared.

    Examples:
        >>> comparison = privmic.compare(
        ...     "examples/clinic.csv", id="patient", target="died", epsilon=3, method="mic", repeats=1
        ... )
        >>> comparison.curves[0].points[0].figures["marginal_error"].mean < 0.3
        True
    """
    from privmic.assess.compare.trial import Trial  # needs scikit-learn

    epsilons, curves = _epsilons(epsilon, delta), _curves(method, score, alpha)
    repeats = whole_number(repeats, "--repeats", _MAX_REPEATS) or 1
    check_choice(learner, ("trees", "linear"), "--learner")
    progress("Reading", 0.0)
    named_ids(options, schema_of(options))  # a release must be told what a person is
    source = read_real(data, options)
    weight = source.weight_column(weight)
    trial, refused = Trial(source, several(target), learner, weight), _refusals(source, curves, weight)
    curves = [curve for curve in curves if curve.method not in refused]
    make = partial(trial.judge, delta=delta, max_rows=max_rows)
    with _without_notices():
        for done, (each, curve) in enumerate(product(epsilons, curves)):
            progress(f"{curve.label} at ε = {each:g}", done / (len(epsilons) * len(curves)))
            steering, runs = None if curve.score in (None, "uniform") else alpha, []
            for _ in range(repeats):
                with suppress(TooFewPeopleError):
                    runs.append(make(epsilon=each, method=curve.method, score=curve.score, alpha=steering))
            curve.points.append(CurvePoint(each, repeats - len(runs), _estimates(runs)))
    random = seeded()
    references = {
        name: _estimates([trial.figures(draw(random)) for _ in range(repeats)])
        for name, draw in (("real rows", trial.resampled), ("shuffled columns", trial.train.shuffled))
    }
    delta = float(Guarantee.parse(epsilons[0], delta).delta)
    people, held_out = trial.people
    return Comparison(
        trial.target, learner, delta, alpha, repeats, people, held_out, curves, references, refused
    )


def _epsilons(given: float | Sequence[float] | None, delta: float | None) -> list[float]:
    asked = _EPSILONS if given is None else np.atleast_1d(np.array(given, dtype=object))
    epsilons = sorted({float(Guarantee.parse(each, delta).epsilon) for each in asked})
    if not 0 < len(epsilons) <= _MAX_EPSILONS:
        raise InputError(f"--epsilon takes from 1 to {_MAX_EPSILONS} values, not {len(epsilons):,}.")
    return epsilons


def _curves(method: Several, score: Several, alpha: float | None) -> list[UtilityCurve]:
    """An empty curve for each method, with each score that steers it."""
    methods, scores = dict.fromkeys(several(method) or _METHODS), dict.fromkeys(several(score) or ["mic"])
    for name in methods:
        check_choice(name, list(METHODS), "--method")
    for name in scores:
        check_choice(name, SCORES, "--score")
    steered = [name for name in METHODS if "alpha" in METHODS[name].options]
    if (several(score) or alpha is not None) and not methods.keys() & steered:
        raise InputError(f"--score and --alpha steer only --method {' and '.join(steered)}: leave them out.")
    return [
        UtilityCurve(
            name if each is None or list(scores) == ["mic"] else f"{name} ({each} score)", name, each, []
        )
        for name in methods
        for each in (scores if name in steered else [None])
    ]


def _refusals(source: RealTable, curves: Sequence[UtilityCurve], weight: str | None) -> dict[str, str]:
    columns, refused = {name: source.column(name) for name in source.records.variables}, {}
    for curve in curves:
        if weight is not None and "model" not in METHODS[curve.method].options:
            refused[curve.method] = f"It cannot weigh rows by {quoted(weight)}."
        try:
            METHODS[curve.method].check(columns)
        except InputError as error:
            refused[curve.method] = str(error)
    return refused


def _estimates(runs: Sequence[dict[str, float]]) -> dict[str, RunMean]:
    return {key: RunMean.of([run[key] for run in runs]) for key in MEASURES if runs and key in runs[0]}


@contextmanager
def _without_notices() -> Iterator[None]:
    """Every release would repeat them, with the row numbers of a part of the table."""
    logger = logging.getLogger("privmic")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
