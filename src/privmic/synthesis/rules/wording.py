"""An empty block as a rule in the grammar of the schema."""

import numpy as np

from privmic.arrays import Flags
from privmic.domain.variables import Variable
from privmic.schema.cells import Cells
from privmic.schema.coding import Intervals
from privmic.schema.conditions import condition_text
from privmic.schema.rules import Rule
from privmic.synthesis.model.decoding import as_numbers
from privmic.synthesis.rules.blocks import Block

_PREMISE_COST = 30  # in characters


def rule_against(block: Block) -> Rule:
    """Of the ways to put it, the shortest."""
    sides, rules = list(zip(block.variables, block.levels, strict=True)), []
    for premise, other in (sides, sides[::-1]):
        for leading, demand in _excluding(*other):
            rules.append(Rule.model_validate({"if": (*_meeting(*premise), *leading), "then": demand}))
    return min(rules, key=lambda rule: _PREMISE_COST * len(rule.premises) + len(str(rule)))


def _meeting(variable: Variable, levels: Flags) -> list[str]:
    """Conditions that together hold for just these levels."""
    name, histogram = variable.name, variable.histogram
    codes = levels[variable.level_of_code]
    is_missing = bool(codes[-1] and variable.has_missing)
    if not isinstance(histogram.coding, Intervals):
        return [_among(variable, codes & (histogram.counts > 0), codes)]
    if is_missing:
        return [f"{name}="]
    low, high = _ends(variable, codes)
    if low and np.diff(histogram.coding.edges)[codes[:-1]].sum() == 1:
        return [f"{name}={low}"]
    return [f"{name}{sign}{end}" for sign, end in ((">=", low), ("<", high)) if end] or [f"{name}!="]


def _excluding(variable: Variable, levels: Flags) -> list[tuple[list[str], str]]:
    """Ways to say it: more premises, and the condition that rows outside these levels then meet."""
    name, histogram = variable.name, variable.histogram
    is_missing = variable.has_missing and levels[-1]
    if not isinstance(histogram.coding, Intervals):
        codes = levels[variable.level_of_code]
        may = ~codes | (histogram.counts == 0)
        ways = [(list[str](), _among(variable, ~codes, may))]
        # `!=` is false of a missing value, so a short list of what is ruled out needs those set aside.
        if variable.has_missing and not is_missing and (others := np.append(~codes[:-1], False)).any():
            ways.append(([f"{name}!="], _among(variable, others, may)))
        return ways
    low, high = (None, None) if is_missing else _ends(variable, levels[variable.level_of_code])
    if not (low or high):
        return [([], f"{name}!=" if is_missing else f"{name}=")]
    present = [f"{name}!="] * variable.has_missing
    return [([f"{name}>={low}"] if low and high else present, f"{name}>={high}" if high else f"{name}<{low}")]


def _among(variable: Variable, must: Flags, may: Flags) -> str:
    """The shorter condition that holds for the categories of `must`, and for none outside `may`."""
    labels, is_missing = (
        np.array(variable.histogram.column.labels, dtype=object),
        bool(must[-1] and variable.has_missing),
    )
    if is_missing or must[:-1].sum() <= (~may[:-1]).sum():
        return condition_text(variable.name, "=", [*labels[must[:-1]], *[""] * is_missing])
    return condition_text(variable.name, "!=", list(labels[~may[:-1]]))


def _ends(variable: Variable, codes: Flags) -> tuple[str | None, str | None]:
    """The first value of some adjacent codes and the first past them, where the column has others beyond."""
    coding, column = variable.histogram.coding, variable.histogram.column
    assert isinstance(coding, Intervals)
    first, last = np.flatnonzero(codes[:-1])[[0, -1]]
    series = column.series(as_numbers(coding.edges[[first, last + 1]], column))
    low, high = Cells.of(series).texts()
    mark = "Z" if column.zone and column.type == "datetime" else ""
    low, high = (text + (" 00:00" * (":" not in text) + mark) * bool(mark) for text in (low, high))
    return low if first else None, high if last + 1 < len(coding.starts) else None
