import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import echokern as ek
from echokern._devices.activations import ACTIVATIONS
from echokern._maths import weights as drawing

pytestmark = pytest.mark.usefixtures("short_pieces")

KINDS = ["hadamard", "dense", "sparse"]


def plain(reservoir, inputs, state=None):
    return reference.states(reservoir.matrices(), inputs, reservoir.activation, reservoir.leak_rate, state)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("weights", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_matches_the_plain_loop(weights, activation, dtype, tolerance, device, rng):
    inputs = rng.normal(size=(60 if activation in ("sign", "heaviside") else 400, 3)).astype(dtype)
    reservoir = ek.Reservoir(
        70, weights=weights, activation=activation, spectral_radius=0.6, leak_rate=0.8, device=device
    )
    states = reservoir.fit_transform(inputs)
    assert states.dtype == dtype
    assert_allclose(states, plain(reservoir, inputs), rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(30))
def test_any_size_and_any_lengths(seed, device):
    rng = np.random.default_rng(seed)
    n_units = int(rng.choice([1, 2, 10, 63, 128, 129, 300, 512, 1025]))
    width = int(rng.choice([1, 2, 9, 70, 200]))
    series = [rng.normal(size=(length, width)) for length in rng.choice([1, 2, 7, 130, 500], rng.integers(1, 8))]
    reservoir = ek.Reservoir(
        n_units, weights=KINDS[seed % 3], spectral_radius=0.5, leak_rate=rng.uniform(0.2, 1), device=device
    ).fit(series)
    starts = rng.normal(size=(len(series), n_units)) / n_units**0.5
    matrices = reservoir.matrices()
    all_states, all_last = reservoir.run(series, starts)
    for inputs, start, states, last in zip(series, starts, all_states, all_last, strict=True):
        assert_allclose(states, reference.states(matrices, inputs, "erf", reservoir.leak_rate, start), atol=1e-12)
        assert_array_equal(last, states[-1])


@pytest.mark.parametrize("n_units", [2048, 4096, 8192, 16384, 32768, 100_000])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_large_hadamard_transforms(n_units, dtype, tolerance, device, rng):
    def butterflies(x):
        for level in range(len(x).bit_length() - 1):
            a, b = x.reshape(-1, 2, 1 << level).transpose(1, 0, 2)
            x = np.stack([a + b, a - b], axis=1).ravel()
        return x / np.sqrt(len(x))

    inputs = rng.normal(size=(1, 3)).astype(dtype)
    state = rng.normal(size=n_units) / n_units**0.5
    reservoir = ek.Reservoir(n_units, activation="linear", device=device).fit(inputs)
    weights = reservoir.spec_.weights
    v = np.zeros(weights.signs.shape[1])
    v[:n_units] = 0.9 * state
    v[-3:] += weights.input_gains * inputs[0]
    for signs in weights.signs:
        v = butterflies(signs * v)
    expected = np.sqrt(len(v)) * v[:n_units] + reservoir.spec_.bias
    assert_allclose(reservoir.run(inputs, state)[1] * n_units**0.5, expected, atol=tolerance)


def test_hadamard_weights_are_the_papers():
    reservoir = ek.Reservoir(251, spectral_radius=0.7, input_scale=0.2).fit(np.ones((2, 5)))
    full = reference.structured_matrix(reservoir.spec_.weights.signs)
    w, w_in, _ = reservoir.matrices()
    assert_allclose(w, 0.7 * full[:251, :251], atol=1e-12)
    assert_allclose(abs(w_in), 0.2 * abs(full[:251, 251:]), atol=1e-12)


def test_a_few_inputs_do_not_double_the_transform():
    assert [drawing.transform_size(*case) for case in [(4096, 3), (3996, 100), (128, 100)]] == [4096, 4096, 256]


@pytest.mark.parametrize("weights", KINDS)
def test_scales_are_standard_deviations(weights):
    reservoir = ek.Reservoir(700, weights=weights, spectral_radius=0.8, input_scale=0.3, bias_scale=2.0)
    w, w_in, bias = reservoir.fit(np.ones((2, 6))).matrices()
    assert_allclose([w.std(), w_in.std(), bias.std()], [0.8, 0.3, 2.0], rtol=0.08)
    assert_allclose(abs(np.linalg.eigvals(w / 700**0.5)).max(), 0.8, rtol=0.06)


@pytest.mark.parametrize("connections", [1, 2, 10])
@pytest.mark.parametrize("n_units", [1, 2, 10, 400, 900])
def test_sparse_radius_is_exact(n_units, connections):
    reservoir = ek.Reservoir(n_units, weights="sparse", connections=connections, spectral_radius=0.8)
    w = reservoir.fit([1.0]).matrices()[0]
    assert ((w != 0).sum(1) == min(connections, n_units)).all()
    assert_allclose(abs(np.linalg.eigvals(w / n_units**0.5)).max(), 0.8, rtol=1e-8)


def test_fourier_states_have_norm_one(rng):
    states = ek.Reservoir(66, activation="fourier").fit_transform(rng.normal(size=50))
    assert_allclose(np.linalg.norm(states, axis=1), 1)


def one_row_at_a_time(reservoir, inputs):
    state = None
    rows = []
    for row in inputs:
        state = reservoir.run(row[None], state)[1]
        rows.append(state)
    return np.array(rows)


@pytest.mark.parametrize("weights", KINDS)
def test_a_chaotic_reservoir_gives_the_sequential_answer(weights, rng):
    # The loud parts make it forget, so pieces would meet there, and then part again in the quiet.
    inputs = rng.normal(size=(1500, 2)) * np.where(np.arange(1500) % 500 < 350, 30, 0)[:, None]
    reservoir = ek.Reservoir(100, weights=weights, spectral_radius=3, bias_scale=0.1).fit(inputs)
    assert_array_equal(reservoir.transform(inputs), one_row_at_a_time(reservoir, inputs))


@pytest.mark.parametrize("leak_rate", [0.3, 0.03, 0.001])
@pytest.mark.parametrize("weights", KINDS)
def test_a_slow_reservoir_gives_the_sequential_answer(weights, leak_rate, device, rng):
    inputs = rng.normal(size=(3000, 1))
    reservoir = ek.Reservoir(40, weights=weights, leak_rate=leak_rate, device=device).fit(inputs)
    assert_allclose(reservoir.transform(inputs), plain(reservoir, inputs), rtol=0, atol=1e-12)


def test_pieces_that_never_meet_still_give_the_sequential_answer(rng, monkeypatch):
    monkeypatch.setattr("echokern._features.dynamics.always_forgets", lambda *settings: True)
    inputs = 0.01 * rng.normal(size=(1200, 1))
    reservoir = ek.Reservoir(100, weights="dense", spectral_radius=3, bias_scale=0).fit(inputs)
    assert_array_equal(reservoir.transform(inputs), one_row_at_a_time(reservoir, inputs))


@pytest.mark.parametrize(
    ("activation", "radius", "expected"),
    [("erf", 0.9, True), ("tanh", 1.25, True), ("erf", 2, False), ("sign", 0.9, False), ("linear", 1.01, False)],
)
def test_which_reservoirs_always_forget(activation, radius, expected):
    assert drawing.always_forgets(activation, radius, 0.4) is expected


def test_shapes_follow_the_input(rng):
    inputs = rng.normal(size=(3, 20, 2))
    reservoir = ek.Reservoir(8).fit(inputs)
    states, last = reservoir.run(inputs)
    assert (states.shape, last.shape) == ((3, 20, 8), (3, 8))
    assert_array_equal(reservoir.transform(inputs[1]), states[1])
    assert_array_equal(reservoir.transform(inputs[1].tolist()), states[1])
    assert_array_equal(reservoir.transform(list(inputs))[1], states[1])
    assert_array_equal(reservoir.transform(inputs[1, 0]), states[1, :1])  # (d,) is one row


def test_a_blow_up_is_reported_with_its_step(device, rng):
    inputs = rng.choice([-1.0, 1.0], (3000, 1))
    reservoir = ek.Reservoir(200, activation="relu", spectral_radius=1.7, device=device).fit(inputs)
    with pytest.raises(ek.DivergenceError, match=r"step \d+") as caught:
        reservoir.transform(inputs)
    step = int(str(caught.value).split()[6].rstrip("."))
    assert 1e3 < abs(reservoir.transform(inputs[:step])).max() < 1e7
    with pytest.raises(ek.DivergenceError, match=f"step {step}"):
        ek.Forecaster(reservoir, standardize=False).fit(inputs)


def test_wrong_widths_are_errors():
    reservoir = ek.Reservoir(8).fit(np.ones((5, 2)))
    with pytest.raises(ValueError, match=r"\(7,\).*\(8,\)"):
        reservoir.run(np.ones((5, 2)), np.zeros(7))
    with pytest.raises(ValueError, match="3 features, but Reservoir is expecting 2"):
        reservoir.transform(np.ones((5, 3)))
    with pytest.raises(ValueError, match="NaN"):
        reservoir.run(np.ones((5, 2)), np.full(8, np.nan))
    with pytest.raises(NotFittedError):
        ek.Reservoir().transform([1.0])


@pytest.mark.parametrize(
    "setting",
    [
        {"n_units": 0},
        {"n_units": 2.5},
        {"n_units": 3, "activation": "fourier"},
        {"weights": "ring"},
        {"activation": "gelu"},
        {"spectral_radius": -1},
        {"input_scale": np.nan},
        {"leak_rate": 0},
        {"leak_rate": 1.5},
        {"connections": 0},
        {"device": "abacus"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ek.Reservoir(**setting).fit([1.0])
