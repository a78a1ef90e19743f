"""Whether small groups fare worse than large ones. A group is the rows that share a category."""

from dataclasses import dataclass

import numpy as np

from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.sampling import TablePair, critical
from privmic.assess.marginals import BinnedColumns, affordable_groups, distances_within
from privmic.assess.records import seeded
from privmic.assess.results import percent
from privmic.schema.names import quoted

_MIN_ROWS = 10
_MAX_WORST = 8
_LARGE_ERROR = 0.1  # beyond what chance causes
_LARGE_RATIO = 1.5
_MIN_PARTNERS = 3
_BANDS = (("under 1%", 0.0, 0.01), ("1% to 10%", 0.01, 0.1), ("10% or more", 0.1, np.inf))


@dataclass(frozen=True)
class Subgroup:
    """`error` is the mean distance of the other columns among its rows, and `chance` that of a resample."""

    column: str
    value: str
    real_share: float
    released_share: float
    error: float
    chance: float


@dataclass(frozen=True)
class SubgroupBand:
    """Means over the groups of one size. `size_error` is how far off a group's share is, relative to it."""

    size: str
    groups: int
    size_error: float
    error: float
    chance: float
    misleads: bool


@dataclass(frozen=True)
class SubgroupErrors:
    bands: list[SubgroupBand]
    worst: list[Subgroup]
    vanished: int
    sampled: bool
    missized: list[Subgroup]  # far too common or too rare in the release, the largest gap first


def group_errors(
    pair: TablePair, real: BinnedColumns, released: BinnedColumns, resampled: BinnedColumns
) -> SubgroupErrors:
    variables = list(pair.real.variables.values())
    categories = [position for position, each in enumerate(variables) if each.is_category and len(real) > 1]
    partners = _partners(categories, len(real), affordable_groups(real, released))
    groups = []
    for by, others in partners.items():
        counts = np.bincount(real[by])
        shares = [np.bincount(bins[by], minlength=len(counts)) / bins.shape[1] for bins in (real, released)]
        errors = [
            np.mean([distances_within(real, bins, by, other) for other in others], axis=0)
            for bins in (released, resampled)
        ]
        for code in np.flatnonzero(counts[1:] >= _MIN_ROWS):
            figures = (float(each[code + 1]) for each in (*shares, *errors))
            groups.append(Subgroup(variables[by].name, variables[by].labels[code], *figures))
    missized = [group for group in groups if _is_missized(group, pair, len(groups))]
    bands = [(size, [each for each in groups if low <= each.real_share < high]) for size, low, high in _BANDS]
    return SubgroupErrors(
        bands=[_band(size, members, pair) for size, members in bands if members],
        worst=sorted(groups, key=lambda group: group.chance - group.error)[:_MAX_WORST],
        vanished=sum(group.released_share == 0 for group in groups),
        sampled=sum(map(len, partners.values())) < len(categories) * (len(real) - 1),
        missized=sorted(missized, key=lambda each: -abs(each.real_share - each.released_share))[:_MAX_WORST],
    )


def _partners(categories: list[int], columns: int, most_pairs: int) -> dict[int, list[int]]:
    """For each category column, the columns to compare within its groups."""
    rng = seeded()
    chosen = rng.permutation(categories)[: most_pairs // _MIN_PARTNERS].tolist()
    return {
        by: rng.permutation(np.delete(np.arange(columns), by))[: most_pairs // len(chosen)].tolist()
        for by in chosen
    }


def _band(size: str, groups: list[Subgroup], pair: TablePair) -> SubgroupBand:
    figures = [(abs(each.released_share / each.real_share - 1), each.error, each.chance) for each in groups]
    size_error, error, chance = np.mean(figures, axis=0).tolist()
    # Groups of different columns may be the same rows, so only those of one column count as independent.
    share = sum(each.real_share for each in groups) / len({each.column for each in groups})
    noise = pair.between_samples(chance) + critical(len(_BANDS)) * pair.spread / share**0.5 / 2
    return SubgroupBand(
        size, len(groups), size_error, error, chance, error > max(noise, chance + _LARGE_ERROR)
    )


def _is_missized(group: Subgroup, pair: TablePair, tests: int) -> bool:
    low, high = sorted((group.real_share, group.released_share))
    if high < _LARGE_RATIO * low:
        return False
    code = pair.real.variables[group.column].labels.index(group.value)
    real, released = (np.flatnonzero(table[group.column] == code) for table in pair.both)
    return pair.counts_differ(real, released, tests)


def judge_groups(groups: SubgroupErrors) -> Finding | None:
    if not groups.bands:
        return None
    small, large = groups.bands[0], groups.bands[-1]
    text = f"Groups with {small.size} of the rows are {percent(small.error)} off"
    text += "." if small is large else f", against {percent(large.error)} for those with {large.size}."
    if groups.missized:
        worst = groups.missized[0]
        return warning(
            f"{quoted(worst.column)} is {quoted(worst.value)} in {percent(worst.real_share)} of real rows and "
            f"{percent(worst.released_share)} of released rows.",
            text,
            harm=min(0.2 + 4 * abs(worst.real_share - worst.released_share), 0.9),
        )
    if small.misleads:
        return warning(text, "Draw no conclusions about groups of that size.", harm=0.15)
    return reassurance(text)
