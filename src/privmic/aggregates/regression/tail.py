"""How many people have each length of score, out to where noise hides them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from privmic.arrays import Floats
from privmic.curator.curator import NoisyAnswer

EDGES = 2.0 ** (np.arange(-9, 37) / 3)  # in upper quartiles of people's lengths
_LENGTHS = np.append(EDGES, EDGES[-1] * 2 ** (1 / 3)) / 2 ** (1 / 6)  # of the people in each cell
_SURE_STDS, _FITTED_STDS, _MIN_FITTED = 2.5, 8.0, 40
# Past some length, the logarithm of the counts falls by slope · u + bend · u² as that of the length grows by u.
_SLOPES, _BENDS = (each.ravel() for each in np.meshgrid(np.linspace(-6, 9, 46), np.geomspace(0.1, 6, 14)))
_SURPRISES = ((_SLOPES - 1.5) / 2.5) ** 2 / 2 + (np.log(_BENDS / 0.9) / 0.8) ** 2 / 2
_SURPRISES[-_SLOPES > 4 * _BENDS] = np.inf  # a peak that far out would be noise


@dataclass(frozen=True)
class LengthTail:
    """The expected people in each cell between the `EDGES`."""

    people: Floats

    @classmethod
    def fitted(cls, noisy: NoisyAnswer) -> Self:
        """Where counts are small against their noise, they give way to a log-normal tail."""
        counts, std = noisy.counts, noisy.std
        sure = np.where(counts > _SURE_STDS * std, counts, 0)
        is_enough = np.cumsum(sure[::-1])[::-1] > max(_FITTED_STDS * std, _MIN_FITTED)
        first = max(int(is_enough.sum()) - 1, int(np.searchsorted(_LENGTHS, 1)))
        smooth = _log_normal(counts[first:], std)
        doubts = smooth + (0.3 * smooth) ** 2 + 0.01
        trust = np.where(
            counts[first:] - smooth > noisy.noise.tail_bound(1e-8), 1, doubts / (doubts + std**2)
        )
        return cls(np.append(counts[:first], smooth + trust * (counts[first:] - smooth)).clip(min=0))

    def past(self, length: float) -> float:
        return float(np.interp(length, EDGES, np.cumsum(self.people[::-1])[-2::-1]))

    def excess(self, length: float) -> float:
        """The total length that clipping takes off. The clipped sum is no further than this from the whole one."""
        return float(self.people @ np.maximum(_LENGTHS - length, 0))

    def squares(self, length: float) -> float:
        return float(self.people @ np.minimum(_LENGTHS, length) ** 2)

    def best_length(self, noise: float, harm: float) -> float:
        """`noise` is the error for each unit of the length to clip at, and `harm` that for each unit of excess."""
        lengths = np.geomspace(1, EDGES[-1], 200)
        return float(min(lengths, key=lambda length: np.hypot(noise * length, harm * self.excess(length))))


def _log_normal(counts: Floats, std: float) -> Floats:
    """The posterior mean of the counts, over slopes and bends."""
    logs = np.log(_LENGTHS[: len(counts)] / _LENGTHS[0]) + np.log(2) / 6
    curves = np.exp(-np.outer(_SLOPES, logs) - np.outer(_BENDS, logs**2))
    curves /= curves.sum(axis=1, keepdims=True)
    weights = 1 / (std**2 + 1 + counts.clip(min=0) + (0.1 * counts) ** 2)
    curves *= np.maximum(curves @ (weights * counts) / (curves**2 @ weights), 2 * std + 1)[:, None]
    surprises = _SURPRISES + (curves - counts) ** 2 @ weights / 2
    chances = np.exp(surprises.min() - surprises)
    return np.asarray(chances @ curves / chances.sum())
