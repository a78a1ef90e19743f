"""`privmic.private_mic`: how strongly columns depend on each other, safe to publish."""

from dataclasses import asdict, dataclass
from typing import Generic, Unpack, cast

import numpy as np
import polars as pl

from privmic.api.checked_input import check_input, target_column, with_categoricals
from privmic.api.frames import Data, Frame
from privmic.api.options import TableOptions, documenting
from privmic.api.receipt import Receipt, make_receipt, survey_entries
from privmic.arguments import check_choice
from privmic.domain.stage import is_swamped, survey
from privmic.errors import InputError, TooFewPeopleError
from privmic.io.style import to_library
from privmic.notebook import html_table
from privmic.privacy import entropy
from privmic.schema.cells import FrameLibrary
from privmic.schema.names import quoted
from privmic.synthesis.marginals.pair_scores import (
    Scored,
    column_scores,
    pair_count,
    plain_variables,
    score_pairs,
)
from privmic.synthesis.methods.registry import SCORES

_HISTOGRAM_SHARE = 0.3  # with a target; without one there are more pairs to serve


@dataclass(frozen=True, repr=False)
class Dependences(Generic[Frame]):
    """Everything here is covered by the guarantee in `receipt`."""

    receipt: Receipt
    _library: FrameLibrary

    @property
    def table(self) -> Frame:
        """The pairs as `first`, `second` and `score`, highest first, in the kind of frame that came in."""
        dtypes = {"first": pl.String, "second": pl.String, "score": pl.Float64}
        return cast(Frame, to_library(pl.DataFrame(self.receipt["pairs"], schema=dtypes), self._library))

    @property
    def scores(self) -> dict[str, float]:
        """Each column's score against the target or, without one, against its closest partner."""
        return dict(self.receipt["scores"])

    def _repr_html_(self) -> str:
        rows = (list(pair.values()) for pair in self.receipt["pairs"])
        return html_table(repr(self).strip("<>"), ["first", "second", "score"], rows)

    def __repr__(self) -> str:
        cost = "ε = {epsilon:g}, δ = {delta:g}".format(**self.receipt)
        return f"<Dependences of {len(self.receipt['pairs']):,} pairs at {cost}>"


@documenting(TableOptions)
def private_mic(
    data: Data[Frame],
    *,
    epsilon: float,
    target: str | None = None,
    score: str = "mic",
    **options: Unpack[TableOptions],
) -> Dependences[Frame]:
    """Every column's MIC with a target, or every pair's, for one (ε, δ) in all.

    A table of more than 45 columns has at most 8 pairs a column scored.

    Args:
        data: A path, or a pandas, Polars, Arrow or Dask table.
        epsilon: ε, the privacy cost of the whole call.
        target: The column to score the others against. Without one, pairs are scored.
        score: "mic", "pearson" or "mahalanobis".
        **options: shared.

    Examples:
        >>> found = privmic.private_mic("examples/clinic.csv", epsilon=1, id="patient", target="ward")
        >>> found.table.columns
        ['first', 'second', 'score']
    """
    check_choice(score, [each for each in SCORES if each != "uniform"], "--score")
    checked = with_categoricals(check_input(data, epsilon, options))
    target = None if target is None else target_column(checked, target)
    names = [name for name, column in checked.columns.items() if column.type != "text"]
    if len(names) < 2:
        raise InputError(f"Only {quoted(names[0])} is left to score, and a score takes two columns.")

    curator, account = checked.open("mic", thresholds=checked.needs_thresholds or checked.can_threshold)
    curator, found = survey(curator, checked.columns, checked.id_column is not None, checked.max_rows)
    if target is not None and target not in found.columns:
        raise TooFewPeopleError(
            f"No value of the target {quoted(target)} stands out from the noise. The budget is spent. "
            "List its values in a schema, or use more people or a larger ε."
        )
    width = len(found.columns)
    tables = max(pair_count(width, target is not None), 1)
    share = _HISTOGRAM_SHARE * min((width / tables) ** 0.5, 1)
    table_std = curator.std(curator.left * (1 - share) / tables)
    variables, rows = plain_variables(curator, found, checked.unsure, share, table_std)
    random = np.random.default_rng(entropy.secret_key())
    pairs = score_pairs(curator, variables, target, score, curator.left, random)

    scores, partners = column_scores(pairs, names, target)
    constant = [name for name in names if name not in {each.name for each in variables if each.size > 1}]
    if target is not None:
        pairs = [
            Scored(name, target, scores[name]) for name in sorted(scores, key=lambda name: -scores[name])
        ]
    live = len(names) - len(constant)
    receipt = make_receipt(
        "mic", checked, account, curator.bounds.rows,
        target=target, score=score, scores=scores, partners=partners, pairs=[asdict(pair) for pair in pairs],
        unscored_pairs=0 if target is not None else live * (live - 1) // 2 - len(pairs), constant_columns=constant,
        swamped=is_swamped(curator, rows, tables), **survey_entries(found),
    )  # fmt: skip
    return Dependences(receipt, checked.style.library)
