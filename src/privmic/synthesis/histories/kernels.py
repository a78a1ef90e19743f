"""How a variable follows a remembered level of its own: one weight for each size of change.

A marginal of two consecutive rows has hundreds of cells, and its mass lies along the diagonal. Pooled by the
size of the change it has a dozen, so that fine steps show through the noise.
"""

from dataclasses import dataclass

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.domain.variables import Variable
from privmic.schema.coding import Intervals
from privmic.synthesis.fitting.newton import match_margins
from privmic.synthesis.marginals.measurements import Clique

_CHANGE_EDGES = np.array([0.2, 0.4, 0.65, 1.0, 1.5, 2.2])  # in normal scores
_LOG_SCALE = 1.5
_LIKELY = 1.7  # standard deviations of noise
_OWN_STAYS = 12  # the commonest levels of a state, each of which is kept at a rate of its own
_STRATUM_VARIANCE = 0.3  # of one stratum's weights about those that all share
_STEPS, _MAX_STEP = 2, 2.0


@dataclass(frozen=True)
class Changes:
    """The pool of each pair [remembered level, level], and the prior covariance of the pools' log odds.

    Pool 0 has no weight of its own. Of a reading, pool 1 keeps the level.
    """

    pools: Integers
    covariance: Floats

    def in_strata(self, strata: Integers) -> "Changes":
        """With a further, first axis, whose groups lie in these strata. Stratum -1 is left in pool 0."""
        size, count = len(self.covariance), int(strata.max()) + 1
        shifts = strata[:, None, None]
        pools = np.where((self.pools > 0) & (shifts >= 0), self.pools + size * shifts, 0)
        alike = 1 + _STRATUM_VARIANCE * np.eye(count)
        return Changes(pools, np.kron(alike, self.covariance).astype(np.float64))


def log_scores(variable: Variable) -> Floats:
    """For waits, which scale with a person's pace. They are about as far apart as normal scores."""
    coding, counts = variable.histogram.coding, variable.histogram.counts[:-1]
    assert isinstance(coding, Intervals)
    logs = np.log((coding.edges[:-1] + coding.edges[1:]) / 2)
    return np.asarray(
        np.bincount(variable.level_of_code[:-1], counts * logs) / variable.present_counts / _LOG_SCALE
    )


def reading_changes(variable: Variable, scores: Floats) -> Changes:
    """By the distance and direction between two levels. Log odds that fall with its square make a Gaussian copula."""
    moves = scores - scores[:, None]
    bands = np.sign(moves) * (1 + np.searchsorted(_CHANGE_EDGES, np.abs(moves)))
    used, pools = np.unique(2 * np.abs(bands) - (bands < 0), return_inverse=True)
    pools = pools.reshape(moves.shape)
    weights = np.outer(variable.present_counts, variable.present_counts).ravel()
    move = np.bincount(pools.ravel(), weights * moves.ravel()) / np.bincount(pools.ravel(), weights)
    shapes = np.array([3 * np.abs(move), move**2, 0.3 * move, 2.0 * (used == 0)])
    curve = np.exp(-2 * np.abs(np.subtract.outer(np.abs(move), np.abs(move))))
    covariance = shapes.T @ shapes + 0.3 * curve + 0.05 * np.eye(len(used))
    return Changes(np.pad(pools + 1, (0, int(variable.has_missing))), covariance)


def state_changes(variable: Variable) -> Changes:
    """By which level is kept, if any."""
    ranks = np.minimum(np.argsort(np.argsort(-variable.counts, kind="stable")), _OWN_STAYS)
    return Changes(np.diag(ranks + 1), 9 + np.eye(ranks.max() + 1))


class ChangeFactor:
    """Log odds that are alike within each pool, fitted to the pools' noisy counts. `Network` fits it as a `Factor`."""

    def __init__(self, parents: Clique, changes: Changes, counts: Floats, std: float) -> None:
        self.parents = parents
        self._pools = changes.pools.reshape(-1, changes.pools.shape[-1])
        self._members = np.equal.outer(np.arange(1, len(counts) + 1), self._pools).astype(np.float64)
        self._stiffness = np.linalg.inv(changes.covariance)
        # A fit can follow noise upwards in an empty pool but not downwards, and so would invent wild jumps.
        self._counts = np.where(counts < _LIKELY * std, 0, counts)
        self._precisions = 1 / (std**2 + 4 + 0.2 * np.abs(counts) + (0.002 * counts) ** 2)
        self._weights = np.zeros(len(counts))
        self.log_odds = np.zeros(self._pools.shape)

    def fit(self, table: Floats, level_counts: Floats) -> tuple[Floats, Floats]:
        table, context_counts, scales = table.copy(), table.sum(axis=1), np.ones(len(level_counts))
        match_margins(table, context_counts, level_counts, scales)
        for _ in range(_STEPS):
            change, loss = self._newton_change(table), self._loss(table, self._weights)
            for length in (1.0, 0.3, 0.1):
                moved = np.append(0, length * change)[self._pools]
                trial, trial_scales = table * np.exp(moved), np.ones(len(scales))
                match_margins(trial, context_counts, level_counts, trial_scales)
                if self._loss(trial, self._weights + length * change) < loss:
                    self._weights, self.log_odds = self._weights + length * change, self.log_odds + moved
                    table, scales = trial, scales * trial_scales
                    break
        return table, scales

    def _newton_change(self, table: Floats) -> Floats:
        """Gauss and Newton's, with the counts of the contexts and of the levels held as they are."""
        cells = self._members * table
        by_context, by_level = cells.sum(axis=2), cells.sum(axis=1)
        shares = table / (table.sum(axis=1, keepdims=True) + 1e-100)
        within = np.diag(by_context.sum(axis=1)) - by_context / (table.sum(axis=1) + 1e-100) @ by_context.T
        across = by_level - by_context @ shares
        levels = np.diag(1.0001 * table.sum(axis=0) + 1e-9) - table.T @ shares
        response = within - across @ np.linalg.solve(levels, across.T)
        weighted = response * self._precisions
        slope = weighted @ (self._counts - by_context.sum(axis=1)) - self._stiffness @ self._weights
        change = np.linalg.solve(weighted @ response + self._stiffness, slope)
        return np.asarray(change / max(np.abs(change).max() / _MAX_STEP, 1))

    def _loss(self, table: Floats, weights: Floats) -> float:
        pooled = np.bincount(self._pools.ravel(), table.ravel(), len(weights) + 1)[1:]
        return float((pooled - self._counts) ** 2 @ self._precisions + weights @ self._stiffness @ weights)
