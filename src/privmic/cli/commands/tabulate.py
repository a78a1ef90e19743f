"""`privmic tabulate`."""

from typing import Annotated, Any

from typer import Option

from privmic.cli import options
from privmic.cli.terminal import print_json

_TABLE = "A table's keys, such as region,sex or sex,age:10, cut as by `stats --by`. Repeat for each table."


@options.shared(*options.PRIVATE)
def tabulate(
    data: options.Data,
    epsilon: options.Epsilon,
    table: Annotated[list[str], Option(metavar="A,B", help=_TABLE)],
    where: options.Where = None,
    weight: options.Weight = None,
    output: options.FiguresOutput = None,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Many count tables for one ε, which add up and agree. A workbook gets one laid-out sheet a table."""
    from privmic.api import tabulate as library
    from privmic.api.summaries import document, summary_files
    from privmic.cli.stats_output import print_tables

    with summary_files(output, [data, shared.get("schema"), shared.get("ledger")]) as write:
        result = library.tabulate(data, epsilon=epsilon, table=table, where=where, weight=weight, **shared)
        write(result)
    if as_json:
        return print_json(document(result))
    return print_tables(result.parts, result.receipt, shared.get("ledger"), output)
