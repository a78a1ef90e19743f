"""Counts of rows by the codes of some columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from privmic.arrays import Integers, contracted
from privmic.curator.backends.partition import Partition
from privmic.curator.queries.base import Aggregate
from privmic.curator.truncation import ContributionBounds
from privmic.privacy.noise import Sensitivity
from privmic.schema.coding import Axis, Coding


@dataclass(frozen=True)
class Marginal(Aggregate):
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, *codings: Coding) -> Self:
        return cls(tuple(map(Axis.of, codings)))

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """Each of a person's K rows adds 1 to one cell, so both norms move by at most K."""
        return bounds.sensitivity()

    def counted_column(self) -> str | None:
        field = self.axes[0].coding.field
        return field.name if len(self.axes) == 1 and field.since is None else None

    def exact(self, partition: Partition) -> Integers:
        if len(self.axes) > 1:
            return self.exact_together([self], partition)[0]
        (axis,) = self.axes
        return np.bincount(axis.groups, partition.counts(axis.coding), axis.size).astype(np.int64)

    @classmethod
    def exact_together(cls, queries: Sequence[Self], partition: Partition) -> list[Integers]:
        if all(len(query.axes) == 1 for query in queries):
            return partition.each(lambda query: query.exact(partition), queries)
        from privmic.curator.backends.counting import count_tables  # Numba, which most statistics do without

        axes = {axis: None for query in queries for axis in query.axes}
        codes, lines = partition.coded({axis.coding: None for axis in axes})
        positions = {axis: position for position, axis in enumerate(axes)}
        sides = [(lines[axis.coding], axis.groups) for axis in axes]
        counts = count_tables(codes, sides, [[positions[axis] for axis in query.axes] for query in queries])
        return [
            each.reshape([axis.size for axis in query.axes])
            for query, each in zip(queries, counts, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class MarginalContrasts(Aggregate):
    """Weighted sums of a marginal's cells: each of its axes is multiplied by a public matrix [group, contrast]."""

    marginal: Marginal
    weights: tuple[Integers, ...]  # with none, the cells are left as they are

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """A row adds the outer product of one line of each matrix, whose norm is the product of theirs."""
        return Sensitivity(
            bounds.rows * prod(int(np.abs(each).sum(axis=1).max()) for each in self.weights),
            bounds.rows**2 * prod(int((each**2).sum(axis=1).max()) for each in self.weights),
        )

    def exact(self, partition: Partition) -> Integers:
        return self.exact_together([self], partition)[0]

    @classmethod
    def exact_together(cls, queries: Sequence[Self], partition: Partition) -> list[Integers]:
        tables = Marginal.exact_together([query.marginal for query in queries], partition)
        return [
            contracted(table, query.weights).reshape([each.shape[1] for each in query.weights] or table.shape)
            for query, table in zip(queries, tables, strict=True)
        ]


@dataclass(frozen=True)
class PooledMarginal(Aggregate):
    """A marginal whose cells are added up by a public map, such as by the distance between two levels."""

    marginal: Marginal
    pools: Integers  # of each cell, in the marginal's shape

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """Each row still adds 1 to one count."""
        return bounds.sensitivity()

    def exact(self, partition: Partition) -> Integers:
        return np.bincount(self.pools.ravel(), self.marginal.exact(partition).ravel()).astype(np.int64)
