"""Small invented files in the shape of real logs, sales and sensor records, through the command line."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

CASES = Path(__file__).parent / "cases"
pytestmark = pytest.mark.filterwarnings("default")


@pytest.fixture
def forecast(cli):
    def run(name, options=""):
        printed = cli(f"forecast {CASES / name} --horizon 3 {options}")
        return pd.read_csv(io.StringIO(printed.out), index_col=0), printed.err

    return run


def test_a_rare_code(forecast):
    table, note = forecast("code-999.csv")
    assert table.temperature.between(2, 8).all()
    assert "-999 (3 times" in note
    assert "change of level" not in note


def test_a_frequent_code_and_the_option_that_keeps_it(forecast):
    table, note = forecast("code-99.csv")
    assert table.wind.between(0, 12).all()
    assert "99 (64 times, in 'wind')" in note
    assert forecast("code-99.csv", "--missing none --effort quick")[0].wind.min() > 50


def test_a_yearly_peak_stays(forecast):
    table, note = forecast("november-peak.csv")
    assert table.orders["2023-11"] > 420
    assert "gaps" not in note


def test_a_change_of_level(forecast):
    table, _ = forecast("level-shift.csv", "--horizon 14 --coverage 0.9")
    assert table.users.between(200, 330).all()
    assert (table.users_lower < 300).all()
    assert (table.users_upper > 300).all()


@pytest.mark.parametrize("name", ["weekly-column.csv", "stopped-column.csv"])
def test_a_sparse_column_costs_a_full_one_nothing(name, forecast):
    table, note = forecast(name, "--inputs temperature")
    assert_allclose(table.load, [121, 99.8, 80], atol=3)
    assert_allclose(table.load, forecast(name, "--inputs temperature --columns load")[0].load)
    assert ("'lab' stops at 2022-03-01" in note) == (name == "stopped-column.csv")


def test_unrelated_columns(forecast):
    assert forecast("unrelated-columns.csv", "--horizon 10")[0].x.iloc[-1] == pytest.approx(12.11, abs=0.1)


def test_intermittent_demand(forecast):
    assert_allclose(forecast("intermittent.csv")[0].units, 0.65, atol=0.05)


def test_falling_counts(forecast):
    assert forecast("falling-counts.csv", "--horizon 30 --coverage 0.9")[0].min(axis=None) >= 0


def test_a_clock_change(forecast):
    load = forecast("clock-change.csv", "--horizon 24")[0].load
    assert load.idxmax() == "2024-04-02 08:00:00+02:00"
    assert load.max() > 80


@pytest.mark.parametrize(
    ("name", "options", "times", "values", "tolerance"),
    [
        ("unfinished-day.csv", "--resample 1D", ["2024-02-10", "2024-02-11", "2024-02-12"], 110, 10),
        ("opening-hours.csv", "", [f"2024-02-10 {hour:02}:00:00" for hour in (9, 10, 11)], [40, 50, 58], 3),
        ("first-and-fifteenth.csv", "", ["2022-01-01", "2022-01-15", "2022-02-01"], 644, 10),
        ("last-working-day.csv", "", ["2024-01-31", "2024-02-29", "2024-03-29"], 623, 10),
        ("calendar-columns.txt", "", [f"2023-05-13 {hour}:00:00" for hour in (12, 13, 14)], 5.5, 1.5),
    ],
)
def test_the_future_has_the_right_times(name, options, times, values, tolerance, forecast):
    table, _ = forecast(name, options)
    assert list(table.index) == times
    assert_allclose(table.squeeze(axis=1), values, atol=tolerance)


def test_vectors_in_brackets(forecast):
    assert forecast("probe-vectors.txt", "--effort quick")[0].shape == (3, 3)


@pytest.mark.parametrize(
    ("name", "first", "values"),
    [("log-half-written.csv", "2022-11-02", [1461, 1404, 1416]), ("log-code.csv", "2022-11-03", [1404, 1416, 1501])],
)
def test_a_growing_log(name, first, values, cli, tmp_path):
    model = tmp_path / "log.ekm"
    cli(f"fit {CASES / 'log-start.csv'} --output {model}")
    cli(f"update {model} {CASES / name}")
    table = pd.read_csv(io.StringIO(cli(f"forecast --model {model} --horizon 3").out), index_col=0)
    assert table.index[0] == first
    assert_allclose(table.level, values, atol=25)


def test_a_code_in_the_last_row_is_not_the_future(cli, tmp_path):
    file = Path(shutil.copy(CASES / "log-start.csv", tmp_path))
    file.write_text(file.read_text() + "2022-10-28,-999\n")
    assert cli(f"forecast {file} --horizon 1 --effort quick").out.splitlines()[1].startswith("2022-10-29")
