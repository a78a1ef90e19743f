"""Equivalence classes: the rows that agree on every quasi-identifier. Missing is a value like any other."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.arrays import Floats, Integers
from privmic.assess.records import Records, distinct_people

_BAND_STARTS = (1, 2, 3, 5, 10, 20, 100)


@dataclass(frozen=True)
class SizeBand:
    """A person counts in the band of their smallest class."""

    smallest: int
    largest: int | None
    classes: int
    people: int


@dataclass(frozen=True)
class Anonymity:
    k: int
    classes: int
    unique_people: int
    unique_share: float
    sizes: list[SizeBand]


def dense_ranks(values: Floats | Integers) -> Integers:
    """0 for the least value, 1 for the next and so on. NaN comes last."""
    return pl.Series(values).rank("dense").to_numpy().astype(np.int64) - 1


def number_classes(columns: Iterable[Floats]) -> Integers:
    """The class of each row, numbered from 0 without gaps."""
    keys = np.zeros(1, np.int64)
    for ranks in map(dense_ranks, columns):
        if int(keys.max()) * len(ranks) > 2**62:
            keys = dense_ranks(keys)
        keys = keys * (ranks.max() + 1) + ranks
    return dense_ranks(keys)


def distinct_in_class(classes: Integers, items: Integers, class_count: int = 0) -> Integers:
    """How many different items, such as people, each class holds."""
    span = items.max() + 1
    pairs = pl.Series(classes * span + items).unique().to_numpy()
    return np.bincount(pairs // span, minlength=class_count)


def measure_anonymity(classes: Integers, people: Integers) -> Anonymity:
    sizes = distinct_in_class(classes, people)
    crowds = np.full(people.max() + 1, len(people))
    np.minimum.at(crowds, people, sizes[classes])
    class_counts, head_counts = (
        np.histogram(each, [*_BAND_STARTS, np.inf])[0].tolist() for each in (sizes, crowds)
    )
    ends = [*(start - 1 for start in _BAND_STARTS[1:]), None]
    bands = [SizeBand(*band) for band in zip(_BAND_STARTS, ends, class_counts, head_counts, strict=True)]
    return Anonymity(int(sizes.min()), len(sizes), head_counts[0], head_counts[0] / len(crowds), bands)


@dataclass(frozen=True)
class LinkageAttack:
    """Counts of people in the first table."""

    columns: list[str]
    matched: int  # share their values with somebody in the second table
    reidentified: int  # alone with those values in both tables
    reidentified_share: float
    confirmed: int | None  # of those, matched to their own id; None unless both tables have ids


def measure_linkage(records: Records, other: Records, ids: pl.Series | None) -> LinkageAttack:
    """Both have the same columns. `ids` are those of the rows of `records`, then of `other`."""
    classes = number_classes(np.append(records[name], other[name]) for name in records.variables)
    ours, theirs = np.split(classes, [len(records)])
    class_count = int(classes.max()) + 1
    here = distinct_in_class(ours, records.people, class_count)[ours]
    there = distinct_in_class(theirs, other.people, class_count)[ours]
    alone = (here == 1) & (there == 1)
    confirmed = None
    if ids is not None:
        together = distinct_in_class(classes, ids.rank("dense").to_numpy().astype(np.int64))[ours]
        confirmed = distinct_people(records.people[alone & (together == 1)])
    matched, reidentified = (distinct_people(records.people[rows]) for rows in (there > 0, alone))
    share = reidentified / distinct_people(records.people)
    return LinkageAttack(list(records.variables), matched, reidentified, share, confirmed)
