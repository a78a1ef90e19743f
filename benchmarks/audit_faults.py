"""Faults that `audit.py` plants to show its power. They exist nowhere in the product."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import privmic
from privmic.curator import mechanisms
from privmic.curator.people.order import InOrder
from privmic.curator.queries.regression import ScoreAndInformation
from privmic.curator.queries.regression_sums import BOUND
from privmic.curator.truncation import Truncation
from privmic.curator.weights import Weight
from privmic.synthesis.histories.layout import HistoryLayout
from privmic.synthesis.histories.linkage import MAX_HISTORY
from privmic.synthesis.methods import rows as rows_method


@contextmanager
def quarter_noise():
    """Every noise has a quarter of its scale, and every pick four times its ε."""
    calibrate, pick_epsilon = mechanisms.calibrate, mechanisms.pick_epsilon
    with patch.multiple(
        mechanisms,
        calibrate=lambda sensitivity, amount, pure: calibrate(
            sensitivity, amount * (4 if pure else 16), pure
        ),
        pick_epsilon=lambda amount, pure: 4 * pick_epsilon(amount, pure),
    ):
        yield


@contextmanager
def literal_scaling():
    """The paper's formula as written: a feature's noise is the uniform noise times α(1 − s), not 1 + α(1 − s)."""
    shares, perturb, factors = rows_method._shares, mechanisms.perturb, []

    def uniform_shares(job, layout, scales):
        factors[:] = [scales.get(name, 2) - 1 for name, form in layout.forms.items() for _ in form.entries]
        return shares(job, layout, {})

    def scaled(account, charge, truth, sensitivity):
        noisy, noise = perturb(account, charge, truth, sensitivity)
        factor = factors.pop(0) if charge.step == "noise rows" else 1
        return truth + np.rint(factor * (noisy - truth)).astype(np.int64), noise

    with patch.object(rows_method, "_shares", uniform_shares), patch.object(mechanisms, "perturb", scaled):
        yield


@contextmanager
def no_cap():
    """All of a person's rows are used, with the noise for --max-rows."""
    in_order = InOrder.apply
    with (
        patch.object(Truncation, "apply", lambda _, partition, key: partition),
        patch.object(
            InOrder,
            "apply",
            lambda own, *rest, **key: in_order(replace(own, max_rows=MAX_HISTORY), *rest, **key),
        ),
    ):
        yield


@contextmanager
def exact_people():
    """A linked release has one made-up person for each real one."""
    lay_out = HistoryLayout.__init__

    def counted(layout, *given):
        lay_out(layout, *given)
        layout.people = layout.curator._store.ask(lambda partition: len(set(partition.people)), sum)

    with patch.object(HistoryLayout, "__init__", counted):
        yield


@contextmanager
def unclipped_weights():
    """A row counts for its whole weight, with the noise for the bound on weights."""
    with patch.object(Weight, "of_rows", lambda own, rows: (own.unclipped(rows) / own.step).astype(np.int64)):
        yield


@contextmanager
def exact_population():
    """A weighted release's receipt gives the true total of the weights."""
    release = privmic.release

    def totalled(table, **options):
        result = release(table, **options)
        result.receipt["population"] = table["weight"].sum()
        return result

    with patch.object(privmic, "release", totalled):
        yield


@contextmanager
def unclipped_scores():
    """A regression sums each person's whole score, with the noise for a clipped one."""
    exact = ScoreAndInformation.exact

    def whole(own, rows):
        total = BOUND * own.score.whitening @ own.score.likelihood.scores(rows).sum(axis=(0, 1))
        return np.append(total.clip(-(2.0**60), 2.0**60).astype(np.int64), exact(own, rows)[len(total) :])

    with patch.object(ScoreAndInformation, "exact", whole):
        yield


@contextmanager
def no_threshold():
    """A key is revealed whenever its noisy count is positive."""
    with patch.object(mechanisms, "key_threshold", lambda *_: 1):
        yield


@contextmanager
def greedy_picks():
    """Every pick takes the best score, as if the exponential mechanism had been forgotten."""
    with patch.object(mechanisms, "pick", lambda scores, *_: int(scores.argmax())):
        yield
