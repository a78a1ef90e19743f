"""A column's type from how many of its cells are of each kind, whether the counts are noisy or exact."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from privmic.arrays import Floats
from privmic.schema.cells import Cells, Kind

_PLAIN_NUMBERS = (Kind.INTEGER, Kind.DECIMAL)
_SURE = (
    5.0  # standard deviations: a false alarm can empty a column of numbers, and a table may have thousands
)
_DIGITS = (Kind.DATE_DIGITS, Kind.DATETIME_DIGITS)


@dataclass(frozen=True)
class KindCounts:
    counts: Floats  # by Kind
    std: float = 0.0

    @classmethod
    def exact(cls, cells: Cells) -> Self:
        """Not private."""
        return cls(np.bincount(cells.kinds()[cells.index], minlength=max(Kind) + 1).astype(np.float64))

    def of(self, *kinds: Kind) -> float:
        return float(self.counts[list(kinds)].sum())

    def has(self, *kinds: Kind) -> bool:
        """More of them than noise explains."""
        return bool(self.of(*kinds) > _SURE * self.std * len(kinds) ** 0.5)

    def _seen(self, *kinds: Kind) -> float:
        """Their count, without the noise of those kinds that most columns lack."""
        return sum(self.of(kind) for kind in kinds if self.has(kind))

    @property
    def numbers(self) -> float:
        """`<2` is a number only beside plain ones."""
        return self.of(*_PLAIN_NUMBERS) + self._seen(*_DIGITS) + self.has_limits * self.of(Kind.QUALIFIED)

    @property
    def has_limits(self) -> bool:
        return self.has(Kind.QUALIFIED) and self.has(*_PLAIN_NUMBERS)

    @property
    def _has_words(self) -> bool:
        return bool(self.of(Kind.TEXT) > 0.01 * self.counts.sum()) and self.has(Kind.TEXT)

    @property
    def is_mixed(self) -> bool:
        """Numbers and words: categories, unless the words turn out to stand for missing values."""
        return self._has_words and self.has(*_PLAIN_NUMBERS) and not self.has(Kind.CODE)

    @property
    def may_be_numbers(self) -> bool:
        """Only the common values can tell whether they are numbers or labels."""
        return self.is_mixed or (self.has_limits and not self.has(Kind.CODE))

    @property
    def number_type(self) -> str:
        return "float" if self.of(Kind.DECIMAL) > min(3 * self.std, self.of(Kind.INTEGER)) else "integer"

    @property
    def type(self) -> str:
        if self.has(Kind.CODE) or self.is_mixed:
            return "category"
        # Digits that could all be dates are dates; among other integers, they are integers.
        digits = self._seen(*_DIGITS) if self._seen(*_PLAIN_NUMBERS) <= 0.05 * self.of(*_DIGITS) else 0
        is_timed = self.has(Kind.DATETIME) or self.has(Kind.DATETIME_DIGITS)
        # Beside words, 1:16 is more likely a titre or a score than a time.
        clock = self._seen(Kind.TIME, Kind.DURATION)
        is_worded = self._seen(Kind.TEXT) > 0.1 * clock
        limits = 0 if self.has(*_PLAIN_NUMBERS) else self._seen(Kind.QUALIFIED)
        support = {
            "category": self.of(Kind.TEXT, Kind.CODE) + clock * is_worded + limits,
            "boolean": self._seen(Kind.BOOLEAN)
            if self.has(Kind.BOOLEAN) and not self.has(Kind.TEXT)
            else -np.inf,
            self.number_type: self.numbers - digits,
            "datetime" if is_timed else "date": self.of(Kind.DATE, Kind.DATETIME) + digits,
            "duration" if self.has(Kind.DURATION) else "time": clock if clock and not is_worded else -np.inf,
        }
        return max(support, key=support.__getitem__)
