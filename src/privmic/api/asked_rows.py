"""What `stats`, `tabulate` and `regress` share: the rows and columns that a call is about."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from privmic.aggregates.bounds import ChosenBounds, GivenBounds
from privmic.aggregates.domains import Domains, Use, declared_domains, discovered
from privmic.aggregates.intervals import CONFIDENCE
from privmic.aggregates.names import SUBTRACTABLE, NamesWithDifferences
from privmic.aggregates.put_back import PutBack
from privmic.api.checked_input import CheckedInput, check_input, public_columns
from privmic.api.options import TableOptions
from privmic.arguments import Several, several
from privmic.curator.backends.partition import Partition
from privmic.curator.curator import Curator
from privmic.curator.differences import WithDifferences
from privmic.curator.transformations import Filter
from privmic.domain.weights import weight_column
from privmic.errors import InputError, PrivMICError
from privmic.privacy.budget import Guarantee
from privmic.schema.conditions import parse_condition
from privmic.schema.names import quoted
from privmic.schema.types import TYPES

Layout = TypeVar("Layout")


class AskedRows:
    """The rows and columns that a call is about. Nothing here spends budget but `discover`."""

    def __init__(
        self, data: object, epsilon: float, where: Several, weight: str | None, options: TableOptions
    ) -> None:
        Guarantee.parse(epsilon, options.get("delta"))  # refused before the table is opened
        data = data.collect() if isinstance(data, pl.LazyFrame) else data
        public = public_columns(data, options)
        self.names = NamesWithDifferences(
            dict(public.columns), from_schema=public.from_schema, id_columns=public.id_columns
        )
        self.where, self.weight = several(where), weight_column(public, weight)
        self._conditions = [parse_condition(text, self.names) for text in self.where]
        self._check = partial(check_input, data, epsilon, options)

    def described(self, what: str) -> str:
        """For the ledger."""
        where = f" where {' and '.join(self.where)}" if self.where else ""
        return what + where + "".join(f" weighted by {name}" for name in self.weight)

    def read(self, uses: Sequence[Use], lay_out: Callable[[Domains], object]) -> tuple[CheckedInput, Domains]:
        """Only the columns that are needed, once their declared types and sizes are known to do."""
        names, differences = self.names, self.names.differences
        lay_out(declared_domains(uses, names.columns))
        terms = [name for each in differences.values() for name in (each.end, each.start)]
        used = [
            *(binning.column for _, binning in uses),
            *(each.field.name for each in self._conditions),
            *terms,
        ]
        needed = {name: names.columns[name] for name in used if name not in differences}
        checked = self._check((names, self.weight | needed))
        self._style = checked.style
        # A typed source may have told of a zone, a time or a duration.
        names.columns.update(
            {
                name: checked.columns[name].model_copy(update={"nullable": column.nullable})
                for name, column in needed.items()
            }
        )
        self._conditions = [parse_condition(text, names) for text in self.where]
        domains = declared_domains(uses, names.columns)
        untyped = {name: SUBTRACTABLE for name in terms if names.columns[name].type is None}
        for name, types in (untyped | domains.open_types).items():
            _check_readable(checked, name, types)
        return checked, domains

    def given_bounds(self, checked: CheckedInput, max_group_rows: int | None, most: float) -> GivenBounds:
        """`most` is the limit on rows over ε, which keeps the scale of every draw within 64 bits."""
        if checked.id_column is None and max_group_rows not in (None, 1):
            raise InputError("--max-group-rows needs --id: with --no-id each person has one row.")
        if (checked.max_rows or 1) / checked.guarantee.epsilon > most:
            raise InputError("That would need too much noise: raise --epsilon, or lower --max-rows.")
        return GivenBounds(checked.id_column is not None, checked.max_rows, max_group_rows, self.weight)

    def kept(self, curator: Curator) -> Curator:
        """A curator of the rows that meet the conditions."""
        if self.names.differences:
            curator = curator.transformed(WithDifferences(tuple(self.names.differences.items())))
        return curator.transformed(Filter(self._conditions))

    def discover(
        self, curator: Curator, declared: Domains, lay_out: Callable[[Domains], Layout]
    ) -> tuple[Curator, Layout]:
        """A curator of the rows that are kept, and the layout of the result."""
        curator = self.kept(curator)
        domains = discovered(curator, declared, lambda name, labels: self._style[name].in_order(labels))
        try:
            return curator, lay_out(domains)
        except InputError as error:
            raise PrivMICError(f"{error} Only discovery could show that, so the budget is spent.") from None

    def receipt_entries(
        self,
        declared: Domains,
        domains: Domains,
        bounds: ChosenBounds,
        put_back: PutBack | None,
        is_laplace: bool,
    ) -> dict[str, Any]:
        weight = bounds.weight
        clipping = {
            "column": weight.column,
            "bound": weight.bound,
            "clipped_share": round(bounds.clipped_weight, 3),
        }
        return {
            "where": list(self.where),
            "weight": clipping if weight.column else None,
            "noise": "laplace" if is_laplace else "gaussian",
            "confidence": CONFIDENCE,
            "max_group_rows": bounds.truncation.bounds.group_rows,
            "dropped_rows_share": bounds.dropped_rows and round(bounds.dropped_rows, 3),
            "dropped_rows_put_back": bool(
                put_back and bounds.shortfall and bounds.shortfall.losses.truncation
            ),
            "put_back_share": round(put_back.share, 3) if put_back else 0.0,
            "ranges": domains.ranges,
            "category_thresholds": domains.thresholds,
            "discovered_ranges": {
                name: ends for name, ends in domains.ranges.items() if name not in declared.ranges
            },
        }


def _check_readable(checked: CheckedInput, name: str, types: Sequence[str]) -> None:
    """As the reader does for a declared type. It is not private, and decides nothing but a refusal."""

    def count(partition: Partition) -> tuple[int, int]:
        cells = partition.columns[name]
        unreadable = filled = cells.values.is_not_null().to_numpy()
        for each in types:
            if unreadable.any():
                unreadable = unreadable & TYPES[each].misfits(cells)["unreadable"]
        if not unreadable.any():
            return 0, int(filled.any())
        return int(unreadable[cells.index].sum()), int(filled[cells.index].sum())

    unreadable, filled = checked.store.ask(count, lambda parts: tuple(np.sum(parts, axis=0)))
    kinds = " or ".join(each for each in types if each != "integer")
    if unreadable and unreadable == filled:
        raise InputError(
            f"No cell of column {quoted(name)} can be read as {kinds}: give it a type in a schema."
        )
    if unreadable:
        cells = "1 cell" if unreadable == 1 else f"{unreadable:,} cells"
        notice = f"Column {quoted(name)} has {cells} that cannot be read as {kinds}; read as missing."
        logging.getLogger("privmic").warning(notice)
