"""The gate. An exact answer leaves it by one of three verbs: measure, select and reveal."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import Any, Self, cast

import numpy as np
import polars as pl

from privmic.arrays import Floats, Integers
from privmic.curator import mechanisms
from privmic.curator.backends.partition import Store
from privmic.curator.queries.base import Aggregate, Query, Selection
from privmic.curator.queries.keys import KeyCounts
from privmic.curator.transformations import Transformation
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.privacy import entropy
from privmic.privacy.budget import Account, Budget, Charge, Guarantee
from privmic.privacy.noise import Noise


@dataclass(frozen=True)
class NoisyCounts:
    counts: Floats
    std: float


@dataclass(frozen=True)
class NoisyAnswer(NoisyCounts):
    noise: Noise


class Curator:
    """Holds the rows and the account. A `share` is a fraction of the call's whole budget."""

    def __init__(self, store: Store, account: Account) -> None:
        self._store = store
        self._account = account
        self._truncation: Truncation | None = None
        self._memo: dict[Any, Any] = {}

    @property
    def budget(self) -> Budget:
        return self._account.budget

    @property
    def left(self) -> float:
        return float(self._account.left / self.budget.amount)

    @property
    def can_threshold(self) -> bool:
        return self._account.threshold_delta_left > 0

    @property
    def rest(self) -> Guarantee:
        """What a pure account has not spent."""
        assert self.budget.pure
        return Guarantee(self._account.left, self._account.threshold_delta_left)

    @property
    def bounds(self) -> ContributionBounds:
        if self._truncation is None:
            raise AssertionError("rows cannot be asked about before each person's are truncated")
        return self._truncation.bounds

    def std(self, share: float, max_rows: int | None = None) -> float:
        """The noise that `share` buys on one marginal, for planning."""
        return ContributionBounds.of(max_rows or self.bounds.rows).noise(self.budget, share).std

    def transformed(self, transformation: Transformation) -> Self:
        """A curator of the new rows, on the same account. Nothing is spent."""
        new = copy(self)
        new._store = self._store.derive(partial(transformation.apply, key=entropy.secret_key()))
        new._memo = {}
        if isinstance(transformation, Truncation):
            new._truncation = transformation
        elif not transformation.keeps_bounds:
            new._truncation = None
        return new

    def turned_gaussian(self, step: str) -> Self:
        """Spend the rest of a pure account as ρ. Either way the rest is (ε, δ)-DP, so answers may decide which."""
        rest, new = self.rest, copy(self)
        self._account.charge(Charge(step, rest.epsilon, rest.delta))
        new._account = Account(rest.budget(thresholds=False), rest)
        return new

    def measure(
        self, step: str | Sequence[str], queries: Sequence[Aggregate], shares: Sequence[float]
    ) -> list[NoisyAnswer]:
        """Each answer with noise, from one pass over the rows. `step` names them all, or each."""
        answers, steps = [], [step] * len(queries) if isinstance(step, str) else step
        for name, query, truth, share in zip(steps, queries, self._exact(queries), shares, strict=True):
            sensitivity = query.sensitivity(self._bounds_for(query))
            noisy, noise = mechanisms.perturb(
                self._account, self._charge(name, share), truth.ravel(), sensitivity
            )
            answers.append(
                NoisyAnswer(query.read(noisy.reshape(truth.shape)).astype(np.float64), noise.std, noise)
            )
        return answers

    def select(self, step: str, query: Selection, shares: Sequence[float]) -> list[int]:
        """A winner in each group for each share, while any candidate is left."""
        sensitivity = query.sensitivity(self._bounds_for(query), self.budget.pure)
        scores = np.atleast_2d(query.scores(lambda queries: list(self._exact(queries)), self._memo))
        running = np.ones(scores.shape[1], dtype=bool)
        winners: list[int] = []
        for share in shares:
            if running.any():
                picks = mechanisms.choose(
                    self._account, self._charge(step, share), scores[:, running], sensitivity
                )
                winners += np.flatnonzero(running)[picks].tolist()
                running &= np.logical_not(query.rivals(winners[-1]))
        return winners

    def reveal(
        self, step: str, queries: Sequence[KeyCounts], shares: Sequence[float], delta_share: float
    ) -> list[tuple[pl.DataFrame, int]]:
        """For each query the keys that many people hold, and the threshold. They split `delta_share` evenly."""
        if not queries:
            return []
        truths = self._store.ask(
            lambda partition: partition.each(lambda query: query.exact(partition), queries), KeyCounts.merge
        )
        return [
            mechanisms.reveal_keys(
                self._account,
                self._charge(step, share, delta_share / len(queries)),
                query.finish(truth),
                query.sensitivity(self._bounds_for(query)),
            )
            for query, truth, share in zip(queries, truths, shares, strict=True)
        ]

    def _exact(self, queries: Sequence[Aggregate]) -> Iterable[Integers]:
        """Neighbouring queries of one class are answered together."""
        runs = [(kind, list(run)) for kind, run in groupby(queries, lambda query: query.__class__)]
        if not runs:
            return
        names = {query.counted_column() for query in queries}
        store = self._store if None in names else self._store.for_counts(cast(set[str], names))
        merged = store.ask(
            lambda partition: [kind.exact_together(alike, partition) for kind, alike in runs],
            lambda parts: [kind.merge([part[at] for part in parts]) for at, (kind, _) in enumerate(runs)],
        )
        for (kind, alike), answers in zip(runs, merged, strict=True):
            yield from kind.finish(alike, answers)

    def _bounds_for(self, query: Query) -> ContributionBounds:
        if not query.needs_truncation and self._truncation is None:
            return ContributionBounds.of(1)  # which such a query never reads
        bounds = self.bounds
        is_split_alike = self._truncation is not None and query.groups() == self._truncation.grouping
        return bounds if is_split_alike else ContributionBounds.of(bounds.rows)

    def _charge(self, step: str, share: float, delta_share: float = 0.0) -> Charge:
        delta = self.budget.threshold_delta * _exact_share(delta_share) if delta_share else Fraction(0)
        return Charge(step, self.budget.amount * _exact_share(share), delta)


def _exact_share(share: float) -> Fraction:
    """A share on a fixed grid, rounded down, so that shares which add up to 1 as floats never pass it."""
    return Fraction(max(int(share * 2**40) - 1, 1), 2**40)
