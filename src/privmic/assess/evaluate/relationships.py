"""The MIC of pairs of columns, in the real table and in the release."""

from dataclasses import dataclass

import numpy as np

from privmic.arrays import Floats
from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.links import closest_columns
from privmic.assess.evaluate.sampling import TablePair
from privmic.assess.exact_scores import ranked
from privmic.assess.records import seeded
from privmic.dependence.exact import mic_matrix
from privmic.schema.names import quoted

_MAX_COLUMNS = 20
_MAX_ROWS = 3000
_CLUMPS = 5  # a coarser search than the default, and several times faster
_MIN_ROWS = 20
_MIN_STRENGTH = 0.03
_LARGE_LOSS = 0.1
_NOISE = 4  # a difference of two MICs rarely strays by this many times the tables' spread


@dataclass(frozen=True)
class Relationships:
    """`kept` is the share of the real MIC, above that of shuffled columns, that the release retains."""

    columns: list[str]
    rows: int
    real: list[list[float]]
    released: list[list[float]]
    strongest: float
    kept: float | None
    lost: list[tuple[str, str]]  # the pairs that keep under half of a large MIC, the strongest first


def compare_relationships(pair: TablePair, strengths: Floats, target: str | None) -> Relationships | None:
    # MIC's bias depends on the number of rows, so both tables give the same number.
    rows, names = min(len(pair.real), len(pair.released), _MAX_ROWS), list(pair.real.variables)
    if rows < _MIN_ROWS or len(names) < 2:
        return None
    names = closest_columns(names, strengths, target, _MAX_COLUMNS)
    pair = pair.select(names).at_most(rows)
    first, second, floor = (
        mic_matrix(ranked(each), c=_CLUMPS, estimator="e")
        for each in (*pair.both, pair.real.shuffled(seeded()))
    )
    pairs = np.triu_indices(len(names), 1)
    strongest = float(max(first[pairs].max(), second[pairs].max()))
    had, has = (first - floor)[pairs], (second - floor)[pairs]
    related = had > _MIN_STRENGTH
    kept = float(has[related].clip(0, had[related]).sum() / had[related].sum()) if related.any() else None
    is_lost = (has < had / 2) & (had - has > max(_LARGE_LOSS, _NOISE * pair.spread))
    lost = [
        (names[pairs[0][at]], names[pairs[1][at]]) for at in np.argsort(-had, kind="stable") if is_lost[at]
    ]
    return Relationships(
        names, rows, first.round(4).tolist(), second.round(4).tolist(), strongest, kept, lost
    )


def judge_relationships(relationships: Relationships | None) -> Finding | None:
    if relationships is None or relationships.kept is None:
        return None
    text = f"Relationships of any shape keep {relationships.kept:.0%} of their strength"
    if not relationships.lost:
        return reassurance(f"{text}.")
    first, second = map(quoted, relationships.lost[0])
    return warning(
        f"{text}, and that of {first} with {second} under half.", harm=0.15 + 0.2 * (1 - relationships.kept)
    )
