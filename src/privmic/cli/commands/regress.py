"""`privmic regress`."""

from typing import Annotated, Any

from typer import Argument, Option

from privmic.cli import options
from privmic.cli.terminal import print_json

_SOURCE = (
    "A table, as for `privmic release`; or a file from `privmic release --model`, which needs no --epsilon."
)
_OUTCOME = (
    "The column to explain. For cox, the time until the event or censoring, such as days or left-admitted."
)
_PREDICTOR = "A column that explains it. Repeat for several. A category's values stand against its first."
_EVENT = "For cox: whether the time ended in an event. Of a category, the last value counts."


@options.shared(*options.PRIVATE)
def regress(
    data: Annotated[str, Argument(metavar="DATA|MODEL", help=_SOURCE)],
    outcome: Annotated[str, Option(metavar="COLUMN", help=_OUTCOME)],
    predictor: Annotated[list[str], Option(metavar="COLUMN", help=_PREDICTOR)],
    family: Annotated[str, Option(metavar="NAME", help="linear, logistic, poisson or cox.")],
    event: Annotated[str | None, Option(metavar="COLUMN", help=_EVENT)] = None,
    epsilon: options.OptionalEpsilon = None,
    where: options.Where = None,
    weight: options.Weight = None,
    output: options.FiguresOutput = None,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Fit a regression, with intervals and p-values that cover both the noise and the sampling error."""
    from privmic.api import regress as library
    from privmic.api.summaries import document, summary_files
    from privmic.cli.regress_output import print_regression

    with summary_files(output, [data, shared.get("schema"), shared.get("ledger")]) as write:
        result = library.regress(
            data, outcome=outcome, predictor=predictor, family=family, event=event, epsilon=epsilon, where=where,
            weight=weight, **shared,
        )  # fmt: skip
        write(result)
    if as_json:
        return print_json(document(result))
    return print_regression(result, shared.get("ledger"), output)
