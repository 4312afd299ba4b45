"""`StateSpaceForecaster`, and what the search and `denoise` make of it."""

import copy
import io
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import echokern as ek
from echokern._forecasting import intake
from echokern._maths.state_space import race

CLEAN = ek.datasets.lorenz63(8000, random_state=3)
STD = CLEAN.std(0)
CUTS = np.linspace(2300, 7300, 40).astype(int)[:, None]


def noisy(clean, level=0.05, seed=0):
    return clean + level * clean.std(0) * np.random.default_rng(seed).normal(size=clean.shape)


Y = noisy(CLEAN)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def valid_steps(model, columns=slice(None)):
    forecasts = model.forecast(600, history=Y[CUTS + np.arange(-200, 0)][..., columns])
    return ek.metrics.valid_prediction_time(CLEAN[CUTS + np.arange(600)][..., columns], forecasts).mean()


@pytest.fixture(scope="module")
def model():
    return ek.StateSpaceForecaster().fit(Y[:2000])


@pytest.fixture(scope="module")
def auto():
    return ek.AutoForecaster(effort="quick", verbose=False).fit(Y[:2000])


def test_it_finds_the_noise_the_states_and_the_dynamics(model):
    assert_allclose(model.noise_, 0.05 * STD, rtol=0.05)
    assert (model.degree_, model.n_hidden_, model.components_) == (3, 0, None)
    assert model.is_flow_
    assert model.is_deterministic_
    assert rms((model.smooth(Y[2000:4000]) - CLEAN[2000:4000]) / STD) < 0.12 * 0.05
    assert valid_steps(model) > 190  # 3.4 Lyapunov times; a regression reaches about 2.4
    exponents = ek.diagnostics.lyapunov_spectrum(model, n_exponents=3, n_steps=10_000) / 0.02
    assert_allclose(exponents, [0.906, 0, -14.57], atol=0.3)


def test_each_column_has_its_own_noise_in_its_own_units(rng):
    noise = np.array([0.01, 0.3, 3.0]) * [1e-100, 1, 1e6]
    y = (CLEAN[:1000] + np.array([0, 1e9, 0])) * [1e-100, 1, 1e6] + noise * rng.normal(size=(1000, 3))
    assert_allclose(ek.StateSpaceForecaster().fit(y).noise_, noise, rtol=0.1)


def test_one_column_is_enough():
    model = ek.StateSpaceForecaster().fit(Y[:2000, :1])
    assert model.n_hidden_ >= 2
    assert valid_steps(model, slice(1)) > 150


def test_a_map_with_a_hidden_state(rng):
    x = [0.1, 0.1]
    for _ in range(800):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    x = x[20:]
    y = x + rng.normal(0, 0.02, len(x))
    model = ek.StateSpaceForecaster().fit(y)
    assert not model.is_flow_
    assert rms(model.smooth(y) - x) < 0.005


def test_units_learn_what_polynomials_cannot_under_known_inputs(rng):
    push = rng.uniform(-1, 1, 1100)
    x = [0.0]
    for each in push[1:]:
        x.append(x[-1] - 0.2 * x[-1] - 0.3 * np.tanh(4 * x[-1]) + 0.5 * each)
    y = x + rng.normal(0, 0.03, 1100)
    with_units, without = (
        ek.StateSpaceForecaster(n_units=n, n_hidden=0).fit(y[:1000], push[:1000]) for n in ("auto", 0)
    )
    errors = [rms(each.forecast(100, push[1000:]) - x[1000:]) for each in (with_units, without)]
    assert errors[0] < 0.006
    assert errors[1] > 2 * errors[0]


GAPS = {
    "scattered": lambda t, rng: rng.random((len(t), 3)) < 0.3,
    "a weekly column": lambda t, rng: (t % 7 > 0) & [False, False, True],
    "a late column": lambda t, rng: (t < 700) & [False, True, False],
    "no whole row": lambda t, rng: t % 3 == [0, 1, 2],
    "outages": lambda t, rng: (t % 300 > 270) & [True, True, True],
}


@pytest.mark.parametrize("name", GAPS)
def test_gaps_are_filled_with_the_true_states(name, rng):
    y = np.where(GAPS[name](np.arange(1100)[:, None], rng), np.nan, Y[:1100])
    model = ek.StateSpaceForecaster().fit(y)
    assert rms((model.smooth(y) - CLEAN[:1100]) / STD) < 0.25 * 0.05
    assert rms((model.forecast(20) - CLEAN[1100:1120]) / STD) < 0.03


def test_the_filter_finds_the_state_again_after_a_long_gap_or_a_jump(model):
    after_gap = Y[2000:3000].copy()
    after_gap[100:900] = np.nan
    for history in (after_gap, np.vstack([Y[5000:5500], Y[2900:3000]])):
        assert rms((model.forecast(20, history=history) - CLEAN[3000:3020]) / STD) < 0.05


def test_rows_that_it_never_learned_are_followed_with_a_warning_and_then_learned(model):
    shifted = Y[2000:2600] + np.array([0, 0, 60])
    moved = copy.copy(model).update(shifted[:300])
    with pytest.warns(RuntimeWarning, match="do not fit the newest rows"):
        lower, upper = moved.forecast_interval(1)
    assert (abs((lower + upper) / 2 - shifted[300]) < STD).all()
    slower = noisy(ek.datasets.lorenz63(3020, dt=0.01))
    relearned = ek.StateSpaceForecaster().fit(Y[:100]).partial_fit(slower[:3000])
    assert rms((relearned.forecast(20) - slower[3000:]) / STD) < 0.1


def test_an_input_beyond_those_it_learned_is_named(rng):
    inflow = pd.DataFrame({"inflow": rng.uniform(0.2, 1.5, 40).repeat(15)})
    level = [1.0]
    for each in inflow.inflow[1:]:
        level.append(level[-1] + 0.3 * (each - 0.7 * level[-1] ** 0.5))
    model = ek.StateSpaceForecaster(degree=3, n_units=0).fit(noisy(np.array(level), 0.02), inflow)
    assert_allclose(model.forecast(200, np.full(200, 1.05))[-1], 2.25, rtol=0.03)
    with pytest.warns(RuntimeWarning, match="'inflow' reaches 10.* holds an input"):
        model.forecast(5, np.full(5, 10))


def test_many_unrelated_columns_are_refused(rng):
    with pytest.raises(ValueError, match="leave out more than noise"):
        ek.StateSpaceForecaster().fit(rng.normal(size=(500, 40)).cumsum(axis=0))


def test_heavy_tails_cost_little(rng):
    y = CLEAN[:1500] + 0.03 * STD * rng.standard_t(2, (1500, 3))
    model = ek.StateSpaceForecaster(missing="none").fit(y)
    assert rms((model.smooth(y) - CLEAN[:1500]) / STD) < 0.01


def test_several_series_and_no_step_across_a_join():
    parts = [Y[:300], Y[4000:4500], Y[1000:1005], Y[6000:6400]]
    model = ek.StateSpaceForecaster().fit(parts)
    assert valid_steps(model) > 170
    assert [part.shape for part in model.smooth(parts)] == [part.shape for part in parts]
    with pytest.raises(ValueError, match="needs a history"):
        model.forecast(5)


def test_a_wide_field_goes_through_components(rng):
    field = CLEAN[:1020] @ rng.normal(size=(3, 40))
    y = noisy(field, 0.3)[:1000]
    y[rng.random(y.shape) < 0.1] = np.nan
    model = ek.StateSpaceForecaster().fit(y)
    assert model.components_ == 3
    assert_allclose(model.noise_, 0.3 * field.std(0), rtol=0.15)
    assert rms((model.smooth(y) - field[:1000]) / field.std(0)) < 0.1 * 0.3
    assert rms((model.forecast(20) - field[1000:]) / field.std(0)) < 0.05


@pytest.mark.parametrize("shape", [lambda t: 2 * t, lambda t: np.exp(t / 100), lambda t: 0 * t + 3])
def test_a_trend_gets_linear_dynamics_and_goes_on(shape):
    clean = shape(np.arange(500.0))
    model = ek.StateSpaceForecaster().fit(noisy(clean[:400], 0.01))
    assert (model.degree_, model.n_units_) == (1, 0)
    assert_allclose(model.forecast(100), clean[400:], rtol=0.02)


def test_white_noise_has_no_dynamics(rng):
    model = ek.StateSpaceForecaster().fit(rng.normal(size=400))
    assert (model.degree_, model.n_units_, model.is_deterministic_) == (1, 0, False)
    assert abs(model.forecast(50)).max() < 0.4


def test_a_fit_that_goes_astray_is_never_silent(monkeypatch):
    improved = race.improved

    def spoiled(estimate, *arguments):
        if estimate.dynamics.basis.is_linear:
            return improved(estimate, *arguments)
        return replace(estimate, dynamics=replace(estimate.dynamics, weights=-30 * estimate.dynamics.weights))

    monkeypatch.setattr(race, "improved", spoiled)
    assert ek.StateSpaceForecaster().fit(Y[:300]).degree_ == 1
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert ek.StateSpaceForecaster(degree=2).fit(Y[:300]).degree_ == 1
    monkeypatch.setattr(race, "improved", lambda *_: np.linalg.cholesky([[-1]]))
    with pytest.raises(ValueError, match="not even a linear one"):
        ek.StateSpaceForecaster().fit(Y[:300])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degree": 0}, "degree must be"),
        ({"n_units": 1.5}, "n_units must be"),
        ({"n_hidden": "many"}, "n_hidden must be"),
        ({"components": 4}, "only 3 columns"),
        ({"degree": 10**6}, "the limits are"),
        ({"n_hidden": 10**9}, "the limits are"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ek.StateSpaceForecaster(**settings).fit(Y[:100])


def test_too_few_rows_and_no_fit():
    with pytest.raises(ValueError, match="needs 20"):
        ek.StateSpaceForecaster().fit(Y[:19])
    with pytest.raises(ValueError, match="not fitted"):
        ek.StateSpaceForecaster().smooth(Y)


def test_memory_grows_in_proportion_to_the_rows():
    peaks = []
    for n_copies in (1, 4):
        tracemalloc.start()
        ek.StateSpaceForecaster(n_hidden=0, n_units=0).fit([Y] * n_copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4.5 * peaks[0]


def test_labels_corrections_and_devices(device):
    frame = pd.DataFrame(Y[:520], pd.date_range("2024", periods=520, freq="h"), list("xyz"), np.float32)
    model = ek.StateSpaceForecaster(device=device).fit(frame[:500])
    expected = model.forecast(5, history=frame)
    model.update(frame[500:510] + 1).update(frame[500:])
    pd.testing.assert_frame_equal(model.forecast(5), expected, atol=1e-4)
    awkward = frame.drop(frame.index[50]).iloc[::-1, ::-1]
    smooth = model.smooth(awkward)
    assert smooth.index.equals(awkward.index)
    assert list(smooth.dtypes.items()) == list(awkward.dtypes.items())
    assert rms(smooth.x - pd.Series(CLEAN[:520, 0], frame.index)[awkward.index]) < 0.1


def test_updates_in_parts_equal_one_history(model):
    moved = copy.copy(model)
    for part in np.split(Y[2000:2100], [1, 2, 60]):
        moved.update(part)
    assert_allclose(moved.forecast(50), model.forecast(50, history=Y[:2100]), atol=1e-9)


def test_partial_fit_learns_more():
    model = ek.StateSpaceForecaster().fit(Y[:250])
    before = valid_steps(model)
    model.update(Y[250:400]).partial_fit(Y[400:2000])
    assert valid_steps(model) > max(190, 1.15 * before)
    assert rms((model.forecast(20) - CLEAN[2000:2020]) / STD) < 0.03


@pytest.mark.parametrize("keep_learning", [False, True])
@pytest.mark.parametrize("name", ["model", "auto"])
def test_it_is_saved_whole(name, keep_learning, request, tmp_path):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "m.ekm", keep_learning=keep_learning)
    for loaded in (ek.load(tmp_path / "m.ekm"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(loaded.forecast_interval(30), model.forecast_interval(30))
        assert_array_equal(loaded.sample(30, 4), model.sample(30, 4))
        assert_array_equal(loaded.update(Y[2000:2010]).forecast(30), copy.copy(model).update(Y[2000:2010]).forecast(30))
    assert ek.load(tmp_path / "m.ekm")._can_learn == keep_learning


@pytest.mark.parametrize("field", ["weights", "bounds", "measurement", "process", "mean", "covariance", "homes"])
def test_a_file_whose_sizes_do_not_fit_is_refused(field, model, tmp_path):
    spoiled = copy.copy(model)
    spoiled.dynamics_ = replace(model.dynamics_, **{field: getattr(model.dynamics_, field)[..., 1:]})
    spoiled.save(tmp_path / "m.ekm")
    with pytest.raises(ValueError, match="damaged"):
        ek.load(tmp_path / "m.ekm")


@pytest.mark.parametrize("name", ["model", "auto"])
def test_intervals_cover_and_know_the_state(name, request):
    model = request.getfixturevalue(name)
    histories, measured = Y[CUTS + np.arange(-200, 0)], Y[CUTS + np.arange(250)]
    lower, upper = model.forecast_interval(250, history=histories)
    is_inside = (lower <= measured) & (measured <= upper)
    assert 0.85 < is_inside.mean() < 0.95
    assert 0.85 < is_inside[:, :20].mean() < 0.95
    widths = (upper - lower)[:, 120:160].mean(axis=(1, 2))
    errors = abs(model.forecast(160, history=histories) - measured[:, :160])[:, 120:].mean(axis=(1, 2))
    assert widths.max() > 5 * widths.min()
    assert errors[widths > np.median(widths)].mean() > 2 * errors[widths < np.median(widths)].mean()
    assert_allclose(model.forecast_interval(40, history=histories[3]), [lower[3, :40], upper[3, :40]])


@pytest.mark.parametrize("name", ["model", "auto"])
def test_far_ahead_intervals_and_paths_are_the_attractors(name, request):
    model = request.getfixturevalue(name)
    assert model.calibrated_horizon_ < 1000
    lower, upper = model.forecast_interval(3000)
    assert_allclose([lower[2000:].mean(0), upper[2000:].mean(0)], np.quantile(Y, [0.05, 0.95], axis=0), atol=1.5)
    paths = model.sample(2000, 50)
    assert_allclose(paths[:, 1000:].std(axis=(0, 1)), Y.std(0), rtol=0.05)
    assert_allclose(np.diff(paths, 2, axis=1).std(axis=(0, 1)), np.diff(Y, 2, axis=0).std(0), rtol=0.1)
    assert not np.array_equal(model.sample(5, 2), model.sample(5, 2, random_state=1))


def test_calibration_widens_intervals_that_prove_too_narrow(model):
    other = noisy(ek.datasets.lorenz63(1500, dt=0.0202))
    calibrated = copy.copy(model).calibrate(100, other)
    assert (
        np.ptp(calibrated.forecast_interval(100), axis=0).mean() > np.ptp(model.forecast_interval(100), axis=0).mean()
    )


def test_a_blend_that_it_leads_has_its_intervals():
    members = [ek.Adjusted(), ek.StateSpaceForecaster()]
    led, other = (ek.Ensemble(members, weights).fit(Y[:500]) for weights in ([1, 99], [2, 1]))
    assert_allclose(led.forecast_interval(10), led.forecasters_[1].forecast_interval(10))
    with pytest.raises(ValueError, match="not calibrated"):
        other.forecast_interval(10)


def test_the_search_picks_it_for_noisy_dynamics(auto):
    assert isinstance(auto.best_estimator_, ek.StateSpaceForecaster)
    assert auto.summary_.startswith("Chose a state-space model of degree 3")
    assert valid_steps(auto) > 190
    result = ek.backtest(ek.AutoForecaster(effort="quick", verbose=False), Y[:1000], 30, n_origins=3)
    assert result.summary.mae["model"] < 0.5


@pytest.mark.filterwarnings("ignore::echokern._selection.auto.SelectionWarning")
@pytest.mark.parametrize("name", ["clean", "monthly", "daily", "restricted"])
def test_the_search_spares_it_where_it_cannot_win(name, rng):
    t = np.arange(700)
    sales = 100 + 0.1 * t + 20 * (t % 7 == 5) + rng.normal(0, 3, 700)
    y = {"clean": CLEAN[:700], "monthly": sales[:140], "daily": sales, "restricted": Y[:700]}[name]
    models = ["delays"] if name == "restricted" else ["reservoir", "kernel", "delays"]
    trials = ek.AutoForecaster(effort="quick", models=models, verbose=False).fit(y).trials_
    assert "state space" not in set(trials.kind)


def test_no_flank_of_a_noisy_oscillation_is_taken_for_a_change_of_level():
    x = [np.array([2.0, 0.0])]
    for _ in range(40_000):  # Van der Pol's relaxation oscillator, with a forcing that makes each flank differ
        force = 0.8 * np.sin(len(x) * 0.0049)
        x.append(x[-1] + 0.01 * np.array([x[-1][1], 3 * (1 - x[-1][0] ** 2) * x[-1][1] - x[-1][0] + force]))
    for clean in (np.array(x)[::25], *np.split(CLEAN, 4)):
        for seed, level in enumerate([0, 0.01, 0.05, 0.05, 0.2]):
            batch = intake.read_training(noisy(clean, level, seed), None)
            assert not intake.screened_for_fit(ek.AutoForecaster(), batch)[1].screen.levels.levels


@pytest.mark.parametrize("level", [0.05, 0.2])
def test_denoise_learns_the_dynamics(level):
    assert rms((ek.denoise(noisy(CLEAN[:2000], level)) - CLEAN[:2000]) / STD) < 0.12 * level


def test_denoise_leaves_a_clean_chaotic_map_alone():
    x = [0.3]
    for _ in range(500):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    assert_array_equal(ek.denoise(x), x)


def test_the_command_line_gives_long_intervals(cli, tmp_path):
    pd.DataFrame(Y[:1000], columns=list("xyz")).to_csv(tmp_path / "y.csv", index=False)
    cli(f"fit {tmp_path / 'y.csv'} --effort quick --output {tmp_path / 'm.ekm'}")
    printed = cli(f"forecast --model {tmp_path / 'm.ekm'} --horizon 1500 --coverage 0.9")
    table = pd.read_csv(io.StringIO(printed.out))
    widths = table.x_upper - table.x_lower
    assert widths[0] < 2
    assert 20 < widths[1000:].mean() < 30
