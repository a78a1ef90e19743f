"""Blocks that are worth counting whatever the model says: two rare groups may exclude each other, or be one.

They hold too few rows for a marginal to be picked for them, and so few that counting them all costs little.
"""

from collections.abc import Iterator

import numpy as np

from privmic.arrays import Flags
from privmic.domain.variables import Variable
from privmic.synthesis.rules.blocks import Block

_RARE = 0.15  # of the rows
_FEW_LEVELS = 4
_ALIKE = 1.8  # the most that two sizes may differ by, as a factor


def rare_groups(variable: Variable) -> list[tuple[Flags, Flags]]:
    """The levels of each rare group, and those of the other rows, as far as one condition can name them."""
    levels, shares = np.eye(variable.size, dtype=bool), variable.counts / variable.counts.sum()
    missing = levels[-1] & variable.has_missing
    if variable.histogram.column.scale:
        groups = [(missing, ~missing), (~missing, missing), (~levels[0] & ~missing, levels[0])]
    else:
        own = [~levels[shares.argmax()], *(levels if 2 < variable.size <= _FEW_LEVELS else [missing])]
        groups = [(each, ~each) for each in own]
    distinct = {group.tobytes(): (group, others) for group, others in groups if 0 < shares @ group < _RARE}
    return list(distinct.values())


def rare_blocks(
    variables: tuple[Variable, Variable],
    firsts: list[tuple[Flags, Flags]],
    seconds: list[tuple[Flags, Flags]],
) -> Iterator[Block]:
    for first, not_first in firsts:
        for second, not_second in seconds:
            yield Block(variables, (first, second))
            if 1 / _ALIKE < (variables[0].counts @ first) / (variables[1].counts @ second) < _ALIKE:
                yield from (Block(variables, each) for each in ((first, not_second), (not_first, second)))
