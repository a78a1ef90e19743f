"""Each column's own distribution, as finely as the noise allows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from privmic.arrays import Floats
from privmic.curator.curator import Curator, NoisyCounts
from privmic.domain.columns.cycles import Cycle, cycles_of, telling_cycles
from privmic.domain.columns.numeric import FIRST_PART, MAX_CELLS, Density, measure_densities
from privmic.domain.columns.rounds import Rounds, take
from privmic.domain.columns.support import SURE
from privmic.domain.discovery import DELTA_SHARE, DiscoveredColumns
from privmic.domain.grid import AdaptiveGrid
from privmic.domain.ranges import on_lattice
from privmic.schema.binning import shift_to_total
from privmic.schema.coding import OTHER, Field, Intervals, Labels, Lattice
from privmic.schema.column import Column
from privmic.schema.literals import DAY

_NUMBER_EMPHASIS = 2.5  # a column of numbers is measured several times
_RARE_TARGET_SHARE = 0.04


@dataclass(frozen=True)
class NoisyHistogram:
    """Estimated rows for each code, never negative. `std` is the noise on one of `cells` measured cells."""

    column: Column
    coding: Intervals | Labels
    counts: Floats
    std: float
    cells: int


def measure_columns(
    curator: Curator,
    columns: dict[str, Column],
    rows: float,
    share: float,
    unsure: Collection[str],
    *,
    only: Collection[str] | None = None,
    delta_part: float = 1.0,
    cycles: bool = False,
    discovered: DiscoveredColumns | None = None,
) -> tuple[dict[str, NoisyHistogram], NoisyCounts]:
    """A histogram for each variable, and the number of rows. Codes and a rare target may take more than `share`.

    In `unsure` columns nobody has said that missing values occur. `delta_part` is this call's part of the δ for
    common values. With `cycles`, a date's further variables follow its first. `discovered` was found on these rows.
    """
    discovered = discovered or DiscoveredColumns({})
    variables = _variables(columns, only, cycles)
    labels = {
        name: Labels(field, each.labels or ()) for name, (field, each) in variables.items() if not each.scale
    }
    grids = {
        name: AdaptiveGrid(
            field, lattice_for(each, columns), name not in unsure or name in discovered.rare_targets
        )
        for name, (field, each) in variables.items()
        if each.scale
    }
    capacity = int(np.clip(rows / (3 * curator.std(share / len(variables))), 16, MAX_CELLS))
    weights = {name: min(each.size, capacity) ** (2 / 3) for name, each in labels.items()}
    weights |= {name: min(grid.ticks, capacity) ** (2 / 3) * _NUMBER_EMPHASIS for name, grid in grids.items()}
    usual = sum(weights.values()) / len(weights)
    weights |= {name: max(weights[name], usual) for name in discovered.targets if name in weights}
    unit = share / sum(weights.values())
    shares = {name: unit * weight for name, weight in weights.items()}
    for name in discovered.rare_targets & shares.keys():
        shares[name] += min(_RARE_TARGET_SHARE, max(curator.left - share, 0) / 4) / len(
            discovered.rare_targets
        )

    rounds = Rounds(curator, "measure columns")
    # The solves are tiny, and threads that wait for them only spin.
    with threadpool_limits(1, "blas"):
        answers = _measure_once(rounds, labels, grids, shares, discovered, 2 * capacity)
        densities = measure_densities(rounds, grids, shares, 2 * capacity, (1 - DELTA_SHARE) * delta_part)
    for name in discovered.grains.keys() & densities.keys():
        if (coding := densities[name].coding).field.since is None:
            densities[name] = replace(densities[name], coding=replace(coding, grain=discovered.grains[name]))
    histograms = {}
    for name, (field, column) in variables.items():
        is_sure = field.name not in unsure and columns[field.name].nullable
        histograms[name] = (
            _from_density(column, densities[name], is_sure, rounds.rows)
            if name in grids
            else _from_labels(
                column, labels[name], answers[name], is_sure, name in discovered.rare_targets, rounds.rows
            )
        )
    return _without_idle_cycles(histograms), rounds.rows


def field_of(name: str, column: Column, columns: Mapping[str, Column] | None = None) -> Field:
    """A column that is never before another of `columns` is measured as its offset from that one."""
    assert column.type is not None
    earlier = (columns or {}).get(column.not_before or "")
    if earlier is None or earlier.type == column.type:
        return Field(name, column.type, column.not_before)
    zone = column.zone if column.type == "datetime" else earlier.zone
    return Field(name, column.type, column.not_before, earlier.type, zone)


def labels_of(name: str, column: Column) -> Labels:
    return Labels(field_of(name, column), column.labels or ())


def lattice_for(column: Column, columns: Mapping[str, Column]) -> Lattice:
    """The values that the column's field can take."""
    lattice = column.lattice
    if column.not_before is None:
        return lattice
    earlier = columns[column.not_before]
    (earliest,) = column.placed(np.array([earlier.lattice.low * earlier.lattice.step]), earlier)
    return Lattice(lattice.step, 0, max(lattice.high - earliest // lattice.step, 0))


def _variables(
    columns: Mapping[str, Column], only: Collection[str] | None, cycles: bool
) -> dict[str, tuple[Field, Column]]:
    variables: dict[str, tuple[Field, Column]] = {}
    for name, column in columns.items():
        if only is None or name in only:
            variables[name] = field_of(name, column, columns), column
            for period, cycle in cycles_of(name, column).items() if cycles else ():
                key = f"{name}:{period}"
                while key in columns:
                    key += "'"
                variables[key] = cycle
    return variables


def _measure_once(
    rounds: Rounds,
    labels: Mapping[str, Labels],
    grids: Mapping[str, AdaptiveGrid],
    shares: dict[str, float],
    discovered: DiscoveredColumns,
    max_ticks: int,
) -> dict[str, NoisyCounts]:
    """The labels' counts, and a first look at each grid that discovery has not had one at."""
    for name, grid in grids.items():
        if name in discovered.measured and grid.field.since is None:
            grid.add([on_lattice(each, grid.lattice) for each in discovered.measured[name]])
    first = {name: grid.first_question(max_ticks) for name, grid in grids.items() if not grid.measured}
    answers = rounds.ask({**labels, **first}, shares | take(shares, first, FIRST_PART))
    for name, question in first.items():
        grids[name].learn(question, answers[name], rounds.rows)
    return answers


def _from_labels(
    column: Column,
    coding: Labels,
    answer: NoisyCounts,
    has_missing: bool,
    keeps_other: bool,
    rows: NoisyCounts,
) -> NoisyHistogram:
    bars = np.where(np.array(coding.labels) == OTHER, 2 if keeps_other else SURE, -np.inf)
    present = answer.counts > np.append(bars, -np.inf if has_missing else SURE) * answer.std
    present[np.argmax(answer.counts[:-1])] = True
    counts = np.zeros(coding.size)
    counts[present] = shift_to_total(answer.counts[present], float(rows.counts))
    return NoisyHistogram(column, coding, counts, answer.std, coding.size)


def _from_density(column: Column, density: Density, has_missing: bool, rows: NoisyCounts) -> NoisyHistogram:
    missing, total = density.missing, float(rows.counts)
    absent = (
        min(float(missing.counts), total)
        if missing.counts > (0 if has_missing else SURE * missing.std)
        else 0.0
    )
    present = 0.0 if absent and total - absent < 2 * np.hypot(rows.std, missing.std) else total - absent
    counts = np.append(density.masses * present / density.masses.sum(), absent)
    return NoisyHistogram(column, density.coding, counts * total / counts.sum(), density.std, density.cells)


def _without_idle_cycles(histograms: dict[str, NoisyHistogram]) -> dict[str, NoisyHistogram]:
    cycles = {
        name: field for name, each in histograms.items() if isinstance(field := each.coding.field, Cycle)
    }
    idle = set()
    for source in {cycle.name for cycle in cycles.values()}:
        own = {cycle.period: name for name, cycle in cycles.items() if cycle.name == source}
        counts = {period: histograms[name].counts[:-1] for period, name in own.items()}
        kept = telling_cycles(counts, histograms[own["weekday"]].std, _days_spanned(histograms[source]))
        idle |= {name for period, name in own.items() if period not in kept}
    return {name: each for name, each in histograms.items() if name not in idle}


def _days_spanned(histogram: NoisyHistogram) -> float:
    """By nearly all of a date's values; for an offset, from zero."""
    coding, below = histogram.coding, np.append(0, np.cumsum(histogram.counts[:-1]))
    assert isinstance(coding, Intervals)
    assert histogram.column.scale is not None
    low, high = np.interp(below[-1] * np.array([0.02, 0.98]), below, coding.edges)
    return (
        float(high - (0 if coding.field.since else low))
        * coding.lattice.step
        * histogram.column.scale.unit
        / DAY
    )
