"""Private scores of dependence: measure pairs of columns with noise, and score the noisy marginals."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from privmic.arguments import Several, several
from privmic.curator.curator import Curator
from privmic.domain.stage import DiscoveredDomain, histograms_of
from privmic.domain.variables import Variable, make_variables
from privmic.synthesis.marginals.measurements import Measurement, measure
from privmic.synthesis.marginals.resolutions import Pair, Resolutions, ring_pairs
from privmic.synthesis.marginals.scores import denoise, score_of

MAX_COLUMNS_FOR_ALL_PAIRS = 45
_NEIGHBOURS, _STRANGERS, _FOLLOW_UPS = 3, 3, 2  # pairs for each column of a wider table
_STDS_A_CELL = 8.0  # how far the average cell should stand above its noise


@dataclass(frozen=True)
class Scored:
    first: str
    second: str
    score: float


def plain_variables(
    curator: Curator, found: DiscoveredDomain, unsure: Collection[str], share: float, table_std: float
) -> tuple[list[Variable], float]:
    """Each column by its own values, even if it is never before another; and the noisy number of rows."""
    columns = {name: column.without_offset() for name, column in found.findings.columns.items()}
    plain = replace(found, findings=replace(found.findings, columns=columns))
    histograms, rows = histograms_of(curator, plain, unsure, share)
    return make_variables(histograms, table_std), rows


def pair_count(width: int, targets: int) -> int:
    """The most pairs that are measured."""
    if targets:
        return (width - targets) * targets
    if width <= MAX_COLUMNS_FOR_ALL_PAIRS:
        return width * (width - 1) // 2
    return width * (_NEIGHBOURS + _STRANGERS + _FOLLOW_UPS)


def score_pairs(
    curator: Curator,
    variables: Sequence[Variable],
    target: Several,
    score: str,
    share: float,
    random: np.random.Generator,
) -> list[Scored]:
    """Highest first. A target comes second in its pairs, and a constant column is in none."""
    live = [variable.position for variable in variables if variable.size > 1]
    resolutions = Resolutions.even(variables)
    if targets := several(target):
        against = [position for position in live if variables[position].name in targets]
        pairs = [(first, second) for second in against for first in live if first not in against]
        measured = _measure(curator, resolutions, pairs, share)
    elif len(variables) <= MAX_COLUMNS_FOR_ALL_PAIRS:
        measured = _measure(curator, resolutions, list(combinations(live, 2)), share)
    else:
        measured = _measure_some(curator, resolutions, live, share, random)
    return sorted((scored(each, score) for each in measured), key=lambda pair: -pair.score)


def scored(measurement: Measurement, score: str) -> Scored:
    first, second = (view.variable for view in measurement.views)
    value = score_of(score, denoise([measurement], first, second), first, second)
    return Scored(first.name, second.name, round(value, 4))


def column_scores(
    pairs: Sequence[Scored], names: Collection[str], target: Several
) -> tuple[dict[str, float], dict[str, str]]:
    """Each column's best score and, without a target, the partner that it is against."""
    targets = several(target)
    scores, partners = {name: 0.0 for name in names if name not in targets}, {}
    for pair in pairs:
        for name, other in ((pair.first, pair.second), (pair.second, pair.first)):
            if name in scores and pair.score > scores[name]:
                scores[name], partners[name] = pair.score, other
    return scores, {} if targets else partners


def _measure(
    curator: Curator, resolutions: Resolutions, pairs: Sequence[Pair], share: float
) -> list[Measurement]:
    if not pairs:
        return []
    rows = resolutions.views[0][0].counts.sum()
    cells = rows / (_STDS_A_CELL * curator.std(share / len(pairs)))
    cliques = resolutions.fitting(pairs, cells)
    weights = np.sqrt([first.size * second.size for first, second in cliques])
    return measure(curator, "score", cliques, list(share * weights / weights.sum()))


def _measure_some(
    curator: Curator, resolutions: Resolutions, live: list[int], share: float, random: np.random.Generator
) -> list[Measurement]:
    """Related columns tend to stand together or to share a partner; chance covers the rest."""
    distances = [*range(1, _NEIGHBOURS + 1), *random.integers(1, max(len(live), 2), _STRANGERS)]
    pairs = ring_pairs(live, distances)
    later_share = share * _FOLLOW_UPS / (_NEIGHBOURS + _STRANGERS + _FOLLOW_UPS)
    measured = _measure(curator, resolutions, pairs, share - later_share)
    return measured + _measure(
        curator, resolutions, _follow_ups(measured)[: _FOLLOW_UPS * len(live)], later_share
    )


def _follow_ups(measured: Sequence[Measurement]) -> list[Pair]:
    """The unmeasured pairs that share a partner, the most strongly tied first."""
    partners: dict[int, dict[int, float]] = {}
    for each in measured:
        for own, other in (each.positions, each.positions[::-1]):
            partners.setdefault(own, {})[other] = max(each.strength, 0.0)
    ties: dict[Pair, float] = {}
    for strengths in partners.values():
        for first, second in combinations(sorted(strengths), 2):
            if second not in partners[first]:
                ties[first, second] = ties.get((first, second), 0.0) + strengths[first] * strengths[second]
    return sorted(ties, key=ties.__getitem__, reverse=True)
