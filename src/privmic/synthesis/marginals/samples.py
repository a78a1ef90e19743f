"""A share of the people, for questions that more rows would answer no better."""

from dataclasses import dataclass
from typing import Self

from privmic.curator.curator import Curator
from privmic.curator.transformations import Subsample


@dataclass(frozen=True)
class Sample:
    curator: Curator
    rate: float

    @classmethod
    def of(cls, curator: Curator, rows: float, most: int) -> Self:
        """About `most` of the table's noisy number of `rows`."""
        rate = min(most / rows, 1.0)
        return cls(curator.transformed(Subsample(rate)) if rate < 1 else curator, rate)
