"""Rows that follow a model may be a log: corrected, late or mistyped."""

import numpy as np
import pandas as pd
import pytest

import echokern as ek

VALUES = 100 + 10 * np.sin(0.9 * np.arange(400)) + np.random.default_rng(0).normal(size=400)
HOURS = pd.date_range("2023-03-02", periods=400, freq="h", name="time")
DAYS = pd.date_range("2022-06-10", periods=400, name="day")
WORKING_DAYS = pd.bdate_range("2022-01-10", periods=400, name="day")
MONTHS = pd.date_range("1990-01-01", periods=400, freq="MS", name="month")
NUMBERS = pd.Index(np.arange(400) / 2, name="t")


def fitted(y, X=None):
    return ek.Forecaster(ek.Reservoir(20), alpha=0.1).fit(y[:300], X)


def series(index):
    return pd.Series(VALUES, index, name="level")


def retimed(y, rows, times):
    index = list(y.index)
    index[rows] = times
    return y.set_axis(pd.Index(index, name=y.index.name))


def assert_same(actual, expected, X=None):
    pd.testing.assert_frame_equal(
        pd.DataFrame(actual.forecast(3, X)), pd.DataFrame(expected.forecast(3, X)), atol=1e-7, rtol=0
    )


@pytest.fixture
def update_from_file(cli, tmp_path, monkeypatch):
    """Run `echokern update` on a model and a log, and return the model and what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(model, log, status=0):
        model.save("m.ekm")
        log.to_csv("log.csv")
        printed = cli("update m.ekm log.csv", status)
        return ek.load("m.ekm"), printed.err

    return run


@pytest.mark.parametrize("index", [HOURS, WORKING_DAYS, NUMBERS])
@pytest.mark.parametrize("first", [0, 295, 300])
def test_a_later_row_corrects_and_a_late_row_takes_its_place(index, first, update_from_file):
    y = series(index)
    wrong = y.mask(index.isin(index[[304, 318]]), y + 3)
    log = pd.concat([wrong.iloc[first:302], wrong.iloc[303:320], y.iloc[[304, 302]], y.iloc[320:322], y.iloc[[318]]])
    model, said = update_from_file(fitted(y.iloc), log)
    assert "Took 2 rows with a repeated time" in said
    assert_same(model, fitted(y.iloc).update(y.iloc[300:322]))
    for method in ("update", "partial_fit"):
        rows = log.iloc[max(0, 295 - first) :]
        assert_same(getattr(fitted(y.iloc), method)(rows), getattr(fitted(y.iloc), method)(y.iloc[300:322]))


def test_a_correction_keeps_the_values_that_it_leaves_empty_and_its_inputs():
    y = pd.DataFrame({"a": VALUES, "b": VALUES[::-1]}, HOURS)
    X = pd.DataFrame({"push": np.cos(np.arange(400.0))}, HOURS)
    rows = [300, 301, 302, 303, 301]
    log = y.iloc[rows].copy()
    log.iloc[1, 0] += 3
    log.iloc[4, 1] = np.nan
    expected = fitted(y, X).update(y[300:304], X)
    for known in (X, X.iloc[rows], X.iloc[rows].to_numpy()):
        assert_same(fitted(y, X).update(log, known), expected, X)


@pytest.mark.parametrize(
    ("index", "slip"),
    [
        (HOURS, {"months": 1}),
        (HOURS, {"months": -1}),
        (HOURS, {"years": 10}),
        (HOURS, {"days": -1}),
        (DAYS, {"months": 1}),
        (DAYS, {"months": -1}),
        (WORKING_DAYS, {"months": 1}),
        (WORKING_DAYS, {"months": -1}),
        (MONTHS, {"months": 5}),
    ],
)
@pytest.mark.parametrize("end", [306, 360])
def test_a_mistyped_time_is_left_out_and_named(index, slip, end, update_from_file):
    y = series(index)
    mistyped = index[303] + pd.DateOffset(**slip)
    log = retimed(y[:end], 303, mistyped)
    expected = fitted(y).update(y[300:end].drop(index[303]))
    model, said = update_from_file(fitted(y), log)
    assert f"line 305, whose time {mistyped} looks mistyped" in said
    assert_same(model, expected)
    with pytest.warns(UserWarning, match=f"{mistyped}.*mistyped") as caught:
        assert_same(fitted(y).update(log.iloc[298:]), expected)
    assert len(caught) == 1


@pytest.mark.parametrize("rows", [slice(0, 1), slice(2, 8)])
def test_the_first_row_or_a_run_of_rows_may_be_mistyped(rows):
    new = series(HOURS)[300:320]
    log = retimed(new, rows, new.index[rows] + pd.DateOffset(months=1))
    with pytest.warns(UserWarning, match="mistyped"):
        assert_same(fitted(series(HOURS)).update(log), fitted(series(HOURS)).update(new.drop(new.index[rows])))


def test_rows_in_any_order_are_all_read(rng):
    y = series(DAYS)
    expected = fitted(y).update(y[300:340])
    for _ in range(20):
        assert_same(fitted(y).update(y.iloc[300 + rng.permutation(40)]), expected)


@pytest.mark.parametrize("step", ["h", "10min"])
def test_a_clock_change_and_several_series_are_no_corrections(step, update_from_file):
    local = pd.date_range(end="2023-10-29 05:00", periods=400, freq=step, tz="Europe/Paris", name="time")
    y = series(local.tz_localize(None))
    two_series = pd.concat([y[300:310], y[300:310] + 50]).sort_index()
    for log in (y.iloc[300:], two_series):
        assert "is repeated" in update_from_file(fitted(y), log, status=2)[1]
        with pytest.raises(ValueError, match="is repeated"):
            fitted(y).update(log)


def test_a_fit_still_refuses_repeats(cli, tmp_path):
    log = series(HOURS).iloc[[*range(400), 398]]
    log.to_csv(tmp_path / "log.csv")
    assert "Line 402: The time 2023-03-18 14:00:00 is repeated." in cli(f"forecast {tmp_path}/log.csv", 2).err
    with pytest.raises(ValueError, match="is repeated"):
        ek.Forecaster().fit(log)
