"""A bound on a person's rows, or a survey's weights, must not bias the release."""

import numpy as np
import polars as pl
import pytest

import privmic
from privmic.domain import histograms

pytestmark = pytest.mark.usefixtures("seeded_noise")

COLUMNS = {
    "sick": {"type": "boolean"},
    "age": {"type": "integer", "range": [0, 99]},
    "ward": {"type": "category", "values": ["a", "b", "c"]},
}


def people(count=20_000):
    random = np.random.default_rng(0)
    sick = random.random(count) < 0.1
    age, ward = random.integers(20, 60, count) + 30 * sick, random.choice(["a", "b", "c"], count)
    return pl.DataFrame({"patient": range(count), "sick": sick, "age": age, "ward": ward})


def visits():
    """The sick are a tenth of the people, and 47% of the rows."""
    table = people()
    return table[np.repeat(np.arange(table.height), np.where(table["sick"], 8, 1))]


def released(table, **options):
    return privmic.release(table, epsilon=0.5, **{"schema": {"columns": COLUMNS}, "id": "patient"} | options)


@pytest.mark.parametrize(("method", "tolerance"), [("mic", 0.06), ("privbayes", 0.07), ("contingency", 0.13)])
def test_people_with_many_rows_keep_their_weight(method, tolerance):
    """The noise on every cell of a contingency table blurs how the weight goes with the rest."""
    table = visits()
    result = released(table, method=method)
    assert result.receipt["unit"]["max_rows"] < 8
    assert result.table.columns == list(COLUMNS)
    assert result.table["sick"].mean() == pytest.approx(table["sick"].mean(), abs=tolerance)
    assert result.table.height == pytest.approx(table.height, rel=0.12)


def test_max_rows_still_cuts():
    table = released(visits(), max_rows=1).table
    assert table["sick"].mean() == pytest.approx(0.1, abs=0.02)
    assert table.height == pytest.approx(20_000, rel=0.03)


def test_a_saved_model_restores_the_weight_too(tmp_path):
    released(visits()).model.save(tmp_path / "model.json")
    model = privmic.load_model(tmp_path / "model.json")
    assert model.sample(5000)["sick"].mean() == pytest.approx(0.47, abs=0.06)
    assert model.sample(5000, where={"ward": "a"})["sick"].mean() == pytest.approx(0.47, abs=0.06)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_a_weighted_release_describes_the_population(scale):
    """Each of the sick stands for twenty times as many, and some weights are zero or missing."""
    table = people().with_columns(weight=scale * pl.when("sick").then(20).when(pl.col("ward") != "c").then(1))
    table = table.with_columns(pl.when(pl.col("age") != 25).then("weight").otherwise(0).alias("weight"))
    result = released(table, weight="weight", schema=None)
    population = table["weight"].sum()
    assert result.table.columns == list(COLUMNS)
    assert result.table["sick"].mean() == pytest.approx(
        table.filter("sick")["weight"].sum() / population, abs=0.06
    )
    assert result.receipt["population"] == pytest.approx(population, rel=0.1)
    assert result.table.height == pytest.approx(table.height, rel=0.05)


def test_a_linked_release_weighs_whole_people():
    """The sick have eight rows, and each stands for five times as many people."""
    table = visits().with_columns(weight=pl.when("sick").then(500).otherwise(100))
    result = privmic.release(table, epsilon=1, id="patient", linked=True, weight="weight")
    persons = result.table.group_by("patient").agg(pl.col("sick").first(), pl.len())
    assert result.table.columns == ["patient", *COLUMNS]
    assert persons["sick"].mean() == pytest.approx(0.5 / 1.4, abs=0.03)
    assert persons.filter("sick")["len"].median() == 8
    assert (persons.height, result.receipt["population"]) == pytest.approx((20_000, 2_800_000), rel=0.06)


def test_noise_that_passes_for_a_missing_multiplicity_does_no_harm(monkeypatch):
    from_density = histograms._from_density

    def with_missing(column, density, *rest):
        found = from_density(column, density, *rest)
        found.counts[-1] += 200 * (density.coding.field.name == "(multiplicity)")
        return found

    monkeypatch.setattr(histograms, "_from_density", with_missing)
    table = people(5000).with_columns(weight=pl.when("sick").then(8).otherwise(1))
    schema = {"columns": COLUMNS | {"weight": {"type": "weight", "range": [0, 8]}}}
    made = privmic.release(table, epsilon=3, id=None, schema=schema)
    assert made.table["sick"].mean() == pytest.approx(0.8 / 1.7, abs=0.06)
