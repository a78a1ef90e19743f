"""Bound each person without losing their weight.

A kept row is marked with its multiplicity: how many rows it stands for. The model learns that as one more
column and draws it first, so sampling restores the weight by drawing each multiplicity that much more often.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privmic.curator.curator import Curator
from privmic.curator.people.weighting import MAX_EXPONENT, Thinning, WithMultiplicity
from privmic.curator.queries.marginals import Marginal
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.domain.stage import DiscoveredDomain, discover_domain, person_counts, row_bound
from privmic.domain.weights import count_weights
from privmic.schema.coding import Field, Intervals, Lattice
from privmic.schema.column import Column
from privmic.synthesis.methods.job import Synthesis
from privmic.synthesis.model.structure import Structure

_BIAS_OF_RESTORED_ROWS = 0.04  # what is left of the bias of dropping rows, once their weight is put back
_NEGLIGIBLE_SHARE = 0.002  # of the rows
_WEIGHT_SHARE, _MULTIPLICITY_SHARE = 0.02, 0.03  # of the budget
_THINNED_SHARE = 0.03  # of the population
_SURE, _LIKELY = 4.5, 2.5  # standard deviations of noise


@dataclass(frozen=True)
class Weighting:
    """What the sampler must put back."""

    hidden: str
    exponent: int  # the highest that the hidden column has
    top: float  # what a row of that exponent stands for
    unit: float | None  # the survey weight that a multiplicity of 1 stands for
    kept: float  # the rows that were measured or, in a linked release, the people
    sampled: float  # and those of the table, whatever their weights

    def with_column(self, found: DiscoveredDomain) -> DiscoveredDomain:
        found.findings.columns[self.hidden] = Column(type="integer", range=(0, self.exponent))
        return replace(found, hidden=self.hidden)

    def restore(self, structure: Structure) -> tuple[Structure, float]:
        """The model, drawing each multiplicity as often as what it stands for; and the mean multiplicity."""
        (position,) = structure.variables_of(self.hidden)
        decoder, root = structure.decoders[position], structure.conditionals[0]
        assert isinstance(decoder.coding, Intervals)
        multiplicities = np.where(decoder.coding.starts == self.exponent, self.top, 2**decoder.coding.starts)
        levels, rows = decoder.level_of_code, decoder.weights
        # No row lacks one, but noise may make it seem that some do.
        multiplicities = np.append(multiplicities, np.average(multiplicities, weights=rows[:-1] + 1e-12))
        means = np.bincount(levels, rows * multiplicities) / np.bincount(levels, rows)
        structure = replace(structure, hidden=(*structure.hidden, self.hidden))
        if len(means) == 1:
            return structure, float(means[0])
        assert root.variable == position
        return replace(structure, root_weights=means), float(np.average(means, weights=root.base))


def weighted_survey(
    curator: Curator,
    columns: dict[str, Column],
    id_column: str | None,
    max_rows: int | None,
    weight: str | None,
    targets: Sequence[str] = (),
) -> tuple[Curator, DiscoveredDomain, Weighting | None]:
    """As `survey`, with a hidden column if rows stand for more than themselves. The weight is left out."""
    others = {name: column for name, column in columns.items() if name != weight}
    has_id = id_column is not None
    counts = person_counts(curator, has_id, max_rows)
    bound = (max_rows or row_bound(curator, counts, len(others), _BIAS_OF_RESTORED_ROWS)) if has_id else 1
    truncation = Truncation(ContributionBounds.of(bound))
    dropped_share = has_id * counts.dropped(bound) / counts.rows
    restores = max_rows is None and dropped_share > _NEGLIGIBLE_SHARE
    if weight is None and not restores:
        curator = curator.transformed(truncation)
        found = discover_domain(curator, others, counts.kept(bound), dropped_share, targets=targets)
        return curator, found, None
    thinning = None if weight is None else _thinning(curator.transformed(truncation), weight, columns[weight])
    hidden = unused_name("(multiplicity)", {*columns, id_column})
    marking = WithMultiplicity(hidden, bound if restores else None, thinning)
    for transformation in filter(None, (thinning, marking, truncation)):
        curator = curator.transformed(transformation)
    weighting = _weighting(curator, marking, counts.rows if restores else counts.kept(bound))
    found = discover_domain(curator, others, weighting.kept, dropped_share, targets=targets)
    return curator, weighting.with_column(found), weighting


def weighted_people(
    curator: Curator, weight: str, column: Column, taken: Collection[str]
) -> tuple[Curator, Weighting]:
    """For a linked release, in which a person's rows are all kept, and share one weight."""
    one_each = Truncation(ContributionBounds.of(1))
    people = person_counts(curator, has_id=False, max_rows=None).people.sum()
    thinning = replace(_thinning(curator.transformed(one_each), weight, column), whole_people=True)
    marking = WithMultiplicity(unused_name("(multiplicity)", taken), None, thinning)
    curator = curator.transformed(thinning).transformed(marking)
    return curator, _weighting(curator.transformed(one_each), marking, float(people))


def _thinning(curator: Curator, weight: str, column: Column) -> Thinning:
    """Rows that together stand for little of the population are thinned to one weight."""
    bands = count_weights(curator, weight, column, _WEIGHT_SHARE)
    population = np.cumsum(bands.typical * bands.rows)
    unit = bands.typical[np.searchsorted(population, _THINNED_SHARE * population[-1])]
    return Thinning(weight, float(unit), float(bands.edges[-1]))


def _weighting(curator: Curator, marking: WithMultiplicity, sampled: float) -> Weighting:
    """The highest exponent is the last that enough rows have, and stands for those beyond it too."""
    exponents = np.arange(MAX_EXPONENT + 1)
    coding = Intervals(
        Field(marking.name, "integer"), Lattice(1, 0, MAX_EXPONENT), exponents.astype(np.float64)
    )
    (answer,) = curator.measure("weigh rows", [Marginal.of(coding)], [_MULTIPLICITY_SHARE])
    counts = answer.counts[:-1]
    highest = last = int(np.flatnonzero(counts >= min(_SURE * answer.std, counts.max()))[-1])
    while last < MAX_EXPONENT and counts[last + 1] > _LIKELY * answer.std:
        last += 1
    # Where a tail fades into the noise, the next exponent still holds a little of it.
    tail = np.maximum(counts[highest : last + 2], 1e-9)
    tail[last + 1 - highest :] = np.minimum(tail[last + 1 - highest :], max(counts[last], 0) / 3)
    top = np.average(2.0 ** exponents[highest : last + 2], weights=tail)
    unit = None if marking.thinning is None else marking.thinning.unit
    return Weighting(
        marking.name, highest, float(top), unit, max(float(counts[: last + 1].sum()), 1.0), sampled
    )


def restored(made: Synthesis, weighting: Weighting) -> Synthesis:
    assert isinstance(made.product, Structure)
    structure, mean = weighting.restore(made.product)
    if weighting.unit is None:
        return replace(made, product=structure, rows=made.rows * mean)
    details = made.details | {"population": round(made.rows * mean * weighting.unit)}
    return replace(made, product=structure, rows=weighting.sampled, details=details)


def unused_name(wanted: str, names: Collection[str | None]) -> str:
    while wanted in names:
        wanted += "'"
    return wanted
