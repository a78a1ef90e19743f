"""How many real rows break what the schema declares. It is a notice for the operator, and not private."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from privmic.arrays import Flags, Integers
from privmic.curator.backends.partition import Partition, Store
from privmic.curator.queries.rules import numbers_in
from privmic.schema.conditions import Region
from privmic.schema.names import quoted
from privmic.schema.rules import Columns, Formula, Order, Rule, declared_relations

_MAX_NOTICES = 20


def report_breaches(store: Store, rules: Mapping[Rule, Sequence[Region]], columns: Columns) -> None:
    """Tells the operator how many rows break each thing that the schema declares. The notices are not private."""
    relations = declared_relations(columns)
    groups = [(name, *column.determined_by) for name, column in columns.items() if column.determined_by]
    groups = [group for group in groups if set(group) <= set(columns)]
    words = [*map(str, rules), *(each.words(columns) for each in relations)]
    words += [f"{name} is determined by {' and '.join(keys)}" for name, *keys in groups]
    if not words:
        return
    counts = store.ask(
        partial(_breaches, list(rules.values()), relations, groups, columns),
        lambda parts: np.sum(parts, axis=0),
    )
    for place in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MAX_NOTICES)]:
        rows = "1 row breaks" if counts[place] == 1 else f"{counts[place]:,} rows break"
        logging.getLogger("privmic").warning(f"{rows} the rule {quoted(words[place])}; no released row will.")


def _breaches(
    rules: Sequence[Sequence[Region]],
    relations: Sequence[Order | Formula],
    groups: Sequence[Sequence[str]],
    columns: Columns,
    partition: Partition,
) -> Integers:
    numbers = numbers_in(partition, {name for each in relations for name in each.names}, columns)
    counts = [np.any([_inside(partition, region) for region in regions], axis=0).sum() for regions in rules]
    counts += [each.broken(numbers, columns).sum() for each in relations]
    return np.array(counts + [_outvoted(partition, names) for names in groups], dtype=np.int64)


def _inside(partition: Partition, region: Region) -> Flags:
    flags = [
        (each.holds(cells := partition.cells(each.field)) == truth)[cells.index] for each, truth in region
    ]
    return np.asarray(np.all(flags, axis=0))


def _outvoted(partition: Partition, names: Sequence[str]) -> int:
    """The rows whose value is not the commonest for their keys, within one partition."""
    cells = [partition.columns[name] for name in names]
    table = pl.DataFrame({str(place): each.texts().gather(each.index) for place, each in enumerate(cells)})
    commonest = table.group_by(table.columns).len().group_by(table.columns[1:]).agg(pl.col("len").max())
    return partition.height - int(commonest["len"].sum())
