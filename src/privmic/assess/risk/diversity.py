"""What a class gives away about a sensitive column: l-diversity and t-closeness."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.arrays import Floats, Integers
from privmic.assess.records import RecordColumn, Records, distinct_people
from privmic.assess.risk.classes import dense_ranks, distinct_in_class

_MAX_EXAMPLES = 10


@dataclass(frozen=True)
class OpenClass:
    """Several people who all have the same sensitive value, so that placing someone among them reveals it."""

    quasi: dict[str, str]
    value: str
    people: int


@dataclass(frozen=True)
class Diversity:
    column: str
    distinct_l: int
    entropy_l: float
    t: float
    open_classes: int
    people_in_open_classes: int
    largest_open_classes: list[OpenClass]


def measure_diversity(classes: Integers, quasi: Records, sensitive: RecordColumn) -> Diversity:
    rows = pl.DataFrame({"class": classes, "value": dense_ranks(sensitive.values), "person": quasi.people})
    held = rows.unique().group_by("class", "value").len().sort("class", "value").cast(pl.Int64)
    owners, values, counts = (column.to_numpy() for column in held)
    shares = counts / np.bincount(owners, counts)[owners]
    overall = np.bincount(values, counts) / counts.sum()
    if sensitive.is_category:  # all values are equally far apart
        distances = np.bincount(owners, np.maximum(shares - overall[values], 0)).astype(np.float64)
    else:
        distances = _ordered_distances(owners, values, shares, overall)
    varieties, sizes = np.bincount(owners), distinct_in_class(classes, quasi.people)
    is_open = (varieties == 1) & (sizes > 1)
    largest = np.flatnonzero(is_open)[np.argsort(-sizes[is_open], kind="stable")[:_MAX_EXAMPLES]]
    return Diversity(
        column=sensitive.name,
        distinct_l=int(varieties.min()),
        entropy_l=float(np.exp(np.bincount(owners, -shares * np.log(shares)).min())),
        t=max(float(distances.max()), 0.0),
        open_classes=int(is_open.sum()),
        people_in_open_classes=distinct_people(quasi.people[is_open[classes]]),
        largest_open_classes=[
            _open_class(quasi, sensitive, int((classes == each).argmax()), int(sizes[each]))
            for each in largest
        ],
    )


def _ordered_distances(owners: Integers, values: Integers, shares: Floats, overall: Floats) -> Floats:
    """Earth mover's distance between ranks: the area between a class's cumulative shares and the table's.

    A class's curve is flat between its values, so each stretch is summed from prefix sums of the table's
    curve. That keeps the work linear when there are many classes and many values.
    """
    curve = overall.cumsum()
    area = np.concatenate([[0], curve.cumsum()])
    is_last = np.append(owners[1:] != owners[:-1], True)
    level = shares.cumsum() - owners  # every earlier class adds 1
    start, end = values, np.where(is_last, len(curve), np.roll(values, -1))
    crossing = np.clip(np.searchsorted(curve, level), start, end)
    stretches = level * (2 * crossing - start - end) + area[start] + area[end] - 2 * area[crossing]
    before_first = area[values[np.roll(is_last, 1)]]
    return np.asarray((before_first + np.bincount(owners, stretches)) / max(len(curve) - 1, 1), np.float64)


def _open_class(quasi: Records, sensitive: RecordColumn, row: int, people: int) -> OpenClass:
    values = {name: each.text(each.values[row]) for name, each in quasi.variables.items()}
    return OpenClass(values, sensitive.text(sensitive.values[row]), people)
