"""Each fault that a user would meet is named, and another sample of the same people raises no warning."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import linregress, spearmanr
from sklearn.linear_model import LogisticRegression

import privmic


def patients(rows, seed, slope=0.6, effect=0.0):
    rng = np.random.default_rng(seed)
    age, code, treated = rng.integers(1, 90, rows), rng.integers(30, size=rows), rng.random(rows) < 0.4
    room, fee = rng.lognormal(6, 0.7, rows).round(2), rng.lognormal(4, 0.7, rows).round(2)
    admitted = rng.integers(19_000, 19_100, rows)
    return pl.DataFrame(
        {
            "age": age,
            "married": (age > 18) & (rng.random(rows) < 0.7),
            "pressure": (130 + slope * (age - 45) + rng.normal(0, 6, rows)).round(),
            "code": [f"D{each}" for each in code],
            "chapter": [f"C{each % 5}" for each in code],
            "dose": rng.choice([5, 10, 20, 50], rows),
            "room": room,
            "fee": fee,
            "total": (room + fee).round(2),
            "admitted": pl.Series(admitted).cast(pl.Date),
            "left": pl.Series(admitted + rng.geometric(0.1, rows)).cast(pl.Date),
            "treated": treated,
            "died": rng.random(rows) < expit((age - 45) / 30 + effect * treated - 0.5),
        }
    )


@pytest.fixture(scope="module")
def real():
    return patients(4000, 0)


@pytest.fixture(scope="module")
def fresh():
    return patients(4000, 1)


def warnings(result):
    return [each.text for each in result.findings if each.topic == "worth" and each.level != "good"]


def in_a_tenth(name, value):
    return pl.when(pl.int_range(pl.len()) % 10 == 0).then(value).otherwise(name).alias(name)


def test_other_samples_get_no_warning_and_slightly_faulty_ones_do():
    """A dozen checks that each err once in 10,000 give 3 false alarms in 14 with a chance under 1e-6."""

    def is_warned_of(seed, fault):
        rows = [(300, 300), (1500, 400), (400, 1500)][seed % 3]
        release = patients(rows[1], 100 + seed).with_columns(fault)
        return bool(warnings(privmic.evaluate(patients(rows[0], seed), release)))

    assert sum(is_warned_of(seed, []) for seed in range(14)) <= 2
    assert all(is_warned_of(seed, in_a_tenth("total", 1.0)) for seed in range(3))


def test_another_sample_is_not_blamed_for_its_regressions(real, fresh):
    result = privmic.evaluate(real, fresh, target=["died", "pressure"])
    assert not warnings(result)
    assert [each.family for each in result.worth.regressions] == ["logistic", "linear"]
    assert [each.target for each in result.worth.models] == ["died", "pressure"]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (in_a_tenth("married", True), "married is never true"),
        (in_a_tenth("chapter", pl.lit("C0")), "chapter is never C0"),
        (in_a_tenth("total", pl.col("total") + 30), "total = room + fee"),
        (in_a_tenth("left", pl.col("admitted").dt.offset_by("-1d")), "admitted is never after left"),
        (in_a_tenth("dose", 15), "dose takes only 4 values"),
        (in_a_tenth("age", None), "age is never missing"),
    ],
)
def test_a_broken_rule_is_named(real, fresh, change, rule):
    result = privmic.evaluate(real, fresh.with_columns(change))
    found = result.worth.impossible
    assert rule in found.rules[0].text
    assert 0.01 < found.share < 0.11
    assert any(rule in text for text in warnings(result))


def test_one_row_that_breaks_a_declared_rule_is_reported(real, fresh):
    columns = {name: {"type": "float"} for name in ("room", "fee")} | {
        "total": {"type": "float", "sum_of": ["room", "fee"]},
        "admitted": {"type": "date"},
        "left": {"type": "date", "not_before": "admitted"},
        "code": {"type": "category"},
        "age": {"type": "integer"},
        "married": {"type": "boolean"},
        "chapter": {"type": "category", "determined_by": ["code"]},
    }
    schema = {"columns": columns, "rules": [{"if": "age<16", "then": "married=false"}]}
    release = fresh.clone()
    release[3, "age"], release[3, "married"] = 9, True
    release[0, "total"], release[1, "left"] = (
        release[0, "total"] + 0.5,
        release["admitted"].min().replace(year=2000),
    )
    release[2, "chapter"] = "C1" if release[2, "chapter"] == "C0" else "C0"
    assert not warnings(privmic.evaluate(real, fresh, schema=schema))
    result = privmic.evaluate(real, release, schema=schema)
    assert {each.text: each.rows for each in result.worth.impossible.rules if each.declared} == {
        "total = room + fee": 1,
        "left is never before admitted": 1,
        "if age<16 then married=false": 1,
        "chapter is determined by code": 1,
    }
    assert "the schema declares" in result.verdict.text


@pytest.mark.parametrize(
    ("change", "tail"),
    [
        (pl.col("fee").clip(None, 250), ("fee", "cut", "above")),
        (pl.col("fee").clip(None, 250).shift(1, fill_value=5000), ("fee", "cut", "above")),
        (pl.col("fee") - 50 * (pl.col("fee") < 12), ("fee", "invented", "below")),
    ],
)
def test_a_cut_or_invented_tail_is_named(real, fresh, change, tail):
    result = privmic.evaluate(real.select("fee"), fresh.select(change))
    assert [(each.column, each.change, each.side) for each in result.worth.tails] == [tail]
    assert "A tail of 'fee'" in result.verdict.text


@pytest.mark.parametrize(
    ("slopes", "change"), [((0.6, -0.6), "reversed"), ((0.6, 0), "weakened"), ((0, 0.6), "invented")]
)
def test_a_link_that_changes_sets_the_verdict(slopes, change):
    real, release = (
        patients(3000, seed, slope).select("age", "pressure", "fee") for seed, slope in enumerate(slopes)
    )
    result = privmic.evaluate(real, release)
    link = result.worth.links[0]
    assert (link.first, link.second, link.change) == ("age", "pressure", change)
    assert link.real == pytest.approx(spearmanr(real["age"], real["pressure"]).statistic, abs=0.01)
    assert result.verdict.level == "caution"
    assert any("'age' and 'pressure'" in text for text in warnings(result))


@pytest.mark.parametrize(
    "shape", [lambda x: x**2, lambda x: np.where(x > 0, "a", "b"), lambda x: np.where(x > 0, 1, np.nan)]
)
def test_a_link_of_another_shape_is_seen_to_reverse(shape):
    x = np.random.default_rng(0).normal(size=(2, 1000))
    y = shape(x[1])
    opposite = np.empty_like(y)
    opposite[np.argsort(y)] = np.sort(y)[::-1]
    result = privmic.evaluate(
        pl.DataFrame({"x": x[0], "y": shape(x[0])}), pl.DataFrame({"x": x[1], "y": opposite})
    )
    assert result.worth.links[0].change == "reversed"


@pytest.mark.parametrize(
    ("effects", "change"), [((0, 0.7), "invented"), ((0.7, 0), "lost"), ((0.4, -0.4), "reversed")]
)
def test_an_effect_that_changes_is_named(effects, change):
    tables = (
        patients(4000, seed + 5, effect=each).select("age", "treated", "died")
        for seed, each in enumerate(effects)
    )
    result = privmic.evaluate(*tables, target="died")
    assert {each.term: each.change for each in result.worth.regressions[0].effects} == {
        "treated=true": change,
        "age": None,
    }
    assert "'treated=true'" in result.verdict.text


def test_the_regressions_are_the_usual_ones(real, fresh):
    (slope,) = (
        privmic.evaluate(real.select("age", "pressure"), fresh, target="pressure")
        .worth.regressions[0]
        .effects
    )
    line = linregress(real["age"], real["pressure"])
    assert (slope.real.estimate, slope.real.standard_error) == pytest.approx(
        (line.slope, line.stderr), rel=1e-3
    )
    effects = (
        privmic.evaluate(real.select("treated", "age", "died"), fresh, target="died")
        .worth.regressions[0]
        .effects
    )
    fit = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-9).fit(
        fresh["treated", "age"], fresh["died"]
    )
    assert [each.released.estimate for each in effects] == pytest.approx(fit.coef_[0], rel=1e-3)


def followed(rows, seed, effect=0.0):
    random = np.random.default_rng(seed)
    age, chemo = random.normal(60, 10, rows).round(), random.random(rows) < 0.3
    times = random.exponential(1000 / np.exp(0.04 * (age - 60) + effect * chemo))
    ends, start = random.uniform(0, 3000, rows), random.integers(10_000, 12_000, rows)
    days = np.ceil(np.minimum(times, ends)).astype(np.int64)
    table = pl.DataFrame({"age": age, "chemo": chemo, "days": days, "died": times < ends})
    return table.with_columns(start=pl.Series(start).cast(pl.Date), end=pl.Series(start + days).cast(pl.Date))


@pytest.mark.parametrize(
    "asked", [{"outcome": "days"}, {"outcome": "end-start", "predictor": ["age", "chemo"]}]
)
def test_a_false_finding_of_a_cox_model_sets_the_verdict(asked):
    columns = ["age", "chemo", "died", *asked["outcome"].split("-")]
    real, fresh, false = (
        followed(3000, seed, effect)[columns] for seed, effect in ((0, 0), (1, 0), (2, 0.45))
    )
    assert not warnings(privmic.evaluate(real, fresh, event="died", **asked))
    result = privmic.evaluate(real, false, event="died", **asked)
    assert "Cox regression" in result.verdict.text
    assert "'chemo=true' is significant only in the release" in result.verdict.text
    chemo, age = result.worth.regressions[0].effects
    assert (age.real.estimate, chemo.released.estimate) == pytest.approx((0.04, 0.45), rel=0.25)
    assert "log hazards" in result.to_html()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"event": "died"}, "needs outcome="),
        ({"outcome": "days", "family": "cox"}, "needs event="),
        ({"outcome": "days", "event": "age"}, "whether something happened"),
        ({"outcome": "chemo", "event": "died"}, "needs numbers"),
        ({"outcome": "days", "predictor": "days"}, "only one of"),
        ({"outcome": "end-begin"}, "no such column"),
    ],
)
def test_a_regression_that_cannot_be_meant_is_refused(asked, message):
    with pytest.raises(privmic.InputError, match=message):
        privmic.evaluate(followed(200, 0), followed(200, 1), **asked)


def test_a_rare_outcome_that_vanishes_is_named(real, fresh):
    result = privmic.evaluate(real.select("age", rare=pl.col("fee") > 250), fresh.select("age", rare=False))
    assert "'rare' is 'true'" in " ".join(warnings(result))


def test_a_weighted_release_is_compared_with_the_weighted_table(real, fresh):
    survey = real.with_columns(w=pl.when("treated").then(10.0).otherwise(50.0))
    weighted = fresh.filter(~pl.col("treated") | (pl.int_range(pl.len()) % 5 == 0))
    assert not warnings(privmic.evaluate(survey, weighted, weight="w"))
    assert "'treated'" in privmic.evaluate(survey, fresh, weight="w").verdict.text
    assert "'treated'" in privmic.evaluate(survey, weighted).verdict.text


def test_a_release_larger_than_its_table_is_blamed_for_what_only_it_finds():
    real, large = (patients(rows, 3, effect=0.3).select("age", "treated", "died") for rows in (200, 8000))
    receipt = {"format": 1, "total_epsilon": 1, "total_delta": 0, "method": "mic", "target": "died"}
    assert not warnings(privmic.evaluate(real, large, target="died"))
    assert (
        "standard errors are 8"
        in warnings(privmic.evaluate(real, large, receipt=receipt | {"unit": {"id": None}}))[0]
    )


def test_heavy_common_rows_are_not_taken_for_copies(real, fresh):
    def survey(table):
        return table.select(
            "age", "treated", fee=pl.col("fee") * pl.col("married"), w=1 + 9 * (1 - pl.col("married"))
        )

    release = survey(fresh).filter((pl.col("w") > 1) | (pl.int_range(pl.len()) % 10 == 0)).drop("w")
    assert privmic.evaluate(survey(real), release).verdict.level == "stop"
    assert privmic.evaluate(survey(real), release, weight="w").verdict.level != "stop"
