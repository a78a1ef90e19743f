"""Keep a bounded number of each person's rows, in all and within each group."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Self

import numpy as np

from privmic.arrays import Flags, Floats, Integers
from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import Grouping, run_starts
from privmic.curator.transformations import Transformation
from privmic.privacy.budget import Budget
from privmic.privacy.noise import Noise, Sensitivity, calibrate


@dataclass(frozen=True)
class ContributionBounds:
    """A person keeps at most `rows` rows in all and `group_rows` in one group."""

    rows: int
    group_rows: int

    @classmethod
    def of(cls, rows: int) -> Self:
        return cls(rows, rows)

    def sensitivity(self, weight: int = 1) -> Sensitivity:
        """Of sums by group to which a row adds terms whose sizes total at most `weight`.

        With c rows in a group, both norms of that group's sums move by at most c · weight. The squares add up
        to the most when the rows fill as few groups as they can.
        """
        full, rest = divmod(self.rows, self.group_rows)
        return Sensitivity(self.rows * weight, (full * self.group_rows**2 + rest**2) * weight**2)

    def selection_sensitivity(self, pure: bool, weight: int = 1) -> int:
        """Of scores by group, where a row moves its own group's by at most `weight`."""
        moves = self.sensitivity(weight)
        return moves.l1 if pure else math.isqrt(moves.l2_squared - 1) + 1

    def noise(self, budget: Budget, share: float, weight: int = 1) -> Noise:
        """What a share of the budget buys on such sums."""
        return calibrate(self.sensitivity(weight), budget.amount * Fraction(share), budget.pure)


@dataclass(frozen=True)
class Truncation(Transformation):
    """Take each person's rows in a keyed order, skipping those of a full group, until the bound is reached.

    Every sort is stable and by person first, so no one else's rows affect the choice.
    """

    bounds: ContributionBounds
    grouping: Grouping = field(default_factory=Grouping)

    def crowded(self, partition: Partition) -> Flags:
        """Whether each row's person is over a bound."""
        over = partition.rows_of_people > self.bounds.rows
        if self.bounds.group_rows < self.bounds.rows:
            people, sizes = self.grouping.repeats(partition)
            over[people[sizes > self.bounds.group_rows]] = True
        return over[partition.people]

    def chances(self, partition: Partition) -> Floats:
        """About how likely each row is to be kept. A person's add up to the rows that they keep."""
        _, pairs, sizes = np.unique(self.grouping.pairs(partition), return_inverse=True, return_counts=True)
        fitting, people = np.minimum(sizes, self.bounds.group_rows), np.empty(len(sizes), dtype=np.int64)
        people[pairs] = partition.people
        overall = np.minimum(self.bounds.rows / np.bincount(people, fitting)[people], 1)
        return np.asarray((fitting / sizes * overall)[pairs])

    def apply(self, partition: Partition, key: int) -> Partition:
        if partition.id_column is None or (kept := ~self.crowded(partition)).all():
            return partition
        max_rows, max_group_rows = self.bounds.rows, self.bounds.group_rows
        rows = in_keyed_order(partition, np.flatnonzero(~kept), key)
        if max_group_rows < max_rows:
            pairs = partition.people[rows] << 32 | self.grouping.groups(partition)[rows]
            order = np.argsort(pairs, kind="stable")
            rows = np.delete(rows, order[places_in_runs(pairs[order]) >= max_group_rows])
        kept[rows[places_in_runs(partition.people[rows]) < max_rows]] = True
        return partition.where(kept)


def in_keyed_order(partition: Partition, rows: Integers, key: int) -> Integers:
    """By person, then by a hash of the row's content and of which copy of that content it is.

    A call may read only a column or two, so copies are common. If they stood together, a person's one visit to
    one ward would be kept as often as any of their nine to another.
    """
    rows = np.sort(partition.people[rows] << 32 | rows) & (2**32 - 1)  # makes the stable sorts quick
    people, hashes = partition.people[rows] << 32, partition.hashes(rows, key)
    contents = people | (hashes >> 32).view(np.int64)
    order = np.argsort(contents, kind="stable")
    hashes = hashes[order] + places_in_runs(contents[order]).astype(np.uint64)
    for _ in range(2):
        hashes *= np.uint64(0xD6E8FEB86659FD93)
        hashes ^= hashes >> np.uint64(32)
    return rows[order[np.argsort(people | (hashes >> 32).view(np.int64), kind="stable")]]


def places_in_runs(ordered: Integers) -> Integers:
    starts = run_starts(ordered)
    return np.arange(len(ordered)) - np.repeat(starts, np.diff(starts, append=len(ordered)))
