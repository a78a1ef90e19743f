"""The measurements that every series gets: how it follows its own past, and how its missing values run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from privmic.arrays import Floats
from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal, PooledMarginal
from privmic.domain.variables import Coarsening, Variable
from privmic.schema.coding import Axis, Field, Labels
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.fitting.priors import normal_scores
from privmic.synthesis.histories.kernels import (
    ChangeFactor,
    Changes,
    log_scores,
    reading_changes,
    state_changes,
)
from privmic.synthesis.histories.layout import HistoryLayout
from privmic.synthesis.histories.linkage import Series
from privmic.synthesis.marginals.measurements import Clique, marginal_of, measure

_STEP = "measure changes"
_BEFORE_WEIGHT, _ANCHOR_WEIGHT, _RECENT_WEIGHT, _GAP_WEIGHT = 1.0, 0.6, 0.5, 0.25  # of their budgets
_OWN_PAST = 0.3  # the strength that is assumed of a variable's dependence on its own past


@dataclass(frozen=True)
class _Tie:
    """A series and one of its remembered levels, apart in a few strata. Settled rows are left out."""

    own: Variable
    parents: Clique  # whether the row is settled, what gives its stratum, and the remembered level
    changes: Changes
    pools: int  # of one stratum
    weight: float
    repeats: str | None  # the column that marks a repeated value, if those are to be counted too

    @property
    def query(self) -> PooledMarginal:
        """Repeats are taken out of pool 1, into a pool after all the others."""
        marginal, pools = marginal_of((*self.parents, self.own.whole)), self.changes.pools
        if self.repeats is None:
            return PooledMarginal(marginal, pools)
        marked = Axis.of(Labels(Field(self.repeats), ("1",)))
        split = np.stack([np.where(pools == 1, pools.max() + 1, pools), pools], axis=-1)
        return PooledMarginal(Marginal((*marginal.axes, marked)), split)


def measure_changes(
    curator: Curator, network: Network, layout: HistoryLayout, every: Sequence[Series], share: float
) -> list[Series]:
    """Returns the series, each with how it moves within a level."""
    variables = network.variables
    ties = [tie for series in every for tie in _ties(series, variables, layout)]
    gaps = [(variables[each.gap], variables[each.variable]) for each in every if each.gap]
    unit = share / (sum(tie.weight for tie in ties) + _GAP_WEIGHT * len(gaps))
    answers = curator.measure(_STEP, [tie.query for tie in ties], [unit * tie.weight for tie in ties])
    moves = {}
    for tie, answer in zip(ties, answers, strict=True):
        own, past = tie.own.position, tie.parents[-1].variable.position
        counts = answer.counts[1 : 1 + len(tie.changes.covariance)]
        if tie.repeats is not None:
            counts[0] += answer.counts[-1]
            moves[own] = _within_level(counts[: tie.pools], answer.counts[-1], answer.std)
        network.fixed_factors.setdefault(own, []).append(
            ChangeFactor(tie.parents, tie.changes, counts, answer.std)
        )
        network.strengths[own, past] = network.strengths[past, own] = _OWN_PAST
    cliques = [(gap.whole, own.view(np.zeros(own.size - 1, dtype=np.int64))) for gap, own in gaps]
    for measurement in measure(curator, _STEP, cliques, [unit * _GAP_WEIGHT] * len(cliques)):
        network.add(measurement)
    return [each.model_copy(update=moves.get(each.variable, {})) for each in every]


def _ties(series: Series, variables: Sequence[Variable], layout: HistoryLayout) -> Iterator[_Tie]:
    own, earlier, later = (variables[each] for each in (series.variable, layout.earlier, layout.later))
    scores = log_scores(own) if series.pace else normal_scores(own.present_counts)
    changes = state_changes(own) if series.is_state else reading_changes(own, scores)

    def tie(past: int, by: Coarsening, strata: list[int], weight: float, repeats: str | None = None) -> _Tie:
        parents = (variables[series.settled].whole, by, variables[past].whole)
        apart = changes.in_strata(np.array(strata + [-1] * len(strata)))
        return _Tie(own, parents, apart, len(changes.covariance), weight, repeats)

    repeats = layout.repeats.get(own.position)
    if series.gap:
        # The last reading is from the row before, from further back, or there is none yet.
        gap = variables[series.gap]
        yield tie(
            series.before, gap.view(np.arange(gap.size - 1).clip(0, 1)), [0, 1, 2], _BEFORE_WEIGHT, repeats
        )
    else:
        yield tie(series.before, _split(earlier, 1), [1, 0], _BEFORE_WEIGHT, repeats)
    yield tie(series.pace or series.anchor, _split(later, 2), [1, 0], _ANCHOR_WEIGHT)
    if series.recent:
        yield tie(series.recent, _split(earlier, 2), [-1, 0], _RECENT_WEIGHT)


def _split(count: Variable, at: int) -> Coarsening:
    """Below a small number, and from it on."""
    return count.grouped((np.arange(count.size) >= at).astype(np.int64))


def _within_level(counts: Floats, repeated: float, std: float) -> dict[str, float]:
    """`counts` are of the rows that keep their level, and then of those that change it."""
    staying = max(counts[0], std)
    moving = staying - repeated if staying - repeated > 2 * std or repeated < 4 * std else 0.0
    leaving = max(counts[1:].sum(), 0.0)
    return {
        "repeats": float(np.clip(1 - moving / staying, 0, 1)),
        "drift": float(np.clip(leaving / (leaving + max(moving, std)), 0.05, 1)),
    }
