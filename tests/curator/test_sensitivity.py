"""Each stated sensitivity against brute force, and the choice of rows that it rests on."""

import itertools
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import Grouping
from privmic.curator.queries.base import Selection
from privmic.curator.queries.group_counts import GroupRows, Mode, QuantileWindow
from privmic.curator.queries.left_out import LeftOut, Losses
from privmic.curator.queries.marginals import Marginal, MarginalContrasts
from privmic.curator.queries.people import PeopleByRows, RowsLost
from privmic.curator.queries.residuals import CrossTable
from privmic.curator.queries.sums import GroupSums, MomentTerms, SumTerms, binary_lattice
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.curator.weights import UNWEIGHTED, Weight
from privmic.io.dictionary import encode
from privmic.schema.coding import Field, Intervals, Labels, Lattice

GROUPING = Grouping((Labels(Field("group"), ("a", "b", "c")),), (3,))
VALUE = Field("value", "float")


def partition(rows):
    frame = pl.DataFrame(rows, {"id": pl.Int64, "group": pl.String, "value": pl.Float64}, orient="row")
    return Partition({column.name: encode(column) for column in frame}, "id")


def exact(rows, bounds, query):
    kept = Truncation(bounds, GROUPING).apply(partition(rows), key=1) if bounds else partition(rows)
    if isinstance(query, Selection):
        return query.scores(lambda queries: [each.exact(kept) for each in queries], {})
    return np.atleast_2d(query.exact(kept))


def moves(bounds, query, values, max_rows=3):
    """How the exact answer changes, for every person that can be made of these values."""
    others = [(0, "a", 1.0), (1, "a", 2.0), (2, "b", 2.0)]
    people = itertools.combinations_with_replacement(itertools.product("abc", values), max_rows)
    grown = (others + [(9, group, value) for group, value in person] for person in people)
    return np.array([exact(rows, bounds, query) for rows in grown]) - exact(others, bounds, query)


def assert_tight(bounds, query, values, max_rows=3):
    changes, stated = moves(bounds, query, values, max_rows), query.sensitivity(bounds)
    assert np.abs(changes).sum(axis=(1, 2)).max() == stated.l1
    assert (changes**2).sum(axis=(1, 2)).max() == stated.l2_squared
    return stated


@pytest.mark.parametrize("ends", [(0, 100), (-100, -1), (-5, 100)])
@pytest.mark.parametrize("kind", ["sum", "mean", "variance"])
def test_sums(ends, kind):
    lattice = Lattice(1.0, *ends)
    terms = SumTerms(VALUE, lattice) if kind == "sum" else MomentTerms(VALUE, lattice, kind == "variance")
    stated = assert_tight(ContributionBounds(3, 2), GroupSums(GROUPING, terms), (-1e308, np.inf))
    assert stated.l1 == 3 * (100 if kind == "sum" else ends[1] - ends[0])


@pytest.mark.parametrize("squares", [False, True])
@pytest.mark.parametrize("ends", [(0, 100), (-1e150, 1e150), (5, 5), (2.0**62, 2.0**62 + 4096), (-0.3, 1e-9)])
def test_every_number_spreads_exactly_one_weight(ends, squares):
    values = [*np.linspace(*ends, 500), None, np.inf, -np.inf, 1e308]
    terms = MomentTerms(VALUE, binary_lattice(*ends, ends[1] - ends[0], 2**28), squares)
    spread = np.array(terms.terms(partition([(0, "a", value) for value in values]).columns["value"]))
    assert spread.min() >= 0
    assert set(spread.sum(axis=0)) == {terms.weight}
    assert terms.weight <= 2**28 + 2


@pytest.mark.parametrize(
    "bounds",
    [ContributionBounds(1, 1), ContributionBounds(2, 2), ContributionBounds(3, 1), ContributionBounds(5, 2)],
)
def test_counts(bounds):
    assert_tight(bounds, GroupRows(GROUPING), [0], 6)


def test_the_queries_that_choose_bounds():
    assert_tight(None, PeopleByRows((1, 2, 9)), [0])
    query = RowsLost(GROUPING, 4, (1, 2))
    changes = moves(None, query, [0], 6)
    assert changes.min() == 0
    assert changes.sum(axis=(1, 2)).max() == 3 <= query.sensitivity(None).l1  # a first row is never lost


@pytest.mark.parametrize("level", [Fraction(1, 2), Fraction(9, 10), Fraction(1, 4), None])
def test_picks(level):
    lows, highs = (np.tile(ends, (3, 1)) for ends in ([2.0, 1, 0, 0], [2.0, 2, 3, 4]))
    if level is None:
        query = Mode(GROUPING, Labels(Field("value"), ("0", "2", "4")))
    else:
        query = QuantileWindow(GROUPING, VALUE, Lattice(1.0, 0, 4), level, UNWEIGHTED, lows, highs, 3, 1, 1)
    changes = moves(ContributionBounds(2, 2), query, (0, 2, 4), max_rows=2)
    assert np.abs(changes).max(axis=2).sum(axis=1).max() == query.sensitivity(
        ContributionBounds(2, 2), pure=True
    )


HOSTILE = (-1e308, None, np.inf)
WEIGHT = Weight("value", 2.0, 8)


def test_weighted_counts_and_sums():
    assert assert_tight(ContributionBounds(2, 1), GroupRows(GROUPING, weight=WEIGHT), HOSTILE, 2).l1 == 2 * 8
    terms = SumTerms(VALUE, Lattice(1.0, -5, 100))
    assert_tight(ContributionBounds(2, 1), GroupSums(GROUPING, terms, weight=WEIGHT), HOSTILE, 2)


@pytest.mark.parametrize("centred", [False, True])
def test_a_table_and_its_residual(centred):
    keys = Grouping((*GROUPING.codings, Labels(Field("value"), ("1", "2", "3"))), (3, 4))
    stated = assert_tight(ContributionBounds.of(2), CrossTable(keys, centred), (1, None))
    assert stated.l2_squared == 4 * (3 * 2 * 4 * 3 if centred else 1)


@pytest.mark.parametrize("bounds", [None, ContributionBounds(2, 1)])
def test_what_is_left_out_weighs_one_row(bounds):
    losses = Losses(bounds and Truncation(bounds, GROUPING), WEIGHT)
    query = LeftOut(GroupRows(GROUPING, weight=Weight(None, 1.5, 60)), losses)
    assert assert_tight(None, query, (0.3, *HOSTILE), 2).l1 == 60


def test_what_is_left_out_is_what_truncation_and_clipping_drop():
    rows = [(0, "a", 1.0)] * 6 + [(1, "b", 7.0), (2, "b", 1.0), (2, "b", 1.0), (2, "c", 1.0)]
    losses = Losses(Truncation(ContributionBounds(3, 2), GROUPING), WEIGHT)
    query = LeftOut(GroupRows(GROUPING, weight=Weight(None, 10, 3000)), losses)
    assert (query.exact(partition(rows)) * query.unit).ravel() == pytest.approx([4, 5, 0])


def kept(rows, max_rows, max_group_rows, key=1):
    part = Truncation(ContributionBounds(max_rows, max_group_rows), GROUPING).apply(partition(rows), key)
    return pl.DataFrame({name: cells.values.gather(cells.index) for name, cells in part.columns.items()})


def test_bounds_keep_all_that_they_may_whatever_the_order_and_the_others():
    random = np.random.default_rng(0)
    rows = [(int(random.integers(60)), "abc"[random.integers(3)], random.integers(3) / 1) for _ in range(400)]
    chosen = kept(rows, 5, 2)
    every = pl.DataFrame(rows, ["id", "group", "value"], orient="row").group_by("id", "group").len()
    allowed = every.group_by("id").agg(pl.col("len").clip(0, 2).sum().clip(0, 5)).sort("id")
    assert chosen.group_by("id").len().sort("id").rows() == allowed.rows()
    assert chosen.group_by("id", "group").len()["len"].max() == 2
    assert sorted(kept(rows[::-1], 5, 2).rows()) == sorted(chosen.rows())
    assert kept([row for row in rows if row[0] < 9], 5, 2).rows() == chosen.filter(pl.col("id") < 9).rows()
    assert kept(rows, 5, 2, key=2).rows() != chosen.rows()


def test_copies_of_a_row_are_each_as_likely_as_any_other_row():
    rows = [(person, "a", float(visit == 0)) for person in range(2000) for visit in range(10)]
    assert kept(rows, 1, 1)["value"].mean() == pytest.approx(0.1, abs=0.035)  # not 0.5


def test_contrasts():
    codings = (*GROUPING.codings, Intervals(VALUE, Lattice(1.0, 0, 2), np.arange(3.0)))
    # The longest line of each matrix is another one in each norm.
    weights = (
        np.array([[5, 0], [3, -3], [1, 1], [0, 0]]),
        np.array([[2, 2, -2], [0, 4, 0], [1, 0, 0], [0, 0, 0]]),
    )
    query = MarginalContrasts(Marginal.of(*codings), weights)
    stated = assert_tight(ContributionBounds.of(2), query, (0.0, 1.0, 2.0))
    assert (stated.l1, stated.l2_squared) == (2 * 6 * 6, 4 * 25 * 16)
