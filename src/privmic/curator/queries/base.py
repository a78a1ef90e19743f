"""The three kinds of query, one for each way that an answer can leave the curator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from privmic.arrays import Flags, Integers
from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import Grouping
from privmic.curator.truncation import ContributionBounds
from privmic.privacy.noise import Sensitivity


class Query:
    """All of a query's fields are public. Its sensitivity is for adding one person."""

    needs_truncation: ClassVar[bool] = True  # or else it limits each person's influence by itself

    def groups(self) -> Grouping | None:
        """Those that the answer is split by. A bound on a person's rows in a group holds for these alone."""
        return getattr(self, "grouping", None)


class Aggregate(Query, ABC):
    """Integers that add up over people, to be released with noise."""

    @abstractmethod
    def exact(self, partition: Partition) -> Integers: ...

    @abstractmethod
    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity: ...

    def counted_column(self) -> str | None:
        """The column, if the answer takes nothing from the rows but `Partition.counts` of that one."""
        return None

    @classmethod
    def exact_together(cls, queries: Sequence[Self], partition: Partition) -> list[Integers]:
        """For a class whose queries can share one pass over the rows."""
        return [query.exact(partition) for query in queries]

    @classmethod
    def merge(cls, parts: Sequence[list[Integers]]) -> list[Integers]:
        return [np.sum(answers, axis=0) for answers in zip(*parts, strict=True)]

    @classmethod
    def finish(cls, queries: Sequence[Self], merged: list[Integers]) -> Iterable[Integers]:
        """What the noise is added to."""
        return merged

    def read(self, noisy: Integers) -> np.ndarray:
        """Post-processing, for an answer that is too large to keep."""
        return noisy


Ask = Callable[[Sequence[Aggregate]], list[Integers]]


class Selection(Query, ABC):
    """Integer scores of public candidates, for the exponential mechanism."""

    @abstractmethod
    def scores(self, ask: Ask, memo: dict[Any, Any]) -> Integers:
        """[candidate] or [group, candidate]. `ask` gives exact answers, and `memo` lasts as long as the rows."""

    @abstractmethod
    def sensitivity(self, bounds: ContributionBounds, pure: bool) -> int:
        """The most that a score moves or, over groups, the norm of those moves: L1 if pure, else L2."""

    def rivals(self, winner: int) -> Flags | bool:
        """The candidates that drop out once this one has won."""
        return False
