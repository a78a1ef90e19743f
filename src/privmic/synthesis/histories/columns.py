"""The histograms of a linked release: a person's own columns from one row of each, and the others from all rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal
from privmic.domain.histograms import NoisyHistogram, measure_columns
from privmic.domain.stage import histogram_share, sure_rows
from privmic.domain.variables import Variable, levels_of, useful_levels
from privmic.schema.coding import Intervals
from privmic.schema.column import Column
from privmic.synthesis.histories.survey import HistorySurvey
from privmic.synthesis.histories.variables import scaled
from privmic.synthesis.methods.job import Job
from privmic.synthesis.rules.model_domain import ModelDomain
from privmic.synthesis.rules.preparation import columns_to_measure, domain_of

_CONSTANT_WEIGHT = 0.7  # of a constant column's histogram, against a changing one's
_LANDMARK_SHARE = 0.018
_SURE = 3.0  # standard deviations
_MAX_CODES = 16  # a column of no more numbers may hold codes of states
_MAX_STATES = 24  # a category of no more values keeps each apart, however rare


@dataclass(frozen=True)
class LinkedDomain:
    domain: ModelDomain
    clock: Variable | None  # of the column that is a start and waits
    start_after: str | None  # a constant column from which the start is an offset
    unit: float  # the share of the budget that one histogram had
    std: float  # about the noise that marginals will have, as a share of their total


def linked_domain(job: Job, survey: HistorySurvey, first_rows: Curator) -> LinkedDomain:
    curator, constants = job.curator, survey.constants
    columns = columns_to_measure(job.survey.columns)
    # A person's own columns are drawn before their rows, so none can be an offset from a changing one.
    for name in constants:
        if columns[name].not_before not in constants:
            columns[name] = columns[name].without_offset()
    clock = _earliest(survey.order, columns, constants)
    start_after = None if clock is None else columns[clock].not_before
    if clock is not None:
        columns[clock] = columns[clock].without_offset()
    changing = [name for name in columns if name not in constants]
    rows = expected = survey.counts.kept(survey.bound)
    unit = histogram_share(curator, rows, len(columns)) * curator.left / (len(columns) + 1)
    histograms: dict[str, NoisyHistogram] = {}
    for asked, names, count, weight in (
        (first_rows, constants, survey.people, _CONSTANT_WEIGHT),
        (curator, changing, expected, 1.0),
    ):
        if names:
            own, total = measure_columns(
                asked, columns, count, unit * weight * len(names), job.unsure,
                only=names, delta_part=0.6 * len(names) / len(columns), cycles=True,
            )  # fmt: skip
            histograms |= own
            rows = sure_rows(total) * expected / count
    histograms = {name: scaled(each, rows) for name, each in histograms.items()}
    histograms |= _with_rare_states(
        survey, {name: histograms[name] for name in changing if _is_coded(columns[name])}
    )
    std = curator.std(curator.left / (4 * len(histograms)))

    def levels(histogram: NoisyHistogram) -> np.ndarray:
        is_small = _is_coded(histogram.column) and histogram.coding.size <= _MAX_STATES
        return levels_of(histogram, _MAX_STATES, 0.0) if is_small else useful_levels(histogram, std)

    domain = domain_of(job, columns, dict(histograms), rows, levels, discover=True)
    clock = _earliest(clock, domain.columns, constants)
    start_after = None if clock is None else domain.columns[clock].not_before or start_after
    for at, variable in enumerate(domain.variables):
        since, name = variable.histogram.coding.field.since, variable.name
        if since and (name == clock or (name in constants and since not in constants)):
            domain.variables[at] = Variable(at, name, histograms[name], levels(histograms[name]))
            domain.columns[name] = histograms[name].column
    now = next((each for each in domain.variables if each.name == clock), None)
    return LinkedDomain(domain, now, start_after, unit, std / rows)


def is_state(column: Column) -> bool:
    """A category, or a flag that is written as a number. Any other column holds readings."""
    return column.scale is None or column.lattice.high - column.lattice.low < 2


def _is_coded(column: Column) -> bool:
    return column.scale is None or (
        column.not_before is None and column.lattice.high - column.lattice.low < _MAX_CODES
    )


def _by_value(histogram: NoisyHistogram) -> NoisyHistogram:
    """With a code for each of a few numbers."""
    if not isinstance(coding := histogram.coding, Intervals):
        return histogram
    ticks = np.arange(coding.lattice.low, coding.lattice.high + 2, dtype=np.float64)
    counts = np.diff(np.interp(ticks, coding.edges, np.append(0, np.cumsum(histogram.counts[:-1]))))
    return replace(
        histogram, coding=replace(coding, starts=ticks[:-1]), counts=np.append(counts, histogram.counts[-1])
    )


def _earliest(name: str | None, columns: dict[str, Column], constants: Collection[str]) -> str | None:
    """If rows are ordered by discharge, and that is an offset from admission, it is admission that keeps time."""
    while name is not None and (earlier := columns[name].not_before) is not None and earlier not in constants:
        name = earlier
    return name


def _with_rare_states(survey: HistorySurvey, states: dict[str, NoisyHistogram]) -> dict[str, NoisyHistogram]:
    """A value that many people hold in one row of a long history is lost among the rows, but not at the ends."""
    if survey.landmarks is None or not states:
        return {}
    states = {name: _by_value(each) for name, each in states.items()}
    marginals = [Marginal.of(each.coding) for each in states.values()]
    answers = survey.landmarks.measure(
        "measure columns", marginals, [_LANDMARK_SHARE * survey.ordered.left / len(states)] * len(states)
    )
    kept = 0.5 * survey.counts.kept(survey.bound) / survey.counts.rows
    return {
        name: replace(
            each, counts=np.maximum(each.counts, kept * noisy.counts * (noisy.counts > _SURE * noisy.std))
        )
        for (name, each), noisy in zip(states.items(), answers, strict=True)
    }
