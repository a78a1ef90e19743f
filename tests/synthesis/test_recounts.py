"""A column of many categories is counted again."""

import numpy as np
import polars as pl
import pytest

import privmic
from privmic.synthesis.marginals import recounts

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
