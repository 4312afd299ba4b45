import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import echokern as ek


def wandering(rng, n_rows):
    return signal.lfilter([1], [1, -0.8], rng.normal(size=n_rows))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_widths_match_the_closed_form_of_an_autoregression(coverage, rng):
    model = ek.Forecaster(ek.Delays(1)).fit(wandering(rng, 3000))
    lower, upper = model.calibrate(20, wandering(rng, 5000)).forecast_interval(20, coverage=coverage)
    assert_allclose((lower + upper) / 2, model.forecast(20), atol=1e-12)
    exact = np.sqrt(np.cumsum(0.64 ** np.arange(20))) * stats.norm.ppf((1 + coverage) / 2)
    assert_allclose((upper - lower) / 2, exact, rtol=0.15)


@pytest.mark.parametrize(
    "model",
    [
        ek.Forecaster(ek.Reservoir(50), alpha=1.0),
        ek.Forecaster(ek.Delays(2), strategy="direct", horizon=10),
        ek.Adjusted(),
        ek.Ensemble([ek.Adjusted(), ek.Forecaster(ek.Delays(1))]),
    ],
)
def test_every_forecaster_covers_what_it_says(model, rng):
    def series(n_rows):
        return np.column_stack([wandering(rng, n_rows), 1000 * np.exp(wandering(rng, n_rows) / 3)])

    model.fit(series(1000)).calibrate(10, [series(1500), series(1000)])
    unseen = series(300 * 60).reshape(300, 60, 2)
    lower, upper = model.forecast_interval(10, history=unseen[:, :50])
    assert_allclose(((lower <= unseen[:, 50:]) & (unseen[:, 50:] <= upper)).mean((0, 1)), 0.9, atol=0.04)
    assert (lower[:, :, 1] >= 0).all()


def test_labels_and_refusals(rng):
    y = pd.DataFrame({"a": wandering(rng, 300)}, pd.date_range("2020", periods=300))
    model = ek.Forecaster(ek.Delays(1)).fit(y[:200])
    with pytest.raises(ValueError, match=r"not calibrated. Call calibrate\(5, y\)"):
        model.forecast_interval(5)
    with pytest.raises(ValueError, match="too few to measure errors 95 steps"):
        model.calibrate(95, y[200:])
    for bound in model.calibrate(5, y[200:]).update(y[200:]).forecast_interval(3):
        assert bound.index.equals(model.forecast(3).index)
        assert list(bound) == ["a"]
    with pytest.raises(ValueError, match=r"calibrated for 5 steps. Call calibrate\(6, y\)"):
        model.forecast_interval(6)
    with pytest.raises(ValueError, match="coverage"):
        model.forecast_interval(5, coverage=90)
    assert model.fit(y).calibrated_horizon_ == 0


def test_auto_calibrates_to_its_horizon_even_on_few_rows(rng):
    y = np.arange(36) + rng.normal(size=36)
    model = ek.AutoForecaster(18, effort="quick").fit(y)
    lower, upper = model.forecast_interval(18)
    assert ((lower < np.arange(36, 54)) & (np.arange(36, 54) < upper)).all()
    with pytest.raises(ValueError, match="fit with horizon=19"):
        model.forecast_interval(19)


def test_a_backtest_is_a_fit_and_a_forecast_at_each_origin(rng):
    y = pd.Series(wandering(rng, 200) + 9 * (np.arange(200) % 7 == 0), pd.date_range("2020", periods=200))
    y.iloc[195] = np.nan
    result = ek.backtest(ek.Forecaster(ek.Delays(8)), y, 10, n_origins=3)
    assert result.origins.equals(y.index[[170, 180, 190]])
    expected = np.stack([ek.Forecaster(ek.Delays(8)).fit(y[:cut]).forecast(10) for cut in (170, 180, 190)])
    truth = y.to_numpy()[170:].reshape(3, 10)
    assert_allclose(result.forecasts[:, :, 0], expected)
    assert_allclose(result.by_horizon["model"], np.nanmean(abs(expected - truth), 0))
    naive = {
        "persistence": y.to_numpy()[[169, 179, 189], None],
        "seasonal naive": np.stack([np.resize(y[cut - 7 : cut], 10) for cut in (170, 180, 190)]),
    }
    for name, forecasts in naive.items():
        assert result.summary.mae[name] == pytest.approx(np.nanmean(abs(forecasts - truth)))
    inside = (result.lower <= result.truth) & (result.truth <= result.upper)
    assert result.summary.coverage["model"] == inside.sum() / 29
    moved = ek.backtest(ek.Forecaster(ek.Delays(8)), y, 10, n_origins=3, refit="none", coverage=None)
    assert_allclose(moved.forecasts[2, :, 0], ek.Forecaster(ek.Delays(8)).fit(y[:170]).update(y[170:190]).forecast(10))


@pytest.mark.parametrize("refit", ["model", "search", "none"])
@pytest.mark.parametrize("model", [ek.AutoForecaster(effort="quick"), ek.Forecaster(ek.Reservoir(30))])
def test_nothing_after_an_origin_reaches_its_forecast(model, refit, rng):
    y = 30 + wandering(rng, 120) + 9 * (np.arange(120) % 12 == 0)
    y[[50, 99, 109]] = np.nan  # a gap just before an origin must not be bridged from beyond it
    results = ek.backtest(model, y, 10, n_origins=2, refit=refit)
    for number, cut in enumerate((100, 110)):
        changed = np.where(np.arange(120) < cut, y, -1e4 * rng.uniform(size=120))
        other = ek.backtest(model, changed, 10, n_origins=2, refit=refit)
        for name in ("forecasts", "lower", "upper"):
            assert_array_equal(getattr(other, name)[: number + 1], getattr(results, name)[: number + 1])
        assert np.isfinite(results.lower).all()


def test_a_backtest_calibrates_all_its_leads_and_uses_the_model_s_season(rng):
    y = wandering(rng, 200)
    y[120:170] = np.nan
    result = ek.backtest(ek.AutoForecaster(3, effort="quick", seasons=[6]), y, 12, n_origins=3)
    assert np.isfinite(result.lower).all()
    assert result.season == 6
    assert np.isnan(ek.backtest(ek.Adjusted(), y[:20], 6, n_origins=3).summary.coverage["model"])


def test_an_interval_stays_above_a_floor_of_zero(rng):
    sun = np.maximum(np.sin(np.arange(480) * np.pi / 12), 0) * rng.uniform(0.2, 1, 480)
    y = np.column_stack([sun, sun - 0.01])
    model = ek.Ensemble([ek.Adjusted(seasons=[24], level_rate=0)] * 2).fit(y[:240]).calibrate(24, y[240:])
    lower, _ = model.forecast_interval(24)
    assert lower[:, 0].min() == 0
    assert lower[:, 1].min() < -0.1
