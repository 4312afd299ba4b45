"""What measured values mean: codes, faults, real extremes, changes of level and floors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone

import echokern as ek
from echokern._data.screening.codes import find_codes
from echokern._forecasting.base import read_training
from echokern._forecasting.intake import screened_for_fit

T = np.arange(420)
pytestmark = pytest.mark.filterwarnings("ignore:No model beat [^.]*\\.( Followed.*)?$")
MODELS = [
    ek.Forecaster(ek.Delays(8)),
    ek.Adjusted(seasons=[7]),
    ek.Ensemble([ek.Adjusted(), ek.Forecaster(ek.Reservoir(30))]),
    ek.AutoForecaster(7, effort="quick", verbose=False),
]


def quick(horizon=14, **settings):
    return ek.AutoForecaster(horizon, effort="quick", verbose=False, **settings)


def weekly(rng):
    return (100 + 12 * np.sin(T * 2 * np.pi / 7) + rng.normal(0, 3, len(T))).round(1)


def wander(rng, memory=0.9):
    return lfilter([1], [1, -memory], rng.normal(size=len(T)))


def screened(y, X=None):
    return screened_for_fit(quick(), read_training(y, X))[1]


@pytest.mark.parametrize("code", [-999, -99.99, -9999, 9999.9, 999.9, 99.0, -32768, 1e20, 9.96921e36])
@pytest.mark.parametrize("rows", [[0], [419], [5, 200, 201], slice(None, None, 2), slice(100, 400)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_codes_are_found_however_often_and_wherever(code, rows, dtype, rng):
    column = (15 + 2 * wander(rng)).round(1).astype(dtype)
    column[rows] = code
    assert find_codes(column, None) == [float(dtype(code))]


def test_two_codes_a_near_one_and_a_negative_marker(rng):
    fahrenheit = (50 + 25 * np.sin(T / 30) + rng.normal(size=420)).round(1)
    assert find_codes(np.select([T % 50 == 3, T % 70 == 9], [99.9, -999], fahrenheit), None) == [-999, 99.9]
    assert find_codes(np.where(T % 40 == 0, -200, fahrenheit), None) == [-200]


REAL = {
    "humidity": lambda rng: np.clip(80 + 6 * wander(rng), 0, 99).round(),
    "one humid hour": lambda rng: np.where(T == 99, 99, np.clip(75 + 5 * wander(rng), 0, 96).round()),
    "price": lambda rng: rng.choice([49.99, 59.99, 99.99], 42).repeat(10),
    "price and sale": lambda rng: rng.choice([80, 99.99], 42).repeat(10),
    "saturated": lambda rng: np.clip(200 + 30 * wander(rng), 0, 255).round(),
    "switched": lambda rng: np.where(T % 24 < 8, 255, rng.integers(10, 30, 420)),
    "frost": lambda rng: np.maximum((4 + wander(rng, 0.8)).round(), -1),
    "rain": lambda rng: ((rng.random(420) < 0.3) * rng.lognormal(1, 1.3, 420)).round(1),
    "flood": lambda rng: 10 + rng.normal(0, 0.3, 420) + np.interp(T, [200, 201, 202, 203, 205], [0, 30, 900, 60, 0]),
    "yearly peak": lambda rng: 100 + rng.normal(size=40) + np.select([T[:40] == 22, T[:40] == 34], [12, 2000]),
    "closed on Sundays": lambda rng: weekly(rng) * (T % 7 > 0),
}


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("seed", range(5))
def test_real_values_stay(name, seed):
    result = screened(REAL[name](np.random.default_rng(seed)))
    assert (result.codes, result.spikes) == ({}, [])


def test_a_spike_that_an_input_explains_stays(rng):
    push = 1.0 * (T == 200)
    y = rng.normal(size=420) + 300 * push
    assert len(screened(y).spikes) == 1
    assert not screened(y, push).spikes


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("wrong", [-999, 7654.3])
@pytest.mark.parametrize("way", ["fit", "update", "partial_fit", "row by row", "history"])
def test_one_screen_serves_every_way_in(model, wrong, way, rng):
    def forecast(y):
        fitted = clone(model).fit(y if way == "fit" else y[:400])
        if way == "row by row":
            for value in y[400:]:
                fitted.update(value)
        elif way in ("update", "partial_fit"):
            getattr(fitted, way)(y[400:])
        return fitted.forecast(5, history=y if way == "history" else None)

    y = weekly(rng)
    with pytest.warns(UserWarning, match=f"{wrong}") as caught:
        actual = forecast(np.where(T == 417, wrong, y))
    assert len(caught) == 1
    assert_allclose(actual, forecast(np.where(T == 417, np.nan, y)), atol=1e-8)


def test_stated_codes_and_none(rng):
    y = np.where(T % 50 == 0, 0, np.where(T == 7, -999, weekly(rng)))
    with pytest.warns(UserWarning, match=r"code 0 \(9 times"):
        assert_allclose(ek.Adjusted(level_rate=0, missing=[0]).fit(y).forecast(1), y[y != 0].mean())
    assert_allclose(ek.Adjusted(level_rate=0, missing="none").fit(y).forecast(1), y.mean())
    with pytest.raises(ValueError, match="missing must be"):
        ek.Adjusted(missing="all").fit(y)


def test_codes_among_inputs(rng):
    heat = rng.normal(size=420)
    y = 3 * heat
    with pytest.warns(UserWarning, match="-999"):
        model = ek.Forecaster(ek.Delays(1), alpha=0).fit(y, np.where(T == 50, -999, heat))
    assert_allclose(model.forecast(2, [1, 2]), [3, 6])
    with pytest.raises(ValueError, match=r"future input 0 holds .* -999"):
        model.forecast(2, [1, -999])


def test_a_backtest_is_not_measured_against_codes(rng):
    y = np.where(T % 45 == 10, -999, weekly(rng))
    assert ek.backtest(ek.Adjusted(seasons=[7]), y, 7, n_origins=6).summary.mae["model"] < 4


@pytest.mark.parametrize("size", [200, 40, -80])
@pytest.mark.parametrize("n_since", [3, 12, 60])
def test_a_change_of_level_is_followed_and_not_overrun(size, n_since, rng, tmp_path):
    y = weekly(rng) + size * (406 - n_since <= T)
    before = quick().fit(y[: 400 - n_since])
    forecasts = [quick().fit(y[:406]).forecast(14), before.forecast(14, history=y[:406])]
    for row in range(400 - n_since, 406):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Took 1 lone")  # until the second row confirms it
            before.update(y[row])
        if row == 404:
            before.save(tmp_path / "model")
            before = ek.load(tmp_path / "model")
    for forecast in (*forecasts, before.forecast(14)):
        assert abs(forecast - y[406:]).mean() < 8


def test_a_flood_that_recedes_is_no_new_level(rng):
    y = 20 + rng.normal(size=420) + 100 * np.exp((300 - T) / 15).clip(max=1) * (T >= 300)
    assert not screened(y).screen.levels.levels
    model = quick().fit(y[:290])
    for rows in np.split(y[290:], 26):
        model.update(rows)
    assert_allclose(model.forecast(5), 20, atol=2)


@pytest.mark.parametrize("memory", [0, 0.5, 0.9, 1])
def test_noise_has_no_steps(memory):
    assert not any(screened(wander(np.random.default_rng(seed), memory)).screen.levels.levels for seed in range(20))


@pytest.mark.parametrize("model", [ek.Adjusted(drift=1), ek.Forecaster(ek.Delays(30)), quick(40)])
@pytest.mark.filterwarnings("ignore:Chose")
def test_counts_stop_at_zero_and_a_temperature_does_not(model, rng):
    cases = rng.poisson(300 - T[:290])
    counts = clone(model).fit(cases).calibrate(40, cases)
    assert min(counts.forecast(100).min(), counts.forecast_interval(40)[0].min()) >= 0
    assert clone(model).fit((29.5 - 0.1 * T[:290] + rng.normal(0, 0.1, 290)).round(1)).forecast(100).min() < -2


def test_the_floor_can_be_set_and_gives_way_to_a_negative_value(rng):
    y = (300 - T[:290] + rng.normal(0, 2, 290)).round()
    assert ek.Adjusted(drift=1).fit(y).forecast(50).min() == 0
    assert ek.Adjusted(drift=1, nonnegative=False).fit(y).forecast(50).min() < -30
    assert ek.Adjusted(drift=1).fit(pd.Series(y, name="air_temp")).forecast(50).min() < -30
    assert ek.Adjusted(drift=1).fit(y).update([5, 2, -2]).forecast(50).min() < -30
    assert_array_equal(ek.Adjusted(drift=1, nonnegative=True).fit(300.5 - T[:290]).forecast(50)[-5:], 0)


@pytest.mark.parametrize("share", [0.05, 0.15, 0.5])
@pytest.mark.parametrize(("n_rows", "horizon"), [(100, 3), (365, 28), (1000, 3)])
@pytest.mark.filterwarnings("ignore:No model beat", "ignore:Chose")
def test_intermittent_demand_has_the_right_total(share, n_rows, horizon):
    rng = np.random.default_rng(n_rows)
    y = (rng.random(n_rows) < share) * (1 + rng.poisson(5, n_rows))
    assert quick(horizon).fit(y).forecast(28).mean() == pytest.approx(y.mean(), rel=0.3)


@pytest.mark.filterwarnings("ignore:No model beat", "ignore:Chose")
def test_intermittent_demand_with_a_weekly_pattern(rng):
    rate = np.where(T % 7 == 5, 0.7, 0.1)
    forecast = quick(28).fit((rng.random(420) < rate) * 6.0).forecast(28)
    assert forecast.sum() == pytest.approx(6 * rate[:28].sum(), rel=0.25)
    assert forecast[5::7].min() > 2


def test_a_loss_to_a_naive_forecast_is_never_quiet():
    n_lost = 0
    for seed in range(12):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = quick(18).fit(200 + 5 * np.random.default_rng(seed).normal(size=70).cumsum())
        if model.validation_error_ > model.naive_error_ and not model.is_naive_:
            n_lost += 1
            assert model.lost_to_naive_
            assert "did worse than that naive forecast" in str(caught[0].message)
    assert n_lost
