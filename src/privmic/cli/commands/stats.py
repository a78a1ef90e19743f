"""`privmic stats`."""

from typing import Annotated, Any

from typer import Option

from privmic.cli import options
from privmic.cli.terminal import print_json

Repeated = list[str] | None
Levels = list[tuple[str, float]] | None
_BY = (
    "Group by a column, DATE:month (hour, weekday, day, week, quarter, year), NUMBER:WIDTH or NUMBER:0,18,65."
)
_STATISTICS = "Statistics (repeat any of them)"


def _asked(name: str, help: str, metavar: str = "COLUMN") -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel=_STATISTICS)


@options.shared(*options.PRIVATE)
def stats(
    data: options.Data,
    epsilon: options.Epsilon,
    by: Annotated[Repeated, Option(metavar="COLUMN", help=_BY)] = None,
    where: options.Where = None,
    weight: options.Weight = None,
    output: options.FiguresOutput = None,
    as_json: options.Json = False,
    count: Annotated[bool, _asked("--count", "The number of rows.", "")] = False,
    people: Annotated[bool, _asked("--people", "The number of distinct people.", "")] = False,
    sums: Annotated[Repeated, _asked("--sum", "The sum.")] = None,
    mean: Annotated[
        Repeated, _asked("--mean", "The mean. Any column may be a difference: left-admitted.")
    ] = None,
    variance: Annotated[Repeated, _asked("--variance", "The variance.")] = None,
    median: Annotated[Repeated, _asked("--median", "The median.")] = None,
    quantile: Annotated[Levels, _asked("--quantile", "A quantile, such as age 0.9.", "COLUMN Q")] = None,
    histogram: Annotated[Repeated, _asked("--histogram", "The rows in each bin; cut as with --by.")] = None,
    mode: Annotated[Repeated, _asked("--mode", "The commonest value.")] = None,
    survival: Annotated[
        tuple[str, str] | None, _asked("--survival", "A Kaplan–Meier curve.", "TIME EVENT")
    ] = None,
    max_group_rows: Annotated[
        int | None,
        Option(
            metavar="C",
            help="Use at most C rows of a person in one group; chosen privately if left out.",
            rich_help_panel=options.PRIVACY_PANEL,
        ),
    ] = None,
    **shared: Any,
) -> None:
    """Counts, means, quantiles and more, each with a 95% interval for its noise."""
    from privmic.api import stats as library
    from privmic.api.summaries import document, summary_files
    from privmic.cli.stats_output import print_stats

    with summary_files(output, [data, shared.get("schema"), shared.get("ledger")]) as write:
        result = library.stats(
            data, epsilon=epsilon, by=by, where=where, weight=weight, count=count, people=people, sum=sums,
            mean=mean, variance=variance, median=median, quantile=quantile, histogram=histogram, mode=mode,
            survival=survival, max_group_rows=max_group_rows, **shared,
        )  # fmt: skip
        write(result)
    return print_json(document(result)) if as_json else print_stats(result, shared.get("ledger"), output)
