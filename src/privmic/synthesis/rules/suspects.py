"""Regions that the fitted model suggests may be empty, and the evidence on each."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, islice, permutations

import numpy as np

from privmic.arrays import Codes, Floats
from privmic.curator.backends.counting import count_tables
from privmic.schema.rules import Columns, Order, Values
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.marginals.measurements import sides_of
from privmic.synthesis.marginals.resolutions import Pair
from privmic.synthesis.rules.blocks import BARRED, Block, best_blocks
from privmic.synthesis.rules.rare_groups import rare_blocks, rare_groups
from privmic.synthesis.rules.testing import NOISE_BAR

ACCEPT_ODDS = 2.0
_THIN = (0.12, 0.5)  # the model's rows in a cell, as a share of what independence would put there
_MAX_LIFT = 0.3  # an empty block is shown to hold less than this share of them
# Prior odds that a region is empty, by how many of its sides end along a scale, where rows seldom stop abruptly.
_BLOCK_ODDS, _ORDER_ODDS = (1.0, 0.2, 0.03), 1.5
_RARE_ODDS, _RARE_STDS, _MAX_RARE = 0.3, (3, 16), 40  # for blocks of rare groups, and the model's rows there
_CROWDED = 0.7
_MAX_OUT_OF_ORDER, _TAIL = 0.12, 0.02  # shares of the rows
_WIDEST_FOR_ALL_PAIRS = 60
_MAX_BLOCKS, _MAX_BLOCKS_A_PAIR, _MAX_ORDERS = 250, 16, 40
_RATIOS = np.exp(np.linspace(-1.2, 0.8, 9))  # of the real rows to the model's, where there are some


@dataclass(eq=False)
class Suspect:
    """A block, or the rows that are out of an order, with what the counts have said so far."""

    region: Block | Order
    expected: float  # rows, in the model
    prior_odds: float
    independent: float | None = None  # rows, if the columns were unrelated; a strip beside a rule needs none
    precision: float = 0.0
    weighted_count: float = 0.0
    last: float = 0.0  # the latest count, in standard deviations

    @property
    def count(self) -> float:
        return self.weighted_count / self.precision

    @property
    def std(self) -> float:
        return float(self.precision**-0.5)

    @property
    def odds(self) -> float:
        """That it is empty. They are 0 once its rows stand out from the noise, however many the model has."""
        if max(self.last, self.count / self.std) > NOISE_BAR:
            return 0.0
        rows = _RATIOS * self.expected
        likelihood = np.exp(rows * self.weighted_count - rows**2 * self.precision / 2).mean()
        return float(self.prior_odds / (likelihood + 1e-30))

    def is_empty(self, max_std: float) -> bool:
        """The fewer rows that the model or independence would put there, the nearer to none its count must be."""
        bar = np.clip(max(self.expected / 3, (self.independent or 0) / 25) / self.std, 1.3, NOISE_BAR - 0.5)
        is_thin = self.independent is None or self.count + 1.5 * self.std < _MAX_LIFT * self.independent
        return bool(
            self.odds > ACCEPT_ODDS and self.std < max_std and self.count < bar * self.std and is_thin
        )


def suspected_orders(numbers: Values, columns: Columns, rows: float, std: float) -> list[Suspect]:
    """Those that the model's rows break seldom, but often enough to tell.

    One that unrelated columns would seldom break says only that a tail is thin, and would cut it off.
    """
    found = []
    for own, earlier in permutations(list(numbers)[:_WIDEST_FOR_ALL_PAIRS], 2):
        if columns[own].is_comparable(columns[earlier]):
            least, most = 0.0, _MAX_OUT_OF_ORDER * rows * np.mean(~np.isnan(numbers[own] + numbers[earlier]))
            for order in (Order(column=own, earlier=earlier, strict=strict) for strict in (False, True)):
                if least + std < (broken := rows * order.broken(numbers, columns).mean()) < most:
                    unrelated = {own: numbers[own], earlier: numbers[earlier][::-1]}
                    least, independent = broken, rows * order.broken(unrelated, columns).mean()
                    if independent > _TAIL * rows:
                        found.append(Suspect(order, broken, _ORDER_ODDS, independent))
    return sorted(found, key=lambda each: each.expected)[:_MAX_ORDERS]


class ThinBlocks:
    """Where the model has far fewer rows than independence would give. `std` is the noise on one count."""

    def __init__(self, network: Network, levels: Codes, positions: list[int], std: float) -> None:
        self._variables, self._rows, self._std = network.variables, network.rows, std
        self.tables = _pair_tables(network, levels, positions)
        self._independent = {
            pair: np.outer(each.sum(1), each.sum(0) / each.sum()) for pair, each in self.tables.items()
        }

    def suspects(self) -> list[Suspect]:
        """The likeliest first, until a row lies in about one of them."""
        found, rare, groups = [], list[Suspect](), list(map(rare_groups, self._variables))
        for pair, table in self.tables.items():
            variables, barred = (self._variables[pair[0]], self._variables[pair[1]]), np.zeros(table.shape)
            for thin in _THIN:
                blocks = best_blocks(
                    variables, barred + thin * self._independent[pair] - table, 0.3 * self._std
                )
                for each in self._worth_counting(islice(blocks, _MAX_BLOCKS_A_PAIR), pair):
                    assert isinstance(each.region, Block)
                    barred[each.region.cells] = BARRED
                    found.append(each)
            rare += [
                Suspect(block, rows, _RARE_ODDS, self._independent[pair][block.cells].sum())
                for block in rare_blocks(variables, groups[pair[0]], groups[pair[1]])
                if _RARE_STDS[0]
                < (rows := table[block.cells & (barred == 0)].sum()) / self._std
                < _RARE_STDS[1]
            ]
        rare.sort(key=lambda each: each.expected)
        found += rare[:_MAX_RARE]
        found.sort(key=lambda each: -each.prior_odds * min(each.expected / self._std, 1))
        return found[
            : min(int(np.searchsorted(np.cumsum([each.expected for each in found]), self._rows)), _MAX_BLOCKS)
        ]

    def halves(self, failed: Suspect) -> list[Suspect]:
        """A block that holds a few rows may hold them all in one half."""
        if isinstance(block := failed.region, Order) or failed.count > _THIN[-1] * (failed.independent or 0):
            return []
        return self._worth_counting(block.halves(self.tables[block.pair]), block.pair)

    def rows_in(self, block: Block) -> float:
        return float(self.tables[block.pair][block.on(self._variables).cells].sum())

    def _worth_counting(self, blocks: Iterable[Block], pair: Pair) -> list[Suspect]:
        """A count of none must be enough to make a rule."""
        found, table, independent = [], self.tables[pair], self._independent[pair]
        # Where the rows crowd into a few cells, as places do, they stop abruptly along any scale.
        is_crowded = independent[table < _THIN[0] * independent].sum() > _CROWDED * table.sum()
        for block in blocks:
            rows, chance = table[block.cells].sum(), independent[block.cells].sum()
            odds = _BLOCK_ODDS[0 if is_crowded else block.ranges] * chance / (rows + self._std)
            if Suspect(block, rows, odds, chance, precision=3 / self._std**2).is_empty(self._std):
                found.append(Suspect(block, rows, odds, chance))
        return found


def _pair_tables(network: Network, levels: Codes, positions: list[int]) -> dict[Pair, Floats]:
    """The model's counts: as fitted for a pair that was measured, and else from its simulated rows."""
    variables = network.variables
    fitted = {pair: table for pair, table in network.pair_tables().items() if set(pair) <= set(positions)}
    pairs = list(combinations(positions, 2)) if len(positions) <= _WIDEST_FOR_ALL_PAIRS else []
    pairs = [pair for pair in pairs if pair not in fitted and pair[::-1] not in fitted]
    counts = count_tables(levels, sides_of(tuple(each.whole for each in variables)), pairs) if pairs else []
    scale = network.rows / levels.shape[1]
    return fitted | {
        pair: scale * each.reshape(variables[pair[0]].size, -1)
        for pair, each in zip(pairs, counts, strict=True)
    }
