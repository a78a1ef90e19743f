"""The error that an ε buys, by the same margins as `stats` and `tabulate`. No data is touched."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from privmic.aggregates.bounds import REPORT_SHARE
from privmic.aggregates.intervals import gaussian_is_better, margin, mode_margin, pick_scale
from privmic.aggregates.stats.quantiles import spare_scales
from privmic.aggregates.tables.request import AskedTables
from privmic.aggregates.tables.workload import Workload, table_margin, unit_std
from privmic.curator.truncation import ContributionBounds
from privmic.errors import InputError
from privmic.privacy.budget import MAX_EPSILON, MIN_EPSILON, Budget, Guarantee
from privmic.privacy.rounding import round_up
from privmic.schema.column import Column
from privmic.schema.names import quoted
from privmic.schema.schema import ColumnNames

STATISTICS = ("count", "people", "histogram", "sum", "mean", "variance", "median", "mode")
_FINE = 2**10  # a weight at which noise is as good as continuous


@dataclass(frozen=True)
class PlannedStatistic:
    """One statistic of a call that is still to be made."""

    statistic: str
    rows: int  # in the group, for the statistics whose error depends on it
    low: float
    high: float
    values: int  # that a mode is picked among
    bounds: ContributionBounds
    has_id: bool
    together: int  # statistics in the call
    on_ledger: bool
    confidence: float

    def budget(self, guarantee: Guarantee) -> Budget:
        lone = self.together == 1 and not self.on_ledger
        if lone and not gaussian_is_better(self.statistic, guarantee, self.bounds):
            return Budget(guarantee.epsilon, True, Fraction(0))
        return guarantee.budget(thresholds=self.on_ledger)

    def error(self, guarantee: Guarantee) -> float:
        """Half the width of the interval, for the least favourable data. A median's is in percentiles."""
        budget, bounds, span = self.budget(guarantee), self.bounds, self.high - self.low
        share = (1 - REPORT_SHARE * (self.has_id + (bounds.group_rows < bounds.rows))) / self.together
        if self.statistic == "mode":
            return math.floor(mode_margin(budget, bounds, share, self.values, self.confidence))
        if self.statistic == "median":
            # The value's own error and the favour of wider intervals add about two scales, and
            # a row is worth 2 to a median's score.
            rows = pick_scale(budget, bounds, share / 2) * (spare_scales(self.confidence) + 2.1) / 2
            return min(100 * rows / self.rows, 50)
        if self.statistic in ("count", "histogram", "people"):
            bounds = ContributionBounds(bounds.rows, 1) if self.statistic == "people" else bounds
            return math.floor(margin(bounds.noise(budget, share), self.confidence))
        rows = margin(bounds.noise(budget, share, _FINE), self.confidence) / _FINE
        if self.statistic == "sum":
            return rows * max(-self.low, self.high)
        # Both are least sure when every number is at one end of the range.
        most, unit = (1, span) if self.statistic == "mean" else (0.25, span**2)
        return min(rows / self.rows, most) * unit


@dataclass(frozen=True)
class PlannedTables:
    workload: Workload
    max_rows: int | None
    on_ledger: bool
    share: float  # of the budget, that is left once nested keys are mapped
    confidence: float

    def budget(self, guarantee: Guarantee) -> Budget:
        return guarantee.budget(thresholds=True) if self.on_ledger else self.workload.best_budget(guarantee)

    def stds(self, guarantee: Guarantee) -> list[float]:
        """Of a cell of each table, before negative counts are ruled out."""
        budget, workload = self.budget(guarantee), self.workload
        std = (self.max_rows or 1) * unit_std(budget, self.share - REPORT_SHARE * (self.max_rows is not None))
        variances = workload.cell_variances(budget.pure, workload.variances(budget.pure, std))
        return [math.sqrt(variances[table]) for table in workload.tables]

    def errors(self, guarantee: Guarantee) -> list[float]:
        pure = self.budget(guarantee).pure
        return [float(table_margin(std, pure, self.confidence)) for std in self.stds(guarantee)]


def least_epsilon(error_of: Callable[[Guarantee], float], error: float, delta: float | None) -> float:
    """To three digits."""

    def suffices(epsilon: float) -> bool:
        return error_of(Guarantee.parse(epsilon, delta)) <= error

    low, high = MIN_EPSILON, MAX_EPSILON
    if not suffices(high):
        raise InputError(f"No ε up to {high:,.0f} gives an error of {error:g}: ask for a larger one.")
    for _ in range(24):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return float(round_up(Fraction(high), 3))


def sized_keys(given: AskedTables) -> tuple[ColumnNames, list[list[str]]]:
    """A column of that many values for each NAME=SIZE, and the tables by name alone."""
    texts = [
        each.split(",") if isinstance(each, str) else each
        for each in ([given] if isinstance(given, str) else given)
    ]
    tables = [[str(key).strip().partition("=") for key in keys] for keys in texts]
    sizes = {name: size for keys in tables for name, _, size in keys if size}
    for name, _, _ in (key for keys in tables for key in keys):
        if not re.fullmatch(r"[1-9]\d{0,4}", sizes.get(name, "")):
            raise InputError(
                f"Give --schema, or say how many values {quoted(name)} has, as in {quoted(name + '=10')}."
            )
    columns = {name: Column(type="integer", range=(1, int(size))) for name, size in sizes.items()}
    return ColumnNames(columns), [[name for name, _, _ in keys] for keys in tables]
