"""Impossible rows: those that break a rule which the schema declares or every real row keeps.

Any table keeps some rules by luck. So rules are learned from four fifths of the people, and the share of the
other fifth's rows that break one is what chance explains. Only rules that both parts keep are reported.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from privmic.arrays import Flags, Floats, Integers
from privmic.assess.evaluate.declared import DeclaredRule
from privmic.assess.evaluate.empty_regions import empty_cells, largest_regions
from privmic.assess.evaluate.findings import Finding, reassurance, warning
from privmic.assess.evaluate.levels import ColumnLevels
from privmic.assess.evaluate.regression import dependent_columns
from privmic.assess.evaluate.sampling import TablePair
from privmic.assess.records import Records, distinct_people, split_by_person, tamed
from privmic.assess.results import counted, percent
from privmic.assess.risk.classes import distinct_in_class

_NUMBER_LEVELS = 30
_CATEGORY_LEVELS = 250
_MIN_SURPRISE = 20  # rows that would break a rule if its columns were unrelated
_MIN_SHARE = 0.001
_PAIRS = (100, 1000)
_MAX_ROW_VISITS = 25_000_000
_MAX_LISTED = 20
_MIN_NEWS = 0.1
_MAX_SUMMED_COLUMNS = 200
_MAX_SUMMED_ROWS = 5000
_ROUNDING = 0.01  # of a sum, in its standard deviations


@dataclass(frozen=True)
class BrokenRule:
    """`rows` of the release break it. Only a declared rule can have `real_rows` that break it too."""

    text: str
    rows: int
    share: float
    declared: bool
    real_rows: int


@dataclass(frozen=True)
class ImpossibleRows:
    """Another sample of real people would have a `share` of at most about `chance`."""

    rows: int
    share: float
    chance: float
    beyond_chance: bool
    rules: list[BrokenRule]  # those that most rows break


class RuleSearch:
    def __init__(self, pair: TablePair) -> None:
        self._pair = pair
        self._learn, self._check = split_by_person(pair.real.people)
        self._real_broken, self._broken = (np.zeros(len(table), np.bool_) for table in pair.both)
        self._found: list[tuple[BrokenRule, Integers]] = []
        self._tests = 1
        self._levels = cache(self._find_levels)

    def try_rule(self, text: str, real: Flags, released: Flags, *, declared: bool = False) -> None:
        """The flags mark the rows that break it."""
        self._tests += 1
        if declared or not real[self._learn].any():
            self._real_broken |= real
            if (declared or not real.any()) and released.any():
                self._broken |= released
                self._note(text, np.flatnonzero(released), declared, int(real.sum()))

    def try_column(self, name: str) -> None:
        """It is never missing, or its numbers are a short list of codes."""
        real, released = (table[name] for table in self._pair.both)
        self.try_rule(f"{name} is never missing", np.isnan(real), np.isnan(released))
        column = self._pair.real.variables[name]
        if not column.is_category and 0 < len(column.knots[0]) <= _CATEGORY_LEVELS:
            codes, counts = np.unique(column.present, return_counts=True)
            if counts.min() >= 2 and len(codes) * _MIN_SURPRISE <= counts.sum():
                between = (released > codes[0]) & (released < codes[-1]) & ~np.isin(released, codes)
                text = f"{name} takes only {len(codes):,} values, and none between them"
                self.try_rule(text, np.isin(real, np.setdiff1d(codes, real[self._learn])), between)

    def try_pair(self, first: str, second: str) -> None:
        """Values that never go together, and one number that never exceeds the other."""
        self._try_regions(first, second)
        columns = [self._pair.real.variables[name] for name in (first, second)]
        if any(each.is_category for each in columns) or columns[0].scale.line != columns[1].scale.line:
            return
        text = "{} is never after {}" if columns[0].scale.is_dated else "{} is never more than {}"
        for names in ((first, second), (second, first)):
            low, high = self._pair.real.aligned(*names)
            if (low > high[::-1]).sum() >= _MIN_SURPRISE:
                self.try_rule(
                    text.format(*names), low > high, np.greater(*self._pair.released.aligned(*names))
                )

    def try_sums(self, names: Iterable[str]) -> None:
        """A column that is the sum or difference of others, or a copy of one."""
        for total, parts in _sums(self._pair.real.take(self._learn[:_MAX_SUMMED_ROWS]), names).items():
            real, released = (
                np.abs(tamed(table[total]) - sum(sign * tamed(table[name]) for name, sign in parts.items()))
                for table in self._pair.both
            )
            slack = _ROUNDING * tamed(self._pair.real.variables[total].present).std()
            terms = " ".join(f"{'+' if sign > 0 else '−'} {name}" for name, sign in parts.items())
            self.try_rule(f"{total} = {terms.removeprefix('+ ')}", real > slack, released > slack)

    def result(self) -> ImpossibleRows:
        pair, none = self._pair, np.empty(0, np.int64)
        rules = self._distinct_rules()
        broken, unlucky = np.flatnonzero(self._broken), np.flatnonzero(self._real_broken[self._check])
        share, chance = len(broken) / len(pair.released), len(unlucky) / max(len(self._check), 1)
        beyond_chance = any(
            rule.declared or (rule.share >= _MIN_SHARE and pair.counts_differ(none, rows, self._tests))
            for rule, rows in rules
            if not rule.real_rows
        )
        if len(self._check) and share >= max(1.5 * chance, _MIN_SHARE):
            held_out = pair.resampled(pair.real.take(self._check), pair.released)
            beyond_chance |= held_out.counts_differ(unlucky, broken, 1)
        return ImpossibleRows(len(broken), share, chance, beyond_chance, [rule for rule, _ in rules])

    def _distinct_rules(self) -> list[tuple[BrokenRule, Integers]]:
        """The declared ones first, then those that most rows break, but none that those before it imply."""
        listed: list[tuple[BrokenRule, Integers]] = []
        covered = np.zeros_like(self._broken)
        for rule, rows in sorted(self._found, key=lambda found: (not found[0].declared, -found[0].rows)):
            if len(listed) == _MAX_LISTED:
                break
            if rule.declared or 1 - covered[rows].mean() > _MIN_NEWS * (1 - covered.mean()):
                listed.append((rule, rows))
                covered[rows] = True
        return listed

    def _note(self, text: str, rows: Integers, declared: bool = False, real_rows: int = 0) -> None:
        share = len(rows) / len(self._broken)
        self._found.append((BrokenRule(text, len(rows), share, declared, real_rows), rows))

    def _find_levels(self, name: str) -> tuple[ColumnLevels, list[Integers], Floats]:
        """With the level of each row to learn from, to check on and of the release, and each level's people a row."""
        levels = ColumnLevels.of(self._pair.real.variables[name], _NUMBER_LEVELS, _CATEGORY_LEVELS)
        real, released = (levels.codes(table[name]) for table in self._pair.both)
        people_a_row, people = np.ones(levels.count), self._pair.real.people
        if distinct_people(people) < len(people):
            rows = np.bincount(real, minlength=levels.count)
            people_a_row = distinct_in_class(real, people, levels.count) / np.maximum(rows, 1)
        return levels, [real[self._learn], real[self._check], released], people_a_row

    def _try_regions(self, first: str, second: str) -> None:
        (down, rows, our_people), (across, columns, their_people) = self._levels(first), self._levels(second)
        shape, ordered = (
            (down.count, across.count),
            (not down.column.is_category, not across.column.is_category),
        )

        def cells(part: int) -> Integers:
            return rows[part] * across.count + columns[part]

        counts = np.bincount(cells(0), minlength=shape[0] * shape[1]).reshape(shape)
        never = empty_cells(counts, np.maximum.outer(our_people, their_people), ordered).ravel()
        self._tests += never.size
        if not never.any():
            return
        checked, released = cells(1), cells(2)
        self._real_broken[self._check] |= never[checked]
        never[checked] = False
        broken = np.flatnonzero(never[released])
        self._broken[broken] = True
        hits = np.bincount(released[broken], minlength=never.size).reshape(shape)
        for ours, theirs in largest_regions(never.reshape(shape), hits, ordered):
            inside = np.isin(rows[2][broken], ours) & np.isin(columns[2][broken], theirs)
            text = f"where {first} is {down.label(ours)}, {second} is never {across.label(theirs)}"
            self._note(text, broken[inside])


def find_impossible_rows(
    pair: TablePair, strengths: Floats, declared: Iterable[DeclaredRule]
) -> ImpossibleRows:
    """A rule makes its columns related, so a wide table is searched in the pairs with the greatest `strengths`."""
    search, names = RuleSearch(pair), list(pair.real.variables)
    for rule in declared:
        search.try_rule(*rule, declared=True)
    for name in names:
        search.try_column(name)
    firsts, seconds = np.triu_indices(len(names), 1)
    most = int(np.clip(_MAX_ROW_VISITS // (len(pair.real) + len(pair.released)), *_PAIRS))
    for at in np.argsort(-strengths[firsts, seconds], kind="stable")[:most]:
        search.try_pair(names[firsts[at]], names[seconds[at]])
    search.try_sums(
        names[at] for at in np.argsort(-strengths.max(axis=0), kind="stable")[:_MAX_SUMMED_COLUMNS]
    )
    return search.result()


def _sums(real: Records, names: Iterable[str]) -> dict[str, dict[str, int]]:
    """For each total, the sign of each of its parts."""
    columns = [real.variables[name] for name in names]
    usable = [each for each in columns if not each.is_category and len(each.present) > 0.9 * len(real)]
    usable.sort(key=lambda each: np.abs(tamed(each.present)).mean())  # parts come before their total
    lines = tamed(np.array([each.values for each in usable]).reshape(len(usable), len(real)))
    lines = lines[:, ~np.isnan(lines).any(axis=0)]
    if len(usable) < 2 or lines.shape[1] < max(_MIN_SURPRISE, 2 * len(usable)):
        return {}
    sums = {}
    for total, slopes in dependent_columns(np.cov(lines), _ROUNDING**2).items():
        signs = np.rint(slopes)
        if np.abs(signs).max() == 1:
            sums[usable[total].name] = {usable[at].name: int(signs[at]) for at in np.flatnonzero(signs)[::-1]}
    return sums


def judge_rules(found: ImpossibleRows, where: str = "") -> Finding:
    if not found.rows:
        return reassurance(f"No released row breaks a rule that real rows keep{where}.")
    share = f"{percent(found.share)} of released rows"
    if not found.beyond_chance:
        return reassurance(f"{share} break a rule that real rows keep{where}, as another sample's might.")
    rule = found.rules[0]
    source = "the schema declares" if rule.declared else "every real row keeps"
    example = f"A rule that {source} is broken in {counted(rule.rows, 'row')}: {rule.text}."
    return warning(f"{share} are impossible{where}. {example}", harm=min(0.3 + 2 * found.share, 0.9))
