"""A column as a protocol describes it, and the reading of a device's cells by that description."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from privmic.arrays import Floats, Integers
from privmic.collect.randomisers.oracles import Oracle
from privmic.privacy.entropy import uniform_below
from privmic.schema.cells import Cells
from privmic.schema.coding import MISSING, Labels
from privmic.schema.coding import Field as CodedField
from privmic.schema.column import Column, Name, Spellings, StrictModel
from privmic.schema.names import quoted
from privmic.schema.types.labels import BooleanType

Bound = Annotated[float, Field(ge=-1e15, le=1e15)]


class Attribute(StrictModel):
    name: Name
    type: Literal["category", "boolean", "integer", "float"]
    values: Spellings | None = None
    range: tuple[Bound, Bound] | None = None
    bins: Annotated[int, Field(ge=1, le=Oracle.max_values)] | None = None  # equal ones, to count a number
    nullable: bool = False
    ordered: bool = False
    missing: Spellings = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "category" and not self.values:
            raise ValueError(f"{quoted(self.name)} needs its values listed in the schema")
        if self.is_number and not (self.range and self.range[1] - self.range[0] > 1e-100):
            raise ValueError(f"{quoted(self.name)} needs a range in the schema, of more than one value")
        self.column()
        return self

    @property
    def is_number(self) -> bool:
        return self.type in ("integer", "float")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.range or (0.0, 0.0)

    @property
    def size(self) -> int:
        return (self._bins()[1] if self.is_number else len(self.values or BooleanType.labels)) + self.nullable

    def column(self) -> Column:
        return Column.model_validate(self.model_dump(exclude={"name", "bins", "ordered"}))

    def labels(self) -> list[str]:
        if not self.is_number:
            return [*(self.values or BooleanType.labels), *[MISSING] * self.nullable]
        (low, high), (width, count) = self.bounds, self._bins()
        starts, gap = (low + width * np.arange(count)).tolist(), self.type == "integer"
        ends = [min(start + width - gap, high) for start in starts]
        spans = [
            f"{a:.15g}" if a == b else f"{a:.12g} to {b:.12g}" for a, b in zip(starts, ends, strict=True)
        ]
        return [*spans, *[MISSING] * self.nullable]

    def places(self, cells: Cells) -> Floats:
        """For each distinct value: its clamped number or its category's place. NaN if it has none."""
        if self.is_number:
            return np.clip(cells.numbers(self.type), *self.bounds)
        coding = Labels(CodedField(self.name, self.type), self.values or BooleanType.labels)
        codes = coding.encode(cells)
        return np.where(codes == coding.missing, np.nan, codes)

    def codes(self, cells: Cells) -> Integers:
        """Each row's place among the labels. A row with none takes the last if nullable, or else any."""
        places = self.places(cells)
        if self.is_number:
            width, count = self._bins()
            places = np.minimum(np.floor((places - self.bounds[0]) / width), count - 1)
        rows = places[cells.index]
        gaps = np.isnan(rows)
        rows[gaps] = self.size - 1 if self.nullable else uniform_below(self.size, int(gaps.sum()))
        return rows.astype(np.int64)

    def scaled(self, cells: Cells) -> Floats:
        """Each row's number with the range as −1 to 1, or NaN."""
        return ((self.places(cells) - self.middle) / self.radius)[cells.index]

    def unscaled(self, scaled: Floats) -> Floats:
        return scaled * self.radius + self.middle

    @property
    def middle(self) -> float:
        return sum(self.bounds) / 2

    @property
    def radius(self) -> float:
        return (self.bounds[1] - self.bounds[0]) / 2

    def _bins(self) -> tuple[float, int]:
        """Their width and number. An integer's bins have a whole width, so they may be fewer than asked."""
        span, bins = 2 * self.radius, self.bins or 1
        if self.type == "float":
            return span / bins, bins
        width = math.ceil((span + 1) / bins)
        return width, math.ceil((span + 1) / width)
