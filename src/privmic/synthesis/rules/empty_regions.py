"""Finding the combinations that no row holds. The model says where to look, and noisy counts decide."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from privmic.curator.queries.rules import ROW_UNITS, RegionCounts
from privmic.schema.rules import Order
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.marginals.measurements import sides_of
from privmic.synthesis.marginals.samples import Sample
from privmic.synthesis.model.decoding import Decoder, as_numbers
from privmic.synthesis.rules.blocks import Block, joined
from privmic.synthesis.rules.edges import empty_strips
from privmic.synthesis.rules.model_domain import ModelDomain
from privmic.synthesis.rules.suspects import ACCEPT_ODDS, Suspect, ThinBlocks, suspected_orders
from privmic.synthesis.rules.testing import count_regions

# Of the budget that the histograms leave.
_SCREENING_SHARES, _EDGE_SHARE, _LAST_SHARE = (0.03, 0.02), 0.025, 0.035
_KEEP_ODDS = (0.3, 0.7)  # after each screening
_MAX_BLUR = 1.5  # the noise of a rule's count, against that of a region that overlaps no other
_MIN_ROWS = 0.5  # a block to which the model gives fewer needs no rule


def find_empty_regions(
    domain: ModelDomain, network: Network, whole: float, most: float, sample: Sample
) -> None:
    """Each stage counts what is still in doubt, so the last is hardly blurred by regions that hold many rows.

    The stages take their shares of `whole`, and no more than `most` in all. The screenings count a `sample` alone.
    """
    whole = min(whole, most / (sum(_SCREENING_SHARES) + _EDGE_SHARE + 2 * _LAST_SHARE))
    curator, counter = domain.job.curator, _SuspectCounter(domain, network)
    std = curator.std(_SCREENING_SHARES[0] * whole) / sample.rate
    thin = ThinBlocks(network, counter.levels, [each.position for each in domain.searchable], std)
    suspects = [*suspected_orders(counter.numbers, domain.columns, domain.rows, std), *thin.suspects()]
    refuted, everyone = list[Suspect](), Sample(curator, 1.0)
    for stage, (share, odds) in enumerate(zip(_SCREENING_SHARES, _KEEP_ODDS, strict=True)):
        counter.count(suspects, share * whole, sample)
        failed = [each for each in suspects if each.odds <= odds]
        suspects = [each for each in suspects if each.odds > odds]
        suspects += [half for each in failed if not stage for half in thin.halves(each)]
        refuted += failed
    likely = _joined((each for each in suspects if each.odds > ACCEPT_ODDS / 2), domain)
    strips = empty_strips(curator, likely, thin.tables, domain.variables, _EDGE_SHARE * whole)
    suspects += [Suspect(each, thin.rows_in(each), 5 * ACCEPT_ODDS) for each in strips]
    counter.count(suspects, _LAST_SHARE * whole, everyone)
    max_std = _MAX_BLUR * curator.std(_LAST_SHARE * whole)
    # One more count, if enough of the model's rows hang on it. It also checks those that have passed.
    suspects, refuted = (
        [each for each in suspects if each.odds > 0.1],
        refuted + [each for each in suspects if each.odds <= 0.1],
    )
    if sum(each.expected for each in suspects if not each.is_empty(max_std)) > 0.5 * max_std:
        counter.count(suspects, _LAST_SHARE * whole, everyone)
    empty = [each for each in suspects if each.is_empty(max_std)]
    for each in sorted(empty, key=lambda each: -each.expected):
        if isinstance(each.region, Order):
            domain.enforce(each.region)
    for block in sorted(_joined(empty, domain), key=thin.rows_in, reverse=True):
        if thin.rows_in(block) > _MIN_ROWS:
            domain.enforce(block)
    _learn_from(
        [each for each in (*refuted, *suspects) if each not in empty and each.region not in strips], network
    )
    network.refine(list(domain.variables), domain.masks())


def _joined(suspects: Iterable[Suspect], domain: ModelDomain) -> list[Block]:
    by_pair = defaultdict(list)
    for block in (each.region for each in suspects):
        if isinstance(block, Block):
            by_pair[block.pair].append(block.on(domain.variables))
    return list(chain.from_iterable(map(joined, by_pair.values())))


def _learn_from(refuted: list[Suspect], network: Network) -> None:
    """A count that makes no rule still tells the model something. A new pair must be worth its place."""
    for each in refuted:
        block, surprise = each.region, abs(each.count - each.expected) / each.std
        if isinstance(block, Block) and (surprise > 2 or network.evidence_on(*block.pair)):
            network.add(block.measurement(each.count, each.std))


class _SuspectCounter:
    """A row in several regions counts for less in each. The model's rows show by how much."""

    def __init__(self, domain: ModelDomain, network: Network) -> None:
        self._domain, self._variables, self.levels = domain, network.variables, network.fit_roughly()
        self.numbers = {
            each.name: as_numbers(
                Decoder.of(each).decode(self.levels[each.position], domain.job.random), each.histogram.column
            )
            for each in domain.searchable
            if each.histogram.column.scale
        }

    def count(self, suspects: list[Suspect], share: float, sample: Sample) -> None:
        if not suspects:
            return
        curator, columns = sample.curator, self._domain.columns
        suspects.sort(key=lambda each: isinstance(each.region, Block))
        orders = [each.region for each in suspects if isinstance(each.region, Order)]
        blocks = [each.region for each in suspects if isinstance(each.region, Block)]
        labelled = [each.labelled(place) for place, each in enumerate(blocks, len(orders))]
        sides = [sides_of(each.on(self._variables).views) for each in blocks]
        shared, plain = RegionCounts(orders, labelled, curator.budget.pure, columns).count(
            self.numbers, self.levels, sides
        )
        answer = count_regions(curator, orders, labelled, columns, share)
        for each, count, weight in zip(
            suspects, answer.counts, sample.rate * (shared / ROW_UNITS + 1) / (plain + 1), strict=True
        ):
            each.precision += (weight / answer.std) ** 2
            each.weighted_count += count * weight / answer.std**2
            each.last = count / answer.std
