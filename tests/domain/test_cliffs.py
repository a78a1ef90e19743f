"""Where a column's values end abruptly, and where they only thin out."""

import numpy as np

from privmic.domain.columns.support import with_cliffs

STD = 40.0


def test_noise_past_a_cliff_is_emptied():
    masses = np.array([900.0, 950, 880, 910, 70, 40])
    assert with_cliffs(masses, np.ones(6), STD).tolist() == [900, 950, 880, 910, 0, 0]


def test_a_gentle_fall_keeps_its_rare_values():
    masses = np.array([1100.0, 800, 750, 400, 100, 30])
    assert with_cliffs(masses, np.ones(6), STD).tolist() == masses.tolist()
