"""Columns do not spoil one another, and seasons keep to the local clock."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import echokern as ek
from echokern._selection.dependence import related_groups

T = np.arange(520)
SPARSE = {"weekly": T % 7 == 0, "late": T >= 440, "stopped": T < 60, "three values": np.isin(T, [9, 200, 450])}
pytestmark = pytest.mark.filterwarnings("ignore:No model beat", "ignore:Chose")


def quick(horizon=20):
    return ek.AutoForecaster(horizon, effort="quick", verbose=False)


def wave(rng, period):
    return 50 + 10 * np.sin(2 * np.pi * T / period) + rng.normal(size=len(T))


@pytest.mark.parametrize("model", [quick(), ek.Forecaster(ek.Delays(8))])
@pytest.mark.parametrize("kind", SPARSE)
def test_a_sparse_column_costs_a_full_one_nothing(model, kind, rng, tmp_path):
    days = pd.date_range("2022", periods=len(T))
    y = pd.DataFrame({"lab": np.where(SPARSE[kind], wave(rng, 60), np.nan), "load": wave(rng, 7)}, days)
    both = clone(model).fit(y[:480])
    alone = clone(model).fit(y.load[:480])
    both.save(tmp_path / "model", keep_learning=True)
    both = ek.load(tmp_path / "model")
    assert_allclose(both.forecast(20).load, alone.forecast(20))
    assert both.forecast(20).lab.between(20, 80).all()
    assert_allclose(both.forecast(5, history=y[300:400]).load, alone.forecast(5, history=y.load[300:400]))
    assert_allclose(both.partial_fit(y[480:]).forecast(5).load, alone.partial_fit(y.load[480:]).forecast(5))


def test_a_stopped_column_has_a_wide_interval(rng):
    walk = rng.normal(size=520).cumsum()
    y = np.column_stack([wave(rng, 7), np.where(T < 300, walk, np.nan)])
    lower, upper = quick(3).fit(y).forecast_interval(3)
    alone = quick(3).fit(walk[:300]).forecast_interval(3)
    assert (upper - lower)[0, 1] > 2 * (alone[1] - alone[0])[0]
    assert (upper - lower)[0, 0] < 5


@pytest.mark.parametrize("kind", ["weekly", "late", "stopped"])
def test_a_sparse_input_costs_nothing(kind, rng):
    heat = rng.normal(size=520)
    y = wave(rng, 7) + 5 * heat
    X = np.column_stack([heat, np.where(SPARSE[kind] | (T >= 500), rng.normal(size=520), np.nan)])
    assert ek.metrics.rmse(y[500:], quick().fit(y[:500], X[:500]).forecast(20, X[500:])) < 1.6


def test_a_late_input_is_used_where_it_helps(rng):
    heat = rng.normal(size=520)
    y = wave(rng, 7) + 8 * heat
    model = quick().fit(y[:500], np.where(T > 230, heat, np.nan)[:500])
    assert ek.metrics.rmse(y[500:], model.forecast(20, heat[500:])) < 3


def test_groups_are_found(lorenz, rng):
    trend = 0.2 * T
    y = np.column_stack([lorenz[:520], wave(rng, 7) + trend, wave(rng, 7) + trend])
    assert sorted(related_groups(y)) == [[0, 1, 2], [3], [4]]


@pytest.mark.parametrize("other", ["walk", "noisy copy", "another season"])
def test_each_column_is_about_as_good_as_alone(other, lorenz, rng):
    x = lorenz[:1500, 0]
    noise = rng.normal(size=1500)
    seasonal = 10 * np.sin(np.arange(1500) * np.pi / 6) + noise
    y = np.column_stack([x, {"walk": noise.cumsum(), "noisy copy": x + noise, "another season": seasonal}[other]])
    windows = np.lib.stride_tricks.sliding_window_view(y[400:], 120, axis=0)[::20].swapaxes(1, 2)
    model = quick().fit(y[:500])
    errors = abs(model.forecast(20, history=windows[:, :100]) - windows[:, 100:]).mean(axis=(0, 1))
    for column in range(2):
        own = windows[:, :, [column]]
        assert (
            errors[column]
            < 1.3 * abs(quick().fit(y[:500, column]).forecast(20, history=own[:, :100]) - own[:, 100:]).mean()
        )
    # A state-space model goes on from its validated fit, where its clone starts afresh.
    columns = [0] if other == "noisy copy" else [0, 1]
    again = clone(model.best_estimator_).fit(y[:500]).forecast(20)
    assert_array_equal(again[:, columns], model.forecast(20)[:, columns])
    assert abs(again - model.forecast(20)).max() < 0.05 * noise.std()


def test_an_ensemble_by_column():
    y = pd.DataFrame({"a": [0.0, 0, 0, 16], "b": [4.0, 4, 4, 0]})
    last, mean = ek.Adjusted(level_rate=1), ek.Adjusted(level_rate=0)
    model = ek.Ensemble([last, mean], [[1, 0], 3], columns=[["a", "b"], ["b", "a"]]).fit(y)
    assert_allclose(model.forecast(1), [[7, 3]])
    for settings, message in [
        ({"columns": [["a"], ["a"]]}, "No member forecasts the column 'b'"),
        ({"columns": [["a"], ["c"]]}, "'c'"),
        ({"columns": [["a"]]}, "a list for each"),
        ({"weights": [[1, 2, 3], 1]}, "3 weights for its 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            ek.Ensemble([last, mean], **settings).fit(y)


@pytest.mark.parametrize("model", [quick(48), ek.Adjusted(seasons=[24], level_rate=0, season_rate=0.3)])
@pytest.mark.parametrize("end", ["2024-03-30 12:00", "2024-04-01 23:00", "2024-10-26 12:00"])
@pytest.mark.parametrize("way", ["fit", "update", "history"])
def test_a_daily_peak_keeps_to_the_local_clock(model, end, way, rng):
    hours = pd.date_range(end=end, periods=1000, freq="h", tz="Europe/Paris")
    y = pd.Series(50 + 40 * (hours.hour == 8) + rng.normal(size=1000), hours)
    model = clone(model).fit(y if way == "fit" else y[:900])
    if way == "update":
        model.update(y[900:])
    forecast = model.forecast(48, history=y[500:] if way == "history" else None)
    assert_allclose(forecast, 50 + 40 * (forecast.index.hour == 8), atol=4)


def test_the_sun_does_not_change_its_clock(rng):
    hours = pd.date_range(end="2024-04-20", periods=1200, freq="h", tz="Europe/Paris")
    y = pd.Series(np.cos(np.arange(1200) * np.pi / 12) + 0.02 * rng.normal(size=1200), hours)
    model = ek.Adjusted(seasons=[24], level_rate=0).fit(y[:1176])
    assert not model.local_clock_
    assert_allclose(model.forecast(24), y[1176:], atol=0.08)


def test_a_column_of_nothing_but_codes_is_named(rng):
    with pytest.raises(ValueError, match=r"'lab' holds nothing but missing-value codes, such as -999"):
        quick().fit(pd.DataFrame({"load": wave(rng, 7), "lab": -999.0}))


@pytest.mark.parametrize("seed", range(6))
def test_a_yearly_peak_is_not_forecast_by_persistence(seed):
    y = 100 + np.random.default_rng(seed).normal(0, 3, 36) + 80 * (np.arange(36) % 12 >= 10)
    forecast = quick(None).fit(pd.Series(y, pd.date_range("2023", periods=36, freq="MS"))).forecast(12)
    assert_allclose(forecast, 100 + 80 * (np.arange(12) >= 10), atol=20)
