"""Steps that every reader of text takes."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import polars as pl

from privmic.arrays import Flags, Floats

_PLAIN_SIGNS = {
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u061c\u200e\u200f", ""),  # these only set the direction of writing
    **dict(zip("−－＋．，／：％＜＞（）٫٬،٪’", "--+.,/:%<>().,,%'", strict=True)),
}
UNUSUAL_SIGNS = "".join(_PLAIN_SIGNS)


def matches(texts: pl.Series, pattern: str, among: Flags | None = None) -> Flags:
    """Only the texts flagged in `among` are tried."""
    if among is None:
        flags = texts.str.contains(pattern)
        return (flags.fill_null(False) if flags.has_nulls() else flags).to_numpy()
    found = np.zeros(len(texts), np.bool_)
    if among.any():
        found[among] = matches(_flagged(texts, among), pattern)
    return found


def _flagged(texts: pl.Series, flags: Flags) -> pl.Series:
    return texts if flags.all() else texts.filter(flags)


def floats(values: pl.Series) -> Floats:
    """NaN where there is no number."""
    return values.cast(pl.Float64, strict=False).to_numpy()


def groups(texts: pl.Series, pattern: str) -> pl.DataFrame:
    return texts.str.extract_groups(pattern).struct.unnest()


def read_where(flags: Flags, texts: pl.Series, read: Callable[[pl.Series], Floats]) -> Floats:
    """NaN for the texts that are not flagged, which cost nothing."""
    readings = np.full(len(texts), np.nan)
    if flags.any():
        readings[flags] = read(_flagged(texts, flags))
    return readings


def by_shape(shapes: pl.Series, read: Callable[[str], Sequence[float]]) -> Floats:
    """A row of numbers for each text. Texts are many but their shapes are few, so Python can read those."""
    distinct = shapes.unique()
    places = shapes.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return np.array([read(shape) for shape in distinct], np.float64).take(places, axis=0)


def in_ascii(texts: pl.Series) -> pl.Series:
    """The digits, spaces and signs of any script as their plain twins."""
    if not matches(texts, rf"[[\d--0-9]{UNUSUAL_SIGNS}]").any():
        return texts
    return texts.str.replace_many(_plain_twins())


@cache
def _plain_twins() -> dict[str, str]:
    digits = filter(str.isdecimal, map(chr, range(0x80, 0x20000)))
    return {digit: str(unicodedata.decimal(digit)) for digit in digits} | _PLAIN_SIGNS
