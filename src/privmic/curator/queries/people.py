"""How many rows people have. These are asked before truncation, to choose its bounds."""

from dataclasses import dataclass

import numpy as np

from privmic.arrays import Integers
from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import Grouping
from privmic.curator.queries.base import Aggregate
from privmic.curator.truncation import ContributionBounds
from privmic.privacy.noise import Sensitivity


@dataclass(frozen=True)
class PeopleByRows(Aggregate):
    """People by the first edge that covers their rows. The last takes the rest."""

    edges: tuple[int, ...]
    needs_truncation = False

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """A person is in one cell."""
        return Sensitivity(1, 1)

    def exact(self, partition: Partition) -> Integers:
        sizes = partition.rows_of_people
        return np.bincount(np.searchsorted(self.edges[:-1], sizes[sizes > 0]), minlength=len(self.edges))


@dataclass(frozen=True)
class RowsLost(Aggregate):
    """The rows that each of some rising bounds within a group drops, and the next would keep."""

    grouping: Grouping
    max_rows: int
    group_rows: tuple[int, ...]
    needs_truncation = False

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """A person's cells are not negative, and total at most the rows that they keep."""
        return Sensitivity(self.max_rows, self.max_rows**2)

    def exact(self, partition: Partition) -> Integers:
        people, sizes = self.grouping.repeats(partition)
        rows = partition.rows_of_people
        kept = []
        for bound in (*self.group_rows, self.max_rows):
            over = np.flatnonzero(sizes > bound)
            people, sizes = people[over], sizes[over]
            excess = np.bincount(people, sizes - bound, len(rows)).astype(np.int64)
            kept.append(np.minimum(rows - excess, self.max_rows).sum())
        return np.diff(kept)
