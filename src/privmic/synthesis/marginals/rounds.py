"""Rounds of selecting the marginals that the model gets most wrong, and measuring them, as in AIM."""

from collections.abc import Sequence

import numpy as np

from privmic.domain.stage import noise_level
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.marginals.candidates import MAX_CELLS, Candidates, members_of
from privmic.synthesis.marginals.measurements import Clique, cells_of, measure, positions_of
from privmic.synthesis.marginals.samples import Sample
from privmic.synthesis.methods.job import Job

_SELECTION_SHARE = 0.15  # of a round
_TARGET_EMPHASIS = 1.5  # the budget of a marginal with a target, against one without
_ROUND_STDS = 0.9  # the least count of an average cell, in standard deviations of its noise
_SETTLED = 0.05  # the variance of a cell's noise, against that of independent simulated rows
_SCORED_ROWS = 150_000  # more would seldom change which marginal wins


def marginal_count(job: Job, rows: float, width: int) -> int:
    """The less noise there is, the more marginals are worth measuring."""
    return int(np.clip(0.1 * noise_level(job.curator, rows, width) ** -0.5, 0.25, 5) * width) + 1


def scored_sample(job: Job, rows: float) -> Sample:
    return Sample.of(job.curator, rows, _SCORED_ROWS)


def run_rounds(
    job: Job,
    network: Network,
    candidates: Candidates,
    share: float,
    count: int | None = None,
    rounds: int = 10,
    sample: Sample | None = None,
) -> None:
    """Spend `share` on `count` marginals. A very wide table has half as many rounds."""
    curator, rows, width = job.curator, network.rows, len(candidates.live)
    count = count or marginal_count(job, rows, width)
    rounds = min(rounds if width <= 100 else (rounds + 1) // 2, count)
    sample = sample or scored_sample(job, rows)
    for done in range(rounds):
        job.progress("Measuring what the model gets wrong", 0.8 - 0.6 * curator.left)
        levels = network.fit_roughly()
        if done == rounds // 2:
            network.learn_likeness()
        picks = count // rounds + (done < count % rounds)
        own = min(share / rounds, curator.left)
        selection = _SELECTION_SHARE * own
        std = curator.std((own - selection) / picks)
        cliques = candidates.cliques(
            network.strengths, min(rows / (_ROUND_STDS * std), MAX_CELLS), job.random
        )
        cliques = _unsettled(cliques, network, std**2 * levels.shape[1] / rows**2) or cliques
        query = candidates.selection(cliques, levels, rows, std, sample.rate)
        winners = sample.curator.select("select", query, [selection / picks] * picks)
        measure_cliques(
            job, network, candidates, "measure", [cliques[each] for each in winners], own - selection
        )


def _unsettled(cliques: list[Clique], network: Network, noise: float) -> list[Clique]:
    """One that was measured is not offered again if the simulated rows, not `noise`, limit how well it is fitted."""
    return [each for each in cliques if each not in network.asked or noise * cells_of(each) > _SETTLED]


def measure_cliques(
    job: Job, network: Network, candidates: Candidates, step: str, cliques: Sequence[Clique], share: float
) -> None:
    """A marginal's part of the share grows with its cells, and its noise follows its variables' noise scale."""
    cells = np.array([cells_of(clique) for clique in cliques])
    preferences = candidates.preferences_of(members_of(cliques))
    emphasis = np.array(
        [_TARGET_EMPHASIS if set(candidates.targets) & set(positions_of(clique)) else 1 for clique in cliques]
    )
    weights = cells**0.5 * preferences**2 * emphasis
    # Laplace noise pays for the sum of a row's weights, which is least for plain counts.
    designs = [
        clique if job.curator.budget.pure or len(clique) == 1 else candidates.contrasts(clique)
        for clique in cliques
    ]
    for measurement in measure(job.curator, step, designs, list(share * weights / weights.sum())):
        network.add(measurement)
    network.asked.update(cliques)


def measure_kept(job: Job, network: Network, candidates: Candidates, groups: list[list[int]]) -> None:
    if groups := [group for group in groups if len(group) > 1]:
        share = job.curator.left * len(groups) / (len(groups) + len(candidates.live))
        cells = min(network.rows / (4 * job.curator.std(share / len(groups))), MAX_CELLS)
        cliques = [candidates.even.fitting([group], cells)[0] for group in groups]
        measure_cliques(job, network, candidates, "keep", cliques, share)
