import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from replay import LeakError, assert_replays, exercises
from wards import SCHEMA, neighbours, wards

import privmic
from privmic.curator import mechanisms
from privmic.curator.curator import Curator
from privmic.curator.queries.keys import KeyCounts
from privmic.curator.queries.marginals import Marginal, MarginalContrasts
from privmic.curator.queries.selections import WorstMarginal
from privmic.curator.transformations import Subsample
from privmic.curator.truncation import Truncation
from privmic.domain import discovery
from privmic.privacy.noise import calibrate
from privmic.synthesis.marginals import rounds

pytestmark = pytest.mark.usefixtures("seeded_noise")

VISITS = wards(3000, max_visits=4)
PEOPLE = wards(3000)


def published(**options):
    def call(table):
        result = privmic.release(table, **{"epsilon": 5} | options)
        return result.table.write_csv(), json.dumps(result.receipt), result.model.text()

    return call


@pytest.mark.parametrize(
    "options",
    [
        {"target": "died"},
        {"max_rows": 3},
        {"target": "dose", "schema": SCHEMA, "max_rows": 2, "keep": ["age,ward", "age,insured,died"]},
        {"target": "died", "schema": SCHEMA, "delta": 0, "score": "pearson", "alpha": 2},
    ],
    ids=["discovered", "no target", "numeric target", "pure"],
)
def test_a_person_with_many_rows(options):
    recording = assert_replays(published(id="patient", **options), VISITS, neighbours(VISITS))
    assert {"perturb", "choose"} <= {entry.mechanism for entry in recording.entries}


def test_one_row_a_person():
    assert_replays(published(id=None, target="died"), PEOPLE, neighbours(PEOPLE, many_rows=False))


@pytest.mark.parametrize("id_column", ["patient", None])
@exercises(Subsample, WorstMarginal, MarginalContrasts)
def test_scoring_on_a_share_of_the_people(monkeypatch, id_column):
    monkeypatch.setattr(rounds, "_SCORED_ROWS", 1000)
    table = VISITS if id_column else PEOPLE
    assert_replays(
        published(id=id_column, schema=SCHEMA), table, neighbours(table, many_rows=bool(id_column))
    )


@exercises(Truncation, Marginal, KeyCounts)
def test_schema_discovery():
    def call(table):
        return privmic.schema_text(privmic.discover_schema(table, epsilon=2, id="patient", max_rows=4))

    assert_replays(call, VISITS, neighbours(VISITS))


@pytest.mark.parametrize("cell", ["unknown", "2020-01-01 09:30"])
def test_one_cell_that_stops_pandas_parsing_dates(cell):
    def call(table):
        schema = privmic.discover_schema(table, epsilon=2, id=None)
        counts = privmic.stats(table, epsilon=2, id=None, by="day", count=True)
        return privmic.schema_text(schema), counts.polars.write_csv()

    text = "day\n" + "2020-01-01\n2020-01-02\n" * 1000
    table, grown = (pd.read_csv(io.StringIO(text + more), parse_dates=["day"]) for more in ("", cell))
    assert table["day"].dtype != grown["day"].dtype
    assert_replays(call, table, [grown])


@pytest.mark.parametrize(("word", "found"), [("refused", "integer"), ("V45", "category")])
def test_words_among_numbers(word, found):
    numbers = np.random.default_rng(0).integers(0, 5000, 3000)
    table = pl.DataFrame({"x": [str(number) if number % 4 else word for number in numbers]})
    others = [
        pl.concat([table, pl.DataFrame({"x": [cell]})]) for cell in ("a lone note", "E11", "007", "1e308")
    ]
    *_, model = assert_replays(published(id=None), table, others).output
    assert json.loads(model)["columns"]["x"]["type"] == found


def test_the_verdict_of_too_few_people():
    table = wards(20)
    assert (
        "too few people"
        in assert_replays(published(id="patient", epsilon=1), table, neighbours(table)).output
    )


def test_a_range_read_from_the_data_is_caught(monkeypatch):
    find_ends = discovery.find_ends

    def true_ends(rounds, *arguments, **keywords):
        def ends(name, column):
            numbers = rounds.curator._store.ask(lambda part: column.scale.numbers(part.columns[name]), None)
            return column.bounds[0], max(column.bounds[1], np.nanmax(np.minimum(numbers, 1e18)))

        return {
            name: (
                column.with_bounds(*ends(name, column)),
                measured,
            )
            for name, (column, measured) in find_ends(rounds, *arguments, **keywords).items()
        }

    monkeypatch.setattr(discovery, "find_ends", true_ends)
    with pytest.raises(LeakError):
        assert_replays(published(id="patient"), PEOPLE, neighbours(PEOPLE)[:1])


def test_a_true_row_count_is_caught():
    with pytest.raises(LeakError, match="output differs"):
        assert_replays(
            lambda table: published(id=None, rows=len(table))(table), PEOPLE, neighbours(PEOPLE)[:1]
        )


def test_an_unbounded_person_is_caught(monkeypatch):
    monkeypatch.setattr(Truncation, "apply", lambda _, partition, key: partition)
    with pytest.raises(LeakError, match="sensitivity"):
        assert_replays(published(id="patient", schema=SCHEMA), VISITS, neighbours(VISITS)[3:4])


def test_too_little_noise_is_caught(monkeypatch):
    monkeypatch.setattr(
        mechanisms, "calibrate", lambda moves, amount, pure: calibrate(moves, 2 * amount, pure)
    )
    with pytest.raises(LeakError, match="undercharged"):
        assert_replays(published(id=None, schema=SCHEMA), PEOPLE, [])


def test_a_question_shaped_by_the_data_is_caught(monkeypatch):
    select = Curator.select

    def call(table):
        def biased(curator, step, query, shares):
            if not isinstance(query, WorstMarginal):
                return select(curator, step, query, shares)
            return select(
                curator, step, replace(query, weights=query.weights * (len(table) % 2 + 1) / 2), shares
            )

        monkeypatch.setattr(Curator, "select", biased)
        return published(id=None, schema=SCHEMA)(table)

    with pytest.raises(LeakError):
        assert_replays(call, PEOPLE, [pl.concat([PEOPLE, PEOPLE[:1]])])
