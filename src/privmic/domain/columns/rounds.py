"""Rounds of questions about many columns. Each round is one call, and so one pass over the rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from privmic.curator.curator import Curator, NoisyCounts
from privmic.curator.queries.marginals import Marginal
from privmic.domain.grid import AdaptiveGrid, pooled
from privmic.schema.coding import Coding, Intervals

_ZOOMS, _ZOOM_CELLS = 3, 16


@dataclass
class Rounds:
    curator: Curator
    step: str
    _totals: list[NoisyCounts] = field(default_factory=list)

    @property
    def rows(self) -> NoisyCounts:
        """Every answer adds up to the number of rows, so together they count it well."""
        self._totals = [total := pooled(self._totals)]
        return NoisyCounts(np.maximum(total.counts, 1.0), total.std)

    def ask(self, codings: Mapping[str, Coding], shares: Mapping[str, float]) -> dict[str, NoisyCounts]:
        queries = [Marginal.of(coding) for coding in codings.values()]
        answers = self.curator.measure(self.step, queries, [shares[name] for name in codings])
        self._totals += [NoisyCounts(each.counts.sum(), each.std * each.counts.size**0.5) for each in answers]
        return dict(zip(codings, answers, strict=True))

    def refine(
        self,
        grids: Mapping[str, AdaptiveGrid],
        questions: Mapping[str, Intervals],
        shares: Mapping[str, float],
    ) -> None:
        for name, answer in self.ask(questions, shares).items():
            grids[name].learn(questions[name], answer, self.rows)

    def locate(self, grids: Mapping[str, AdaptiveGrid], shares: dict[str, float], part: float) -> None:
        """Zoom in on any column whose bulk still lies in one interval. Each time takes `part` of its share."""
        for _ in range(_ZOOMS):
            grids = {name: grid for name, grid in grids.items() if not grid.is_located}
            spent = take(shares, grids, part)
            questions = {
                name: grid.next_question(_ZOOM_CELLS, self.curator.std(spent[name]))
                for name, grid in grids.items()
            }
            self.refine(grids, questions, spent)


def take(shares: dict[str, float], names: Iterable[str], part: float) -> dict[str, float]:
    """Take a part of what each of these columns has left."""
    taken = {name: shares[name] * part for name in names}
    shares.update({name: shares[name] - share for name, share in taken.items()})
    return taken
