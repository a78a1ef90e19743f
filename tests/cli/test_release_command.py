import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import polars as pl
import pytest
from wards import wards

from privmic.cli.app import main

pytestmark = pytest.mark.usefixtures("seeded_noise")


@pytest.fixture
def privmic(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds visits.csv, and gives its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.Logger.addHandler", lambda logger, handler: None)
    wards(4000, max_visits=2).select("patient", "age", "ward", "died").write_csv("visits.csv")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["privmic", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def files(folder):
    return sorted(path.name for path in folder.iterdir())


def test_release_writes_a_table_a_receipt_and_a_model(privmic, tmp_path):
    status, out, _ = privmic(
        "release visits.csv --id patient --target died --epsilon 4 -o out.csv --model m.json"
    )
    assert status == 0
    assert "ε = 4, δ = 1e-09 for one 'patient'" in out
    assert "█" in next(line for line in out.splitlines() if line.startswith("age"))
    assert "m.json" in out
    assert " \n" not in out
    assert files(tmp_path) == ["m.json", "out.csv", "out.receipt.json", "visits.csv"]
    receipt = json.loads((tmp_path / "out.receipt.json").read_text())
    assert (receipt["epsilon"], receipt["delta"], receipt["method"]) == (4, 1e-9, "mic")
    assert pl.read_csv("out.csv").shape == (receipt["rows"], 3)
    assert privmic("sample m.json -o more.parquet --rows 7 --seed 1 --where ward=B")[0] == 0
    assert pl.read_parquet("more.parquet")["ward"].to_list() == ["B"] * 7


def test_a_discovered_schema_is_reused_and_its_cost_is_added(privmic, tmp_path):
    assert privmic("schema visits.csv --id patient --epsilon 1.5 -o s.toml")[0] == 0
    schema = tomllib.loads((tmp_path / "s.toml").read_text())
    assert [column["type"] for column in schema["columns"].values()] == [
        "id",
        "integer",
        "category",
        "category",
    ]
    _, out, _ = privmic("release visits.csv --schema s.toml --epsilon 1 --rows 50 -o out.csv --json")
    assert [json.loads(out)[key] for key in ("epsilon", "total_epsilon", "total_delta", "rows")] == [
        1,
        2.5,
        2e-9,
        50,
    ]


def test_a_blank_form_holds_the_names_alone_and_can_be_used(privmic, tmp_path):
    assert privmic("schema visits.csv -o s.toml --drop ward")[0] == 0
    assert tomllib.loads((tmp_path / "s.toml").read_text())["columns"] == {
        "patient": {},
        "age": {},
        "died": {},
    }
    assert privmic("release visits.csv --schema s.toml --id patient --epsilon 4 -o out.csv")[0] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o out.csv", "--id COLUMN"),
        ("-o out.csv --id patient --no-id", "contradict"),
        ("-o out.csv --id patent", "Did you mean 'patient'"),
        ("-o out.csv --id patient --target dead", "Did you mean 'died'"),
        ("-o out.csv --id patient --target patient", "never released"),
        ("-o out.csv --no-id --max-rows 3", "needs --id"),
        ("-o out.csv --id patient --max-rows 0", "--max-rows"),
        ("-o out.csv --id patient --rows -1", "--rows"),
        ("-o out.csv --id patient --keep age", "two or three"),
        ("-o out.csv --id patient --method magic", "--method"),
        ("-o out.csv --id patient --delta 0", "δ > 0"),
        ("-o visits.csv --id patient", "never written over"),
        ("-o out.csv --id patient --model visits.csv", "never written over"),
        ("-o nowhere/out.csv --id patient", "folder does not exist"),
        ("-o out.csv --no-id --drop patient --linked", "--linked needs --id"),
        ("-o out.csv --id patient --linked --rows 5", "give --people"),
        ("-o out.csv --id patient --people 5", "needs --linked"),
        ("-o out.docx --id patient", "format"),
        ("--id patient", "'--output' / '-o'. See `privmic release --help`."),
        ("-o out.csv --id patient --rows many", "--rows"),
        ("-o out.csv --id patient --traget died", "--target"),
    ],
)
def test_bad_usage_gets_one_line_and_costs_nothing(privmic, tmp_path, options, cause):
    privmic("ledger create book.db --epsilon 10")
    status, out, errors = privmic(f"release visits.csv --epsilon 1 --ledger book.db {options}")
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert files(tmp_path) == ["book.db", "visits.csv"]
    assert json.loads(privmic("ledger show book.db --json")[1])["spent_epsilon"] == 0


def test_a_blank_id_is_refused(privmic, tmp_path):
    (tmp_path / "gap.csv").write_text("patient,age\np1,30\n,40\np3,50\n")
    status, _, errors = privmic("release gap.csv --id patient --epsilon 1 -o out.csv")
    assert status == 2
    assert "blank" in errors


def test_a_release_past_the_ledger_writes_nothing(privmic, tmp_path):
    privmic("ledger create book.db --epsilon 4")
    status, out, _ = privmic("release visits.csv --id patient --epsilon 4 --ledger book.db -o first.csv")
    assert (status, out.splitlines()[-1]) == (0, "book.db has nothing left.")
    assert privmic("release visits.csv --id patient --epsilon 1 --ledger book.db -o second.csv")[0] == 3
    assert files(tmp_path) == ["book.db", "first.csv", "first.receipt.json", "visits.csv"]


def test_an_interrupt_leaves_no_output(privmic, tmp_path, monkeypatch):
    def interrupted(*_):
        yield pl.DataFrame({"age": [1]})
        raise KeyboardInterrupt

    monkeypatch.setattr("privmic.api.released.Release.batches", interrupted)
    assert privmic("release visits.csv --id patient --epsilon 4 -o out.csv")[0] == 130
    assert files(tmp_path) == ["visits.csv"]


@pytest.mark.parametrize(("line", "expected"), [("", 2), ("ledger", 2), ("release --help", 0)])
def test_help_is_no_error(privmic, line, expected):
    status, out, errors = privmic(line)
    assert (status, errors) == (expected, "")
    assert "Usage" in out
    assert "<bool>" not in out


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_the_command_quietly(tmp_path, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "privmic", "ledger", "create", "book.db", "--epsilon", "1", *options]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path, env=buffered)
    os.close(writer)
    assert (run.returncode, run.stderr) == (1, b"")
    assert files(tmp_path) == ["book.db"]


def test_help_imports_nothing_heavy():
    code = "import sys, privmic.cli.app; print({'numpy', 'polars', 'numba', 'pydantic'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "set()\n"
    )


def test_an_option_that_takes_one_value_is_refused_twice(privmic):
    status, _, errors = privmic("release visits.csv --id patient --epsilon 1 --epsilon=9 -o out.csv")
    assert (status, errors) == (2, "error: --epsilon is given 2 times, but takes one value: keep one.\n")


@pytest.mark.parametrize(("method", "kept"), [("mic", "out.model.json"), ("rows", "out.rows.jsonl")])
def test_what_was_paid_for_outlives_a_full_disk(privmic, tmp_path, monkeypatch, method, kept):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("privmic.api.released.write_table", full)
    (tmp_path / "out.receipt.json").write_text("an earlier release's")
    status, _, errors = privmic(f"release visits.csv --id patient --epsilon 4 --method {method} -o out.csv")
    (receipt,) = tmp_path.glob("*-out.receipt.json")
    assert status == 2
    assert (
        f"No space left on device. The budget is spent, and what it bought is in {kept} and {receipt.name}."
        in errors
    )
    assert files(tmp_path) == sorted([kept, receipt.name, "out.receipt.json", "visits.csv"])
    assert json.loads(receipt.read_text())["epsilon"] == 4
    assert method == "rows" or privmic(f"sample {kept} -o again.csv")[0] == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gets_one_line():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "privmic", "plan", "--epsilon", "1"]
        run = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (1, "error: Cannot print the result: No space left on device.\n")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_no_traceback_and_no_file(tmp_path, stop):
    wards(3000).write_csv(tmp_path / "visits.csv")
    options = "release visits.csv --no-id --epsilon 5 --rows 1000000000 -o out.csv.gz"
    child = subprocess.Popen(
        [sys.executable, "-m", "privmic", *options.split()], cwd=tmp_path, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    )  # fmt: skip
    while child.poll() is None and len(files(tmp_path)) < 3:
        time.sleep(0.01)
    child.send_signal(stop)
    assert (child.communicate(timeout=60)[1], child.returncode) == (b"", 128 + stop)
    assert files(tmp_path) == ["visits.csv"]


def test_a_damaged_compile_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loop.py").write_text(
        "from privmic.compiled import compiled\n@compiled()\ndef twice(x): return 2 * x\n"
    )
    command = [sys.executable, "-c", "import loop; assert loop.twice(2) == 4"]
    subprocess.run(command, cwd=tmp_path, check=True)
    for pattern in ("*.nbc", "*.nbi"):
        (cached,) = tmp_path.rglob(pattern)
        cached.write_bytes(cached.read_bytes()[:40])
        subprocess.run(command, cwd=tmp_path, check=True)
        assert cached.stat().st_size > 40
    command[-1] += " and loop.twice.stats.cache_hits"
    subprocess.run(command, cwd=tmp_path, check=True)


def test_a_linked_release_and_more_people_from_its_model(privmic, tmp_path):
    assert "--linked" in privmic("release visits.csv --id patient --epsilon 4 -o out.csv")[1]
    status, out, _ = privmic(
        "release visits.csv --id patient --linked --people 70 --epsilon 4 -o out.csv --model m.json"
    )
    table = pl.read_csv(tmp_path / "out.csv")
    assert (status, table["patient"].n_unique()) == (0, 70)
    assert f"Released {len(table)} rows" in out
    assert "--people" in privmic("sample m.json --rows 9 -o more.csv")[2]
    privmic("sample m.json --people 9 -o more.csv")
    assert pl.read_csv(tmp_path / "more.csv")["patient"].n_unique() == 9
