"""How each column is read for a call, and the private discovery of what the schema leaves open."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl

from privmic.curator.curator import Curator
from privmic.curator.queries.marginals import Marginal
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.domain.discovery import discover, effort, needs_thresholds
from privmic.errors import InputError, TooFewPeopleError
from privmic.schema.binning import Binning, Bins, bins_of
from privmic.schema.cells import Cells, Kind
from privmic.schema.coding import OTHER, Field, Kinds
from privmic.schema.column import Column
from privmic.schema.inference import KindCounts
from privmic.schema.names import listed, quoted

Use = tuple[str, Binning]  # an option's name, and the column that it takes

_NUMBERS, _DATED = ("float", "integer"), ("date", "datetime")
_ORDERED = (*_NUMBERS, "duration", *_DATED, "time")
_AMOUNTS = (*_NUMBERS, "boolean", "duration")
_TYPES_OF_USE = {
    "sum": _AMOUNTS,
    "variance": _AMOUNTS,
    "mean": (*_ORDERED, "boolean"),
    "survival": (*_NUMBERS, "duration"),
    "event": ("boolean", "integer"),
}
_BY_VALUE = ("by", "table", "histogram", "mode", "event")
_TYPE_EFFORT = 0.1


@dataclass(frozen=True)
class Domains:
    """A column may be read both ways: `--by grade --mean grade`."""

    lines: dict[str, Column]  # as numbers, dates or times
    parts: dict[str, Column]  # as whatever it holds, to be split by value
    uses: tuple[Use, ...]
    open_types: dict[str, tuple[str, ...]]  # what each undeclared line may be. It stands as the first
    thresholds: dict[str, int] = field(default_factory=dict)  # the people that a discovered value needed

    @property
    def needs_thresholds(self) -> bool:
        return any(map(needs_thresholds, self.parts.values()))

    @property
    def ranges(self) -> dict[str, list[object]]:
        """What each column's values are clamped to, as JSON."""
        columns = self.parts | self.lines
        return {name: each.model_dump(mode="json")["range"] for name, each in columns.items() if each.range}

    def of(self, binning: Binning) -> Column:
        return (self.lines if binning.grain or binning.column not in self.parts else self.parts)[
            binning.column
        ]

    def is_known(self, binning: Binning) -> bool:
        column = self.of(binning)
        return bool(column.labels or column.range or not binning.needs_range)

    def bins(self, binning: Binning, *, binned: bool = False) -> Bins:
        """A column that is still to be discovered has one bin, so that a size can be checked before any spending."""
        column = self.of(binning) if self.is_known(binning) else Column(type="category", values=("",))
        return bins_of(binning, column, binned=binned)


def declared_domains(uses: Iterable[Use], columns: Mapping[str, Column]) -> Domains:
    """Refuses a use that its column's declared type cannot serve."""
    domains = Domains({}, {}, tuple(uses), {})
    lines, parts, open_types = domains.lines, domains.parts, domains.open_types
    for kind, binning in domains.uses:
        name, column = binning.column, columns[binning.column]
        option = f"--{'survival' if kind == 'event' else kind}"
        if column.type == "text" or column.values == ():
            raise InputError(f"{option} names {quoted(name)}, which the schema says is free text or empty.")
        by_value = kind in _BY_VALUE and not binning.grain and column.scale is None
        if by_value and (column.type or kind != "event"):
            # A histogram's bins depend on what the column turns out to hold; the others go by value.
            if column.type is None and kind != "histogram":
                parts[name] = Column(type="category", nullable=True)
            parts.setdefault(name, column)
        elif column.type is None:
            allowed = tuple(each for each in _types(kind, binning) if each in open_types.get(name, [each]))
            if not allowed:
                raise InputError(f"{quoted(name)} is used as two kinds of thing: give it a type in a schema.")
            lines[name], open_types[name] = Column(type=allowed[0], nullable=True), allowed
        else:
            lines[name] = _on_a_line(option, kind, binning, column)
    return replace(
        domains, parts={name: each for name, each in parts.items() if each.type or name not in lines}
    )


def _types(kind: str, binning: Binning) -> tuple[str, ...]:
    if binning.period and kind != "survival":
        return ("datetime", "time") if binning.period == "hour" else _DATED
    return _TYPES_OF_USE.get(kind, (*_NUMBERS, "duration") if binning.grain else _ORDERED)


def _on_a_line(option: str, kind: str, binning: Binning, declared: Column) -> Column:
    column = as_numbers(declared) if declared.type in ("category", "weight") else declared
    if column.type not in (allowed := _types(kind, binning)):
        raise InputError(
            f"{option} {quoted(binning)} needs a column of type {' or '.join(allowed)}, "
            f"but the schema says {declared.type}."
        )
    cuts = (binning.width or Decimal(0), *binning.edges)
    if column.type == "integer" and any(cut != cut.to_integral_value() for cut in cuts):
        raise InputError(
            f"{option} {quoted(binning)} needs a whole width or edges, since the column holds integers."
        )
    if kind in ("by", "table", "mode") and column.type != "integer" and not binning.grain:
        grain = {"date": "month", "datetime": "month", "time": "hour", "duration": 3600}.get(
            str(column.type), 10
        )
        example = quoted(f"{binning.column}:{grain}")
        raise InputError(f"{option} needs to know how to cut {quoted(binning)}: write it as {example}.")
    return column


def _label_numbers(column: Column) -> list[float] | None:
    """The numbers that a category's values spell, if they all do."""
    labels = pl.Series([label for label in column.values or () if label != OTHER], dtype=pl.String)
    numbers = Cells.of(labels).numbers("float")
    return numbers.tolist() if len(numbers) and (np.abs(numbers) < 2**53).all() else None


def as_numbers(column: Column) -> Column:
    """A category such as 0 and 1 has a mean."""
    if column.values is None:
        return Column(type="float", range=column.range, nullable=column.nullable)
    if (numbers := _label_numbers(column)) is None:
        return column
    type = "integer" if all(number.is_integer() for number in numbers) else "float"
    return Column(type=type, range=(min(numbers), max(numbers)), nullable=column.nullable)


def discovered(
    curator: Curator, domains: Domains, ordered: Callable[[str, Sequence[str]], Sequence[str]]
) -> Domains:
    """Discover whatever is open, from one row of each person, which keeps the thresholds lowest.

    `ordered` puts a column's values in the order that their source declares, if it does.
    """
    open_parts = {name: column for name, column in domains.parts.items() if needs_thresholds(column)}
    untyped = [name for name, types in domains.open_types.items() if _type_matters(types)]
    needed = sum(map(effort, [*open_parts.values(), *_open_lines(domains).values()])) + _TYPE_EFFORT * len(
        untyped
    )
    if not needed:
        return domains
    curator = curator.transformed(Truncation(ContributionBounds.of(1)))
    unit = 0.55 / (needed + 0.75)  # a fifth of the budget for one range, and never over 55%
    questions = [Marginal.of(Kinds(Field(name))) for name in untyped]
    kinds = curator.measure("discover types", questions, [unit * _TYPE_EFFORT] * len(untyped))
    typed = {
        name: Column(
            type=_likely_type(KindCounts(each.counts, each.std), domains.open_types[name]), nullable=True
        )
        for name, each in zip(untyped, kinds, strict=True)
    }
    domains = replace(domains, lines=domains.lines | typed)
    open_lines = _open_lines(domains)
    parts, lines = (
        discover(curator, columns, unit * sum(map(effort, columns.values())))
        for columns in (open_parts, open_lines)
    )
    if lost := [*parts.empty, *lines.empty]:
        raise TooFewPeopleError(
            f"There are too few people for this ε to find what {listed(lost)} holds. The budget is spent. "
            "Give its values or range in a schema, or use a larger ε."
        )
    found = {name: in_order(column, partial(ordered, name)) for name, column in parts.columns.items()}
    return replace(
        domains, lines=domains.lines | lines.columns, parts=domains.parts | found, thresholds=parts.thresholds
    )


def _type_matters(types: tuple[str, ...]) -> bool:
    """Integers can be read as floats, and a datetime's day as a date."""
    return types not in (_NUMBERS, _DATED, _TYPES_OF_USE["event"]) and len(types) > 1


def _likely_type(kinds: KindCounts, allowed: tuple[str, ...]) -> str:
    if kinds.type in allowed and kinds.type != "integer":
        return kinds.type
    are_words = kinds.has(Kind.TEXT, Kind.BOOLEAN) and not kinds.has(
        Kind.INTEGER, Kind.DECIMAL
    )  # such as yes and no
    return "boolean" if are_words and "boolean" in allowed else allowed[0]


def _open_lines(domains: Domains) -> dict[str, Column]:
    """Only a quantile has any use for the column's own step, so the others are spared its cost."""
    ranged = {binning.column for _, binning in domains.uses if binning.needs_range}
    ranked = {binning.column for kind, binning in domains.uses if kind in ("median", "quantile")}
    return {
        name: column if name in ranked else column.model_copy(update={"step": column.step or 1.0})
        for name, column in domains.lines.items()
        if name in ranged and column.scale and column.range is None
    }


def in_order(column: Column, ordered: Callable[[Sequence[str]], Sequence[str]]) -> Column:
    """Discovered values come sorted as text, which puts 10 before 2."""
    if (labels := column.values) is None:
        return column
    if (numbers := _label_numbers(column)) is not None:
        labels = (
            *(label for _, label in sorted(zip(numbers, labels, strict=False))),
            *labels[len(numbers) :],
        )
    return column.model_copy(update={"values": tuple(ordered(labels))})
