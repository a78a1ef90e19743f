"""The files of Stata, SPSS and SAS, with their value labels and missing codes.

A cell reads as its own label if it has one. Labels that no cell uses are never looked at, since a program may
have made them from the data.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from privmic.errors import InputError
from privmic.extras import needs_extra
from privmic.io.formats.source import Batch, Declared, ReadOptions, Source, notify, numbered
from privmic.schema.column import Column
from privmic.schema.literals import DAY
from privmic.schema.names import folded, listed, quoted

# The days from each program's day zero to 1970.
SAS_AND_STATA_EPOCH, SPSS_EPOCH = 3_653, 141_428

# A column's display format is all that says what its numbers count. The first match wins.
_STATA_UNITS = {r"%-?t[cC][Hh][HhMmSsAaPp:._]*$": "time", "%-?t[cC]": "datetime", "%-?t?d": "date"}
_STATA_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2}  # in a year
_SPSS_UNITS = {
    "DATETIME|YMDHMS": "datetime",
    "[AEJS]?DATE|MOYR|QYR|WKYR": "date",
    "[DM]TIME": "duration",
    "TIME": "time",
}
_SAS_UNITS = {
    "DATETIME|DATEAMPM|MDYAMPM|DT|NLDATM|EURDFDT|[BE]8601D[TNXZ]|IS8601D[TNZ]": "datetime",
    "TIME|TOD|HHMM|HOUR|NLTIM|[BE]8601[TL]|IS8601[TL]": "time",
    "MMSS": "duration",
    r"DATE|DDMMYY|MMDDYY|MMYY|YY|MONYY|WEEKDAT|WORDDAT|JULIAN|NLDATE|EURDF|[BE]8601DA|IS8601DA": "date",
}
_READERS = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_SAS = ("sas7bdat", "xport")
_TRANSPORT_RECORD_BYTES = 80
_CELLS_A_BATCH = 20_000_000  # many, since a compressed file is gone through from its start for each batch


class LabelledSource(Source):
    def __init__(self, path: Path, options: ReadOptions, declared: Declared) -> None:
        self.where, self._path, self._kind = str(path), path, _READERS.get(path.suffix.lower())
        if self._kind is None:
            raise InputError(f"{path} is compressed: unpack it first.")
        if (
            self._kind == "xport" and path.stat().st_size % _TRANSPORT_RECORD_BYTES
        ):  # it gives no count of rows
            raise InputError(f"{path} is not a whole SAS transport file: it is cut short or misnamed.")
        self._encoding = {"encoding": options.encoding} if options.encoding and self._kind != "por" else {}
        self._declared = {folded(name): column for name, column in declared.items()}
        self._metadata = self._read(self._kind, path, metadataonly=True)[1]
        self.names = list(self._metadata.column_names)
        self._label_sets = self._metadata.value_labels
        if self._kind in _SAS:
            catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
            for catalog in list(filter(Path.is_file, catalogs))[:1]:
                formats = self._read("sas7bcat", catalog)[1].value_labels
                self._label_sets = {_format_name(name): labels for name, labels in formats.items()}

    def _read(self, kind: str | None, path: Path, **settings: Any) -> tuple[dict[str, Any], Any]:
        with needs_extra("readstat"):
            import pyreadstat
        try:
            cells, metadata = getattr(pyreadstat, f"read_{kind}")(
                path, output_format="dict", **self._encoding, **settings
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(
                f"{path} cannot be read ({quoted(error, 120)}): it is damaged or misnamed, or needs its --encoding."
            ) from None
        return cells, metadata

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return numbered(self._frames(names), self.where)

    def _frames(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        step, done, partly_labelled = _CELLS_A_BATCH // len(names), 0, set[str]()
        while done % step == 0:
            window = {"usecols": list(names), "row_offset": done, "row_limit": step}
            cells, _ = self._read(self._kind, self._path, disable_datetime_conversion=True, **window)
            frame = pl.DataFrame(
                {name: self._column(cells.pop(name), name, partly_labelled) for name in names}
            )
            if not frame.height:
                break
            done += frame.height
            yield frame
        if partly_labelled:
            notify(
                f"Only some numbers of {listed(sorted(partly_labelled))} have labels, and are read as them. "
                "In a schema, the type integer reads the numbers, and category keeps every label."
            )

    def _column(self, cells: Any, name: str, partly_labelled: set[str]) -> pl.Series:
        """Missing codes are already gaps."""
        stored = self._metadata.readstat_variable_types[name]
        values = pl.Series(list(cells), dtype=pl.String if stored == "string" else pl.Float64, strict=False)
        display = self._metadata.original_variable_types.get(name) or ""
        column = self._declared.get(folded(name), Column())
        if stored != "string":
            values = values.fill_nan(None)
            if (moments := _moments(values, display, self._kind)) is not None:
                return moments
        labels = self._labels(name, display, values.dtype, column)
        # By way of text, so that a 32-bit 0.1 is 0.1.
        plain = values.cast(pl.Float32).cast(pl.String).cast(pl.Float64) if stored == "float" else values
        if not labels:
            return plain
        texts = values.replace_strict(labels, default=None, return_dtype=pl.String)
        if column.type is None and values.count() > texts.count() > 0:
            partly_labelled.add(name)
        return texts.fill_null(plain.cast(pl.String))

    def _labels(self, name: str, display: str, dtype: pl.DataType, column: Column) -> dict[Any, str]:
        """A schema that asks for numbers gets them, but for the labels that it lists as missing."""
        label_set = (
            _format_name(display) if self._kind in _SAS else self._metadata.variable_to_label.get(name)
        )
        labels = self._label_sets.get(label_set, {})
        lists_numbers = column.values and all(re.fullmatch(r"-?[0-9.]+", each) for each in column.values)
        wants_codes = column.type in ("id", "integer", "float", "weight") or lists_numbers
        return {
            code if dtype == pl.String else float(code): label
            for code, label in labels.items()
            if isinstance(code, str) == (dtype == pl.String) and label.strip()
            if label in column.missing or not wants_codes
        }


def _format_name(display: str) -> str:
    """Of a SAS format, without its width."""
    return display.rstrip("0123456789.").upper()


def _moments(numbers: pl.Series, display: str, kind: str | None) -> pl.Series | None:
    """The dates, times or durations that a column's numbers count, if they do."""
    if kind == "dta" and (period := re.match("%-?t([wmqh])", display)):
        return _periods(numbers, _STATA_PERIODS[period[1]])
    is_spss = kind in ("sav", "por")
    units = _STATA_UNITS if kind == "dta" else _SPSS_UNITS if is_spss else _SAS_UNITS
    unit = next((unit for pattern, unit in units.items() if re.match(pattern, display)), None)
    if unit is None:
        return None
    seconds = numbers * (DAY if unit == "date" and not is_spss else 1e-3 if kind == "dta" else 1)
    if unit in ("date", "datetime"):
        seconds -= (SPSS_EPOCH if is_spss else SAS_AND_STATA_EPOCH) * DAY
    elif kind == "dta":
        seconds %= DAY
    ticks = ((seconds * 1e3).round().clip(-6e13, 2.5e14)).cast(pl.Int64)
    if unit in ("date", "datetime"):
        return ticks.cast(pl.Datetime("ms")).cast(pl.Date if unit == "date" else pl.Datetime("ms"))
    if unit == "duration":
        return ticks.cast(pl.Duration("ms"))
    # Such a format also serves for durations, which only a cell past 24 hours or below 0 can show.
    clock = ticks.cast(pl.Datetime("ms")).dt.to_string("%T%.f")
    return clock.zip_with((seconds >= 0) & (seconds < DAY), ticks.cast(pl.Duration("ms")).dt.to_string("iso"))


def _periods(numbers: pl.Series, in_a_year: int) -> pl.Series:
    """The first day of each of Stata's weeks, months, quarters or half-years since 1960."""
    counts = pl.lit(numbers.floor().clip(-1_959 * in_a_year, 8_000 * in_a_year).cast(pl.Int64))
    year, place = 1960 + counts // in_a_year, counts % in_a_year
    if in_a_year == _STATA_PERIODS["w"]:
        return pl.select(pl.date(year, 1, 1) + pl.duration(weeks=place)).to_series()
    return pl.select(pl.date(year, 1 + place * (12 // in_a_year), 1)).to_series()
