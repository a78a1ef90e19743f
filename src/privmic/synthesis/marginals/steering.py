"""Scoring the columns against the targets, which steers what is measured and on which cuts."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from privmic.arrays import Floats
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.marginals.candidates import MAX_CELLS, Candidates
from privmic.synthesis.marginals.resolutions import GROUP_COUNTS, Resolutions
from privmic.synthesis.marginals.rounds import (
    measure_cliques,
)
from privmic.synthesis.marginals.scores import denoise, informative_views, score_of
from privmic.synthesis.methods.job import Job
from privmic.synthesis.rules.model_domain import ModelDomain

_DEFAULT_ALPHA = 1.0
_SCORING_SHARE = 0.22  # for one target
_LEADERS, _LEADER_GROUPS, _CLASS_GROUPS = 12, 8, 12
_SCORING_STDS = 6.0  # the least count of an average cell, in standard deviations of its noise


def score_against_targets(job: Job, network: Network, candidates: Candidates, budget: float) -> Candidates:
    """Measure every column with every target. The scores, and the cuts that MIC finds, shape the candidates."""
    targets, variables = candidates.targets, network.variables
    pairs = [
        (feature, target)
        for place, target in enumerate(targets)
        for feature in candidates.live
        if feature not in targets[: place + 1]
    ]
    share = budget * (1 - (1 - _SCORING_SHARE) ** min(len(targets), 5) ** 0.7)
    cells = min(network.rows / (_SCORING_STDS * job.curator.std(share / len(pairs))), MAX_CELLS)
    measure_cliques(job, network, candidates, "score", candidates.even.fitting(pairs, cells), share)
    if job.score == "uniform":
        return candidates
    views, scores = list(candidates.even.views), np.zeros(len(variables))
    for feature, target in pairs:
        table, score = _scored(job, network, feature, target)
        if job.score == "mic" and score > max(scores[feature], 1e-6):
            views[feature] = informative_views(variables[feature], table, GROUP_COUNTS)
        scores[feature] = max(scores[feature], score)
    scores[list(targets)] = scores.max()
    # MIC-DP's noise scale is 1 + α(1 − s), for scores s scaled to [0, 1].
    alpha = _DEFAULT_ALPHA if job.alpha is None else job.alpha
    preferences = 1 / (1 + alpha * (1 - scores / (scores.max() or 1)))
    return replace(
        candidates, informative=Resolutions(views) if job.score == "mic" else None, preferences=preferences
    )


def measure_leaders(job: Job, network: Network, candidates: Candidates, target: int, share: float) -> None:
    """The columns that score highest are measured with the target again, in a few groups that carry little noise."""
    features = sorted(
        (each for each in candidates.live if each != target), key=lambda each: -candidates.preferences[each]
    )
    last = candidates.preferences[features[min(_LEADERS, len(features)) - 1]]
    views, resolution = (candidates.informative or candidates.even).views, GROUP_COUNTS.index(_LEADER_GROUPS)
    classes = candidates.even.views[target][GROUP_COUNTS.index(_CLASS_GROUPS)]
    cliques = [
        (views[each][resolution], classes) for each in features if candidates.preferences[each] >= last
    ]
    measure_cliques(job, network, candidates.aimed(), "score", cliques, share)


def _scored(job: Job, network: Network, first: int, second: int) -> tuple[Floats, float]:
    pair = network.variables[first], network.variables[second]
    table = denoise(network.evidence_on(first, second), *pair)
    if job.targets:
        # Why a target is missing says nothing of its value, and would crowd out the columns and cuts that do.
        table[:, len(pair[1].present_counts) :] = 0
    return table, score_of(job.score, table, *pair)


def _score(job: Job, network: Network, first: int, second: int) -> float:
    return round(_scored(job, network, first, second)[1], 4)


def final_scores(
    domain: ModelDomain, network: Network, targets: tuple[int, ...]
) -> tuple[dict[str, float], dict[str, str]]:
    """Each column's score from all that was measured and, without a target, the partner that it is against.

    A column that is worked out from others scores as the best of them, and those of a target stand in for it.
    """
    job = domain.job
    if job.score == "uniform":
        return {}, {}
    unscored = {*job.targets, *(network.variables[each].name for each in targets)}
    scores, partners = {name: 0.0 for name in job.released if name not in unscored}, {}
    strengths = network.strengths * [each.name in scores for each in network.variables]
    live = {network.variables[each].name: [each] for each in domain.live}
    scored = cache(partial(_score, job, network))  # two columns are often each other's partner
    for name in scores:
        for own in live.get(name) or domain.measured_for([name]):
            for other in targets if job.targets else [int(strengths[own].argmax())]:
                if (
                    network.evidence_on(own, other)
                    and (score := scored(*((own, other) if job.targets else sorted((own, other)))))
                    > scores[name]
                ):
                    scores[name], partners[name] = score, network.variables[other].name
    return scores, {} if job.targets else partners
