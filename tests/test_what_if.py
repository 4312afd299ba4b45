"""Held inputs, batches of plans, sweeps, and the warning about inputs that were never learned."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import echokern as ek
from echokern.diagnostics import lyapunov_spectrum, sweep

DAYS = pd.date_range("2024", periods=230)
INPUTS = pd.DataFrame(np.random.default_rng(0).uniform(0, 1, (230, 2)), DAYS, ["heat", "fan"])
LEVEL = pd.Series(lfilter([1], [1, -0.5], 3 * INPUTS.heat - INPUTS.fan), DAYS, name="level")


def exact(degree=1):
    return ek.Forecaster(ek.Delays(1, degree=degree), alpha=0, nonnegative=False)


def response(heat, fan, n_steps):
    settled = 2 * (3 * heat - fan)
    return settled + (LEVEL.iloc[199] - settled) * 0.5 ** np.arange(1, n_steps + 1)


@pytest.fixture(scope="module")
def model():
    return exact().fit(LEVEL[:200], INPUTS[:200])


@pytest.mark.parametrize("horizon", [1, 2, 5])
@pytest.mark.parametrize(
    "row",
    [
        [0.7, 0.2],
        np.array([0.7, 0.2]),
        [[0.7, 0.2]],
        [np.array([0.7, 0.2])],
        {"fan": 0.2, "heat": 0.7},
        pd.Series({"fan": 0.2, "heat": 0.7}),
        pd.Series([0.7, 0.2]),
        pd.DataFrame({"fan": [0.2], "heat": [0.7]}),
    ],
)
def test_one_row_is_held(model, row, horizon):
    forecast = model.forecast(horizon, row)
    assert list(forecast.index) == list(DAYS[200 : 200 + horizon])
    assert_allclose(forecast, response(0.7, 0.2, horizon))


def test_a_row_of_the_past_is_held_and_a_dict_may_hold_only_some(model):
    for row in (INPUTS.iloc[199], INPUTS.iloc[[199]]):
        assert_allclose(model.forecast(3, row), response(*INPUTS.iloc[199], 3))
    expected = model.forecast(4, INPUTS.assign(fan=0.2))
    assert_allclose(model.forecast(4, {"heat": INPUTS.heat, "fan": 0.2}), expected)
    assert_allclose(model.forecast(4, {"heat": INPUTS.heat[200:204].tolist(), "fan": 0.2}), expected)
    assert_allclose(model.forecast(4, list(INPUTS[200:204].to_numpy())), model.forecast(4, INPUTS))


@pytest.mark.parametrize(
    ("horizon", "X", "message"),
    [
        (5, 0.7, "one value, but this model has 2"),
        (5, np.ones((4, 2)), "4 rows, but the forecast needs exactly 5"),
        (5, list(np.ones((4, 2))), "4 rows, but the forecast needs exactly 5"),
        (5, np.ones((3, 4, 2)), "Each plan in X has 4 rows"),
        (5, [np.ones((5, 2)), np.ones((4, 2))], r"X\[1\] has 4 rows"),
        (5, INPUTS[200:204], "no single row for 2024-07-23"),
        (1, INPUTS[199:200], "no single row for 2024-07-19"),
        (2, INPUTS.heat[200:202], "single column"),
        (2, pd.Series([0.1, 0.2], name="heat"), "single column"),
        (5, {"heat": 0.7}, r"lacks the columns \['fan'\]"),
        (5, {"heat": [1, 2], "fan": [1, 2, 3]}, "must map each input"),
        (5, [0.7, np.nan], "NaN"),
        (2, [{"heat": 0, "fan": 0}, {"heat": 1, "fan": 1}], "one for each step or 2 plans"),
    ],
)
def test_what_is_not_plainly_a_plan_is_refused(model, horizon, X, message):
    with pytest.raises(ValueError, match=message):
        model.forecast(horizon, X)


def test_plans_of_any_form_make_a_batch(model):
    expected = np.array([response(0.7, 0.2, 5), response(0.1, 0.9, 5)])[:, :, None]
    named = [{"heat": 0.7, "fan": 0.2}, {"fan": 0.9, "heat": 0.1}]
    nested = [[[0.7, 0.2]], [[0.1, 0.9]]]
    for plans in (named, [*map(pd.Series, named)], [INPUTS.assign(**each) for each in named], nested, np.array(nested)):
        assert_allclose(model.forecast(5, plans), expected)
    assert_allclose(model.forecast(5, np.array(nested)[:1]), expected[:1])
    histories = {"history": [LEVEL[:200]] * 2, "history_X": [INPUTS[:200]] * 2}
    assert_allclose(model.forecast(5, named, **histories), expected)
    assert_allclose(model.forecast(5, named[0], **histories), expected[[0, 0]])
    with pytest.raises(ValueError, match="3 series, but there are 2 histories"):
        model.forecast(5, np.ones((3, 5, 2)), **histories)


@pytest.mark.parametrize("unfitted", [exact(), ek.StateSpaceForecaster(degree=1, n_units=0, n_hidden=0)])
def test_intervals_of_plans_are_those_of_each(unfitted, rng):
    noisy = LEVEL + 0.1 * rng.normal(size=230)
    model = unfitted.fit(noisy[:130], INPUTS[:130]).calibrate(3, noisy[130:], INPUTS[130:])
    plans = np.array([[[0.7, 0.2]], [[0.1, 0.9]]])
    each = np.array([model.forecast_interval(3, plan) for plan in plans])
    assert_allclose(np.array(model.forecast_interval(3, plans))[..., 0], each.swapaxes(0, 1))


def test_a_category_is_held_and_swept(rng):
    mode = pd.DataFrame({"mode": rng.choice(["on", "off"], 100)})
    model = exact().fit(lfilter([1], [1, -0.5], 1.0 * (mode["mode"] == "on")), mode)
    assert model.forecast(40, "on")[-1] == pytest.approx(2)
    assert_allclose(model.forecast(40, [{"mode": "off"}, {"mode": "on"}])[:, -1, 0], [0, 2], atol=1e-6)
    assert_allclose(sweep(model, ["off", "on"], 1)[:, 0, 0], [0, 2], atol=1e-6)


def test_plans_and_sweeps_on_every_device(device):
    model = exact().set_params(device=device).fit(LEVEL[:200], INPUTS[:200])
    assert_allclose(model.forecast(5, [[[0.7, 0.2]], [[0.1, 0.9]]])[1, :, 0], response(0.1, 0.9, 5))
    assert_allclose(sweep(model, {"heat": [1, 50], "fan": 1}, 2, transient=50)[:, 0, 0], [4, 298])


# Inputs that were never learned


def test_the_learned_range_is_saved_and_widened_by_learning_alone(tmp_path):
    exact(2).fit(LEVEL[:200], INPUTS[:200]).save(tmp_path / "model.ekm", keep_learning=True)
    model = ek.load(tmp_path / "model.ekm")
    model.forecast(3, [1.2, -0.2])
    later = INPUTS.assign(fan=INPUTS.fan + 1)
    later.iloc[215, 1] = -999
    model.update(LEVEL[200:210], later[200:210])
    with pytest.warns(
        RuntimeWarning, match=r"^The input 'fan' reaches 2, but was learned from 0.00\d+ to 0.99\d+\. So"
    ):
        model.forecast(3, [0.5, 2])
    with pytest.warns(UserWarning, match="-999"):
        model.partial_fit(LEVEL[210:], later[210:])
    model.forecast(3, [0.5, 2])
    with pytest.warns(RuntimeWarning, match="'fan' reaches -2, but was learned from 0.00"):
        model.sample(3, 2, [0.5, -2])


def test_a_linear_model_and_a_time_index_may_go_further(model):
    model.forecast(3, [3, -2])
    with pytest.warns(RuntimeWarning, match="'heat' reaches 5"):
        model.forecast(3, [5, 0])
    days = np.arange(300.0)
    timed = ek.Forecaster(ek.Reservoir(10)).fit(np.sin(days[:100]), days[:100])
    timed.forecast(200, days[100:])
    for value in (-50, 2000):
        with pytest.warns(RuntimeWarning, match=f"reaches {value}, but was learned from 0 to 99"):
            timed.forecast(3, value)


def test_a_held_value_is_a_missing_value_code_only_if_that_was_stated(model):
    assert_allclose(model.forecast(3, [0.5, -1]), response(0.5, -1, 3))
    with pytest.raises(ValueError, match="missing-value code -1"):
        exact().set_params(missing=[-1]).fit(LEVEL, INPUTS).forecast(3, [0.5, -1])


def test_an_input_that_never_moved_is_known_only_there():
    model = exact().fit(LEVEL, np.full(230, 1000.1))
    model.forecast(3, np.float32(1000.1))
    with pytest.warns(RuntimeWarning, match="reaches 1000.2, but was learned only at 1000.1"):
        model.forecast(3, 1000.2)


# Sweeps


def logistic(rate, n_rows=60):
    rows = [0.1]
    for _ in range(n_rows - 1):
        rows.append(rate * rows[-1] * (1 - rows[-1]))
    return np.array(rows)[:, None]


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Learned where the logistic map has a fixed point or a cycle, and saved."""
    rates = [2.6, 2.9, 3.1, 3.3, 3.5]
    model = exact(3).set_params(washout=0)
    model.fit([logistic(rate) for rate in rates], [np.full((60, 1), rate) for rate in rates])
    path = tmp_path_factory.mktemp("family") / "model.ekm"
    model.save(path)
    return ek.load(path)


def test_a_sweep_finds_what_was_never_measured(family):
    fixed, cycle, chaos = sweep(family, [2.0, 3.2, 3.9], 500)[:, :, 0]
    assert_allclose(fixed, 0.5)
    assert_allclose(np.unique(cycle.round(6)), (4.2 + np.array([-1, 1]) * (4.2 * 0.2) ** 0.5) / 6.4, atol=1e-5)
    assert_allclose(chaos[1:], 3.9 * chaos[:-1] * (1 - chaos[:-1]), atol=1e-6)
    assert len(np.unique(chaos.round(4))) > 400


def test_runs_that_blow_up_are_nan_with_one_warning(family):
    with pytest.warns(RuntimeWarning, match=r"2 of 3 runs blew up.*values\[1\] = 4.5") as caught:
        runs = sweep(family, [2.0, 4.5, 5.0], 100, transient=0)
    assert [each.filename for each in caught] == [__file__]
    assert_array_equal(np.isnan(runs).mean(axis=(1, 2)), [0, 1, 1])
    with pytest.raises(ek.DivergenceError, match="at this X"):
        lyapunov_spectrum(family, X=4.5)


def test_a_sweep_starts_from_a_history(family):
    run = sweep(family, 3.9, 3, transient=0, history=[0.3, 0.1], history_X=[3, 3])
    assert_allclose(run[0], logistic(3.9, 4)[1:])


def test_lyapunov_exponents_at_an_input(family):
    def largest(rate):
        return lyapunov_spectrum(family, X=rate, n_exponents=1, n_steps=3000)[0]

    assert largest(2.5) == pytest.approx(np.log(0.5), abs=1e-3)
    assert largest(3.2) == pytest.approx(np.log(4 + 2 * 3.2 - 3.2**2) / 2, abs=1e-3)
    assert largest(3.9) == pytest.approx(0.494, abs=0.03)


def test_a_model_that_learns_other_runs_can_still_be_swept():
    model = exact().fit(LEVEL[:100].to_numpy(), INPUTS[:100].to_numpy())
    model.partial_fit([LEVEL[100:].to_numpy()], [INPUTS[100:].to_numpy()])
    assert_allclose(sweep(model, [[1, 0], [0, 1]], 1)[:, 0, 0], [6, -2])


def test_of_a_blend_the_heaviest_member_that_reads_the_inputs_is_run():
    y = pd.DataFrame({"a": LEVEL, "b": lfilter([1], [1, -0.2], INPUTS.fan)})
    blend = ek.Ensemble([ek.Adjusted(), exact()], [3, 1], columns=[[0, 1], [1, 0]], inputs=[[0, 1], [1, 0]])
    blend.fit(y, INPUTS)
    assert_allclose(sweep(blend, [1, 0.8], 1), [[[4.4, 1]]])
    assert_allclose(lyapunov_spectrum(blend, X=[1, 0.8], n_exponents=2, n_steps=200), np.log([0.5, 0.2]), rtol=1e-3)


def test_a_sweep_says_when_its_input_is_held_short(rng):
    model = ek.StateSpaceForecaster(degree=2, n_units=0, n_hidden=0)
    model.fit(lfilter([1], [1, -0.5], INPUTS.heat**2) + 0.01 * rng.normal(size=230), INPUTS.heat)
    with pytest.warns(RuntimeWarning, match="'heat' reaches 3.* holds an input within 30%"):
        runs = sweep(model, [1, 2, 3], 1, transient=50)[:, 0, 0]
    assert runs[0] == pytest.approx(2, abs=0.05)
    assert runs[1] == pytest.approx(runs[2])


def test_refusals(model):
    with pytest.raises(ValueError, match="needs a model with known inputs"):
        sweep(exact().fit(LEVEL), [1, 2])
    with pytest.raises(ValueError, match="values has 1 columns, but 2"):
        sweep(model, [1, 2, 3])
    with pytest.raises(ValueError, match="measured at one"):
        lyapunov_spectrum(model, X=np.ones((3, 2)))
    with pytest.raises(ValueError, match="X must be None"):
        lyapunov_spectrum(exact().fit(LEVEL), X=1)
