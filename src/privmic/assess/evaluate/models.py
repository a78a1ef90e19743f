"""What a predictive model loses when it is trained on the release."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from privmic.arrays import Floats
from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.links import closest_columns
from privmic.assess.evaluate.sampling import TablePair
from privmic.assess.records import Records, distinct_people, split_by_person
from privmic.schema.names import quoted

if TYPE_CHECKING:
    from privmic.assess.prediction import PredictionScore

_MAX_COLUMNS = 60
_MIN_KEPT = 0.7
_MIN_SKILL = 0.04  # an AUC of 0.52
_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class ModelTest:
    """Without a hold-out, the test rows are a part of the real table, which the release has seen."""

    target: str
    real: "PredictionScore"
    released: "PredictionScore"
    loss: float
    held_out: bool
    row_limit: int | None  # set if a table had more rows than this
    columns: int
    noise: float  # about the standard error of a difference in skill


def compare_models(pair: TablePair, holdout: Records | None, target: str, strengths: Floats) -> ModelTest:
    from privmic.assess.prediction import check_target, row_limit, score_model  # needs scikit-learn

    names = closest_columns(list(pair.real.variables), strengths, target, _MAX_COLUMNS)
    (real, released), holdout = pair.select(names).both, holdout and holdout.select(names)
    train, test = map(real.take, split_by_person(real.people)) if holdout is None else (real, holdout)
    check_target(test, target)
    with ThreadPoolExecutor(2) as pool:
        on_real, on_release = pool.map(lambda rows: score_model(rows, test, target), (train, released))
    limit = row_limit(real) if max(len(train), len(released), len(test)) > row_limit(real) else None
    # A class's AUC is as uncertain as its people are few, in the test rows and in those that trained the models.
    column = test.having(target).variables[target]
    shares = (
        np.unique(column.values, return_counts=True)[1] / len(column.values) if column.is_category else 0.5
    )
    noise = float(
        np.sqrt(np.mean(1 / np.asarray(shares)) * (1 / distinct_people(test.people) + pair.spread**2) / 6)
    )
    loss = on_release.error - on_real.error
    return ModelTest(target, on_real, on_release, loss, holdout is not None, limit, len(names), noise)


def judge_model(model: ModelTest) -> Finding:
    guess, target = 1.0 if model.real.accuracy is None else 0.5, quoted(model.target)
    real_skill, skill = (1 - score.error / guess for score in (model.real, model.released))
    if real_skill < _MIN_SKILL:
        return reassurance(f"Not even the real table predicts {target}, so the model test says little.")
    kept = min(max(skill / real_skill, 0), 1)
    text = f"A model of {target} keeps {kept:.0%} of its skill when it is trained on the release."
    if kept >= _MIN_KEPT:
        return reassurance(text)
    if real_skill * (1 - kept) < _STANDARD_ERRORS * model.noise:
        return reassurance(f"{text} With so few people, chance may explain the loss.")
    return warning(text, "Use it to try out code, not to choose a model.", harm=0.7 * (1 - kept))
