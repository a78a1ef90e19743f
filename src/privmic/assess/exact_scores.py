"""Exact MIC between the columns of a table, as `privmic mic --exact` shows it. Not private."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from privmic.api.options import SourceOptions
from privmic.arguments import Several
from privmic.assess.records import Records
from privmic.assess.sources import read_real
from privmic.dependence.exact import Estimator, mic_matrix, mic_scores
from privmic.dependence.variables import recoded
from privmic.errors import InputError
from privmic.io.reading import ReadOptions
from privmic.schema.names import require_column
from privmic.synthesis.marginals.pair_scores import Scored


def exact_pairs(
    data: object,
    target: str | None,
    schema: str | Path | None,
    options: ReadOptions,
    id_column: Several = None,
    drop: Sequence[str] = (),
    estimator: Estimator = "e",
) -> list[Scored]:
    """Every column against `target`, or every pair, highest first. All rows count, and the id is left out."""
    named = {"id": id_column} if id_column else {}
    reading = {key: value for key, value in vars(options).items() if key in SourceOptions.__annotations__}
    real = read_real(data, reading | {"schema": schema, "drop": drop} | named)
    scored = real.records.select(name for name in real.records.variables if real.column(name).type != "text")
    columns = ranked(scored, [name for name in scored.variables if real.column(name).ordered])
    if len(columns) < 2:
        raise InputError("Fewer than two columns are left, and a score takes two.")
    if target is None:
        scores = mic_matrix(columns, estimator=estimator)[np.triu_indices(len(columns), 1)]
        pairs = list(combinations(columns, 2))
    else:
        target = require_column(columns, target, "--target")
        against = columns.pop(target)
        scores = mic_scores(columns, against, estimator=estimator)
        pairs = [(name, target) for name in columns]
    found = [Scored(*pair, score) for pair, score in zip(pairs, scores.tolist(), strict=True)]
    return sorted(found, key=lambda pair: -pair.score)


def ranked(records: Records, ordered: Sequence[str] = ()) -> dict[str, Any]:
    """The columns as MIC takes them. Categories have no order, but for those of the columns `ordered`."""
    columns = {}
    for name, each in records.variables.items():
        distinct, codes = np.unique(each.values, return_inverse=True)
        columns[name] = recoded(codes, distinct, not each.is_category or name in ordered)
    return columns
