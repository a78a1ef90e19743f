"""Drawing rows from a fitted model. This is post-processing, so it costs nothing and may take a seed."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from privmic.arrays import Codes, Flags, Floats
from privmic.errors import InputError
from privmic.synthesis.model.conditionals import Conditional, context_of, draw_levels
from privmic.synthesis.model.conditions import Conditioning
from privmic.synthesis.model.decoding import as_frame, assemble
from privmic.synthesis.model.particles import Contexts
from privmic.synthesis.model.structure import Structure
from privmic.synthesis.rules.codes import in_any
from privmic.synthesis.rules.constraints import sources_first
from privmic.synthesis.rules.repair import settle

_BATCH_CELLS = 12_000_000
_BATCH_ROWS = 131_072
_POOL_ROWS = 20_000
_MAX_TRIES_A_ROW = 20
_MIN_LIKELIHOOD = 1e-12
_MIN_KEPT_SHARE = 1e-6  # of the rows drawn; below it, sampling is given up
_MAX_ROUNDED_ROWS = 250_000  # chance hardly shows in more
_REDRAWS = 3
_WIDE = 100  # variables
# Past this share the table itself breaks the rules, and rows are mended rather than dropped.
_MAX_DROPPED = 0.5
_UNCONDITIONED = Conditioning()
_NOTHING: Mapping[Any, Floats] = {}


def sample_batches(
    structure: Structure, rows: int, conditioning: Conditioning, random: np.random.Generator
) -> Iterator[pl.DataFrame]:
    batch_rows, conditioning = (
        _batch_rows(structure),
        replace(conditioning, is_rounded=rows <= _MAX_ROUNDED_ROWS),
    )
    # Two batches at a time, each with its own generator, so that a seed's rows do not depend on timing.
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[pl.DataFrame]] = deque()
        for start in range(0, rows, batch_rows):
            size = min(batch_rows, rows - start)
            pending.append(pool.submit(_batch, structure, size, conditioning, *random.spawn(1)))
            if len(pending) == 2:  # the next is drawn while this one is written
                yield pending.popleft().result()
        yield from (batch.result() for batch in pending)


def draw(
    structure: Structure, rows: int, random: np.random.Generator, conditioning: Conditioning = _UNCONDITIONED
) -> Codes:
    """Levels [variable, row]. Under conditions, forced rows are kept in proportion to their likelihood."""
    if not conditioning.likelihoods:
        return _forced(structure, rows, conditioning, random)[0]
    kept: list[Codes] = []
    bar = 0.0
    while sum(part.shape[1] for part in kept) < rows:
        levels, likelihoods = _forced(
            structure, min(_POOL_ROWS, _batch_rows(structure)), conditioning, random
        )
        # Only rare, very likely rows are kept twice.
        bar = bar or min(likelihoods.max(), _MAX_TRIES_A_ROW * likelihoods.mean())
        if bar < _MIN_LIKELIHOOD * min(each.max() for each in conditioning.likelihoods.values()):
            raise _none_found(conditioning)
        copies = np.floor(likelihoods / bar + random.random(len(likelihoods))).astype(np.int64)
        kept.append(np.repeat(levels, copies, axis=1))
    pool = np.hstack(kept)
    return pool[:, random.permutation(pool.shape[1])[:rows]]


def decode(
    structure: Structure,
    levels: Codes,
    random: np.random.Generator,
    conditioning: Conditioning = _UNCONDITIONED,
    spreads: Mapping[int, Floats] = _NOTHING,
    fixed: Mapping[str, Floats] = _NOTHING,
) -> tuple[dict[str, Floats], Flags]:
    """Each column's values, and which rows keep every rule and condition. The others must not be released.

    `spreads` places a variable's rows within their levels, and the columns in `fixed` are taken as they are.
    """
    rows, columns = levels.shape[1], structure.columns
    unmet = [((condition, False),) for condition in conditioning.conditions]

    def broken_in(values: Mapping[str, Floats], count: int) -> Flags:
        return structure.constraints.broken(values, columns, count) | in_any(unmet, values, columns, count)

    if not conditioning.is_rounded:
        spreads = {**dict(enumerate(random.random(levels.shape))), **spreads}
    values = _values(structure, levels, random, conditioning, spreads, fixed)
    broken = broken_in(values, rows)
    # Other values of the same levels leave the fitted marginals as they are, which dropping the row would not.
    for tries in range(1, _REDRAWS + 1):
        if not len(again := np.flatnonzero(broken)) or conditioning.conditions:
            break
        fresh = _values(
            structure,
            levels[:, again],
            random,
            conditioning,
            {},
            {name: own[again] for name, own in fixed.items()},
        )
        if tries == _REDRAWS and not fixed and broken.mean() > _MAX_DROPPED:
            settle(fresh, structure.constraints, columns)
        for name, own in fresh.items():
            values[name][again] = own
        broken[again] = broken_in(fresh, len(again))
    ruled_out = np.any([conditional.rules_out(levels) for conditional in structure.conditionals], axis=0)
    if conditioning.conditions or ruled_out.mean() <= _MAX_DROPPED:
        broken |= ruled_out
    return values, ~broken


def _batch_rows(structure: Structure) -> int:
    return min(_BATCH_CELLS // len(structure.columns), _BATCH_ROWS)


def _batch(
    structure: Structure, rows: int, conditioning: Conditioning, random: np.random.Generator
) -> pl.DataFrame:
    parts, drawn, found = list[pl.DataFrame](), 0, 0
    while found < rows:
        if found + 1 < _MIN_KEPT_SHARE * drawn:
            raise _none_found(conditioning)
        size = min(
            int((rows - found) * (1.2 * drawn / (found + 1) if drawn else 1)) + 200 * bool(drawn),
            _batch_rows(structure),
        )
        values, kept = decode(structure, draw(structure, size, random, conditioning), random, conditioning)
        table = as_frame(structure.released, values, size)
        parts.append(table if kept.all() else table.filter(kept))
        drawn, found = drawn + size, found + parts[-1].height
    return pl.concat(parts).head(rows)


def _none_found(conditioning: Conditioning) -> InputError:
    if conditioning.conditions:
        return InputError(
            "The model has no rows, or too few, that meet all of the --where conditions: widen or drop one."
        )
    return InputError(
        "The model has no rows that keep all of the schema's rules: check that the table keeps them."
    )


def _forced(
    structure: Structure, rows: int, conditioning: Conditioning, random: np.random.Generator
) -> tuple[Codes, Floats]:
    """Levels that can meet the conditions, and how likely each row was to meet them unforced."""
    levels, unforced = np.zeros((len(structure.decoders), rows), dtype=np.uint16), np.ones(rows)
    conditionals, likelihoods = list(structure.conditionals), conditioning.likelihoods
    if structure.root_weights is not None:
        conditionals[0] = replace(conditionals[0], base=conditionals[0].base * structure.root_weights)
    last = {conditional.variable: conditional for conditional in conditionals}
    for place, conditional in enumerate(conditionals):
        chances = conditional.chances(levels)
        if conditional.variable in likelihoods and conditional is last[conditional.variable]:
            allowed = (chances + np.float64(1e-200)) * likelihoods[conditional.variable]
            unforced *= allowed.sum(axis=1)
            chances = (allowed / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
        balanced = _balanced(conditional, conditionals[:place], levels) if conditioning.is_rounded else None
        draw_levels(chances, balanced, random, levels[conditional.variable])
    return levels, unforced


def _balanced(conditional: Conditional, before: list[Conditional], levels: Codes) -> list[Contexts | Codes]:
    """Every pair of columns is rounded where that is cheap; on a wide table, only the pairs that the model ties."""
    partners = min(1500 // len(levels), 32) if len(levels) <= _WIDE else 1
    earlier = [other.variable for other in before[:partners]]
    tied = [
        term.parents
        for term in conditional.terms
        if [parent for parent, _ in term.parents] not in [[], *([each] for each in earlier)]
    ]
    return [*(levels[other] for other in earlier), *(context_of(parents, levels) for parents in tied)]


def _values(
    structure: Structure,
    levels: Codes,
    random: np.random.Generator,
    conditioning: Conditioning,
    spreads: Mapping[int, Floats],
    fixed: Mapping[str, Floats],
) -> dict[str, Floats]:
    columns, derivations = structure.columns, structure.constraints.derivations
    decoders = [
        conditioning.decoders.get(variable, decoder) for variable, decoder in enumerate(structure.decoders)
    ]
    variables: dict[str, list[int]] = {}
    for variable, decoder in enumerate(decoders):
        variables.setdefault(decoder.coding.field.name, []).append(variable)
    earlier = {
        name: since for name, own in variables.items() if (since := decoders[own[0]].coding.field.since)
    }

    def sources_of(name: str) -> tuple[str, ...]:
        return (derivations[name].names[1:] if name in derivations else ()) + (
            (earlier[name],) if name in earlier else ()
        )

    # An offset needs a start even where the earlier column is missing.
    values, starts = {name: own.copy() for name, own in fixed.items()}, dict[str, Floats]()
    order = sources_first(list(variables), sources_of)
    for name in order:
        own, start = [decoders[each] for each in variables[name]], starts.get(earlier.get(name, ""))
        parts = [decoders[each].decode(levels[each], random, spreads.get(each)) for each in variables[name]]
        values.setdefault(name, assemble(own, parts, random, start))
        if (
            name in derivations
            and name not in fixed
            and all(source in values for source in derivations[name].names)
        ):
            values[name] = structure.constraints.derived(name, values, columns)
        if name in earlier.values():
            whole = structure.decoders[variables[name][0]]
            filled = assemble(
                [whole], [whole.without_missing(np.full(len(parts[0]), np.nan), random)], random, start
            )
            starts[name] = np.where(np.isnan(values[name]), filled, values[name])
    return values
