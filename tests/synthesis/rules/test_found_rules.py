"""Rules that nobody declared are found, listed and kept, and a real group is not taken for one."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from replay import assert_replays, exercises

import privmic
from privmic.curator.queries.rules import FewestExceptions, RegionCounts
from privmic.synthesis.rules import preparation

pytestmark = pytest.mark.usefixtures("seeded_noise")


def patients(rows=20_000, young_married=0, seed=0):
    random = np.random.default_rng(seed)
    age, died, code = random.integers(0, 90, rows), random.random(rows) < 0.08, random.integers(0, 24, rows)
    married = (age >= 16) & (random.random(rows) < 0.6)
    married[np.flatnonzero(age < 16)[:young_married]] = True
    return pl.DataFrame(
        {
            "age": age,
            "married": married,
            "job": pl.Series(np.where(age < 14, np.nan, random.integers(0, 9, rows)), nan_to_null=True),
            "died": died,
            "readmitted": ~died & (random.random(rows) < 0.45),
            "code": [f"D{each}" for each in code],
            "chapter": [f"C{each % 5}" for each in code],
        }
    )


def bills(rows=8000):
    random = np.random.default_rng(2)
    price, nights = random.lognormal(4, 0.5, rows).round(2), random.integers(1, 9, rows)
    fee, came = (
        random.lognormal(3, 0.6, rows).round(2),
        np.datetime64("2021-01-01") + random.integers(0, 900, rows),
    )
    room = (price * nights).round(2)
    cells = {"price": price, "nights": nights, "room": room, "fee": fee, "total": (room + fee).round(2)}
    return pl.DataFrame(cells | {"came": came, "billed": came + random.geometric(0.25, rows)})


def test_exclusions_thresholds_and_determined_columns():
    result = privmic.release(patients(), id=None, epsilon=2)
    table, rules = result.table, result.receipt["rules"]
    assert table.filter(died=True, readmitted=True).is_empty()
    assert table.filter(married=True)["age"].min() == 16
    assert (table["job"].is_null() == (table["age"] < 14)).all()
    known = table.filter(pl.col("code") != "(other)")
    assert (known["code"].str.slice(1).cast(int) % 5 == known["chapter"].str.slice(1).cast(int)).all()
    assert {"chapter is determined by code", "if age<14 then job="} <= set(rules)


def test_formulas_and_a_date_that_follows_another():
    result = privmic.release(bills(), id=None, epsilon=3)
    table = result.table
    assert {"total = room + fee", "billed is never before came"} <= set(result.receipt["rules"])
    assert np.allclose(table["total"], table["room"] + table["fee"])
    assert np.allclose(table["room"], table["price"] * table["nights"], rtol=0.01)
    assert 2 <= (table["billed"] - table["came"]).dt.total_days().median() <= 4


@pytest.mark.parametrize("seed", range(4))
def test_a_small_real_group_is_not_erased(seed):
    """200 of 20,000 rows, where the counts that test a rule have noise of about 13."""
    table = privmic.release(patients(young_married=200, seed=seed), id=None, epsilon=2).table
    assert 90 < table.filter(pl.col("married"), pl.col("age") < 16).height < 400


def test_a_formula_with_real_exceptions_is_no_rule():
    frame = bills().with_columns(total=pl.col("total") - 5 * (pl.int_range(pl.len()) < 240))
    assert "total = room + fee" not in privmic.release(frame, id=None, epsilon=3).receipt["rules"]


def test_independent_columns_have_no_rules():
    """Every order between them is broken by 300 rows or more, which is well above the noise."""
    random = np.random.default_rng(3)
    frame = pl.DataFrame({f"x{size}": random.integers(0, size, 10_000) for size in (3, 4, 5, 8, 29, 30)})
    assert privmic.release(frame, id=None, epsilon=1).receipt["rules"] == []


def test_places_stay_in_their_towns():
    random = np.random.default_rng(4)
    towns = random.uniform(0, 10, (6, 2))
    points = (towns[random.integers(0, 6, 20_000)] + random.normal(0, 0.05, (20_000, 2))).round(4)
    table = privmic.release(pl.DataFrame(points, ["lat", "lon"]), id=None, epsilon=2).table.to_numpy()
    assert (np.linalg.norm(table[:, None] - towns, axis=2).min(axis=1) > 0.5).mean() < 0.04


@pytest.mark.parametrize("frame", [patients(), bills()], ids=["patients", "bills"])
def test_a_discovered_schema_holds_rules_that_the_table_keeps(frame, tmp_path, caplog):
    (tmp_path / "found.toml").write_text(
        privmic.schema_text(privmic.discover_schema(frame, id=None, epsilon=4))
    )
    schema = privmic.load_schema(tmp_path / "found.toml")
    if "age" in schema.columns:
        assert schema.columns["chapter"].determined_by == ("code",)
        assert "if age<14 then job=" in map(str, schema.rules)
    else:
        assert (schema.columns["total"].sum_of, schema.columns["billed"].not_before) == (
            ("room", "fee"),
            "came",
        )
    privmic.release(frame, schema=schema, id=None, epsilon=1)
    broken = [
        int(message.split()[0].replace(",", "")) for message in caplog.messages if "the rule" in message
    ]
    assert max(broken, default=0) < 80


@pytest.mark.parametrize("options", [{}, {"delta": 0}], ids=str)
@exercises(RegionCounts, FewestExceptions)
def test_finding_rules_replays(options):
    table = (
        patients(3000)
        .hstack(bills(3000).select("room", "fee", "total"))
        .with_columns(who=pl.int_range(pl.len()) // 2)
    )
    found = privmic.discover_schema(table, id="who", epsilon=1000).columns
    columns = {
        name: each.model_dump(include={"type", "range", "values", "nullable", "step"})
        for name, each in found.items()
    }
    odd = {
        "who": -1,
        "age": 3,
        "married": True,
        "job": 2.0,
        "died": True,
        "readmitted": True,
        "code": "D0",
        "chapter": "C1",
    }
    people = [
        [odd | {"room": 1e308, "fee": 1e308, "total": -np.inf}],
        [odd | {"room": 5.0, "fee": 9.0, "total": 1.0}] * 3000,
        [{"who": -1}],
    ]

    def call(frame):
        result = privmic.release(frame, schema={"columns": columns}, epsilon=30, max_rows=2, **options)
        return result.table.write_csv(), result.model.text()

    assert_replays(
        call, table, [pl.concat([table, pl.DataFrame(rows, schema=table.schema)]) for rows in people]
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_order_cuts_off_the_heaviest_cases(seed):
    random = np.random.default_rng(seed)
    visits = random.negative_binomial(0.15, 0.22, 20_000)
    frame = pl.DataFrame(
        {"visits": visits, "drugs": 1 + random.negative_binomial(4, 0.2, 20_000) + visits // 2}
    )
    assert (frame["visits"] > frame["drugs"]).sum() > 10
    assert not [
        rule for rule in privmic.release(frame, id=None, epsilon=0.5).receipt["rules"] if " is " in rule
    ]


def test_a_rule_names_the_few_categories_that_it_rules_out():
    random = np.random.default_rng(0)
    doctor, ward = random.integers(0, 12, (2, 60_000))
    ward = np.where((doctor == 0) & (ward == 0), random.integers(1, 12, 60_000), ward)
    names = np.array([*(f"number {each}" for each in range(11)), None])
    frame = pl.DataFrame({"doctor": names[doctor].tolist(), "ward": names[ward].tolist()})
    (rule,) = privmic.release(frame, id=None, epsilon=0.5).receipt["rules"]
    assert rule.count("number") == rule.count("number 0") == 2


def test_a_rare_key_that_its_histogram_lost_breaks_no_mapping(monkeypatch):
    def without_the_rare_key(curator, histograms, rows):
        grade = histograms["grade"]
        return histograms | {
            "grade": replace(grade, counts=np.where(np.arange(len(grade.counts)) == 0, 0, grade.counts))
        }

    monkeypatch.setattr(preparation, "recounted", without_the_rare_key)
    grade = np.random.default_rng(0).choice(8, 20_000, p=[0.02, *[0.14] * 7])
    frame = pl.DataFrame({"grade": grade, "name": np.array(list("abcdefgh"))[grade]})
    schema = {
        "grade": {"type": "integer", "range": [0, 7]},
        "name": {"type": "category", "values": list("abcdefgh")},
    }
    result = privmic.release(frame, id=None, epsilon=1, schema={"columns": schema})
    assert result.receipt["rules"] == ["name is determined by grade"]


def test_an_order_between_two_times_that_are_often_equal():
    random = np.random.default_rng(0)
    death = random.integers(30, 5000, 3000)
    relapse = np.where(random.random(3000) < 0.5, death, death * random.random(3000)).astype(int)
    others = {f"x{each}": random.integers(0, 4, 3000) for each in range(8)}
    frame = pl.DataFrame({"relapse": relapse, "death": death} | others)
    table = privmic.release(frame, id=None, epsilon=1.5).table
    assert (table["relapse"] <= table["death"]).all()
