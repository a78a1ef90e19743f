"""The group of each row, and the groups of each person."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.curator.backends.partition import Partition
from privmic.schema.binning import Bins
from privmic.schema.coding import Coding

# Choosing a bound, truncating and putting back all ask for them, and they take a sort.
_REPEATS: WeakKeyDictionary[Partition, dict["Grouping", tuple[Integers, Integers]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Grouping:
    """Every combination of the codings' first `sizes` codes, numbered with the last running fastest."""

    codings: tuple[Coding, ...] = ()
    sizes: tuple[int, ...] = ()

    @classmethod
    def of(cls, keys: Sequence[Bins]) -> Self:
        return cls(tuple(key.coding for key in keys), tuple(len(key.labels) for key in keys))

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    def groups(self, partition: Partition) -> Integers:
        if not self.codings:
            return np.zeros(partition.height, dtype=np.int64)
        groups = partition.codes(self.codings[0])
        for coding, size in zip(self.codings[1:], self.sizes[1:], strict=True):
            groups *= size
            groups += partition.codes(coding)
        return groups

    def pairs(self, partition: Partition) -> Integers:
        """Each row's person and group as one number."""
        pairs = partition.people * self.size
        pairs += self.groups(partition)
        return pairs

    def repeats(self, partition: Partition) -> tuple[Integers, Integers]:
        """For each person in each group where they have several rows: the person, and those rows."""
        known = _REPEATS.setdefault(partition, {})
        if self not in known:
            pairs = self.pairs(partition)
            pairs = np.sort(pairs.astype(np.uint32) if pairs.max(initial=0) < 2**32 else pairs)
            later = pairs[1:][pairs[1:] == pairs[:-1]].astype(np.int64)
            starts = run_starts(later)
            known[self] = later[starts] // self.size, np.diff(starts, append=len(later)) + 1
        return known[self]


def run_starts(ordered: Integers | Floats) -> Integers:
    """Where each run of equal numbers begins."""
    opens = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=opens[1:])
    return np.flatnonzero(opens)
