"""Run as a program, this compiles the loops that a release needs last, and so leaves them in Numba's cache."""

import numpy as np

from privmic.dependence.grids import table_mic
from privmic.synthesis.model.particles import combine, draw, reweigh


def rehearse() -> None:
    """With the types that a release uses. It compiles the earlier loops itself meanwhile, which takes as long."""
    table, pair = np.ones((2, 2)), np.ones(2)
    chances, contexts = table.astype(np.float32), np.zeros((1, 2), np.uint32)
    combine(table, contexts, chances, 0, 0)
    draw(chances, contexts, chances, 1.0, pair, np.zeros(2, np.uint16), 0, 0)
    reweigh(chances, chances.copy(), contexts[0], chances.copy(), contexts[0])
    table_mic(table, 4, x_ordered=True, y_ordered=True)


if __name__ == "__main__":
    rehearse()
