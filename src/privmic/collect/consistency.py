"""Ten ways to make unbiased shares look like shares (Wang, Lopuhaä-Zwakenberg, Li, Skoric and Li 2020).

All are post-processing: they cost no privacy, and trade a little bias for less error.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from privmic.arrays import Floats
from privmic.collect.randomisers.base import Frequencies, blocks
from privmic.errors import InputError
from privmic.schema.binning import shift_to_total

# By the kind of question: the share of each value, the most frequent values, or totals over sets of values.
DEFAULTS = {"each": "base-cut", "top": "norm", "sets": "power-ns"}


def _base_cut(raw: Frequencies) -> Floats:
    """Zeroes what noise alone would give all but two of the absent values."""
    cut = raw.floor**0.5 * NormalDist().inv_cdf(max(1 - 2 / len(raw.values), 0.5))
    return np.where(raw.values < cut, 0.0, raw.values)


def _norm(values: Floats) -> Floats:
    return values + (1 - float(values.sum())) / len(values)


def _norm_mul(values: Floats) -> Floats:
    positive = np.maximum(values, 0)
    return positive / float(positive.sum()) if positive.any() else _norm(positive)


def _norm_sub(values: Floats) -> Floats:
    """The nearest point of the simplex."""
    return shift_to_total(values, 1)


def _norm_cut(values: Floats) -> Floats:
    """Keeps the largest shares up to the one that takes their sum past 1, and rescales, as the authors do."""
    order, shares = np.argsort(-values, kind="stable"), np.maximum(values, 0)
    shares[order[1:][np.cumsum(shares[order])[:-1] > 1]] = 0
    return _norm_mul(shares)


def _mle_apx(raw: Frequencies) -> Floats:
    """Moves each share in proportion to its variance until the sum is 1, dropping any that fall below 0."""
    kept = np.ones(len(raw.values), np.bool_)
    while True:
        missing, variance = 1 - float(raw.values[kept].sum()), raw.floor * int(kept.sum()) + raw.slope
        if variance <= max(missing * raw.slope, 0):  # the Gaussian approximation has broken down
            return _norm_sub(raw.values)
        step = missing / variance
        shares = np.where(kept, (raw.values + step * raw.floor) / (1 - step * raw.slope), 0.0)
        if shares.min() >= 0:
            return shares
        kept &= shares > 0


def _power(raw: Frequencies) -> Floats:
    """The posterior mean under a power law from one report to all, fitted to have the mean share 1/size."""
    least = 1 / (raw.reports + len(raw.values))
    span, exponents = np.array([least, 1.0]), np.linspace(-3.001, 8, 1101)[:, None]
    prior_means = _integrals(span, exponents - 1) / _integrals(span, exponents)
    exponent = exponents[np.argmin(np.abs(np.log(prior_means * len(raw.values))))]
    parts = blocks(len(raw.values), 512)
    return np.concatenate([_posterior(raw.values[at], raw.errors[at], least, exponent) for at in parts])


def _posterior(values: Floats, errors: Floats, least: float, exponent: Floats) -> Floats:
    """Integrates over 64 cells around each estimate. The prior is steep, so its part is done exactly."""
    centres, errors = np.clip(values, least, 1), np.maximum(errors, 1e-9)
    edges = np.linspace(np.maximum(centres - 8 * errors, least), np.minimum(centres + 8 * errors, 1), 65).T
    masses = _integrals(edges, exponent)
    points = _integrals(edges, exponent - 1) / masses
    distances = ((points - values[:, None]) / errors[:, None]) ** 2 / 2
    weights = masses * np.exp(distances.min(axis=1, keepdims=True) - distances)
    means: Floats = (weights * points).sum(axis=1) / weights.sum(axis=1)
    return means


def _integrals(edges: Floats, exponent: Floats) -> Floats:
    """Of x^-exponent between neighbouring edges."""
    return np.diff(edges ** (1 - exponent)) / (1 - exponent)


METHODS: dict[str, Callable[[Frequencies], Floats]] = {
    "none": lambda raw: raw.values,
    "base-pos": lambda raw: np.maximum(raw.values, 0),
    "post-pos": lambda raw: np.maximum(raw.values, 0),  # differs over sets: see `share_of`
    "base-cut": _base_cut,
    "norm": lambda raw: _norm(raw.values),
    "norm-mul": lambda raw: _norm_mul(raw.values),
    "norm-sub": lambda raw: _norm_sub(raw.values),
    "norm-cut": lambda raw: _norm_cut(raw.values),
    "mle-apx": _mle_apx,
    "power": _power,
    "power-ns": lambda raw: _norm_sub(_power(raw)),
}


def method_for(name: str) -> str:
    """A method's name, from itself or from a kind of question."""
    if DEFAULTS.get(name, name) not in METHODS:
        raise InputError(f"Unknown consistency {name!r}: use one of {', '.join([*DEFAULTS, *METHODS])}.")
    return DEFAULTS.get(name, name)


def consistent(raw: Frequencies, method: str = "each") -> Floats:
    """Make unbiased estimates look like shares.

    Args:
        raw: An oracle's estimate, or the `frequencies` of an analysis's answer.
        method: What the shares are for: "each" value ("base-cut"), the "top" values ("norm") or totals over
            "sets" ("power-ns"). Or a method: "none"; "base-pos" (negatives become 0); "post-pos" (as
            that, but `share_of` clips only the total); "base-cut" (what noise could explain becomes 0);
            "norm" (add a constant for a sum of 1); "norm-mul" (clip at 0, rescale); "norm-sub" (the nearest
            point of the simplex); "norm-cut" (keep the largest until their sum passes 1, rescale); "mle-apx"
            (approximate maximum likelihood); "power" (the posterior mean under a fitted power law);
            "power-ns" ("power", then "norm-sub").

    Examples:
        >>> from privmic import collect
        >>> oracle = collect.frequency_oracle(epsilon=8, size=3)
        >>> raw = oracle.estimate(oracle.tally(oracle.encode([0, 0, 0, 1] * 5000)))
        >>> collect.consistent(raw, "norm-sub").round(2).tolist()
        [0.75, 0.25, 0.0]
    """
    return METHODS[method_for(method)](raw)


def share_of(raw: Frequencies, values: list[int], method: str = "sets") -> float:
    """The total share of a set of values.

    Args:
        raw: An oracle's estimate, or the `frequencies` of an analysis's answer.
        values: The places of the values, from 0.
        method: As for `consistent`.

    Examples:
        >>> from privmic import collect
        >>> oracle = collect.frequency_oracle(epsilon=8, size=3)
        >>> raw = oracle.estimate(oracle.tally(oracle.encode([0, 0, 0, 1] * 5000)))
        >>> round(collect.share_of(raw, [1, 2]), 2)
        0.25
    """
    if method == "post-pos":
        return max(float(raw.values[values].sum()), 0.0)
    return float(consistent(raw, method)[values].sum())
