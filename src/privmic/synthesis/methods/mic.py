"""`--method mic`: find the rules, score each column against the targets, and measure where the model is most wrong."""

import math

import numpy as np

from privmic.domain.stage import is_swamped
from privmic.synthesis.boosting.booster import boost, can_boost
from privmic.synthesis.fitting.network import Network
from privmic.synthesis.marginals.candidates import Candidates
from privmic.synthesis.marginals.measurements import names_of
from privmic.synthesis.marginals.resolutions import Resolutions
from privmic.synthesis.marginals.rounds import (
    marginal_count,
    measure_cliques,
    measure_kept,
    run_rounds,
    scored_sample,
)
from privmic.synthesis.marginals.samples import Sample
from privmic.synthesis.marginals.steering import final_scores, measure_leaders, score_against_targets
from privmic.synthesis.methods.job import Job, Synthesis
from privmic.synthesis.model.conditionals import draw_levels
from privmic.synthesis.replicates.trends import measure_trends
from privmic.synthesis.rules.empty_regions import find_empty_regions
from privmic.synthesis.rules.model_domain import ModelDomain
from privmic.synthesis.rules.preparation import prepare

_BOOSTING_SHARE = 0.2  # of what the histograms leave; it also halves the share that scores the columns
_LEADER_SHARE = 0.1  # of the same, for a target that is not boosted
_EARLIER_SHARE = 0.62  # of what scoring leaves, for the rounds before the search for empty regions
_EARLIER_MARGINALS = 0.75  # the share of the marginals that those rounds measure
_EARLIER_ROUNDS, _LATER_ROUNDS = 6, 2
_AIMED_SHARES = 0.16, 0.13  # of the same, for the last rounds, with such a target and with only boosted ones
_AIMED_MARGINALS, _AIMED_ROUNDS = 12, 2
_WEIGHT_SHARE = 0.04  # for how the target differs among the rows that stand for many


def run(job: Job) -> Synthesis:
    domain = prepare(job, discover=True)
    trends = measure_trends(job.curator, domain.variables, domain.rows)
    targets = tuple(domain.measured_for(job.targets))
    boosted = [each for each in targets if can_boost(domain.variables[each]) and len(domain.live) > 1]
    kept = job.curator.left * _BOOSTING_SHARE * len(boosted) / max(len(targets), 1)
    network, candidates = learn(domain, targets, kept)
    job.progress("Fitting the model", 0.8)
    levels = network.fit_fully()
    conditionals = list(network.conditionals)
    for place, target in enumerate(boosted):
        conditionals.append(
            boost(job, network, candidates, levels, target, job.curator.left / (len(boosted) - place))
        )
        draw_levels(conditionals[-1].chances(levels), [], job.random, levels[target])
    structure = domain.structure(conditionals, network.measurements, trends=trends)
    scores, partners = final_scores(domain, network, targets)
    tables = [sorted(each.lookup().names, key=job.released.index) for each in domain.mappings]
    tables += [names_of(measurement.views) for measurement in network.measurements if measurement.is_whole]
    details = {"partners": partners, "tables": tables, "rules": domain.words()}
    return Synthesis(
        structure, domain.rows, is_swamped(job.curator, domain.rows, len(domain.variables)), scores, details
    )


def learn(domain: ModelDomain, targets: tuple[int, ...], kept: float = 0.0) -> tuple[Network, Candidates]:
    """Spends all that is left but the share `kept`."""
    job, variables, whole = domain.job, list(domain.variables), domain.job.curator.left
    roots = [*(each.position for each in variables if each.name == job.hidden), *targets[:1]]
    network = Network(variables, domain.rows, roots, job.random, domain.masks(), domain.arranged)
    candidates = Candidates(Resolutions.even(variables), None, np.ones(len(variables)), domain.live, targets)
    if len(candidates.live) < 2:
        return network, candidates
    if len(roots) == 2 and set(roots) <= set(candidates.live):
        weighed = candidates.even.fitting([roots], domain.rows / (4 * job.curator.std(_WEIGHT_SHARE)))
        measure_cliques(job, network, candidates, "measure", weighed, _WEIGHT_SHARE * job.curator.left)
    if targets:
        job.progress("Scoring the columns", 0.2)
        candidates = score_against_targets(job, network, candidates, job.curator.left - 2 * kept)
    unboosted = [each for each in targets if not can_boost(variables[each])]
    for target in unboosted:
        measure_leaders(job, network, candidates, target, _LEADER_SHARE * whole / len(targets))
    measure_kept(job, network, candidates, [domain.measured_for(group)[:3] for group in job.keep])
    kept = min(kept, job.curator.left / 2)
    aimed = min(_AIMED_SHARES[not unboosted] * whole, (job.curator.left - kept) / 2) if targets else 0.0
    sample = scored_sample(job, domain.rows)
    candidates = _explore(domain, network, candidates, sample, whole, kept + aimed)
    if targets:
        run_rounds(job, network, candidates.aimed(), aimed, _AIMED_MARGINALS, _AIMED_ROUNDS, sample)
    return network, candidates


def _explore(
    domain: ModelDomain, network: Network, candidates: Candidates, sample: Sample, whole: float, kept: float
) -> Candidates:
    """Rounds over all columns, and the search for empty regions, which may split levels."""
    job, width = domain.job, len(candidates.live)
    count = marginal_count(job, domain.rows, width)
    earlier = round(_EARLIER_MARGINALS * count)
    # Where there are more marginals than pairs to measure, the budget does more good in the search.
    plenty = np.clip(count / math.comb(width, 2), 1, 3)
    share = _EARLIER_SHARE * (job.curator.left - kept) / plenty**0.4
    run_rounds(job, network, candidates, share, earlier, _EARLIER_ROUNDS, sample)
    job.progress("Looking for rules", 0.6)
    find_empty_regions(domain, network, plenty * whole, 0.75 * (job.curator.left - kept), sample)
    candidates = candidates.refined(domain.variables)
    run_rounds(
        job, network, candidates, job.curator.left - kept, max(count - earlier, 1), _LATER_ROUNDS, sample
    )
    return candidates
