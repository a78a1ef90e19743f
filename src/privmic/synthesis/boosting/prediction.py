"""The model's own prediction of a numeric target, in normal scores, and a second draw that corrects it."""

import numpy as np

from privmic.arrays import Codes, Floats
from privmic.curator.queries.boosting import Additive, Cross, Residual
from privmic.domain.variables import Variable
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.fitting.priors import normal_scores
from privmic.synthesis.marginals.measurements import sides_of
from privmic.synthesis.model.conditionals import Potential, as_odds

_LIMIT = 0.5  # on a residual, in its standard deviations
_BLUR = 0.3  # of the second draw, in the target's standard deviations
_MAX_SHIFT = 1.2  # of one term, likewise
_RIDGE = 20.0  # simulated rows


class TargetPrediction:
    """A sum of terms, fitted to the model's simulated rows."""

    def __init__(self, network: Network, levels: Codes, target: Variable) -> None:
        self._network, self._levels, self._target, self._scores = (
            network,
            levels,
            target,
            standard_scores(target),
        )
        self._is_missing = np.arange(target.size) >= len(target.present_counts)
        self._is_present = ~self._is_missing[levels[target.position]]
        self._additive = self._backfit()
        errors = (self._scores[levels[target.position]] - self._additive.of(levels)) * self._is_present
        self._spread = max(float(errors[self._is_present].std()), 0.1)
        self.residuals = np.clip(errors / (_LIMIT * self._spread), -1, 1)
        # How much a row's clipped residual grows, on average, for each unit by which the prediction falls short.
        self.slopes = (
            self._is_present
            * max(np.mean(np.abs(self.residuals[self._is_present]) < 1), 0.3)
            / (_LIMIT * self._spread)
        )

    def residual(self, correction: Additive) -> Residual:
        axes = tuple(each.whole.axis for each in self._network.variables)
        scores, prediction = (
            np.where(self._is_missing, np.nan, self._scores),
            self._additive.terms + correction.terms,
        )
        return Residual(axes, self._target.position, scores, Additive(prediction), _LIMIT * self._spread)

    def second_draw(self, correction: Additive) -> list[Potential]:
        """Near the first draw moved by the correction, and nearer the prediction as far as that now explains more."""
        scores, mean = (
            self._scores,
            (self._additive.of(self._levels) + correction.of(self._levels))[self._is_present],
        )
        kept = np.sqrt(np.clip((1 - mean.var() - _BLUR**2) / self._spread**2, 0, 1))
        closeness = scores**2 / 2 - np.subtract.outer(kept * scores, scores) ** 2 / (2 * _BLUR**2)
        shifts = [
            *((cross, (1 - kept) * values) for cross, values in self._additive.terms),
            *correction.terms,
        ]
        first = sides_of((self._target.whole,))
        return [
            Potential(first, np.equal.outer(self._is_missing, self._is_missing).astype(np.float32)),
            Potential(first, as_odds(closeness)),
            *(
                Potential(
                    cross.sides, as_odds(np.outer(values.clip(-_MAX_SHIFT, _MAX_SHIFT), scores) / _BLUR**2)
                )
                for cross, values in shifts
            ),
        ]

    def _backfit(self) -> Additive:
        """A term for whatever was measured along with the target."""
        position, levels = self._target.position, self._levels[:, self._is_present]
        measured = [each.views for each in self._network.measurements if position in each.positions]
        others = sorted(
            (tuple(view for view in each if view.variable.position != position) for each in measured), key=len
        )
        cliques = dict.fromkeys(
            each if len(each) > 1 else (each[0].variable.whole,) for each in others if each
        )
        crosses = [Cross(sides_of(each)) for each in cliques]
        leaves, values = [each.of(levels) for each in crosses], [np.zeros(each.size) for each in crosses]
        left: Floats = self._scores[levels[position]]
        for own, fitted in [*zip(leaves, values, strict=True)] * 4:
            change = (np.bincount(own, left, len(fitted)) - _RIDGE * fitted) / (
                np.bincount(own, minlength=len(fitted)) + _RIDGE
            )
            fitted += change
            left = left - change[own]
        return Additive(tuple(zip(crosses, values, strict=True)))


def standard_scores(variable: Variable) -> Floats:
    """Its levels' normal scores, scaled to variance 1, and 0 for the missing one."""
    shares = variable.present_counts / variable.present_counts.sum()
    scores = normal_scores(shares, tail=5e-3)
    scores -= shares @ scores
    return np.append(scores / max(float(shares @ scores**2) ** 0.5, 1e-9), [0.0] * variable.has_missing)
