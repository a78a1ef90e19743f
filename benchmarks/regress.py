"""Regressions against statsmodels on the real rows and against known coefficients. Needs statsmodels."""

import argparse
import json
import logging
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from markdown import print_header, print_row
from regress_cases import real_cases, simulated

import privmic
from privmic.api.regress import regress

TABLES = ("adult", "nhanes", "nass_cds", "rotterdam", "flchain")
BUDGET = {"epsilon": 1, "delta": 1e-6}
DESIGNS = ({}, {"skewed": True}, {"visits": 4})


def against_real(case, results):
    """The error in real standard errors, the median width against the real one, and the share that hold it."""
    real, errors = case.real
    estimates, lows, highs = (
        np.array([each.polars[name] for each in results])
        for name in ("estimate", "estimate_low", "estimate_high")
    )
    error = np.sqrt(np.mean(((estimates - real) / errors) ** 2))
    width = np.median((highs - lows) / (3.92 * errors))
    return f"{error:.2f}", f"{width:.2f}", f"{np.mean((lows <= real) & (real <= highs)):.0%}"


def peer_error(case, python, repeats):
    """With the penalty that turns out best, and by the median run, since a few runs diverge."""
    if python is None or case.weight or case.family not in ("linear", "logistic"):
        return ""
    terms, outcome = case.arrays
    ranges = [
        case.schema["columns"].get(name, {}).get("range", (0, 1)) for name in (*terms.columns, case.outcome)
    ]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "arrays.npz"), terms=terms.to_numpy(), outcome=outcome, ranges=ranges)
        command = [python, Path(__file__).with_name("regress_peer.py"), path, case.family, str(repeats)]
        fits = np.array(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))
    return (
        f"{np.median(np.sqrt((((fits - case.real[0]) / case.real[1]) ** 2).mean(axis=2)), axis=1).min():.2f}"
    )


def print_data(cases, repeats, python, with_schema, delta):
    print_header("Table", "Model", "Error", "Width", "Holds", "Width with no noise", "diffprivlib")
    for case in cases:
        options = BUDGET | {
            "delta": delta,
            "schema": case.schema if with_schema else None,
            "id": case.unit,
            "weight": case.weight,
        }
        results = [regress(case.table, **case.formula, **options) for _ in range(repeats)]
        plain = regress(case.table, **case.formula, **options | {"epsilon": 10_000})
        print_row(
            case,
            *against_real(case, results),
            against_real(case, [plain])[1],
            peer_error(case, python, repeats),
        )


def print_models(cases, repeats, target):
    print_header("Table", "Model", "Error", "Width", "Holds")
    models = {}
    for case in (each for each in cases if not each.weight):
        options = BUDGET | {"schema": case.schema, "id": case.unit, "target": target}
        if case.name not in models:
            models[case.name] = [privmic.release(case.table, **options).model for _ in range(repeats)]
        print_row(case, *against_real(case, [regress(model, **case.formula) for model in models[case.name]]))


def print_coverage(repeats, people, delta):
    """Tables take turns to be plain, skewed, and of several alike rows a person."""
    random = np.random.default_rng()
    print_header("Family", "ε", "Covered", "Null significant", "Not determined")
    for family in ("linear", "logistic", "poisson", "cox"):
        for epsilon in (0.3, 1, 10):
            covered, significant, is_open = [], [], []
            for run in range(repeats):
                table, options, truth = simulated(family, people, random, **DESIGNS[run % len(DESIGNS)])
                try:
                    terms = regress(table, epsilon=epsilon, delta=delta, **options).polars
                except privmic.TooFewPeopleError:
                    is_open += [True] * len(truth)
                    continue
                finite = terms["standard_error"].is_finite()
                covered += list(
                    ((terms["estimate_low"] <= truth) & (terms["estimate_high"] >= truth)).filter(finite)
                )
                significant.append(terms["p_value"][-1] < 0.05)
                is_open += list(~finite)
            print_row(family, epsilon, *(f"{np.mean(each):.1%}" for each in (covered, significant, is_open)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds studies/ and adult/")
    parser.add_argument("parts", nargs="+", choices=["data", "model", "coverage"])
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--people", type=int, default=4000, help="in a simulated table")
    parser.add_argument("--delta", type=float, default=1e-6, help="of a fit to data")
    parser.add_argument("--target", help="of the releases")
    parser.add_argument("--no-schema", action="store_true")
    parser.add_argument("--peer-python", help="a Python with benchmarks/peers/diffprivlib.txt")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = real_cases(arguments.folder, arguments.tables)
    if "data" in arguments.parts:
        print_data(cases, arguments.repeats, arguments.peer_python, not arguments.no_schema, arguments.delta)
    if "model" in arguments.parts:
        print_models(cases, max(arguments.repeats // 5, 1), arguments.target)
    if "coverage" in arguments.parts:
        print_coverage(3 * arguments.repeats, arguments.people, arguments.delta)


if __name__ == "__main__":
    main()
