"""The exact answers behind discovery, and how many passes over the rows they take."""

import numpy as np
import polars as pl
import pytest

from privmic.api.checked_input import check_input
from privmic.curator.backends.partition import LocalStore, Partition
from privmic.curator.queries.columns import RankCounts
from privmic.curator.queries.keys import KeyCounts
from privmic.domain.stage import histograms_of, survey
from privmic.schema.cells import Cells
from privmic.schema.coding import Field, Intervals, Lattice, Magnitudes, Residues, Steps
from privmic.schema.search import Borders

FIELD, LATTICE = Field("x", "float"), Lattice(0.1, -50, 50)
EDGY = [np.inf, -np.inf, np.nan, 1e308, -0.0, 0.0, 0.05, 0.15, 0.25, -0.05, 5.0, 1.0]


def partition(numbers):
    return Partition({"x": Cells(pl.Series(numbers, nan_to_null=True), np.arange(len(numbers)))}, None)


@pytest.mark.parametrize(
    "coding",
    [
        Intervals(FIELD, LATTICE, np.array([-50.0, 0, 1, 2, 3, 50])),
        Magnitudes(FIELD, np.arange(-3.0, 4), 2.0**64),
        Magnitudes(FIELD, np.array([-np.inf, 0, 1, np.inf, np.inf])),
    ],
)
def test_sorting_counts_as_looking_up_does(coding):
    """Which of the two runs depends on the rows, so they must never differ."""
    rows = partition(np.append(np.random.default_rng(0).normal(size=500).round(2), EDGY))
    looked_up = np.bincount(rows.codes(coding), minlength=coding.size)
    assert rows.counts(coding).tolist() == looked_up.tolist()


@pytest.mark.parametrize("scale", [1e-320, 1e-9, 1, 1e290, 1e307])
@pytest.mark.parametrize("count", [0, 1, 2, 7, 300])
def test_many_numbers_reach_the_borders_that_each_would_alone(scale, count):
    random = np.random.default_rng(count)
    borders = np.sort(np.append(random.normal(size=count).round(2) * scale, [np.inf][: count // 7]))
    near = [np.nextafter(borders, side) for side in (-np.inf, np.inf)]
    numbers = np.concatenate([random.normal(size=5000) * scale, borders, *near, [np.inf, -np.inf, 1e308]])
    for search in (Borders(borders), Borders(borders, has_tails=True)):
        assert (search.reached(numbers) == np.searchsorted(borders, numbers, side="right")).all()


def test_a_long_column_is_counted_in_blocks(monkeypatch):
    monkeypatch.setattr("privmic.curator.backends.partition._BLOCK_ROWS", 100)
    rows, coding = partition(np.append(np.arange(500) / 8, EDGY)), Steps(FIELD, (1.0, 0.1, 0.01, 0.001))
    assert rows.counts(coding).tolist() == np.bincount(rows.codes(coding)).tolist()


def test_rows_are_counted_by_their_rank_within_their_value():
    query = RankCounts.of(Residues(FIELD, LATTICE))
    (ranks,) = RankCounts.finish(
        [query], [query.exact(partition(np.array([1.0] * 5 + [-2.0] * 2 + [3, np.nan])))]
    )
    assert ranks[:5].tolist() == [3, 2, 2, 1, 0]


def test_a_floor_leaves_out_rare_keys():
    query = KeyCounts(FIELD, LATTICE, floor=2)
    counts = query.finish(query.exact(partition(np.array([1.0] * 5 + [2.0] * 2 + [np.nan] * 4))))
    assert counts.rows() == [(10.0, 3)]


def test_a_step_is_the_coarsest_that_fits_to_six_digits():
    cells = Cells.of(pl.Series([3.0, 0.3, 0.07, 1234.5678, 0.12345, 0.0, None]))
    assert Steps(FIELD, (1.0, 0.1, 0.01, 0.001)).encode(cells).tolist() == [0, 1, 2, 2, 3, 4, 4]


@pytest.mark.usefixtures("seeded_noise")
def test_more_columns_take_no_more_passes(monkeypatch):
    passes, ask = [], LocalStore.ask
    monkeypatch.setattr(LocalStore, "ask", lambda *arguments: passes.append(1) or ask(*arguments))
    checked = check_input(pl.DataFrame(np.random.default_rng(0).normal(size=(2000, 40))), 10, {"id": None})
    curator, found = survey(checked.open("test", thresholds=True)[0], checked.columns, False, None)
    assert len(histograms_of(curator, found, checked.unsure)[0]) == 40
    assert len(passes) <= 15
