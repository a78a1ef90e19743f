"""An empirical audit: how much of ε can an attacker who sees only what is published be shown to use?

Each call runs many times on two tables that differ by one person. The first runs choose a test for that person.
Fresh runs count its hits and false alarms, and (ε, δ)-DP demands hit rate ≤ e^ε · false-alarm rate + δ.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import audit_faults as faults
import numpy as np
import polars as pl
from scipy.special import betaincinv

import privmic

LETTERS = {"type": "category", "values": ["a", "b"]}
CONSTANT = LETTERS | {"constant": True}
TOP = 4
NUMBER = {"type": "integer", "range": [0, TOP]}
FAR = 10**6  # a number, or a survey weight, that dwarfs everyone else's
CAP, MANY = 8, 400  # --max-rows, and the rows of a person who has many


@dataclass(frozen=True)
class Case:
    """`observe(table, **options)` makes a public call and returns numbers read off what it publishes."""

    observe: Callable[..., list[float]]
    columns: dict[str, dict]
    crowd: list[tuple[tuple, int]]  # rows, each with the number of people who have it
    person: tuple
    epsilon: float
    delta: float
    many_rows: bool
    fault: Callable = faults.quarter_noise
    rows_each: int | None = (
        None  # the crowd's rows are dealt out, so many a person, who is then named by an id
    )

    def runs(self, with_person: bool, count: int) -> np.ndarray:
        """[run, number]. "Too few people" is an answer too: a row of NaN."""
        rows = [row for row, people in self.crowd for _ in range(people)]
        rows = [(at % (len(rows) // (self.rows_each or 1)), *row) for at, row in enumerate(rows)]
        rows += [(len(rows), *self.person)] * with_person * (MANY if self.many_rows else 1)
        table = pl.DataFrame(rows, ["who", *self.columns], orient="row")
        options = {"epsilon": self.epsilon, "delta": self.delta}
        options |= {"id": "who", "max_rows": CAP} if self.many_rows or self.rows_each else {"id": None}
        schema = privmic.load_schema({"columns": self.columns})
        seen = [self._run(table, schema=schema, **options) for _ in range(count)]
        return np.array(
            [each + [0.0 if each else np.nan] * (max(map(len, seen)) - len(each)) for each in seen]
        )

    def _run(self, table: pl.DataFrame, **options) -> list[float]:
        try:
            return self.observe(table, **options)
        except privmic.TooFewPeopleError:
            return []


def see_model(method: str, table: pl.DataFrame, **options) -> list[float]:
    """A large sample gives the model's four counts to a fraction of a row."""
    result = privmic.release(table, method=method, target="y", **options)
    sample = result.model.sample(4000)
    cells = 2 * (sample["x"] == "b").to_numpy() + (sample["y"] == "b").to_numpy()
    counts = np.bincount(cells, minlength=4) / len(sample) * result.receipt["rows"]
    return [*counts, result.receipt.get("population", 0), *result.scores.values()]


def see_rows(table: pl.DataFrame, **options) -> list[float]:
    """The number of rows, and how many are at the top of the range, where only the person is."""
    target = "y" if "y" in table.columns else None
    values = privmic.release(table, method="rows", target=target, **options).table["x"].to_numpy()
    return [len(values), (values == TOP).sum()]


def see_scores(table: pl.DataFrame, **options) -> list[float]:
    return list(privmic.private_mic(table, target="y", **options).scores.values())


def see_stats(asked: dict, table: pl.DataFrame, **options) -> list[float]:
    answer = privmic.stats(table, by="y", **asked, **options).table
    return list(answer.filter(y="b").drop("y", pl.selectors.ends_with("_low", "_high")).row(0))


def see_weighted(table: pl.DataFrame, **options) -> list[float]:
    """Each group's total weight, the bound on a weight, and how much was put back."""
    result = privmic.stats(table, by="y", count=True, **options)
    return [*result.table["count"], result.receipt["weight"]["bound"], result.receipt["put_back_share"]]


def see_tables(table: pl.DataFrame, **options) -> list[float]:
    return list(privmic.tabulate(table, table=["x,y", "x"], **options).table["count"])


def see_regression(table: pl.DataFrame, **options) -> list[float]:
    """The estimates, their sizes and the count of people. The arc tangent tames a wild fit."""
    result = privmic.regress(table, outcome="y", predictor="x", family="linear", **options)
    figures = np.arctan([*result.table["estimate"], *result.table["estimate"].abs()])
    return [*figures, result.receipt["regression"]["people"]]


def see_schema(table: pl.DataFrame, **options) -> list[float]:
    """Whether the person's own category is listed, and how far the range reaches towards their number."""
    columns = privmic.discover_schema(table, **options).columns
    return [float("b" in (columns["y"].values or ())), (columns["x"].range or (0, 0))[1]]


def see_people(table: pl.DataFrame, **options) -> list[float]:
    """A linked model's people, and their counts in three of the four cells."""
    result = privmic.release(table, linked=True, **options)
    sample = result.model.sample(people=4000).unique("who")
    cells = 2 * (sample["x"] == "b").to_numpy() + (sample["y"] == "b").to_numpy()
    people = result.receipt["people"]
    return [people, *np.bincount(cells, minlength=4)[1:] / len(sample) * people]


def see_histories(table: pl.DataFrame, **options) -> list[float]:
    """A linked model's people, and how often a row holds the person's value, and holds it again."""
    result = privmic.release(table, linked=True, **options)
    held = pl.col("y") == "b"
    shares = result.model.sample(people=1000).select(
        held=held.mean(), again=(held & held.shift().over("who")).mean()
    )
    return [result.receipt["people"], *(each or 0.0 for each in shares.row(0))]


def see_pick(kind: str, table: pl.DataFrame, **options) -> list[float]:
    """A figure that is left empty is an answer too."""
    cells = privmic.stats(table, **{kind: "x"}, **options).table.row(0)
    return [-1.0 if cell is None else float(cell) for cell in cells]


def cases(epsilon: float, delta: float, many_rows: bool) -> dict[str, Case]:
    """Each crowd is large enough for its call to answer, and the person moves each count as far as one can."""
    unit = round((CAP if many_rows else 1) / epsilon)
    case = partial(Case, epsilon=epsilon, delta=delta, many_rows=many_rows)
    # The person is in the rarest cell, where they move the score most; noise would be clipped in an empty one.
    grid = [(("a", "a"), 60 * unit), (("a", "b"), 8 * unit), (("b", "a"), 30 * unit), (("b", "b"), 60 * unit)]
    letters = ({"x": LETTERS, "y": LETTERS}, grid, ("a", "b"))
    # Here y fixes x, so their MIC is 1, and the person's x is at the far end of its range.
    twins = ({"x": NUMBER, "y": LETTERS}, [((0, "a"), 60 * unit), ((1, "b"), 60 * unit)], (TOP, "b"))
    # A noisy row hides among the others, so one column and a small crowd show it best.
    alone = ({"x": NUMBER}, [((0,), 40 * unit)], (TOP,))
    # The person tips a tie between two neighbouring values.
    tied = ({"x": NUMBER}, [((1,), 60 * unit), ((2,), 60 * unit)], (2,))
    # Everyone changes from one letter to the other, but the person repeats theirs.
    steps = ({"y": LETTERS}, [(("a",), 100 * unit), (("b",), 100 * unit)], ("b",))
    persons = ({"x": CONSTANT, "y": CONSTANT}, [(row, 4 * people) for row, people in grid], ("a", "b"))
    unlisted = ({"x": {"type": "integer"}, "y": {"type": "category"}}, [((1, "a"), 400 * unit)], (FAR, "b"))
    # With no range for the weights, the crowd must be large enough to show how they are spread.
    weighed = [((*row, 1), (6 if delta else 12) * people) for row, people in grid]
    heavy = ({"x": LETTERS, "y": LETTERS, "weight": {"type": "weight"}}, weighed, ("a", "b", FAR))
    spread = [((x, y), (100 if many_rows else 300) * unit) for x in "ab" for y in range(TOP + 1)]
    outlier = ({"x": LETTERS, "y": {"type": "integer"}}, spread, ("b", FAR))
    return {
        **{
            f"release --method {method}": case(partial(see_model, method), *letters)
            for method in ("mic", "privbayes", "contingency")
        },
        "release --method rows": case(
            see_rows, *alone, epsilon=3 * epsilon, fault=faults.no_cap if many_rows else faults.quarter_noise
        ),
        "release --method rows --target": case(see_rows, *twins, fault=faults.literal_scaling),
        "release --linked": case(see_histories, *steps, rows_each=2, fault=faults.no_cap)
        if many_rows
        else case(see_people, *persons, rows_each=1, fault=faults.exact_people),
        "release --weight": case(partial(see_model, "mic"), *heavy, fault=faults.exact_population),
        "mic": case(see_scores, *letters),
        "stats --count": case(partial(see_stats, {"count": True}), *twins),
        "stats --sum --mean": case(partial(see_stats, {"sum": "x", "mean": "x"}), *twins),
        "stats --median": case(partial(see_pick, "median"), *tied, fault=faults.greedy_picks),
        "stats --mode": case(partial(see_pick, "mode"), *tied, fault=faults.greedy_picks),
        "stats --weight": case(see_weighted, *heavy, fault=faults.unclipped_weights),
        "tabulate": case(see_tables, *letters),
        "regress": case(see_regression, *outlier, fault=faults.unclipped_scores),
        "schema": case(see_schema, *unlisted, delta=delta or 1e-6, fault=faults.no_threshold),
    }


def least_rate(rate, runs: int, risk: float):
    """Clopper and Pearson's lower limit, which is too high with probability at most `risk`."""
    hits = np.rint(rate * runs)
    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), runs - hits + 1, risk), 0.0)


def epsilon_shown(hit_rate, false_alarm_rate, runs: int, delta: float, risk: float):
    """It exceeds the true ε only if one of two limits fails, so with probability at most `risk`."""
    least_hit_rate = least_rate(hit_rate, runs, risk / 2)
    most_false_alarm_rate = 1 - least_rate(1 - false_alarm_rate, runs, risk / 2)
    return np.log(np.maximum(least_hit_rate - delta, 1e-300) / most_false_alarm_rate)


def discriminant(absent: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Fisher's weights. The ridge lets a number that never varies on either side decide alone."""
    absent, present = (runs[~np.isnan(runs[:, 0])] for runs in (absent, present))
    spread = np.vstack([absent, present]).var(axis=0)
    within = sum(np.atleast_2d(np.cov(runs.T)) for runs in (absent, present))
    return np.linalg.solve(
        within + np.diag(0.01 * spread + 1e-12), present.mean(axis=0) - absent.mean(axis=0)
    )


def choose_test(absent: np.ndarray, present: np.ndarray, bound: Callable) -> tuple[np.ndarray, float, bool]:
    """The weights and threshold whose rates promise the best `bound`, and whether they point to the person."""
    weights, tests = discriminant(absent, present), []
    for sign, sought, other in ((1, present, absent), (-1, absent, present)):
        ours, theirs = (sign * runs @ weights for runs in (sought, other))
        values = np.unique(np.nan_to_num(np.append(ours, theirs)))
        cuts = (values + np.append(values[1:], np.inf)) / 2
        hits, false_alarms = ((scores[:, None] > cuts).sum(axis=0) for scores in (ours, theirs))
        # Two more false alarms keep the choice out of tails that only look empty.
        shown = bound(hits / len(ours), (false_alarms + 2) / (len(theirs) + 2))
        tests.append((shown.max(), sign * weights, cuts[shown.argmax()], sign > 0))
    return max(tests, key=lambda test: test[0])[1:]


def lower_bound(case: Case, choosing: int, counted: int, risk: float) -> float:
    """A lower bound on ε at the case's δ. The runs that are counted are made after the test is fixed."""
    bound = partial(epsilon_shown, runs=counted, delta=case.delta, risk=risk)
    weights, cut, side = choose_test(case.runs(False, choosing), case.runs(True, choosing), bound)
    rates = ((case.runs(each, counted) @ weights > cut).mean() for each in (side, not side))
    return max(float(bound(*rates)), 0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=600, help="counted runs on each table; a quarter as many choose"
    )
    parser.add_argument("--only", default="", help="audit only the calls whose name holds this text")
    arguments = parser.parse_args()
    bound = partial(lower_bound, choosing=arguments.runs // 4, counted=arguments.runs, risk=0.05)
    print(
        "| Call | The person | ε | δ | As shipped | Fault | With the fault |\n|---|---|--:|--:|--:|---|--:|"
    )
    for many_rows, delta in ((False, 0.0), (True, 0.01)):
        for name, case in cases(1, delta, many_rows).items():
            if arguments.only not in name:
                continue
            shipped = bound(case)
            with case.fault():
                faulty = bound(case)
            print(
                f"| `{name}` | {f'{MANY} rows' if many_rows else 'one row'} | {case.epsilon:g} | {case.delta:g} "
                f"| {shipped:.2f} | {case.fault.__name__.replace('_', ' ')} | {faulty:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
