"""What the measured trends say of a model's errors.

To first order the trends are linear in a tilt, so its posterior is normal, with Kalman's gain.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from privmic.arrays import Floats
from privmic.synthesis.replicates.tilts import Tilts
from privmic.synthesis.replicates.trends import Trends

_PARTICLES = 20_000
_TREND_DOUBT = 0.02  # as a share of a trend: the rows' number is noisy too
# What trends cannot remove, as a share of each doubt: a regression also feels the shapes within levels and of triples.
_KEPT, _KEPT_STRENGTH = 0.5, 0.9


@dataclass(frozen=True)
class TiltPosterior:
    tilts: Tilts
    slopes: Floats  # [trend, followed entry of a tilt]
    noise: Floats  # of each trend
    gain: Floats
    mean: Floats

    @classmethod
    def of(cls, tilts: Tilts, trends: Trends, rows: float, random: np.random.Generator) -> Self:
        levels, surprises = tilts.simulated(_PARTICLES, random)
        (scores, weights), (first, second) = trends.products.factors(levels), trends.products.pairs
        products = (scores * weights).astype(np.float32)[first] * scores.astype(np.float32)[second]
        modelled, measured = products.mean(axis=1), trends.sums / rows
        slopes = tilts.slopes(products - modelled[:, None], levels, surprises)
        noise, weighted = (
            np.hypot(trends.std / rows, _TREND_DOUBT * measured),
            slopes * tilts.stds[tilts.followed] ** 2,
        )
        gain = np.linalg.solve(weighted @ slopes.T + np.diag(noise**2), weighted).T
        return cls(tilts, slopes, noise, gain, gain @ (measured - modelled))

    def draw(self, random: np.random.Generator) -> Floats:
        stds, followed = self.tilts.stds, self.tilts.followed
        tilt, kept = random.normal(0, stds, (2, len(stds)))
        kept *= np.append(np.full(len(kept) - 1, _KEPT), _KEPT_STRENGTH)
        misfit = self.slopes @ tilt[followed] + random.normal(0, self.noise)
        tilt[followed] += self.mean + kept[followed] - self.gain @ misfit
        return np.asarray(tilt)
