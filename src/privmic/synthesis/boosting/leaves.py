"""Where the residuals may be summed: by one column, by two or three, or along a mix of several."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from privmic.arrays import Codes, Floats
from privmic.curator.queries.boosting import Additive, Cross, Slices
from privmic.domain.variables import Variable
from privmic.synthesis.boosting.prediction import standard_scores
from privmic.synthesis.marginals.candidates import Candidates
from privmic.synthesis.marginals.measurements import Clique, positions_of, sides_of

_MAX_FEATURES, _MAX_PAIRED, _MAX_IN_TRIPLES = 60, 10, 5
_SLICES = 6
_MAX_DIRECTIONS = 12


@dataclass(frozen=True, eq=False)
class Split:
    leaves: Cross | Slices
    views: Clique  # empty for a direction
    weight: float


def features_of(candidates: Candidates, target: int, strengths: Floats) -> list[int]:
    """Those that score highest come first, and of equals those that the marginals tie most to the target."""
    features = [each for each in candidates.live if each != target]
    return sorted(features, key=lambda each: (-candidates.preferences[each], -strengths[target, each]))[
        :_MAX_FEATURES
    ]


def splits_of(
    candidates: Candidates, features: list[int], strengths: Floats, levels: Codes, max_leaves: float
) -> list[Split]:
    tight = [pair for pair in combinations(features, 2) if strengths[pair] > 0.5]
    pairs = list(dict.fromkeys([*combinations(features[:_MAX_PAIRED], 2), *tight[:_MAX_PAIRED]]))
    cliques = candidates.even.fitting(tight[:_MAX_PAIRED], 4 * max_leaves)
    for groups, sizes in (
        ([(each,) for each in features], (32, 8)),
        (pairs, (max_leaves, max_leaves / 4)),
        (list(combinations(features[:_MAX_IN_TRIPLES], 3)), (max_leaves,)),
    ):
        for resolutions in filter(None, (candidates.even, candidates.informative)):
            cliques += [each for size in sizes for each in resolutions.fitting(groups, min(size, max_leaves))]
    splits = [
        Split(Cross(sides_of(each)), each, candidates.preferences[list(positions_of(each))].mean())
        for each in dict.fromkeys(cliques)
    ]
    variables = [candidates.even.views[each][0].variable for each in features]
    return splits + list(_directions([each for each in variables if each.ordered and each.size > 4], levels))


def _directions(variables: list[Variable], levels: Codes) -> Iterator[Split]:
    """Among columns that rise together, what matters is often their small differences, which no one of them shows."""
    if len(variables) < 2:
        return
    scores = list(map(standard_scores, variables))
    spreads, vectors = np.linalg.eigh(
        np.cov([own[levels[each.position]] for own, each in zip(scores, variables, strict=True)])
    )
    for vector in vectors.T[spreads < 0.7][:_MAX_DIRECTIONS]:
        terms = [
            (Cross(sides_of((each.whole,))), weight * own)
            for each, own, weight in zip(variables, scores, vector, strict=True)
            if abs(weight) > 0.1
        ]
        direction = Additive(tuple(terms))
        yield Split(
            Slices(direction, np.quantile(direction.of(levels), np.arange(1, _SLICES) / _SLICES)), (), 1.0
        )
