"""`privmic evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from privmic.assess.results import NOT_PRIVATE, check_page, shown_name
from privmic.cli import options
from privmic.cli.progress import progress_bar
from privmic.cli.terminal import print_json, print_table, say
from privmic.schema.names import listed

if TYPE_CHECKING:
    from privmic.assess.evaluate.evaluation import Evaluation

_STYLES = {"good": "green", "caution": "yellow", "stop": "red"}


@options.shared(*options.TABLE)
def evaluate(
    real: Annotated[str, Argument(metavar="REAL", help="The table that the release was made from.")],
    release: Annotated[str, Argument(metavar="RELEASE", help="A release, from PrivMIC or another tool.")],
    test: Annotated[
        str | None, Option(metavar="FILE", help="Real people who were kept out of the release's input.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to predict and to regress. Repeat for several."),
    ] = None,
    outcome: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Fit your own regression to both tables. For cox, the time."),
    ] = None,
    predictor: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Of that regression. Repeat for several. By default, all."),
    ] = None,
    family: Annotated[str | None, Option(metavar="NAME", help="linear, logistic, poisson or cox.")] = None,
    event: Annotated[
        str | None, Option(metavar="COLUMN", help="Whether the time ended in an event. It implies cox.")
    ] = None,
    order: Annotated[
        str | None, Option(metavar="COLUMN", help="What puts a person's rows in order, in a linked release.")
    ] = None,
    weight: options.Weight = None,
    receipt: Annotated[Path | None, Option(help="The receipt, if it is not beside the release.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write an HTML page here.")] = None,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Show what a release is worth and what it risks. Not private."""
    from privmic.assess.evaluate import evaluation
    from privmic.io.writing import Outputs

    check_page(output)
    inputs = [real, release, test, receipt, shared.get("schema")]
    with progress_bar() as progress, Outputs(inputs) as outputs:
        page = None if output is None else outputs.reserve(output)
        progress("Comparing the tables", 0.1)
        result = evaluation.evaluate(
            real, release, test=test, target=target, outcome=outcome, predictor=predictor, family=family, event=event,
            order=order, weight=weight, receipt=receipt, **shared,
        )  # fmt: skip
        if page is not None:
            progress("Writing", 0.9)
            page.write_text(result.to_html(shown_name(real), shown_name(release)), "utf-8", "replace")
    if as_json:
        print_json(result.to_dict())
        return
    _print_findings(result)
    _print_details(result)
    _print_figures(result)
    say()
    if not any(test.is_asked for test in result.worth.regressions):
        say(
            "Add --outcome and --predictor, with --event for Cox's model, to check the regression that you plan."
        )
    say("Add -o report.html for charts of every column." if output is None else f"Wrote {output}.")


def _print_findings(result: "Evaluation") -> None:
    say(NOT_PRIVATE, "dim")
    say()
    say(result.verdict.text, f"bold {_STYLES[result.verdict.level]}")
    for topic, heading in (("risk", "What it risks"), ("worth", "What it is worth")):
        say()
        print_table(
            ["", heading], [(each.mark, each.text) for each in result.findings if each.topic == topic]
        )
    if result.scope.left_out:
        say()
        say(f"Not compared, being free text or not in the release: {listed(result.scope.left_out)}.")


def _print_details(result: "Evaluation") -> None:
    for test in result.worth.regressions:
        rows = [
            (
                each.term,
                *(f"{fit.estimate:.3g} (p = {fit.p_value:.2g})" for fit in (each.real, each.released)),
                each.change or "",
            )
            for each in test.effects
            if each.change or test.is_asked
        ]
        if rows:
            say()
            print_table(
                [f"Effect on {test.outcome}, in a {test.title}", "Real", "Released", ""], rows, right=(1, 2)
            )
    for found in (result.worth.impossible, result.worth.histories and result.worth.histories.impossible):
        if found and found.beyond_chance:
            say()
            print_table(
                ["Rows", "Broken rule"],
                [(f"{each.rows:,}", each.text) for each in found.rules[:5]],
                right=[0],
            )


def _print_figures(result: "Evaluation") -> None:
    worth, exposure = result.worth, result.exposure
    figures = []
    for each in worth.marginals:
        name = f"{each.width}-way error ({each.groups:,} of {each.possible:,})"
        figures.append((name, each.error, each.chance, "resampled rows"))
    for model in worth.models:
        measure = "1 − AUC" if model.real.accuracy is not None else "relative MAE"
        measure += f", {model.target}" if worth.models[1:] else ""
        figures.append(
            (f"Model error ({measure})", model.released.error, model.real.error, "trained on real rows")
        )
    distances = exposure.released.median_distance, exposure.baseline.median_distance
    figures.append(("Median distance to a real row", *distances, "other real people"))
    say()
    rows = [(name, f"{value:.4f}", f"{baseline:.4f}", what) for name, value, baseline, what in figures]
    print_table(["", "Release", "Baseline", ""], rows, right=(1, 2))
