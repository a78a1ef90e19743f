import json
import math

import numpy as np
import polars as pl
import pytest
from replay import LeakError, assert_replays, exercises
from wards import SCHEMA, neighbours, wards

from privmic.aggregates.regression import spending
from privmic.api.regress import regress
from privmic.curator.backends.partition import Partition
from privmic.curator.queries import regression
from privmic.curator.queries.regression import (
    ClippedSum,
    LengthQuantile,
    PeopleByLength,
    PersonByPerson,
    QuantileCell,
    ScoreAndInformation,
)
from privmic.curator.queries.regression_rows import Likelihood, NumberTerm
from privmic.curator.queries.regression_sums import BOUND, clipped_sum
from privmic.io.reading import read_table
from privmic.schema.coding import Field

VISITS = wards(900, max_visits=3)
LOGISTIC = {"family": "logistic", "outcome": "died", "predictor": ["age", "ward", "dose"]}


def published(**options):
    def call(table):
        result = regress(table, **{"epsilon": 6, "id": "patient"} | options)
        return result.polars.write_csv(), json.dumps(result.receipt)

    return call


@pytest.mark.parametrize(
    "options",
    [
        LOGISTIC | {"schema": SCHEMA},
        LOGISTIC | {"epsilon": 20, "where": "age>20"},
        {"family": "linear", "outcome": "dose", "predictor": ["age", "insured"], "delta": 0, "max_rows": 2},
        {"family": "poisson", "outcome": "age", "predictor": ["ward", "admitted"], "weight": "dose", "schema": SCHEMA},
        {"family": "cox", "outcome": "left-admitted", "event": "died", "predictor": ["dose"], "schema": SCHEMA},
    ],
    ids=["declared", "discovered", "pure", "weighted", "cox"],
)  # fmt: skip
@exercises(PersonByPerson, ClippedSum, ScoreAndInformation, QuantileCell, LengthQuantile, PeopleByLength)
def test_every_family(options):
    recording = assert_replays(published(**options), VISITS, neighbours(VISITS))
    assert not isinstance(recording.output, str)


def test_rough_rounds_on_a_part_of_the_people(monkeypatch):
    for name, value in {"_ENOUGH_PEOPLE": 300, "_ENOUGH_SIGNAL": 0, "_ENOUGH_RARE": 0}.items():
        monkeypatch.setattr(spending, name, value)
    assert_replays(published(**LOGISTIC, schema=SCHEMA), VISITS, neighbours(VISITS))


def test_the_verdict_of_too_few_people():
    table = wards(15)
    call = published(**LOGISTIC, schema=SCHEMA, epsilon=0.1)
    assert "too few people" in assert_replays(call, table, neighbours(table)).output


def test_a_person_who_is_clipped_row_by_row_is_caught(monkeypatch):
    def by_rows(vectors, rows, ends, limits, *rest):
        total, *_ = clipped_sum(vectors, rows, np.arange(len(rows)) + 1, np.full(len(rows), BOUND), *rest)
        return total, *clipped_sum(vectors, rows, ends, limits, *rest)[1:]

    monkeypatch.setattr(regression, "clipped_sum", by_rows)
    heavy = pl.concat([VISITS, VISITS.drop_nulls().head(200).with_columns(patient=pl.lit("stranger"))])
    with pytest.raises(LeakError, match="sensitivity"):
        assert_replays(published(**LOGISTIC, schema=SCHEMA), VISITS, [heavy])


@pytest.mark.parametrize("pure", [False, True])
@pytest.mark.parametrize("moment", ["score", "information", "squared score", "both"])
def test_a_person_adds_the_same_bounded_integers_in_any_company_and_order(moment, pure):
    random = np.random.default_rng(0)
    odd = [np.inf, -np.inf, 1e308, 5e-324, 0.0]
    numbers = random.normal(size=(3, 300)) * 10.0 ** random.integers(-3, 4, 300)
    numbers[random.integers(0, 3, 20), np.arange(20)] = random.choice(odd, 20)
    table = pl.DataFrame(
        {"id": random.integers(0, 25, 300) ** 2 // 25, **dict(zip("aby", numbers, strict=True))}
    )
    a, b, y = (NumberTerm(Field(name, "float")) for name in "aby")
    likelihood = Likelihood("poisson", (a, b), y, random.normal(size=3))

    def of(moment):
        return ClippedSum(
            likelihood, moment, random.normal(size=(3, 3)) / 30, pure, (1, 0.1, 0.5) * (moment == "score")
        )

    query = ScoreAndInformation(of("score"), of("information"), 0.9) if moment == "both" else of(moment)

    def summed(rows):
        return query.exact(Partition(read_table(rows, None, id_column=("id",)).columns, "id"))

    alone = [summed(rows.reverse()) for rows in table.partition_by("id")]
    lengths = [sum(map(abs, own)) if pure else math.hypot(*own) for own in alone]
    assert np.array_equal(np.sum(alone, axis=0), summed(table))
    assert 0.99 * BOUND < max(lengths) <= BOUND
