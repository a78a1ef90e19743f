"""How one variable's log odds depend on one or two earlier variables, fitted to their noisy tables."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from privmic.arrays import Floats, contracted
from privmic.domain.variables import Coarsening, Variable
from privmic.synthesis.fitting.newton import match_margins, respond
from privmic.synthesis.fitting.observations import Observations
from privmic.synthesis.fitting.priors import Basis
from privmic.synthesis.marginals.measurements import (
    Clique,
    Measurement,
    cells_of,
)

_USUAL_SCALE, _MAX_SCALE = 0.06, 60.0  # variances of log odds
_DEGREES = 4.0
_OVERCOUNT = 0.52
_SOLVER_STEPS = 16
_MAX_LOG_ODDS = 25.0


class Factor:
    """The log odds are a weighted sum of shapes, and the weights are shrunk as far as the noise calls for.

    The prior on the weights is Student's t, so a few may be large. Its scale is estimated from the fit.
    """

    def __init__(
        self,
        parents: Clique,
        child: Coarsening,
        basis_of: Callable[[Coarsening, bool], Basis],
        measurements: Sequence[Measurement],
    ) -> None:
        self.parents = parents
        self.child = child
        self.log_odds = np.zeros((cells_of(parents), child.size))
        self.table: Floats | None = None  # the counts at the last fit
        self._scale = _USUAL_SCALE
        self._seen = Observations((*parents, child), measurements)
        self.use_bases(basis_of)

    def use_bases(self, basis_of: Callable[[Coarsening, bool], Basis]) -> None:
        """Express the same dependence in other shapes."""
        bases = [
            *(basis_of(view, len(self.parents) > 1) for view in self.parents),
            basis_of(self.child, False),
        ]
        self._to_shapes = [basis.shapes for basis in bases]
        self._from_shapes = [each.T.copy() for each in self._to_shapes]
        self._to_squares = [each**2 for each in self._to_shapes]
        self._responses: Floats | None = None
        self._spectrum = reduce(np.multiply.outer, [basis.variances for basis in bases]).ravel()
        # What a context or a level adds by itself is the base odds' business, and the next fit puts it there.
        centred = self.log_odds - (self.log_odds @ self.child.counts / self.child.counts.sum())[:, None]
        if self.table is not None:
            centred -= self.table.sum(axis=1) @ centred / self.table.sum()
        self._weights = contracted(centred, self._to_shapes)
        self.log_odds = contracted(self._weights, self._from_shapes).reshape(centred.shape)
        self._variances = self._scale * self._spectrum + self._weights**2 / _DEGREES

    def refined(
        self,
        variables: Sequence[Variable],
        basis_of: Callable[[Coarsening, bool], Basis],
        measurements: Sequence[Measurement],
    ) -> "Factor":
        """A start for the same dependence, once some levels were split."""
        *parents, child = (view.on(variables[view.variable.position]) for view in (*self.parents, self.child))
        is_pair = len(parents) == 1
        finer = Factor(
            (parents[0].variable.whole,) if is_pair else tuple(parents),
            child.variable.whole,
            basis_of,
            measurements,
        )
        finer.log_odds = self.log_odds[parents[0].groups if is_pair else slice(None)][:, child.groups]
        finer._scale = self._scale
        finer.use_bases(basis_of)
        return finer

    def observe(self, measurements: Sequence[Measurement]) -> None:
        if len(measurements) != self._seen.count:
            self._seen, self._responses = Observations((*self.parents, self.child), measurements), None

    def fit(self, table: Floats, level_counts: Floats, max_steps: int = 6) -> tuple[Floats, Floats]:
        """Improve the log odds, given the [context, level] counts that the model now makes.

        Returns the new counts, and the factor by which each level's base odds must change to keep `level_counts`.
        """
        table, context_counts, scales = table.copy(), table.sum(axis=1), np.ones(len(level_counts))
        match_margins(table, context_counts, level_counts, scales)
        for _ in range(max_steps):
            misfit, curvature = self._seen.sums - self._seen.of(table), self._curvature(table)
            change = self._newton_change(table, context_counts, misfit, curvature)
            table, gain = self._descend(
                table, context_counts, level_counts, scales, change, self._loss(misfit, self._weights)
            )
            self._update_prior(curvature)
            if gain < 3 + 0.06 * self._seen.freedom:
                break
        self.table = table
        return table, scales

    def loss(self, table: Floats) -> float:
        return self._loss(self._seen.sums - self._seen.of(table), self._weights)

    def _newton_change(
        self, table: Floats, context_counts: Floats, misfit: Floats, curvature: Floats
    ) -> Floats:
        """The Gauss-Newton change of the weights, by conjugate gradients with a diagonal preconditioner."""
        conditional = table / (context_counts[:, None] + 1e-100)
        level_counts = table.sum(axis=0)
        # A common shift of all levels changes nothing; the slight ridge makes the matrix invertible all the same.
        inverse = np.linalg.inv(np.diag(1.0001 * level_counts + 1e-9) - table.T @ conditional)

        def pull(sums: Floats) -> Floats:
            return contracted(respond(self._seen.spread(sums), table, conditional, inverse), self._to_shapes)

        stiffness = 1 / self._variances
        residual, diagonal = pull(misfit) - stiffness * self._weights, curvature + stiffness
        change, direction = np.zeros((2, len(residual)))
        energies = [1.0]
        for _ in range(_SOLVER_STEPS):
            scaled = residual / diagonal
            energies.append(scaled.dot(residual))
            if energies[-1] <= 3e-3 * energies[1] + 0.5:
                break
            direction = scaled + energies[-1] / energies[-2] * direction
            moved = respond(contracted(direction, self._from_shapes), table, conditional, inverse)
            curved = pull(self._seen.of(moved)) + stiffness * direction
            length = energies[-1] / curved.dot(direction)
            change += length * direction
            residual -= length * curved
        return change

    def _descend(
        self,
        table: Floats,
        context_counts: Floats,
        level_counts: Floats,
        scales: Floats,
        change: Floats,
        loss: float,
    ) -> tuple[Floats, float]:
        """Take as much of the change as lowers the loss. Returns the table and the gain."""
        for length in (1.0, 0.4, 0.12, 0.03):
            weights = self._weights + length * change
            log_odds = (
                contracted(weights, self._from_shapes)
                .reshape(table.shape)
                .clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
            )
            trial, trial_scales = table * np.exp(log_odds - self.log_odds), np.ones(len(scales))
            match_margins(trial, context_counts, level_counts, trial_scales)
            if (gain := loss - self._loss(self._seen.sums - self._seen.of(trial), weights)) > 0:
                self._weights, self.log_odds = weights, log_odds
                scales *= trial_scales
                return trial, gain
        return table, 0.0

    def _update_prior(self, curvature: Floats) -> None:
        """MacKay's rule for the scale, then one expectation-maximisation step for each weight's variance."""
        unknown = 1 / (1 + curvature * self._variances)
        # Weights are counted one by one, though a table pins down no more of them than it has free cells.
        determined = (
            _OVERCOUNT
            * ((len(unknown) - unknown.sum() + 1e-9) ** -2 + max(self._seen.freedom, 1) ** -2) ** -0.5
        )
        squares = self._weights**2
        evidence = self._scale * (squares / self._variances).sum()
        self._scale = min((evidence + _USUAL_SCALE) / (determined + 1), _MAX_SCALE)
        self._variances = (_DEGREES * self._scale * self._spectrum + squares) / (_DEGREES + 1 - unknown)

    def _loss(self, misfit: Floats, weights: Floats) -> float:
        return float(misfit**2 @ self._seen.precisions + weights**2 @ (1 / self._variances))

    def _curvature(self, table: Floats) -> Floats:
        """How much the measurements say of each shape: as under independence, scaled by where the rows really are."""
        if self._responses is None:
            seen, moves = self._seen, []
            for axis, (shares, weights, shapes) in enumerate(
                zip(seen.shares, seen.weights, self._to_shapes, strict=True)
            ):
                is_held = axis == len(self.parents) or len(self.parents) == 1
                moves.append((weights.T * shares @ (shapes - is_held * shares @ shapes)) ** 2)
            squares = [shares**2 @ each for shares, each in zip(seen.shares, self._to_squares, strict=True)]
            self._responses = contracted(seen.precisions, moves) / reduce(np.multiply.outer, squares).ravel()
        return self._responses * contracted(table**2, self._to_squares)
