import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

import echokern as ek

WAVE = np.sin(0.3 * np.arange(450))
MAPS = {
    "hadamard": ek.Reservoir(90),
    "dense": ek.Reservoir(90, weights="dense", leak_rate=0.7),
    "sparse": ek.Reservoir(90, weights="sparse", activation="tanh"),
    "wide": ek.Reservoir(600),
    "delays": ek.Delays(3),
    "kernel": ek.RecurrentKernel(),
    "landmarks": ek.RecurrentKernel(leak_rate=0.9, landmarks=120),
}


@pytest.fixture(params=MAPS)
def features(request):
    return MAPS[request.param]


def valid_time(truth, forecast):
    return ek.metrics.valid_prediction_time(truth, forecast) * 0.02 * ek.datasets.LYAPUNOV_EXPONENTS["lorenz63"]


@pytest.mark.parametrize("n_known", [0, 2])
@pytest.mark.parametrize("name", ["hadamard", "dense", "sparse", "wide", "delays"])
def test_matches_the_plain_forecaster(name, n_known, device, lorenz, rng):
    y, known = lorenz[:150] / 20, rng.normal(size=(158, n_known))
    model = ek.Forecaster(MAPS[name], alpha=1e-3, washout=7, standardize=False, input_weight=0.5, device=device)
    past, future = (known[:150], known[150:]) if n_known else (None, None)
    forecast = model.fit(y, past).forecast(8, future)

    def transform(inputs):
        if name == "delays":
            return reference.delays(inputs, 3)
        return reference.states(model.features_.matrices(), inputs, MAPS[name].activation, MAPS[name].leak_rate)

    assert_allclose(forecast, reference.forecast(transform, y, 8, 1e-3, 7, 0.5, known), atol=1e-8)


def test_the_first_row_is_the_next_step(features, device):
    assert_allclose(ek.Forecaster(features, device=device).fit(WAVE[:400]).forecast(50), WAVE[400:], atol=0.02)


@pytest.mark.parametrize("length", [30, 60, 400])
def test_defaults_are_sound_on_short_series(length):
    assert_allclose(ek.Forecaster().fit(WAVE[:length]).forecast(20), WAVE[length : length + 20], atol=0.05)


def test_nothing_lingers_between_calls(features, lorenz):
    model = ek.Forecaster(features, noise=1e-3)
    first = model.fit(lorenz[:300]).forecast(20)
    model.forecast(5, history=lorenz[500:600])
    assert_array_equal(model.forecast(20), first)
    assert_array_equal(model.fit(WAVE).fit(lorenz[:300]).forecast(20), first)
    assert not hasattr(features, "n_features_in_")


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = ek.Forecaster(washout=20).fit(WAVE)
    before = model.forecast(5)
    with pytest.raises(ValueError, match="washout"):
        model.fit(1000 * WAVE[:10])
    assert_array_equal(model.forecast(5), before)


def test_histories_in_a_batch_equal_one_at_a_time(features, device, lorenz):
    model = ek.Forecaster(features, device=device).fit(lorenz[:400])
    assert_allclose(model.forecast(10, history=lorenz[:400]), model.forecast(10), atol=1e-8)
    histories = [lorenz[start : start + 20 + start // 50] for start in range(0, 1050, 50)]
    batch = model.forecast(10, history=histories)
    assert batch.shape == (21, 10, 3)
    assert_allclose(batch, [model.forecast(10, history=history) for history in histories], atol=1e-8)


def test_the_general_loop_with_a_foreign_ridge_equals_the_fused_loop(features, lorenz, rng):
    known = rng.normal(size=(320, 1))
    fused, general = (
        ek.Forecaster(features, input_weight=0.5, **setting).fit(lorenz[:300], known[:300]).forecast(20, known[300:])
        for setting in ({"alpha": 0.01}, {"readout": Ridge(0.01, solver="svd")})
    )
    assert_allclose(general, fused, atol=1e-6)


def test_a_single_output_regressor_serves_many_columns():
    y = np.column_stack([WAVE[1:], WAVE[:-1]])
    model = ek.Forecaster(ek.Delays(2), readout=SVR(kernel="linear", epsilon=1e-4, tol=1e-6)).fit(y[:400])
    assert_allclose(model.forecast(5), y[400:405], atol=0.01)


def test_an_unseeded_regressor_is_seeded():
    model = ek.Forecaster(ek.Delays(2), readout=MLPRegressor(hidden_layer_sizes=(3,), tol=1))
    assert_array_equal(model.fit(WAVE).forecast(3), model.fit(WAVE).forecast(3))


def test_several_series_each_get_a_washout_and_no_step_crosses_a_join(device):
    t = np.arange(100)
    series = [0.9 ** t[:length] * start for length, start in [(30, 5.0), (17, -3.0), (8, 9.0)]]
    for order in (series, series[::-1]):
        model = ek.Forecaster(ek.Delays(2), alpha=0, device=device).fit(order)
        assert_allclose(model.forecast(5, history=[1.0, 0.9]), 0.9 ** t[2:7], atol=1e-10)
    with pytest.raises(ValueError, match="needs a history"):
        model.forecast(5)
    with pytest.raises(ValueError, match=r"y\[2\] has 8 rows.*washout of 10"):
        ek.Forecaster(washout=10).fit(series)


def test_small_blocks_give_the_same_fit(features, lorenz, monkeypatch):
    series = [lorenz[:300], lorenz[1000:1037], lorenz[2000:2450]]
    model = ek.Forecaster(features, washout=25, alpha=0.01)
    whole = model.fit(series).forecast(10, history=lorenz[:50])
    monkeypatch.setattr("echokern._maths.training.block_rows", lambda *_: 13)
    assert_allclose(model.fit(series).forecast(10, history=lorenz[:50]), whole, atol=1e-7)


def test_a_path_equals_separate_fits(features, lorenz):
    alphas = [1e-3, 1.0, 0.1]
    for alpha, model in zip(alphas, ek.Forecaster(features).fit_path(lorenz[:300], alphas=alphas), strict=True):
        assert model.alpha == alpha
        assert_allclose(
            model.forecast(9), ek.Forecaster(features, alpha=alpha).fit(lorenz[:300]).forecast(9), atol=1e-7
        )


@pytest.mark.parametrize("strategy", [{}, {"strategy": "direct", "horizon": 8}])
def test_an_impulse_lands_on_its_step(features, strategy, device, rng):
    known = rng.normal(size=900)
    model = ek.Forecaster(features, alpha=1e-3, device=device, **strategy).fit(2 * known + 1, known)
    impulse = np.eye(8)[3]
    assert_allclose(model.forecast(8, impulse), 2 * impulse + 1, atol=0.01)
    both = model.forecast(
        8, np.stack([impulse, -impulse])[..., None], history=[2 * known[:50] + 1] * 2, history_X=[known[:50]] * 2
    )
    assert_allclose(both[..., 0], [2 * impulse + 1, 1 - 2 * impulse], atol=0.01)


def test_known_inputs_must_match(rng):
    model = ek.Forecaster(ek.Delays()).fit(WAVE, rng.normal(size=(450, 2)))
    for arguments, message in [
        ({}, "2 known inputs"),
        ({"X": np.ones((4, 2))}, "4 rows.*exactly 5"),
        ({"X": np.ones((455, 2))}, "455 rows.*exactly 5"),
        ({"X": np.ones((5, 3))}, "3 columns, but 2"),
        ({"X": np.ones((5, 2)), "history": WAVE}, "history_X"),
        ({"X": np.ones((5, 2)), "history_X": np.ones((9, 2))}, "without a history"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forecast(5, **arguments)
    with pytest.raises(ValueError, match="449 rows, but y has 450"):
        model.fit(WAVE, WAVE[1:])
    with pytest.raises(ValueError, match="without known inputs"):
        model.fit(WAVE).forecast(5, np.ones(5))


def test_direct_is_one_ridge_for_every_lead(device, lorenz):
    y = lorenz[:200] / 20
    model = ek.Forecaster(
        MAPS["hadamard"], alpha=0.01, washout=5, standardize=False, strategy="direct", horizon=40, device=device
    ).fit(y)
    design = np.hstack([reference.states(model.features_.matrices(), y), y])
    targets = np.array([y[t + 1 : t + 41].ravel() for t in range(5, 160)])
    slopes, intercept = reference.ridge(design[5:160], targets, 0.01)
    expected = (design[-1] @ slopes + intercept).reshape(40, 3)
    assert_allclose(model.forecast(40), expected, atol=1e-8)
    assert_allclose(model.forecast(7), expected[:7], atol=1e-8)
    with pytest.raises(ValueError, match="horizon=41"):
        model.forecast(41)


def test_noise_is_relative_and_spares_the_targets_and_the_origin(rng):
    y = np.zeros(40_000)
    for t, shock in enumerate(rng.normal(size=39_999)):
        y[t + 1] = 0.9 * y[t] + shock
    y[-1] = 5
    # Noise as large as the signal halves a regression's slope.
    model = ek.Forecaster(ek.Delays(1), noise=1.0, standardize=False).fit(1000 * y)
    assert_allclose(model.forecast(1), 0.45 * 5000, rtol=0.03)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e8), (1e-200, 0), (1e200, 0), (3, 5)])
def test_units_do_not_matter(features, scale, offset):
    model = ek.Forecaster(features)
    expected = model.fit(WAVE).forecast(20)
    assert_allclose((model.fit(scale * WAVE + offset).forecast(20) - offset) / scale, expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_constant_and_equal_columns(features, alpha):
    y = np.column_stack([WAVE, WAVE, np.full(450, 0.1)])
    assert_allclose(ek.Forecaster(features, alpha=alpha).fit(y[:440]).forecast(10), y[440:], atol=0.01)
    assert_allclose(ek.Forecaster(features, alpha=alpha).fit(np.full(50, 7)).forecast(10), 7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_float32_data_with_a_tiny_ridge(dtype, device, lorenz):
    model = ek.Forecaster(ek.Reservoir(200, spectral_radius=0.3), alpha=1e-14, dtype=dtype, device=device)
    forecast = model.fit(lorenz[:2000].astype(np.float32)).forecast(30)
    assert forecast.dtype == np.float32
    assert_allclose(forecast, lorenz[2000:2030], atol=0.1)


def test_a_blow_up_raises_alone_and_is_nan_in_a_batch(device):
    model = ek.Forecaster(ek.Delays(1), alpha=0, standardize=False, device=device).fit(2.0 ** np.arange(10))
    with pytest.raises(ek.DivergenceError, match="step 9"):
        model.forecast(2000)
    with pytest.warns(RuntimeWarning, match="1 of 2") as caught:
        batch = model.forecast(15, history=np.array([[[512.0]], [[1.0]]]))
    assert len(caught) == 1
    assert_allclose(batch[0, :, 0], [*2.0 ** np.arange(10, 19), *[np.nan] * 6])
    assert_allclose(batch[1, :, 0], 2.0 ** np.arange(1, 16))


def test_lorenz_stays_valid_for_18_lyapunov_times(lorenz, device):
    reservoir = ek.Reservoir(500, activation="tanh", spectral_radius=0.01, input_scale=0.1, bias_scale=1.0)
    model = ek.Forecaster(reservoir, alpha=1e-24, washout=20, device=device).fit(lorenz[:2000])
    test = ek.datasets.lorenz63(10 * 2050, random_state=1).reshape(10, 2050, 3)
    assert model.solver_ == "qr"
    assert valid_time(test[:, 50:], model.forecast(2000, history=test[:, :50])).mean() >= 18


def test_score_counts_the_digits_of_rolling_forecasts(lorenz):
    model, y = ek.Forecaster(ek.Reservoir(200), washout=10).fit(lorenz[:2000]), lorenz[2000:2062]
    unit = lorenz[:2000].std(0)
    errors = [(model.forecast(20, history=y[:cut]) - y[cut : cut + 20]) / unit for cut in range(11, 43)]
    spread = (y / unit).var(0).sum() ** 0.5
    assert_allclose(model.score(y), -np.log10(np.linalg.norm(errors, axis=2) / spread).mean())


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": -1},
        {"washout": -1},
        {"washout": "long"},
        {"noise": np.inf},
        {"dtype": "float16"},
        {"strategy": "sideways"},
        {"strategy": "direct"},
        {"features": 100},
        {"readout": "ridge"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ek.Forecaster(**setting).fit(WAVE)


def test_results_follow_the_input():
    whole = np.round(100 * WAVE).astype(int)
    model = ek.Forecaster(ek.Reservoir(40))
    expected = model.fit(whole.astype(float)).forecast(4)
    frozen = np.repeat(whole.astype(float), 2)[::2]
    frozen.flags.writeable = False
    assert expected.shape == (4,)
    for y in (whole, whole.tolist(), frozen, whole.astype(">f8")):
        assert_array_equal(model.fit(y).forecast(4), expected)
    assert_array_equal(model.fit(whole[:, None]).forecast(4), expected[:, None])
    labelled = model.fit(pd.Series(whole, name="level")).forecast(4)
    pd.testing.assert_series_equal(labelled, pd.Series(expected, range(450, 454), name="level"))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones((3, 5000)), r"transpose them with \.T"),
        ([WAVE, WAVE, WAVE], r"np.column_stack\(y\).*\[:, :, None\]"),
        ([list(WAVE), list(WAVE)], "transpose"),
        ([[1.0, 2.0], [3.0]], "rows of one length"),
        (np.where(np.arange(60).reshape(30, 2) == 15, np.inf, 1), "infinity at row 7, column 1"),
        ([WAVE, np.array([1, 2, np.inf])], r"y\[1\] has infinity at row 2"),
        ([np.ones((30, 2)), np.ones((30, 3))], r"y\[1\] has 3 columns, but 2"),
        (WAVE + 1j, "complex"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=450), "y": WAVE}), "'day'.*index"),
        (["a", "b"], "must hold numbers"),
        ([], "empty"),
        ([1.0], "1 rows"),
        (np.ones((2, 2, 2, 2)), "shape"),
    ],
)
def test_bad_series_are_explained(y, message):
    with pytest.raises(ValueError, match=message):
        ek.Forecaster(ek.Reservoir(10)).fit(y)


def test_a_history_of_the_wrong_width_names_both(lorenz):
    with pytest.raises(ValueError, match="2 columns, but 3"):
        ek.Forecaster(ek.Reservoir(10)).fit(lorenz).forecast(1, history=lorenz[:, :2])


def test_the_automatic_alpha_follows_the_noise(features, device, rng):
    model = ek.Forecaster(features, device=device)
    assert model.fit(WAVE).alpha_ == 1e-4
    noisy = WAVE + 0.3 * rng.normal(size=450)
    assert 1e-3 < model.fit(noisy).alpha_ < 0.3
    assert_allclose(model.forecast(9), ek.Forecaster(features, alpha=model.alpha_).fit(noisy).forecast(9), atol=1e-7)
