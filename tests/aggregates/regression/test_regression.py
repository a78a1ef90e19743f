import math

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binom

import privmic
from privmic.aggregates.regression import geometry, newton, walk
from privmic.aggregates.regression.baseline import Baseline
from privmic.aggregates.regression.clipping import NoisyScore
from privmic.api.regress import regress
from privmic.curator.backends.partition import Partition
from privmic.curator.queries.regression import ClippedSum, ScoreAndInformation
from privmic.curator.queries.regression_rows import Likelihood, NumberTerm
from privmic.curator.queries.regression_sums import BOUND
from privmic.io.reading import read_table
from privmic.schema.coding import Field

pytestmark = pytest.mark.usefixtures("seeded_noise")

TRUTH = np.array([-3.5, 0.05, 0.6, 0.0])
SCHEMA = {
    "columns": {
        "age": {"type": "float", "range": [0, 1000], "nullable": True},
        "arm": {"type": "category", "values": ["placebo", "drug"]},
        "idle": {"type": "float", "range": [-50, 50]},
        "linear": {"type": "float", "range": [-100, 100]},
        "logistic": {"type": "boolean"},
        "poisson": {"type": "integer", "range": [0, 1000]},
        "cox": {"type": "float", "range": [0, 100]},
        "ended": {"type": "category", "values": ["censored", "died"]},
        "person": {"type": "id"},
    }
}
FAMILIES = ["linear", "logistic", "poisson", "cox"]


def trial(people, seed=0, visits=1):
    """An outcome for each family. A person's visits share their arm and, for `linear`, their own level."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), visits)
    rows, drug = len(person), random.random(people)[person] < 0.4
    age, idle = random.normal(60, 10, rows), random.normal(size=people)[person]
    linear = TRUTH @ [np.ones(rows), age, drug, idle]
    times, ends = np.sqrt(random.exponential(size=rows) / np.exp(linear)), random.uniform(0, 3, rows)
    table = {"person": person, "age": age, "arm": np.where(drug, "drug", "placebo"), "idle": idle}
    table["linear"] = linear + random.normal(size=people)[person] + 0.3 * random.normal(size=rows)
    table |= {"logistic": random.random(rows) < expit(linear), "poisson": random.poisson(np.exp(linear))}
    return pl.DataFrame(
        table | {"cox": np.minimum(times, ends), "ended": np.where(times < ends, "died", "censored")}
    )


def fit(table, family, **options):
    event = "ended" if family == "cox" else None
    asked = {"outcome": family, "predictor": ["age", "arm", "idle"], "event": event, "schema": SCHEMA}
    return regress(table, family=family, **asked | {"epsilon": 1, "id": "person"} | options).polars


def unaided(table, family, weights=1.0):
    """The maximum of the likelihood, or of Cox's partial likelihood, by a general optimiser."""
    table = table.sort("cox", descending=True) if family == "cox" else table
    design = np.column_stack([np.ones(len(table)), table["age"] - 60, table["arm"] == "drug", table["idle"]])
    y = (table["ended"] == "died" if family == "cox" else table[family]).to_numpy()
    losses = {
        "linear": lambda linear: (y - linear) ** 2,
        "logistic": lambda linear: np.logaddexp(0, linear) - y * linear,
        "poisson": lambda linear: np.exp(linear) - y * linear,
        "cox": lambda linear: y * (np.logaddexp.accumulate(linear) - linear),
    }
    best = minimize(lambda at: np.mean(weights * losses[family](design @ at)), np.zeros(4), tol=1e-7).x
    return np.append(best[0] - 60 * best[1], best[1:])[family == "cox" :]


def misses(result, truth):
    return int(((result["estimate_low"] > truth) | (result["estimate_high"] < truth)).sum())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"schema": None}, {"delta": 0}], ids=["schema", "none", "pure"])
def test_with_little_noise_it_is_the_usual_fit(family, options):
    table = trial(3000)
    result, expected = fit(table, family, epsilon=500, **options), unaided(table, family)
    if "schema" in options:  # discovered values are in sorted order
        assert result["term"][-2] == "arm=placebo"
        expected[0] += expected[-2] * (family != "cox")
        expected[-2] *= -1
    else:
        assert result["term"].to_list() == ["intercept", "age", "arm=drug", "idle"][family == "cox" :]
    assert (np.abs(result["estimate"] - expected) < 0.3 * result["standard_error"]).all()


def test_with_little_noise_the_standard_errors_are_the_usual_ones():
    table = trial(3000)
    design = np.column_stack([np.ones(3000), table["age"], table["arm"] == "drug", table["idle"]])
    chances = expit(design @ unaided(table, "logistic"))
    usual = np.linalg.inv(design.T * chances * (1 - chances) @ design).diagonal() ** 0.5
    assert fit(table, "logistic", epsilon=500)["standard_error"].to_numpy() == pytest.approx(usual, rel=0.05)


def too_many_misses(family, runs, visits=1, **options):
    """Of the null effect and the drug's, whose estimates are independent."""
    results = [fit(trial(2000, seed, visits), family, **options)[-2:] for seed in range(runs)]
    assert np.median([each["standard_error"][-1] for each in results]) < 0.25
    return sum(misses(each, TRUTH[-2:]) for each in results) > binom.isf(1e-6, 2 * runs, 0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover(family):
    assert not too_many_misses(family, 20, epsilon=0.8)


def test_intervals_cover_and_are_narrow_without_delta():
    assert not too_many_misses("poisson", 8, epsilon=10, delta=0)


def test_intervals_cover_when_rows_of_a_person_are_alike():
    assert not too_many_misses("linear", 20, visits=12, epsilon=10)


def test_intervals_that_ignore_the_person_are_caught():
    results = [
        fit(trial(2000, seed, 12).with_columns(person=pl.int_range(24000)), "linear", epsilon=10)[-2:]
        for seed in range(20)
    ]
    assert sum(misses(each, TRUTH[-2:]) for each in results) > binom.isf(1e-6, 40, 0.05)


def test_intervals_that_ignore_the_noise_are_caught(monkeypatch):
    conclude = newton.conclude

    def careless(*arguments):
        fitted = conclude(*arguments)
        return type(fitted)(fitted.estimates, fitted.sampling_variances, fitted.sampling_variances)

    monkeypatch.setattr(newton, "conclude", careless)
    assert too_many_misses("linear", 30, epsilon=0.4)


def test_rare_events_are_not_clipped_away():
    table = trial(20_000).with_columns(pl.col("logistic") & (pl.int_range(20_000) % 40 == 0))
    result = fit(table, "logistic")
    assert (np.abs(result["estimate"] - unaided(table, "logistic")) < 2.5 * result["standard_error"]).all()
    assert result["standard_error"][-1] < 0.3


@pytest.mark.parametrize("family", ["linear", "cox"])
def test_rough_rounds_on_a_part_of_many_people_lose_nothing(family):
    table = trial(60_000)
    result = fit(table, family, epsilon=3)
    assert (np.abs(result["estimate"] - unaided(table, family)) < 0.6 * result["standard_error"]).all()


def test_without_delta_most_terms_are_determined():
    errors = np.array([fit(trial(4000, seed), "linear", delta=0)["standard_error"][-1] for seed in range(9)])
    assert np.median(errors) < 0.1


def test_a_cox_row_that_is_clipped_leaves_the_score_unbiased():
    """At the true hazard of 1, with a clip that a third of the rows reach."""
    table = pl.DataFrame({"time": np.random.default_rng(0).exponential(size=20_000), "event": 1.0})
    time = NumberTerm(Field("time", "float"))
    baseline = Baseline(time, np.array([0.0, 50.0]), np.array([50.0]), np.ones((1, 1)))
    likelihood = Likelihood(
        "cox", (), NumberTerm(Field("event", "float")), np.zeros(1), baseline.hazard(np.zeros(0))
    )
    score, information = (ClippedSum(likelihood, each, np.eye(1), False) for each in ("score", "information"))
    rows = Partition(read_table(table, None).columns, None)
    assert abs(ScoreAndInformation(score, information, 1).exact(rows)[0] / BOUND) < 500
    assert score.exact(rows)[0] / BOUND > 2000


@pytest.mark.parametrize("has_room", [True, False])
def test_rare_events_of_low_weight_are_fitted_if_their_information_has_room(has_room, monkeypatch):
    if not has_room:
        monkeypatch.setattr(geometry, "_AT_RISK", 0)
        monkeypatch.setattr(walk, "_SURE_STDS", np.inf)
    random, table = np.random.default_rng(1), trial(25_000)
    died = random.random(25_000) < expit(
        -9 + 0.08 * table["age"].to_numpy() + (table["arm"] == "drug").to_numpy()
    )
    table = table.with_columns(logistic=died, w=random.lognormal(4 - 2.5 * died, 1.6))
    schema = {"columns": SCHEMA["columns"] | {"w": {"type": "weight"}}}
    errors = [fit(table, "logistic", schema=schema)["standard_error"][-1] for _ in range(5)]
    assert (max(errors) < 0.3) == has_room


def test_a_slope_is_steepened_where_a_step_overshot():
    scores = [NoisyScore(np.array([at, 0]), np.array([-3 * at, 0]), np.zeros((2, 2))) for at in (1.0, -2.0)]
    assert walk._steepened(np.eye(2), scores) == pytest.approx(np.diag([3, 1]))


def test_weights_and_conditions_choose_the_population():
    table = trial(6000).with_columns(w=pl.when(pl.col("logistic")).then(300.0).otherwise(1500.0))
    schema = {"columns": SCHEMA["columns"] | {"w": {"type": "weight"}}}
    result, kept = (
        fit(table, "logistic", epsilon=500, schema=schema, where="age>50"),
        table.filter(pl.col("age") > 50),
    )
    expected = unaided(kept, "logistic", kept["w"].to_numpy() / 1000)
    assert (np.abs(result["estimate"] - expected) < 0.3 * result["standard_error"]).all()


def test_a_row_with_a_missing_value_is_left_out():
    table = trial(3000).with_columns(age=pl.when(pl.col("linear") < 1).then("age"))
    result = fit(table, "linear", epsilon=500)
    assert (
        np.abs(result["estimate"] - unaided(table.drop_nulls(), "linear")) < 0.3 * result["standard_error"]
    ).all()


@pytest.mark.parametrize("epsilon", [1, 30, 1000])
@pytest.mark.parametrize(
    ("family", "change", "term"),
    [
        ("logistic", {"logistic": pl.col("age") > 62}, "age"),
        ("logistic", {"logistic": pl.col("logistic") | (pl.col("arm") == "drug")}, "arm=drug"),
        ("poisson", {"poisson": pl.col("poisson") * (pl.col("arm") != "drug")}, "arm=drug"),
        ("cox", {"ended": pl.when(pl.col("arm") == "drug").then(pl.lit("censored")).otherwise("ended")}, "arm=drug"),
        ("linear", {"idle": pl.col("age") / 10}, "idle"),
        ("logistic", {"idle": pl.lit(3.0)}, "idle"),
        ("logistic", {"arm": pl.lit("placebo")}, "arm=drug"),
    ],
    ids=["separated", "one arm", "no counts", "no events", "collinear", "constant", "empty level"],
)  # fmt: skip
def test_what_the_data_leave_open_is_not_determined(family, change, term, epsilon):
    (row,) = fit(trial(4000).with_columns(**change), family, epsilon=epsilon).filter(term=term).rows()
    assert row[2:] == (-math.inf, math.inf, math.inf, 1.0)


def test_other_terms_survive_an_empty_level():
    result = fit(trial(4000).with_columns(arm=pl.lit("placebo")), "logistic", epsilon=3)
    assert result.filter(term="age")["p_value"][0] < 1e-6


def test_too_few_people_get_a_message():
    with pytest.raises(privmic.TooFewPeopleError, match="too few people with a value"):
        fit(trial(60), "logistic")
    with pytest.raises(privmic.TooFewPeopleError, match="who had the event"):
        fit(trial(3000).with_columns(ended=pl.lit("censored")), "cox")


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("probit", {"outcome": "logistic"}, "must be one of"),
        ("cox", {"event": None}, "needs event="),
        ("linear", {"event": "ended"}, "only for"),
        ("linear", {"predictor": []}, "at least one"),
        ("linear", {"predictor": ["linear"]}, "only one of"),
        ("linear", {"predictor": "person"}, "person"),
        ("linear", {"outcome": "ended"}, "needs numbers"),
        ("linear", {"outcome": "ended", "schema": None}, "No cell"),
        ("linear", {"schema": None, "delta": 0}, "No cell of column 'arm'"),
        ("logistic", {"outcome": "poisson"}, "whether something happened"),
        ("poisson", {"outcome": "linear"}, "below 0"),
        ("linear", {"weight": "age"}, "is the weight"),
        ("linear", {"epsilon": None}, "needs epsilon"),
    ],
)
def test_bad_requests_cost_nothing(family, options, message, tmp_path):
    privmic.create_ledger(ledger := tmp_path / "ledger", epsilon=50, delta=1e-6)
    with pytest.raises(privmic.InputError, match=message):
        fit(trial(100), family, ledger=ledger, **options)
    assert not privmic.read_ledger(ledger).spends


def test_a_result_shows_ratios_and_keeps_text_as_text():
    table = trial(3000).rename({"age": "<b>"}).to_pandas()
    result = regress(table, outcome="logistic", predictor="<b>", family="logistic", epsilon=100, id="person")
    assert list(result.table.term) == ["intercept", "<b>"]
    assert "odds ratio" in repr(result)
    assert f"{math.exp(result.table.estimate[1]):.3f}"[:4] in repr(result)
    assert "<b>" not in result._repr_html_()
