"""A k-anonymous copy of a table, and the information that it loses."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from privmic.arrays import Floats, Integers
from privmic.assess.records import RecordColumn, Records, distinct_people
from privmic.assess.risk.classes import dense_ranks, distinct_in_class
from privmic.assess.risk.mondrian import partition
from privmic.errors import InputError
from privmic.privacy.entropy import permutation
from privmic.schema.cells import Cells
from privmic.schema.coding import MISSING

NOT_DIFFERENTIAL_PRIVACY = (
    "This is not differential privacy. The table holds real rows, and outside knowledge, "
    "its other columns or a second release can still single people out."
)
_LONGEST_LIST = 200


@dataclass(frozen=True)
class Generalization:
    """`loss` is the normalised certainty penalty: 0 for exact values, 1 when a column says nothing."""

    warning: str
    k: int
    distinct_l: int | None
    classes: int
    loss: float
    column_loss: dict[str, float]
    unchanged_columns: list[str]


def generalize_table(
    columns: dict[str, Cells], quasi: Records, sensitive: RecordColumn | None, k: int, diversity: int
) -> tuple[pl.DataFrame, Generalization]:
    """`columns` are those to write."""
    values = np.zeros(len(quasi), np.int64) if sensitive is None else dense_ranks(sensitive.values)
    for option, asked, most, what in (
        ("--generalize", k, distinct_people(quasi.people), "people in the table"),
        ("--diversity", diversity, int(values.max()) + 1, "sensitive values"),
    ):
        if asked > most:
            raise InputError(f"{option} {asked} is more than the {most:,} {what}: give a smaller number.")
    ranks = np.array([dense_ranks(variable.values) for variable in quasi.variables.values()])
    classes = partition(ranks, quasi.people, values, k, diversity)
    described = {
        name: (_category_lists if variable.is_category else _number_ranges)(variable, classes)
        for name, variable in quasi.variables.items()
    }
    order = permutation(len(quasi))  # the input's order could link a row back to its person
    table = {name: cells.values.gather(cells.index[order]) for name, cells in columns.items()}
    table |= {name: texts.gather(classes[order]) for name, (texts, _) in described.items()}
    column_loss = {name: float(losses[classes].mean()) for name, (_, losses) in described.items()}
    return pl.DataFrame(table), Generalization(
        warning=NOT_DIFFERENTIAL_PRIVACY,
        k=int(distinct_in_class(classes, quasi.people).min()),
        distinct_l=None if sensitive is None else int(distinct_in_class(classes, values).min()),
        classes=int(classes.max()) + 1,
        loss=float(np.mean(list(column_loss.values()))),
        column_loss=column_loss,
        unchanged_columns=[name for name in columns if name not in described],
    )


def _number_ranges(variable: RecordColumn, classes: Integers) -> tuple[pl.Series, Floats]:
    """Each class's text and loss. A class that mixes numbers and gaps counts as wholly lost."""
    value = pl.col("value")
    rows = pl.DataFrame({"class": classes, "value": pl.Series(variable.values).fill_nan(None)})
    summary = (
        rows.group_by("class").agg(low=value.min(), high=value.max(), gaps=value.has_nulls()).sort("class")
    )
    low, high, gaps = (summary[name].to_numpy() for name in ("low", "high", "gaps"))
    first, last = pl.lit(variable.texts(low)), pl.lit(variable.texts(high))
    span = pl.when(pl.col("low") == pl.col("high")).then(first).otherwise(first + " to " + last)
    text = pl.when(pl.col("low").is_not_null()).then(
        pl.when("gaps").then(span + f" | {MISSING}").otherwise(span)
    )
    # Halves cannot overflow.
    half_range = float(np.ptp(variable.present / 2)) if len(variable.present) else 0.0
    losses = np.where(gaps, ~np.isnan(low), (high / 2 - low / 2) / (half_range or 1))
    return summary.select(text).to_series(), losses


def _category_lists(variable: RecordColumn, classes: Integers) -> tuple[pl.Series, Floats]:
    """Each class's text and loss. A list too long for a cell becomes `*`, which is wholly lost."""
    pairs = pl.DataFrame({"class": classes, "value": variable.values}).unique().sort("class", "value")
    named = pairs.with_columns(text=variable.texts(pairs["value"].to_numpy()))
    lists = named.group_by("class", maintain_order=True).agg(pl.col("text").str.join(" | "), pl.len())
    texts, sizes = lists["text"], lists["len"].to_numpy()
    too_long = sizes > _LONGEST_LIST
    losses = np.where(too_long, 1, (sizes - 1) / max(len(np.unique(variable.values)) - 1, 1))
    return texts.set(pl.Series(too_long), "*").replace(MISSING, None), losses
