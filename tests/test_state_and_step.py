"""Every forecaster is a state and a step, and its fast paths equal the plain ones that follow from those."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import echokern as ek
from echokern._forecasting.base import BaseForecaster
from echokern._forecasting.core import ForecasterCore
from echokern._forecasting.intake import read_training
from echokern._maths.states import State, map_arrays
from echokern._selection import candidates

T = np.arange(260)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(260, 1))
Y = np.column_stack([np.sin(T * np.pi / 6) + 0.01 * T, np.cos(0.2 * T)]) + 0.2 * X + 0.05 * RNG.normal(size=(260, 2))
pytestmark = pytest.mark.filterwarnings("ignore::echokern._selection.auto.SelectionWarning")


@dataclass(frozen=True, eq=False)
class LastRow(State):
    row: np.ndarray


class Decay(BaseForecaster):
    """All that a new forecaster has to supply. Each row is a share of the one before."""

    def __init__(self, share=0.8):
        self.share = share

    def _fitted(self, batch):
        return self._with_schema(batch)._with_origin(batch)

    def _read(self, state, batch):
        return LastRow(np.nan_to_num(batch.values[batch.ends - 1]))

    def _predict(self, state, known):
        return self.share * state.row


def small(features=None, **settings):
    return ek.Forecaster(features or ek.Reservoir(30), alpha=0.1, **settings)


SINGLE_LOOPS = {
    "new": Decay(),
    "reservoir": small(),
    "delays": small(ek.Delays(3, degree=2)),
    "kernel": small(ek.RecurrentKernel(leak_rate=0.9)),
    "deep": small(ek.Deep([ek.Reservoir(10), ek.Delays(2)])),
    "state space": ek.StateSpaceForecaster(degree=2, n_units=0, n_hidden=0),
    "analogues": ek.AnalogueForecaster(2, n_neighbours=60),
    "local": ek.LocalForecaster(ek.Reservoir(20), halo=1, alpha=0.1),
    "smoothing": ek.Adjusted(seasons=[12], drift=1, season_rate=0.1, slope_rate=0.01),
    "adjusted": ek.Adjusted(small(), seasons=[12], level_rate=0.1),
}
MODELS = SINGLE_LOOPS | {
    "output error": ek.OutputErrorForecaster(order=2, n_units=1),
    "direct": small(strategy="direct", horizon=4),
    "ensemble": ek.Ensemble([Decay(), ek.Adjusted(small(), seasons=[12]), small()], columns=[[0], [0, 1], [1]]),
    "auto": ek.AutoForecaster(4, effort="quick", verbose=False),
}


@pytest.fixture(params=MODELS, scope="module")
def fitted(request):
    return clone(MODELS[request.param]).fit(Y[:200], X[:200])


@pytest.mark.parametrize("name", SINGLE_LOOPS)
def test_the_closed_loop_is_the_step_fed_its_own_predictions(name):
    model = clone(MODELS[name]).fit(Y[:200], X[:200])
    plain = ForecasterCore._run(model, model._state, X[None, 200:220], 20)
    assert_allclose(model.forecast(20, X[200:220]), plain[0], atol=1e-9)


def test_the_states_along_a_series_are_those_of_reading_it_in_parts(fitted):
    batch = read_training(Y, X).replacing(first_rows=[0])
    cuts = np.array([30, 31, 100, 250])
    known = fitted._known_after(batch, cuts, 4)
    plain = fitted._run(ForecasterCore._read_along(fitted, batch, cuts), known, 4)
    assert_allclose(fitted._forecast_along(batch, cuts, 4), plain, atol=1e-9)


@pytest.mark.parametrize("origin", [{}, {"history": Y[:150], "history_X": X[:150]}], ids=["own", "history"])
def test_a_batch_of_plans_is_the_forecast_under_each(fitted, origin):
    plans = np.stack([X[200:204], -X[200:204], np.full((4, 1), 0.7)])
    each = [fitted.forecast(4, plan, **origin) for plan in plans]
    assert_allclose(fitted.forecast(4, plans, **origin), each, atol=1e-9)
    assert_allclose(fitted.forecast(4, [plans[0], plans[1, :, 0], 0.7], **origin), each, atol=1e-9)
    assert_array_equal(fitted.forecast(4, 0.7, **origin), each[2])
    assert_allclose(fitted.sample(4, 40, plans, **origin).mean(axis=1), each, atol=0.6)


def test_an_input_far_outside_those_learned_gets_one_warning(fitted):
    with pytest.warns(RuntimeWarning, match=f"column 0 of X reaches 22, .* {X[:200].min():.4g} to") as caught:
        fitted.forecast(1, np.array([0.0, 21, 22])[:, None, None].repeat(fitted._leads or 1, axis=1))
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("name", SINGLE_LOOPS)
def test_a_sweep_is_the_end_of_a_long_forecast_from_the_nearest_run(name):
    model = clone(MODELS[name]).fit([Y[:80], Y[100:190]], [X[:80], X[100:190]])
    runs = ek.diagnostics.sweep(model, X[[189, 79], 0], 5, transient=7)
    expected = model.forecast(12, X[[189, 79], None], history=[Y[100:190], Y[:80]], history_X=[X[100:190], X[:80]])
    assert_allclose(runs, expected[:, 7:], atol=1e-9)


@pytest.mark.parametrize("lead", [1, 3])
def test_a_hindcast_is_the_forecast_from_each_history(fitted, lead):
    hindcast = fitted.hindcast(Y, X, lead=lead)
    assert np.isnan(hindcast[:lead]).all()
    assert np.isfinite(hindcast[lead + 4 :]).all()
    for t in (150, 151, 222, 255):
        end = t - lead + 1
        future = X[end : end + (fitted._leads or lead)]
        assert_allclose(hindcast[t], fitted.forecast(lead, future, history=Y[:end], history_X=X[:end])[-1], atol=1e-8)


@pytest.mark.parametrize("lead", [1, 3])
@pytest.mark.parametrize("later", [np.nan, 1000.0, -999.0])
@pytest.mark.parametrize("row", [40, 181])
def test_no_later_row_leaks_into_a_hindcast(fitted, lead, later, row):
    y = np.where((T % 37 == 20)[:, None], np.nan, Y)
    changed = np.where((row <= T)[:, None], later, y)
    expected = fitted.hindcast(y, X, lead=lead)[: row + lead]
    assert_allclose(fitted.hindcast(changed, X, lead=lead)[: row + lead], expected, atol=1e-9)


def test_a_hindcast_has_the_shape_and_labels_of_its_record(device):
    frame = pd.DataFrame(Y, pd.date_range("2024", periods=260), ["a", "b"])
    model = small(device=device).fit(frame)
    with_gaps = model.hindcast(frame.mask(np.tile((T == 50)[:, None], 2)))
    awkward = frame.drop(frame.index[50]).iloc[::-1, ::-1]
    pd.testing.assert_frame_equal(model.hindcast(awkward), with_gaps.loc[awkward.index, ["b", "a"]])
    whole = model.hindcast(Y)
    assert_allclose(model.hindcast(np.stack([Y, Y]))[1], whole)
    assert_allclose(model.hindcast([Y[:9], Y])[0], whole[:9])
    assert model.hindcast(Y.astype(np.float32)).dtype == np.float32
    assert small().fit(frame.a).hindcast(frame.a).name == "a"
    assert np.isnan(model.hindcast(Y[:2], lead=2)).all()
    with pytest.raises(ValueError, match="lead must be"):
        model.hindcast(Y, lead=0)


def test_a_hindcast_follows_a_change_of_level_once_it_shows(rng):
    y = 100 + rng.normal(size=260)
    model = ek.AutoForecaster(4, effort="quick", verbose=False).fit(y)
    hindcast = model.hindcast(y + 200 * (T >= 200))
    assert_allclose(hindcast[50:201], 100, atol=3)
    assert_allclose(hindcast[203:], 300, atol=3)


def test_a_hindcast_makes_far_fewer_calls_than_it_has_rows(monkeypatch):
    y = np.sin(0.3 * np.arange(20_000))
    model = ek.Forecaster(ek.Delays(2), alpha=0).fit(y[:500])
    calls = []
    real = ek._maths.predictor.drive
    monkeypatch.setattr("echokern._maths.predictor.drive", lambda *a: calls.append(len(a[1])) or real(*a))
    assert_allclose(model.hindcast(y)[100:], y[100:], atol=1e-8)
    assert len(calls) < 600
    assert sum(calls) < 2 * len(y)


def test_a_new_forecaster_gets_every_method():
    model = Decay(0.5).fit([1.0, -3.0, 8.0])
    assert_array_equal(model.forecast(3), [4, 2, 1])
    assert_array_equal(model.update([-2.0]).forecast(1), [-1])
    assert model.score(0.5 ** np.arange(30)) > 10
    assert_allclose(ek.diagnostics.lyapunov_spectrum(model, n_steps=200), np.log([0.5]), atol=1e-6)
    lower, upper = model.calibrate(2, Y[:, 1]).forecast_interval(2)
    assert (lower < upper).all()


def test_a_new_forecaster_is_refitted_and_blows_up_like_any_other():
    with pytest.raises(ValueError, match="needs a history"):
        Decay().fit(Y).fit([Y, Y[:50]]).forecast(2)
    with pytest.raises(ek.DivergenceError, match="step 1"):
        Decay(1e200).fit(Y).forecast(5)
    assert_allclose(ek.Ensemble([Decay(1e200), Decay(1)]).fit(Y).forecast(5), [Y[-1]] * 5)
    with pytest.raises(TypeError, match="not in a tuple"):
        map_arrays(np.concatenate, (Y, Y))


def test_the_search_can_try_a_new_forecaster(monkeypatch):
    usual = candidates.without_readout
    monkeypatch.setattr(candidates, "without_readout", lambda *a: [*usual(*a), ("decay", Decay(0.5))])
    model = ek.AutoForecaster(3, effort="quick", verbose=False).fit(Y[:, 0])
    assert "Decay(share=0.5)" in set(model.trials_.model)


@pytest.mark.parametrize("level_rate", [0, 1])
def test_the_lyapunov_spectrum_of_an_adjusted_model(level_rate):
    x = [0.3]
    for _ in range(600):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    y = np.cumsum([0, *x]) if level_rate else np.array(x)
    model = ek.Adjusted(ek.Forecaster(ek.Delays(1, degree=2), alpha=0), level_rate=level_rate).fit(y)
    exponents = ek.diagnostics.lyapunov_spectrum(model, n_exponents=2, n_steps=4000)
    assert exponents[0] == pytest.approx(0.496, abs=0.03)
    assert exponents[1] == pytest.approx(0, abs=0.01) if level_rate else exponents[1] < -5


def test_sktime_gets_in_sample_forecasts():
    pytest.importorskip("sktime")
    from echokern.sktime import EchoForecaster

    y = pd.Series(Y[:50, 0], pd.period_range("2020-01", periods=50, freq="M"))
    forecast = EchoForecaster(ek.Adjusted(level_rate=1)).fit(y).predict([-2, 0, 1])
    assert_allclose(forecast, y.iloc[[46, 48, 49]])
