"""Finding sums, products, and columns that closely follow another. The histograms say which are worth testing."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, permutations

import numpy as np

from privmic.arrays import Floats
from privmic.curator.curator import Curator
from privmic.curator.transformations import Subsample
from privmic.domain.variables import Variable
from privmic.schema.rules import POWERS, Columns, Formula, Order, Values
from privmic.synthesis.model.decoding import Decoder, as_numbers
from privmic.synthesis.rules.constraints import sources_first
from privmic.synthesis.rules.testing import NOISE_BAR, count_regions, share_for

_SIMULATED_ROWS = 1000
_SCREENED_ROWS = 30_000
_SCREENING_BAR = 4.5  # standard deviations; the last count decides
_MAX_CANDIDATES = 300
_WINDOW = 16  # a formula's terms are looked for among so many of the nearest columns
_MAX_TERMS = 24
_SLACK = 0.3  # between the two sides' means, in standard deviations
_FACTORS = (1.0, 100.0, 0.01, 1000.0, 0.001, 10_000.0)
# How far a column may lag another on average, in standard deviations, to be drawn as an offset from it.
_CLOSE_NUMBERS, _CLOSE_DATES = 0.35, 1.0
_TESTED_LAG = 1.0  # past it, the model's rows seldom break the order, and suggest it themselves
_MIN_TICKS = 16  # in a standard deviation; coarser columns are kept in order level by level


def simulated(variables: Iterable[Variable], random: np.random.Generator) -> dict[str, Floats]:
    """Numbers as the histograms have them, with the columns independent."""
    values = {}
    for each in variables:
        places = (np.arange(_SIMULATED_ROWS) + 0.5) / _SIMULATED_ROWS
        levels = random.permutation(np.searchsorted(np.cumsum(each.counts) / each.counts.sum(), places))
        values[each.name] = as_numbers(Decoder.of(each).decode(levels, random), each.histogram.column)
    return {name: own for name, own in values.items() if len(np.unique(own[~np.isnan(own)])) > 1}


def find_relations(
    curator: Curator, values: Values, columns: Columns, rows: float, taken: set[str]
) -> list[Order | Formula]:
    """Those that hold up to the noise, though independent columns would often break them.

    No formula works out a column that is `taken`.
    """
    ranked = sorted([*_sums(values, columns), *_products(values, columns)], key=lambda each: each[0])
    formulas = [each for _, each in ranked if each.column not in taken][:_MAX_CANDIDATES]
    names = list(values)
    dated = [name for name in names if not (scale := columns[name].scale) or not scale.is_amount][
        : 2 * _WINDOW
    ]
    pairs = dict.fromkeys(
        [*permutations(dated, 2), *((name, other) for name in names for other in _nearest(name, names))]
    )
    orders = [
        Order(column=later, earlier=earlier)
        for later, earlier in pairs
        if is_close(later, earlier, values, columns, _TESTED_LAG)
    ]
    candidates: list[Order | Formula] = [*formulas, *orders[:_MAX_CANDIDATES]]
    breaches = {each: rows * each.broken(values, columns).mean() for each in candidates}
    rate = min(_SCREENED_ROWS / rows, 1.0)
    # The false ones share each row among them, so the first count only has to tell none from many.
    for is_last in (False, True, True):
        spread = 1 if is_last else len(breaches) ** (1 if curator.budget.pure else 0.5) / rate
        share = share_for(
            curator, rows / (400 if is_last else 40 * max(spread, 1)), 0.02 if is_last else 0.01
        )
        tested = [each for each in breaches if breaches[each] > 8 * curator.std(share)]
        if not tested:
            return []
        asked = curator if is_last or rate == 1 else curator.transformed(Subsample(rate))
        answer = count_regions(asked, tested, [], columns, share)
        breaches = {
            each: breaches[each]
            for each, count in zip(tested, answer.counts, strict=True)
            if count < (NOISE_BAR if is_last else _SCREENING_BAR) * answer.std
        }
        # Among many, a false one's rows count for little, so the survivors may need a count of their own.
        bar = 8 * answer.std * len(tested) ** (1 if curator.budget.pure else 0.5)
        if is_last and (len(breaches) == len(tested) or all(each > bar for each in breaches.values())):
            break
    return _independent([each for each in breaches if breaches[each] > bar], columns)


def is_close(
    later: str, earlier: str, values: Values, columns: Columns, lag_of_numbers: float = _CLOSE_NUMBERS
) -> bool:
    """Whether one column lags another by little. By default, its offset would vary less than it does itself."""
    column = columns[later]
    if (
        later not in values
        or earlier not in values
        or not column.scale
        or not column.is_comparable(columns[earlier])
    ):
        return False
    own, other = (
        each[~np.isnan(each)] for each in (values[later], column.placed(values[earlier], columns[earlier]))
    )
    spread, lag = own.std(), own.mean() - other.mean()
    limit = lag_of_numbers if column.scale.is_amount else _CLOSE_DATES
    return bool(
        -0.5 * _SLACK * spread < lag < limit * spread < 1.5 * limit * other.std()
        and spread > _MIN_TICKS * column.lattice.step
    )


def _nearest(name: str, names: list[str]) -> list[str]:
    """The wider the table, the fewer, so that the search grows no faster than its width."""
    window = int(np.clip(_WINDOW * 50 // len(names), 2, _WINDOW))
    first = min(max(names.index(name) - window // 2, 0), max(len(names) - window - 1, 0))
    return [other for other in names[first : first + window + 1] if other != name]


def _sums(values: Values, columns: Columns) -> Iterator[tuple[float, Formula]]:
    """Each with how badly it fits, and how far apart its columns stand."""
    mean, spread = (
        {name: float(figure(own)) for name, own in values.items()} for figure in (np.nanmean, np.nanstd)
    )
    places = {name: place for place, name in enumerate(values)}
    for name, place in places.items():
        for terms in _term_lists(name, list(values)):
            misfit = abs(mean[name] - sum(map(mean.__getitem__, terms))) / spread[name]
            if misfit < _SLACK:
                spreads = [spread[term] for term in terms]
                if 0.3 * max(spreads) < spread[name] < 1.4 * sum(spreads) and _can_add(name, terms, columns):
                    distance = sum(abs(places[term] - place) for term in terms) / len(terms)
                    yield (
                        misfit + 0.01 * distance + 0.02 * min(len(terms), 3),
                        Formula(column=name, terms=terms),
                    )


def _term_lists(name: str, names: list[str]) -> Iterator[tuple[str, ...]]:
    """Up to three near columns, and longer runs of adjacent ones. In a wide table a run must touch its total."""
    near, place = _nearest(name, names), names.index(name)
    yield from (terms for size in (1, 2, 3) for terms in combinations(near, size))
    if len(near) == len(names) - 1:
        yield from (
            tuple(near[first:last]) for first, last in combinations(range(len(names)), 2) if last > first + 3
        )
        return
    yield from (tuple(names[place - size : place]) for size in range(4, min(_MAX_TERMS, place) + 1))
    yield from (
        tuple(names[place + 1 : last]) for last in range(place + 5, min(place + _MAX_TERMS, len(names)) + 1)
    )


def _can_add(name: str, terms: tuple[str, ...], columns: Columns) -> bool:
    """Amounts of one kind, or a date and days, or an instant and durations."""
    column, scale = columns[name], columns[name].scale
    if scale and scale.is_amount:
        return all(columns[term].type == column.type or column.is_comparable(columns[term]) for term in terms)
    others = [columns[term].type for term in terms if columns[term].type != column.type]
    return len(others) == len(terms) - 1 and set(others) <= {
        "integer" if column.type == "date" else "duration"
    }


def _products(values: Values, columns: Columns) -> Iterator[tuple[float, Formula]]:
    logs = {
        name: np.log(own[own > 0])
        for name, own in values.items()
        if columns[name].type in ("integer", "float")
    }
    logs = {name: own for name, own in logs.items() if len(own) > _SIMULATED_ROWS / 10 and own.std() > 0.01}
    mean, spread = ({name: float(figure(own)) for name, own in logs.items()} for figure in (np.mean, np.std))
    names = list(logs)
    for place, name in enumerate(names):
        for first, second in permutations(_nearest(name, names), 2):
            for power in POWERS[first > second :]:
                ends = (
                    abs(spread[first] - abs(power) * spread[second]),
                    spread[first] + abs(power) * spread[second],
                )
                left = mean[name] - mean[first] - power * mean[second]
                factor = 10.0 ** round(left / math.log(10))
                misfit = abs(left - math.log(factor)) / spread[name]
                if misfit < _SLACK and factor in _FACTORS and 0.7 * ends[0] < spread[name] < 1.3 * ends[1]:
                    distance = (abs(names.index(first) - place) + abs(names.index(second) - place)) / 2
                    yield (
                        misfit + 0.01 * distance + 0.05,
                        Formula(column=name, terms=(first, second), powers=(1, power), factor=factor),
                    )


def _independent(found: list[Order | Formula], columns: Columns) -> list[Order | Formula]:
    """One formula for a column and no circles. Of two forms of one, that which works out the finer, later column."""
    places = {name: place for place, name in enumerate(columns)}
    formulas: dict[str, Formula] = {}

    def preference(each: Formula) -> tuple[float, ...]:
        return len(each.terms), columns[each.column].type == "integer", -places[each.column]

    for each in sorted((each for each in found if isinstance(each, Formula)), key=preference):
        sources = sources_first(
            list(each.terms), lambda name: formulas[name].terms if name in formulas else ()
        )
        if each.column not in formulas and each.column not in sources:
            formulas[each.column] = each
    orders = [
        each
        for each in found
        if isinstance(each, Order)
        and not any(set(each.names) <= set(formula.names) for formula in formulas.values())
    ]
    # An instant within a date is in order with it both ways, and is best drawn as an offset from it.
    rank = {name: (column.type != "date", places[name]) for name, column in columns.items()}
    orders = [
        each
        for each in orders
        if rank[each.column] > rank[each.earlier]
        or Order(column=each.earlier, earlier=each.column) not in orders
    ]
    return [*formulas.values(), *orders]
