"""A difference never takes the place of a column of the table."""

import polars as pl
import pytest

import privmic

TABLE = pl.DataFrame({"a-b": ["one person"] * 1000, "a": range(1000), "b": [0] * 1000})


@pytest.mark.parametrize("written", ["a - b", "a−b"])
def test_a_difference_that_is_named_like_the_id_is_refused(written):
    with pytest.raises(privmic.InputError, match="the id column"):
        privmic.stats(TABLE, epsilon=1, id="a-b", max_rows=1, count=True, where=f"{written}>=0")
