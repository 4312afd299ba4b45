"""Brackets, half-written lines, encodings and missing-value codes in text files."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_reading import in_a_folder, read  # noqa: F401

import echokern as ek
from echokern._persistence.atomic import replacing
from echokern._tables.writing import write_table


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        ("# Probe 0 (0.1 0.2 0)\n#  Time", "{t}       ({a} {b} {c})", ["y2", "y3", "y4"]),
        ("# Time\tU", "{t}\t({a} {b} {c})", ["U_1", "U_2", "U_3"]),
        ("time x y z", "{t} ( {a} {b} {c} )", ["x", "y", "z"]),
        ("time (x y z)", "{t} ({a} {b} {c})", ["x", "y", "z"]),
        ("time p U", "{t} {a} ({b} {c})", ["p", "U_1", "U_2"]),
        ("time F", "{t} (({a} {b}) ({c}))", ["F_1", "F_2", "F_3"]),
        ("time u v w", "[{t}] <{a}> {{{b}}} ({c})", ["u", "v", "w"]),
        ("time,pos [m]", '{t},"[{a}, {b}, {c}]"', ["pos [m]_1", "pos [m]_2", "pos [m]_3"]),
        ("time,pos", "{t},[ {a}  {b} {c}]", ["pos_1", "pos_2", "pos_3"]),
        ("time,pos", "{t},{{{a},{b},{c}}}", ["pos_1", "pos_2", "pos_3"]),
        ("time,x,y,z", "{t},({a},{b},{c})", ["x", "y", "z"]),
        ("time,x,y,z", "{t},[{a}],[{b}],[{c}]", ["x", "y", "z"]),
        ("time,q,w", '{t},"array([{a}, {b}])",{c}', ["q_1", "q_2", "w"]),
        ("time;pos", "{t};({a};{b};{c})", ["pos_1", "pos_2", "pos_3"]),
        ("time\tpos", "{t}\t({a}, {b}, {c})", ["pos_1", "pos_2", "pos_3"]),
        ("time,x,y,z", "[{t}, {a}, {b}, {c}],", ["x", "y", "z"]),
        ("('time', 'x', 'y', 'z')", "({t}, ({a}, {b}, {c}))", ["x", "y", "z"]),
        ("", " [{t} {a} {b} {c}]", ["y2", "y3", "y4"]),
        ("", "({a} {b}) ({c}) {t}", ["y1", "y2", "y3"]),
        ("time (s),x (1),y [2],z[0]\n[s],[1],[1],[1]", "{t},{a},{b},{c}", ["x (1)", "y [2]", "z[0]"]),
        ("time,x,y,z", "({t}),{a}[V],{b} (m/s),{c}", ["x", "y", "z"]),
        ("time x y z", "{t} {a}[°C] {b}(kW) {c}", ["x", "y", "z"]),
        ("time|pos", "{t}|[{a}|{b}|{c}]", ["pos_1", "pos_2", "pos_3"]),
        ("time, pos", "{t}, ({a}, {b}, {c})", ["pos_1", "pos_2", "pos_3"]),
        ("time,Sensor 1 (V),2 (V),y", "{t},{a},{b},{c}", ["Sensor 1 (V)", "2 (V)", "y"]),
        ("time,room,x,y,z", "{t},Lab (2),{a},{b},{c}", ["x", "y", "z"]),
    ],
)
def test_numbers_in_brackets(header, row, names, rng):
    values = rng.normal(size=(30, 3)).round(4)
    lines = [row.format(t=t / 4, a=a, b=b, c=c) for t, (a, b, c) in enumerate(values)]
    table = read("\n".join([header, *lines, ""]))
    assert list(table.columns) == names
    assert_array_equal(table, values)
    assert_array_equal(table.index, np.arange(30) / 4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t,u\n0,5\n1,(123)\n2,7\n", [[5], [-123], [7]]),
        ("t,u\n0,1.5-\n1,2.5\n2,7.25-\n", [[-1.5], [2.5], [-7.25]]),
        ("t u\n0 (5)\n1 (123)\n2 7\n", [[-5], [-123], [7]]),
        ("u\n(5)\n9\n(123)\n", [[-5], [9], [-123]]),
        ('t,u,v\n0,"(1,234.50)",(2)\n1,"2,000.00",(8)\n2,(7.25),(1)\n', [[-1234.5, -2], [2000, -8], [-7.25, -1]]),
        ("t;u\n0;(12,50)\n1;(1,25)\n2;(7,00)\n", [[-12.5], [-1.25], [-7]]),
        ("t,u\n0,(1.5)\n1,(-2.5)\n2,(0.5)\n", [[1.5], [-2.5], [0.5]]),
        ("t u\n0 (100,200)\n1 (150,120)\n2 (110,300)\n", [[100, 200], [150, 120], [110, 300]]),
        ("t;u\n0;(1,5 2,25)\n1;(0,5 7,5)\n2;(3,5 1,5)\n", [[1.5, 2.25], [0.5, 7.5], [3.5, 1.5]]),
        (
            "t,u,v\n0,(1 2),3\n1,,4\n2,(5 nan),1\n3,(0 7),2\n",
            [[1, 2, 3], [np.nan, np.nan, 4], [5, np.nan, 1], [0, 7, 2]],
        ),
        ("[[1.5 2. ]\n [0.5 7. ]\n [2.5 1. ]]\n", [[1.5, 2], [0.5, 7], [2.5, 1]]),
        ("[2024-01-01 00:00] 4\n[2024-01-01 01:00] 1\n[2024-01-01 03:00] 2\n", [[4], [1], [np.nan], [2]]),
        ("t u\n0 (1.5 2.5)\n1 (0.5 7.5)\n2 (2.5 1.5)\n3 (1.5 2", [[1.5, 2.5], [0.5, 7.5], [2.5, 1.5]]),
    ],
)
def test_what_brackets_mean(text, expected):
    assert_array_equal(read(text), expected)


def test_negatives_in_brackets_are_noted_and_odd_vectors_refused():
    assert "as negative" in read("t,u\n0,5\n1,(123)\n2,7\n").attrs["summary"]
    with pytest.raises(ValueError, match=r"Line 4.*\[MW"):
        read("t,u\n0,5[kW]\n1,7[kW]\n2,1[MW]\n3,6[kW]\n")
    with pytest.raises(ValueError, match=r"Line 3.*\(4 5\)"):
        read("t,u\n0,(1 2 3)\n1,(4 5)\n2,(7 8 9)\n3,(1 2 4)\n")


def log(row, rng, count=60):
    days = pd.date_range("2022-09-01", periods=count)
    levels = 1487.3 + 60 * rng.normal(size=count)
    return "".join(row.format(d=day, v=level) + "\n" for day, level in zip(days, levels, strict=True))


@pytest.mark.parametrize(
    "row",
    [
        "{d:%Y-%m-%d},{v:.1f}",
        "{d:%Y-%m-%d},{v:.0f}",
        "{d:%Y-%m-%d} {v:.3f} -{v:.4e}",
        "{v:.2f};{d:%d.%m.%Y %H:%M:%S}",
        '"{d:%Y-%m-%d}","{v:,.2f}"',
        "{d:%Y-%m-%d}\t{v:.1f}\tgeöffnet €",
        "{d:%Y-%m-%d} ({v:.2f} {v:.1f})",
        "{v:.2f}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_line_cut_anywhere_is_left_out(row, encoding, rng):
    text = log(row, rng)
    whole = read(text)
    data = text.removesuffix("\n").encode(encoding)
    pd.testing.assert_frame_equal(read(data), whole)
    start = len(text[: text.rindex("\n", 0, -1) + 1].encode(encoding))
    for end in range(start + 1, len(data), 1 if encoding == "utf-8" else 5):
        assert_array_equal(read(data[:end]), whole.iloc[:-1], str(data[start:end]))


@pytest.mark.parametrize("count", [4, 60, 70_000])
def test_the_note_names_a_half_written_line(count, rng):
    lines = [f"{t},{1487 + 30 * noise:.10g}\n" for t, noise in enumerate(rng.normal(size=count))]
    table = read("t,Température\n"[: 3 if count > 100 else None].strip() + "\n" + "".join(lines) + f"{count},14")
    assert len(table) == count
    assert f"Left out the last line, '{count},14'" in table.attrs["summary"]
    assert len(read("t,u\n" + "".join(lines) + f"{count},14\n")) == count + 1


@pytest.mark.parametrize("seed", range(40))
def test_a_whole_last_line_stays(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(3, 150)
    kinds = [
        rng.poisson(12, count),
        rng.normal(size=count),
        50 * rng.lognormal(size=count),
        900 * 0.9 ** np.arange(count),
    ]
    for values in kinds:
        assert len(read("t,u\n" + "\n".join(f"{t},{value:.4g}" for t, value in enumerate(values)))) == count


def test_a_last_line_that_is_the_future_or_a_closed_day_stays(rng):
    text = "day,x,u\n" + log("{d:%Y-%m-%d},{v:.1f},{v:.0f}", rng)
    assert len(read(text + "2022-10-31,1500.1,", inputs="x")) == 61
    assert len(read(text + "2022-10-31,1500.1,0")) == 61
    assert len(read(text + "2022-10-31,1500.1,")) == 60


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["u", "É", "ÅÄÖ", "T[°C] ± €", "µg/m³", "naïve \u2013 ½"])
def test_encodings_that_need_no_option(name, encoding):
    table = read(f"{name}\n1.5\n4.5\n2.5\n".encode(encoding))
    assert table.to_dict("list") == {name: [1.5, 4.5, 2.5]}


def test_a_stated_encoding_is_strict():
    data = "t,u\n0,1\n1,5\n".replace("u", "Цена").encode("cp1251")
    assert list(read(data, encoding="cp1251").columns) == ["Цена"]
    assert list(read(data.decode("cp1251").encode("utf-8-sig"), encoding="utf-8").columns) == ["Цена"]
    with pytest.raises(ValueError, match="Line 1 is not utf-8"):
        read(data, encoding="utf-8")
    for unknown in ("latin-99", "zip"):
        with pytest.raises(ValueError, match="not an encoding"):
            read(data, encoding=unknown)


def test_standard_output_is_utf_8_under_any_code_page(monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "cp1252", write_through=True))
    write_table(pd.DataFrame({"Цена": [1], "°C": [2]}), None)
    assert written.getvalue().decode().splitlines() == [",Цена,°C", "0,1,2"]


def test_a_written_gzip_file_has_no_scratch_name():
    with replacing("out.tsv.gz") as scratch:
        write_table(pd.DataFrame({"°C": [2]}), scratch)
    packed = Path("out.tsv.gz").read_bytes()
    assert b"out.tsv" not in packed
    assert gzip.decompress(packed).decode() == "\t°C\n0\t2\n"


@pytest.fixture
def weather(rng):
    hours = pd.date_range("2024", periods=96, freq="h", name="time")
    return pd.DataFrame({"u": rng.uniform(2, 8, 96), "x": rng.uniform(2, 8, 96)}, hours).round(2)


def test_codes_are_gaps_before_any_resampling(weather):
    weather.iloc[[3, 40], 0] = np.nan
    weather.iloc[7, 1] = np.nan
    text = weather.fillna(-999).to_csv()
    table = read(text, inputs="x", resample="4h")
    assert_allclose(table, weather.resample("4h").mean())
    assert "-999 (3 times, in 'u', 'x')" in table.attrs["summary"]
    assert (read(text, missing="none") == -999).to_numpy().sum() == 3
    assert_array_equal(read(weather.fillna(0).to_csv(), missing="0,99"), weather)


def test_a_column_of_codes_is_left_out_unless_it_is_chosen(weather):
    text = weather.assign(dead=-9999, site=[-999, 1, 2] * 32).to_csv()
    table = read(text, categories="site")
    assert list(table.columns) == ["u", "x", "site"]
    assert table.attrs["inputs"] == ["site"]
    assert table["site"].notna().all()
    assert "Left out 'dead': nothing but codes." in table.attrs["summary"]
    assert read(text, columns="u,dead")["dead"].isna().all()


def test_the_note_says_when_a_column_stopped_or_started(weather):
    weather["weekly"] = weather["u"].iloc[5::12]
    weather["late"] = weather["u"].iloc[30:]
    weather.iloc[49:, 1] = np.nan
    summary = read(weather.to_csv()).attrs["summary"]
    assert "'x' stops at 2024-01-03. 'late' starts at 2024-01-02 06:00:00." in summary
    assert "'weekly' st" not in summary


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    ("bad", "fault"), [("9|1|ok|4", "has more than 3 fields"), ('9|1|"open', "opens a quote that never closes")]
)
def test_a_line_that_cannot_be_parsed_is_named(separator, bad, fault, tmp_path):
    lines = ["t|u|note", *(f"{row}|{row % 7}|ok" for row in range(30))]
    lines[3] = '2|2|"a|b""c"'
    lines[4] = '3|3|5"'
    lines[5] = '# a comment with " and | | | |'
    lines[10] = bad
    (tmp_path / "in.csv").write_text("\n".join(lines).replace("|", separator) + "\n")
    with pytest.raises(ValueError, match=f"Line 11 {fault}"):
        ek.read_table(tmp_path / "in.csv")
