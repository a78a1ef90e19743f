"""The result of `stats`, `tabulate` or `regress`, and its files."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, cast

import polars as pl

from privmic.api.frames import Frame
from privmic.api.receipt import Receipt, receipt_path, receipt_text
from privmic.api.saving import PaidOutputs
from privmic.io.style import to_library
from privmic.io.writing import check_table_name, write_table
from privmic.notebook import html_table
from privmic.schema.cells import FrameLibrary


@dataclass(frozen=True, repr=False)
class Summary(Generic[Frame]):
    """Everything here is covered by the guarantee in `receipt`."""

    polars: pl.DataFrame
    receipt: Receipt
    _library: FrameLibrary

    @cached_property
    def table(self) -> Frame:
        """The figures, in the kind of frame that came in. `polars` is the same as a Polars frame."""
        return cast(Frame, to_library(self.polars, self._library))

    def save(self, path: str | Path) -> None:
        """Write the table with its receipt beside it, as the command does.

        Args:
            path: The table's file, whose ending gives the format.

        Examples:
            >>> privmic.stats("examples/clinic.csv", epsilon=1, id="patient", count=True).save("count.csv")
        """
        with summary_files(Path(path)) as write:
            write(self)

    def _write(self, temporary: Path, path: Path) -> None:
        write_table([self.polars], temporary, path)

    def _repr_html_(self) -> str:
        return html_table(self._caption, self.polars.columns, self.polars.iter_rows())

    def __repr__(self) -> str:
        return f"<{self._caption}>\n{self.polars}"

    @property
    def _caption(self) -> str:
        return f"{type(self).__name__} at ε = {self.receipt['epsilon']:g}, δ = {self.receipt['delta']:g}"


def document(summary: Summary[Any]) -> dict[str, Any]:
    return {"table": json.loads(summary.polars.write_json()), "receipt": summary.receipt}


@contextmanager
def summary_files(path: Path | None, inputs: Sequence[Any] = ()) -> Iterator[Callable[[Summary[Any]], None]]:
    """Gives the function that writes a result. Its files are reserved on entry, so before any budget is spent."""
    if path is None:
        yield lambda summary: None
        return
    if not (is_json := path.suffix.lower() == ".json"):
        check_table_name(path)
    with PaidOutputs(inputs) as outputs:
        table, receipt = outputs.reserve(path), outputs.reserve(receipt_path(path))

        def write(summary: Summary[Any]) -> None:
            outputs.keep_on_failure({path.with_suffix(".json"): lambda: receipt_text(document(summary))})
            receipt.write_text(receipt_text(summary.receipt), encoding="utf-8")
            if is_json:
                table.write_text(receipt_text(document(summary)), encoding="utf-8")
            else:
                summary._write(table, path)

        yield write
