"""The exact exponential mechanism (McSherry and Talwar 2007)."""

from fractions import Fraction

import numpy as np

from privmic.arrays import Integers
from privmic.privacy.coins import STEPS_PER_UNIT, check_scale, exp_coins, times_down
from privmic.privacy.entropy import uniform_below
from privmic.privacy.rounding import exact, sqrt_down

_FIRST_PROPOSALS = 2048  # among many close candidates, these already hold a winner


def pick_epsilon(amount: Fraction, pure: bool) -> Fraction:
    """The ε of a pick that costs at most `amount`.

    A pick has ε-bounded range, so it is ε²/8-zCDP (Cesar and Rogers 2021).
    """
    return amount if pure else sqrt_down(8 * exact(amount))


def pick(scores: Integers, sensitivity: int, epsilon: Fraction) -> int:
    """A position, with probability ∝ exp(ε · score / 2Δ), where one person moves each score by at most Δ.

    Candidates are proposed uniformly, with replacement, and the first whose exp(−gap to the best) coin lands
    heads wins. Without replacement this would be permute-and-flip, which does not cost ε²/8.
    """
    if scores.size == 0 or sensitivity <= 0 or epsilon <= 0:
        raise ValueError("a pick needs a candidate, a positive sensitivity and a positive ε")
    scale = 2 * exact(sensitivity) / exact(epsilon)
    check_scale(scale)
    scores = scores.astype(np.int64, casting="safe")
    gaps = (scores.max() - scores).view(np.uint64)  # unsigned, since a gap can pass 2^63
    steps = times_down(gaps, STEPS_PER_UNIT / scale)

    def winners(proposed: Integers) -> Integers:
        heads = exp_coins(steps[proposed], lambda i: int(gaps[proposed[i]]) / scale, np.zeros_like(proposed))
        return proposed[heads]

    proposals = _FIRST_PROPOSALS
    while True:  # the best always lands heads, so a full round succeeds at least 63% of the time
        proposals = min(proposals, scores.size + 16)
        found = winners(uniform_below(scores.size, proposals))
        if found.size:
            return int(found[0])
        proposals *= 8
