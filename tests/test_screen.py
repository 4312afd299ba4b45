"""What measured values mean: codes, faults, real extremes, changes of level and floors."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone

import echokern as ek
from echokern._data.screening.codes import find_codes
from echokern._data.screening.nonnegative import find_floors, floors_after
from echokern._forecasting.base import read_training
from echokern._forecasting.intake import screened_for_fit

T = np.arange(420)
WEEK = np.array([100, 95, 98, 105, 130, 170, 60.0])[T % 7]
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


def step_rows(y):
    return [level.row for level in screened(y).screen.levels.levels if level.size]


def ending(y, last):
    return np.concatenate([y[: -len(last)], last])


def forecasts_by_every_way(y, n_fitted, horizon):
    """From a fit, a history, one update, and an update for each row."""
    fitted = quick().fit(y[:n_fitted])
    forecasts = [quick().fit(y).forecast(horizon), fitted.forecast(horizon, history=y)]
    forecasts.append(copy.deepcopy(fitted).update(y[n_fitted:]).forecast(horizon))
    for value in y[n_fitted:]:
        fitted.update(value)
    return [*forecasts, fitted.forecast(horizon)]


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


@pytest.mark.parametrize(
    ("mean", "std", "code", "stray"),
    [(80, 2, 999, 5000), (80, 2, -9999, -9998), (80, 2, -999.25, 80), (5, 2, -127, 5), (1013, 3, 999.9, 1013)],
)
@pytest.mark.parametrize("seed", range(5))
def test_a_recurring_code_is_found_and_never_followed(mean, std, code, stray, seed):
    y = np.random.default_rng(seed).normal(mean, std, 420).round(1)
    y[[20, 77, 150, 220, 418, 419]] = code
    y[40] = stray
    result = screened(y)
    assert (0, code) in result.codes
    assert abs(np.nanmean(result.table) - mean) < 1
    assert not result.screen.levels.levels


@pytest.mark.parametrize("code", [-999, -9999, -99.99, 9999.9])
def test_a_plain_code_may_keep_the_calendar(code, rng):
    assert find_codes(np.where(T % 7 == 6, code, weekly(rng)), None) == [code]


def test_an_exact_value_that_recurs_is_no_level_whatever_its_spelling(rng):
    y = rng.normal(80, 2, 420)
    y[[300, 350, 417, 418, 419]] = 1234
    assert not step_rows(y)


REAL = {
    "new level": lambda rng: np.where(T >= 350, 99, rng.normal(49, 1, 420).round(2)),
    "nightly job": lambda rng: np.where(T % 24 < 3, 99, rng.uniform(2, 20, 420)),
    "quiet Sundays": lambda rng: np.where(T % 7 == 6, 99, rng.normal(500, 20, 420).round()),
    "nightly charging": lambda rng: np.where(T % 24 < 4, -50, rng.gamma(5, 2, 420).round(2)),
    "rent": lambda rng: np.where(pd.date_range("2023", periods=420).day == 1, -950, rng.gamma(5, 9, 420).round(2)),
    "one product": lambda rng: 9.99 * (rng.random(420) < 0.2),
    "one dear product": lambda rng: 999.0 * (rng.random(420) < 0.2),
    "visibility": lambda rng: np.where(rng.random(420) < 0.74, 9999, 100 * rng.integers(2, 40, 420)),
    "flood of 99": lambda rng: np.insert(rng.normal(10, 0.5, 415), 200, [14, 99, 30, 18, 13]),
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


@pytest.mark.parametrize("event", [0, 300])
@pytest.mark.parametrize("rows", [slice(-9, -7), slice(-10, -7), slice(-13, -7), slice(-16, -14), slice(-9, -2)])
@pytest.mark.parametrize("season", [WEEK, 100])
def test_neither_the_echo_nor_the_end_of_an_event_is_a_step(event, rows, season, rng):
    y = season + rng.normal(0, 2, 420)
    y[rows] = event
    assert not step_rows(y)


def test_an_outage_at_this_time_yesterday_is_no_step(rng):
    y = 50 + 40 * np.maximum(0, np.sin(T * np.pi / 12)) + rng.normal(size=420)
    y[-27:-24] = 0
    assert not step_rows(y)


def test_a_rebound_from_a_dip_is_no_step(rng):
    y = 5 * wander(rng, 1)
    assert not step_rows(np.append(y, y[-1] + np.array([-12, -24, 8, 4, 0])))


SINE = 100 + 10 * np.sin(T * 2 * np.pi / 7)
# The noiseless series, whose first 406 rows are read, and the standard deviation of its noise.
STEPS = {
    "up and back": (SINE + 200 * ((T >= 376) & (T < 398)), 1),
    "two stages": (100 + 50 * (T >= 400) + 50 * (T >= 403), 2),
    "half a row": (100 + 100 * (T >= 395) + 100 * (T >= 396), 2),
    "three rows": (100 + np.interp(T, [399, 402], [0, 210]), 2),
    "season triples": (WEEK * np.where(T >= 398, 3, 1), 2),
    "closed at weekends": (WEEK * (T % 7 < 5) * np.where(T >= 398, 3, 1), 2),
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.filterwarnings("ignore:Took 1 lone")
def test_each_way_in_lands_on_the_right_level(name, rng):
    truth, std = STEPS[name]
    y = truth + rng.normal(0, std, 420) * (truth > 0)
    for forecast in forecasts_by_every_way(y[:406], 366, 14):
        assert_allclose(forecast, truth[406:], atol=4, rtol=0.03)


def test_a_trend_goes_on_after_a_drop(rng):
    y = 500 + 5 * T + rng.normal(0, 2, 420)
    dropped = y - 2100 * (T >= 401)
    assert_allclose(quick().fit(dropped[:406]).forecast(14), 500 + 5 * T[406:] - 2100, atol=4)
    model = quick().fit(y[:396])
    expected = model.forecast(14, history=y[:406]) - 2100
    assert_allclose(model.update(dropped[396:406]).forecast(14), expected, atol=4)


def test_a_ramp_that_ends_at_a_brim_is_no_step(rng):
    y = 0.1 * wander(rng, 1)
    assert not step_rows(np.append(y, y[-1] + np.cumsum([0.3, 0.5, 0.6, 0.7, 0.4, 0.3, 0.6, 0.6, 0.7, 0, 0, 0, 0])))


def test_a_closure_is_one_step_until_it_ends(rng):
    y = (WEEK + rng.normal(0, 2, 420)) * ((T < 388) | (T >= 410))
    assert step_rows(y[:398]) == [388]
    for end in (413, 420):
        assert not step_rows(y[:end])


def test_a_counter_goes_on_counting_after_a_reset(rng):
    y = rng.poisson(50, 420).cumsum()
    y[-5:] -= y[-6]
    assert screened(y).table.min() >= 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Took 1 lone")
        forecasts = forecasts_by_every_way(y, 410, 6)
    for forecast in forecasts:
        assert_allclose(forecast, y[-1] + 50 * np.arange(1, 7), atol=30)


def test_a_step_long_after_a_launch(rng):
    y = ending(rng.poisson(20, 420) * (T >= 140), [200] * 4)
    assert_allclose(quick().fit(y).forecast(3), 200, rtol=0.15)


@pytest.mark.parametrize("last", [[120, 95], [120, 95, 75], [120, 105, 92, 81, 72]])
def test_a_flood_that_has_begun_to_recede_is_no_step(last, rng):
    assert not step_rows(ending(rng.normal(20, 0.5, 420), last))


def eventful(rng):
    y = np.column_stack([weekly(rng) + 200 * ((T >= 250) & (T < 290)), rng.poisson(np.where(T < 330, 200, 10))])
    y[[210, 211, 400], 0] = -999
    y[230, 1] = 76543
    return y, rng.normal(size=420)


def test_a_causal_screen_knows_each_level_once_two_rows_show_it(rng):
    y, X = eventful(rng)
    screen = screened(y[:200], X[:200]).screen
    table, gains, offsets = screen.causally(read_training(y, X), None, np.ones(2, bool))
    assert np.argwhere(np.isnan(table)).tolist() == [[210, 0], [211, 0], [230, 1], [250, 0], [400, 0]]
    assert_allclose(offsets[:, 0], 200 * ((T > 251) & (T <= 290)), atol=8)
    assert_allclose(gains[:, 1], np.where(T > 330, 0.05, 1), atol=0.03)
    assert_allclose(gains * table[:, :2] + offsets, np.where(np.isnan(table[:, :2]), np.nan, y))
    assert_array_equal(table[:, 2], X)
    assert screen.causally(read_training(y[:200], X[:200]), None, np.ones(2, bool))[1:] == (None, None)


@pytest.mark.parametrize("n_fitted", [200, 420])
def test_later_rows_never_change_what_a_causal_screen_made_of_earlier_ones(n_fitted, rng):
    def causally(y, X):
        table, gains, offsets = screen.causally(read_training(y, X), None, np.ones(2, bool))
        return np.hstack([table, np.ones(y.shape), np.zeros(y.shape)] if gains is None else [table, gains, offsets])

    y, X = eventful(rng)
    screen = screened(y[:n_fitted], X[:n_fitted]).screen
    whole = causally(y, X)
    for row in [3, 10, 24, 25, 211, 230, 231, 250, 251, 252, 255, 270, 291, 292, 331, 332, 335, 401]:
        other = np.concatenate([y[:row], y[row:] * rng.choice([0, 1, 50]) + rng.choice([-999, 70])])
        assert_array_equal(causally(other, X * np.where(row > T, 1, 100))[:row], whole[:row])
        assert_array_equal(causally(y[:row], X[:row]), whole[:row])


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


@pytest.mark.parametrize("has_inputs", [False, True])
def test_a_name_tells_an_amount_from_a_signed_quantity(has_inputs, rng):
    falling = 430.5 - T[:, None] + rng.normal(size=(420, 1))
    counts = np.where(T[:, None] < 417, falling.round(), 0)
    for name in ("templates_sold", "temp_workers", "tank_litres", "Net sales", "unitsSold"):
        assert find_floors(falling, [name], has_inputs, "auto")
    for name in ("temperature", "tank_temp", "TempC", "temp2", "net_position", "sales_growth", "Air (°C)"):
        assert not find_floors(counts, [name], has_inputs, "auto")
    assert find_floors(counts, ["templates"], has_inputs, "auto")


def test_a_refund_lifts_no_floor(rng):
    y = (300 - T[:290] + rng.normal(0, 2, 290)).round()
    y[150] = -1
    assert ek.Adjusted(drift=1).fit(y).forecast(50).min() == 0
    floors = np.ones(3, bool)
    later = np.array([[5, 5, 5], [-3, -1, 2], [4, -2, -1]])
    assert floors_after(floors, later, None, "auto").tolist() == [True, False, True]
    assert floors_after(floors, later, None, True).all()
    assert find_floors(later, None, False, True).all()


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
