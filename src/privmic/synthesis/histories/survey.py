"""The first stage of a linked release: order each person's rows, then find the columns and which never change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from privmic.curator.curator import Curator
from privmic.curator.people.claims import NeverChanges
from privmic.curator.people.order import InOrder, Landmarks
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.domain.histograms import labels_of
from privmic.domain.person_counts import PersonCounts
from privmic.domain.stage import DiscoveredDomain, discover_domain, person_counts, row_bound
from privmic.errors import InputError
from privmic.schema.coding import Field
from privmic.schema.column import Column
from privmic.schema.limits import MAX_COLUMNS
from privmic.schema.names import quoted
from privmic.synthesis.histories.findings import unrefuted
from privmic.synthesis.histories.linkage import MAX_HISTORY
from privmic.synthesis.weighting import Weighting, weighted_people

_BIAS_OF_UNMEASURED_ROWS = 0.05  # the model knows how many rows each person has, so little is left of it
_LANDMARKS = 3
_MAX_COLUMNS = MAX_COLUMNS // 5  # each one that changes brings up to four more variables
_RAREST_SIZE = 0.001  # of the people; longer histories than theirs are cut short


@dataclass(frozen=True)
class HistorySurvey:
    ordered: Curator  # of all the rows
    landmarks: Curator | None  # of a few rows a person, where histories are long
    id_column: str
    names: set[str]  # of all the columns that the rows have
    order: str | None
    counts: PersonCounts
    bound: int
    longest: int
    constants: list[str]
    weighting: Weighting | None

    @property
    def people(self) -> float:
        return float(self.counts.people.sum())

    @property
    def people_with_steps(self) -> float:
        return float(self.counts.people[1:].sum())


def check_linkable(columns: dict[str, Column], order: str | None) -> None:
    """Before anything is spent."""
    if len(columns) > _MAX_COLUMNS:
        raise InputError(f"--linked takes at most {_MAX_COLUMNS:,} columns: leave some out with --drop.")
    if order is not None and columns[order].type is not None and columns[order].scale is None:
        raise InputError(
            f"--order needs numbers, dates or times, but {quoted(order)} is {columns[order].type}: "
            "number its values, or use --linked alone."
        )
    if order is not None and columns[order].constant:
        raise InputError(f"--order names {quoted(order)}, which the schema says is constant within a person.")


def linked_survey(
    curator: Curator,
    columns: dict[str, Column],
    id_column: str,
    order: str | None,
    max_rows: int | None,
    targets: Sequence[str] = (),
    weight: str | None = None,
) -> tuple[Curator, DiscoveredDomain, HistorySurvey]:
    """As `survey`. With `max_rows`, a history is cut after so many rows. The weight is left out."""
    limit = min(max_rows or MAX_HISTORY, MAX_HISTORY)
    ordered = curator.transformed(InOrder(order, None if order is None else columns[order].type, limit))
    names, weighting = {*columns, id_column}, None
    if weight is not None:
        ordered, weighting = weighted_people(ordered, weight, columns[weight], names)
        names.add(weighting.hidden)
        columns = {name: column for name, column in columns.items() if name != weight}
    counts = person_counts(ordered, True, max_rows)
    # A person of one row takes no step, so the bound is chosen for the others.
    stepping = replace(counts, people=np.append(1.0, counts.people[1:]))
    bound = min(row_bound(ordered, stepping, len(columns), _BIAS_OF_UNMEASURED_ROWS), limit)
    rows = truncated(ordered, bound)
    landmarks = truncated(ordered.transformed(Landmarks()), _LANDMARKS) if bound > _LANDMARKS else None
    sample = landmarks or rows
    found = discover_domain(sample, columns, counts.kept(sample.bounds.rows), 0.0, targets=targets)
    if order is not None and (order not in found.columns or found.columns[order].scale is None):
        order = None
    claims = {
        name: NeverChanges(Field(name, column.type or "") if column.scale else labels_of(name, column))
        for name, column in found.columns.items()
        if name != order and not column.constant
    }
    standing = unrefuted(ordered, "find constant columns", claims, float(counts.people[1:].sum()))
    constants = [name for name, column in found.columns.items() if column.constant or name in standing]
    if weighting is not None:
        found, constants = weighting.with_column(found), [*constants, weighting.hidden]
    reaching = np.cumsum(counts.people[::-1])[::-1]
    longest = min(counts.edges[np.flatnonzero(reaching >= _RAREST_SIZE * reaching[0])[-1]], limit)
    return (
        rows,
        found,
        HistorySurvey(
            ordered, landmarks, id_column, names, order, counts, bound, longest, constants, weighting
        ),
    )


def truncated(curator: Curator, bound: int) -> Curator:
    return curator.transformed(Truncation(ContributionBounds.of(bound)))
