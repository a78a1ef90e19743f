"""How far apart two tables are in the joint distributions of a few columns at a time."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb, prod

import numpy as np
from numpy.typing import NDArray

from privmic.arrays import Floats, Integers
from privmic.assess.ranking import places
from privmic.assess.records import Records, seeded

BinnedColumns = NDArray[np.int32]  # columns × rows; bin 0 holds missing values

MAX_GROUPS = 300
_MIN_GROUPS = 30
_MAX_ROW_VISITS = 60_000_000
_MAX_GROUPS_TO_SHUFFLE = 5_000_000
_MAX_DENSE_CELLS = 1 << 20


def to_bins(records: Records, real: Records) -> BinnedColumns:
    """Numbers are cut at the real table's deciles."""
    bins = np.empty((len(real.variables), len(records)), np.int32)
    for row, (name, variable) in zip(bins, real.variables.items(), strict=True):
        values = records[name]
        codes = values if variable.is_category else places(_deciles(variable.present), values)
        row[:] = np.where(np.isnan(values), 0, codes + 1)
    return bins


def _deciles(present: Floats) -> Floats:
    ranks = (np.arange(1, 10) / 10 * (len(present) - 1)).astype(np.int64)
    return np.unique(np.sort(present)[ranks]) if len(present) else present


def affordable_groups(real: BinnedColumns, released: BinnedColumns) -> int:
    """Long tables are scored on fewer groups of columns. Fewer rows would inflate the error."""
    return max(_MIN_GROUPS, min(MAX_GROUPS, _MAX_ROW_VISITS // (real.shape[1] + released.shape[1])))


@lru_cache(8)
def column_groups(columns: int, width: int, most: int) -> Sequence[tuple[int, ...]]:
    """All groups of `width` columns, or a seeded sample of `most` of them."""
    total = comb(columns, width)
    is_short = total <= _MAX_GROUPS_TO_SHUFFLE
    ranks = seeded().permutation(total)[:most] if is_short else seeded().choice(total, most, False)
    return [_nth_group(int(rank), columns, width) for rank in ranks]


def _nth_group(rank: int, columns: int, width: int) -> tuple[int, ...]:
    """In the order of itertools.combinations, without listing the millions before it."""
    group: list[int] = []
    column = 0
    while len(group) < width:
        starting_here = comb(columns - column - 1, width - len(group) - 1)
        if rank < starting_here:
            group.append(column)
        else:
            rank -= starting_here
        column += 1
    return tuple(group)


def marginal_error(real: BinnedColumns, released: BinnedColumns, width: int) -> float:
    """The mean total variation distance over groups of `width` columns, which the tables must have."""
    groups = column_groups(len(real), width, affordable_groups(real, released))
    return float(distances(real, released, groups).mean())


def distances(real: BinnedColumns, released: BinnedColumns, groups: Sequence[tuple[int, ...]]) -> Floats:
    counts = (_joint_counts(real, released, group)[1:] for group in groups)
    return np.array([np.abs(ours / ours.sum() - theirs / theirs.sum()).sum() / 2 for ours, theirs in counts])


def distances_within(real: BinnedColumns, released: BinnedColumns, by: int, column: int) -> Floats:
    """The distance in `column` among the rows of each bin of `by`; 1 where either table has no such rows."""
    cells, *counts = _joint_counts(real, released, (by, column))
    owners = cells // (max(real[column].max(), released[column].max()) + 1)
    first, second = (each / np.maximum(np.bincount(owners, each), 1)[owners] for each in counts)
    return 1 - np.bincount(owners, np.minimum(first, second)).astype(np.float64)


def _joint_counts(
    real: BinnedColumns, released: BinnedColumns, group: tuple[int, ...]
) -> tuple[Integers, ...]:
    """The numbers of the group's cells, and each table's count in them."""
    sizes = [int(max(real[column].max(), released[column].max())) + 1 for column in group]
    keys = [_cell_numbers(bins, group, sizes) for bins in (real, released)]
    if prod(sizes) <= _MAX_DENSE_CELLS:
        cells = np.arange(prod(sizes))
    else:
        cells, positions = np.unique(np.concatenate(keys), return_inverse=True)
        keys = np.split(positions, [real.shape[1]])
    return cells, *(np.bincount(each, minlength=len(cells)) for each in keys)


def _cell_numbers(bins: BinnedColumns, group: tuple[int, ...], sizes: Sequence[int]) -> Integers:
    numbers: Integers = bins[group[0]].astype(np.int64)
    for column, size in zip(group[1:], sizes[1:], strict=True):
        numbers *= size
        numbers += bins[column]
    return numbers
