"""A real cluster of worker processes on loopback. One file, so that parallel test runs start few of them."""

import gc
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from itertools import chain

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import replay
from distributed import LocalCluster
from wards import SCHEMA, wards

import privmic
from privmic.api.checked_input import check_input
from privmic.curator.backends.cluster import connection, pieces, shuffle
from privmic.curator.backends.cluster import store as stores
from privmic.errors import InputError, PrivMICError
from privmic.synthesis.marginals import rounds

pytestmark = pytest.mark.xdist_group("cluster")

VISITS = (
    wards(1500, max_visits=5)
    .select("patient", "age", "dose", "ward", "died")
    .sample(fraction=1, shuffle=True, seed=0)
)
PUBLIC = {"columns": {name: SCHEMA["columns"][name] for name in VISITS.columns[1:]}}
UNITS = {"by id": {"id": "patient", "max_rows": 2}, "by row": {"id": None, "drop": "patient"}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(
        host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1, processes=True,
        local_directory=tmp_path_factory.mktemp("spill"), silence_logs=logging.CRITICAL,
    ) as started:  # fmt: skip
        yield started


@pytest.fixture(scope="module")
def client(cluster):
    with cluster.get_client() as connected:
        yield connected


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    """So that a small table has several, takes two stages to shuffle, and is thinned for contests."""
    monkeypatch.setattr(pieces, "_CELLS_A_PARTITION", 0)
    monkeypatch.setattr(pieces, "_MIN_ROWS", 1600)
    monkeypatch.setattr(shuffle, "_MAX_WAYS", 2)
    monkeypatch.setattr(rounds, "_SCORED_ROWS", 1000)


def saved(folder, *parts):
    for number, part in enumerate(parts):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


@pytest.fixture
def parts(tmp_path):
    """A part that must be cut, an empty one, and one whose dtypes differ."""
    retyped = VISITS[2500:].with_columns(pl.col("age").cast(pl.Float64), pl.col("dose").cast(pl.String))
    return saved(tmp_path, VISITS[:2500], VISITS[:0], retyped)


def assert_same_truths(monkeypatch, call, here, there, meanwhile=lambda: None):
    """With either set of keywords, every true answer is equal and, given the same noise, so is the result."""

    def check(before, after, *_):
        if isinstance(before, pl.DataFrame):
            assert dict(before.iter_rows()) == dict(after.iter_rows())
        else:
            np.testing.assert_array_equal(before, after)
        meanwhile()

    for name in replay.TRUTH_CHECKS:
        monkeypatch.setitem(replay.TRUTH_CHECKS, name, check)
    recording = replay.assert_replays(lambda where: call(**where), here, [there])
    assert len(recording.entries) > 2


def answers(store, question):
    return store.ask(lambda partition: [question(partition)], lambda parts: list(chain(*parts)))


def command(parts, scheduler):
    options = ["--epsilon", "50", "--id", "patient", "--people", "--json", "--scheduler", scheduler]
    return subprocess.run(
        [sys.executable, "-m", "privmic", "stats", parts, *options], capture_output=True, text=True
    )


def release(**options):
    result = privmic.release(epsilon=8, target="died", **options)
    return result.receipt, pl.DataFrame(result.table).rows()


def mic(**options):
    return privmic.private_mic(epsilon=8, **options).receipt


def stats(**options):
    asked = {"by": "ward", "where": "age>=30", "count": True, "mean": "dose", "median": "age"}
    return privmic.stats(epsilon=8, schema=PUBLIC, **asked, **options).polars.rows()


def tabulate(**options):
    return privmic.tabulate(epsilon=8, schema=PUBLIC, table=["ward,died", "age:20"], **options).polars.rows()


def regress(**options):
    asked = {"outcome": "died", "predictor": ["age", "ward"], "family": "logistic"}
    return privmic.regress(epsilon=8, schema=PUBLIC, **asked, **options).polars.rows()


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (release, UNITS["by id"]),
        (release, {"id": "patient"}),
        (release, {"id": "patient", "order": "age"}),
        (tabulate, {"id": "patient"}),
        (regress, {"id": "patient"}),
        (release, UNITS["by row"] | {"schema": PUBLIC}),
        (release, UNITS["by row"] | {"schema": PUBLIC, "method": "rows"}),
        (mic, UNITS["by id"] | {"schema": PUBLIC}),
        (stats, {"id": "patient", "max_rows": 3, "max_group_rows": 1}),
    ],
)
def test_true_answers_equal_those_in_process(monkeypatch, client, parts, call, options):
    there = {"data": parts, "scheduler": client}
    assert_same_truths(monkeypatch, call, {"data": VISITS} | options, there | options)


def test_questions_about_single_columns_share_one_pass(monkeypatch, client, parts):
    passes, ask = [], stores.ClusterStore.ask
    monkeypatch.setattr(stores.ClusterStore, "ask", lambda *given: passes.append(1) or ask(*given))
    privmic.private_mic(parts, epsilon=8, scheduler=client, **UNITS["by id"])
    assert len(passes) <= 7


def test_a_column_of_too_many_values_is_counted_where_it_lies(monkeypatch, client, parts):
    def without_dose(parts):
        return {name: tally for name, tally in merge(parts).items() if name != "dose"}

    merge = stores.merge_tallies
    monkeypatch.setattr(stores, "merge_tallies", without_dose)
    options = UNITS["by id"]
    assert_same_truths(
        monkeypatch, mic, {"data": VISITS} | options, {"data": parts, "scheduler": client} | options
    )


@pytest.mark.parametrize(("scheduler", "unit"), [("the default client", "by id"), ("threads", "by row")])
def test_a_dask_frame_gives_the_same_answers(monkeypatch, client, scheduler, unit):
    frame, options = VISITS.to_pandas().astype({"ward": "category"}), UNITS[unit] | {"schema": PUBLIC}
    with dask.config.set(scheduler="threads" if scheduler == "threads" else client):
        lazy = dd.concat([dd.from_pandas(frame[:0], npartitions=1), dd.from_pandas(frame, npartitions=3)])
        assert_same_truths(monkeypatch, mic, {"data": frame} | options, {"data": lazy} | options)
        assert isinstance(privmic.stats(lazy, epsilon=1, id="patient", count=True).table, pd.DataFrame)


def test_a_person_is_whole_however_each_part_stores_their_id(client, tmp_path):
    numbers = pl.DataFrame({"patient": np.arange(1600), "age": 40})
    stored = [pl.Int16, pl.Float64, pl.String, pl.Decimal(8, 2)]
    folder = saved(tmp_path, *(numbers.cast({"patient": dtype}) for dtype in stored))
    store = check_input(folder, 1, {"id": "patient", "scheduler": client}).store
    sizes = answers(store, lambda partition: Counter(Counter(partition.people.tolist()).values()))
    assert len(sizes) == 4
    assert sum(sizes, Counter()) == {4: 1600}


def test_a_table_too_large_for_the_workers_is_written_to_disk_once(monkeypatch, cluster, client, parts):
    def written():
        return client.run(lambda dask_worker: dask_worker.data.cumulative_metrics["disk-write", "count"])

    monkeypatch.setattr(stores, "_MEMORY_SHARE", 0)
    monkeypatch.setattr(pieces, "_MIN_ROWS", 800)  # Dask places tasks on under five partitions anywhere
    # A worker that takes over another's task would write a copy of its own.
    monkeypatch.setattr(cluster.scheduler.extensions["stealing"], "put_key_in_stealable", lambda task: None)
    before = written()
    store = check_input(parts, 1, {"id": "patient", "scheduler": client}).store
    heights = answers(store, lambda partition: partition.height)
    assert answers(store, lambda partition: partition.height) == heights
    assert sum(heights) == VISITS.height
    assert sum(written().values()) - sum(before.values()) == len(heights)


def test_changes_in_a_row_take_one_pass_and_a_small_sample_none(monkeypatch, client, parts):
    store, started = check_input(parts, 1, {"id": "patient", "scheduler": client}).store, []
    monkeypatch.setattr(
        stores, "tasks", lambda name, *rest: started.append(name) or connection.tasks(name, *rest)
    )
    fewer = store.derive(lambda partition: partition.take(np.arange(100)))
    sample = fewer.derive(lambda partition: partition.take(np.arange(10)))
    for _ in range(2):
        assert answers(sample, lambda partition: partition.height) == [10 * len(store.partitions)]
    assert started == ["derive"]


def test_conventions_and_notices_come_from_all_parts(client, tmp_path, caplog):
    unsure, telling = (
        pl.DataFrame({"day": [day] * 1600, "age": 200}) for day in ("01/02/2024", "13/02/2024")
    )
    schema = {"columns": {"day": {"type": "date"}, "age": SCHEMA["columns"]["age"]}}
    store = check_input(
        saved(tmp_path, unsure, telling), 1, {"id": None, "schema": schema, "scheduler": client}
    ).store
    assert answers(store, lambda partition: partition.columns["day"].texts()[0]) == [
        "2024-02-01",
        "2024-02-13",
    ]
    assert "3,200 cells outside its range" in caplog.text


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"patient": [None], "day": ["13/02/2024"]}, r"'patient' is blank at .*1\.parquet row 1"),
        ({"patient": ["b"], "day": ["02/13/2024"]}, "has the day first"),
        ({"patient": ["A"], "day": ["13/02/2024"]}, "differ only in letter case"),
        ({"patient": ["b"], "day": [[1]]}, "holds List values"),
        ({"patient": ["b"], "other": [1]}, "differ over the columns"),
    ],
)
def test_bad_input_in_any_part_is_refused_before_spending(client, tmp_path, last, cause):
    folder = saved(tmp_path, pl.DataFrame({"patient": ["a"] * 1600, "day": "13/02/2024"}), pl.DataFrame(last))
    with pytest.raises(InputError, match=cause):
        check_input(folder, 1, {"id": "patient", "scheduler": client})


def test_what_a_cluster_cannot_read_is_refused(client, tmp_path):
    VISITS.write_csv(tmp_path / "visits.csv")
    refused = {"reads Parquet": tmp_path / "visits.csv", "in memory": VISITS}
    for cause, data in (refused | {"has no rows": saved(tmp_path, VISITS[:0]) / "0.parquet"}).items():
        with pytest.raises(InputError, match=cause):
            check_input(data, 1, {"id": "patient", "scheduler": client})


def test_a_scheduler_that_does_not_answer_gets_one_line(monkeypatch, parts):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            check_input(parts, 1, {"id": "patient", "scheduler": f"tcp://127.0.0.1:{deaf.getsockname()[1]}"})


def test_a_malformed_address_gets_one_line(parts):
    done = command(parts, "nosuch://127.0.0.1")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_workers_with_other_software_are_refused(monkeypatch, client, parts):
    monkeypatch.setattr(connection, "__version__", "0")
    with pytest.raises(PrivMICError, match="install the same"):
        check_input(parts, 1, {"id": "patient", "scheduler": client})


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_call_leaves_no_connection_and_no_rows_behind(cluster, client, parts):
    before = set(cluster.scheduler.clients)
    stats(data=parts, id="patient", scheduler=cluster.scheduler_address)
    gc.collect()
    eventually(lambda: set(cluster.scheduler.clients) <= before and not any(client.has_what().values()))


def test_the_command_takes_a_scheduler(cluster, parts):
    done = command(parts, cluster.scheduler_address)
    assert json.loads(done.stdout)["table"][0]["people"] == pytest.approx(1500, abs=20)
    assert not done.stderr


def test_a_worker_killed_mid_run_changes_no_answer(monkeypatch, client, parts):
    asked, killed = iter(range(10_000)), []

    def kill_a_worker():
        if next(asked) == 3:  # people are bounded, and more questions follow
            held = client.has_what()
            killed.append(max(held, key=lambda worker: len(held[worker])))
            assert held[killed[0]]
            os.kill(client.run(os.getpid)[killed[0]], signal.SIGKILL)

    options = UNITS["by id"] | {"schema": PUBLIC}
    there = {"data": parts, "scheduler": client}
    assert_same_truths(monkeypatch, release, {"data": VISITS} | options, there | options, kill_a_worker)
    assert killed[0] not in client.nthreads()


def test_a_part_that_changed_is_not_read_again(client, tmp_path):
    """The worker dies inside a task, and takes the only partition with it."""
    store = check_input(saved(tmp_path, VISITS[:100]), 1, UNITS["by row"] | {"scheduler": client}).store
    assert answers(store, lambda partition: partition.height) == [100]
    saved(tmp_path, VISITS[1:101])

    def die_once(partition):
        if not (tmp_path / "_died").exists():
            (tmp_path / "_died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(PrivMICError, match="gave other rows"):
        answers(store, die_once)


def test_a_worker_on_another_python_is_refused_before_it_is_sent_any_code(client, parts, monkeypatch):
    versions = client.get_versions(check=False)
    next(iter(versions["workers"].values()))["host"]["python"] = "3.2.6.final.0"
    monkeypatch.setattr(client, "get_versions", lambda check: versions)
    monkeypatch.setattr(client, "run", None)
    with pytest.raises(InputError, match=r"runs Python 3\.2, not"):
        privmic.stats(parts, epsilon=1, id="patient", count=True, scheduler=client)
