"""The loops over simulated rows. `chances` is [row, level], and `contexts` holds one line for each table."""

import numpy as np
from numpy.typing import NDArray

from privmic.arrays import Codes, Floats
from privmic.compiled import compiled

Chances = NDArray[np.float32]
Contexts = NDArray[np.uint32]

# Keeps clear of subnormal floats, which are very slow, and leaves every row some level to take.
# Only a mask gives a chance of 0.
_MIN_CHANCE = np.float32(1e-18)
MIN_ODDS = 1e-25


@compiled(fastmath=True)
def combine(odds: Floats, contexts: Contexts, chances: Chances, start: int, stop: int) -> None:
    """Fill `chances` with the product of the odds of a row's contexts, normalised. Its first context is 0."""
    levels = odds.shape[1]
    product = np.empty(levels)
    for row in range(np.uint64(start), np.uint64(stop)):
        for level in range(levels):
            product[level] = odds[0, level]
        for line in range(1, len(contexts)):
            context = contexts[line, row]
            for level in range(levels):
                product[level] *= odds[context, level]
            if line % 8 == 7:  # before the product can underflow
                total = 1e-300
                for level in range(levels):
                    total += product[level]
                for level in range(levels):
                    product[level] /= total
        total = 0.0
        for level in range(levels):
            total += product[level]
        scale = 1 / (total + 1e-300)
        floor = 0.0 if total else 1 / levels  # if the masks leave it no level, it will be ruled out
        for level in range(levels):
            chances[row, level] = product[level] * scale + (_MIN_CHANCE if product[level] > 0 else floor)


@compiled(fastmath=True)
def reweigh(
    chances: Chances, odds: Chances, context: Contexts, tally: Chances, tally_context: Contexts
) -> None:
    """Multiply each row's chances by the odds of its context, renormalise, and add them up by another context."""
    levels = chances.shape[1]
    for row in range(len(chances)):
        own, into = context[row], tally_context[row]
        total = np.float32(0)
        for level in range(levels):
            total += chances[row, level] * odds[own, level]
        scale = np.float32(1) / total
        for level in range(levels):
            old = chances[row, level]
            chance = max(old * odds[own, level] * scale, min(old, _MIN_CHANCE))
            chances[row, level] = chance
            tally[into, level] += chance


@compiled(fastmath=True)
def draw(
    chances: Chances,
    contexts: Contexts,
    debts: Chances,
    pull: float,
    uniforms: Floats,
    drawn: Codes,
    start: int,
    stop: int,
) -> None:
    """Draw a level for each row, leaning towards the levels that its contexts are owed.

    `debts` holds expected minus drawn counts. Repaying them rounds every context's table at once, where
    independent draws would add sampling noise. The lean is linear, so it averages out to nothing.
    Every row's first context is 0.
    """
    levels = chances.shape[1]
    owed = np.empty(levels, dtype=np.float32)
    lean = np.float32(pull)
    for row in range(np.uint64(start), np.uint64(stop)):
        for level in range(levels):
            owed[level] = debts[0, level]
            debts[0, level] += chances[row, level]
        for line in range(1, len(contexts)):
            context = contexts[line, row]
            for level in range(levels):
                owed[level] += debts[context, level]
                debts[context, level] += chances[row, level]
        mean = total = np.float32(0)
        for level in range(levels):
            mean += chances[row, level] * owed[level]
        for level in range(levels):
            owed[level] = chances[row, level] * max(
                np.float32(1) + lean * (owed[level] - mean), np.float32(0)
            )
            total += owed[level]
        left, chosen = np.float32(uniforms[row]) * total, 0
        for level in range(levels - 1):
            left -= owed[level]
            chosen += left >= 0
        while chosen and not owed[chosen]:  # if rounding left some over
            chosen -= 1
        drawn[row] = chosen
        for line in range(len(contexts)):
            debts[contexts[line, row], np.uint64(chosen)] -= np.float32(1)


@compiled(fastmath=True)
def draw_independently(chances: Chances, uniforms: Floats, drawn: Codes) -> None:
    for row in range(len(chances)):
        left, chosen = np.float32(uniforms[row] * (1 - 1e-5)), 0
        for level in range(chances.shape[1] - 1):
            left -= chances[row, level]
            chosen += left >= 0
        drawn[row] = chosen
