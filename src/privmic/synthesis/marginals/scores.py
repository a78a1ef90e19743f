"""How strongly two variables depend on each other, and where to cut them, read off noisy tables for free."""

from collections.abc import Sequence

import numpy as np

from privmic.arrays import Floats
from privmic.dependence.grids import best_cuts, table_mic
from privmic.dependence.linear import table_mahalanobis, table_pearson
from privmic.domain.variables import Coarsening, Variable
from privmic.schema.coding import Intervals
from privmic.synthesis.fitting.factor import Factor
from privmic.synthesis.fitting.priors import basis_of
from privmic.synthesis.marginals.measurements import (
    Measurement,
    shares_of,
)

_EVENNESS = 0.002
_CLEAR_GAIN = 9.0  # in χ², over independence


def denoise(measurements: Sequence[Measurement], first: Variable, second: Variable) -> Floats:
    """Counts over two variables' levels: independence, moved as far as tables of that pair justify."""
    factor = Factor((first.whole,), second.whole, basis_of, measurements)
    independent = first.counts.sum() * np.outer(
        shares_of(first, measurements), shares_of(second, measurements)
    )
    before = factor.loss(independent)
    table, _ = factor.fit(independent, independent.sum(axis=0), max_steps=12)
    return table if before - factor.loss(table) > _CLEAR_GAIN else independent


def score_of(score: str, table: Floats, first: Variable, second: Variable) -> float:
    if score == "mic":
        order = [
            each.ordered and not (each.has_missing and own[-1].any())
            for each, own in ((first, table), (second, table.T))
        ]
        return table_mic(table, min(int(table.sum() ** 0.6), table.size, 64), *order)
    present = table[: len(first.present_counts), : len(second.present_counts)]
    measure = table_pearson if score == "pearson" else table_mahalanobis
    return measure(present, _positions(first), _positions(second))


def informative_views(feature: Variable, table: Floats, counts: Sequence[int]) -> list[Coarsening]:
    """For each count, the view of that many groups that says the most about the table's other variable.

    Cuts that only the target cares about would lump most rows together, so a faint class is added for each
    level: cutting evenly is then informative too.
    """
    present = table[: len(feature.present_counts)] + 1e-9
    order = np.arange(len(present)) if feature.ordered else _by_effect(present)
    classes = np.hstack([present, _EVENNESS * np.diag(present.sum(axis=1))])
    cuts = best_cuts(classes[order], max(counts))
    return [feature.view(cuts[min(count, len(cuts)) - 1][1][np.argsort(order)]) for count in counts]


def _by_effect(table: Floats) -> np.ndarray:
    """Categories in the order of their first correspondence-analysis score."""
    rows, columns = table.sum(axis=1, keepdims=True), table.sum(axis=0) + 1e-12
    residuals = (table - rows * columns / table.sum()) / np.sqrt(rows * columns)
    return np.argsort(
        np.linalg.svd(residuals, full_matrices=False)[0][:, 0] / np.sqrt(rows[:, 0]), kind="stable"
    )


def _positions(variable: Variable) -> Floats:
    """Each present level's mean value, scaled to [0, 1]; for categories, their place in the schema's list."""
    coding, counts = variable.histogram.coding, variable.histogram.counts[:-1]
    if isinstance(coding, Intervals):
        values = (coding.edges[1:] - 1 + coding.starts) / 2 - coding.lattice.low
        span = coding.lattice.high - coding.lattice.low
    else:
        values, span = np.arange(len(counts), dtype=np.float64), len(counts) - 1
    return np.asarray(
        np.bincount(variable.level_of_code[:-1], values * counts) / variable.present_counts / max(span, 1)
    )
