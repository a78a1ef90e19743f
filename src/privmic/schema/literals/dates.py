"""Dates in digits or in the words of any common language, with or without a time."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from privmic.arrays import Flags, Floats
from privmic.schema.literals import locales
from privmic.schema.literals.clocks import CLOCK, DAY, from_microseconds, microseconds, read_clocks
from privmic.schema.literals.texts import by_shape, floats, groups, in_ascii, matches, read_where

ISO_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,9})?Z?)?$"
_MAY_BE_DATE = (
    r"(?:^|\D)(?:\d{4}(?:\D|$)|\d{8}[T ]\d)|\d(?:[-/.\p{Cf}]+\d\d?[-/.\p{Cf}]+|\W*\pL{3}\D*|, )\d\d(?:\D|$)"
)
_BETWEEN = r"[\pL\pM\pP ]"
_NUMBERS = (
    rf"^{_BETWEEN}*([0-9]{{1,4}})(?:{_BETWEEN}+([0-9]{{1,4}}))?(?:{_BETWEEN}+([0-9]{{1,4}}))?{_BETWEEN}*$"
)
_COMPACT = (r"^([0-9]{4})([0-9]{2})([0-9]{2})[T ]([0-9]{2}):?([0-9]{2}):?([0-9]{2})?", "$1-$2-$3 $4:$5:$6")
_DOTTED_TIME = (
    r"([0-9]{2}\.?,? (?:klo |kl\. )?[0-9]{1,2})\.([0-9]{2})(?:\.([0-9]{2}))?((?:[.,][0-9]+)?(?: [AP]M)?)$"
)


class _Form(NamedTuple):
    """Which of a date's three numbers is which. In place of one that is not written stands number 3."""

    year: int = 3
    month: int = 3
    day: int = 3
    named_month: float = np.nan  # NaN also for a name that languages disagree on
    is_order_open: bool = False  # the day and the month may be the other way round
    is_year_short: bool = False
    is_loose: bool = False  # as likely a label or a version number, unless the column is known to hold dates


class WrittenDates:
    """Those of some texts that have the form of a date, in their parts. Numbers and ISO dates are left out."""

    def __init__(self, texts: pl.Series) -> None:
        is_other = np.isnan(floats(texts)) & ~matches(texts, ISO_MOMENT)
        self.places = np.flatnonzero(matches(texts, _MAY_BE_DATE, among=is_other))
        if self.places.size:
            self._texts = _with_plain_clocks(in_ascii(texts.gather(self.places)))
            days = self._texts.str.replace(f":?{CLOCK}", " ").str.strip_chars(" ,")
            fits = matches(days, _NUMBERS) & (days.str.len_bytes() < 120).to_numpy()
            self.places, self._texts = self.places[fits], self._texts.filter(fits)
            if self.places.size:
                self._take_apart(days.filter(fits))

    def _take_apart(self, days: pl.Series) -> None:
        self.shapes = days.str.replace_all("[0-9]", "0")
        forms = by_shape(self.shapes, _form).T
        numbers = np.stack([*map(floats, groups(days, _NUMBERS)), np.full(len(days), np.nan)])
        self.year, month, day = np.take_along_axis(numbers, forms[:3].astype(np.int64), 0)
        self.month, self.day = np.where(np.isnan(month), forms[3], month), np.nan_to_num(day, nan=1)
        self.is_order_open, self.is_year_short, self.is_loose = forms[4:].astype(np.bool_)

    def clocks(self) -> tuple[Floats, Flags]:
        """The seconds to add to each day's start, which lead to UTC where an offset is flagged."""
        parts = groups(self._texts, CLOCK)
        seconds, ahead = read_clocks(parts)
        return np.where(parts["hours"].is_null(), 0, seconds - np.nan_to_num(ahead)), ~np.isnan(ahead)


def _with_plain_clocks(texts: pl.Series) -> pl.Series:
    """The other texts stay as they are, or one cell would change how they read."""
    if not (is_odd := matches(texts, f"{_COMPACT[0]}|{_DOTTED_TIME}")).any():
        return texts
    plain = texts.str.replace(*_COMPACT).str.replace(_DOTTED_TIME, "$1:$2:$3$4")
    return plain.str.replace(r"(:[0-9]{2}):([^0-9]|$)", "$1$2").zip_with(pl.Series(is_odd), texts)


def _form(shape: str) -> _Form:
    """Of a date whose every digit is written as 0."""
    sizes, words = [len(digits) for digits in re.findall("0+", shape)], locales.words(shape)
    if 3 in sizes or sizes.count(4) > 1:
        return _Form()
    if (name := month_name(shape)) is not None and len(sizes) < 3:
        months = set(_vocabulary(words).months[name].values())
        return _named_form(shape, sizes)._replace(named_month=months.pop() if len(months) == 1 else np.nan)
    form = _numeric_form(shape, sizes, bool(words))
    return form if form != _Form() and _vocabulary(words).fillers.issuperset(words) else _Form()


def _named_form(shape: str, sizes: list[int]) -> _Form:
    if 4 in sizes:
        year = sizes.index(4)
        return _Form(year, day=1 - year) if len(sizes) == 2 else _Form(year, is_loose=True)
    return _Form(1, day=0, is_year_short=True) if sizes[1:] == [2] else _Form()


def _numeric_form(shape: str, sizes: list[int], has_words: bool) -> _Form:
    if len(sizes) == 2 and 4 in sizes and (has_words or re.fullmatch("0+[-/.]0+", shape)):
        return _Form(sizes.index(4), 1 - sizes.index(4), is_loose=True)
    if len(sizes) < 3 or not (has_words or re.fullmatch(r"0+[-/.] ?0+[-/.] ?0+\.?", shape)):
        return _Form()
    if 4 in (sizes[0], sizes[2]):
        return _Form(0, 1, 2) if sizes[0] == 4 else _Form(2, 1, 0, is_order_open=True)
    if short := re.search(r"(?<!0)00?([-/.])00?\1(?:00)(?!0)", shape):
        is_loose = short[1] == "." and sizes != [2, 2, 2]
        return _Form(2, 1, 0, is_order_open=True, is_year_short=True, is_loose=is_loose)
    return _Form()


def month_name(shape: str) -> str | None:
    words = locales.words(shape)
    return _vocabulary(words).month_in(words) if len("".join(words)) > 1 else None


def _vocabulary(words: list[str]) -> locales.Vocabulary:
    english = locales.english()
    is_english = all(word in english.months or word in english.fillers for word in words)
    return english if is_english else locales.worldwide()


def day_starts(year: Floats, month: Floats, day: Floats) -> Floats:
    """Seconds since 1970, or NaN where the calendar has no such day."""
    is_known = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(is_known, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    first, after = (each.astype("datetime64[D]").astype(np.float64) for each in (months, months + 1))
    return np.where(is_known & (first + day <= after), (first + day - 1) * DAY, np.nan)


def moments(texts: pl.Series) -> Floats:
    """Seconds since 1970 (UTC if an offset is written), or NaN unless the text can be read in one way only."""
    seconds = read_where(matches(texts, ISO_MOMENT), texts, _read_iso)
    if np.isnan(seconds).any() and (dates := WrittenDates(texts)).places.size:
        is_open = dates.is_order_open | dates.is_year_short | dates.is_loose
        read = day_starts(dates.year, dates.month, dates.day) + dates.clocks()[0]
        seconds[dates.places] = np.where(is_open, np.nan, read)
    return seconds


def _read_iso(texts: pl.Series) -> Floats:
    days = floats(texts.str.head(10).str.to_date("%Y-%m-%d", strict=False).to_physical())
    clocks = texts.str.slice(11).str.strip_suffix("Z")
    if not (has_clock := clocks != "").any():
        return days * DAY
    ticks = clocks.str.to_time("%H:%M:%S%.f", strict=False, cache=False).to_physical() // 1000
    return days * DAY + np.where(has_clock, from_microseconds(ticks), 0)


def digit_moments(numbers: Floats) -> Floats:
    """20210314, 202103141405 and 20210314140500 as seconds since 1970, or NaN."""
    seconds = np.full(len(numbers), np.nan)
    found = np.flatnonzero((numbers >= 1e7) & (numbers < 1e14) & (numbers == np.rint(numbers)))
    digits = numbers[found] * np.select([numbers[found] < 1e8, numbers[found] < 1e12], [1e6, 1e2], 1)
    month, day, hour, minute, second = (digits // 100.0**place % 100 for place in range(4, -1, -1))
    is_valid = (digits >= 1e13) & (hour < 24) & (minute < 60) & (second < 60)
    clock = np.where(is_valid, hour * 3600 + minute * 60 + second, np.nan)
    seconds[found] = day_starts(digits // 1e10, month, day) + clock
    return seconds


def is_timed(seconds: Floats) -> Flags:
    """Midnight is a plain date, since one cell can decide whether a program writes all the others with a time."""
    return seconds > np.floor(seconds / DAY) * DAY


def moment_texts(seconds: Floats) -> pl.Series:
    stamps = microseconds(seconds).cast(pl.Datetime("us"))
    return stamps.dt.to_string("%Y-%m-%dT%H:%M:%S%.f").zip_with(
        pl.Series(is_timed(seconds)), stamps.dt.to_string("%Y-%m-%d")
    )


def instant_texts(seconds: Floats) -> pl.Series:
    """Marked as UTC, so that they are never taken for local time."""
    return microseconds(seconds).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
