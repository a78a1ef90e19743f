"""What a release gives away: copied rows, near copies and membership.

Released rows may resemble real people by coincidence, so each figure has a baseline: real people who are not
in the table. These are the hold-out if there is one, or else each real person against all the others.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import betaincinv

from privmic.arrays import Flags, Floats, Integers
from privmic.assess.evaluate.nearest import nearest, to_points
from privmic.assess.records import Records, seeded
from privmic.errors import InputError

NEAR_SHARE = 0.05
MIN_PEOPLE = 20  # on each side of a membership test
_MAX_QUERIES = 4000
_MIN_QUERIES = 300
_MAX_COMPARISONS = 3_000_000_000
_OVERLAP_MARGIN = 0.1


@dataclass(frozen=True)
class Resemblance:
    """How some rows resemble the real table. Copies are counted in all rows, and distances in `searched`."""

    rows: int
    copies: int
    searched: int
    median_distance: float
    near_share: float  # single out one real person more sharply than all but NEAR_SHARE of the baseline
    twins: int  # differ from a real row by under a tenth of one column

    @property
    def copied_share(self) -> float:
        return self.copies / self.rows


@dataclass(frozen=True)
class Membership:
    """`accuracy` is the share of right guesses, half being about members. `low` to `high` is at 95%."""

    guesses: int
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True)
class DisclosureRisk:
    released: Resemblance
    baseline: Resemblance
    membership: Membership | None


def measure_disclosure(
    real: Records, released: Records, holdout: Records | None, weights: Floats | None = None
) -> DisclosureRisk:
    """`weights` are the baseline's. A self-weighting release favours heavy rows, which may be the common ones."""
    copies, coincidences = _find_copies(real, released, holdout)
    baseline_copies = round(
        len(coincidences) * max(coincidences.mean(), np.average(coincidences, weights=weights))
    )
    cells = max(len(real), len(released)) * len(real.variables)
    most = max(_MIN_QUERIES, min(_MAX_QUERIES, _MAX_COMPARISONS // cells))
    real_points, released_points = to_points(real, real), to_points(released, real)
    members = real_points.take(one_row_each(real.people, most))
    from_members = from_baseline = nearest(members, real_points, other_people_only=True)
    membership = None
    if holdout is not None:
        outsiders = to_points(holdout.take(one_row_each(holdout.people, most)), real)
        from_baseline = nearest(outsiders, real_points)
        if (people := min(len(from_members), len(from_baseline))) >= MIN_PEOPLE:
            membership = guess_membership(
                suspicion(nearest(members, released_points)[:people, 0], from_members[:people, 0]),
                suspicion(nearest(outsiders, released_points)[:people, 0], from_baseline[:people, 0]),
            )
    from_released = nearest(released_points.take(one_row_each(released.people, most)), real_points)
    near = np.quantile(_ratios(from_baseline), NEAR_SHARE)

    def resemblance(rows: Records, copies: int, distances: Floats) -> Resemblance:
        near_share = float((_ratios(distances) < near).mean())
        median, twins = (
            float(np.median(distances[:, 0])),
            int((distances[:, 0] * len(real.variables) < 0.1).sum()),
        )
        return Resemblance(len(rows), copies, len(distances), median, near_share, twins)

    baseline = resemblance(holdout or real, baseline_copies, from_baseline)
    return DisclosureRisk(resemblance(released, copies, from_released), baseline, membership)


def _ratios(distances: Floats) -> Floats:
    """Small when a row is much closer to one person than to any other, even if half of it was changed."""
    first, second = distances.T
    return np.asarray(np.divide(first, second, out=np.ones(len(first)), where=second > 0))


def _find_copies(real: Records, released: Records, holdout: Records | None) -> tuple[int, Flags]:
    """How many released rows equal a real one, and which rows of the baseline do."""
    rows, person = pl.DataFrame({"row": _row_hashes(real), "person": real.people}), pl.col("person")
    shared = rows.select(person.min().over("row") != person.max().over("row")).to_series().to_numpy()

    def copies(records: Records) -> Flags:
        return _row_hashes(records).is_in(rows["row"].implode()).to_numpy()

    baseline = shared if holdout is None else copies(holdout)
    # A hold-out taken from the real table would make any release look safe.
    if baseline.mean() > shared.mean() + _OVERLAP_MARGIN + 2 / np.sqrt(len(baseline)):
        raise InputError(
            f"{baseline.sum():,} of the {len(baseline):,} rows of --test are also in the real table: "
            "it must hold people who were kept out of the release's input."
        )
    return int(copies(released).sum()), baseline


def _row_hashes(records: Records) -> pl.Series:
    return pl.DataFrame([each.values for each in records.variables.values()], orient="col").hash_rows()


def one_row_each(people: Integers, most_people: int) -> Integers:
    """A random row of each of some random people, in random order."""
    rng = seeded()
    shuffled = rng.permutation(len(people))
    firsts = np.unique(people[shuffled], return_index=True)[1]
    return rng.permutation(shuffled[firsts])[:most_people]


def suspicion(to_release: Floats, to_other_people: Floats) -> Floats:
    """Near 1 when a released row is closer to a person than any other real person is.

    The second distance keeps a person who is merely typical from looking like a member.
    """
    total = to_release + to_other_people
    return np.asarray(np.divide(to_other_people, total, out=np.full(len(total), 0.5), where=total > 0))


def guess_membership(members: Floats, outsiders: Floats) -> Membership:
    """Takes equally many suspicions in random order. Half set the threshold and the rest are guessed."""
    half = len(members) // 2
    tried = np.sort(members[:half])
    gains = np.searchsorted(np.sort(outsiders[:half]), tried) - np.searchsorted(tried, tried)
    threshold = tried[gains.argmax()]
    right = int((members[half:] >= threshold).sum() + (outsiders[half:] < threshold).sum())
    guesses = 2 * (len(members) - half)
    return Membership(
        guesses, right / guesses, _least_rate(right, guesses), 1 - _least_rate(guesses - right, guesses)
    )


def _least_rate(successes: int, trials: int) -> float:
    """The lower end of the Clopper–Pearson interval."""
    return float(betaincinv(successes, trials - successes + 1, 0.025)) if successes else 0.0
