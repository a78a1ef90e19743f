"""The first stage of every job over a whole table: people, then what the schema leaves open, then histograms."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from privmic.curator.curator import Curator, NoisyCounts
from privmic.curator.truncation import ContributionBounds, Truncation
from privmic.domain.columns.capacity import SWAMPING_NOISE
from privmic.domain.discovery import DiscoveredColumns, discover, effort
from privmic.domain.histograms import NoisyHistogram, measure_columns
from privmic.domain.person_counts import PersonCounts, count_people
from privmic.errors import TooFewPeopleError
from privmic.schema.column import Column

_DISCOVERY_SHARE = 0.3  # when the schema says nothing
# Rows that truncation drops differ from those it keeps; this is a typical total variation between the two.
_BIAS_OF_DROPPED_ROWS = 0.15


@dataclass(frozen=True)
class DiscoveredDomain:
    rows: float  # about how many truncation keeps
    dropped_share: float
    findings: DiscoveredColumns
    hidden: str | None = None  # a column that is not the user's: how many rows each kept row stands for

    @property
    def columns(self) -> dict[str, Column]:
        """Those that do not come out empty, fully described."""
        return {name: column for name, column in self.findings.columns.items() if column.type != "text"}


def survey(
    curator: Curator,
    columns: dict[str, Column],
    has_id: bool,
    max_rows: int | None,
    share: float | None = None,
    targets: Sequence[str] = (),
) -> tuple[Curator, DiscoveredDomain]:
    """Bound each person and complete the columns. `share` is of what is left; by default, what discovery deserves."""
    counts = person_counts(curator, has_id, max_rows)
    bound = (max_rows or row_bound(curator, counts, len(columns), _BIAS_OF_DROPPED_ROWS)) if has_id else 1
    curator = curator.transformed(Truncation(ContributionBounds.of(bound)))
    dropped_share = has_id * counts.dropped(bound) / counts.rows
    return curator, discover_domain(curator, columns, counts.kept(bound), dropped_share, share, targets)


def person_counts(curator: Curator, has_id: bool, max_rows: int | None) -> PersonCounts:
    share = 0.02 if has_id and max_rows is None else 0.004
    return count_people(curator, "count people", share, max_rows, sure=False)


def row_bound(curator: Curator, counts: PersonCounts, width: int, bias: float) -> int:
    """The best trade of the `bias` of dropped rows against the error of noise, which grows as its 0.6th power."""

    def error(bound: int) -> float:
        noise = noise_level(curator, counts.kept(bound), width, bound)
        return bias * counts.dropped(bound) / counts.rows + 3 * float(noise**0.6)

    return counts.best_bound(error)


def discover_domain(
    curator: Curator,
    columns: dict[str, Column],
    rows: float,
    dropped_share: float,
    share: float | None = None,
    targets: Sequence[str] = (),
) -> DiscoveredDomain:
    if share is None:
        share = _DISCOVERY_SHARE * sum(map(effort, columns.values())) / len(columns)
    found = DiscoveredDomain(
        rows, dropped_share, discover(curator, columns, share * curator.left, rows, targets)
    )
    if not found.columns:
        raise _too_few("no column has a value that stands out from the noise")
    return found


def noise_level(curator: Curator, rows: float, width: int, max_rows: int | None = None) -> float:
    """The noise on one marginal a column, as a share of the rows: how hard the job is, whatever its size."""
    return curator.std(1 / width, max_rows) / max(rows, 1.0)


def is_swamped(curator: Curator, rows: float, width: int) -> bool:
    """Past this level of noise, about a third of the rows of a three-way marginal are misplaced."""
    return noise_level(curator, rows, width) > SWAMPING_NOISE


def histograms_of(
    curator: Curator,
    found: DiscoveredDomain,
    unsure: Collection[str],
    share: float | None = None,
    cycles: bool = False,
) -> tuple[dict[str, NoisyHistogram], float]:
    """Each column's histogram, and the noisy number of rows. Of `unsure` columns nobody has said if any are missing."""
    if share is None:
        share = histogram_share(curator, found.rows, len(found.columns))
        # Only its histogram sees a number's tails.
        numbers = sum(each.scale is not None for each in found.columns.values()) / len(found.columns)
        share += min(numbers * share, 0.07)
    histograms, rows = measure_columns(
        curator,
        found.columns,
        found.rows,
        share * curator.left,
        unsure,
        cycles=cycles,
        discovered=found.findings,
    )
    return histograms, sure_rows(rows)


def histogram_share(curator: Curator, rows: float, width: int) -> float:
    """The noisier the job, the more goes on histograms: an error there shows in every other marginal."""
    return float(min(0.18 * (noise_level(curator, rows, width) / 1e-3) ** 0.45, 0.6))


def sure_rows(rows: NoisyCounts) -> float:
    if rows.counts < 3 * rows.std:
        raise _too_few("even the number of rows is lost in the noise")
    return float(rows.counts)


def _too_few(symptom: str) -> TooFewPeopleError:
    return TooFewPeopleError(
        f"There are too few people for this ε, and noise swamps the data: {symptom}. The budget is spent. "
        "Use more people, fewer columns (--drop), a schema of public ranges and categories, or a larger ε."
    )
