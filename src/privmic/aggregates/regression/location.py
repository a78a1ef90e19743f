"""Where a column's numbers lie and how widely they spread, however loose its range is or if it has none."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from privmic.aggregates.regression.spending import Purse
from privmic.arrays import Floats
from privmic.curator.curator import NoisyCounts
from privmic.curator.queries.marginals import Marginal
from privmic.curator.queries.regression_rows import NumberTerm
from privmic.schema.coding import Axis, Magnitudes

STEP = "centre and scale the columns"
_POWERS = 2.0 ** (np.arange(-40 * 8, 64 * 8) / 8)
_FINE_CELLS = 1024
_MEDIAN, _TWO_THIRDS = Fraction(1, 2), Fraction(2, 3)
_MEDIAN_PRECISION, _SPREAD_PRECISION, _FAR_PRECISION = 32, 45, 130
_TIES_PRECISION = 25
_FAR = 2.5  # scales from the centre, where a normal column has next to nobody
_LONG_TAIL = 0.04  # the share of people that far out which makes a tail as long as any, and counts as 1
_EVEN_TAIL, _SKEWED_TAIL, _TAIL_DOUBT = 0.3, 1.7, 0.5  # what is expected of it beforehand


def locate(purse: Purse, term: NumberTerm, most: float) -> tuple[NumberTerm, float, float]:
    """The term about its median and in about standard deviations, the share of people at that, and its long tail.

    The scale is that of the others alone, so a column that is mostly zeros is scaled as an indicator is.
    """
    low, high = term.bounds
    edges = np.concatenate([-_POWERS, _POWERS, np.linspace(low, high, 257)])
    for precision, part in ((_MEDIAN_PRECISION, 0.17), (0.9 * _MEDIAN_PRECISION, 0.1)):
        edges = np.unique(edges.clip(low, high))
        edges = np.append(edges, np.nextafter(edges[-1], np.inf))
        # Next to a mass of zeros, the many empty cells of tiny numbers would outweigh it.
        surprises = (-0.5 * np.log2(np.abs(edges[1:]) + 1e-30)).clip(0, 6) * (
            (edges[:-1] > 0) | (edges[1:] <= 0)
        )
        cell = quantile_cell(purse, term, edges, _MEDIAN, purse.share(precision, most * part), surprises)
        start, stop = edges[cell : cell + 2]
        edges = np.linspace(edges[max(cell - 1, 0)], edges[min(cell + 2, len(edges) - 1)], _FINE_CELLS)
    centre = float(start + stop) / 2
    tie = max(stop - start, abs(centre) * 1e-12, _POWERS[0])
    (others,) = purse.curator.measure(
        STEP, [_by_distance(term, centre, np.array([tie]))], [purse.share(_TIES_PRECISION, 0.08 * most)]
    )
    spread = replace(purse, people=max(others.counts[0], others.std))
    for _ in range(2):
        scale = _spread(purse, term, centre, tie, spread.share(_SPREAD_PRECISION, 0.45 * most))
        term, tie = replace(term, centre=centre, scale=scale), _FAR * scale
        sides = _count_sides(purse, term, purse.share(_FAR_PRECISION, 0.2 * most))
        # With few people off the centre, noise can pick a scale that is far too small. Most are then far out.
        if sides.counts[0] < max(0.4 * spread.people, 2.5 * sides.std):
            break
    return term, max(1 - spread.people / purse.people, 0), _long_tail(sides, spread.people)


def _count_sides(purse: Purse, term: NumberTerm, share: float) -> NoisyCounts:
    """The people who are far out, those between one scale and that far below the centre, and those above it."""
    edges = term.centre + term.scale * np.array([-np.inf, -_FAR, -1, 1, _FAR, np.inf])
    cells = Axis.of(Magnitudes(term.field, edges), np.array([0, 1, 3, 2, 0, 3]))
    return purse.curator.measure(STEP, [Marginal((cells,))], [share])[0]


def _long_tail(sides: NoisyCounts, people: float) -> float:
    """From 0 to 1. Where noise hides the few who are far out, a lopsided column is taken to have them."""
    (far, below, above, _), std, full = sides.counts, sides.std, _LONG_TAIL * people
    expected = _SKEWED_TAIL * abs(above - below) / (abs(above) + abs(below) + std) - _EVEN_TAIL
    trust = 1 / (1 + (std / full / _TAIL_DOUBT) ** 2)
    return float(np.clip(expected + trust * ((far - 0.5 * std) / full - expected), 0, 1))


def _by_distance(term: NumberTerm, centre: float, distances: Floats) -> Marginal:
    """Rows by the last of these distances that they are from the centre. The last cell has all others."""
    cells = np.arange(len(distances))
    edges = np.concatenate([[-np.inf], centre - distances[::-1], centre + distances, [np.inf]])
    folded = np.concatenate([cells[::-1], [len(cells)], cells, [len(cells)]])
    return Marginal((Axis.of(Magnitudes(term.field, edges), folded),))


def quantile_cell(
    purse: Purse, term: NumberTerm, edges: Floats, level: Fraction, share: float, surprises: Floats
) -> int:
    histogram = Marginal.of(Magnitudes(term.field, edges))
    return purse.quantile_cell(STEP, histogram, level, surprises, share)


def _spread(purse: Purse, term: NumberTerm, centre: float, tie: float, share: float) -> float:
    """From the distances that are more than a tie. Their median could be that of a mass just beside the centre."""
    reach = max(term.bounds[1] - centre, centre - term.bounds[0], 4 * tie)
    distances = tie * 2 ** np.arange(0, np.log2(reach / tie) + 0.25, 0.25)
    likely = reach / 4 if reach < _POWERS[-1] / 4 else abs(centre) if abs(centre) > 4 * tie else 1.0
    likely = likely**0.5 if term.field.type == "integer" and abs(centre) < 1 else likely  # as counts are
    histogram = _by_distance(term, centre, distances)
    surprises = 0.35 * np.abs(np.log2(distances / likely))
    return 1.25 * float(distances[purse.quantile_cell(STEP, histogram, _TWO_THIRDS, surprises, share)])
