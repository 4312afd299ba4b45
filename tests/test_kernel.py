import tracemalloc

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import special
from sklearn.svm import SVC

import echokern as ek
from echokern._devices import activations
from echokern._devices.activations import ACTIVATIONS

pytestmark = pytest.mark.usefixtures("short_pieces")

# The sign and Heaviside kernels have a square-root singularity, and tanh's is a quadrature.
TOLERANCES = {"sign": 1e-6, "heaviside": 1e-6, "tanh": 5e-8}
every_activation = pytest.mark.parametrize("activation", ACTIVATIONS)
either_leak = pytest.mark.parametrize("leak", [1.0, 0.4])


def kernel(activation="erf", leak=1.0, **others):
    return ek.RecurrentKernel(activation, leak_rate=leak, **{"input_scale": 0.4} | others)


@every_activation
@either_leak
def test_gram_matches_the_plain_recursion(activation, leak, device, rng):
    x = rng.normal(size=(37, 3))
    y = rng.normal(size=(11, 3))
    for other in (None, y):
        expected = reference.gram(x, other, activation, leak=leak)
        actual = kernel(activation, leak, device=device).gram(x, other)
        assert_allclose(actual, expected, rtol=0, atol=TOLERANCES.get(activation, 1e-10))


@pytest.mark.parametrize(
    ("activation", "radius", "leak"),
    [("erf", 0.9, 1), ("erf", 0.9, 0.8), ("erf", 3, 1), ("erf", 3, 0.5), ("sign", 0.9, 0.5), ("fourier", 2, 1)],
)
def test_long_series_and_chaotic_settings(activation, radius, leak, device, rng):
    x = rng.normal(size=(300, 2))
    actual = kernel(activation, leak, spectral_radius=radius, device=device).gram(x)
    expected = reference.gram(x, None, activation, radius, leak=leak)
    assert_allclose(actual, expected, rtol=0, atol=TOLERANCES.get(activation, 1e-10))


@either_leak
def test_pieces_and_float32_agree_with_the_cpu(leak, device, rng):
    x = rng.normal(size=(1500, 60))
    model = kernel(leak=leak, input_scale=0.1, device=device)
    whole = model.gram(x, x[:1200])
    assert_allclose(whole[:1200], whole[:1200].T, rtol=0, atol=1e-13)
    assert_allclose(whole[:, :40], kernel(leak=leak, input_scale=0.1).gram(x[:40], x).T, rtol=0, atol=1e-13)
    single = model.gram(x.astype(np.float32), x[:1200].astype(np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, whole, rtol=0, atol=1e-5)


@pytest.mark.parametrize("initial", [0.0, 0.7])
@pytest.mark.parametrize("activation", ["erf", "relu", "sign"])
@either_leak
def test_sets_of_unequal_lengths(activation, leak, initial, device, rng):
    a, b = ([rng.normal(size=(length, 2)) for length in lengths] for lengths in ([5, 1, 9, 5], [3, 12, 7]))
    expected = [[reference.gram(x, y, activation, leak=leak, initial=initial)[-1, -1] for y in b] for x in a]
    model = kernel(activation, leak, device=device)
    assert_allclose(model(a, b, initial=initial), expected, rtol=0, atol=1e-10)
    assert_allclose(model.gram(a[2], b[1], initial=initial)[-1, -1], expected[2][1], rtol=0, atol=1e-10)


@either_leak
def test_blocks_do_not_change_the_result(leak, rng, monkeypatch):
    sequences = [rng.normal(size=length) for length in rng.integers(1, 20, 150)]
    whole = kernel(leak=leak)(sequences)
    monkeypatch.setattr("echokern._devices.cpu.device.Cpu.block_bytes", 100_000)
    assert_allclose(kernel(leak=leak)(sequences), whole, rtol=0, atol=1e-14)


def test_a_table_is_a_set_of_sequences_and_serves_an_svc(rng):
    labels = np.arange(80) % 2
    sequences = np.sin(np.outer(0.3 + 0.4 * labels, np.arange(30)) + rng.uniform(0, 6, (80, 1)))
    model = kernel()
    train = sequences[:50]
    test = sequences[50:]
    assert_allclose(model(train.tolist()), model(train[:, :, None]))
    assert SVC(kernel="precomputed", C=100).fit(model(train), labels[:50]).score(model(test, train), labels[50:]) == 1


def test_windows_are_the_papers_algorithm_and_match_the_sweep(rng):
    x = rng.normal(size=(130, 4))
    y = rng.normal(size=(70, 4))
    model = kernel()
    short = model.windowed_gram(x, y, tau=3, stride=20, initial=1.0)
    assert short.shape == (7, 4)
    assert_allclose(short[2, 3], reference.gram(x[40:43], y[60:63], initial=1.0)[-1, -1], rtol=1e-12)
    assert_allclose(model.windowed_gram(x, tau=60, stride=7), model.gram(x)[59::7, 59::7], rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="tau=200"):
        model.windowed_gram(x, tau=200)


@every_activation
@either_leak
@pytest.mark.parametrize("bias", [0.0, 0.4])
def test_awkward_inputs_give_a_sound_matrix(activation, leak, bias, rng):
    model = kernel(activation, leak, bias_scale=bias)
    x = rng.normal(size=(60, 2))
    huge = [1e8, 1e100] + [1e300] * ACTIVATIONS[activation].bounded
    for inputs in (x, 0 * x, 0 * x + 1, np.tile(x[:3], (20, 1)), 1e-200 * x, *(size * x for size in huge)):
        for matrix in (model.gram(inputs), model([inputs, inputs, inputs[:20], -inputs])):
            slack = TOLERANCES.get(activation, 1e-10) * abs(matrix).max()
            assert np.isfinite(matrix).all()
            assert_allclose(matrix, matrix.T, rtol=0, atol=slack)
            assert np.linalg.eigvalsh(matrix).min() >= -slack
        assert_allclose(matrix[0, 1], model.gram(inputs)[-1, -1], rtol=1e-7)


def test_equal_sequences_keep_the_sign_kernel_at_one(device, rng):
    x = rng.normal(size=(60, 7))
    assert_allclose(kernel("sign", device=device)([x, x.copy()]), 1, rtol=0, atol=1e-14)
    assert_allclose(kernel("sign", device=device).gram(x).diagonal(), 1, rtol=0, atol=1e-14)


def test_the_tanh_mixture_is_as_close_as_stated():
    z = np.linspace(0, 40, 100_001)
    mixture = sum(weight * special.erf(slope * z) for weight, slope in activations._TANH_MIXTURE)
    assert abs(mixture - np.tanh(z)).max() < 5.5e-9


@either_leak
def test_your_own_activation(leak, rng):
    x = rng.normal(size=(25, 2))
    assert_allclose(kernel(special.expit, leak).gram(x), reference.gram(x, None, special.expit, leak=leak), atol=1e-10)
    assert_allclose(kernel(special.erf, leak)([x, x[:9]]), kernel("erf", leak)([x, x[:9]]), atol=1e-10)
    kinked = kernel(lambda z: np.maximum(z, 0), leak).gram(x)
    assert_allclose(kinked, kernel("relu", leak).gram(x), atol=1e-4)
    assert np.linalg.eigvalsh(kinked).min() > -1e-12
    reservoir = kernel(special.expit, leak).to_reservoir(40).fit(x)
    assert_allclose(reservoir.transform(x), reference.states(reservoir.matrices(), x, special.expit, leak))


def test_an_activation_that_cannot_be_expanded_is_refused():
    with pytest.raises(ValueError, match="too sharp"):
        kernel(np.sign).gram([1.0, 2.0])
    with pytest.raises(ValueError, match="NumPy array"):
        kernel(lambda z: max(z, 0)).gram([1.0, 2.0])


@either_leak
def test_a_kernel_that_blows_up_says_where(leak):
    for call in (kernel("relu", leak, spectral_radius=3).gram, lambda x: kernel("relu", leak, spectral_radius=3)([x])):
        with pytest.raises(ek.DivergenceError, match=r"step \d+"):
            call(np.ones(3000))


def test_a_matrix_too_large_is_refused_with_its_size_and_the_way_out():
    x = np.arange(1_000_000.0)
    with pytest.raises(MemoryError, match=r"8,000.0 GB.*landmarks"):
        kernel().gram(x)
    with pytest.raises(MemoryError, match=r"7,998.4 GB.*landmarks"):
        ek.Forecaster(kernel(landmarks="all")).fit(x)


@either_leak
@pytest.mark.parametrize("stride", [1, 3])
def test_the_forecaster_is_kernel_ridge_in_closed_loop(leak, stride, device, lorenz):
    y = lorenz[:120:3] / 20
    model = ek.Forecaster(
        kernel(leak=leak), alpha=1e-3, washout=5, standardize=False, input_weight=0.5, stride=stride, device=device
    )
    forecast = model.set_params(nonnegative=False).fit(y).forecast(4)
    past = y[:-1]
    rows = slice(5, None, stride)
    gram = (reference.gram(past, None, leak=leak) + 0.25 * past @ past.T)[rows, rows]
    # The bordered system leaves the intercept unpenalised.
    system = np.block([[gram + 1e-3 * np.eye(len(gram)), np.ones((len(gram), 1))], [np.ones(len(gram)), 0]])
    weights = np.linalg.solve(system, np.vstack([y[1:][rows], np.zeros(3)]))
    for _ in range(4):
        products = reference.gram(y, past, leak=leak)[-1] + 0.25 * past @ y[-1]
        y = np.vstack([y, products[rows] @ weights[:-1] + weights[-1]])
    assert model.solver_ == "kernel cholesky"
    assert_allclose(forecast, y[-4:], atol=1e-9)


@pytest.mark.parametrize("n_landmarks", [6, 60])
def test_landmarks_are_nystroms_method_on_every_row(n_landmarks, device, lorenz):
    series = [lorenz[:300] / 20, lorenz[1000:1200] / 20]
    base = kernel(spectral_radius=0.3)
    model = ek.Forecaster(
        kernel(spectral_radius=0.3, landmarks=n_landmarks),
        alpha=1e-4,
        washout=40,
        standardize=False,
        input_weight=0,
        device=device,
    ).fit(series)
    usable = np.r_[40:299, 339:498]
    chosen = usable[np.linspace(0, len(usable) - 1, n_landmarks).round().astype(int)]
    past = [y[:-1] for y in series]
    targets = np.vstack([y[1:] for y in series])
    products = base.gram(past)[:, chosen]
    values, vectors = np.linalg.eigh(products[chosen])
    root = vectors / np.sqrt(values)
    slopes, intercept = reference.ridge(products[usable] @ root, targets[usable], 1e-4)
    expected = base.gram(series[0], past)[-1, chosen] @ root @ slopes + intercept
    assert_allclose(model.forecast(1, history=series[0])[0], expected, atol=1e-6)
    assert len(model.features_.spec_.units) <= 32 * n_landmarks


def test_past_the_budget_landmarks_keep_memory_down_and_forecast_well(lorenz):
    y = ek.datasets.lorenz63(8050)
    model = ek.Forecaster(ek.RecurrentKernel(memory=3e6), alpha=1e-6)
    tracemalloc.start()
    model.fit(y[:8000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (model.features_.n_landmarks_, model.solver_) == (306, "cholesky")
    assert peak < 100e6  # the exact matrix takes 500 MB
    assert_allclose(model.forecast(50), y[8000:], atol=0.5)


def test_transform_gives_features_whose_products_are_the_kernel(device, rng):
    x = rng.normal(size=(50, 2))
    y = rng.normal(size=(30, 2))
    model = kernel(device=device)
    features = model.fit_transform(x)
    assert_allclose(model.transform(y) @ features.T, model.gram(y, x), atol=1e-9)
    assert_allclose(model.run(x[20:], model.run(x[:20])[1])[0], features[20:], atol=1e-9)


def test_a_tiny_alpha_is_kept_and_stays_finite(device, lorenz):
    model = ek.Forecaster(ek.RecurrentKernel(spectral_radius=0.1, input_scale=0.2), alpha=0, device=device)
    assert_allclose(model.fit(lorenz[:600]).forecast(100), lorenz[600:700], atol=0.05)
    assert model.solver_ == "kernel eigh"
