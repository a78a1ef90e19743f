"""Many count tables in one pass over columns of codes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

import numpy as np

from privmic.arrays import Codes, Integers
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
        _count(
            codes,
            start,
            stop,
            sources,
            groups,
            group_starts,
            sizes,
            members,
            member_starts,
            cell_starts,
            counts,
        )
        return counts

    return np.split(summed_over_rows(count_rows, codes.shape[1], len(tables)), cell_starts[1:-1])


def summed_over_rows(count_rows: Callable[[int, int], Integers], height: int, tables: int) -> Integers:
    """Counts add up over ranges of rows, so a long job gives each core a range."""
    if height * tables < _WORK_FOR_THREADS:
        return count_rows(0, height)
    bounds = np.linspace(0, height, min(cpu_count() or 1, 8) + 1).astype(int).tolist()
    with ThreadPoolExecutor(len(bounds) - 1) as pool:
        return np.asarray(np.sum(list(pool.map(count_rows, bounds[:-1], bounds[1:])), axis=0))


@compiled()
def _count(
    codes: Codes,
    start: int,
    stop: int,
    sources: Integers,
    groups: Codes,
    group_starts: Integers,
    sizes: Integers,
    members: Integers,
    member_starts: Integers,
    cell_starts: Integers,
    counts: Integers,
) -> None:
    # Blocks keep every side's groups in cache while all the tables that share it are counted.
    grouped = np.empty((len(sources), _BLOCK_ROWS), dtype=np.uint16)
    cells = np.empty(_BLOCK_ROWS, dtype=np.uint32)
    for first in range(start, stop, _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, stop - first)
        for side in range(len(sources)):
            column, lookup, out = codes[sources[side], first:], groups[group_starts[side] :], grouped[side]
            for row in range(rows):
                out[row] = lookup[column[row]]
        for table in range(len(cell_starts) - 1):
            for row in range(rows):
                cells[row] = 0
            for member in range(member_starts[table], member_starts[table + 1]):
                size, digits = np.uint32(sizes[members[member]]), grouped[members[member]]
                for row in range(rows):
                    cells[row] = cells[row] * size + digits[row]
            table_counts = counts[cell_starts[table] :]
            for row in range(rows):
                table_counts[cells[row]] += 1
