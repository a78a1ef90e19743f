"""The form in which a table came, so that a result is given back in it."""

import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from privmic.io.conventions.dtypes import ColumnStyle
from privmic.io.conventions.returning import in_pandas, restyled
from privmic.io.formats.frames import FrameSource
from privmic.io.formats.source import Source
from privmic.schema.cells import FrameLibrary
from privmic.schema.column import Column

_PLAIN = ColumnStyle()


@dataclass(frozen=True)
class Style:
    """The public conventions of a source, by which a result is given back in the form that came in."""

    library: FrameLibrary = "polars"
    columns: Mapping[str, ColumnStyle] = field(default_factory=dict)
    labels: Mapping[str, Hashable] = field(default_factory=dict)  # the names of columns that are not text

    @classmethod
    def of(cls, source: Source, names: Mapping[str, str]) -> "Style":
        """`names` gives each column's name in the source."""
        if not isinstance(source, FrameSource):
            levels = getattr(source, "levels", {})
            typed = {
                key: ColumnStyle.of_field(each, levels.get(key, ())) for key, each in source.fields.items()
            }
            return cls(columns={name: typed[key] for name, key in names.items() if key in typed})
        return cls(
            source.library,
            columns={name: source.style(key) for name, key in names.items()},
            labels={name: label for name, key in names.items() if (label := source.labels[key]) != key},
        )

    def given(self, columns: Mapping[str, Column], is_discovered: bool) -> "Style":
        """As far as a schema's columns leave it open."""
        styles = {
            name: each.given(name, columns[name], is_discovered)
            for name, each in self.columns.items()
            if each != _PLAIN
        }
        return replace(self, columns=styles)

    def __getitem__(self, name: str) -> ColumnStyle:
        return self.columns.get(name, _PLAIN)

    @property
    def categorical(self) -> frozenset[str]:
        return frozenset(name for name, style in self.columns.items() if style.is_categorical)

    def completed(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """With the zones, times and durations that the source's dtypes declare."""
        return {name: self[name].completed(name, column) for name, column in columns.items()}

    def published(self, columns: Mapping[str, Column]) -> "Style":
        """Fit to be kept with a result: it knows no level but those of these released columns."""
        return replace(
            self,
            columns={
                name: each.published(columns.get(name, Column())) for name, each in self.columns.items()
            },
        )

    def frame(self, batches: Iterable[pl.DataFrame], columns: Mapping[str, Column]) -> Any:
        """The dtypes follow from the style and the released columns alone."""
        arrays = {
            cells.name: restyled(
                cells.alias(""), self[cells.name], columns.get(cells.name, Column()), self.library
            )
            for cells in pl.concat(batches)
        }
        if self.library == "polars":
            return pl.DataFrame(arrays)
        import pyarrow as pa

        if self.library == "arrow":
            return pa.table(arrays)
        frame = in_pandas(pa.table(arrays))
        if self.labels:
            frame.columns = sys.modules["pandas"].Index([self.labels.get(name, name) for name in arrays])
        return frame


def to_library(frame: pl.DataFrame, library: FrameLibrary) -> Any:
    """The dtypes depend on the Polars dtypes alone, never on whether a column has missing values."""
    return Style(library).frame([frame], {})
