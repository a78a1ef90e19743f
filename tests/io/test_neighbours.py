"""In accepted files that differ by one person's rows, the names and all other cells read the same."""

import random
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tabular import read, saved

from privmic.errors import InputError
from privmic.io.conventions import dates
from privmic.io.flagged_cells import added
from privmic.io.formats.frames import FrameSource
from privmic.io.plan import plan_reading
from privmic.io.raw_columns import RawColumns, settle
from privmic.io.reading import ReadOptions, read_table
from privmic.schema.cells import Cells
from privmic.schema.literals.clocks import read_durations
from privmic.schema.schema import load_schema

CELLS = [
    *("1", "1.234", "1,234", "2.5", "2,5", "1.234,5", "01/02/2024", "13/02/2024", "02/13/2024", "2024-01-02"),
    *("", "NA", "None", "x", "é", "a;b", "a\tb", "a|b", "two\nlines", 'say "hi"', "007"),
]
ODD_LINES = [
    b"caf\xe9,1",
    b"\xef\xbb\xbfp,q",
    b"p;q;r;s",
    b"p,q,r,s",
    b"p\tq",
    b"p",
    b'5" disk,1',
    b'"open,1',
]


def line(cells, separator):
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells).encode()


def accepted(path):
    try:
        return read(path)
    except InputError:
        return None


def compare_neighbours(folder, trials):
    """How many accepted pairs there were, and those in which a shared cell or a name read differently."""
    generator, pairs, leaks = random.Random(0), 0, []
    for _ in range(trials):
        separator, width = generator.choice(",;\t"), generator.choice([1, 2, 2])
        top = [b"A title"] * generator.randrange(2) + [line(["a", "b"][:width], separator)]
        rows = [line(generator.choices(CELLS[:10], k=width), separator) for _ in range(2)]
        before = accepted(saved(folder, b"\n".join(top + rows)))
        for _ in range(6 if before else 0):
            person = generator.choice([line(generator.choices(CELLS, k=width), separator)] * 24 + ODD_LINES)
            is_first = generator.random() < 0.5
            lines = top + ([person] * 2 + rows if is_first else rows + [person] * 2)
            if after := accepted(saved(folder, b"\n".join(lines))):
                pairs += 1
                shared = [(name, cells[-2:] if is_first else cells[:2]) for name, cells in after.items()]
                leaks += [lines] * (shared != list(before.items()))
    return pairs, leaks


def test_one_person_changes_no_other_cell(tmp_path):
    pairs, leaks = compare_neighbours(tmp_path, 100)
    assert pairs > 100
    assert leaks == []


def test_that_test_finds_a_date_order_guessed_from_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(dates, "settle_day_first", lambda report: bool(report.of("day first")))
    assert compare_neighbours(tmp_path, 50)[1]


def test_partitions_share_their_evidence():
    sources = [FrameSource(pl.DataFrame({"d": [day]})) for day in ("01/02/2024", "13/02/2024", "02/13/2024")]
    plan = plan_reading(sources[0], None, ReadOptions(), (), None)
    drafts = [RawColumns(source.batches(["d"]), plan) for source in sources]
    columns, _ = drafts[0].finish(settle(added(part.evidence() for part in drafts[:2]), plan))
    assert columns["d"].texts().to_list() == ["2024-02-01"]
    with pytest.raises(InputError, match="day first"):
        settle(added(part.evidence() for part in drafts), plan)


KINDS = [
    ["2024.03", "3.2024", "2024", "2024-01-02", "-", "1,5", "13/02/2024"],
    [
        "$950",
        "$1,200",
        "1.200 kr",
        "36,4",
        "41.6%",
        "2,5 %",
        "<2",
        "<1,000",
        "(950)",
        "250.80",
        "1.234",
        "1,2",
    ],
    [
        "13/02/24",
        "01/02/24",
        "02/13/24",
        "85/03/14",
        "14.3.21",
        "14.10.21",
        "14-Mar-35",
        "20210314",
        "Mar 2024",
    ],
    ["14 listopada 2021", "14 ožujka 2021", "14 marca 2021", "1 lip 2021", "14. März 2021", "14 March 2021"],
    ["14:05", "26:03:04", "PT90S", "2024-03-31 02:30", "2024-01-02T00:30+01:00", "44562", "22000", "905"],
]
DECLARED = [
    *({}, {}, {}, {"type": "float"}, {"type": "duration"}, {"type": "date", "format": "%d/%m/%y"}),
    *({"type": "date", "range": ["1920-01-01", "2010-01-01"]}, {"type": "datetime", "zone": "Europe/Madrid"}),
]


def readings(source, declared, rows):
    """All that the curator can ask of the first rows, or None if the table is refused."""
    try:
        cells = read_table(source, load_schema({"columns": {"a": declared}})).columns["a"]
    except InputError:
        return None
    lines = [cells.numbers(line) for line in ("float", "datetime", "time", "duration")]
    found = (cells.kinds(), cells.labels(), cells.texts(), cells.booleans(), *lines)
    return [[str(each[int(place)]) for place in cells.index[:rows]] for each in found]


def compare_readings(folder, trials):
    generator, pairs, leaks = random.Random(1), 0, []
    for _ in range(trials):
        kind, declared, separator = (generator.choice(each) for each in (KINDS, DECLARED, ",;"))
        tables = [generator.sample(kind, 2)]
        tables += [tables[0] + [generator.choice(kind)] * 3 for _ in range(3)]
        lines = [[line([cell, "1"], separator) for cell in ["a", *table]] for table in tables]
        before, *after = (readings(saved(folder, b"\n".join(each)), declared, 2) for each in lines)
        accepted = [each for each in after if each and before]
        pairs += len(accepted)
        leaks += [tables for each in accepted if each != before]
    return pairs, leaks


def test_nor_any_amount_time_or_date_however_it_is_written(tmp_path):
    pairs, leaks = compare_readings(tmp_path, 120)
    assert pairs > 100
    assert leaks == []


def test_that_test_finds_a_language_guessed_from_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(
        dates, "_settle_months", lambda report: {"listopada": 10 if report.of("name ozujka") else 11}
    )
    monkeypatch.setitem(globals(), "KINDS", [["14 listopada 2021", "14 ožujka 2021", "14 March 2021"]])
    assert compare_readings(tmp_path, 20)[1]


@pytest.mark.parametrize(
    "declared", [{}, *({"type": each, "zone": "+05:30"} for each in ("date", "datetime"))]
)
@pytest.mark.parametrize(
    "cell",
    [
        20210314,
        44562.5,
        time(14, 5),
        timedelta(-1, 5, 7),
        datetime(2024, 1, 2, 23),
        datetime(2024, 1, 2, 23, tzinfo=UTC),
    ],
)
def test_a_person_who_turns_a_column_into_objects_changes_no_other_cell(cell, declared):
    typed, mixed = (pd.DataFrame({"a": cells}) for cells in ([cell], [cell, "2024-01-01"]))
    if (before := readings(typed, declared, 1)) is not None:
        assert readings(mixed, declared, 1) == before


def test_nor_does_one_whose_cell_keeps_a_column_of_distinct_floats_as_text():
    odd = [
        "1.0",
        "-0.0",
        "1e+22",
        "1e-07",
        "0.100000",
        "123456789012345",
        "20210314",
        "-inf",
        "NA",
        "",
        "1.234",
    ]
    cells = [*odd, *map(str, np.random.default_rng(0).normal(size=2_000))]
    before, after = (pl.DataFrame({"a": each}) for each in (cells, [*cells, "x"]))
    assert [read_table(each).columns["a"].values.dtype for each in (before, after)] == [pl.Float64, pl.String]
    assert readings(before, {}, len(cells)) == readings(after, {}, len(cells))


@pytest.mark.parametrize("cell", ["2024-03-14 10:30:", "14 Mar 2024 10:30: PM"])
@pytest.mark.parametrize("other", ["20240101T120000", "1.1.2024 12.00"])
def test_a_compact_or_dotted_time_mends_no_other_cell(cell, other):
    before, after = (readings(pl.DataFrame({"a": each}), {}, 1) for each in ([cell], [cell, other]))
    assert before is not None
    assert before == after


def test_a_duration_has_the_same_bits_wherever_it_stands():
    amounts = np.random.default_rng(0).random((200, 5)) * [1e5, 7, 24, 60, 60]
    cells = pl.Series(["{:.4f}w {:.3f}d {:.3f}h {:.3f}m {:.3f}s".format(*each) for each in amounts])
    shifted = (
        read_durations(cells[1:]),
        np.concatenate([read_durations(cells[at : at + 1]) for at in range(1, 200)]),
    )
    assert (np.array(shifted) == read_durations(cells)[1:]).all()


@pytest.mark.filterwarnings("error")
def test_an_endless_duration_gives_no_warning():
    assert Cells.of(pl.Series(["9" * 305 + ":00", "9" * 305 + " days 1:00"])).numbers("duration").min() > 1e30
