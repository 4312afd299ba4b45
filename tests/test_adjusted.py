import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from sklearn.base import clone

import echokern as ek
from echokern._data.seasons import find_seasons
from echokern._forecasting.base import read_training

T = np.arange(300)
COMPOSED = [
    ek.Adjusted(log=True, seasons=[12, 30.4], season_rate=0.1, slope_rate=0.01, drift=0.5),
    ek.Adjusted(ek.Forecaster(ek.Reservoir(30), alpha=0.1), seasons=[12]),
    ek.Adjusted(ek.Forecaster(ek.Delays(3), strategy="direct", horizon=6), level_rate=1),
    ek.Ensemble([ek.Adjusted(seasons=[12]), ek.Forecaster(ek.Delays(3))], [1, 2]),
]


@pytest.fixture
def sales(rng):
    values = 50 + 0.05 * T + 10 * np.sin(T * np.pi / 6) + 8 * (T % 12 == 2) + rng.normal(size=300)
    return pd.Series(values, pd.period_range("2000-01", periods=300, freq="M"), name="sales")


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_matches_the_plain_recursion(seed):
    rng = np.random.default_rng(seed)
    y, (level, slope, season, damping) = rng.normal(size=50).cumsum(), rng.uniform(0.1, 0.9, 4)
    y[[7, 30]] = np.nan
    # This season is too long to get a fixed profile.
    model = ek.Adjusted(seasons=[45], level_rate=level, slope_rate=slope / 9, season_rate=season, damping=damping)
    assert_allclose(model.fit(y).forecast(60), reference.smoothed(y, level, slope / 9, season, damping, 45, 60))


def test_the_naive_forecasts(rng):
    y = rng.normal(size=(40, 2))
    assert_allclose(ek.Adjusted(level_rate=1).fit(y).forecast(3), y[[-1] * 3])
    assert_allclose(ek.Adjusted(level_rate=0).fit(y).forecast(1)[0], y.mean(0))
    assert_allclose(ek.Adjusted(seasons=[7], level_rate=0, season_rate=1).fit(y).forecast(14), np.tile(y[-7:], (2, 1)))


def test_an_inner_model_forecasts_differences(rng):
    y = rng.normal(size=200).cumsum()
    inner = ek.Forecaster(ek.Delays(2), washout=5, standardize=False, alpha=0.5)
    expected = y[-1] + clone(inner).fit(np.diff(y, prepend=y[0])).forecast(9).cumsum()
    assert_allclose(ek.Adjusted(inner, level_rate=1).fit(y).forecast(9), expected)


def test_a_logarithm_takes_zeros_and_later_negative_values(rng):
    model = ek.Adjusted(log=True, drift=1).fit(rng.poisson(np.linspace(20, 0.1, 100)))
    assert model.forecast(500).min() == 0
    assert np.isfinite(model.update([-50.0]).forecast(3)).all()


@pytest.mark.parametrize("model", COMPOSED)
def test_every_way_to_an_origin_gives_one_forecast(model, sales):
    sales.iloc[[50, 280]] = np.nan
    model = clone(model).fit(sales[:200])
    from_history, without_dates = (
        model.forecast(6, history=sales[:290]),
        model.forecast(6, history=sales.to_numpy()[:290]),
    )
    along = model._forecast_along(read_training(sales, None), np.array([250, 290]), 6)
    updated = model.update(sales[200:241]).update(sales.to_numpy()[241:290]).forecast(6)
    assert updated.index.equals(sales.index[290:296])
    for other in (from_history, along[1, :, 0]):
        assert_allclose(other, updated, rtol=1e-4)
    assert_allclose(without_dates, updated, atol=0 if model is not COMPOSED[0] else 1, rtol=0.02)


@pytest.mark.parametrize("model", COMPOSED)
def test_learning_more_moves_the_origin_and_a_failure_changes_nothing(model, sales):
    model = clone(model).fit(sales[:200]).partial_fit(sales[200:290])
    before = model.forecast(6)
    assert before.index.equals(sales.index[290:296])
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(sales[280:].mask(sales[280:] == sales.iloc[-1], np.inf))
    pd.testing.assert_series_equal(model.forecast(6), before)
    assert np.isfinite(model.score(sales))


@pytest.mark.parametrize("dated", [True, False])
def test_several_series_and_histories_find_their_place_in_the_season(dated, sales):
    y = sales if dated else sales.to_numpy()
    model = ek.Adjusted(seasons=[12], drift=1).fit([y[:100], y[103:190]])
    forecasts = model.forecast(12, history=[y[200:230], y[235:280]])[:, :, 0]
    assert ek.metrics.rmse(np.stack([y[230:242], y[280:292]]), forecasts) < 2


def test_an_ensemble_is_the_weighted_mean(sales):
    model = clone(COMPOSED[3]).fit(sales)
    first, second = (clone(member).fit(sales).forecast(5) for member in model.forecasters)
    pd.testing.assert_series_equal(model.forecast(5), (first + 2 * second) / 3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ek.Adjusted(ek.Reservoir()), "forecaster must be"),
        (ek.Adjusted(level_rate=2), "level_rate"),
        (ek.Ensemble([]), "list of echokern forecasters"),
        (ek.Ensemble([ek.Adjusted()], [1, 2]), "2 weights for 1"),
        (ek.Forecaster(components=2), "only 1 columns"),
    ],
)
def test_bad_settings(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(T)


def test_components_are_a_projection(lorenz, rng, device):
    axes = np.linalg.qr(rng.normal(size=(20, 3)))[0].T
    model = ek.Forecaster(ek.Delays(1, degree=4), components=3, alpha=1e-9, device=device).fit(lorenz[:2000] @ axes)
    assert model.n_parameters_ == 3 * (34 + 3 + 1)
    assert_allclose(model.forecast(30), lorenz[2000:2030] @ axes, atol=0.01)


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (lambda t: 0 * t, []),
        (lambda t: 5 * (t % 17 == 0), [17]),
        (lambda t: 9 * np.sin(t / 4) + 0.1 * t, [8 * np.pi]),
        (lambda t: 5 * np.sin(t * np.pi / 12) ** 3 * (1 + (t % 168 < 120)), [24, 168]),
    ],
)
def test_seasons_are_found_in_plain_arrays(signal, expected, rng):
    assert_allclose(find_seasons(read_training(signal(np.arange(2000)) + rng.normal(size=2000), None)), expected, 1e-3)


def test_an_ensemble_does_without_a_member_that_blows_up():
    growing, mean = ek.Forecaster(ek.Delays(1), alpha=0), ek.Adjusted(level_rate=0)
    y = 1.5 ** np.arange(20)
    model = ek.Ensemble([growing, mean]).fit(y)
    assert_allclose(model.forecast(1), (1.5**20 + y.mean()) / 2)
    assert_allclose(model.forecast(40), y.mean())
    with pytest.raises(ek.DivergenceError, match="step 16"):
        ek.Ensemble([growing, growing]).fit(y).forecast(40)
