"""A regression's table of terms, from the data or from a model."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from privmic.aggregates.intervals import CONFIDENCE
from privmic.aggregates.regression.design import Design, term_name
from privmic.aggregates.regression.formula import RegressionFormula
from privmic.api.frames import Frame
from privmic.api.summaries import Summary
from privmic.arrays import Floats
from privmic.curator.queries.regression_rows import LevelTerm
from privmic.notebook import html_table

RATIOS = {"logistic": "odds ratio", "poisson": "rate ratio", "cox": "hazard ratio"}


@dataclass(frozen=True, repr=False)
class Regression(Summary[Frame]):
    """A regression that is safe to publish: the guarantee in `receipt` covers everything here.

    Its `table` has one row a term, on the link scale. A term that is not determined has infinite ends.
    """

    formula: RegressionFormula

    @property
    def title(self) -> str:
        return f"{self.formula.family.capitalize()} regression: {self.formula}"

    def lines(self) -> tuple[list[str], list[list[str]]]:
        """The headings and rows of the table as it is printed, with ratios if the family has them."""
        ratio = RATIOS.get(self.formula.family)
        headings = [
            "term",
            "estimate",
            "std. error",
            "z",
            "p",
            "",
            *([ratio] if ratio else []),
            "95% interval",
        ]
        return headings, [_line(bool(ratio), *row) for row in self.polars.iter_rows()]

    def __repr__(self) -> str:
        headings, rows = self.lines()
        widths = [max(map(len, cells)) for cells in zip(headings, *rows, strict=True)]
        padded = (
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in (headings, *rows)
        )
        return "\n".join([self._caption, *("  ".join(cells).rstrip() for cells in padded)])

    def _repr_html_(self) -> str:
        return html_table(self._caption, *self.lines())

    @property
    def _caption(self) -> str:
        return f"{self.title}, at ε = {self.receipt['epsilon']:g}, δ = {self.receipt['delta']:g}"


def described(formula: RegressionFormula, design: Design, where: Sequence[str]) -> dict[str, Any]:
    """What was fitted, for the receipt."""
    levels = [term for term in design.predictors if isinstance(term, LevelTerm)]
    return {
        **asdict(formula),
        "predictors": list(formula.predictors),
        "where": list(where),
        "confidence": CONFIDENCE,
        "counted": term_name(design.outcome) if isinstance(design.outcome, LevelTerm) else None,
        "references": {term.coding.field.name: term.coding.labels[0] for term in levels},
    }


def terms_table(
    names: Sequence[str], estimates: Floats, variances: Floats, degrees: Floats | float = math.inf
) -> pl.DataFrame:
    """Intervals and p-values by Student's t with these degrees of freedom."""
    errors = np.sqrt(variances)
    margins = stdtrit(degrees, (1 + CONFIDENCE) / 2) * errors
    return pl.DataFrame(
        {
            "term": names,
            "estimate": estimates,
            "estimate_low": estimates - margins,
            "estimate_high": estimates + margins,
            "standard_error": errors,
            "p_value": 2 * stdtr(degrees, -np.abs(estimates) / errors),
        }
    )


def _line(
    with_ratio: bool, term: str, estimate: float, low: float, high: float, error: float, p: float
) -> list[str]:
    if math.isinf(error):
        return [term, "?", "", "", "", "", *["?"] * with_ratio, "not determined"]
    stars = "*" * sum(p < bar for bar in (0.05, 0.01, 0.001))
    tested = [term, _rounded(estimate, error), _rounded(error, error), f"{estimate / error:z.2f}"]
    tested += ["<0.001" if p < 0.001 else f"{p:.3f}", stars]
    if not with_ratio:
        return [*tested, f"{_rounded(low, error)} to {_rounded(high, error)}"]
    ratio, *ends = (
        _rounded(value, value * min(error, 0.1))
        for value in np.exp(np.clip([estimate, low, high], -700, 700))
    )
    return [*tested, ratio, " to ".join(ends)]


def _rounded(value: float, error: float) -> str:
    """To two digits of the error."""
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:z,.{decimals}f}" if abs(value) < 1e9 and decimals < 9 else f"{value:.3g}"
