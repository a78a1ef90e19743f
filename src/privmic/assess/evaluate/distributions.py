"""Each column's real and released distribution, in the form that a chart needs."""

from dataclasses import dataclass

import numpy as np

from privmic.arrays import Floats
from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.sampling import TablePair, critical
from privmic.assess.marginals import BinnedColumns, distances, to_bins
from privmic.assess.ranking import places
from privmic.assess.records import RecordColumn, seeded
from privmic.assess.results import percent, round_step
from privmic.schema.coding import MISSING
from privmic.schema.names import listed, quoted

_MAX_BARS = 24
_MAX_CATEGORIES = 8
_TAIL = 0.005
_LARGE_ERROR = 0.05  # beyond what chance causes


@dataclass(frozen=True)
class Bar:
    label: str
    real: float
    released: float


@dataclass(frozen=True)
class ColumnFit:
    """A number's bars are labelled by their lower ends, and the outer two include the tails."""

    name: str
    kind: str
    error: float
    chance: float
    bars: list[Bar]
    missing: Bar
    misleads: bool


def bin_tables(pair: TablePair) -> tuple[BinnedColumns, BinnedColumns, BinnedColumns]:
    """The real rows, the released ones, and as many real ones drawn with replacement, whose error is chance's."""
    real = to_bins(pair.real, pair.real)
    drawn = np.sort(seeded().integers(len(pair.real), size=len(pair.released)))
    return real, to_bins(pair.released, pair.real), real.take(drawn, axis=1)


def fit_columns(
    pair: TablePair, bins: tuple[BinnedColumns, BinnedColumns, BinnedColumns] | None = None
) -> list[ColumnFit]:
    """The least faithful first."""
    real_bins, *others = bins or bin_tables(pair)
    errors, chances = (
        distances(real_bins, each, [(at,) for at in range(len(each))]).tolist() for each in others
    )
    fits = []
    for (name, real), error, chance in zip(pair.real.variables.items(), errors, chances, strict=True):
        released = pair.released.variables[name]
        bars = _category_bars(real, released) if real.is_category else _number_bars(real, released)
        missing = Bar(MISSING, *(float(np.isnan(each.values).mean()) for each in (real, released)))
        noise = pair.between_samples(chance) + critical(len(errors)) * pair.spread / 2
        fits.append(
            ColumnFit(
                name, real.kind, error, chance, bars, missing, error > max(noise, chance + _LARGE_ERROR)
            )
        )
    return sorted(fits, key=lambda fit: -fit.error)


def judge_columns(fits: list[ColumnFit]) -> Finding:
    if poor := [each for each in fits if each.misleads]:
        text = f"The distribution of {quoted(poor[0].name)} is {percent(poor[0].error)} off."
        others = f"Do not rely on {listed([each.name for each in poor[1:]], 4)} either." if poor[1:] else ""
        return warning(text, others, harm=min(0.1 + 1.5 * (poor[0].error - poor[0].chance), 0.99))
    worst = f"{quoted(fits[0].name)}, overlaps the real one by {percent(1 - fits[0].error)}"
    return reassurance(f"The least faithful column, {worst}.")


def _category_bars(real: RecordColumn, released: RecordColumn) -> list[Bar]:
    labels = released.labels  # the real ones, and one more if the release has others
    first, second = (
        np.bincount(each.present.astype(np.int64), minlength=len(labels)) / len(each.values)
        for each in (real, released)
    )
    order = np.argsort(-np.maximum(first, second), kind="stable")
    shown, rest = np.split(order, [_MAX_CATEGORIES - (len(order) > _MAX_CATEGORIES)])
    bars = [Bar(labels[each], float(first[each]), float(second[each])) for each in shown]
    if len(rest):
        bars.append(Bar(f"{len(rest):,} more", float(first[rest].sum()), float(second[rest].sum())))
    return bars


def _number_bars(real: RecordColumn, released: RecordColumn) -> list[Bar]:
    if not len(real.present):
        return []
    starts = _bar_starts(real.present)
    first, second = (
        np.bincount(places(np.nextafter(starts[1:], -np.inf), each.present), minlength=len(starts))
        / len(each.values)
        for each in (real, released)
    )
    return [Bar(*bar) for bar in zip(real.texts(starts), first.tolist(), second.tolist(), strict=True)]


def _bar_starts(values: Floats) -> Floats:
    """Multiples of a round width, so that rounded values fall evenly and no label is a real extreme."""
    low, high = np.sort(values)[np.rint(np.array([_TAIL, 1 - _TAIL]) * (len(values) - 1)).astype(int)].clip(
        -1e300, 1e300
    )
    if low == high:
        return np.array([low])
    finest = max((high - low) / _MAX_BARS, np.diff(np.unique(values[:10_000])).min(initial=high - low) * 0.99)
    width, power = round_step(finest), int(np.floor(np.log10(finest)))
    first, last = (np.floor(each / width + 1e-9) for each in (low, high))
    return np.array([round(float(first + step) * width, -power) for step in range(int(last - first) + 1)])
