"""A column's type from noisy counts of its cells' kinds."""

import numpy as np
import pytest

from privmic.schema.cells import Kind
from privmic.schema.inference import KindCounts


@pytest.mark.parametrize(("codes", "expected"), [(135, "float"), (600, "category")])
def test_noise_alone_does_not_turn_numbers_into_codes(codes, expected):
    counts = np.zeros(max(Kind) + 1)
    counts[[Kind.DECIMAL, Kind.CODE]] = 20_000, codes
    assert KindCounts(counts, std=30.0).type == expected
