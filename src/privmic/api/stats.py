"""`privmic.stats`: statistics that are safe to publish, each with an interval for its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from privmic.aggregates.names import parse_binning
from privmic.aggregates.stats.layout import lay_out
from privmic.aggregates.stats.measuring import measure
from privmic.aggregates.stats.request import StatsRequest, parse_statistics
from privmic.api.asked_rows import AskedRows
from privmic.api.checked_input import MAX_ROWS_A_PERSON
from privmic.api.frames import Data, Frame
from privmic.api.options import TableOptions, documenting
from privmic.api.receipt import make_receipt
from privmic.api.summaries import Summary
from privmic.arguments import Several, several, whole_number
from privmic.curator.transformations import InGroups

_MAX_ROWS_OVER_EPSILON = 1e7


@dataclass(frozen=True, repr=False)
class Stats(Summary[Frame]):
    """One row a group. Everything here is covered by the guarantee in `receipt`."""

    request: StatsRequest


@documenting(TableOptions)
def stats(
    data: Data[Frame],
    *,
    epsilon: float,
    by: Several = None,
    where: Several = None,
    weight: str | None = None,
    count: bool = False,
    people: bool = False,
    sum: Several = None,
    mean: Several = None,
    variance: Several = None,
    median: Several = None,
    quantile: tuple[str, float] | Sequence[tuple[str, float]] | None = None,
    histogram: Several = None,
    mode: Several = None,
    survival: tuple[str, str] | None = None,
    max_group_rows: int | None = None,
    **options: Unpack[TableOptions],
) -> Stats[Frame]:
    """Statistics with 95% intervals, which together cost (ε, δ).

    Wherever a column is named, so can a list of them be, or the difference of two, such as "left-admitted".

    Args:
        data: A path, or a pandas, Polars, Arrow or Dask table.
        epsilon: ε, the privacy cost of the whole call.
        by: What to group by: "ward", a period such as "seen:month", a width "age:10", or edges "age:0,18,65".
        where: Conditions that a row must meet, such as "age>=65".
        weight: A column of survey weights, so that the figures describe the population.
        count: Count the rows.
        people: Count the distinct people.
        sum: Columns to add up.
        mean: Columns to average. A boolean's mean is a rate.
        variance: Columns to give the variance of.
        median: Columns to give the median of.
        quantile: A column and a level, such as ("age", 0.9), or a list of such pairs.
        histogram: Columns to count in bins, cut as for `by`.
        mode: Columns to give the commonest value of, cut as for `by`.
        survival: The time and the event of a Kaplan–Meier curve, such as ("days", "died") or ("days:30", "died").
        max_group_rows: Use at most this many rows of a person in one group. If left out, it is chosen privately.
        **options: shared.

    Examples:
        >>> wards = privmic.stats(
        ...     "examples/clinic.csv", schema="examples/clinic.toml", epsilon=1, by="ward", mean="age"
        ... )
        >>> wards.table.columns
        ['ward', 'mean_age', 'mean_age_low', 'mean_age_high']
    """
    max_group_rows = whole_number(max_group_rows, "--max-group-rows", MAX_ROWS_A_PERSON)
    rows = AskedRows(data, epsilon, where, weight, options)
    asked: dict[str, Any] = {"count": count, "people": people, "sum": sum, "mean": mean, "variance": variance}
    asked |= {
        "median": median,
        "quantile": quantile,
        "mode": mode,
        "histogram": histogram,
        "survival": survival,
    }
    statistics = [each for kind, given in asked.items() for each in parse_statistics(rows.names, kind, given)]
    keys = [parse_binning(rows.names, text, "--by") for text in several(by)]
    request = StatsRequest(tuple(dict.fromkeys(statistics)), tuple(dict.fromkeys(keys)))
    checked, declared = rows.read(request.uses, partial(lay_out, request))
    given = rows.given_bounds(checked, max_group_rows, _MAX_ROWS_OVER_EPSILON)

    # A lone statistic starts with Laplace noise, and keeps its δ in case the bounds make Gaussian noise better.
    lone = len(request.statistics) == 1 and checked.ledger is None and checked.guarantee.delta > 0
    what = rows.described(f"stats {request}")
    curator, account = checked.open(what, thresholds=lone or declared.needs_thresholds, pure=lone)
    curator, layout = rows.discover(curator, declared, partial(lay_out, request))
    measured = measure(curator.transformed(InGroups(layout.grouping)), layout, given, lone)
    receipt = make_receipt(
        "stats", checked, account, measured.bounds.truncation.bounds.rows,
        statistics=list(map(str, request.statistics)), by=list(map(str, request.by)),
        **rows.receipt_entries(declared, layout.domains, measured.bounds, measured.put_back, measured.is_laplace),
    )  # fmt: skip
    return Stats(layout.table(measured.figures), receipt, checked.style.library, request)
