"""A real table split by person: one part to release again and again, and one to judge the releases on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from privmic.api.release import release
from privmic.api.released import Release
from privmic.arguments import several
from privmic.arrays import Floats, Integers
from privmic.assess.compare.clustering import Clustering
from privmic.assess.marginals import marginal_error, to_bins
from privmic.assess.prediction import check_target, score_model
from privmic.assess.records import (
    RecordColumn,
    Records,
    distinct_people,
    seeded,
    split_by_person,
    to_records_like,
)
from privmic.assess.sources import REFERENCES, RealTable, weights_of
from privmic.curator.backends.partition import Partition
from privmic.curator.queries.rows import groups_of
from privmic.errors import InputError
from privmic.schema.cells import Table
from privmic.schema.names import quoted
from privmic.schema.schema import Schema
from privmic.synthesis.rules.declared import declared_rules

_MIN_PEOPLE = 20
_LINKED_ROWS = 4000


class Trial:
    def __init__(self, source: RealTable, targets: Sequence[str], learner: str, weight: str | None) -> None:
        if not targets:
            raise InputError("Name the column to predict, with --target.")
        targets = [source.find(name, "--target") for name in targets]
        self.target, self._learner = targets[0], learner
        self._settings: dict[str, Any] = {"target": targets, "weight": weight}
        records = source.records.select(
            name for name in source.records.variables if name not in (*source.texts, weight)
        )
        self._features = [name for name in records.variables if name != self.target]
        _check(records, self.target)
        train_rows, test_rows = split_by_person(records.people)
        weights = weights_of(source.table, weight)
        self.train, self.test = (
            records.take(rows).weighted(None if weights is None else weights[rows])
            for rows in (train_rows, test_rows)
        )
        self.people = [distinct_people(records.people[rows]) for rows in (train_rows, test_rows)]
        check_target(self.test, self.target)

        self._source = replace(
            source,
            schema=source.schema and _as_read(source.schema, source.table),
            id_columns=source.id_columns[:1],
        )
        self._frame = _frame(_take(source.table, train_rows), source.table.style.categorical)
        self._bins = to_bins(self.train, self.train)
        self._clustering = Clustering(self.train.select(self._features), self.test.select(self._features))
        linked_rows = seeded().permutation(train_rows)[:_LINKED_ROWS]
        self._linked_table, self._linked = _take(source.table, linked_rows), records.take(linked_rows)

    def judge(self, **settings: Any) -> dict[str, float]:
        """Make one release, and give its figures by the keys of `MEASURES`."""
        source = self._source
        made = release(self._frame, schema=source.schema, id=source.id_column, **self._settings | settings)
        figures = self.figures(self._records(made.table))
        if made.receipt["method"] == "rows":
            real, noisy = self._linked.variables, self._records(_noisy_copy(made, self._linked_table))
            columns = made.noisy_rows.layout.columns
            errors = [_cell_error(real[name], noisy[name], columns[name].bounds) for name in self._features]
            figures["feature_mae"] = float(np.mean(errors))
        return figures

    def resampled(self, random: np.random.Generator) -> Records:
        """Real rows, with no privacy: about the best that a release can do."""
        return self.train.take(random.integers(len(self.train), size=len(self.train)))

    def figures(self, released: Records) -> dict[str, float]:
        score = score_model(released, self.test, self.target, self._learner)
        figures = self._clustering.agreement(released.select(self._features)) | {
            "prediction_mae": score.mae,
            "marginal_error": marginal_error(self._bins, to_bins(released, self.train), 2),
        }
        if score.accuracy is not None:
            figures |= {"auc": 1 - score.error, "accuracy": score.accuracy}
        return figures

    def _records(self, frame: pl.DataFrame) -> Records:
        table = self._source.read_beside(frame, self.train.variables, "The release")
        return to_records_like(self.train, table)


def _noisy_copy(release: Release, source: Table) -> pl.DataFrame:
    """A release's rows are shuffled, so noise of the same size is added again to `source`, row for row."""
    layout, random = release.noisy_rows.layout, np.random.default_rng()
    is_pure = release.receipt["budget"]["currency"] == "epsilon"
    groups = groups_of(Partition(source.columns, None), layout.entries)
    for line, entry, std in zip(groups, layout.entries, release.noisy_rows.stds, strict=True):
        vectors = entry.vectors(line)
        size = len(vectors)
        noise = random.laplace(0, std / 2**0.5, size) if is_pure else random.normal(0, std, size)
        line[:] = entry.nearest(vectors + noise)
    return layout.table(groups, random)


def _cell_error(real: RecordColumn, noisy: Floats, bounds: tuple[float, float] | None) -> float:
    """The mean distance as a share of the range. Another category, or a gap for a value, is 1."""
    distances, span = np.abs(real.values - noisy), bounds and bounds[1] - bounds[0]
    distances = distances / span if span and not real.is_category else np.sign(distances)
    gaps_differ = np.isnan(real.values) != np.isnan(noisy)
    return float(np.where(np.isnan(distances), gaps_differ, np.minimum(distances, 1)).mean())


def _check(records: Records, target: str) -> None:
    if target not in records.variables:
        raise InputError(f"The target {quoted(target)} is free text: choose another --target.")
    if len(records.variables) < 2:
        raise InputError(f"No column is left to predict {quoted(target)} from, besides the id and free text.")
    if distinct_people(records.people) < _MIN_PEOPLE:
        raise InputError(f"The table has under {_MIN_PEOPLE} people: too few to hold some out.")


def _take(table: Table, rows: Integers) -> Table:
    columns = {name: cells.take(rows) for name, cells in table.columns.items()}
    return replace(table, columns=columns, height=len(rows))


def _frame(table: Table, categorical: Iterable[str]) -> pl.DataFrame:
    """The cells as they were read. A frame's categoricals stay so, because a release heeds that."""
    series = {name: cells.values.gather(cells.index) for name, cells in table.columns.items()}
    series |= {name: series[name].cast(pl.String).cast(pl.Categorical) for name in categorical}
    return pl.DataFrame(series)


def _as_read(schema: Schema, table: Table) -> Schema:
    """Dropped columns and all id columns but one are gone, with what referred to them, and dates are year first."""
    columns = {}
    for name in filter(table.columns.__contains__, schema.columns):
        column = schema.columns[name]
        broken = [key for key in REFERENCES if not set(several(getattr(column, key))) <= set(table.columns)]
        columns[name] = column.model_copy(update=dict.fromkeys(["format", *broken]))
    rules = declared_rules(
        schema, {name: each for name, each in columns.items() if each.type != "id"}
    ).by_rule
    return schema.model_copy(update={"columns": columns, "rules": tuple(rules)})
