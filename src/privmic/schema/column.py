"""What is publicly known about one column."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from privmic.arrays import Floats
from privmic.schema import limits
from privmic.schema.coding import Lattice
from privmic.schema.literals.zones import check_zone
from privmic.schema.names import listed, quoted
from privmic.schema.types import SCALES, TYPES
from privmic.schema.types.base import Bound, ColumnType, Scale, exponent

_TYPED_KEYS = {key: None for each in TYPES.values() for key in each.keys}
_ZONE_STEP = 900.0  # zones differ by quarters of an hour, so a local hour or midnight is a multiple of it
_MAX_DIGITS = 15  # what a float holds exactly


def _spelling(value: object) -> object:
    """People write values = [1, 2] and missing = [-200] without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | date) else value


Spelling = Annotated[str, Field(max_length=limits.MAX_CELL_BYTES), BeforeValidator(_spelling)]


Spellings = Annotated[tuple[Spelling, ...], Field(max_length=limits.MAX_CATEGORIES, fail_fast=True)]


Name = Annotated[str, Field(max_length=limits.MAX_NAME_LETTERS)]


Names = Annotated[tuple[Name, ...], Field(min_length=1, max_length=limits.MAX_COLUMNS, fail_fast=True)]


def _known_zone(name: str) -> str:
    check_zone(name)
    return name


def _known_type(name: str) -> str:
    if name not in TYPES:
        raise ValueError(f"must be {' or '.join(map(quoted, TYPES))}, not {quoted(name)}")
    return name


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Column(StrictModel):
    """Whatever is None is left to private discovery."""

    type: Annotated[str, AfterValidator(_known_type)] | None = None
    range: tuple[Bound, Bound] | None = None
    values: Spellings | None = None
    nullable: bool = False
    ordered: bool = False
    not_before: Name | None = None
    step: float | None = None
    format: Name | None = None
    missing: Spellings = ()
    case_sensitive: bool = False
    zone: Annotated[Name, AfterValidator(_known_zone)] | None = None
    constant: bool = False
    determined_by: Names | None = None
    sum_of: Names | None = None
    numbered: bool = False  # a category's values are numbers, and a frame gets them back as such

    @model_validator(mode="before")
    @classmethod
    def _type_the_range(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping) or str(fields.get("type")) not in SCALES:
            return fields
        ends = fields.get("range")
        if ends is None:
            return fields
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise ValueError("range must be [lowest, highest]")
        return {**fields, "range": tuple(map(SCALES[fields["type"]].bound, ends))}

    @model_validator(mode="before")
    @classmethod
    def _note_numbers(cls, fields: Any) -> Any:
        values = fields.get("values") if isinstance(fields, Mapping) else None
        are_numbers = (
            values and isinstance(values, list | tuple) and all(type(each) in (int, float) for each in values)
        )
        return {"numbered": True, **fields} if are_numbers else fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in _TYPED_KEYS:
            if getattr(self, key) not in (None, False) and key not in self.datatype.keys:
                types = [name for name, each in TYPES.items() if key in each.keys]
                raise ValueError(f"{key} needs type = {' or '.join(map(quoted, types))}")
        if self.bounds and self.bounds[0] > self.bounds[1]:
            raise ValueError("range must be [lowest, highest], in that order")
        if self.step is not None and not 1 / limits.LARGEST_BOUND <= self.step <= limits.LARGEST_BOUND:
            raise ValueError(
                f"step must lie between {1 / limits.LARGEST_BOUND:.3g} and {limits.LARGEST_BOUND:.3g}"
            )
        if self.step and self.type == "integer":
            self._check_whole_step(self.step)
        if self.format is not None and "%" not in self.format:
            raise ValueError('format must be written with strptime codes, such as "%d/%m/%Y"')
        if repeated := [value for value, count in Counter(self.values or ()).items() if count > 1]:
            raise ValueError(f"values lists {listed(repeated)} more than once")
        if self.values == () and not self.nullable:
            raise ValueError("values is empty: list the categories, or leave it out to have them discovered")
        return self

    def _check_whole_step(self, step: float) -> None:
        if step != round(step):
            raise ValueError("an integer's step must be a whole number")
        if self.bounds and self.bounds[1] % step > self.bounds[1] - self.bounds[0]:
            raise ValueError("range holds no multiple of step")

    @property
    def datatype(self) -> ColumnType:
        return self.scale or (TYPES[self.type] if self.type else ColumnType())

    @property
    def scale(self) -> Scale | None:
        """The type, if its values lie on a number line."""
        return SCALES[self.type].in_zone(self.zone) if self.type in SCALES else None

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self.datatype.labels or self.values

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range on the column's number line: days since 1970 for a date, seconds for any other time."""
        if self.range is None or self.scale is None:
            return None
        return self.scale.place(self.range[0]), self.scale.place(self.range[1])

    def with_bounds(self, low: float, high: float) -> Self:
        assert self.scale is not None
        return self.model_copy(update={"range": (self.scale.bound_at(low), self.scale.bound_at(high))})

    def without_offset(self) -> Self:
        """To be measured by its own values, and not by how far it is past the column that it is never before."""
        return self.model_copy(update={"not_before": None})

    @property
    def lattice(self) -> Lattice:
        """The values that a column with a known range can take."""
        assert self.bounds is not None
        low, high = self.bounds
        step = self.step or 1.0
        if self.zone and self.type == "datetime" and step % _ZONE_STEP == 0:
            step = _ZONE_STEP
        step = max(step, 10.0 ** (exponent(low, high) + 1 - _MAX_DIGITS))
        first = math.ceil(low / step - 1e-6)
        return Lattice(step, first, max(math.floor(high / step + 1e-6), first))

    def is_comparable(self, other: "Column") -> bool:
        return self.scale is not None and other.scale is not None and self.scale.line == other.scale.line

    def placed(self, numbers: Floats, other: "Column") -> Floats:
        """The numbers of a comparable column, on this one's line. A date stands for the start of its day."""
        assert self.scale is not None
        assert other.scale is not None
        return self.scale.placed(numbers, other.scale)

    def series(self, values: Floats) -> pl.Series:
        """The column's cells, from labels' positions or places on its number line. NaN is missing."""
        cells = self.datatype.series(values)
        if self.type == "category":
            return pl.Series(self.values or [""], dtype=pl.String).gather(cells.cast(pl.UInt32))
        # Past 2⁵³ a place may lie just outside the range.
        return cells.clip(*self.range) if self.range and cells.dtype.is_integer() else cells
