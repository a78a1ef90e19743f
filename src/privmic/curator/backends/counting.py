"""Many count tables in one pass over columns of codes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import iadd
from os import cpu_count

import numpy as np
from numpy.typing import NDArray

from privmic.arrays import Codes, Index, Integers
from privmic.compiled import compiled

# One side of a table: the row of the code matrix that it reads, and the group of each code.
Side = tuple[int, Integers]

_BLOCK_ROWS = 4096
_WORK_FOR_THREADS = 2_000_000


def count_tables(codes: Codes, sides: Sequence[Side], tables: Sequence[Sequence[int]]) -> list[Integers]:
    """Count each table, given as positions among `sides`, flattened. `codes` holds one column a row."""
    sources = np.array([source for source, _ in sides], dtype=np.int64)
    groups = np.concatenate([side_groups for _, side_groups in sides]).astype(np.uint16)
    group_starts = np.cumsum([0] + [len(side_groups) for _, side_groups in sides])
    sizes = np.maximum.reduceat(groups, group_starts[:-1]).astype(np.int64) + 1
    members = np.array([side for table in tables for side in table], dtype=np.int64)
    member_starts = np.cumsum([0] + [len(table) for table in tables])
    cell_starts = np.append(0, np.cumsum(np.multiply.reduceat(sizes[members], member_starts[:-1])))

    def count_rows(start: int, stop: int) -> Integers:
        counts = np.zeros(cell_starts[-1], dtype=np.int64)
        grouped, cells = np.empty((len(sides), _BLOCK_ROWS), np.uint16), np.empty(_BLOCK_ROWS, np.uint32)
        # Blocks keep every side's groups in cache while all the tables that share it are counted.
        for first in range(start, stop, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, stop - first)
            _group(codes, first, rows, sources, groups, group_starts, grouped)
            _count(grouped, rows, sizes, members, member_starts, cell_starts, cells, counts)
        return counts

    return np.split(summed_over_rows(count_rows, codes.shape[1], len(tables)), cell_starts[1:-1])


def summed_over_rows(count_rows: Callable[[int, int], Integers], height: int, tables: int) -> Integers:
    """Counts add up over ranges of rows, so a long job gives each core a range."""
    if height * tables < _WORK_FOR_THREADS:
        return count_rows(0, height)
    bounds = np.linspace(0, height, min(cpu_count() or 1, 8) + 1).astype(int).tolist()
    with ThreadPoolExecutor(len(bounds) - 1) as pool:
        return reduce(iadd, pool.map(count_rows, bounds[:-1], bounds[1:]))


@compiled()
def add_digit(cells: NDArray[np.int32], size: int, codes: Codes, groups: Integers) -> None:
    """Splits each row's cell by the group of its code, of which there are `size`. A size of 0 starts anew."""
    for row in range(len(cells)):
        cells[row] = cells[row] * size + groups[codes[row]]


@compiled()
def _group(
    codes: Codes, first: int, rows: int, sources: Integers, groups: Codes, starts: Integers, grouped: Codes
) -> None:
    for side in range(len(sources)):
        source, start = sources[side], np.uint64(starts[side])
        for row in range(np.uint64(rows)):
            grouped[side, row] = groups[start + codes[source, np.uint64(first) + row]]


@compiled()
def _count(
    grouped: Codes,
    rows: int,
    sizes: Integers,
    members: Integers,
    member_starts: Integers,
    cell_starts: Integers,
    cells: Index,
    counts: Integers,
) -> None:
    for table in range(len(cell_starts) - 1):
        for member in range(member_starts[table], member_starts[table + 1]):
            side = members[member]
            size = np.uint32(sizes[side] * (member > member_starts[table]))  # 0 clears the last table's cells
            for row in range(rows):
                cells[row] = cells[row] * size + grouped[side, row]
        start = np.uint64(cell_starts[table])
        for row in range(rows):
            counts[start + cells[row]] += 1
