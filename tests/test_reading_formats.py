"""Workbooks, Parquet, and the limits on what a file may ask for."""

import datetime
import gzip
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from test_reading import in_a_folder, read  # noqa: F401

import echokern as ek


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read_book(book, **options):
    book.save("in.xlsx")
    return ek.read_table("in.xlsx", **options)


def test_the_decimal_mark_is_only_for_cells_of_text():
    book = workbook([["t", "u"], [0, 2.964], [0.5, "1.234,5"], [1, 1.5e-20], [1.5, "#DIV/0!"], [2, 1000]])
    table = read_book(book, decimal=",")
    assert_array_equal(table["u"], [2.964, 1234.5, 1.5e-20, np.nan, 1000])
    assert_array_equal(table.index, np.arange(5) / 2)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_the_first_visible_sheet_is_read(state):
    book = workbook([["lookup"], [9], [7], [8]])
    book.active.sheet_state = state
    shown = book.create_sheet("Data")
    for row in (["u"], [1], [5], [2]):
        shown.append(row)
    book.active = shown
    table = read_book(book)
    assert table.to_dict("list") == {"u": [1, 5, 2]}
    assert "'Data'" in table.attrs["summary"]


def test_durations():
    def spans(*hours):
        return [datetime.timedelta(hours=each) for each in hours]

    elapsed = [datetime.timedelta(minutes=20 * step) for step in range(80)]
    table = read_book(workbook([["run", "u"], *zip(elapsed, np.arange(80) % 7, strict=True)]))
    assert list(table.index) == elapsed
    days = [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]
    table = read_book(workbook([["worked", "day"], *zip(spans(7.5, 26, 49.25), days, strict=True)]))
    assert (list(table.index), list(table["worked"])) == (days, [7.5, 26, 49.25])
    assert "as hours" in table.attrs["summary"]
    table = read_book(workbook([["day", "at", "u"], *zip(days[:1] * 3, spans(0, 6, 12), [4, 1, 2], strict=True)]))
    assert list(table.index) == list(pd.date_range("2024", periods=3, freq="6h"))


def test_formatting_far_from_the_table_is_harmless():
    book = workbook([["u"], [1], [5], [2]])
    book.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    assert list(read_book(book)["u"]) == [1, 5, 2]


@pytest.mark.parametrize("folder", ["parts", "table.parquet"])
def test_a_folder_of_parquet_parts(folder, rng):
    frame = pd.DataFrame({"u": rng.normal(size=120)}, pd.RangeIndex(1900, 2020, name="year"))
    Path(folder).mkdir()
    Path(folder, "_SUCCESS").touch()
    for number in range(12):
        frame.iloc[10 * number : 10 * number + 10].to_parquet(f"{folder}/part.{number}.parquet")
    table = ek.read_table(folder)
    assert_array_equal(table, frame)
    assert (table.index.name, list(table.index)) == ("year", list(frame.index))


def test_parquet_partitioned_by_its_time(rng):
    days = pd.date_range("2024", periods=12)
    frame = pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "u": rng.normal(size=12)})
    frame.to_parquet("parts", partition_cols=["day"])
    table = ek.read_table("parts")
    assert (list(table.index), list(table["u"])) == (list(days), list(frame["u"]))


def test_a_named_range_in_parquet_is_the_time(rng):
    frame = pd.DataFrame({"u": rng.normal(size=20)}, pd.RangeIndex(100, 200, 5, name="t"))
    frame.to_parquet("in.parquet")
    assert list(ek.read_table("in.parquet").index) == list(frame.index)


def stray_cell(cell):
    book = workbook([["t", "u"], *([t, t % 7] for t in range(200))])
    book.active[cell] = 1
    book.save("in.xlsx")
    return "in.xlsx"


def swollen_workbook(member):
    workbook([["u"], [1]]).save("small.xlsx")
    with zipfile.ZipFile("small.xlsx") as small, zipfile.ZipFile("in.xlsx", "w", zipfile.ZIP_DEFLATED) as swollen:
        for name in small.namelist():
            with swollen.open(name, "w") as file:
                file.write(small.read(name))
                file.writelines([b" " * 10**6] * (120 if name == member else 0))
    return "in.xlsx"


def five_gigabytes(unit):
    Path("in.gz").write_bytes(gzip.compress(unit * (10**7 // len(unit))) * 500)
    return "in.gz"


def repeated_parquet(value):
    column = pa.DictionaryArray.from_arrays(np.zeros(10**6, np.int8), [value])
    table = pa.table({"u": column if isinstance(value, str) else column.dictionary_decode()})
    with pq.ParquetWriter("in.parquet", table.schema, store_schema=False) as writer:
        for _ in range(1 if isinstance(value, str) else 20):
            writer.write_table(table)
    return "in.parquet"


def endless_line(n_rows):
    with Path("in.csv").open("wb") as file:
        file.write(b"t,u\n" + b"1,2\n" * n_rows)
        file.truncate(3 * 10**9)
    return "in.csv"


def wide(name):
    values = np.random.default_rng(0).normal(size=(30, 20_000))
    np.save(name, values) if name.endswith(".npy") else np.savetxt(name, values, "%.6f", ",", header="A title")
    return name


def short_rows(width):
    Path("in.csv").write_text(",".join(f"c{column}" for column in range(width)) + "\n" + "1.5,2\n" * 500_000)
    return "in.csv"


def refusal(path, stdin=None):
    """What the reader says, in a process with 10 s of processor time and 1 GB beyond that of its libraries."""
    code = f"""
import resource, time, psutil, openpyxl, pyarrow.parquet
from echokern import read_table
memory = psutil.Process().memory_info().data + 10**9
resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 10,) * 2)
try:
    read_table({path!r})
except ValueError as error:
    print(error)
"""
    folder = str(Path(ek.__file__).parents[1])
    code = f"import sys; sys.path.insert(0, {folder!r})" + code
    return subprocess.run([sys.executable, "-c", code], stdin=stdin, capture_output=True, text=True, check=True).stdout


under_caps = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")


@under_caps
@pytest.mark.parametrize(
    ("make", "argument", "message"),
    [
        (stray_cell, "XFD1048576", "cell XFD1048576 lies far"),
        (stray_cell, "XFD1", "cell XFD1 lies far"),
        (swollen_workbook, "xl/worksheets/sheet1.xml", "expands to more than"),
        (five_gigabytes, b"1,2\n", "expands to more than"),
        (five_gigabytes, b"0", "line of more than 8 MB"),
        (repeated_parquet, 1.5, "expands to more than"),
        (repeated_parquet, "long" * 5000, "expands to more than"),
        (endless_line, 100_000, "line of more than 8 MB"),
        (wide, "in.csv", "20,000 columns and only 30 rows.*transpose"),
        (wide, "in.npy", "20,000 columns and only 30 rows.*transpose"),
        (short_rows, 5000, "far fewer than 5,000 fields"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)[:12]),
)
def test_a_file_past_a_limit_is_refused_under_caps(make, argument, message):
    assert re.search(message, refusal(make(argument)))


@under_caps
def test_an_endless_pipe_is_refused_under_caps():
    with subprocess.Popen(["yes", "1,2"], stdout=subprocess.PIPE) as source:
        assert "the limit for a pipe" in refusal("-", source.stdout)


def test_gzip_that_is_measured_first_is_read_whole(monkeypatch, rng):
    monkeypatch.setattr("echokern._tables.limits.ALWAYS_UNPACKED", 1000)
    monkeypatch.setattr("echokern._tables.limits.LONGEST_LINE", 5000)
    values = rng.normal(size=2000).round(3)
    assert_array_equal(read(gzip.compress("".join(f"{value}\n" for value in values).encode()))["y"], values)


def test_a_wide_field_is_read_with_its_time(rng):
    frame = pd.DataFrame(rng.normal(size=(5, 1200)).round(3)).add_prefix("u")
    frame.insert(600, "time", np.arange(5) / 2)
    assert_array_equal(read(frame.to_csv(index=False)), frame.drop(columns="time"))
    assert ek.read_table(wide("in.npy"), columns="1,20000").shape == (30, 2)


def test_a_footer_longer_than_the_table_leaves_no_rows(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(400.0))
    with pytest.raises(ValueError, match="no rows"):
        ek.read_table(tmp_path / "rows.npy", skip_footer=500)
