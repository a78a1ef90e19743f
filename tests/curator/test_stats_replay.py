import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from replay import LeakError, assert_replays, exercises, record
from wards import SCHEMA, neighbours, wards

import privmic
from privmic.curator.differences import WithDifferences
from privmic.curator.queries import group_counts, left_out, people, sums
from privmic.curator.queries.left_out import LeftOut
from privmic.curator.queries.residuals import CrossTable
from privmic.curator.transformations import Filter, InGroups, OnceInGroup
from privmic.curator.truncation import ContributionBounds, Truncation

VISITS = wards(1500, max_visits=5)
EVERY = {
    "count": True,
    "people": True,
    "sum": ["age", "dose"],
    "mean": ["age", "insured"],
    "variance": "age",
    "median": ["dose", "seen"],
    "quantile": ("age", 0.9),
    "histogram": ["age", "died", "admitted:month"],
    "mode": "died",
}
UNDECLARED = EVERY | {"mean": "age", "median": "dose"}


def published(command=privmic.stats, **options):
    def call(table):
        result = command(table, **{"epsilon": 5, "id": "patient"} | options)
        return result.table.write_csv(), json.dumps(result.receipt)

    return call


@pytest.mark.parametrize(
    "options",
    [
        EVERY | {"schema": SCHEMA, "by": "ward"},
        EVERY | {"schema": SCHEMA, "by": "ward", "delta": 0, "max_rows": 3, "max_group_rows": 2},
        EVERY | {"schema": SCHEMA, "by": ["ward", "left:year"], "where": ["age>=30", "died!=yes"]},
        UNDECLARED | {"by": ["ward", "admitted:year"], "where": "dose<40", "epsilon": 20},
        {"people": True, "by": "admitted:month", "schema": SCHEMA},
        {"mean": "dose", "by": "ward"},
        {"count": True},
    ],
    ids=["declared", "pure", "filtered", "discovered", "people", "lone", "no column"],
)
def test_every_statistic(options):
    recording = assert_replays(published(**options), VISITS, neighbours(VISITS))
    assert not isinstance(recording.output, str)


def test_one_row_a_person():
    table = wards(1500)
    call = published(id=None, schema=SCHEMA, by="ward", **EVERY)
    assert_replays(call, table, neighbours(table, many_rows=False))


def test_a_lone_statistic_that_turns_gaussian():
    call = published(schema=SCHEMA, by="admitted:day", count=True, max_rows=100, max_group_rows=1)
    assert '"noise": "gaussian"' in assert_replays(call, VISITS, neighbours(VISITS)).output[1]


def test_a_filter_that_only_the_new_person_meets():
    call = published(schema=SCHEMA, where="age>1000", by="ward", **EVERY)
    assert_replays(call, VISITS, neighbours(VISITS)[:1])


def test_the_verdict_of_too_few_people():
    table = wards(20)
    assert (
        "too few people" in assert_replays(published(mean="age", epsilon=1), table, neighbours(table)).output
    )


def test_an_uncapped_person_is_caught(monkeypatch):
    monkeypatch.setattr(Truncation, "apply", lambda _, partition, key: partition)
    with pytest.raises(LeakError, match="sensitivity"):
        assert_replays(published(schema=SCHEMA, mean="age"), VISITS, neighbours(VISITS)[3:4])


def test_a_missing_cap_within_a_group_is_caught(monkeypatch):
    apply, loose = Truncation.apply, ContributionBounds.of(3)
    monkeypatch.setattr(
        Truncation, "apply", lambda own, part, key: apply(replace(own, bounds=loose), part, key)
    )
    call = published(schema=SCHEMA, by="ward", count=True, max_rows=3, max_group_rows=1)
    with pytest.raises(LeakError, match="L2"):
        assert_replays(call, VISITS, neighbours(VISITS)[4:5])


def joint_cost(delta):
    """What the picks in all groups cost together between neighbours, as a share of what one pick may cost."""
    stranger = pl.DataFrame(
        [VISITS.row(0, named=True) | {"patient": "new", "ward": ward, "died": "yes"} for ward in "AABBCCDD"],
        schema=VISITS.schema,
    )
    call = published(
        schema=SCHEMA, by="ward", mode="died", count=True, delta=delta, max_rows=8, max_group_rows=2
    )
    before, after = (
        next(entry for entry in record(call, table).entries if entry.mechanism == "choose")
        for table in (VISITS, pl.concat([VISITS, stranger]))
    )
    moves = np.abs(before.truth - after.truth).max(axis=1) / before.sensitivity
    return moves.sum() if delta == 0 else (moves**2).sum()


@pytest.mark.parametrize("delta", [0, 1e-9])
def test_picks_in_all_groups_share_one_charge(monkeypatch, delta):
    assert joint_cost(delta) == pytest.approx(1)
    monkeypatch.setattr(
        ContributionBounds, "selection_sensitivity", lambda caps, pure, weight=1: caps.group_rows * weight
    )
    assert joint_cost(delta) > 1.5


@exercises(
    Filter, InGroups, people.PeopleByRows, people.RowsLost, OnceInGroup, group_counts.GroupRows,
    group_counts.RowsUpTo, group_counts.Mode, group_counts.QuantileWindow, sums.GroupSums,
)  # fmt: skip
def test_every_query_of_a_statistic():
    call = published(schema=SCHEMA, where="age>30", by="ward", max_rows=4, max_group_rows=2, **EVERY)
    assert_replays(call, VISITS, neighbours(VISITS)[3:5])


def test_types_worked_out_and_a_survival_curve():
    call = published(
        mean=["insured", "seen"], median="admitted", survival=("age:20", "insured"), by="seen:weekday"
    )
    assert not isinstance(assert_replays(call, VISITS, neighbours(VISITS)).output, str)


@exercises(LeftOut, WithDifferences)
def test_weights_differences_and_what_is_put_back():
    asked = EVERY | {"mean": "left-admitted", "by": "admitted:quarter", "weight": "dose", "epsilon": 3}
    recording = assert_replays(published(schema=SCHEMA, **asked), VISITS, neighbours(VISITS))
    assert json.loads(recording.output[1])["put_back_share"] > 0


@pytest.mark.parametrize(
    "options", [{"delta": 0, "max_rows": 2}, {"weight": "dose"}, {"schema": None, "epsilon": 20}]
)
@exercises(CrossTable)
def test_a_set_of_tables(options):
    nested = {
        "columns": SCHEMA["columns"] | {"died": SCHEMA["columns"]["died"] | {"determined_by": ["ward"]}}
    }
    tables = [
        "ward,age:10",
        "died,insured,admitted:month",
        "admitted:year,ward",
        "insured,age:20",
        "ward,insured",
    ]
    call = published(privmic.tabulate, **{"schema": nested, "table": tables, "epsilon": 2} | options)
    assert not isinstance(assert_replays(call, VISITS, neighbours(VISITS)).output, str)


def test_an_unlimited_loss_is_caught(monkeypatch):
    monkeypatch.setattr(left_out, "tally", lambda people, ticks, size: np.zeros(size, dtype=np.int64))
    call = published(schema=SCHEMA, by="admitted:day", count=True)
    with pytest.raises(LeakError, match="sensitivity"):
        assert_replays(call, VISITS, neighbours(VISITS))
