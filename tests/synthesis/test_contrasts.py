"""Weighted sums of a marginal, measured in place of its cells."""

import numpy as np
import pytest

from privmic.arrays import contracted
from privmic.domain.histograms import NoisyHistogram
from privmic.domain.variables import Variable
from privmic.schema.coding import Field, Intervals, Lattice
from privmic.schema.column import Column
from privmic.synthesis.fitting.observations import Observations
from privmic.synthesis.marginals.contrasts import CONTRAST_UNITS, ContrastClique
from privmic.synthesis.marginals.measurements import Measurement
from privmic.synthesis.marginals.scores import denoise

LEVELS, ROWS, STD = 24, 20_000, 80.0


def variable(position, counts):
    coding = Intervals(
        Field(f"x{position}", "integer"), Lattice(1, 0, LEVELS - 1), np.arange(LEVELS, dtype=float)
    )
    column = Column(type="integer", range=(0, LEVELS - 1))
    histogram = NoisyHistogram(column, coding, np.append(counts, 0), 1.0, LEVELS)
    return Variable(position, f"x{position}", histogram, np.arange(LEVELS))


@pytest.fixture(scope="module")
def pair():
    first, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    ranks = [
        np.argsort(np.argsort(each)) * LEVELS // ROWS
        for each in (first, 0.4 * first + 0.3 * first**2 + noise)
    ]
    table = np.bincount(ranks[0] * LEVELS + ranks[1], minlength=LEVELS**2).reshape(LEVELS, -1).astype(float)
    return table, (variable(0, table.sum(axis=1)), variable(1, table.sum(axis=0)))


def measured(table, views, std, random, with_contrasts=True):
    contrasts = ()
    if with_contrasts:
        design = ContrastClique.of(views, [True, True])
        views, contrasts = design.views, tuple(each / CONTRAST_UNITS for each in design.weights)
    weights = [
        own[view.groups]
        for own, view in zip(contrasts or [np.eye(each.size) for each in views], views, strict=True)
    ]
    sums = contracted(table, weights).reshape([each.shape[1] for each in weights])
    return Measurement(tuple(views), sums + random.normal(0, std, sums.shape), std, contrasts)


def test_contrasts_beat_counts_of_the_same_cost(pair):
    (table, variables), random = pair, np.random.default_rng(1)
    eighths = [np.eye(8)[np.arange(LEVELS) // 3]] * 2

    def error(groups, with_contrasts):
        views = [each.even_view(groups) for each in variables]
        fits = [denoise([measured(table, views, STD, random, with_contrasts)], *variables) for _ in range(15)]
        return sum(np.abs(contracted(each - table, eighths)).sum() for each in fits)

    contrasts, counts = (min(error(groups, each) for groups in (4, 5, 8)) for each in (True, False))
    assert contrasts < 0.9 * counts


def test_a_margin_is_read_off_the_constant_contrast(pair):
    table, variables = pair
    exact = measured(table, [each.even_view(5) for each in variables], 1e-9, np.random.default_rng(0))
    margin = exact.summed_over(1)
    assert np.allclose(margin.counts, table.sum(axis=1) @ margin.weights[0])
    assert margin.std == exact.std / exact.contrasts[1][0, 0]


def test_strength_is_the_share_that_independence_misplaces(pair):
    (table, variables), random = pair, np.random.default_rng(0)
    views, even = [each.even_view(6) for each in variables], np.full_like(table, ROWS / LEVELS**2)
    counted = measured(table, views, 1.0, random, with_contrasts=False).strength
    assert measured(table, views, 1.0, random).strength == pytest.approx(counted, rel=0.15)
    assert measured(even, views, 20.0, random).strength < 0.25 * counted


def test_repeats_are_pooled_and_take_no_more_room(pair):
    (table, variables), random = pair, np.random.default_rng(0)
    repeats = [measured(table, [each.even_view(5) for each in variables], STD, random) for _ in range(3)]
    once, thrice = (
        Observations(tuple(each.whole for each in variables), own) for own in (repeats[:1], repeats)
    )
    assert np.allclose(thrice.precisions, 3 * once.precisions, rtol=0.01)
    assert np.allclose(thrice.sums, np.mean([each.counts.ravel() for each in repeats], axis=0), atol=1)
