import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import echokern as ek

pytestmark = pytest.mark.usefixtures("short_pieces")

FIRST = ek.Reservoir(30, leak_rate=0.5)
SECOND = ek.Reservoir(20, weights="sparse", random_state=1)


@pytest.fixture
def X(rng):
    return rng.normal(size=(700, 2))


def test_side_by_side_is_each_alone(X, device):
    parts = [FIRST, ek.Delays(3, degree=2), SECOND]
    expected = np.hstack([clone(part).fit_transform(X) for part in parts])
    assert_allclose(ek.Parallel(parts, device=device).fit_transform(X), expected, atol=1e-12)


def test_a_layer_reads_the_unscaled_state_of_the_one_before(X, device, monkeypatch):
    monkeypatch.setattr(ek._devices.get_device(device), "block_bytes", 1 << 20)
    first = clone(FIRST).fit_transform(X)
    second = clone(SECOND).fit_transform(first * 30**0.5)
    expected = np.hstack([first, second, ek.Delays(2).fit_transform(second * 20**0.5)])
    deep = ek.Deep([FIRST, SECOND, ek.Delays(2)], device=device).fit(X)
    assert_allclose(deep.transform([X[:9], X])[1], expected, atol=1e-12)
    assert_allclose(deep.run(X[300:], deep.run(X[:300])[1])[0], expected[300:], atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", [ek.Deep, ek.Parallel])
def test_a_closed_loop_is_its_own_forecast_read_back(kind, dtype, lorenz, device, tmp_path):
    features = kind([FIRST, ek.Parallel([SECOND, ek.Delays(2)])])
    model = ek.Forecaster(features, dtype=dtype, device=device).fit(lorenz[:1000])
    model.save(tmp_path / "model.ekm")
    forecast = model.forecast(20)
    assert_allclose(forecast[0], lorenz[1000], atol=0.1)
    assert_allclose(ek.load(tmp_path / "model.ekm").update(forecast[:10]).forecast(10), forecast[10:], atol=1e-2)


def test_a_layer_that_blows_up_is_reported(X):
    with pytest.raises(ek.DivergenceError):
        ek.Deep([FIRST, ek.Reservoir(20, activation="linear", spectral_radius=2)]).fit_transform(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["ring", "sparse", "dense", "hub"])
def test_own_matrices_follow_the_usual_convention(kind, dtype, X, rng, device, tmp_path):
    dense = rng.normal(size=(50, 50)) / 8
    W = {
        "ring": 0.9 * np.roll(np.eye(50), 1, 0),
        "sparse": sparse.coo_matrix(3 * dense * (rng.uniform(size=(50, 50)) < 0.03)),
        "dense": dense,
        "hub": sparse.csc_array(dense * (np.arange(50) == 3)[:, None]),
    }[kind]
    W_in = rng.normal(size=(50, 2))
    b = rng.normal(size=50)
    state = np.zeros(50)
    expected = []
    for u in X:
        state = 0.7 * state + 0.3 * np.tanh(W @ state + W_in @ u + b)
        expected.append(state / 50**0.5)
    model = ek.Reservoir(weights=W, input_weights=W_in, bias=b, activation="tanh", leak_rate=0.3, device=device)
    states = clone(model).fit_transform(X.astype(dtype))
    assert_allclose(states, expected, atol=1e-12 if dtype is np.float64 else 1e-6)
    model.fit(X).save(tmp_path / "model.ekm")
    assert_array_equal(clone(ek.load(tmp_path / "model.ekm", device)).fit_transform(X.astype(dtype)), states)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ek.Reservoir(weights=np.ones((3, 4))), r"square matrix, but has shape \(3, 4\)"),
        (ek.Reservoir(weights=np.full((3, 3), np.nan)), "weights holds NaN"),
        (ek.Reservoir(weights=np.eye(3), input_weights=np.ones((2, 3))), r"\(2, 3\).*\(3, 2\)"),
        (ek.Reservoir(3, input_weights=np.ones((3, 2))), "Hadamard"),
        (ek.Reservoir(3, bias=[1, 2]), "bias has shape"),
        (ek.Parallel([ek.RecurrentKernel()]), "to_reservoir"),
        (ek.Deep([]), "list of reservoirs"),
    ],
)
def test_bad_parts(model, message, X):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_a_part_s_setting_is_reached_by_its_place(X):
    assert ek.Parallel([FIRST, SECOND]).set_params(parts__1__n_units=3).fit_transform(X).shape == (700, 33)
    assert SECOND.n_units == 20


@pytest.mark.parametrize("seed", range(4))
def test_any_nesting_fused_is_the_general_loop(seed, lorenz, monkeypatch):
    rng = np.random.default_rng(seed)

    def drawn(depth):
        if depth and rng.random() < 0.8:
            return rng.choice([ek.Deep, ek.Parallel])([drawn(depth - 1) for _ in range(rng.integers(1, 4))])
        kind = rng.choice(["hadamard", "dense", "delays"])
        return ek.Delays(2) if kind == "delays" else ek.Reservoir(rng.integers(3, 40), weights=kind, leak_rate=0.7)

    model = ek.Forecaster(ek.Deep([drawn(2), FIRST]), alpha=1)
    histories = lorenz[:500].reshape(5, 100, 3)
    fused = clone(model).fit(lorenz[:500]).forecast(10, history=histories)
    monkeypatch.setattr("echokern._devices.cpu.device.Cpu.fuse", lambda *_: None)
    assert_allclose(fused, model.fit(lorenz[:500]).forecast(10, history=histories), rtol=1e-7)


@pytest.mark.parametrize("activations", [["erf"] * 200, ["erf", "tanh"] * 3])
def test_many_parts_are_not_compiled_as_one(activations, X):
    parts = [ek.Reservoir(3, activation=name, random_state=seed) for seed, name in enumerate(activations)]
    many = ek.Parallel(parts).fit(X)
    assert many._map("cpu", X.dtype).loops is None
    assert_allclose(many.transform(X)[:, -3:], parts[-1].fit_transform(X), atol=1e-12)
