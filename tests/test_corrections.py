"""Updates lose nothing: rows that come again, rows out of turn, and updates at once."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import echokern as ek

DAYS = pd.date_range("2021", periods=3500, name="day")
Y = pd.Series(100 + 10 * np.sin(0.9 * np.arange(3500)) + np.random.default_rng(0).normal(size=3500), DAYS, name="level")
MODELS = [
    ek.Forecaster(ek.Reservoir(30), alpha=0.1),
    ek.Adjusted(ek.Forecaster(ek.Delays(3)), seasons=[7], level_rate=0.01, season_rate=0.1),
    ek.AutoForecaster(5, effort="quick", verbose=False),
]


def assert_same(actual, expected):
    pd.testing.assert_series_equal(actual.forecast(5), expected.forecast(5), atol=1e-7, rtol=0)


def at(time, value=101.0):
    return pd.Series([value], pd.DatetimeIndex([time], name="day"), name="level")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["update", "partial_fit"])
@pytest.mark.parametrize(("chunk", "back"), [(7, 1), (7, 200), (2800, 3)])
def test_a_row_that_comes_again_corrects_the_earlier_one(model, method, chunk, back, tmp_path):
    end = 300 + (chunk if chunk > 500 else 490)
    wrong = Y.mask(DAYS[end - back] == DAYS, Y + 3)
    right, mended = clone(model).fit(Y[:300]), clone(model).fit(Y[:300])
    for begin in range(300, end, chunk):
        getattr(right, method)(Y[begin : begin + chunk])
        getattr(mended, method)(wrong[begin : begin + chunk])
    mended.save(tmp_path / "model", keep_learning=True)
    assert_same(ek.load(tmp_path / "model").update(Y[end - back : end - back + 1]), right)


@pytest.mark.parametrize("model", MODELS[:2])
def test_a_row_of_the_fit_is_corrected_in_the_state(model):
    fitted = clone(model).fit(Y[:300].mask(DAYS[:300] == DAYS[299], 90))
    expected = fitted.forecast(5, history=Y[:305])
    pd.testing.assert_series_equal(fitted.update(Y[290:305]).forecast(5), expected, atol=1e-7, rtol=0)


def test_the_same_rows_and_gaps_change_nothing_and_a_calibration_stays():
    model = clone(MODELS[0]).fit(Y[:300]).update(Y[300:310]).calibrate(5, Y[400:600])
    before = model.forecast_interval(5)
    model.update(Y[250:310]).update(Y[305:310] * np.nan).update(Y[309:310] + 1).update(Y[309:310])
    assert_allclose(model.forecast_interval(5), before)


def test_memory_stays_flat():
    model = clone(MODELS[0]).fit(Y[:300])
    for begin in range(300, 3500, 10):
        model.update(Y[begin : begin + 10])
    assert len(model.journal_.given) <= 410
    assert len(model.journal_.checkpoints) <= 2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("days_ahead", [4, 31, 365])
@pytest.mark.filterwarnings("ignore:Dropped the last row")
def test_a_mistyped_date_does_not_strand_the_model(model, days_ahead):
    right, stranded = clone(model).fit(Y[:300]), clone(model).fit(Y[:300])
    stranded.update(at(DAYS[299 + days_ahead]))
    for begin, end in ((300, 302), (302, 400)):
        assert_same(stranded.update(Y[begin:end]), right.update(Y[begin:end]))


def test_equal_counts_out_of_turn_are_all_kept():
    counts = pd.Series(np.arange(300) % 2 * 1.0, DAYS[:300])
    model = ek.Adjusted().fit(counts[:290]).update(counts[295:296]).update(counts[290:292]).update(counts[292:295])
    assert_same(model, ek.Adjusted().fit(counts[:290]).update(counts[290:296]))
    with pytest.warns(UserWarning, match="Dropped the last row"):
        model.update(counts[:1].set_axis(DAYS[700:701])).update(counts[296:297])


def test_threads_lose_no_rows(rng):
    model = clone(MODELS[1]).fit(Y[:300])
    expected = clone(model).fit(Y[:300]).update(Y[300:364])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: model.update(Y[row : row + 1]), 300 + rng.permutation(64)))
    assert_same(model, expected)
    counter = ek.Adjusted(level_rate=0, drift=1).fit(np.arange(50.0))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: counter.update(np.nan), range(400)))
    assert_allclose(counter.forecast(1), 450)


def test_commands_at_once_lose_no_rows(tmp_path):
    clone(MODELS[1]).fit(Y[:300]).save(tmp_path / "m.ekm")
    for number in range(3):
        Y[300 + 10 * number :][:10].to_csv(tmp_path / f"{number}.csv")
    words = [sys.executable, "-m", "echokern", "update", "m.ekm"]
    commands = [subprocess.Popen([*words, f"{number}.csv"], cwd=tmp_path) for number in range(3)]
    assert [command.wait() for command in commands] == [0, 0, 0]
    assert_same(ek.load(tmp_path / "m.ekm"), clone(MODELS[1]).fit(Y[:300]).update(Y[300:330]))


def test_a_growing_log_with_a_mistyped_date_and_a_correction(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clone(MODELS[1]).fit(Y[:300]).save("m.ekm")
    pd.concat([Y[:304], Y[304:305] + 4, at(DAYS[670])]).to_csv("log.csv")
    assert "Left out the last row" in cli("update m.ekm log.csv").err
    Y[:310].to_csv("log.csv")
    assert "Corrected 1 earlier row." in cli("update m.ekm log.csv").err
    printed = pd.read_csv(io.StringIO(cli("forecast --model m.ekm --horizon 5").out), index_col=0)
    assert_allclose(printed.level, clone(MODELS[1]).fit(Y[:300]).update(Y[300:310]).forecast(5))


@pytest.mark.parametrize("index", [DAYS, DAYS.to_period(), pd.RangeIndex(3500)])
@pytest.mark.parametrize("row", [10, 304])
def test_sktime_passes_corrections_on(index, row):
    pytest.importorskip("sktime")
    from echokern.sktime import EchoForecaster

    y = Y.set_axis(index)
    wrong = y.mask(index == index[row], y + 9)
    model = EchoForecaster(ek.Adjusted(level_rate=1)).fit(wrong.iloc[:300]).update(wrong.iloc[300:305])
    assert_allclose(model.update(y.iloc[row:305]).predict([1]), y.iloc[304])
