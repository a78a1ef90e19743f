"""A rule judges each row by its own cells."""

import numpy as np
import pytest

from privmic.schema.rules import Formula


@pytest.mark.parametrize("missing", ["terms", "never"])
def test_a_row_has_the_same_sum_alone_as_among_others(missing):
    terms = dict(zip("abcdefghij", [1e16, *[1.0] * 8, -1e16], strict=True))
    formula = Formula(column="total", terms=tuple(terms), missing=missing)
    alone, among = (formula.result({name: np.full(rows, x) for name, x in terms.items()}) for rows in (1, 2))
    assert alone[0] == among[0]
