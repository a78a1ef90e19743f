import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tabular import read, saved, texts

from privmic.errors import InputError
from privmic.io.reading import read_table
from privmic.io.style import to_library

ENDINGS = "parquet xlsx jsonl csv.gz feather zip dta sav xpt sas7bdat db ods"


def test_pandas_nullable_dtypes_and_mixed_objects():
    frame = pd.DataFrame(
        {
            "whole": pd.array([1, None, 3], "Int64"),
            "truth": pd.array([True, None, False], "boolean"),
            "mixed": [True, 1.0, date(1500, 1, 2)],
            "zones": [pd.Timestamp("2024-01-01 12:00+01:00"), pd.NaT, pd.Timestamp("2024-01-01 06:00-05:00")],
            "single": np.array([0.1, np.nan, np.inf], np.float32),
            7: [None] * 3,
        },
        index=["Ann", "Bob", "Bob"],
    )
    assert read(frame) == {
        "whole": ["1", None, "3"],
        "truth": ["true", None, "false"],
        "mixed": ["true", "1", "1500-01-02"],
        "zones": ["2024-01-01T11:00:00", None, "2024-01-01T11:00:00"],
        "single": ["0.1", None, "inf"],
        "7": [None] * 3,
    }


@pytest.mark.parametrize(
    ("library", "convert"), [("pandas", pd.DataFrame), ("polars", pl.from_pandas), ("arrow", pa.table)]
)
def test_a_categorical_is_noted_and_its_unused_levels_are_not_read(library, convert):
    table = read_table(
        convert(pd.DataFrame({"^c$": pd.Categorical(["a", None], ["secret", "a"]), "n": [1, 2]}))
    )
    assert (table.style.library, table.style.categorical) == (library, {"^c$"})
    assert set(table.columns["^c$"].values) == {"a", None}


@pytest.mark.parametrize("gaps", [0, 1])
def test_returned_dtypes_do_not_depend_on_gaps(gaps):
    frame = pl.DataFrame(
        {"n": [1], "b": [True], "d": [date(1500, 1, 1)], "c": pl.Series(["a"], dtype=pl.Enum(["a"]))}
    )
    returned = to_library(pl.concat([frame, frame.clear(gaps)]), "pandas")
    assert list(map(str, returned.dtypes)) == ["Int64", "boolean", "datetime64[ms]", "category"]


def test_ids_stay_distinct_and_as_typed(tmp_path):
    ids = [str(2**53), str(2**53 + 1), "007", "7", "1e3", "1000", "1.10", "1.1", "999"]
    path = saved(tmp_path, "Who,x\n" + "".join(f"{person},1\n" for person in ids))
    assert read(path, id_column="who", missing=("999",))["who"] == ids
    assert read(pl.DataFrame({"who": [2**62, 2**62 + 1]}), id_column="who")["who"] == [
        str(2**62),
        str(2**62 + 1),
    ]
    with pytest.raises(InputError, match="too large to tell people apart"):
        read(pl.DataFrame({"who": [2.0**60]}), id_column="who")


def test_nested_values_are_refused_unless_dropped():
    frame = pl.DataFrame({"a": [1], "b": [[1]]})
    with pytest.raises(InputError, match="'b' holds List"):
        read(frame)
    assert read(frame, drop=["b"]) == {"a": ["1"]}


@pytest.mark.parametrize("name", [f"t.{ending}" for ending in ENDINGS.split()])
@pytest.mark.parametrize("content", [b"", b"PAR1\xff[[[ not a table PAR1"])
def test_a_damaged_file_is_an_input_error(tmp_path, name, content):
    with pytest.raises(InputError, match=name):
        read(saved(tmp_path, content, name))


def test_many_batches_and_many_distinct_values_come_back_in_order():
    numbers = np.random.default_rng(0).integers(0, 10**8, 1_100_000)
    frame = pl.DataFrame({"n": numbers, "t": "person number " + pl.Series(numbers).cast(pl.String)})
    for name, cells in read_table(frame, id_column="t").columns.items():
        assert cells.values.is_unique().all()
        assert cells.values.gather(cells.index).equals(frame[name])


def test_reading_text_imports_no_optional_library(tmp_path):
    script = (
        "import sys; from privmic.io.reading import read_table; read_table(sys.argv[1]);"
        "assert not {'pandas', 'pyarrow', 'fastexcel', 'xlsxwriter', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, saved(tmp_path, "a,b\n1,x\n")]).returncode == 0


def test_a_lazy_frame_is_read():
    assert texts(read_table(pl.LazyFrame({"a": [1]}))) == {"a": ["1"]}
