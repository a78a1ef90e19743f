"""Every way to read the values of a column, whatever their dtype. Each reading of a value depends on it alone."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from privmic.arrays import Flags, Floats, Integers
from privmic.schema.literals import DAY, clocks, dates
from privmic.schema.literals.numbers import number_texts, read_numbers
from privmic.schema.literals.texts import floats, matches, read_where

_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_800)
_YEARS_1900_TO_2099 = (-2_208_988_800, 4_102_444_800)
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), 0.0),
}
# The spellings that a program may choose for a float, and so for a whole column because of one cell.
_FLOAT = (
    r"-?(?:0|[1-9][0-9]{0,14})(?:\.0|\.[0-9]*[1-9]|\.[0-9]{5,})?(?:[eE][-+][0-9]+)?|-?(?:inf|Inf|Infinity)"
)


class Kind(IntEnum):
    MISSING = 0
    INTEGER = 1
    DECIMAL = 2
    DATE = 3
    DATETIME = 4
    BOOLEAN = 5
    CODE = 6  # digits with a leading zero
    TEXT = 7
    TIME = 8
    DURATION = 9
    QUALIFIED = 10  # <2 or (950): a number among numbers, and otherwise a label
    DATE_DIGITS = 11  # 20210314: an integer among integers, and otherwise a date
    DATETIME_DIGITS = 12


_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.DATE_DIGITS, Kind.DATETIME_DIGITS)


class ParsedValues:
    """Every reading of some values, each worked out when first asked for."""

    def __init__(self, values: pl.Series) -> None:
        self.values = plain_values(values.alias(""))
        self.is_text = self.values.dtype == pl.String
        self.positions: dict[tuple[str, ...], Integers] = {}

    @cached_property
    def _numerals(self) -> tuple[Floats, Flags | None]:
        if self.is_text:
            return read_numbers(self.values)
        return floats(self.values) if self.values.dtype.is_numeric() else self._nothing, None

    @cached_property
    def _nothing(self) -> Floats:
        return np.broadcast_to(np.nan, len(self.values))

    @cached_property
    def _is_worded(self) -> Flags:
        return np.asarray(np.isnan(self._numerals[0]) & self.values.is_not_null().to_numpy())

    @cached_property
    def _has_digits(self) -> Flags:
        return matches(self.values, r"\d", among=self._is_worded)

    def _read(self, read_text: Callable[[pl.Series], Floats], *dtypes: type[pl.DataType]) -> Floats:
        """Seconds, from the texts that are no numbers or from values of these dtypes."""
        if self.is_text:
            return read_where(self._has_digits, self.values, read_text)
        return _seconds(self.values) if self.values.dtype in dtypes else self._nothing

    @cached_property
    def _clocks(self) -> Floats:
        return self._read(clocks.read_times, pl.Time)

    @cached_property
    def _spans(self) -> Floats:
        return np.round(self._read(clocks.read_durations, pl.Duration), 6)

    @cached_property
    def _dates(self) -> Floats:
        seconds = self._read(dates.moments, pl.Date, pl.Datetime)
        return np.clip(seconds, _YEARS_1_TO_9999[0], _YEARS_1_TO_9999[1] - 1)

    @cached_property
    def numbers(self) -> Floats:
        """A duration that is typed, or written as a typed one is, counts as its seconds."""
        numbers = self._spans if self.values.dtype == pl.Duration else self._numerals[0]
        if self.is_text and (spans := matches(self.values, clocks.ISO_DURATION, self._has_digits)).any():
            numbers = np.where(spans, self._spans, numbers)
        return read_only(numbers + 0.0 if (numbers == 0).any() else numbers.view())  # turns -0.0 into 0.0

    @cached_property
    def moments(self) -> Floats:
        return read_only(np.fmax(self._dates, dates.digit_moments(self._numerals[0])))

    @cached_property
    def times(self) -> Floats:
        return read_only(np.round(np.fmax(self._clocks, self._dates) % DAY, 6))

    @cached_property
    def durations(self) -> Floats:
        return read_only(np.fmax(np.where(np.isnan(self._spans), self._clocks, self._spans), self.numbers))

    @cached_property
    def kinds(self) -> NDArray[np.int8]:
        numbers, is_qualified = self._numerals
        is_whole = np.isfinite(numbers) & (numbers == np.rint(numbers))
        kinds = np.full(len(numbers), Kind.DECIMAL, np.int8)
        kinds[is_whole] = Kind.INTEGER
        if (is_whole & (numbers > 1.9e7)).any():
            is_recent = (self.moments >= _YEARS_1900_TO_2099[0]) & (self.moments < _YEARS_1900_TO_2099[1])
            kinds[is_recent] = np.where(numbers[is_recent] < 1e8, Kind.DATE_DIGITS, Kind.DATETIME_DIGITS)
        if self._is_worded.any():
            kinds[self._is_worded] = self._worded_kinds()[self._is_worded]
        if self.is_text:
            kinds[is_qualified] = Kind.QUALIFIED
            kinds[matches(self.values, r"^0[0-9]+$")] = Kind.CODE
        kinds[self.values.is_null().to_numpy()] = Kind.MISSING
        return read_only(kinds)

    def _worded_kinds(self) -> Integers:
        dated = np.where(dates.is_timed(self._dates), Kind.DATETIME, Kind.DATE)
        if not np.isnan(self._dates[self._is_worded]).any():
            return dated
        is_truth, is_span = np.full(len(self.values), self.values.dtype == pl.Boolean), ~np.isnan(self._spans)
        if self.is_text:
            is_truth = matches(self.values, r"^(?i-u:true|false)$")
            is_span = matches(self.values, f":|{clocks.ISO_DURATION}", is_span)  # "3 days" may be a label
        return np.select(
            [is_truth, ~np.isnan(self._dates), self._clocks < DAY, is_span],
            [Kind.BOOLEAN, dated, Kind.TIME, Kind.DURATION],
            Kind.TEXT,
        )

    @cached_property
    def _normalized(self) -> pl.Series:
        if not self.is_text:
            return pl.Series(dtype=pl.String).extend_constant(None, len(self.values))
        return self.values.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)

    @cached_property
    def texts(self) -> pl.Series:
        if self.values.dtype.is_integer() or self.values.dtype == pl.Boolean:
            return self.values.cast(pl.String)
        texts, kinds = self._normalized, self.kinds
        # Plain digits are left alone: past 2⁵³ a float would merge neighbours.
        is_respelt = np.isin(kinds, _NUMBERS) & ~matches(texts, r"^-?[1-9][0-9]*$")
        spellings: list[tuple[Flags, Callable[[], pl.Series]]] = [
            (is_respelt, lambda: number_texts(self.numbers)),
            (np.isin(kinds, (Kind.DATE, Kind.DATETIME)), lambda: dates.moment_texts(self._dates)),
            (kinds == Kind.TIME, lambda: clocks.time_texts(self._clocks)),
            (kinds == Kind.DURATION, lambda: clocks.duration_texts(self._spans)),
            (kinds == Kind.BOOLEAN, self._normalized.str.to_lowercase),
        ]
        for flags, spell in spellings:
            if flags.any():
                texts = spell().zip_with(pl.Series(flags), texts)
        return texts

    @cached_property
    def labels(self) -> pl.Series:
        if not self.is_text:
            return self.texts
        is_number = np.isin(self.kinds, _NUMBERS)
        is_kept = is_number & ~matches(self.values, f"^(?:{_FLOAT}|-?[0-9]{{16,}}\\.0)$", among=is_number)
        is_kept |= np.isin(self.kinds, (Kind.TIME, Kind.DURATION))
        return self._normalized.zip_with(pl.Series(is_kept), self.texts)

    @cached_property
    def folded(self) -> pl.Series:
        plain = self.texts.str.normalize("NFKC").str.to_lowercase()
        return plain.str.replace_all(r"\s+", " ").str.strip_chars()

    @cached_property
    def booleans(self) -> Floats:
        return read_only(floats(self.folded.replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)))


def _seconds(values: pl.Series) -> Floats:
    """Of typed dates, times or durations. Text ends at microseconds, and so must these."""
    ticks = values.to_physical()
    if values.dtype == pl.Date:
        return floats(ticks) * DAY
    unit = getattr(values.dtype, "time_unit", "ns")
    if unit == "ms":
        return floats(ticks // 1000) + floats(ticks % 1000) / 1000
    return clocks.from_microseconds(ticks // 1000 if unit == "ns" else ticks)


def as_floats(texts: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Floats if each text is missing or reads in every way as its float does, and otherwise the texts."""
    is_float = texts.str.contains(f"^(?:{_FLOAT})$")
    if is_float.all() or texts.filter(~is_float).is_in(missing).all():
        return texts.cast(pl.Float64, strict=False)
    return texts


def plain_values(values: pl.Series) -> pl.Series:
    """The same cells as text, integers, 64-bit floats, booleans or moments and spans of time, with NaN missing."""
    dtype = values.dtype
    if dtype.is_float():
        # By way of text, so that a 32-bit 0.1 is 0.1.
        values = values if dtype == pl.Float64 else values.cast(pl.String).cast(pl.Float64)
        return values.fill_nan(None) if np.isnan(values.to_numpy()).sum() > values.null_count() else values
    if dtype.is_integer() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean):
        return values
    return values.cast(pl.String)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Cached arrays go to every caller, so none may write to them."""
    array.flags.writeable = False
    return array
