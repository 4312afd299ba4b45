"""Reservoirs converge to their kernels, within the theorems' bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import echokern as ek
from echokern._devices.activations import ACTIVATIONS
from echokern.theory import error_bound, stability, units_needed

SEQUENCES = np.random.default_rng(0).normal(size=(12, 8, 20))


def errors(kernel, n_units, draws, **others):
    finals = (
        kernel.to_reservoir(n_units, random_state=seed, **others).fit_transform(SEQUENCES)[:, -1]
        for seed in range(draws)
    )
    return np.array([final @ final.T for final in finals]) - kernel(SEQUENCES)


@pytest.mark.parametrize("leak", [1.0, 0.3])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_error_falls_as_one_over_n(activation, leak):
    kernel = ek.RecurrentKernel(activation, spectral_radius=0.5, leak_rate=leak)
    sizes = [108, 492, 2028]
    dense, hadamard = (
        [(errors(kernel, n_units, 24, weights=weights) ** 2).mean() for n_units in sizes]
        for weights in ("dense", "hadamard")
    )
    assert -1.25 < np.polyfit(np.log(sizes), np.log(dense), 1)[0] < -0.75
    assert np.polyfit(np.log(sizes), np.log(hadamard), 1)[0] < -0.75
    # Hadamard weights gain most on odd activations; on Heaviside the two are level.
    assert np.prod(np.divide(hadamard, dense)) ** (1 / 3) < (1.2 if activation == "heaviside" else 1)


def test_inputs_that_share_places_with_units_converge_too():
    kernel = ek.RecurrentKernel(spectral_radius=0.5)
    assert (errors(kernel, 2048, 12) ** 2).mean() < (errors(kernel, 2048, 12, weights="dense") ** 2).mean()


def test_the_two_convert_into_each_other():
    reservoir = ek.Reservoir(77, weights="dense", activation="relu", spectral_radius=0.3, leak_rate=0.5)
    assert reservoir.to_kernel().to_reservoir(77, weights="dense").get_params() == reservoir.get_params()


@pytest.mark.parametrize("weights", ["dense", "hadamard", "sparse"])
def test_redrawn_weights_are_new_at_each_step_and_shared_by_all_series(weights, device):
    reservoir = ek.Reservoir(30, weights=weights, spectral_radius=0, redraw=True, device=device)
    long, short = reservoir.fit_transform([np.ones(4), np.ones(2)])
    assert_allclose(short, long[:2], atol=1e-15)
    assert abs(np.diff(long, axis=0)).max(1).min() > 0.01
    assert_allclose(reservoir.transform(np.ones(4)), long, atol=1e-15)
    with pytest.raises(ValueError, match="redraw"):
        ek.Forecaster(reservoir).fit(np.arange(50))


@pytest.mark.parametrize("activation", ["erf", "tanh", "fourier"])
def test_the_bound_holds_for_redrawn_weights(activation):
    kernel = ek.RecurrentKernel(activation, spectral_radius=0.5)
    worst = abs(errors(kernel, 400, 5, weights="dense", redraw=True)).max()
    assert 0.02 * error_bound(kernel, 8, 400) < worst < error_bound(kernel, 8, 400)


def test_the_bounds_are_the_papers_formulas():
    def theta(n, delta):
        return 4 * np.log(1 / delta) / (3 * n) + 2 * np.sqrt(2 * np.log(1 / delta) / n)

    erf = ek.Reservoir(1000, spectral_radius=0.5)
    fourier = ek.RecurrentKernel("fourier", spectral_radius=1)
    assert_allclose(error_bound(erf, 3, failure=0.06), (1 + 1 / np.pi + 1 / np.pi**2) * theta(1000, 0.01))
    assert_allclose(error_bound(fourier, 5, 1000, failure=0.1), 5 * theta(500, 0.01))
    for model, fewer in ((erf, 1), (fourier, 2)):
        size = units_needed(model, 0.05, 10)
        assert error_bound(model, 10, size) <= 0.05 < error_bound(model, 10, size - fewer)


@pytest.mark.parametrize(
    "setting", [*({"activation": a} for a in ("relu", "linear", "sign", "heaviside", np.sin)), {"leak_rate": 0.5}]
)
def test_settings_outside_the_theorems_are_refused(setting):
    with pytest.raises(ValueError, match="theorems assume"):
        error_bound(ek.Reservoir(**setting), 5)
    with pytest.raises(ValueError, match="theorems assume"):
        units_needed(ek.RecurrentKernel(**setting), 0.1, 5)


@pytest.mark.parametrize("leak", [1.0, 0.6])
def test_stability_tells_order_from_chaos(leak, rng):
    x = rng.normal(size=(4, 150, 3))
    calm, wild = (ek.Reservoir(500, spectral_radius=r, input_scale=0.1, bias_scale=0, leak_rate=leak) for r in (0.7, 2))
    curves = np.array([stability(model, x) for model in (calm, calm.to_kernel(), wild)])
    assert curves.shape == (3, 151)
    assert_array_equal(curves[:, 0], 1)
    assert curves[:2, -1].max() < 1e-12
    assert curves[2, -1] > 0.05
    kernel = calm.to_kernel()
    assert_allclose(curves[1, 4], ((kernel(x[:, :4], initial=1) - kernel(x[:, :4])) ** 2).mean())
