"""Which way a column is encoded depends on its cells, so every way must give the same rows."""

import numpy as np
import polars as pl
import pytest

from privmic.io import dictionary

NUMBERS = pl.Series(np.random.default_rng(0).integers(-40, 40, 500))
COLUMNS = {
    "close": NUMBERS,
    "far apart": pl.Series([-(2**63), 2**63 - 1, 0, 0]),
    "small": pl.Series([-128, 127] * 200, dtype=pl.Int8),
    "with gaps": NUMBERS.set(NUMBERS > 30, None),
    "dates": NUMBERS.cast(pl.Date),
    "truths": NUMBERS > 0,
    "texts": NUMBERS.cast(pl.String),
    "empty": NUMBERS[:0],
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("rows_at_once", [100, 1000])
@pytest.mark.parametrize("clashing", [False, True])
def test_each_value_is_kept_once(monkeypatch, name, rows_at_once, clashing):
    monkeypatch.setattr(dictionary, "_ROWS_AT_ONCE", rows_at_once)
    if clashing:
        hash_of = pl.Series.hash
        monkeypatch.setattr(pl.Series, "hash", lambda series, seed: hash_of(series, seed) % 5)
    cells = dictionary.encode(COLUMNS[name])
    assert cells.values.gather(cells.index).equals(COLUMNS[name])
    assert len(cells.values) == COLUMNS[name].n_unique()
