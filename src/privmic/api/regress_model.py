"""`privmic.regress` on a model: the same regression on each of some replicates, combined. It costs nothing."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from privmic.aggregates.regression.design import complete_rows
from privmic.aggregates.regression.exact import combined, design_for, fit_exactly
from privmic.aggregates.regression.formula import RegressionFormula, as_read
from privmic.api.model import Model
from privmic.api.regression_result import Regression, described, terms_table
from privmic.curator.backends.partition import Partition
from privmic.curator.transformations import Filter, Transformation
from privmic.errors import InputError
from privmic.forks import refuse_broken_fork
from privmic.io.dictionary import encode
from privmic.schema.cells import Cells
from privmic.schema.conditions import parse_condition
from privmic.schema.literals.values import plain_values
from privmic.schema.schema import ColumnNames
from privmic.synthesis.model.conditions import Conditioning
from privmic.synthesis.model.sampling import sample_batches
from privmic.synthesis.replicates.drawing import plausible_models

_REPLICATES = 30
_MIN_ROWS, _MAX_ROWS = 20, 50_000


def is_model_file(path: object) -> bool:
    with suppress(OSError, ValueError):  # the reader of tables says what is wrong with such a path
        if isinstance(path, str | Path) and Path(path).is_file():
            with Path(path).open("rb") as file:
                return re.match(rb'\s*{.*"kind":\s*"privmic model"', file.read(200), re.DOTALL) is not None
    return False


def regress_model(model: Model[Any], formula: RegressionFormula, where: Sequence[str]) -> Regression[Any]:
    refuse_broken_fork()
    names = ColumnNames(model.structure.released)
    columns = as_read(formula, names.columns, False)
    conditions = [parse_condition(each, names) for each in where]
    needed = {*formula.names, *(condition.field.name for condition in conditions)}
    rows = min(model.rows, _MAX_ROWS)
    tables = list(_replicates(model, rows, needed, [Filter(conditions), complete_rows(formula, columns)]))
    design = design_for(formula, columns, max(tables, key=lambda table: table.height))
    estimates = combined([fit_exactly(design, table) for table in tables], rows / model.rows)
    receipt = model.receipt | {"regression": described(formula, design, where) | {"replicates": _REPLICATES}}
    return Regression(terms_table(design.names, *estimates), receipt, model.style.library, formula)


def _replicates(
    model: Model[Any], rows: int, needed: set[str], rules: Sequence[Transformation]
) -> Iterator[Partition]:
    random = np.random.default_rng(0)  # the same question gets the same answer
    for structure in plausible_models(model.structure, _REPLICATES, random):
        table = pl.concat(sample_batches(structure, rows, Conditioning(), random))
        encoded = {name: encode(plain_values(table[name])) for name in needed}
        partition = Partition({name: Cells(each.values, each.index) for name, each in encoded.items()}, None)
        for rule in rules:
            partition = rule.apply(partition, 0)
        if partition.height < _MIN_ROWS:
            raise InputError(
                "The model has too few rows that meet --where and have a value in every column used."
            )
        yield partition
