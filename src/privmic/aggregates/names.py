"""The columns that a call may name: the table's own, and the difference of any two, written `left-admitted`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from privmic.curator.differences import Difference
from privmic.errors import InputError
from privmic.schema.binning import Binning
from privmic.schema.column import Column
from privmic.schema.names import quoted
from privmic.schema.schema import ColumnNames
from privmic.schema.types import SCALES

SUBTRACTABLE = ("float", "datetime", "time", "duration")
_MAX_HYPHENS = 20


@dataclass(frozen=True)
class NamesWithDifferences(ColumnNames):
    """A difference joins `columns` when it is first found. A column's own name always comes first."""

    columns: dict[str, Column]
    differences: dict[str, Difference] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return super().has(name) or self._terms(name) is not None

    def find(self, name: str, option: str) -> str:
        if super().has(name) or (terms := self._terms(name)) is None:
            return super().find(name, option)
        end, start = (ColumnNames.find(self, term, option) for term in terms)
        name, later, earlier = f"{end}-{start}", self.columns[end], self.columns[start]
        if name in self._all and name not in self.differences:  # it would take the place of that column
            return super().find(name, option)
        if later.scale and earlier.scale and later.is_comparable(earlier):
            readings = [(later.scale, earlier.scale)]
            is_whole = (any if later.scale.is_dated else all)(scale.is_whole for scale in readings[0])
        elif all(each.type is None or each.scale for each in (later, earlier)) and None in (
            later.type,
            earlier.type,
        ):
            readings, is_whole = [(SCALES[each], SCALES[each]) for each in SUBTRACTABLE], False
        else:
            raise InputError(
                f"{option} cannot take {quoted(start)} from {quoted(end)}: both must be numbers, dates, times or "
                f"durations alike, but the schema says {earlier.type} and {later.type}."
            )
        self.differences[name] = Difference(end, start, tuple(readings))
        nullable = later.nullable or earlier.nullable
        self.columns[name] = Column(type="integer" if is_whole else "float", nullable=nullable)
        return name

    def _terms(self, name: str) -> tuple[str, str] | None:
        for place in [place for place, letter in enumerate(name) if letter in "-−"][:_MAX_HYPHENS]:
            terms = name[:place].strip(), name[place + 1 :].strip()
            if all(ColumnNames.has(self, term) for term in terms):
                return terms
        return None


def parse_binning(names: ColumnNames, text: str, option: str) -> Binning:
    """A whole name comes first, since a name may hold a colon."""
    if names.has(text) or ":" not in text:
        return Binning(names.find(text, option))
    name, _, grain = text.rpartition(":")
    return Binning.parse(names.find(name, option), grain, option)


def refuse_twins(headings: Iterable[str]) -> None:
    if twins := sorted(heading for heading, uses in Counter(headings).items() if uses > 1):
        raise InputError(
            f"The result would have two columns named {quoted(twins[0])}: ask for one of them in another call, "
            "or rename the table's column."
        )
