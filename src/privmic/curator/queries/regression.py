"""A regression's questions: clipped sums over people, and how long their vectors are."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.curator.backends.partition import Partition
from privmic.curator.grouping import run_starts
from privmic.curator.queries.base import Aggregate, Ask, Selection
from privmic.curator.queries.regression_rows import Likelihood
from privmic.curator.queries.regression_sums import BOUND, clipped_sum
from privmic.curator.transformations import Transformation
from privmic.curator.truncation import ContributionBounds
from privmic.privacy.noise import Sensitivity

Moment = Literal["score", "information", "squared score"]


@dataclass(frozen=True)
class PersonByPerson(Transformation):
    """The same rows with each person's together, which no answer depends on and which makes the sums quick."""

    def apply(self, partition: Partition, key: int) -> Partition:
        return (
            partition
            if partition.id_column is None
            else partition.take(np.argsort(partition.people, kind="stable"))
        )


@dataclass(frozen=True)
class ClippedSum(Aggregate):
    """Each person's moment, whitened and clipped to length 1, in ticks. A matrix is its upper triangle."""

    likelihood: Likelihood
    moment: Moment
    whitening: Floats
    pure: bool
    yielding: tuple[float, ...] = ()  # of a score: how readily each entry gives way, if not all alike
    needs_truncation = False

    @property
    def entries(self) -> int:
        size = len(self.whitening)
        return size if self.moment == "score" else size * (size + 1) // 2

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        return _of_one_vector(self.entries, self.pure)

    def exact(self, partition: Partition) -> Integers:
        return self.clipped(partition)[0]

    def clipped(
        self, partition: Partition, limits: Integers | int = BOUND, censors: bool = False
    ) -> tuple[Integers, Floats, Integers]:
        """As `clipped_sum` gives it."""
        is_information = self.moment == "information"
        with np.errstate(all="ignore"):  # a warning would betray one row
            vectors = (self.likelihood.information_roots if is_information else self.likelihood.scores)(
                partition
            )
        people = partition.people
        rows = np.argsort(people, kind="stable")
        ends = np.append(run_starts(people[rows]), len(rows))[1:]
        return clipped_sum(
            np.ascontiguousarray(vectors),
            rows,
            ends,
            np.full(len(ends), limits),
            np.ascontiguousarray(self.whitening),
            np.array(self.yielding, dtype=np.float64),
            is_information,
            self.moment == "squared score",
            censors,
            self.pure,
        )


@dataclass(frozen=True)
class ScoreAndInformation(Aggregate):
    """Each person's score, clipped to `reach`, and then their information, clipped to the room that the score leaves.

    Most scores are far shorter than the longest that must be allowed, so the information costs next to nothing.
    In a Cox model, a row whose time at risk alone is clipped loses its event too. That is follow-up stopped early,
    which leaves the score's mean at 0, as clipping alone would not.
    """

    score: ClippedSum
    information: ClippedSum
    reach: float
    needs_truncation = False

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        assert self.score.pure == self.information.pure
        return _of_one_vector(self.score.entries + self.information.entries, self.score.pure)

    def exact(self, partition: Partition) -> Integers:
        score, _, rooms = self.score.clipped(partition, min(int(self.reach * BOUND), BOUND), censors=True)
        return np.concatenate([score, self.information.clipped(partition, rooms)[0]])


def _of_one_vector(entries: int, pure: bool) -> Sensitivity:
    """A person adds one vector, whose L1 norm if pure, or else L2 norm, is at most BOUND ticks."""
    return Sensitivity(BOUND * (1 if pure else math.isqrt(entries) + 1), BOUND**2)


@dataclass(frozen=True)
class PeopleByLength(Aggregate):
    """People by the first edge that covers the length of their vector before clipping. The last cell has the rest."""

    summed: ClippedSum
    edges: Floats
    needs_truncation = False

    def sensitivity(self, bounds: ContributionBounds) -> Sensitivity:
        """A person is in one cell."""
        return Sensitivity(1, 1)

    def exact(self, partition: Partition) -> Integers:
        lengths = self.summed.clipped(partition)[1]
        return np.bincount(np.searchsorted(self.edges, lengths), minlength=len(self.edges) + 1)


@dataclass(frozen=True)
class QuantileCell(Selection):
    """About the cell of a histogram that holds a quantile. Only the cells that have a penalty count."""

    histogram: Aggregate
    level: Fraction
    penalties: Integers

    def sensitivity(self, bounds: ContributionBounds, pure: bool) -> int:
        """At the level a / b, one more in any cell moves each of a cell's two excesses by a or b − a."""
        a, b = self.level.as_integer_ratio()
        return self.histogram.sensitivity(bounds).l1 * max(a, b - a)

    def scores(self, ask: Ask, memo: dict[Any, Any]) -> Integers:
        a, b = self.level.as_integer_ratio()
        counts = ask([self.histogram])[0][: len(self.penalties)]
        through, total = np.cumsum(counts), counts.sum()
        excesses = np.maximum(b * (through - counts) - a * total, a * total - b * through)
        return np.asarray(-np.maximum(excesses, 0) - self.penalties)


@dataclass(frozen=True)
class LengthQuantile(QuantileCell):
    histogram: PeopleByLength
    needs_truncation = False
