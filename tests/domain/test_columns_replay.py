"""Discovery and the histograms reach the output only through charged answers."""

import numpy as np
import polars as pl
import pytest
from replay import assert_replays, exercises

import privmic
from privmic.curator.queries.columns import RankCounts
from privmic.curator.queries.keys import KeyCounts

pytestmark = pytest.mark.usefixtures("seeded_noise")


def table(rows):
    random = np.random.default_rng(0)
    seconds = 1_700_000_000 + random.integers(0, 200, rows) * 86_400 + random.integers(8, 17, rows) * 3600
    return pl.DataFrame(
        {
            "who": np.arange(rows),
            "zip": random.choice(random.integers(60_000, 69_000, 12), rows),
            "pay": random.integers(20, 900, rows) * 500.0,
            "level": random.normal(size=rows),
            "seen": seconds.astype("datetime64[s]").astype(str),
            "died": np.where(np.arange(rows) < 20, "Yes", "No"),
        }
    )


def with_person(frame, rows):
    extremes = {
        "zip": [7, 2**62, None, frame["zip"][0]],
        "pay": [np.inf, -1e308, 0.123456789, np.nan],
        "level": [1e308, 0.0, -np.inf, 1e-320],
        "seen": ["0001-01-01T00:00:00", "9999-12-31T23:59:59", "soon", None],
        "died": ["Yes", "Perhaps", None, "No"],
    }
    person = pl.DataFrame({"who": [-1] * 4, **extremes}, schema=frame.schema)
    return pl.concat([frame, person[np.arange(rows) % 4]])


@pytest.mark.parametrize(("rows", "epsilon", "zone"), [(3000, 8, "Europe/Madrid"), (300, 3, None)])
@exercises(RankCounts, KeyCounts)
def test_a_release_with_nothing_declared_replays(rows, epsilon, zone):
    columns = {"zip": {}, "pay": {}, "level": {}, "seen": {"type": "datetime", "zone": zone}, "died": {}}
    schema = {"columns": {"who": {"type": "id"}, **columns}}

    def call(frame):
        result = privmic.release(frame, epsilon=epsilon, schema=schema, max_rows=2, target="died")
        return result.table.write_csv(), result.model.text()

    frame = table(rows)
    assert_replays(call, frame, [with_person(frame, 1), with_person(frame, 4), with_person(frame, 3000)])
