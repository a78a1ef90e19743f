"""The variables that a linked model has besides the table's own. Each is a hidden column."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.domain.histograms import NoisyHistogram, labels_of
from privmic.domain.variables import Variable
from privmic.schema.coding import Field, Intervals
from privmic.schema.column import Column
from privmic.schema.limits import MAX_NAME_LETTERS
from privmic.synthesis.weighting import unused_name

_TRACE = 1e-6  # of a variable's rows, in a level that seems empty


@dataclass
class HiddenColumns:
    """Adds to a model's `variables`, under names that are not `taken`."""

    variables: list[Variable]
    taken: set[str]
    columns: dict[str, Column]

    def name(self, role: str, of: str = "") -> str:
        name = unused_name(f"{of[: MAX_NAME_LETTERS // 2]} ({role})".lstrip(), self.taken)
        self.taken.add(name)
        return name

    def add(self, histogram: NoisyHistogram, levels: Integers) -> int:
        name = histogram.coding.field.name
        self.columns[name] = histogram.column
        self.variables.append(Variable(len(self.variables), name, histogram, levels))
        return len(self.variables) - 1

    def add_alike(self, name: str, source: Variable) -> int:
        """A column that holds the levels of another variable."""
        size = len(source.present_counts)
        labels = tuple(map(str, range(size)))
        column = Column(type="category", values=labels, ordered=source.ordered, nullable=source.has_missing)
        counts = np.append(source.counts, [0.0] * (not source.has_missing))
        return self.add(NoisyHistogram(column, labels_of(name, column), counts, 1.0, size), np.arange(size))

    def add_count(self, name: str, bands: Iterable[int], most: int, nullable: bool = False) -> int:
        """A column of whole numbers up to `most`, in fixed bands. How they are spread is left to `recounted`."""
        column = Column(type="integer", range=(0, most), nullable=nullable)
        starts = np.array([each for each in bands if each <= most], dtype=np.float64)
        counts = np.append(np.ones(len(starts)), nullable)
        coding = Intervals(Field(name, "integer"), column.lattice, starts)
        return self.add(NoisyHistogram(column, coding, counts, 1.0, len(starts)), np.arange(len(starts)))


def scaled(histogram: NoisyHistogram, rows: float) -> NoisyHistogram:
    factor = rows / histogram.counts.sum()
    return replace(histogram, counts=histogram.counts * factor, std=histogram.std * factor)


def with_histogram(variable: Variable, histogram: NoisyHistogram) -> Variable:
    return Variable(variable.position, variable.name, histogram, variable.level_of_code[:-1])


def recounted(variable: Variable, counts: Floats, std: float | None = None) -> Variable:
    """The same levels, with these counts."""
    factors = np.maximum(counts, _TRACE * counts.sum()) / variable.counts
    histogram = variable.histogram
    counts = histogram.counts * factors[variable.level_of_code]
    return with_histogram(variable, replace(histogram, counts=counts, std=std or histogram.std))
