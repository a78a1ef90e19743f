"""The groups and bins of a result, and the table that holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from privmic.aggregates.domains import Domains
from privmic.aggregates.stats.request import PICKED, Statistic, StatsRequest
from privmic.aggregates.stats.survival import time_bins
from privmic.curator.grouping import Grouping
from privmic.errors import InputError
from privmic.schema.binning import Bins
from privmic.schema.coding import MISSING

Figures = dict[Statistic, list[pl.Series]]

MAX_CELLS = 1_000_000
MAX_PICKING_GROUPS = 20_000


@dataclass(frozen=True)
class ResultLayout:
    request: StatsRequest
    domains: Domains
    by: Sequence[Bins]
    bins: Mapping[Statistic, Sequence[Bins]]  # of each histogram, mode and survival curve

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.by)

    def table(self, figures: Figures) -> pl.DataFrame:
        """One row a group; then for each histogram or curve, one row a group and bin."""
        columns = {
            each: dict(zip(each.headings, figures[each], strict=True)) for each in self.request.statistics
        }
        plain = {name: own for each in columns if not each.row_heading for name, own in columns[each].items()}
        sections = [self._keys(1) | plain] if plain else []
        for each in columns:
            if each.row_heading:
                labels = self.bins[each][0].labels
                labels = labels.cast(pl.String).fill_null(MISSING) if each.kind == "histogram" else labels
                rows = labels.gather(np.tile(np.arange(len(labels)), self.grouping.size))
                sections.append(self._keys(len(labels)) | {each.row_heading: rows} | columns[each])
        table = pl.concat(map(pl.DataFrame, sections), how="diagonal")
        return pl.DataFrame(
            [table.get_column(name) for name in dict.fromkeys([*self.request.keys, *table.columns])]
        )

    def _keys(self, repeats: int) -> dict[str, pl.Series]:
        places = np.indices((*self.grouping.sizes, repeats))
        return {
            binning.heading: bins.labels.gather(own.ravel())
            for binning, bins, own in zip(self.request.by, self.by, places, strict=False)
        }


def lay_out(request: StatsRequest, domains: Domains) -> ResultLayout:
    """Refuses a result that is too large."""
    bins = {
        each: [domains.bins(each.of, binned=each.kind == "histogram")]
        for each in request.of_kind("histogram", "mode")
    }
    for each in request.of_kind("survival"):
        bins[each] = [time_bins(each.of, domains.lines[each.of.column]), domains.bins(each.columns[1])]
    layout = ResultLayout(request, domains, [domains.bins(binning) for binning in request.by], bins)
    groups = layout.grouping.size
    if (cells := groups * max(sum(Grouping.of(own).size for own in bins.values()), 1)) > MAX_CELLS:
        raise InputError(
            f"That makes {cells:,} groups and bins, over the limit of {MAX_CELLS:,}: group more coarsely."
        )
    if groups > MAX_PICKING_GROUPS and request.of_kind(*PICKED):
        raise InputError(
            f"That makes {groups:,} groups, over the limit of {MAX_PICKING_GROUPS:,} for quantiles and modes: "
            "group more coarsely."
        )
    return layout
