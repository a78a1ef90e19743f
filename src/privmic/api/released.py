"""A release, and its files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Self, cast

import polars as pl

from privmic.api.frames import Frame
from privmic.api.model import Model
from privmic.api.receipt import Receipt, receipt_path, receipt_text
from privmic.api.saving import PaidOutputs
from privmic.errors import InputError
from privmic.io.style import Style
from privmic.io.writing import check_table_name, write_table
from privmic.notebook import html_table
from privmic.schema.column import Column
from privmic.synthesis.methods.row_forms import NoisyRows


@dataclass(frozen=True, repr=False)
class Release(Generic[Frame]):
    """A table that is safe to publish. Everything here is covered by the guarantee in `receipt`."""

    receipt: Receipt
    _product: Model[Frame] | NoisyRows
    _columns: dict[str, Column]
    _style: Style
    _seed: int

    @cached_property
    def table(self) -> Frame:
        """The released rows, in the kind of frame that came in."""
        return cast(Frame, self._style.frame(self.batches(), self._columns))

    @property
    def scores(self) -> dict[str, float]:
        """Each column's private dependence on the target or, without one, on its closest partner."""
        return dict(self.receipt["scores"])

    @property
    def model(self) -> Model[Frame]:
        """To sample more rows from, or to save."""
        if not isinstance(self._product, Model):
            raise InputError(f"--method {self.receipt['method']} fits no model: use the default method.")
        return self._product

    @property
    def noisy_rows(self) -> NoisyRows:
        """What `--method rows` made, with the layout of a row and the noise on each of its entries."""
        if not isinstance(self._product, NoisyRows):
            raise InputError(f"--method {self.receipt['method']} adds no noise to rows: use --method rows.")
        return self._product

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows of `table`, as Polars frames of bounded size."""
        return (
            self._product.batches(seed=self._seed)
            if isinstance(self._product, Model)
            else iter([self._product.table])
        )

    def save(self, path: str | Path, *, model: str | Path | None = None) -> None:
        """Write the table with its receipt beside it, as the command does.

        Args:
            path: The table's file, whose ending gives the format.
            model: A file for the model too.

        Examples:
            >>> privmic.release("examples/clinic.csv", epsilon=1, id="patient").save("private.csv")
            >>> open("private.receipt.json").read(1)
            '{'
        """
        if model is not None:
            self.model  # noqa: B018 (refuses a method that fits none)
        with ReleaseFiles(Path(path), None if model is None else Path(model)) as files:
            files.write(self)

    def _repr_html_(self) -> str:
        first = next(self.batches())
        return html_table(repr(self).strip("<>"), first.columns, first.iter_rows())

    def __repr__(self) -> str:
        return "<Release of {rows:,} rows at ε = {epsilon:g}, δ = {delta:g}>".format(**self.receipt)


class ReleaseFiles(PaidOutputs):
    """A release's table, receipt and model. They are reserved on entry, so before any budget is spent."""

    def __init__(self, table: Path, model: Path | None, inputs: Sequence[str | Path | None] = ()) -> None:
        check_table_name(table)
        super().__init__(inputs)
        self._table, self._model = table, model

    def __enter__(self) -> Self:
        try:  # an ExitStack would run code after its last chance to undo, and a signal could land there
            wanted = (self._table, receipt_path(self._table), self._model)
            self._files = [self.reserve(path) for path in wanted if path is not None]
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return self

    def write(self, result: Release[Any]) -> int:
        """Gives the number of rows."""
        receipt, product = receipt_path(self._table), result._product
        stand_in = receipt.with_name(receipt.name.removesuffix("receipt.json") + "model.json")
        if isinstance(product, Model):
            paid = {self._model or stand_in: product.text}
        else:
            paid = {stand_in.with_suffix("").with_suffix(".rows.jsonl"): product.table.write_ndjson}
        self.keep_on_failure(paid | {receipt: partial(receipt_text, result.receipt)})
        written = write_table(result.batches(), self._files[0], self._table)
        self._files[1].write_text(receipt_text(result.receipt), encoding="utf-8")
        if self._model is not None:
            self._files[2].write_text(result.model.text(), encoding="utf-8")
        return written
