"""A fitted model as plain data. Everything in it is a private result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from privmic.arrays import Floats
from privmic.domain.variables import Variable
from privmic.schema.column import Column
from privmic.synthesis.histories.linkage import Linkage
from privmic.synthesis.marginals.measurements import Measurement
from privmic.synthesis.model.conditionals import Conditional
from privmic.synthesis.model.decoding import Decoder
from privmic.synthesis.replicates.trends import Trends
from privmic.synthesis.rules.constraints import Constraints


@dataclass(frozen=True)
class Evidence:
    """The noisy counts that the conditionals were fitted to. Each variable holds its own histogram."""

    variables: Sequence[Variable]
    measurements: Sequence[Measurement]
    rows: float
    is_chain: bool = False  # each conditional was read straight off one marginal
    trends: Trends | None = None


@dataclass(frozen=True)
class Structure:
    columns: dict[str, Column]  # in the output's order; a `text` column has no variable
    decoders: tuple[Decoder, ...]  # one a variable
    conditionals: tuple[
        Conditional, ...
    ]  # in the order of drawing; a variable may be drawn again, given itself
    constraints: Constraints = field(default_factory=Constraints)
    evidence: Evidence | None = None  # a file of format 1 has none
    hidden: tuple[str, ...] = ()  # columns that are drawn but not released
    root_weights: Floats | None = None  # by which sampling multiplies the first variable's odds
    linkage: Linkage | None = None

    @property
    def released(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if name not in self.hidden}

    def variables_of(self, name: str) -> list[int]:
        return [place for place, decoder in enumerate(self.decoders) if decoder.coding.field.name == name]
