"""The model file: one JSON document of data, checked in full before anything indexes by it."""

import base64
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from privmic.curator.backends.counting import Side
from privmic.curator.queries.regression_trends import Products
from privmic.domain.histograms import NoisyHistogram
from privmic.domain.variables import Variable
from privmic.errors import InputError
from privmic.schema.column import Column
from privmic.schema.documents import load_json
from privmic.schema.rules import Order, declared_relations
from privmic.synthesis.histories.linkage import Linkage
from privmic.synthesis.marginals.measurements import Measurement, sides_of
from privmic.synthesis.model.conditionals import Conditional, Potential
from privmic.synthesis.model.decoding import MAX_LEVELS, Decoder, StoredDecoder
from privmic.synthesis.model.particles import MIN_ODDS
from privmic.synthesis.model.structure import Evidence, Structure
from privmic.synthesis.replicates.trends import Trends
from privmic.synthesis.rules.constraints import Constraints

MAX_MODEL_BYTES = 500_000_000
MAX_ROWS = 10**10

_Item = TypeVar("_Item")
_List = Annotated[list[_Item], Field(fail_fast=True)]  # millions of faults would fill the memory
_Position = Annotated[int, Field(ge=0)]
_Weight = Annotated[float, Field(ge=0, le=1e18)]
_Packed = str  # base64 of little-endian 32-bit floats


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Side(_Part):
    variable: _Position
    groups: Annotated[_List[Annotated[int, Field(ge=0, lt=MAX_LEVELS)]], Field(min_length=1)]


class _Potential(_Part):
    parents: Annotated[_List[_Side], Field(max_length=60)]
    odds: _Packed  # [context, level]


class _Conditional(_Part):
    variable: _Position
    base: _List[_Weight]
    terms: _List[_Potential]


class _Measurement(_Part):
    sides: Annotated[_List[_Side], Field(min_length=1, max_length=60)]
    counts: _Packed  # NaN in a cell that was not measured
    std: _Weight
    contrasts: _List[_Packed] = []  # [group, contrast] for each side


class _HistogramNoise(_Part):
    name: str
    std: _Weight
    cells: Annotated[int, Field(ge=0, le=10**9)]


class _Trends(_Part):
    scores: _List[_Packed]  # [level, score] for each variable
    limit: int
    sums: _Packed
    std: Annotated[float, Field(ge=1e-6, le=1e18)]


class _Evidence(_Part):
    rows: _Weight
    is_chain: bool
    histograms: _List[_HistogramNoise]
    measurements: _List[_Measurement]
    trends: _Trends | None = None


class ModelFile(_Part):
    """Format 1 ends at `conditionals`."""

    format: Literal[1, 2]
    kind: Literal["privmic model"]
    rows: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    receipt: dict[str, Any]
    columns: dict[str, Column]
    variables: Annotated[_List[StoredDecoder], Field(min_length=1)]
    conditionals: _List[_Conditional]
    constraints: Constraints | None = None
    evidence: _Evidence | None = None
    hidden: _List[str] = []
    root_weights: _List[_Weight] | None = None
    linkage: Linkage | None = None
    _structure: Structure = PrivateAttr()

    @model_validator(mode="after")
    def _build(self) -> Self:
        columns = self.columns
        named = [name for name, column in columns.items() if column.type != "text"]
        _require(
            {each.name for each in self.variables} == set(named),
            "its variables are not its columns",
        )
        orders = tuple(
            each
            for each in declared_relations({name: columns[name] for name in named})
            if isinstance(each, Order)
        )
        _require(
            len(orders) == sum(bool(each.not_before) for each in columns.values()),
            "not_before names no column",
        )
        constraints = self.constraints or Constraints(orders=orders)
        try:
            Constraints(orders=orders).check(columns)
            constraints.check(columns)
        except InputError as error:
            raise ValueError(str(error)) from None
        decoders = tuple(variable.decoder(columns) for variable in self.variables)
        drawn = {conditional.variable for conditional in self.conditionals}
        _require(drawn == set(range(len(decoders))), "a variable is not drawn")
        sizes: dict[int, int] = {}
        conditionals = tuple(
            _conditional(stored, decoders[stored.variable], sizes) for stored in self.conditionals
        )
        weights = None if self.root_weights is None else np.array(self.root_weights)
        root = conditionals[0].base
        _require(weights is None or (len(weights) == len(root) and weights @ root), "its weights do not fit")
        _require(set(self.hidden) < set(columns), "its hidden columns are not some of its columns")
        evidence = _evidence(self.evidence, decoders, sizes) if self.evidence else None
        if self.linkage:
            self.linkage.require_fit(columns, decoders)
        self._structure = Structure(
            columns, decoders, conditionals, constraints, evidence, tuple(self.hidden), weights, self.linkage
        )
        return self

    @property
    def structure(self) -> Structure:
        return self._structure


def read_model(path: str | Path) -> ModelFile:
    return load_json(path, ModelFile, "model", MAX_MODEL_BYTES)


def model_text(structure: Structure, rows: int, receipt: dict[str, Any]) -> str:
    conditionals = [
        _Conditional(
            variable=each.variable,
            base=each.base.tolist(),
            terms=[
                _Potential(parents=_stored_sides(term.parents), odds=_packed(term.odds))
                for term in each.terms
            ],
        )
        for each in structure.conditionals
    ]
    stored = ModelFile(
        format=2,
        kind="privmic model",
        rows=rows,
        receipt=receipt,
        columns=structure.columns,
        variables=list(map(StoredDecoder.of, structure.decoders)),
        conditionals=conditionals,
        constraints=structure.constraints,
        evidence=_stored_evidence(structure.evidence) if structure.evidence else None,
        hidden=list(structure.hidden),
        linkage=structure.linkage,
        root_weights=None if structure.root_weights is None else structure.root_weights.tolist(),
    )
    return stored.model_dump_json(exclude_defaults=True, by_alias=True)


def _stored_evidence(evidence: Evidence) -> _Evidence:
    return _Evidence(
        rows=evidence.rows,
        is_chain=evidence.is_chain,
        histograms=[
            _HistogramNoise(name=each.name, std=each.histogram.std, cells=each.histogram.cells)
            for each in evidence.variables
        ],
        measurements=[
            _Measurement(
                sides=_stored_sides(sides_of(each.views)),
                counts=_packed(each.counts),
                std=each.std,
                contrasts=list(map(_packed, each.contrasts)),
            )
            for each in evidence.measurements
        ],
        trends=_stored_trends(evidence.trends) if evidence.trends else None,
    )


def _stored_trends(trends: Trends) -> _Trends:
    scores = list(map(_packed, trends.products.scores))
    return _Trends(scores=scores, limit=trends.products.limit, sums=_packed(trends.sums), std=trends.std)


def _stored_sides(sides: tuple[Side, ...]) -> list[_Side]:
    return [_Side(variable=variable, groups=groups.tolist()) for variable, groups in sides]


def _packed(numbers: np.ndarray) -> str:
    return base64.b64encode(numbers.astype("<f4").tobytes()).decode()


def _unpacked(text: str, *shape: int) -> np.ndarray:
    """One length may be -1, for as many as there are."""
    numbers = np.frombuffer(base64.b64decode(text, validate=True), dtype="<f4").astype(np.float32)
    size = prod(shape)
    _require(len(numbers) == size if size >= 0 else len(numbers) % size == 0, "a table has the wrong size")
    return numbers.reshape(shape)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _sides(stored: list[_Side], sizes: dict[int, int]) -> tuple[Side, ...]:
    _require(
        all(sizes.get(side.variable) == len(side.groups) for side in stored),
        "a table's side is not an earlier variable",
    )
    return tuple((side.variable, np.array(side.groups, dtype=np.int64)) for side in stored)


def _conditional(stored: _Conditional, decoder: Decoder, sizes: dict[int, int]) -> Conditional:
    """`sizes` holds the number of levels of each variable drawn so far, and gains this one."""
    size = int(decoder.level_of_code.max()) + 1
    _require(
        len(stored.base) == size and sum(stored.base) > 0, "a variable's base odds do not fit its levels"
    )
    terms = []
    for term in stored.terms:
        odds = _unpacked(term.odds, size * prod(max(parent.groups) + 1 for parent in term.parents))
        _require(
            ((odds >= MIN_ODDS / 2) & (odds <= 1)).all() or np.isin(odds, (0, 1)).all(),
            "a term's odds are out of range",
        )
        terms.append(Potential(_sides(term.parents, sizes), odds.reshape(-1, size)))
    sizes[stored.variable] = size
    return Conditional(stored.variable, np.array(stored.base), tuple(terms))


def _evidence(stored: _Evidence, decoders: tuple[Decoder, ...], sizes: dict[int, int]) -> Evidence:
    _require(len(stored.histograms) == len(decoders), "its evidence is not of its variables")
    variables = [
        Variable(
            position,
            noise.name,
            NoisyHistogram(each.column, each.coding, each.weights, noise.std, noise.cells),
            each.level_of_code[:-1],
        )
        for position, (each, noise) in enumerate(zip(decoders, stored.histograms, strict=True))
    ]
    _require(
        [each.size for each in variables] == [sizes[place] for place in range(len(sizes))],
        "its levels are not in order",
    )
    measurements = [_measurement(each, variables, sizes) for each in stored.measurements]
    trends = _trends(stored.trends, variables) if stored.trends else None
    return Evidence(variables, measurements, stored.rows, stored.is_chain, trends)


def _trends(stored: _Trends, variables: list[Variable]) -> Trends:
    _require(len(stored.scores) == len(variables), "its trends are not of its variables")
    scores = [_unpacked(text, each.size, -1) for text, each in zip(stored.scores, variables, strict=True)]
    _require(all((np.abs(each) < 2**15).all() for each in scores), "a score is out of range")
    products = Products(tuple(each.astype(np.int64) for each in scores), stored.limit)
    sums = _unpacked(stored.sums, len(products.pairs[0])).astype(np.float64)
    _require(np.isfinite(sums).all(), "a trend is not finite")
    return Trends(variables, products, sums, stored.std)


def _measurement(stored: _Measurement, variables: list[Variable], sizes: dict[int, int]) -> Measurement:
    views = tuple(variables[variable].grouped(groups) for variable, groups in _sides(stored.sides, sizes))
    _require(len(stored.contrasts) in (0, len(views)), "a measurement's contrasts are not of its sides")
    contrasts = tuple(
        _unpacked(each, view.size, -1).astype(np.float64)
        for each, view in zip(stored.contrasts, views, strict=False)
    )
    _require(
        all(each.size and each[0, 0] > 1e-3 and np.abs(each).max() <= 1 for each in contrasts),
        "a contrast is out of range",
    )
    counts = _unpacked(
        stored.counts, *([each.shape[1] for each in contrasts] or [view.size for view in views])
    )
    _require(not np.isinf(counts).any(), "a count is not finite")
    return Measurement(views, counts.astype(np.float64), stored.std, contrasts)
