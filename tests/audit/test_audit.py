"""The quick audit. Together these tests raise a false alarm with probability under 1e-6."""

import math
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import binom

from privmic.synthesis.histories import linked

with patch.object(sys, "path", [str(Path(__file__).parents[2] / "benchmarks"), *sys.path]):
    import audit
    import audit_faults as faults

# So few runs can show an ε of 0.54 at most, so the claim must be lower.
CASES = audit.cases(epsilon=0.25, delta=0.01, many_rows=True)
LEFT_OUT = ("stats --count", "release --weight")  # for time: the other calls cover their mechanisms
CALLS = [name for name, case in CASES.items() if case.epsilon == 0.25 and name not in LEFT_OUT]
RISK = 1e-7


@pytest.fixture(autouse=True)
def rough_linked_fits(monkeypatch):
    """Fitting is post-processing, and most of a small linked release's time."""
    for name, value in {
        "_PARTICLES": 1000,
        "_MIN_PARTICLES": 1000,
        "_LAST_FITS": 2,
        "_MARGINALS_A_SERIES": 0,
    }.items():
        monkeypatch.setattr(linked, name, value)


def quick_bound(case, counted=38):
    return audit.lower_bound(case, choosing=10, counted=counted, risk=RISK)


@pytest.mark.parametrize("call", CALLS)
def test_no_call_shows_more_than_its_epsilon(call):
    assert quick_bound(CASES[call]) <= CASES[call].epsilon


def test_the_literal_scaling_is_exposed():
    case = CASES["release --method rows --target"]
    with faults.literal_scaling():
        assert quick_bound(case, counted=60) > case.epsilon


def test_a_person_who_is_not_capped_is_exposed():
    case = CASES["stats --count"]
    with faults.no_cap():
        assert quick_bound(case, counted=60) > case.epsilon


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize(
    "many_rows", [True, False], ids=["steps that are not capped", "an exact count of people"]
)
def test_a_fault_in_a_linked_release_is_exposed(many_rows):
    case = audit.cases(epsilon=1, delta=0.01, many_rows=many_rows)["release --linked"]
    with case.fault():
        assert audit.lower_bound(case, choosing=8, counted=20, risk=0.01) > case.epsilon


def test_a_quarter_of_the_noise_is_exposed():
    case = audit.cases(epsilon=1, delta=0, many_rows=False)["stats --count"]
    with faults.quarter_noise():
        assert audit.lower_bound(case, choosing=30, counted=130, risk=RISK) > case.epsilon


@pytest.mark.parametrize("false_alarm_rate", [0.01, 0.1, 0.25])
def test_the_bound_is_too_high_no_more_often_than_stated(false_alarm_rate):
    """Summed exactly over every outcome of a test that uses all of (1, 0.01)."""
    runs, counts = 200, np.arange(201)
    chances = np.outer(
        binom.pmf(counts, runs, math.e * false_alarm_rate + 0.01), binom.pmf(counts, runs, false_alarm_rate)
    )
    shown = audit.epsilon_shown(counts[:, None] / runs, counts / runs, runs, delta=0.01, risk=0.05)
    assert 0 < chances[shown > 1].sum() <= 0.05


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("call", ["schema", "stats --median", "stats --mode"])
def test_a_fault_in_discovery_or_in_a_pick_is_exposed(call):
    case = audit.cases(epsilon=0.25, delta=0, many_rows=False)[call]
    with case.fault():
        assert quick_bound(case, counted=200) > case.epsilon


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("call", ["stats --weight", "regress"])
def test_a_weight_or_a_score_that_is_not_clipped_is_exposed(call):
    case = audit.cases(epsilon=1, delta=0.01, many_rows=False)[call]
    with case.fault():
        assert audit.lower_bound(case, choosing=8, counted=20, risk=0.01) > case.epsilon
