"""The receipt: what a call cost, and on what. It holds options and private results alone."""

import json
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from privmic.api.checked_input import CheckedInput
from privmic.domain.discovery import TOO_FEW_PEOPLE
from privmic.domain.stage import DiscoveredDomain
from privmic.privacy.budget import Account
from privmic.version import __version__


class ProtectedUnit(TypedDict):
    id: str | list[str] | None
    max_rows: int | None  # none where all of a person's rows count, and their sum is clipped


class CallBudget(TypedDict):
    currency: Literal["epsilon", "rho"]
    amount: float
    threshold_delta: float


class StepShare(TypedDict):
    step: str
    share: float


class _Cost(TypedDict):
    format: int
    version: str
    command: str
    epsilon: float
    delta: float
    total_epsilon: float
    total_delta: float
    schema_discovery: dict[str, Any] | None
    unit: ProtectedUnit
    budget: CallBudget
    steps: list[StepShare]


class Receipt(_Cost, total=False):
    """What a call cost, and on what: a dict that is safe to publish. Its other keys depend on the call."""

    dropped_rows_share: float | None
    category_thresholds: dict[str, int]
    weight: Any  # a release names the column; a statistic describes its clipping too
    tables: list[Any]
    noise: Any
    # release and mic
    method: str
    target: str | None
    targets: list[str]
    score: str | None
    scores: dict[str, float]
    partners: dict[str, str]
    rules: list[str]
    rows: int
    rows_restored: bool
    population: int
    swamped: bool
    empty_columns: dict[str, str]
    served_columns: list[str] | None
    placeholders: dict[str, list[str]]
    linked: bool
    order: str | None
    people: int
    constant: list[str]
    alpha: float
    left_out: list[str]
    degree: int
    cells: int
    groups: dict[str, int]
    pairs: list[dict[str, Any]]
    unscored_pairs: int
    constant_columns: list[str]
    # stats, tabulate and regress
    statistics: list[str]
    by: list[str]
    where: list[str]
    confidence: float
    max_group_rows: int
    dropped_rows_put_back: bool
    put_back_share: float
    ranges: dict[str, list[Any]]
    discovered_ranges: dict[str, list[Any]]
    regression: dict[str, Any]


def make_receipt(
    command: str, checked: CheckedInput, account: Account, max_rows: int | None, **results: Any
) -> Receipt:
    """The totals include what a discovered schema cost."""
    given, budget = account.guarantee, account.budget
    discovery = checked.schema.discovery if checked.schema else None
    amounts: dict[str, Fraction] = defaultdict(Fraction)
    for charge in account.charges:
        amounts[charge.step] += charge.amount
    cost: _Cost = {
        "format": 1,
        "version": __version__,
        "command": command,
        "epsilon": float(given.epsilon),
        "delta": float(given.delta),
        "total_epsilon": float(given.epsilon + Fraction(str(discovery.epsilon if discovery else 0))),
        "total_delta": float(given.delta + Fraction(str(discovery.delta if discovery else 0))),
        "schema_discovery": discovery.model_dump() if discovery else None,
        "unit": {
            "id": list(checked.id_columns) if checked.id_columns[1:] else checked.id_column,
            "max_rows": max_rows,
        },
        "budget": {
            "currency": "epsilon" if budget.pure else "rho",
            "amount": float(budget.amount),
            "threshold_delta": float(budget.threshold_delta),
        },
        "steps": [
            {"step": step, "share": round(float(amount / budget.amount), 6)}
            for step, amount in amounts.items()
        ],
    }
    return cast(Receipt, {**cost, **results})


def receipt_path(output: Path) -> Path:
    """`out.receipt.json` for `out.csv` or `out.csv.gz`."""
    return (output.with_suffix("") if output.suffix.lower() == ".gz" else output).with_suffix(".receipt.json")


def receipt_text(receipt: Mapping[str, Any]) -> str:
    return json.dumps(receipt, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def survey_entries(found: DiscoveredDomain) -> dict[str, Any]:
    return {
        "dropped_rows_share": round(found.dropped_share, 3),
        "category_thresholds": found.findings.thresholds,
        "empty_columns": found.findings.empty,
        "served_columns": [name for name in found.columns if name != found.hidden]
        if TOO_FEW_PEOPLE in found.findings.empty.values()
        else None,
        "placeholders": found.findings.placeholders,
    }
