"""A column of many categories is counted again."""

import numpy as np
import polars as pl
import pytest
from replay import assert_replays, exercises

import privmic
from privmic.curator.queries.rules import RegionCounts
from privmic.curator.transformations import Subsample
from privmic.synthesis.marginals import recounts, rounds
from privmic.synthesis.replicates import trends

pytestmark = pytest.mark.usefixtures("seeded_noise")

ROWS, CODES = 20_000, [f"c{each}" for each in range(300)]


def code_error():
    random = np.random.default_rng(0)
    columns = {f"x{each}": random.integers(0, 20, ROWS) for each in range(12)}
    frame = pl.DataFrame(columns | {"code": np.array(CODES)[random.zipf(1.1, ROWS) % len(CODES)]})
    schema = {name: {"type": "integer", "range": [0, 19]} for name in columns}
    schema["code"] = {"type": "category", "values": CODES}
    table = privmic.release(frame, id=None, epsilon=1, schema={"columns": schema}, rows=ROWS).table
    return sum(abs((table["code"] == each).sum() - (frame["code"] == each).sum()) for each in CODES)


def test_a_second_count_mends_many_codes(monkeypatch):
    recounted = code_error()
    monkeypatch.setattr(recounts, "_SHARES", np.zeros(1))
    assert recounted < 0.8 * code_error()


@exercises(Subsample, RegionCounts)
def test_a_recount_rare_groups_and_counts_on_a_sample_replay(monkeypatch):
    monkeypatch.setattr(rounds, "_SCORED_ROWS", 6000)
    monkeypatch.setattr(trends, "_MAX_ROWS", 6000)
    random, rows = np.random.default_rng(0), 8000
    kind = random.choice(3, rows, p=[0.76, 0.12, 0.12])
    codes = np.array(CODES)[random.zipf(1.1, rows) % len(CODES)]
    table = pl.DataFrame({"who": np.arange(rows), "code": codes, "gain": kind == 1, "loss": kind == 2})
    schema = {name: {"type": "boolean"} for name in ("gain", "loss")}
    schema |= {"who": {"type": "id"}, "code": {"type": "category", "values": CODES}}
    strangers = [[(-1, CODES[-1], True, True)] * count for count in (1, 50)]
    grown = [pl.concat([table, pl.DataFrame(each, schema=table.schema, orient="row")]) for each in strangers]

    def call(table):
        result = privmic.release(table, epsilon=1, max_rows=1, schema={"columns": schema})
        return result.table.write_csv(), dict(result.receipt), result.model.text()

    recording = assert_replays(call, table, grown)
    counts_of_codes = [each for each in recording.entries if each.charge.step == "measure columns"]
    assert sum(len(each.truth) > len(CODES) for each in counts_of_codes) == 2
    assert "measure trends" in {each.charge.step for each in recording.entries}
    assert any("gain" in rule and "loss" in rule for rule in recording.output[1]["rules"])
