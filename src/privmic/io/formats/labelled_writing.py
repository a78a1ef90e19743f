"""Writing Stata and SPSS files, with categories as labelled numbers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from privmic.extras import needs_extra
from privmic.io.formats.labelled import SAS_AND_STATA_EPOCH, SPSS_EPOCH
from privmic.io.formats.source import notify
from privmic.schema.limits import MAX_CATEGORIES
from privmic.schema.literals import DAY
from privmic.schema.names import listed

_LETTERS_A_NAME = 32
_BYTES_A_LABEL = 120  # of a value in SPSS


@dataclass(frozen=True)
class LabelledWriter:
    ending: str
    reserved: str  # a pattern for the words that are no names
    epoch: int
    formats: dict[type[pl.DataType], tuple[str, float]]  # each one's display format, and its unit in seconds

    @staticmethod
    def library() -> Any:
        with needs_extra("readstat"):
            import pyreadstat
        return pyreadstat

    def __call__(self, batches: Iterable[pl.DataFrame], path: Path) -> None:
        table, library = pl.concat(batches), self.library()
        names = _variable_names(table.columns, self.reserved)
        if renamed := [old for old, new in zip(table.columns, names, strict=True) if old != new]:
            notify(
                f"A .{self.ending} file cannot hold the names {listed(renamed)}, so they are kept as labels."
            )
        columns, labels, formats = {}, {}, {}
        for name, column in zip(names, table, strict=True):
            columns[name], labels[name], formats[name] = self._stored(column.alias(""))
        try:
            getattr(library, f"write_{self.ending}")(
                pl.DataFrame(columns),
                path,
                column_labels=[name.encode()[:80].decode(errors="ignore") for name in table.columns],
                variable_value_labels={name: each for name, each in labels.items() if each},
                variable_format={name: each for name, each in formats.items() if each},
            )
        except (library.ReadstatError, library.PyreadstatError) as error:
            raise OSError(str(error)) from None

    def _stored(self, column: pl.Series) -> tuple[pl.Series, dict[int, str], str]:
        """Numbers or texts, the labels of the numbers, and a display format."""
        if column.dtype in (pl.String, pl.Categorical) and column.n_unique() <= MAX_CATEGORIES:
            column = column.cast(pl.String).cast(pl.Enum(column.drop_nulls().unique().cast(pl.String).sort()))
        dtype = column.dtype
        if dtype == pl.Boolean:
            return column.cast(pl.Int32), {0: "false", 1: "true"}, ""
        if isinstance(dtype, pl.Enum) and (dtype.categories.str.len_bytes() <= _BYTES_A_LABEL).all():
            return column.to_physical().cast(pl.Int32) + 1, dict(enumerate(dtype.categories, 1)), ""
        if dtype.is_temporal():
            display, unit = self.formats[dtype.base_type()]
            return self._seconds(column) / unit, {}, display
        if (
            dtype.is_integer() and column.is_between(-(2**31) + 1, 2**31 - 28).all()
        ):  # Stata keeps the rest for gaps
            return column.cast(pl.Int32), {}, ""
        if dtype.is_numeric() and not (dtype.is_integer() and (column.cast(pl.Float64).abs() >= 2**53).any()):
            return column.cast(pl.Float64), {}, ""
        return column.cast(pl.String).fill_null(""), {}, ""

    def _seconds(self, column: pl.Series) -> pl.Series:
        """Neither program knows time zones, so a moment is written as its local time."""
        if column.dtype == pl.Time:
            return column.to_physical() / 1e9
        if column.dtype == pl.Duration:
            return column.dt.total_microseconds() / 1e6
        local = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        return local.dt.epoch("ms") / 1e3 + self.epoch * DAY


def _variable_names(names: Sequence[str], reserved: str) -> list[str]:
    """Such as both programs accept: letters, digits and underscores, each unlike the others in any case."""
    taken: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"\W+", "_", name).strip("_") if re.search(r"\W", name) else name
        stem = stem if stem[:1].isalpha() and not re.fullmatch(reserved, stem) else f"v_{stem}"
        endings = (f"_{number}" * (number > 1) for number in count(1))
        options = (
            stem.encode()[: _LETTERS_A_NAME - len(end)].decode(errors="ignore") + end for end in endings
        )
        free = next(option for option in options if option.lower() not in taken)
        taken[free.lower()] = free
    return list(taken.values())


write_stata = LabelledWriter(
    "dta",
    "byte|double|float|if|in|int|long|str[0-9L]*|using|with",
    SAS_AND_STATA_EPOCH,
    {
        pl.Date: ("%td", DAY),
        pl.Datetime: ("%tc", 1e-3),
        pl.Time: ("%tcHH:MM:SS", 1e-3),
        pl.Duration: ("", 1),
    },
)
write_spss = LabelledWriter(
    "sav",
    "(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
    SPSS_EPOCH,
    {
        pl.Date: ("SDATE10", 1),
        pl.Datetime: ("DATETIME20", 1),
        pl.Time: ("TIME8", 1),
        pl.Duration: ("DTIME14", 1),
    },
)
