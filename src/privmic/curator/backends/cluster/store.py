"""The second `Store`: partitions on Dask's workers. True answers come to the client, which alone draws noise."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

from dask.delayed import Delayed

from privmic.curator.backends.cluster.connection import Cluster, prompt_tasks, tasks
from privmic.curator.backends.cluster.shuffle import merged
from privmic.curator.backends.cluster.tallies import TalliedColumns, merge_tallies, tallies_of
from privmic.curator.backends.partition import Answer, LocalStore, Partition, Store

Change = Callable[[Partition], Partition]

_ADDED_AT_ONCE = 4
_MEMORY_SHARE = 1 / 8  # of the workers', for a table. Its truncated copy and each task need room too.
_WEIGHT_SHARE = 0.65  # of a worker's memory. Dask keeps up to 0.6, and fails a task whose input is over 1.
_MAX_CLIENT_BYTES = 64_000_000
_MAX_CLIENT_SHARE = 1 / 4


@dataclass(frozen=True)
class Held:
    """A partition between passes.

    Dask deletes a spilled value's file on reading it back, so each pass would write the whole table again. Only
    a value too heavy to be kept in memory is written once and left on disk, which is what `weight` asks for.
    """

    partition: Partition
    weight: int

    def __sizeof__(self) -> int:
        return max(sys.getsizeof(self.partition), self.weight)


def weight_for(table_bytes: int, cluster: Cluster) -> int:
    """Of each partition: nothing if the workers' memory can keep the table, or if no weight suits them all."""
    limits = cluster.memory_limits()
    is_short = limits and table_bytes > _MEMORY_SHARE * sum(limits)
    is_even = limits and _WEIGHT_SHARE * max(limits) < min(limits)
    return int(_WEIGHT_SHARE * max(limits)) if is_short and is_even else 0


@dataclass(frozen=True)
class ClusterStore:
    """Each task works on a bare copy, so a held partition never outgrows the size that Dask spills it by."""

    cluster: Cluster
    partitions: Sequence[Delayed]  # each a `Held`
    table_bytes: int

    def ask(self, question: Callable[[Partition], Answer], merge: Callable[[list[Answer]], Answer]) -> Answer:
        """The workers add the answers up, so that the client's memory does not grow with the partitions."""
        answers = tasks("ask", lambda held: question(held.partition.bare()), self.partitions)
        while len(answers) > 1:
            starts = range(0, len(answers), _ADDED_AT_ONCE)
            answers = tasks("add", merge, [answers[start : start + _ADDED_AT_ONCE] for start in starts])
        return cast(Answer, self.cluster.fetch(answers)[0])

    def derive(self, change: Change) -> Store:
        return _DeferredStore(self, (change,))

    def for_counts(self, names: Collection[str]) -> Store:
        tallied = self._tallied
        return LocalStore(tallied) if tallied and tallied.columns.keys() >= set(names) else self

    @cached_property
    def _tallied(self) -> Partition | None:
        tallies = self.ask(tallies_of, merge_tallies)
        return TalliedColumns(tallies) if tallies else None

    def changed(self, changes: Sequence[Change]) -> Store:
        """In one pass. A small sample of the table comes to the client, where asking about it costs no pass."""
        results = tasks("derive", partial(_changed, changes), self.partitions)
        kept = prompt_tasks("hold", partial(_held, weight_for(self.table_bytes, self.cluster)), results)
        held, sizes = self.cluster.hold_and_fetch(kept, prompt_tasks("size", _size, results))
        # A partition that stays as it is would otherwise be counted, and spilled, twice.
        partitions = [
            new if size else old for old, new, size in zip(self.partitions, held, sizes, strict=True)
        ]
        if all(sizes) and sum(sizes) <= min(_MAX_CLIENT_BYTES, _MAX_CLIENT_SHARE * self.table_bytes):
            return LocalStore(merged([each.partition for each in self.cluster.fetch(partitions)]))
        return ClusterStore(self.cluster, partitions, self.table_bytes)


class _DeferredStore:
    """Changes wait for the first question, so that a run of them makes one copy of the table."""

    def __init__(self, source: ClusterStore, changes: Sequence[Change]) -> None:
        self._store: Store = source
        self._changes = changes

    def ask(self, question: Callable[[Partition], Answer], merge: Callable[[list[Answer]], Answer]) -> Answer:
        return self._made().ask(question, merge)

    def for_counts(self, names: Collection[str]) -> Store:
        return self._made().for_counts(names)

    def _made(self) -> Store:
        if self._changes:
            self._store, self._changes = cast(ClusterStore, self._store).changed(self._changes), ()
        return self._store

    def derive(self, change: Change) -> Store:
        if self._changes:
            return _DeferredStore(cast(ClusterStore, self._store), (*self._changes, change))
        return self._store.derive(change)


def _changed(changes: Sequence[Change], held: Held) -> Partition | None:
    result = bare = held.partition.bare()
    for change in changes:
        result = change(result)
    return None if result is bare else result.bare()


def _held(weight: int, partition: Partition | None) -> Held | None:
    return None if partition is None else Held(partition, weight)


def _size(partition: Partition | None) -> int:
    return 0 if partition is None else sys.getsizeof(partition)
