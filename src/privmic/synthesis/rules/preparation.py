"""The first step of every model: histograms, what holds between columns, and variables that can keep it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from privmic.arrays import Integers
from privmic.domain.histograms import NoisyHistogram, measure_columns
from privmic.domain.stage import histograms_of
from privmic.domain.variables import Variable, subdivided, useful_levels
from privmic.schema.column import Column
from privmic.schema.rules import Order, Values, declared_relations
from privmic.synthesis.marginals.recounts import recounted
from privmic.synthesis.methods.job import Job
from privmic.synthesis.rules.codes import codes_meeting, cut_at
from privmic.synthesis.rules.constraints import Constraints, sources_first
from privmic.synthesis.rules.dependencies import find_mappings, mapping_share
from privmic.synthesis.rules.formulas import find_relations, is_close, simulated
from privmic.synthesis.rules.lookups import Dependency, fine_axis, measure_mappings
from privmic.synthesis.rules.missingness import find_causes
from privmic.synthesis.rules.model_domain import ModelDomain

Levels = Callable[[NoisyHistogram], Integers]

_TRACE = 1e-4  # rows


def prepare(job: Job, levels: Levels | None = None, discover: bool = False) -> ModelDomain:
    columns = columns_to_measure(job.survey.columns)
    survey = replace(job.survey, findings=replace(job.survey.findings, columns=columns))
    histograms, rows = histograms_of(job.curator, survey, job.unsure, cycles=True)
    if discover:
        histograms = recounted(job.curator, histograms, rows)
    return domain_of(job, columns, histograms, rows, levels, discover)


def columns_to_measure(described: dict[str, Column]) -> dict[str, Column]:
    """A date is taken to follow closely on the one that it is never before. For numbers, histograms will tell."""
    tied = _tied(described)
    return {
        name: column
        if column.scale and column.scale.is_dated and name not in tied and column.not_before in described
        else column.without_offset()
        for name, column in described.items()
    }


def domain_of(
    job: Job,
    columns: dict[str, Column],
    histograms: dict[str, NoisyHistogram],
    rows: float,
    levels: Levels | None = None,
    discover: bool = False,
) -> ModelDomain:
    """By default, variables get as many levels as three marginals a column could fill."""
    curator, described = job.curator, job.survey.columns
    derived = {name for name, column in described.items() if column.sum_of or column.determined_by}
    std = curator.std(curator.left / (3 * len(histograms)))

    def variable(position: int, name: str, histogram: NoisyHistogram) -> Variable:
        own = subdivided(histogram) if discover else histogram
        return _cut_at_rules(
            job, Variable(position, name, own, levels(own) if levels else useful_levels(own, std))
        )

    variables = [variable(position, *each) for position, each in enumerate(histograms.items())]
    domain = ModelDomain(job, rows, columns, variables, declared_relations(described))
    on_lines = [each for each in variables if each.is_plain and each.histogram.column.scale]
    numbers = simulated([each for each in on_lines if each.name != job.hidden], job.random)
    if discover and len(numbers) > 1:
        known = [set(each.names) for each in domain.relations]
        found = [
            each
            for each in find_relations(curator, numbers, columns, rows, derived)
            if not any(set(each.names) <= names for names in known)
        ]
        domain.relations += found
        domain.found += found
    for name, histogram in _measure_offsets(domain, numbers, _tied(described)).items():
        position = list(histograms).index(name)
        variables[position] = variable(position, name, histogram)
    _map_columns(domain, discover)
    if discover:
        cut, blocks = find_causes(curator, domain.searchable, rows)
        for each in cut:
            variables[each.position] = each
        for block in blocks:
            domain.enforce(block)
    return domain


def constraints_on(
    job: Job, rows: float, variables: dict[str, Variable], columns: dict[str, Column]
) -> Constraints:
    """What the schema declares of some columns that were measured as they are, for a method with no model."""
    described = {name: columns[name] for name in variables}
    own = [
        Variable(place, name, each.histogram, each.level_of_code[:-1])
        for place, (name, each) in enumerate(variables.items())
    ]
    domain = ModelDomain(
        replace(job, rules=job.rules.within(list(columns))),
        rows,
        described,
        own,
        declared_relations(described),
    )
    _map_columns(domain, discover=False)
    return domain.constraints()


def _tied(columns: dict[str, Column]) -> set[str]:
    """The columns that are worked out, and the keys of those that are determined. None of them is an offset."""
    return {
        each
        for name, column in columns.items()
        if column.sum_of or column.determined_by
        for each in (name, *(column.determined_by or ()))
    }


def _cut_at_rules(job: Job, variable: Variable) -> Variable:
    """A variable on each of whose levels every declared condition is either true or false."""
    name, histogram = variable.name, variable.histogram
    if not variable.is_plain or not (conditions := job.rules.conditions_on(name)):
        return variable
    coding, counts, old = cut_at(conditions, histogram.column, histogram.coding, histogram.counts)
    truths = np.array([codes_meeting(each, histogram.column, coding) for each in conditions])
    classes = np.unique(truths, axis=1, return_inverse=True)[1].ravel()
    # A value that a rule demands must be possible, even if the noise has hidden it.
    counts[:-1] += _TRACE * (np.bincount(classes[:-1], counts[:-1]) == 0)[classes[:-1]]
    counts[-1] += _TRACE * histogram.column.nullable
    finer = replace(histogram, coding=coding, counts=counts)
    return Variable(variable.position, name, finer, variable.level_of_code[old[:-1]]).split(classes)


def _measure_offsets(domain: ModelDomain, numbers: Values, barred: set[str]) -> dict[str, NoisyHistogram]:
    """New histograms of the columns that follow closely on another, as offsets from the last such one."""
    columns, job, barred = domain.columns, domain.job, barred | set(domain.formulas)
    orders = [
        each
        for each in domain.relations
        if isinstance(each, Order)
        and each.column not in barred
        and is_close(each.column, each.earlier, numbers, columns)
    ]
    depths = {each.earlier: sum(other.column == each.earlier for other in orders) for each in orders}

    def sources_of(name: str) -> tuple[str, ...]:
        return (
            domain.formulas[name].terms
            if name in domain.formulas
            else tuple(filter(None, [columns[name].not_before]))
        )

    offsets: list[str] = []
    for each in sorted(orders, key=lambda each: -depths[each.earlier]):
        if each.column not in offsets and each.column not in sources_first([each.earlier], sources_of):
            columns[each.column] = columns[each.column].model_copy(update={"not_before": each.earlier})
            offsets.append(each.column)
    if not offsets:
        return {}
    share = job.curator.left * min(0.4 * len(offsets) / len(columns), 0.12)
    histograms, _ = measure_columns(
        job.curator, columns, domain.rows, share, job.unsure, only=offsets, delta_part=0
    )
    return {
        name: replace(each, counts=each.counts * domain.rows / each.counts.sum())
        for name, each in histograms.items()
    }


def _map_columns(domain: ModelDomain, discover: bool) -> None:
    curator, variables = domain.job.curator, domain.variables
    named = {each.name: each for each in variables}
    groups = [
        (*column.determined_by, name) for name, column in domain.columns.items() if column.determined_by
    ]
    declared = [
        Dependency.of([named[name] for name in group], fine_axis)
        for group in groups
        if set(group) <= set(named)
    ]
    if declared:
        domain.mappings += measure_mappings(curator, declared, mapping_share(curator, declared))
    if discover:
        mapped = {group[-1] for group in groups}
        taken = {
            *mapped,
            *(name for each in domain.relations for name in each.names),
            *(name for group in groups for name in group),
        }
        found = find_mappings(
            curator, [each for name, each in domain.plain.items() if name not in mapped], taken, domain.rows
        )
        domain.mappings += found
        domain.found += [each.lookup() for each in found]
    # A key's levels are split by those of what it determines, so a chain of them is settled from its far end.
    for mapping in [each for each in domain.mappings if each.is_nested] * 2:
        key, own = (variables[each.position] for each in mapping.dependency.variables)
        variables[key.position] = key.split(mapping.levels(own))
