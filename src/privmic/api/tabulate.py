"""`privmic.tabulate`: a set of count tables for one ε, which agree with each other."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import polars as pl

from privmic.aggregates.domains import Domains
from privmic.aggregates.tables.nesting import check_nestings, declared_nestings
from privmic.aggregates.tables.request import FIGURES, AskedTables, TablesLayout, TablesRequest, lay_out
from privmic.aggregates.tables.tabulation import tabulation
from privmic.api.asked_rows import AskedRows
from privmic.api.checked_input import CheckedInput
from privmic.api.frames import Data, Frame
from privmic.api.options import TableOptions, documenting
from privmic.api.receipt import make_receipt
from privmic.api.summaries import Summary
from privmic.arguments import Several
from privmic.curator.transformations import InGroups
from privmic.domain.discovery import needs_thresholds
from privmic.io.formats.workbooks.cross_tables import write_cross_tables

_MAX_ROWS_OVER_EPSILON = 1e4
_USUAL_VALUES = 10  # of a key that is still to be discovered
_FEW_UNLISTED = 2  # among more, Gaussian noise finds the categories better


@dataclass(frozen=True, repr=False)
class Tables(Summary[Frame]):
    """One row a cell. Everything here is covered by the guarantee in `receipt`."""

    parts: dict[str, pl.DataFrame]  # each table by itself, under its title

    def _write(self, temporary: Path, path: Path) -> None:
        if path.suffix.lower() != ".xlsx":
            return super()._write(temporary, path)
        receipt = self.receipt
        counted = f"Weighted by {receipt['weight']['column']}" if receipt["weight"] else "Counts of rows"
        notes = [
            counted + (f", where {' and '.join(receipt['where'])}." if receipt["where"] else "."),
            f"Counts include noise, for differential privacy at ε = {receipt['total_epsilon']:g}, "
            f"δ = {receipt['total_delta']:g}. The {receipt['confidence']:.0%} limits for it are to the right.",
        ]
        return write_cross_tables(self.parts, notes, temporary)


@documenting(TableOptions)
def tabulate(
    data: Data[Frame],
    *,
    epsilon: float,
    table: AskedTables,
    where: Several = None,
    weight: str | None = None,
    **options: Unpack[TableOptions],
) -> Tables[Frame]:
    """Count tables that together cost (ε, δ). Counts are whole, never negative, and add up across the tables.

    Args:
        data: A path, or a pandas, Polars, Arrow or Dask table.
        epsilon: ε, the privacy cost of the whole call.
        table: A table's keys, such as "ward,age:10", or a list of tables, each such a text or a list of keys.
            A key is anything that `stats` can group by.
        where: Conditions that a row must meet, such as "age>=65".
        weight: A column of survey weights, so that the counts describe the population.
        **options: shared.

    Examples:
        >>> tables = privmic.tabulate(
        ...     "examples/clinic.csv", schema="examples/clinic.toml", epsilon=1, table=["ward,sex", "ward,age:20"]
        ... )
        >>> tables.table.columns
        ['table', 'ward', 'sex', 'age', 'count', 'count_low', 'count_high']
        >>> len({part["count"].sum() for part in tables.parts.values()})
        1
    """
    rows = AskedRows(data, epsilon, where, weight, options)
    request = TablesRequest.parse(rows.names, table)
    nestings = declared_nestings(request, rows.names.columns)

    def layout_of(domains: Domains) -> TablesLayout:
        return check_nestings(lay_out(request, domains), nestings)

    checked, declared = rows.read(request.uses, layout_of)
    given = rows.given_bounds(checked, None, _MAX_ROWS_OVER_EPSILON)
    pure = _suits_laplace(checked, layout_of(declared))
    what = rows.described(f"tabulate {request}")
    curator, account = checked.open(what, thresholds=declared.needs_thresholds, pure=pure)
    curator, layout = rows.discover(curator, declared, layout_of)
    curator = curator.transformed(InGroups(layout.grouping(tuple(range(len(layout.bins))))))
    result = tabulation(curator, layout, nestings, given)
    receipt = make_receipt(
        "tabulate", checked, account, result.bounds.truncation.bounds.rows, tables=list(request.tables),
        **rows.receipt_entries(declared, layout.domains, result.bounds, result.put_back, curator.budget.pure),
    )  # fmt: skip
    return Tables(_stacked(result.frames), receipt, checked.style.library, result.frames)


def _suits_laplace(checked: CheckedInput, layout: TablesLayout) -> bool:
    """A few tables do better with Laplace noise, unless a ledger adds their cost to that of other calls."""
    if checked.ledger or sum(map(needs_thresholds, layout.domains.parts.values())) > _FEW_UNLISTED:
        return False
    known = zip(layout.workload.sizes, map(layout.domains.is_known, layout.request.keys), strict=True)
    sizes = tuple(size if is_known else _USUAL_VALUES for size, is_known in known)
    return replace(layout.workload, sizes=sizes).best_budget(checked.guarantee).pure


def _stacked(frames: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """A column that two tables cut in different ways holds text."""
    titled = [frame.with_columns(table=pl.lit(title)) for title, frame in frames.items()]
    stacked = pl.concat(titled, how="diagonal_relaxed")
    keys = [name for name in stacked.columns if name not in ("table", *FIGURES)]
    return pl.DataFrame([stacked.get_column(name) for name in ("table", *keys, *FIGURES)])
