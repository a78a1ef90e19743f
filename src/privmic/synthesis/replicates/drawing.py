"""Replicates: each is drawn from another model that the noisy measurements allow. This is post-processing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from privmic.arrays import Floats
from privmic.domain.variables import Variable
from privmic.errors import InputError
from privmic.synthesis.model.conditions import Conditioning
from privmic.synthesis.model.sampling import sample_batches
from privmic.synthesis.model.structure import Evidence, Structure
from privmic.synthesis.replicates.doubts import pair_doubts
from privmic.synthesis.replicates.posterior import TiltPosterior
from privmic.synthesis.replicates.tilts import Tilts

REPLICATE = "replicate"
MAX_REPLICATES = 1000
_MAX_MARGIN_DOUBT = 0.5  # of the logarithm of a level's count


def sample_replicates(
    structure: Structure, count: int, rows: int, conditioning: Conditioning, random: np.random.Generator
) -> Iterator[pl.DataFrame]:
    """Batches of `count` tables of `rows` rows, with the number of each in a last column."""
    if REPLICATE in structure.released:
        raise InputError(f"--replicates adds a column named '{REPLICATE}', which this model already has.")
    return (
        batch.with_columns(pl.lit(number, pl.Int64).alias(REPLICATE))
        for number, model in enumerate(plausible_models(structure, count, random), 1)
        for batch in sample_batches(model, rows, conditioning, random)
    )


def plausible_models(structure: Structure, count: int, random: np.random.Generator) -> Iterator[Structure]:
    evidence = evidence_of(structure)
    tilts, trends = Tilts(evidence.variables, structure.conditionals, pair_doubts(evidence)), evidence.trends
    posterior = trends and TiltPosterior.of(tilts, trends, max(evidence.rows, 1), random)

    def drawn() -> Structure:
        tilt = posterior.draw(random) if posterior else random.normal(0, tilts.stds)
        margin_errors = [_margin_errors(variable, random) for variable in evidence.variables]
        return replace(structure, conditionals=tilts.applied(tilt, margin_errors, random))

    return (drawn() for _ in range(count))


def evidence_of(structure: Structure) -> Evidence:
    if structure.evidence is not None:
        return structure.evidence
    what = "The model of a linked release" if structure.linkage else "This model is of format 1, which"
    raise InputError(
        f"{what} keeps no noisy measurements, so nothing tells how sure it is. Ask the data's holder for "
        f"`privmic regress DATA`, or for {'an unlinked' if structure.linkage else 'a new'} release's model."
    )


def _margin_errors(variable: Variable, random: np.random.Generator) -> Floats:
    cells = np.maximum(
        variable.histogram.cells * variable.counts / variable.counts.sum() * variable.ordered, 1
    )
    stds = np.minimum(variable.histogram.std * cells**0.5 / variable.counts, _MAX_MARGIN_DOUBT)
    return np.asarray(np.exp(random.normal(-(stds**2) / 2, stds)))
