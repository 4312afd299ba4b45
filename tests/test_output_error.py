"""The output-error network: its loops against plain ones, and what its fit finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import driven_network
from scipy.signal import lfilter

import echokern as ek
from echokern._maths.batch import SeriesBatch
from echokern._maths.output_error.descent import Fit, free_run_errors, normal_equations
from echokern._maths.output_error.network import Network
from echokern._maths.output_error.subspace import sensor_limits


def random_network(rng):
    """Two outputs, of which one integrates, two hidden states, one input, and a unit of each shape."""
    weights = 0.05 * rng.normal(size=(4, 8))
    weights[2:, 1:3] -= 0.5 * np.eye(2)
    unit_weights = 0.5 * rng.normal(size=(4, 4))
    unit_weights[0, 3] = 0
    limits = np.array([[-np.inf] * 2, [np.inf] * 2])
    return Network(
        weights, unit_weights, np.arange(4), np.array([np.inf, np.inf, 0.4, 0.4]), np.array([False, True]), limits
    )


def test_a_run_is_the_plain_one(rng):
    network = random_network(rng)
    inputs = rng.normal(size=(50, 1))
    start = rng.normal(size=4)
    plain = driven_network(*vars(network).values(), start, inputs)
    assert_allclose(network.run(start[None], inputs, np.array([50])).states, plain, atol=1e-12)


def test_the_normal_equations_are_those_of_finite_differences(rng):
    network = random_network(rng)
    values = rng.normal(size=(60, 2))
    values[5:9, 0] = np.nan
    rows = SeriesBatch(values, rng.normal(size=(60, 1)), np.array([25, 35]))
    fit = Fit(network, rng.normal(size=(2, 4)))
    errors = free_run_errors(fit, rows).ravel()
    moved = [Fit(network.moved(step), fit.starts) for step in 1e-7 * np.eye(48)[network.is_free]]
    moved += [Fit(network, fit.starts + step.reshape(2, 4)) for step in 1e-7 * np.eye(8)]
    jacobian = np.array([(errors - free_run_errors(each, rows).ravel()) / 1e-7 for each in moved]).T
    gram = jacobian.T @ jacobian
    step = np.linalg.solve(gram + 0.1 * np.diag(gram.diagonal() + 1e-12), jacobian.T @ errors)

    matrix, gradient, responses = normal_equations(fit, rows).reduced(0.1)
    on_weights = np.linalg.solve(matrix, gradient)
    assert_allclose(np.append(on_weights, responses @ np.append(-on_weights, 1)), step, atol=1e-4)


def test_noise_on_the_output_does_not_bias_it(rng):
    u = rng.normal(size=2500)
    y = lfilter([0, 0.3], [1, -1.6, 0.8], u)
    noisy = y + 0.5 * y.std() * rng.normal(size=2500)
    errors = [
        np.std(model.fit(noisy[:2000], u[:2000]).forecast(500, u[2000:]) - y[2000:]) / y.std()
        for model in (ek.OutputErrorForecaster(order=2, n_units=0), ek.Forecaster(ek.Delays(2)))
    ]
    assert errors[0] < 0.06
    assert errors[1] > 0.3


def test_dead_time_is_found_and_carried_through_updates(rng):
    u = rng.normal(size=700)
    y = lfilter([0] * 25 + [1], [1, -0.5], u)
    model = ek.OutputErrorForecaster(order=2, n_units=0).fit(y[:600], u[:600])
    assert 23 <= model.delays_[0] <= 25
    model.update(y[600:610], u[600:610]).update(y[610:650], u[610:650])
    assert_allclose(model.forecast(50, u[650:]), y[650:], atol=1e-4)


def test_an_integrator_goes_where_it_has_never_been(rng):
    u = lfilter([0.2], [1, -0.95], rng.normal(size=1500))
    u[1200:] += 0.5
    y = lfilter([0.1], [1, -0.9], u).cumsum() + 1e3
    model = ek.OutputErrorForecaster(n_units=0).fit(y[:1200], u[:1200])
    forecast = model.forecast(290, u[1210:], history=y[1200:1210] + 1e4, history_X=u[1200:1210])
    assert_allclose(forecast - 1e4, y[1210:], atol=0.05)


def test_a_saturated_sensor_does_not_bend_the_dynamics(rng):
    u = rng.normal(size=600)
    y = lfilter([0, 1], [1, -0.8], u).clip(max=1.5)
    model = ek.OutputErrorForecaster(order=1, n_units=0, missing="none").fit(y[:500], u[:500])
    assert_allclose(model.forecast(100, u[500:]), y[500:], atol=1e-4)
    assert_array_equal(sensor_limits(np.column_stack([y, y.round()]))[0], -np.inf)


def test_learning_more_and_saving(rng, tmp_path):
    u = rng.normal(size=500)
    y = lfilter([0, 1], [1, -0.7], np.tanh(u))
    y[100:120] = np.nan
    model = ek.OutputErrorForecaster(order=1, n_units=2).fit(y[:300], u[:300])
    model.save(tmp_path / "model.ekm", keep_learning=True)
    forecasts = [
        each.partial_fit(y[300:450], u[300:450]).forecast(50, u[450:])
        for each in (ek.load(tmp_path / "model.ekm"), model)
    ]
    assert_array_equal(*forecasts)
    assert_allclose(forecasts[0], y[450:], atol=0.03)


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({}, None, "needs X"),
        ({}, (20, 1), "40 in a row"),
        ({}, (99, 9), "8 of each"),
        ({"order": 99}, (99, 1), "at most"),
    ],
)
def test_what_it_cannot_fit_is_refused(settings, shape, message, rng):
    X = shape and rng.normal(size=shape)
    with pytest.raises(ValueError, match=message):
        ek.OutputErrorForecaster(**settings).fit(rng.normal(size=shape[0] if shape else 99), X)
