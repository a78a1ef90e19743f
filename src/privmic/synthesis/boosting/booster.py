"""Rounds of measuring a numeric target's residuals, and a second draw of the target that heeds them.

A residual is smaller than the target and needs one number a leaf, so it takes far less noise than a marginal.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from privmic.arrays import Codes, Flags, Floats
from privmic.curator.curator import Curator
from privmic.curator.queries.boosting import (
    RESIDUAL_UNITS,
    Additive,
    ResidualSums,
    WorstResiduals,
)
from privmic.domain.variables import Variable
from privmic.synthesis.boosting.correction import Correction
from privmic.synthesis.boosting.leaves import Split, features_of, splits_of
from privmic.synthesis.boosting.prediction import TargetPrediction
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.fitting.newton import bounded, reachable
from privmic.synthesis.marginals.candidates import Candidates
from privmic.synthesis.marginals.measurements import positions_of
from privmic.synthesis.marginals.samples import Sample
from privmic.synthesis.methods.job import Job
from privmic.synthesis.model.conditionals import Conditional
from privmic.synthesis.rules.masks import merged

_ROUNDS, _PICKS = 4, 4
_NOISE_KEPT = 0.5  # the share of a leaf's noise that is left after shrinkage
_SELECTION_SHARE = 0.12
_LEAF_STDS, _MAX_LEAVES = 3.0, 128  # the least rows of an average leaf, in standard deviations of its noise
_SCORED_ROWS = 40_000


def can_boost(variable: Variable) -> bool:
    """A class gains nothing, for its residual is as large as the class itself."""
    return variable.ordered and len(variable.present_counts) > 4


def boost(
    job: Job, network: Network, candidates: Candidates, levels: Codes, position: int, share: float
) -> Conditional:
    """`levels` are rows of the finished model."""
    target, scale = network.variables[position], network.rows / levels.shape[1]
    prediction = TargetPrediction(network, levels, target)
    correction = Correction(levels, scale * prediction.slopes)
    features = features_of(candidates, position, network.strengths)
    for each in features:
        correction.allow((network.variables[each].whole,))
    std = job.curator.std(share * (1 - _SELECTION_SHARE) / (_ROUNDS * _PICKS))
    max_leaves = np.clip(network.rows / (_LEAF_STDS * std), 4, _MAX_LEAVES)
    splits = splits_of(candidates, features, network.strengths, levels, max_leaves)
    rounds = _ResidualRounds(job.curator, splits, prediction, levels, network.rows, std)
    for done in range(_ROUNDS):
        for split, sums, variances in rounds.measure(
            correction.additive, min(share / _ROUNDS, job.curator.left)
        ):
            correction.allow(split.views)
            correction.observe(split.leaves.of(levels), sums, variances)
        correction.fit(steps=3 if done in (0, _ROUNDS - 1) else 1)
    masks = [mask.potential(position) for mask in merged(network.masks) if position in mask.positions]
    terms = (*masks, *prediction.second_draw(correction.additive))
    counts = np.bincount(levels[position], minlength=target.size).astype(np.float64) + 1e-3
    _, scales = reachable(Conditional(position, counts, terms).chances(levels), counts)
    return Conditional(position, bounded(counts * scales), terms)


class _ResidualRounds:
    def __init__(
        self,
        curator: Curator,
        splits: Sequence[Split],
        prediction: TargetPrediction,
        levels: Codes,
        rows: float,
        std: float,
    ) -> None:
        self._curator, self._splits, self._prediction, self._std = curator, splits, prediction, std
        self._sample = Sample.of(curator, rows, _SCORED_ROWS)
        self._members = [set(positions_of(each.views)) or {-1 - place} for place, each in enumerate(splits)]
        self._expected, self._chance = list[Floats](), list[Floats]()
        # The real rows and the simulated ones both vary by chance.
        squares = prediction.residuals**2 * (1 + rows / levels.shape[1])
        for each in splits:
            leaves = each.leaves.of(levels)
            for sums, own in ((self._expected, prediction.residuals), (self._chance, squares)):
                sums.append(np.bincount(leaves, own, each.leaves.size) * (rows / levels.shape[1]))

    def measure(self, correction: Additive, share: float) -> Iterator[tuple[Split, Floats, Floats]]:
        """The splits whose residuals are largest, each with its noisy sums and their variances."""
        residual = self._prediction.residual(correction)
        queries = [ResidualSums(residual, each.leaves) for each in self._splits]
        winners = self._sample.curator.select(
            "select residuals", self._selection(queries), [share * _SELECTION_SHARE / _PICKS] * _PICKS
        )
        sizes = np.array([np.count_nonzero(self._chance[each]) + 1 for each in winners]) ** 0.5
        shares = share * (1 - _SELECTION_SHARE * len(winners) / _PICKS) * sizes / sizes.sum()
        answers = self._curator.measure(
            "measure residuals", [queries[each] for each in winners], list(shares)
        )
        for each, answer in zip(winners, answers, strict=True):
            sums = answer.counts / RESIDUAL_UNITS - self._expected[each]
            # Clipping understates a large residual, which later rounds then see.
            yield (
                self._splits[each],
                sums,
                (answer.std / RESIDUAL_UNITS) ** 2 + self._chance[each] + (0.15 * sums) ** 2,
            )

    def _selection(self, queries: Sequence[ResidualSums]) -> WorstResiduals:
        def rivals(winner: int) -> Flags:
            return np.array([not self._members[winner].isdisjoint(each) for each in self._members])

        # Noise does little harm in a leaf that holds few rows.
        variances = [
            each / self._sample.rate + (_NOISE_KEPT * self._std) ** 2 * each / (each + self._std)
            for each in self._chance
        ]
        penalties = np.array([np.sqrt(2 / np.pi * each).sum() for each in variances])
        weights, units = np.array([each.weight for each in self._splits]), RESIDUAL_UNITS * self._sample.rate
        return WorstResiduals(
            queries,
            np.concatenate(self._expected) * units,
            penalties * units,
            weights / weights.max(),
            rivals,
        )
