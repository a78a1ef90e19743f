"""How often the values of one column repeat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from privmic.arrays import Integers
from privmic.curator.queries.marginals import Marginal

RANKS = 2 ** np.arange(14)


@dataclass(frozen=True)
class RankCounts(Marginal):
    """How often values repeat: the rows that are the first of their code, the second, the third or fourth, and so on.

    One more row is the last of its code and moves no other's rank, so it adds 1 to one cell, as in any marginal.
    Missing values are not counted.
    """

    @classmethod
    def finish(cls, queries: Sequence[Self], merged: list[Integers]) -> Iterable[Integers]:
        for counts in merged:
            within = np.minimum(counts[:-1], RANKS[:, None]).sum(axis=1)
            yield np.diff(within, prepend=0, append=counts[:-1].sum())
