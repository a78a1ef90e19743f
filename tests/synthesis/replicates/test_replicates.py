from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from replay import assert_replays, exercises
from wards import SCHEMA, neighbours, wards

import privmic
from privmic.aggregates.regression.exact import combined
from privmic.aggregates.regression.inference import Fit
from privmic.api import regress_model
from privmic.api.regress import regress
from privmic.curator.queries.regression_trends import Products, ProductSums
from privmic.curator.truncation import ContributionBounds
from privmic.synthesis.model.conditionals import Conditional
from privmic.synthesis.model.conditions import Conditioning
from privmic.synthesis.replicates import doubts, trends
from privmic.synthesis.replicates.drawing import sample_replicates

NAMES = "abcdefghij"
NUMBER = {"type": "float", "range": [-5, 5], "step": 0.1}
LINEAR = {"family": "linear", "outcome": "a", "predictor": list(NAMES[1:])}


@pytest.fixture(scope="module")
def tangled(seeded_module):
    """Every pair is weakly dependent, so a release measures few of the dependences that there are."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(3000, 10)) @ (np.eye(10) + 0.045 * random.normal(size=(10, 10)))
    schema = {"columns": dict.fromkeys(NAMES, NUMBER)}
    table = pl.DataFrame(numbers, schema=list(NAMES))
    return numbers, privmic.release(table, epsilon=1, id=None, schema=schema).model


def held(numbers, model):
    """The share of the real slopes, in three regressions, that lie in their intervals."""
    inside = []
    for place in range(3):
        others = [name for name in NAMES if name != NAMES[place]]
        result = regress(model, family="linear", outcome=NAMES[place], predictor=others).polars[1:]
        design = np.column_stack([np.delete(numbers, place, axis=1), np.ones(len(numbers))])
        real = np.linalg.lstsq(design, numbers[:, place])[0][:-1]
        inside += list((result["estimate_low"] <= real) & (result["estimate_high"] >= real))
        assert result["standard_error"].median() < 0.12
    return np.mean(inside)


def test_intervals_hold_the_real_estimates_and_would_not_without_the_doubt(tangled, monkeypatch):
    monkeypatch.setattr(regress_model, "_REPLICATES", 12)
    share = held(*tangled)
    assert share > 0.75
    monkeypatch.setattr(doubts, "_MAX_DOUBT", 1e-4)
    monkeypatch.setattr(doubts, "_FLOOR", 0)
    assert held(*tangled) < share - 0.1


@pytest.mark.parametrize("counted", [3000, 2000])
def test_trends_find_a_dependence_that_the_model_lacks(counted, tangled, seeded_noise, monkeypatch, tmp_path):
    """The model is made independent, and goes through its file."""
    monkeypatch.setattr(regress_model, "_REPLICATES", 12)
    monkeypatch.setattr(doubts, "_FLOOR", 0.3)
    monkeypatch.setattr(trends, "_MAX_ROWS", counted)
    numbers, _ = tangled
    table = pl.DataFrame({"a": numbers[:, 0], "b": numbers[:, 1] + 0.2 * numbers[:, 0]})
    model = privmic.release(table, epsilon=1, id=None, schema={"columns": dict.fromkeys("ab", NUMBER)}).model
    structure = model.structure
    bare = tuple(Conditional(each.position, each.counts, ()) for each in structure.evidence.variables)
    evidence = replace(structure.evidence, measurements=(), is_chain=True)
    replace(model, structure=replace(structure, conditionals=bare, evidence=evidence)).save(
        tmp_path / "model.json"
    )
    slope = regress(tmp_path / "model.json", family="linear", outcome="b", predictor="a").polars["estimate"][
        1
    ]
    assert slope == pytest.approx(np.polyfit(table["a"], table["b"], 1)[0], abs=0.12)
    assert slope > 0.15


def test_a_row_adds_no_more_to_the_trends_than_is_charged_for():
    random = np.random.default_rng(0)
    scores = tuple(
        random.integers(-128, 129, (6, width)) // random.integers(1, 9, (6, 1)) for width in (1, 3, 0, 2)
    )
    products, levels = Products(scores, 2000), random.integers(6, size=(4, 300))
    alone = np.array([products.summed(levels[:, [row]]) for row in range(300)])
    assert np.array_equal(alone.sum(axis=0), products.summed(levels))
    bound = ProductSums((), products).sensitivity(ContributionBounds.of(1)).l2_squared
    assert 0.9 * bound < (alone**2).sum(axis=1).max() <= bound


@exercises(ProductSums)
def test_trends_replay():
    def call(table):
        model = privmic.release(table, epsilon=20, id="patient", schema=SCHEMA).model
        return model.structure.evidence.trends.sums.tobytes()

    table = wards(600, max_visits=3)
    assert_replays(call, table, neighbours(table))


def test_a_pair_that_was_measured_is_less_in_doubt(tangled):
    evidence = tangled[1].structure.evidence
    measured = {tuple(sorted(each.positions)) for each in evidence.measurements if len(each.views) == 2}
    least = {pair: doubt.stds.min() for pair, doubt in doubts.pair_doubts(evidence).items()}
    known, unknown = ([least[pair] for pair in pairs] for pairs in (measured, least.keys() - measured))
    assert max(known) < np.median(unknown)
    assert np.median(known) < 0.7 * np.median(unknown)


@pytest.mark.parametrize("method", ["mic", "privbayes"])
def test_replicates_keep_the_rules_and_differ(method, seeded_noise):
    schema = SCHEMA | {"rules": [{"if": "ward=A", "then": "insured=true"}]}
    table = wards(2000).with_columns(pl.col("insured") | (pl.col("ward") == "A"))
    structure = privmic.release(table, epsilon=1, id="patient", schema=schema, method=method).model.structure
    rows = pl.concat(sample_replicates(structure, 3, 500, Conditioning(), np.random.default_rng(0)))
    assert rows["replicate"].to_list() == [1] * 500 + [2] * 500 + [3] * 500
    assert (rows["left"] >= rows["admitted"]).all()
    assert rows.filter(ward="A")["insured"].all()
    assert rows.group_by("replicate").agg(pl.col("age").mean())["age"].n_unique() == 3


@pytest.mark.parametrize(
    "formula",
    [
        {"family": "logistic", "outcome": "died"},
        {"family": "poisson", "outcome": "age"},
        {"family": "cox", "outcome": "age", "event": "died"},
    ],
)
def test_every_family_finds_no_effect_where_there_is_none(formula, seeded_noise, monkeypatch):
    monkeypatch.setattr(regress_model, "_REPLICATES", 8)
    model = privmic.release(wards(2000), epsilon=2, id="patient", schema=SCHEMA).model
    result = regress(model, **formula, predictor=["insured", "dose"], where="ward!=C").polars
    assert result["term"][-2:].to_list() == ["insured=true", "dose"]
    assert result["p_value"][-2:].min() > 0.01
    assert result["standard_error"].is_finite().all()


def test_rubins_rules():
    fits = [Fit(np.array([estimate]), np.array([2.0]), np.array([2.0])) for estimate in (1.0, 2.0, 6.0)]
    between = 4 / 3 * 7
    assert np.ravel(combined(fits)) == pytest.approx([3, 2 + between, 2 * (1 + 2 / between) ** 2])


def test_a_model_without_measurements_says_why_not(tangled):
    path = Path(__file__).parents[2] / "formats/format_1/discovered.model.json"
    old = privmic.load_model(path)
    numbers = [name for name, column in old.structure.columns.items() if column.type in ("integer", "float")]
    with pytest.raises(privmic.InputError, match="format 1"):
        regress(path, family="linear", outcome=numbers[0], predictor=numbers[1])
    linked = replace(tangled[1], structure=replace(tangled[1].structure, evidence=None, linkage=True))
    with pytest.raises(privmic.InputError, match="linked release"):
        regress(linked, **LINEAR)


def test_a_model_takes_no_epsilon(tangled):
    with pytest.raises(privmic.InputError, match="leave out epsilon"):
        regress(tangled[1], **LINEAR, epsilon=1)
