"""A user's imperfect step, as the prior of each forecaster that takes one."""

import pickle
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from test_file_schema import undeclared
from test_state_space_maths import random_dynamics

import echokern as ek
from echokern._forecasting.core import ForecasterCore
from echokern._maths.batch import SeriesBatch
from echokern._maths.state_space.dynamics import Belief


def lorenz_step(rows, rho=30.8):
    def slope(rows):
        x, y, z = rows.T
        return np.column_stack([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    first = slope(rows)
    second = slope(rows + 0.01 * first)
    third = slope(rows + 0.01 * second)
    return rows + 0.02 / 6 * (first + 2 * second + 2 * third + slope(rows + 0.02 * third))


def swing(rows, inputs, friction=0.1):
    """A pendulum whose angle is measured from 100."""
    speed = rows[:, 1] + 0.3 * (inputs[:, 0] - np.sin(rows[:, 0] - 100) - friction * rows[:, 1])
    return np.column_stack([rows[:, 0] + 0.3 * speed, speed])


def run(step, row, inputs):
    rows = row[None]
    return np.concatenate([rows := step(rows, each[None]) for each in inputs])


def logistic(rows, rate=3.7):
    return rate * rows * (1 - rows)


X = np.random.default_rng(0).uniform(-0.3, 0.7, (60, 1)).repeat(4, axis=0)
Y = run(partial(swing, friction=0.4), np.array([100.5, 0]), X)
NOISY = Y + np.random.default_rng(1).normal(0, 0.01, Y.shape)
MAP = run(lambda rows, _: logistic(rows, 3.9), np.array([0.3]), np.zeros((210, 0)))[:, 0]


def linear(prior=swing, **settings):
    """The wrong friction is a linear error, so this model can be exact."""
    return ek.Forecaster(ek.Delays(1), prior=prior, **{"alpha": 1e-12, "washout": 0} | settings)


def state_space(prior=swing):
    return ek.StateSpaceForecaster(prior=prior, n_units=0, n_hidden=0)


@pytest.fixture(scope="module", params=["readout", "state space", "auto"])
def fitted(request):
    models = {
        "readout": linear(),
        "state space": state_space(),
        "auto": ek.AutoForecaster(prior=swing, effort="quick", verbose=False),
    }
    return models[request.param].fit((Y if request.param == "readout" else NOISY)[:100], X[:100])


# Forecaster


@pytest.mark.parametrize(
    "settings",
    [
        {"features": ek.Reservoir(30)},
        {"features": ek.RecurrentKernel()},
        {"features": ek.Deep([ek.Reservoir(10), ek.Delays(2)])},
        {"features": ek.Delays(2), "components": 2, "noise": 0.1},
        {"features": ek.Delays(2), "standardize": False, "stride": 2},
        {"features": ek.Delays(2), "strategy": "direct", "horizon": 10},
    ],
)
def test_heavy_regularisation_falls_back_on_the_prior(settings):
    model = ek.Forecaster(prior=swing, alpha=1e16, **settings).fit(Y[:100], X[:100])
    assert_allclose(model.forecast(10, X[100:110]), run(swing, Y[99], X[100:110]), atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({}, 1e-9), ({"components": 2}, 1e-9), ({"dtype": "float32"}, 1e-4), ({"readout": Ridge(1e-12)}, 1e-9)],
)
def test_the_readout_learns_what_the_prior_gets_wrong(settings, tolerance, device):
    model = linear(device=device, **settings).fit(Y[:30], X[:30])
    assert_allclose(model.forecast(100, X[30:130]), Y[30:130], rtol=0, atol=tolerance)
    assert abs(run(swing, Y[29], X[30:130]) - Y[30:130]).max() > 0.3


def test_the_prior_reads_the_rows_with_their_training_noise():
    """Its errors are then the targets, so the fit is that of a ridge on the whole step, which a linear prior shifts."""
    models = [linear(prior, noise=0.3).fit(Y[:100], X[:100]) for prior in (None, lambda rows: 3 * rows)]
    assert_allclose(*(model.forecast(20, X[100:120]) for model in models), atol=1e-9)


def test_gaps_several_series_a_path_and_more_learning():
    holed = Y.copy()
    holed[[20, 21, 50, 99], [0, 1, 0, 1]] = np.nan
    models = [
        linear().fit(holed[:100], X[:100]),
        linear().fit(Y[:5], X[:5]).partial_fit(holed[5:99], X[5:99]).partial_fit(Y[99:100], X[99:100]),
        linear().fit(Y[:50], X[:50]).update(holed[50:100], X[50:100]),
        linear().fit_path(Y[:100], X[:100], alphas=[1e-12, 1.0])[0],
    ]
    for model in models:
        assert_allclose(model.forecast(20, X[100:120]), Y[100:120], rtol=0, atol=1e-7)
    several = linear().fit([Y[60:90], Y[:40]], [X[60:90], X[:40]])
    assert_allclose(several.forecast(9, X[99:108], history=Y[:99], history_X=X[:99]), Y[99:108], rtol=0, atol=1e-9)


def test_learning_in_parts_is_one_fit_under_a_strong_penalty():
    whole = linear(alpha=30.0, standardize=False).fit(Y[:100], X[:100])
    parts = clone(whole).fit(Y[:40], X[:40]).partial_fit(Y[40:100], X[40:100])
    assert_allclose(parts.forecast(20, X[100:120]), whole.forecast(20, X[100:120]), rtol=0, atol=1e-9)


def test_a_sparse_column_stays_with_the_others():
    sparse = Y[:100].copy()
    sparse[:60, 1] = np.nan
    assert_allclose(linear().fit(sparse, X[:100]).forecast(9, X[100:109]), Y[100:109], rtol=0, atol=1e-8)


@pytest.mark.parametrize("prior", [logistic, lambda rows: logistic(rows[:, 0])])
def test_a_flat_series_and_its_lyapunov_exponent(prior):
    model = ek.Forecaster(ek.Delays(1, degree=2), prior=prior, alpha=0).fit(pd.Series(MAP[:200]))
    assert_allclose(model.forecast(10), MAP[200:], atol=1e-9)
    assert_allclose(ek.diagnostics.lyapunov_spectrum(model, n_exponents=1, n_steps=1000), 0.49, atol=0.04)


@pytest.mark.parametrize(
    ("prior", "gain"),
    [
        (lambda rows: rows, 0),
        (lambda rows, dt=0: rows + dt, 0),
        (lambda rows, u: rows + u, 1),
        (lambda rows, inputs=0: rows + inputs, 1),
        (lambda *arguments: sum(arguments), 1),
    ],
)
def test_which_priors_are_given_the_inputs(prior, gain):
    forecast = linear(prior, alpha=1e16).fit(Y[:50], X[:50]).forecast(1, X[50:51])
    assert_allclose(forecast[0], Y[49] + gain * X[50], atol=1e-9)


# StateSpaceForecaster


def curved(rows, known, is_strict=False):
    return 0.8 * rows + 0.3 * np.sin(rows[:, ::-1]) + 0.1 * known


@pytest.mark.parametrize("is_flow", [True, False])
def test_the_corrected_step_and_its_filter_are_the_plain_ones(is_flow, rng, monkeypatch):
    monkeypatch.setattr("echokern._maths.state_space.dynamics._ROWS_IN_A_WINDOW", 25)
    dynamics = replace(random_dynamics(rng, 3, 2, 1, is_flow), prior=curved)
    known = rng.normal(0, 0.5, (2, 40, 1))
    start = rng.normal(0, 0.3, (2, 3))
    paths = dynamics.run(start, known)
    assert_allclose(paths[1, 1], reference.state_space_step(dynamics, paths[1, 0], known[1, 1]), atol=1e-13)

    rows = paths[:, :, :2] + rng.normal(0, 0.05, (2, 40, 2))
    rows[rng.random(rows.shape) < 0.3] = np.nan
    rows[1, 20:35] = np.nan
    lengths = np.array([15, 40])
    batch = SeriesBatch(np.vstack([rows[0, :15], rows[1]]), np.vstack([known[0, :15], known[1]]), lengths)
    belief = dynamics.follow(batch, Belief(start, np.tile(0.1 * np.eye(3), (2, 1, 1)), np.ones((2, 2)))).belief
    for i, end in enumerate(lengths):
        mean, covariance = reference.extended_kalman(dynamics, start[i], 0.1 * np.eye(3), rows[i, :end], known[i, :end])
        assert_allclose(belief.means[i], mean, atol=1e-6)
        assert_allclose(belief.covariances[i], covariance, atol=1e-7)


def test_a_state_space_model_smooths_learns_more_and_crosses_a_long_gap():
    model = state_space().fit(NOISY[:60], X[:60]).partial_fit(NOISY[60:120], X[60:120])
    assert_allclose(model.noise_, 0.01, rtol=0.2)
    assert np.std(model.smooth(NOISY, X) - Y) < 0.003
    model.update(np.full((100, 2), np.nan), X[120:220])
    assert_allclose(model.forecast(20, X[220:]), Y[220:], rtol=0, atol=0.02)


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_the_filter_calls_the_prior_a_few_times_on_one_thread(precision, lorenz, rng):
    threads = []

    def prior(rows):
        threads.append(threading.get_ident())
        return lorenz_step(rows.astype(precision))

    y = lorenz + rng.normal(0, 0.4, lorenz.shape)
    model = state_space(prior).fit(y[:100])
    assert set(threads) == {threading.get_ident()}
    threads.clear()
    model.update(y[100:1100])
    assert len(threads) < 30
    assert_allclose(model.forecast(30), lorenz[1100:1130], atol=1.0)


def test_a_prior_need_not_hold_where_the_fit_only_guesses(rng):
    def tank(rows, inputs, outlet=0.1):
        return rows + inputs - outlet * np.sqrt(rows)

    inflow = rng.uniform(0.002, 0.15, (30, 1)).repeat(8, axis=0)
    level = run(partial(tank, outlet=0.13), np.array([0.5]), inflow)
    measured = np.maximum(level + rng.normal(0, 0.02, level.shape), 0)
    measured[70] = 0  # whose neighbour below has no square root
    model = state_space(tank).fit(measured[:200], inflow[:200])
    assert_allclose(model.forecast(40, inflow[200:]), level[200:], atol=0.04)


# AutoForecaster


@pytest.mark.parametrize("every", [1, 12])
def test_few_noisy_rows_and_a_wrong_rho(every, lorenz, rng):
    """Also where z is measured only now and then."""
    y = lorenz + 0.05 * lorenz.std(axis=0) * rng.standard_normal(lorenz.shape)
    cuts = np.arange(300, 2600, 115)[:, None]
    histories = y[cuts + np.arange(-100, 0)]
    truth = lorenz[cuts + np.arange(300)]
    train = y[: 100 if every == 1 else 200].copy()
    train[np.arange(len(train)) % every > 0, 2] = np.nan
    model = ek.AutoForecaster(prior=lorenz_step, effort="quick", verbose=False).fit(train)
    rows = histories[:, -1]
    alone = np.stack([rows := lorenz_step(rows) for _ in range(300)], axis=1)
    assert ek.metrics.valid_prediction_time(truth, alone).mean() < 30
    assert ek.metrics.valid_prediction_time(truth, model.forecast(300, history=histories)).mean() > 100
    assert "the prior corrected by a state-space model" in model.summary_


def test_a_harmful_prior_is_left_out():
    y = np.sin(0.3 * np.arange(100))
    settings = {"effort": "quick", "models": ["delays"], "verbose": False}
    model = ek.AutoForecaster(prior=lambda rows: 5 * np.cos(40 * rows), **settings).fit(y)
    assert_array_equal(model.forecast(20), ek.AutoForecaster(**settings).fit(y).forecast(20))
    assert model.trials_["model"].str.contains("prior").any()
    assert model.summary_.endswith("The prior is not used.")


# Every forecaster that takes one


def test_forecasts_hindcasts_paths_and_intervals(fitted):
    forecast = fitted.forecast(100, X[100:200])
    assert_allclose(forecast, Y[100:200], rtol=0, atol=0.03)
    inner = getattr(fitted, "best_estimator_", fitted)
    assert_allclose(fitted.hindcast(Y, X, lead=3)[20:], Y[20:], rtol=0, atol=0.03)
    assert_allclose(fitted.sample(20, 50, X[100:120]).mean(axis=0), forecast[:20], rtol=0, atol=0.01)
    if isinstance(inner, ek.Forecaster):
        assert_allclose(ForecasterCore._run(inner, inner._state, X[None, 100:120], 20)[0], forecast[:20], atol=1e-9)
    else:
        lower, upper = fitted.forecast_interval(100, X[100:200])
        assert 0.8 < np.mean((lower < NOISY[100:200]) & (NOISY[100:200] < upper)) < 0.99


def test_a_file_takes_its_prior_again(fitted, tmp_path, cli):
    path = tmp_path / "model.ekm"
    fitted.save(path, keep_learning=True)
    assert undeclared(fitted) == set()
    twins = [ek.load(path, prior=partial(swing, friction=0.1)), pickle.loads(pickle.dumps(fitted))]
    for twin in twins:
        assert_array_equal(twin.forecast(9, X[100:109]), fitted.forecast(9, X[100:109]))
        twin.partial_fit(NOISY[100:110], X[100:110]).save(tmp_path / "again.ekm")
    assert_array_equal(*(twin.forecast(9, X[110:119]) for twin in twins))

    with pytest.raises(ValueError, match=r"has the prior test_prior\.swing, .*load\(path, prior="):
        ek.load(path)
    with pytest.raises(ValueError, match=r"not the one that this model was fitted with: for the row \["):
        ek.load(path, prior=partial(swing, friction=0.101))
    with pytest.raises(ValueError, match=r"test_prior\.lorenz_step is not the one .* raised ValueError"):
        ek.load(path, prior=lorenz_step)
    assert "test_prior.swing" in cli(f"forecast --model {path} --horizon 3", status=2).err


def test_a_file_holds_one_prior_or_none(tmp_path):
    path = tmp_path / "model.ekm"
    ek.Ensemble([linear(), linear(alpha=1.0), linear(None)]).fit(Y, X).save(path)
    assert [member.prior for member in ek.load(path, prior=swing).forecasters_] == [swing, swing, None]
    with pytest.raises(ValueError, match=r"takes one prior, and test_prior\.logistic is a second"):
        ek.Ensemble([linear(), linear(logistic)]).save(path)
    linear(None).save(path)
    with pytest.raises(ValueError, match="has no prior"):
        ek.load(path, prior=swing)


def test_clones_share_a_prior_that_cannot_be_copied():
    prior = partial(lambda rows, lock: rows, lock=threading.Lock())
    assert clone(linear(prior)).prior is prior


def test_a_refit_without_the_prior_forgets_it():
    model = linear().fit(Y, X).set_params(prior=None).fit(Y, X)
    assert_array_equal(model.forecast(5, X[:5]), linear(None).fit(Y, X).forecast(5, X[:5]))


@pytest.mark.parametrize("make", [linear, state_space])
def test_a_prior_may_overwrite_its_arguments(make):
    def in_place(rows, inputs):
        rows[:] = swing(rows, inputs)
        inputs[:] = np.nan
        return rows

    forecasts = [make(prior).fit(NOISY[:40], X[:40]).forecast(9, X[40:49]) for prior in (swing, in_place)]
    assert_array_equal(*forecasts)


@pytest.mark.parametrize("kind", [ek.Forecaster, ek.StateSpaceForecaster, partial(ek.AutoForecaster, verbose=False)])
@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("swing", "must be a function"),
        (swing, "needs a second argument, 'inputs', but there are no known inputs"),
        (lambda rows: rows.T, r"returned the shape \(2, 16\) for rows of shape \(16, 2\)"),
        (lambda rows: None, "real numbers, not None"),
        (lambda rows: np.where(rows == Y[7], np.nan, rows), r"returned \[nan, nan\] for the row \[100\."),
        (lambda rows: rows[:, 5], r"<lambda> raised IndexError\(.* rows of shape \(16, 2\)"),
        (lambda rows: rows + np.random.default_rng().normal(), "the same answer at every call"),
        (lambda rows: np.roll(rows, 1, axis=0), "step each row by itself"),
    ],
)
def test_a_faulty_prior_is_named_with_its_fault(kind, prior, message):
    with pytest.raises(ValueError, match=message):
        kind(prior=prior).fit(Y)


def test_a_forecast_that_leaves_the_priors_domain_says_so():
    model = linear(lambda rows: np.sqrt(rows) ** 2 - 1, nonnegative=False).fit(np.arange(50.5, 3, -1))
    with pytest.raises(ek.DivergenceError, match=r"returned \[nan\] for the row \[-0\.5\].* at step 4"):
        model.forecast(10)


def test_a_prior_is_refused_on_residuals():
    with pytest.raises(ValueError, match="inside Adjusted sees only what is left"):
        ek.Adjusted(ek.Ensemble([linear()])).fit(Y, X)
