"""A second count of the columns whose many categories a histogram leaves badly off.

Such an error shows in every marginal that holds the column, so it deserves far more than a histogram's share.
"""

from dataclasses import replace

import numpy as np

from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal
from privmic.domain.histograms import NoisyHistogram
from privmic.domain.stage import noise_level
from privmic.schema.binning import shift_to_total
from privmic.schema.coding import OTHER, Labels

_SHARES = np.linspace(0, 0.12, 25)  # that one column may take, of what is left
_MAX_SHARE = 0.2
_PRICE = 0.5  # how much the error of all else grows, for the share that is taken from it
_MIN_LABELS = 12


def recounted(
    curator: Curator, histograms: dict[str, NoisyHistogram], rows: float
) -> dict[str, NoisyHistogram]:
    wanted = {
        name: share
        for name, each in histograms.items()
        if isinstance(each.coding, Labels)
        and each.coding.size > _MIN_LABELS
        and (share := _deserved(curator, each, rows, len(histograms)))
    }
    scale = curator.left * _MAX_SHARE / max(sum(wanted.values()), _MAX_SHARE)
    queries = [Marginal.of(histograms[name].coding) for name in wanted]
    answers = curator.measure("measure columns", queries, [scale * share for share in wanted.values()])
    return histograms | {
        name: _combined(histograms[name], answer.counts, answer.std, rows)
        for name, answer in zip(wanted, answers, strict=True)
    }


def _deserved(curator: Curator, histogram: NoisyHistogram, rows: float, width: int) -> float:
    """The share that leaves the least error in marginals of three columns."""
    usual = 3 * noise_level(curator, rows, width) ** 0.6
    precisions = _SHARES ** (2 if curator.budget.pure else 1) / curator.std(curator.left) ** 2
    stds = (histogram.std**-2 + precisions) ** -0.5
    # A category that the noise has emptied is taken to hold a little.
    counts = np.maximum(histogram.counts, 0.2 * histogram.std)
    errors = np.minimum(counts, 0.8 * stds[:, None]).sum(axis=1) / (2 * rows)
    return float(_SHARES[np.argmin(min(3 / width, 1) * np.hypot(usual, errors) + _PRICE * usual * _SHARES)])


def _combined(histogram: NoisyHistogram, counts: np.ndarray, std: float, rows: float) -> NoisyHistogram:
    """Missing values and `(other)` stay absent if the histogram found none."""
    assert isinstance(histogram.coding, Labels)
    weight = histogram.std**2 / (histogram.std**2 + std**2)
    present = np.append(np.array(histogram.coding.labels) != OTHER, False) | (histogram.counts > 0)
    combined = np.zeros(len(counts))
    combined[present] = shift_to_total(
        (histogram.counts + weight * (counts - histogram.counts))[present], rows
    )
    return replace(histogram, counts=combined, std=std * weight**0.5)
