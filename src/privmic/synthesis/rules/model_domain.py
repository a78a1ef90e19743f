"""A model's variables, with all that is known to hold between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from privmic.domain.variables import Variable
from privmic.schema.column import Column
from privmic.schema.rules import Formula, Order, Rule
from privmic.synthesis.marginals.measurements import Measurement
from privmic.synthesis.methods.job import Job
from privmic.synthesis.model.conditionals import Conditional
from privmic.synthesis.model.decoding import Decoder
from privmic.synthesis.model.structure import Evidence, Structure
from privmic.synthesis.replicates.trends import Trends
from privmic.synthesis.rules.blocks import Block
from privmic.synthesis.rules.constraints import Constraints, Lookup, sources_first
from privmic.synthesis.rules.lookups import KeyMapping
from privmic.synthesis.rules.masks import Mask, merged, order_mask, region_masks
from privmic.synthesis.rules.wording import rule_against

_ONE_TO_ONE = 0.75  # a column with this share of its key's levels has nothing of its own to measure


@dataclass
class ModelDomain:
    """`found` lists what was not declared."""

    job: Job
    rows: float
    columns: dict[str, Column]  # only an offset has `not_before`
    variables: list[Variable]
    relations: list[Order | Formula]
    mappings: list[KeyMapping] = field(default_factory=list)
    empty_blocks: list[Block] = field(default_factory=list)
    found: list[Order | Formula | Lookup | Rule] = field(default_factory=list)

    @property
    def formulas(self) -> dict[str, Formula]:
        return {each.column: each for each in self.relations if isinstance(each, Formula)}

    @property
    def own(self) -> dict[str, Variable]:
        """The first variable of each column that is released as it was drawn, and so can be masked."""
        loose = {each.dependency.variables[-1].name for each in self.mappings if not each.is_nested}
        unseen = {*self.formulas, *loose, self.job.hidden}
        return {
            each.name: each
            for each in self.variables
            if each.name in self.columns and each.name not in unseen
        }

    @property
    def plain(self) -> dict[str, Variable]:
        return {name: each for name, each in self.own.items() if each.is_plain}

    @property
    def followers(self) -> dict[int, list[int]]:
        """The variables that are worked out rather than measured, with those that they follow."""
        places = {each.name: each.position for each in self.variables}
        followers = {
            places[name]: [places[term] for term in each.terms] for name, each in self.formulas.items()
        }
        for mapping in self.mappings:
            *keys, own = (self.variables[each.position] for each in mapping.dependency.variables)
            is_small = not mapping.is_nested or own.size >= _ONE_TO_ONE * keys[0].size
            if is_small and not any(own.position in followers.get(key.position, ()) for key in keys):
                followers[own.position] = [key.position for key in keys]
        return followers

    @property
    def live(self) -> list[int]:
        followers = self.followers
        return [each.position for each in self.variables if each.size > 1 and each.position not in followers]

    @property
    def searchable(self) -> list[Variable]:
        """Those that a rule may be found on. One whose missing values are filled in at random could not keep it."""
        live = set(self.live)
        return [
            each
            for each in self.plain.values()
            if each.position in live and (each.histogram.column.nullable or not each.has_missing)
        ]

    def enforce(self, region: Block | Order) -> None:
        """Unless it would close a circle of orders, or leave some level without a partner."""
        if isinstance(region, Order):
            orders = [each for each in self.relations if isinstance(each, Order)]
            known = [each.names for each in orders if each.strict >= region.strict]
            if region.names not in known and region.column not in sources_first(
                [region.earlier], lambda name: [each.earlier for each in orders if each.column == name]
            ):
                self.relations.append(region)
                self.found.append(region)
            return
        (mask,) = merged(
            each.on(self.variables).mask()
            for each in (*self.empty_blocks, region)
            if set(each.pair) == set(region.pair)
        )
        if mask.allowed.any(axis=0).all() and mask.allowed.any(axis=1).all():
            self.empty_blocks.append(region)
            if (rule := rule_against(region)) not in self.found:
                self.found.append(rule)

    def measured_for(self, names: Iterable[str | None]) -> list[int]:
        """The live variables that stand for these columns."""
        places = {each.name: each.position for each in self.variables}
        followers, live = self.followers, set(self.live)
        sources = sources_first(
            [places[name] for name in names if name in places], lambda each: followers.get(each, ())
        )
        return [each for each in sources if each in live]

    def masks(self) -> list[Mask]:
        plain = self.plain
        orders = [
            each for each in self.relations if isinstance(each, Order) and set(each.names) <= set(plain)
        ]
        return [
            *region_masks(self.job.rules.regions, self.own),
            *(order_mask(each, plain) for each in orders),
            *(mask for each in self.mappings for mask in each.masks(self.variables)),
            *(each.on(self.variables).mask() for each in self.empty_blocks),
        ]

    def arranged(self, order: list[int]) -> list[int]:
        """A broad class comes just before the code that determines it, and what is worked out comes last."""
        followers, classes = self.followers, dict[int, list[int]]()
        for key, *_, own in (each.dependency.variables for each in self.mappings):
            if own.position not in followers:
                classes.setdefault(key.position, []).append(own.position)
        measured = sources_first(
            [each for each in order if each not in followers], lambda each: classes.get(each, ())
        )
        last = sources_first(
            [each for each in order if each in followers], lambda each: followers.get(each, ())
        )
        return [each for each in dict.fromkeys(measured + last) if each in order]

    def constraints(self) -> Constraints:
        return Constraints(
            declared=self.job.rules,
            orders=tuple(each for each in self.relations if isinstance(each, Order)),
            formulas=tuple(self._with_missing(each) for each in self.formulas.values()),
            lookups=tuple(each.lookup() for each in self.mappings),
        )

    def structure(
        self,
        conditionals: Sequence[Conditional],
        measurements: Sequence[Measurement],
        is_chain: bool = False,
        trends: Trends | None = None,
    ) -> Structure:
        evidence = Evidence(
            self.variables, tuple(measurements), self.rows, is_chain, trends and trends.on(self.variables)
        )
        columns = {
            name: self.columns.get(name, column.without_offset())
            for name, column in self.job.survey.findings.columns.items()
        }
        return Structure(
            columns, tuple(map(Decoder.of, self.variables)), tuple(conditionals), self.constraints(), evidence
        )

    def words(self) -> list[str]:
        """Each rule that was found."""
        return [str(each) if isinstance(each, Rule) else each.words(self.columns) for each in self.found]

    def _with_missing(self, formula: Formula) -> Formula:
        own, *terms = (
            next(each for each in self.variables if each.name == name).has_missing for name in formula.names
        )
        own &= self.columns[formula.column].nullable
        return formula.model_copy(
            update={"missing": "never" if not own else "terms" if any(terms) else "own"}
        )
