"""The variables that remember each changing one, and the histograms of those that belong to a person."""

import numpy as np
import polars as pl

from privmic.curator.curator import Curator
from privmic.curator.people.memory import Memory, WithMemories
from privmic.curator.queries.marginals import Marginal
from privmic.domain.variables import Variable
from privmic.schema.binning import shift_to_total
from privmic.schema.coding import Intervals
from privmic.synthesis.fitting.priors import normal_scores
from privmic.synthesis.histories.columns import is_state
from privmic.synthesis.histories.findings import absorbing_levels
from privmic.synthesis.histories.layout import HistoryLayout
from privmic.synthesis.histories.linkage import Series
from privmic.synthesis.histories.variables import recounted

_GAP_BANDS = (0, 1, 2, 3, 4, 8)
_RUN_BANDS = (0, *(2**power for power in range(17)))
_ANCHOR_WEIGHT, _RUN_WEIGHT = 0.4, 0.8  # of these histograms, against a column's
_ALIKE = ("anchor", "before", "recent", "pace")
_MAX_CODES = 8
_SCORE_UNITS = 2**16
_SURE = 2.5  # standard deviations


def add_series(layout: HistoryLayout, wait: int | None) -> list[Series]:
    followers = layout.domain.followers
    variables = [
        each for at in layout.changing if at not in followers and (each := layout.variables[at]).size > 1
    ]
    own = [each for each in variables if each.position != wait]
    states = [each for each in own if is_state(each.histogram.column) or not each.ordered]
    # A few whole numbers may be codes of states, and are taken for them if one is absorbing.
    coded = [each for each in own if each not in states and _has_few_values(each)]
    layout.endings = absorbing_levels(layout.curator, states + coded)
    states += [each for each in coded if each.position in layout.endings]
    memories = [_memory(layout, each, each in states, each.position == wait) for each in variables]
    layout.transform(WithMemories(tuple(memories)))
    series = [_series(layout, *each) for each in zip(variables, memories, strict=True)]
    anchors = [each.anchor for each in series if each.variable != wait]
    runs = [each.run for each in series if each.run]
    _measure_person(layout, layout.first_rows(), anchors, runs)
    layout.person += anchors + runs
    return series


def ending_words(layout: HistoryLayout) -> list[str]:
    """Each absorbing level that was found."""
    found = []
    for position, levels in layout.endings.items():
        variable = layout.variables[position]
        coding, column = variable.histogram.coding, variable.histogram.column
        values = np.append(coding.starts if isinstance(coding, Intervals) else range(coding.missing), np.nan)
        for level, ends in levels.items():
            held = values[(variable.level_of_code == level) & (variable.histogram.counts > 0)]
            texts = ",".join(column.series(held).cast(pl.String).fill_null(""))
            found.append(f"{variable.name}={texts} {'ends' if ends else 'lasts to the end of'} a history")
    return found


def _has_few_values(variable: Variable) -> bool:
    coding, counts = variable.histogram.coding, variable.histogram.counts[:-1]
    assert isinstance(coding, Intervals)
    return variable.is_plain and np.diff(coding.edges) @ (counts > 1e-3 * counts.sum()) <= _MAX_CODES


def _memory(layout: HistoryLayout, variable: Variable, is_state: bool, is_wait: bool) -> Memory:
    lasting = tuple(level for level, ends in layout.endings.get(variable.position, {}).items() if not ends)
    roles, scores = ["anchor", "before", "settled"], None
    if is_state:
        roles += ["run"] * bool(lasting)
    else:
        roles += ["pace"] if is_wait else ["repeats", "recent", *["gap"] * variable.has_missing]
        scores = np.rint(_SCORE_UNITS * normal_scores(variable.present_counts)).astype(np.int64)
    names = {role: layout.hidden.name(role, variable.name) for role in roles}
    return Memory(
        variable.whole.axis, variable.size - 1 if variable.has_missing else None, scores, lasting, names
    )


def _series(layout: HistoryLayout, variable: Variable, memory: Memory) -> Series:
    hidden, names = layout.hidden, memory.names
    places = {role: hidden.add_alike(names[role], variable) for role in _ALIKE if role in names}
    places["settled"] = hidden.add_count(names["settled"], (0, 1), 1)
    if "gap" in names:
        places["gap"] = hidden.add_count(names["gap"], _GAP_BANDS, _GAP_BANDS[-1], nullable=True)
    if "run" in names:
        places["run"] = hidden.add_count(names["run"], _RUN_BANDS, layout.survey.longest, nullable=True)
    if "repeats" in names:
        layout.repeats[variable.position] = names["repeats"]
    return Series(
        variable=variable.position, is_state=memory.scores is None, lasting=memory.lasting, **places
    )


def _measure_person(layout: HistoryLayout, first_rows: Curator, anchors: list[int], runs: list[int]) -> None:
    variables = [layout.variables[each] for each in anchors + runs]
    weights = np.repeat([_ANCHOR_WEIGHT, _RUN_WEIGHT], [len(anchors), len(runs)])
    shares = layout.share(weights.sum()) * weights / (weights.sum() or 1)
    answers = first_rows.measure(
        "measure columns", [Marginal((each.whole.axis,)) for each in variables], list(shares)
    )
    for variable, answer in zip(variables, answers, strict=True):
        counts, is_doubtful = answer.counts, answer.counts < _SURE * answer.std
        if variable.position in runs:
            # Few people have a run at all, and a long one that noise invented would be many rows.
            is_doubtful[counts[:-1].argmax()] = False
            counts = np.append(np.where(is_doubtful, 0, np.maximum(counts, 1))[:-1], max(counts[-1], 1))
        else:
            # Nor must it invent people who never have a reading, or who end in a state that only other rows have.
            is_absent = variable.counts / variable.counts.sum() * layout.people > 4 * _SURE * answer.std
            is_absent[-1] |= variable.has_missing
            counts = shift_to_total(
                counts - 2 * _SURE * answer.std * (is_doubtful & is_absent), layout.people
            )
        layout.variables[variable.position] = recounted(variable, counts, answer.std)
