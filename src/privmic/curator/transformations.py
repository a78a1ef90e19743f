"""Public rules that make new rows of each person's own, before anything is asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from privmic.arrays import Floats, Hashes
from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import Grouping
from privmic.curator.weights import Weight
from privmic.schema.conditions import Condition


class Transformation(ABC):
    """A person's new rows depend on their own rows and the key alone, so one more person changes no one else's."""

    keeps_bounds: ClassVar[bool] = True  # no person gains a row, and no row moves to another group

    @abstractmethod
    def apply(self, partition: Partition, key: int) -> Partition:
        """`key` is secret, and the same in every partition."""


@dataclass(frozen=True)
class Filter(Transformation):
    """The rows that meet every condition."""

    conditions: Sequence[Condition]

    def apply(self, partition: Partition, key: int) -> Partition:
        kept = np.ones(partition.height, dtype=bool)
        for condition in self.conditions:
            cells = partition.cells(condition.field)
            kept &= condition.holds(cells)[cells.index]
        return partition.where(kept)


@dataclass(frozen=True)
class InGroups(Transformation):
    """The rows that are in some group, as every query by group needs them to be."""

    grouping: Grouping

    def apply(self, partition: Partition, key: int) -> Partition:
        kept = np.ones(partition.height, dtype=bool)
        for coding, size in zip(self.grouping.codings, self.grouping.sizes, strict=True):
            cells = partition.cells(coding.field)
            if not (inside := coding.encode(cells) < size).all():
                kept &= inside[cells.index]
        return partition.where(kept)


@dataclass(frozen=True)
class Subsample(Transformation):
    """The rows of those people whose own coin, of bias `rate`, comes up. No credit is taken for it."""

    rate: float

    def apply(self, partition: Partition, key: int) -> Partition:
        return partition.where(coins(partition, key) < self.rate)


def as_coins(hashes: Hashes) -> Floats:
    return hashes / 2.0**64


def coins(partition: Partition, key: int) -> Floats:
    """For each row, its person's own uniform number."""
    if partition.id_column is not None:
        return partition.by_person(key, as_coins)
    # One stream of coins for the whole table: no two partitions share a coin.
    return np.random.Generator(np.random.PCG64(key).advance(partition.first_row)).random(partition.height)


@dataclass(frozen=True)
class OnceInGroup(Transformation):
    """One row of each person in each of their groups: the heaviest, so that the rows' order does not matter."""

    grouping: Grouping
    weight: Weight

    def apply(self, partition: Partition, key: int) -> Partition:
        order = np.argsort(-self.weight.unclipped(partition), kind="stable")
        firsts = pl.Series(self.grouping.pairs(partition)[order]).arg_unique().to_numpy()
        return partition.take(order[firsts])
