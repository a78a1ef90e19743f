"""Equal groups get independent noise, so one call on 4,000 of them is 4,000 runs.

At 95% coverage, 4,000 runs cover under 93% with probability 3e-8.
"""

import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import privmic
from privmic.aggregates.stats import quantiles
from privmic.curator.grouping import Grouping
from privmic.curator.queries.group_counts import QuantileWindow
from privmic.curator.weights import UNWEIGHTED
from privmic.privacy.noise import Laplace
from privmic.schema.column import Column

RUNS = 4000
VALUES = np.minimum(np.random.default_rng(0).gamma(4, 50, 200), 1000).astype(np.int64)
TRUTHS = {
    "count": len(VALUES),
    "people": len(VALUES),
    "sum_value": VALUES.sum(),
    "mean_value": VALUES.mean(),
    "variance_value": VALUES.var(),
    "median_value": np.quantile(VALUES, 0.5, method="inverted_cdf"),
}


def run(values=VALUES, groups=RUNS, **options):
    frame = pl.DataFrame(
        {"group": np.repeat(np.arange(groups), len(values)), "value": np.tile(values, groups)}
    )
    ranges = {"group": [0, groups - 1], "value": [0, 1000]}
    schema = {"columns": {name: {"type": "integer", "range": ends} for name, ends in ranges.items()}}
    return privmic.stats(frame, schema=schema, id=None, by="group", **options).table


def judged(table, name, truth):
    """The share covered, and the usual half-width over the error that 95% of runs stay within."""
    estimate, low, high = (table[name + end].to_numpy() for end in ("", "_low", "_high"))
    assert not ((estimate < low) | (high < estimate)).any()
    error = np.quantile(np.abs(estimate - truth), 0.95)
    return np.mean((low <= truth) & (truth <= high)), np.median(high - low) / 2 / max(error, 0.5)


@pytest.mark.parametrize("delta", [0, 1e-9])
@pytest.mark.parametrize(
    "asked",
    [
        {"count": True, "people": True, "sum": "value"},
        {"count": True, "mean": "value"},
        {"count": True, "sum": "value", "mean": "value", "variance": "value"},
    ],
    ids=["direct", "pooled", "joint"],
)
def test_intervals_cover_and_are_tight(asked, delta):
    table = run(epsilon=8, delta=delta, **asked)
    for name in set(TRUTHS) & set(table.columns):
        covered, width = judged(table, name, TRUTHS[name])
        assert covered >= 0.93, name
        assert width <= 1.25 or name in ("count", "people"), name  # whole numbers this small are too coarse


@pytest.mark.parametrize("rows", [3, 40])
def test_intervals_cover_in_groups_that_noise_swamps(rows):
    values = VALUES[:rows]
    table = run(values, epsilon=1, count=True, mean="value", variance="value")
    for name, truth in {"count": rows, "mean_value": values.mean(), "variance_value": values.var()}.items():
        assert judged(table, name, truth)[0] >= 0.93


@pytest.mark.parametrize("delta", [0, 1e-9])
def test_a_histogram(delta):
    table = run(
        np.repeat(np.arange(0, 1001, 10), 100),
        40,
        epsilon=0.3,
        delta=delta,
        histogram="value:10",
        people=True,
    )
    bins = table.filter(pl.col("value_bin").is_not_null())
    covered, width = judged(bins, "count", 100)
    assert len(bins) > RUNS
    assert covered >= 0.93
    assert width <= 1.25


def test_a_median():
    covered, width = judged(
        run(epsilon=2, people=True, median="value"), "median_value", TRUTHS["median_value"]
    )
    assert covered >= 0.93
    assert width <= 1.4


def test_a_quantiles_interval_misses_at_most_its_share_on_the_worst_data():
    """By the pick's exact chances, where many windows barely miss and the others are barely deep enough."""
    scale, windows, rows = 1000, 30, 10**6
    offsets = [
        math.ceil(scale * each) for each in (quantiles.spare_scales(), quantiles._FAVOUR, quantiles._GROWTH)
    ]
    ends, lattice = np.ones((1, windows)), Column(type="integer", range=(0, 9)).lattice
    query = QuantileWindow(
        Grouping((), ()), None, lattice, Fraction(1, 2), UNWEIGHTED, 0 * ends, ends, *offsets
    )

    def chance_of_a_miss(depths):
        counts = np.array([[*[0] * windows, *(rows + depths) // 2, rows]])
        chances = softmax(query.scores(lambda _: [counts], {})[0] / scale)
        return chances[depths < 0].sum()

    worst = max(
        chance_of_a_miss(np.array([*[-2] * 20, depth, depth + rise, depth + 2 * rise, *[rows] * 7]))
        for depth in range(0, 5000, 50)
        for rise in range(0, 2001, 500)
    )
    assert 0.03 < worst <= 0.05


def test_a_mode_is_within_its_margin():
    values = np.repeat(np.arange(6), [40, 34, 28, 22, 16, 10])
    table = run(values * 200, epsilon=0.2, mode="value:200")
    starts = table["mode_value"].str.extract(r"^(\d+)").cast(pl.Int64).to_numpy()
    shortfalls = 6 * starts // 200
    assert np.mean(shortfalls <= table["mode_value_margin"].to_numpy()) >= 0.93
    # The exponential mechanism on counts, which one person can only raise: odds of exp(ε) a row.
    odds = np.exp(-0.2 * 6 * np.arange(6))
    assert np.mean(shortfalls == 0) == pytest.approx(odds[0] / odds.sum(), abs=0.04)


def test_intervals_that_are_too_narrow_or_too_wide_are_caught(monkeypatch):
    tail_bound = Laplace.tail_bound
    monkeypatch.setattr(Laplace, "tail_bound", lambda noise, chance: 0.7 * tail_bound(noise, chance))
    assert judged(run(epsilon=8, mean="value"), "mean_value", VALUES.mean())[0] < 0.93
    monkeypatch.setattr(Laplace, "tail_bound", lambda noise, chance: 1.6 * tail_bound(noise, chance))
    assert judged(run(epsilon=8, mean="value"), "mean_value", VALUES.mean())[1] > 1.25


@pytest.mark.parametrize("delta", [0, 1e-9])
def test_a_plan_gives_the_margins_of_the_call(delta):
    shared = {"epsilon": 2, "delta": delta}
    for statistic, asked, name, values in (
        ("count", True, "count", VALUES),
        ("sum", "value", "sum_value", VALUES),
        ("mean", "value", "mean_value", np.full(3000, 980)),
    ):
        table = run(values, 5, people=True, **shared, **{statistic: asked})
        plan = privmic.plan(statistic, people=len(values), range=(0, 1000), together=2, **shared)
        assert (table[f"{name}_high"] - table[f"{name}_low"]).mean() / 2 == pytest.approx(
            plan.error, rel=0.06
        )
