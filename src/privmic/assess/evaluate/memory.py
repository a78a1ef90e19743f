"""How a row follows from those before it. Each person's rows must stand together, in order."""

from dataclasses import dataclass

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.levels import ColumnLevels
from privmic.assess.evaluate.links import correlation
from privmic.assess.evaluate.sampling import TablePair, critical, variance_by_person
from privmic.assess.records import RecordColumn, Records, distinct_people
from privmic.assess.results import percent
from privmic.schema.names import listed, quoted

_LAGS = (1, 2, 4, 8)
_MIN_STEPS = 50
_LEVELS = 5
_LARGE_GAP = 0.1


@dataclass(frozen=True)
class Autocorrelation:
    """Between rows `lag` apart: of ranks for numbers, and Cohen's kappa for categories."""

    lag: int
    real: float
    released: float
    misleads: bool


@dataclass(frozen=True)
class Transitions:
    """[from][to]: the share of the steps from one level that go to another. `error` is over all real steps."""

    levels: list[str]
    real: list[list[float]]
    released: list[list[float]]
    error: float
    misleads: bool


@dataclass(frozen=True)
class ColumnMemory:
    name: str
    autocorrelations: list[Autocorrelation]
    transitions: Transitions


def followed(records: Records, lag: int) -> Integers:
    """The rows whose person has another row `lag` later."""
    return np.flatnonzero(records.people[lag:] == records.people[:-lag])


def measure_memory(pair: TablePair, name: str) -> ColumnMemory:
    column, found = pair.real.variables[name], []
    measure = _kappa if column.is_category else correlation
    lines = [table[name] if column.is_category else column.ranks(table[name]) for table in pair.both]
    for lag in _LAGS:
        steps = [followed(table, lag) for table in pair.both]
        if min(map(len, steps)) >= _MIN_STEPS:
            (real, real_variance), (released, variance) = (
                measure(line[rows], line[rows + lag], table.people[rows])
                for line, rows, table in zip(lines, steps, pair.both, strict=True)
            )
            noise = (
                critical(len(_LAGS) * len(pair.real.variables))
                * pair.variances(real_variance, variance) ** 0.5
            )
            misleads = bool(abs(real - released) > np.maximum(noise, _LARGE_GAP))
            found.append(Autocorrelation(lag, round(real, 4), round(released, 4), misleads))
    return ColumnMemory(name, found, _transitions(pair, column))


def _kappa(now: Floats, then: Floats, people: Integers) -> tuple[float, float]:
    """Cohen's, over the steps that have both values, and its variance."""
    known = ~np.isnan(now + then)
    if known.sum() < _MIN_STEPS:
        return 0.0, 1.0
    first, second = now[known].astype(np.int64), then[known].astype(np.int64)
    before, after = (
        np.bincount(each, minlength=max(first.max(), second.max()) + 1) for each in (first, second)
    )
    by_chance = 1 - before / len(first) @ after / len(first)
    # The few people who leave the commonest category are all the evidence there is.
    unusual = distinct_people(people[known][(first != before.argmax()) | (second != before.argmax())])
    if not unusual:
        return 0.0, 1.0
    changed = first != second
    ratio = changed.mean() / by_chance
    influences = (
        changed - ratio * (2 - (after[first] + before[second]) / len(first) - by_chance)
    ) / by_chance
    return float(1 - ratio), max(variance_by_person(influences, people[known]), 1 / unusual)


def _transitions(pair: TablePair, column: RecordColumn) -> Transitions:
    levels, steps = ColumnLevels.of(column, _LEVELS, _LEVELS), [followed(table, 1) for table in pair.both]
    counts = np.zeros((2, levels.count, levels.count))
    for side, (table, rows) in enumerate(zip(pair.both, steps, strict=True)):
        codes = levels.codes(table[column.name])
        np.add.at(counts[side], (codes[rows], codes[rows + 1]), 1)
    used = np.flatnonzero(counts.sum(axis=(0, 1)) + counts.sum(axis=(0, 2)))
    counts = counts[:, used][:, :, used]
    real, released = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)
    error = float(counts[0].sum(axis=1) @ (1 - np.minimum(real, released).sum(axis=1)) / counts[0].sum())
    stepping = (Records({}, table.people[rows]) for table, rows in zip(pair.both, steps, strict=True))
    noise = pair.resampled(*stepping).spread * (0.4 * len(used) + critical(len(pair.real.variables)) / 2)
    names = [levels.label(level) for level in used[:, None]]
    return Transitions(
        names, real.round(4).tolist(), released.round(4).tolist(), error, error > max(noise, _LARGE_GAP)
    )


def judge_memories(memories: list[ColumnMemory]) -> Finding:
    sentences, harm = [], 0.0
    if wrong := [(each.name, lag) for each in memories for lag in each.autocorrelations if lag.misleads]:
        name, worst = max(wrong, key=lambda each: abs(each[1].real - each[1].released))
        harm = abs(worst.real - worst.released)
        sentences.append(
            f"Within a person, the autocorrelation of {quoted(name)} at lag {worst.lag} is {worst.real:z.2f} "
            f"in the real table and {worst.released:z.2f} in the release."
        )
    if poor := [each for each in memories if each.transitions.misleads]:
        harm = max(harm, poor[0].transitions.error)
        names = listed([each.name for each in poor], 4)
        sentences.append(f"Transitions are up to {percent(poor[0].transitions.error)} off, in {names}.")
    if not sentences:
        return reassurance("Within a person, autocorrelations and transitions follow the real ones.")
    return warning(*sentences, harm=min(0.2 + harm, 0.95))
