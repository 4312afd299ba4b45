"""Sample paths have the spread of the model's errors, and each looks like the data."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER
from scipy.signal import lfilter
from sklearn.base import clone
from test_state_and_step import MODELS, Decay, X, Y, small

import echokern as ek

pytestmark = pytest.mark.filterwarnings("ignore::echokern._selection.auto.SelectionWarning")


def autoregressive(rng, n_rows, share=0.8):
    return lfilter([1], [1, -share], rng.normal(size=n_rows))


def linear():
    return ek.Forecaster(ek.Delays(1), alpha=1e-6)


def quick(horizon):
    return ek.AutoForecaster(horizon, effort="quick", verbose=False)


@pytest.fixture(params=MODELS, scope="module")
def fitted(request):
    return clone(MODELS[request.param]).fit(Y[:200], X[:200])


def test_every_forecaster_samples_about_its_forecast(fitted):
    paths = fitted.sample(30, 200, X[200:230])
    assert paths.shape == (200, 30, 2)
    assert np.isfinite(paths).all()
    assert len(np.unique(paths[:, -1, 0])) > 20
    forecast = fitted.forecast(4, X[200:204])
    assert (abs(paths[:, :4].mean(axis=0) - forecast) < paths[:, :4].std(axis=0)).all()


def test_the_seed_decides_the_paths_and_the_model_is_not_changed(fitted):
    before = pickle.dumps(fitted)
    paths = fitted.sample(6, 3, X[200:206])
    assert pickle.dumps(fitted) == before
    assert_array_equal(pickle.loads(before).sample(6, 3, X[200:206]), paths)
    assert not np.allclose(fitted.sample(6, 3, X[200:206], random_state=1), paths)


def test_each_history_has_its_own_paths(fitted):
    histories = [Y[:150], Y[:207]]
    paths = fitted.sample(4, 200, X[:4], histories, [X[:150], X[:207]])
    forecasts = fitted.forecast(4, X[:4], history=histories, history_X=[X[:150], X[:207]])
    assert paths.shape == (2, 200, 4, 2)
    assert (abs(paths.mean(axis=1) - forecasts) < paths.std(axis=1)).all()


@pytest.mark.parametrize("name", ["reservoir", "kernel", "local", "adjusted", "direct", "auto"])
def test_a_loaded_model_gives_the_same_paths(name, tmp_path):
    model = clone(MODELS[name]).fit(Y[:200], X[:200])
    model.save(tmp_path / "model.ekm", keep_learning=name != "auto")
    assert_array_equal(ek.load(tmp_path / "model.ekm").sample(9, 5, X[:9]), model.sample(9, 5, X[:9]))


def test_so_does_one_that_was_fitted_without_a_seed(tmp_path):
    model = ek.Ensemble([small(ek.Reservoir(20, random_state=None))]).fit(Y)
    model.save(tmp_path / "model.ekm", keep_learning=True)
    assert_array_equal(ek.load(tmp_path / "model.ekm").sample(5), model.sample(5))


def test_a_lean_file_needs_a_calibration(tmp_path):
    path = tmp_path / "model.ekm"
    model = small().fit(Y[:200])
    model.save(path)
    with pytest.raises(ValueError, match=r"keep_learning=True. Call calibrate\("):
        ek.load(path).sample(5)
    model.calibrate(3, Y[200:]).save(path)
    assert model.training_rows_ is None
    assert_array_equal(ek.load(path).sample(5), model.sample(5))
    with pytest.raises(ValueError, match=r"4 kept training rows are too few.*calibrate"):
        ek.Adjusted().fit([1.0, 2.0, 4.0, 3.0]).sample(5)


def test_a_calibration_without_errors_gives_normal_ones(rng):
    model = Decay(0).fit(rng.normal(size=50)).calibrate(1, rng.choice([-2.5, 2.5], 500))
    assert len(np.unique(model.sample(2, 4000)[:, 1])) == 2
    model.calibration_ = replace(model.calibration_, one_step_errors=None, is_whole=None)
    sizes = abs(model.sample(2, 4000)[:, 1])
    assert sizes.mean() == pytest.approx(2.5, rel=0.05)
    assert sizes.std() == pytest.approx(2.5 * (np.pi / 2 - 1) ** 0.5, rel=0.05)
    old = ek.load(FOLDER / "version-1" / "wide-auto-plain.ekm")
    assert old.sample(3).std(axis=0).min() > 0


def test_the_kept_rows_are_few_copied_and_held_once(rng):
    y = pd.Series(rng.normal(size=13_000))
    values = y.to_numpy(copy=True)
    model = linear().fit(values)
    values[:] = 0
    assert_array_equal(model.training_rows_.values[:, 0], y[3000:])
    assert linear().fit([values[:7000], y.to_numpy()[:6000]]).training_rows_.lengths.tolist() == [6000]
    model = linear().fit(y[:500]).update(y[500:800]).update(y[800:1100]).update(y[1090:1100] + 1)
    assert_array_equal(model.training_rows_.values[:, 0], y[:500])
    assert all(checkpoint.training_rows_ is None for _, checkpoint in model.journal_.checkpoints)


@pytest.mark.parametrize("share", [0, 0.8, 1])
def test_the_spread_is_that_of_an_autoregression(share, rng):
    y = autoregressive(rng, 8000, share)
    paths = Decay(share).fit(y).sample(150, 1000)
    expected = np.cumsum(float(share) ** (2 * np.arange(150))) ** 0.5
    assert_allclose(paths.std(axis=0), expected, rtol=0.25)
    assert (paths[:, 1:] - share * paths[:, :-1]).std() == pytest.approx(1, abs=0.15)


def test_bands_cover_fresh_rows_at_short_and_long_leads(rng):
    y = autoregressive(rng, 2000 + 300 * 40)
    fresh = y[2000:].reshape(300, 40, 1)
    paths = linear().fit(y[:2000]).sample(30, history=fresh[:, :10])
    lower, upper = np.quantile(paths, [0.05, 0.95], axis=1)
    covered = (lower <= fresh[:, 10:]) & (fresh[:, 10:] <= upper)
    assert 0.85 < covered[:, :3].mean() < 0.95
    assert 0.85 < covered[:, 20:].mean() < 0.95


def test_the_gain_brings_the_spread_to_the_interval(rng):
    model = Decay(0.5).fit(rng.normal(size=50)).calibrate(20, autoregressive(rng, 3000, 0.5))
    widening = np.linspace(1, 1.4, 20)[:, None]
    model.calibration_ = replace(model.calibration_, scale=widening * model.calibration_.scale)
    lower, upper = model.forecast_interval(20)
    spread = np.quantile(abs(model.sample(20, 2000) - model.forecast(20)), 0.9, axis=0)
    assert_allclose(spread, (upper - lower) / 2, rtol=0.06)


def test_errors_keep_their_correlation_between_columns_and_in_time(rng):
    common = autoregressive(rng, 1200)
    y = np.column_stack([common, 0.3 * rng.normal(size=1200) - common])
    paths = ek.Adjusted(level_rate=0).fit(y).sample(60)
    assert np.corrcoef(paths[..., 0].ravel(), paths[..., 1].ravel())[0, 1] < -0.9
    assert np.corrcoef(paths[:, 1:, 0].ravel(), paths[:, :-1, 0].ravel())[0, 1] == pytest.approx(0.8, abs=0.15)


def test_intermittent_counts_stay_counts(rng):
    y = (rng.random(1000) < 0.2) * (1.0 + rng.poisson(3, 1000))
    paths = ek.Adjusted().fit(y).sample(40)
    assert_array_equal(paths, abs(paths.round()))
    assert (paths == 0).mean() == pytest.approx(0.8, abs=0.07)
    assert paths.mean() == pytest.approx(0.8, abs=0.2)


def test_errors_grow_with_the_level_under_a_logarithm(rng):
    y = np.exp(0.003 * np.arange(1000) + 0.1 * rng.normal(size=1000))
    paths = ek.Adjusted(log=True, drift=1, level_rate=0).fit(y).sample(200, 400)
    assert_allclose(np.log(paths[:, [0, 199]]).std(axis=0), 0.1, rtol=0.25)


def test_paths_follow_a_change_of_level_and_keep_to_a_floor(rng):
    y = 100 + rng.normal(size=260)
    model = quick(4).fit(y[:240]).update(y[240:] + 200)
    paths = model.sample(4, 1000)
    assert paths.mean() > 290
    assert_allclose(paths.mean(axis=0), model.forecast(4), atol=0.5)
    assert_allclose(np.quantile(paths, [0.05, 0.95], axis=0), model.forecast_interval(4), atol=1.5)
    walk = abs(rng.normal(size=300).cumsum())
    assert ek.Adjusted(level_rate=1, nonnegative=True).fit(walk).sample(400).min() == 0


def test_chaotic_paths_part_and_stay_on_the_attractor():
    y = ek.datasets.lorenz63(3000)
    paths = ek.Forecaster(ek.Delays(2, degree=3)).fit(y).sample(1000, 20)
    assert paths[:, 0].std(axis=0).max() < 0.05
    assert paths[:, -1].std(axis=0).min() > 4
    distances = np.linalg.norm(paths[:, 500::25, None] - y, axis=3).min(axis=2)
    assert np.quantile(distances, 0.95) < 1.5


class Trapdoor(Decay):
    """White noise, until a row passes `share`. From there it doubles at every step."""

    def _predict(self, state, known):
        return np.where(abs(state.row) > self.share, 2 * state.row, 0)


def test_paths_that_blow_up_are_drawn_again_or_reported(rng):
    y = np.append(rng.normal(size=999), 0)
    model = Trapdoor(10).fit(y).calibrate(1, y)
    model.share = np.quantile(abs(model.calibration_.one_step_errors), 0.99)
    assert abs(model.sample(40)).max() < 20
    with pytest.raises(ek.DivergenceError, match="blew up at step"):
        model.sample(1000)
    with pytest.warns(RuntimeWarning, match=r"1 of 2 forecasts blew up.*history 1") as caught:
        paths = Decay(1e200).fit(y).calibrate(1, 0 * y).sample(5, history=np.array([[[0.0]] * 9, [[1.0]] * 9]))
    assert caught[0].filename == __file__
    assert_array_equal(paths[0], 0)
    assert np.isnan(paths[1, :, -1]).all()


def test_shapes_and_types_follow_the_forecasts(device):
    model = small(device=device).fit(Y)
    assert model.sample(5, 3, history=np.stack([Y, Y])).shape == (2, 3, 5, 2)
    assert model.sample(5, 1, history=Y.astype(np.float32)).dtype == np.float32
    series = pd.Series(Y[:, 0], pd.date_range("2024", periods=260))
    paths = small(device=device).fit(series).sample(5, 3)
    assert type(paths) is np.ndarray
    assert paths.shape == (3, 5)
    field = np.tile(Y, 3).reshape(260, 2, 3)
    local = ek.LocalForecaster(ek.Reservoir(10), shape=(2, 3), halo=1, alpha=0.1, device=device).fit(field)
    assert local.sample(5, 4).shape == (4, 5, 2, 3)
    assert local.sample(5, 4, history=[field, field]).shape == (2, 4, 5, 2, 3)


def test_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    paths = small().fit(torch.from_numpy(Y[:, 0])).sample(5, 3)
    assert_array_equal(paths.numpy(), small().fit(Y[:, 0]).sample(5, 3))


def test_histories_with_clocks_of_their_own(rng):
    hours = pd.date_range("2024-03-10", periods=700, freq="h", tz="Europe/Paris")
    y = pd.Series(10.0 * (hours.hour == 9) + 0.1 * rng.normal(size=700), hours)
    model = ek.Adjusted(seasons=[24]).fit(y).calibrate(5, y)
    histories = [y[:495], y[:603]]
    assert_allclose(model.sample(30, history=histories).mean(axis=1), model.forecast(30, history=histories), atol=0.2)


@pytest.mark.parametrize("model", [small(), quick(4)], ids=["by hand", "auto"])
def test_columns_in_tiers(model, rng):
    y = rng.normal(size=(400, 3)) * [1, 10, 100]
    y[:250, 1] = np.nan
    y[np.arange(400) % 4 > 0, 2] = np.nan
    model = clone(model).fit(y[:396]).update(y[396:])
    assert_allclose(model.sample(8, 400).std(axis=(0, 1)), [1, 10, 100], rtol=0.5)


def test_names_categories_and_several_series(rng):
    days = pd.DataFrame({"day": rng.choice(["work", "rest"], 300)})
    y = pd.DataFrame({"a": 5 * (days.day == "work") + 0.1 * rng.normal(size=300), "b": rng.normal(size=300)})
    model = ek.Ensemble([linear(), linear()], columns=[["a"], ["b"]], inputs=[["day"], []])
    model.fit([y[:150], y[150:]], [days[:150], days[150:]])
    future = pd.DataFrame({"day": ["work", "rest"]}, index=[300, 301])
    paths = model.sample(2, X=future, history=y, history_X=days)
    assert_allclose(paths[..., 0], np.tile([5, 0], (100, 1)), atol=0.6)


def test_bad_and_absurd_requests_are_refused():
    model = small().fit(Y)
    for arguments in [(0,), (5, 0), (5, 2.5)]:
        with pytest.raises(ValueError, match=r"horizon|n_paths"):
            model.sample(*arguments)
    for arguments in [(10**12,), (5, 10**12), (10**5, 10**7)]:
        with pytest.raises(MemoryError, match="shorter horizon"):
            model.sample(*arguments)
    with pytest.raises(ValueError, match="not fitted"):
        small().sample(5)
