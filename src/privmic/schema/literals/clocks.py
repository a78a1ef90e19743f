"""Times of day and durations, in seconds, to the microsecond."""

import numpy as np
import polars as pl

from privmic.arrays import Floats
from privmic.schema.literals.numbers import number_texts
from privmic.schema.literals.texts import floats, groups, in_ascii, matches, read_where

DAY = 86_400

_MORNING = r"(?i:a\.? ?m\.?)|午前|上午|오전|π\.μ\.|ص"
_AFTERNOON = r"(?i:p\.? ?m\.?)|午後|下午|오후|μ\.μ\.|م"
# A name such as CST stands for several zones, so the time is taken as it is written.
_ZONE = (
    r"(?<zone>(?:UTC|GMT)?(?<sign>[-+])(?<zone_hours>[0-9]{2}):?(?<zone_minutes>[0-9]{2})?|UTC|GMT|Z)"
    r"(?: ?\[[\w/+-]+\]| \([\w ]+\))?|[A-Z]{2,4}T"
)
CLOCK = (
    rf"(?:(?<before>{_MORNING}|{_AFTERNOON}) ?|T|(?-u:\b))(?<hours>[0-9]{{1,2}})(?::| ?h ?|[時时시] ?)"
    r"(?<minutes>[0-5][0-9])[分분]?(?::(?<seconds>[0-5][0-9]|60)(?:[.,](?<fraction>[0-9]{1,6})[0-9]*)?)?"
    rf"(?: ?(?<after>{_MORNING}|{_AFTERNOON})| Uhr| ?h(?:rs)?\b)?(?: ?(?:{_ZONE}))?"
)
_WHOLE_HOUR = r"^([0-9]{1,2}) ?((?i:[ap]\.?m\.?))$"

_AMOUNT = r"[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?"
_UNITS = {
    "w(?:eeks?)?": 7 * DAY,
    "d(?:ays?)?": DAY,
    "h(?:ours?|rs?)?": 3600,
    "m(?:inutes?|ins?)?": 60,
    "s(?:econds?|ecs?)?": 1,
}
_IN_UNITS = "(?i)^(-?P)?" + "".join(f"(?:T?(-?{_AMOUNT}) ?{unit},? ?)?" for unit in _UNITS) + "$"
_ELAPSED = r"^(?:(-?[0-9]+) days?,? )?([-+])?([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
ISO_DURATION = r"^-?P(?:[0-9.]+[WD])*T[-0-9]"


def read_clocks(parts: pl.DataFrame) -> tuple[Floats, Floats]:
    """From the groups of CLOCK: seconds since midnight or NaN, and those ahead of UTC or NaN if not written."""
    hours, half = floats(parts["hours"]), parts["before"].fill_null(parts["after"])
    has_half = half.is_not_null().to_numpy()
    hours = np.where(has_half & (hours <= 12), hours % 12 + 12 * matches(half, _AFTERNOON), hours)
    seconds = hours * 3600 + floats(parts["minutes"]) * 60 + _or_zero(parts["seconds"])
    seconds += _or_zero("0." + parts["fraction"])
    ahead = (
        _signs(parts["sign"]) * (_or_zero(parts["zone_hours"]) * 60 + _or_zero(parts["zone_minutes"])) * 60
    )
    return np.where(seconds <= DAY, seconds, np.nan), np.where(parts["zone"].is_null(), np.nan, ahead)


def read_times(texts: pl.Series) -> Floats:
    """As the clock showed it, whatever its zone."""

    def read(found: pl.Series) -> Floats:
        plain = in_ascii(found).str.replace(_WHOLE_HOUR, "$1:00$2")
        return read_clocks(groups(plain, f"^{CLOCK}$"))[0]

    return read_where(matches(texts, r"^\D{0,5}\d{1,2}(?:[:：時时시]| ?h ?\d| ?(?i:[ap]\.?m))"), texts, read)


def read_durations(texts: pl.Series) -> Floats:
    """From 26:03:04, 1 day, 2:03:04, PT26H3M4S or 26h 3m 4s."""
    elapsed = read_where(matches(texts, _ELAPSED), texts, _read_elapsed)
    in_units = read_where(matches(texts, _IN_UNITS, among=matches(texts, "[0-9]")), texts, _read_units)
    return np.where(np.isnan(elapsed), in_units, elapsed)


def _read_elapsed(texts: pl.Series) -> Floats:
    days, sign, hours, minutes, seconds = groups(texts, _ELAPSED)
    clock = _or_zero(hours) * 3600 + floats(minutes) * 60 + _or_zero(seconds)
    return _or_zero(days) * DAY + _signs(sign) * clock


def _read_units(texts: pl.Series) -> Floats:
    _, *amounts = groups(texts, _IN_UNITS)
    # Not a dot product, whose last bits depend on where a cell stands.
    size = sum(unit * np.abs(_or_zero(amount)) for unit, amount in zip(_UNITS.values(), amounts, strict=True))
    return np.asarray(np.where(matches(texts, "(?i)^(?:PT?)?-"), -1, 1) * size)


def _or_zero(texts: pl.Series) -> Floats:
    """So bounded that no sum of them overflows."""
    return np.nan_to_num(floats(texts)).clip(-1e30, 1e30)


def _signs(texts: pl.Series) -> Floats:
    return np.where(texts.eq_missing("-").to_numpy(), -1.0, 1.0)


def microseconds(seconds: Floats) -> pl.Series:
    """Null for NaN. The fraction is taken apart, since a float of microseconds is too coarse for far years."""
    whole = np.floor(seconds)
    parts = (
        pl.Series(part, nan_to_null=True).cast(pl.Int64) for part in (whole, np.rint((seconds - whole) * 1e6))
    )
    return next(parts) * 10**6 + next(parts)


def from_microseconds(ticks: pl.Series) -> Floats:
    return floats(ticks // 10**6) + floats(ticks % 10**6) / 1e6


def time_texts(seconds: Floats) -> pl.Series:
    return microseconds(seconds).cast(pl.Datetime("us")).dt.to_string("%H:%M:%S%.f")


def duration_texts(seconds: Floats) -> pl.Series:
    signs = pl.Series(["PT", "-PT"]).gather((seconds < 0).astype(np.uint32))
    return signs + number_texts(np.abs(np.round(seconds, 6))) + "S"
