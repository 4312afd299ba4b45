import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import echokern as ek
from echokern import diagnostics


@pytest.mark.parametrize(
    "model",
    [
        ek.AutoForecaster(effort="quick"),
        ek.Forecaster(ek.Reservoir(300, spectral_radius=0.01, input_scale=0.1, bias_scale=1), alpha=1e-18),
    ],
)
def test_the_spectrum_of_lorenz(model, lorenz):
    exponents = diagnostics.lyapunov_spectrum(model.fit(lorenz[:2000]), dt=0.02)
    assert exponents[0] == pytest.approx(0.906, rel=0.03)
    assert exponents[1] == pytest.approx(0, abs=0.02)
    assert diagnostics.kaplan_yorke_dimension(exponents) == pytest.approx(2.06, abs=0.02)


def test_the_spectrum_of_a_linear_map_is_its_eigenvalues(rng, device):
    series = [rng.normal(size=2) * np.array([0.9, -0.5]) ** np.arange(12)[:, None] for _ in range(9)]
    model = ek.Forecaster(ek.Delays(1), alpha=0, device=device).fit(series)
    exponents = diagnostics.lyapunov_spectrum(model, n_exponents=2, n_steps=1000, history=series[0])
    assert_allclose(exponents, np.log([0.9, 0.5]), rtol=1e-3)
    assert diagnostics.kaplan_yorke_dimension(exponents) == 0


def test_refusals(lorenz):
    for model in (
        ek.Forecaster(strategy="direct", horizon=2).fit(lorenz),
        ek.Forecaster(ek.Delays()).fit(lorenz, lorenz[:, 0]),
    ):
        with pytest.raises(ValueError, match="runs by itself"):
            diagnostics.lyapunov_spectrum(model)
    with pytest.raises(ValueError, match="Compute more"):
        diagnostics.kaplan_yorke_dimension([0.9, 0])


def test_memory_capacity_of_one_linear_unit_has_a_closed_form():
    unit = ek.Reservoir(weights=[[0.8]], input_weights=[1], activation="linear")
    terms = diagnostics.memory_capacity(unit, 15, by_delay=True)
    assert_allclose(terms, 0.36 * 0.64 ** np.arange(1, 16), atol=0.02)
    assert 15 < diagnostics.memory_capacity(ek.Reservoir(20, activation="linear"), 100) < 20


def test_long_runs_of_one_system_are_alike(lorenz):
    data, again = pd.DataFrame(lorenz, columns=list("xyz")), ek.datasets.lorenz63(9000, random_state=1)
    near = diagnostics.compare_long_run(data, pd.DataFrame(again[:, ::-1], columns=list("zyx")))
    assert (near < 0.25).all(axis=None)
    assert_allclose(diagnostics.compare_long_run(data, lorenz + 2 * lorenz.std(0)), [[2, 0]] * 3, atol=1e-7)
    assert diagnostics.compare_long_run(data, again[::3]).spectrum["z"] > 0.5


def test_plots_draw_on_the_axes_that_they_are_given(lorenz):
    frame, figure = pd.DataFrame(lorenz, columns=list("xyz")), Figure()
    flat, delayed, errors, shaded = figure.subplots(4)
    assert ek.plot.attractor(frame, flat) is flat
    assert_allclose(flat.lines[0].get_xydata(), lorenz[:, [0, 2]])
    assert ek.plot.attractor(frame, delayed, columns="y", lag=5).get_ylabel() == "y, 5 rows earlier"
    assert ek.plot.attractor(frame, figure.add_subplot(projection="3d")).get_zlabel() == "z"
    assert ek.plot.error_by_horizon([1e-6, 1e-3, np.inf], errors).get_yscale() == "log"
    ek.plot.forecast(lorenz[:50, 0], lorenz[50:60, 0], shaded, interval=(np.zeros(10), np.ones(10)))
    assert_allclose(shaded.collections[0].get_paths()[0].get_extents(), [[50, 0], [59, 1]])


def test_curves_on_one_attractor_share_their_lag():
    fast, slow = np.sin(np.arange(300) / 3), np.sin(np.arange(300) / 20)
    ax = ek.plot.attractor(fast, ek.plot.attractor(slow, Figure().subplots()))
    lag = int(np.isnan(ax.lines[0].get_ydata()).sum())
    assert lag == pytest.approx(20 * np.pi / 3, abs=3)
    assert_allclose(ax.lines[1].get_ydata()[lag:], fast[:-lag])
    ax.clear()
    assert ek.plot.attractor(fast, ax).get_ylabel() == "column 0, 4 rows earlier"


def test_a_bifurcation_diagram_has_the_peaks_between_the_samples():
    t = np.arange(400)
    doubled = np.cos(0.47 * t) + 0.2 * np.cos(0.235 * t)
    runs = np.array([3 - 0.9**t, doubled, np.nan * t, np.minimum(np.sin(0.47 * t), 0.5)])
    ax = ek.plot.bifurcation({"c": [1, 2, 3, 4], "b": 0.2}, runs[:, :, None], Figure().subplots())
    at, heights = ax.lines[0].get_data()
    assert ax.get_xlabel() == "c"
    assert_allclose(heights[at == 1], [3])
    assert_allclose(heights[at == 2], np.resize([0.8, 1.2], 29), atol=2e-3)  # the samples are up to 0.03 lower
    assert not (at == 3).any()
    assert_allclose(heights[at == 4], 0.5)
    assert len(ek.plot.bifurcation([1, 2], runs[:2], Figure().subplots(), maxima=False).lines[0].get_xdata()) == 800
    with pytest.raises(ValueError, match="3 values, but 4 runs"):
        ek.plot.bifurcation([1, 2, 3], runs)
    with pytest.raises(ValueError, match="2 columns of values vary"):
        ek.plot.bifurcation(np.eye(4)[:, :2], runs)


def test_a_forecast_is_drawn_after_its_own_column(lorenz):
    frame = pd.DataFrame(lorenz[:60], pd.date_range("2020", periods=60), list("xyz"))
    by_name, by_place, image = Figure().subplots(3)
    assert_allclose(ek.plot.forecast(frame[:50], frame[50:].iloc[:, ::-1], by_name).lines[1].get_ydata(), frame.x[50:])
    assert_allclose(ek.plot.forecast(lorenz[:50], frame[50:], by_place).lines[1].get_xdata(), range(50, 60))
    assert_allclose(ek.plot.space_time(frame.astype("Float64"), image).collections[0].get_array(), frame.T)


def test_directions_that_a_loop_erases_and_a_local_model(rng):
    exponents = diagnostics.lyapunov_spectrum(ek.Forecaster(ek.Delays(1)).fit(0.9 ** np.arange(50)), n_steps=200)
    assert_allclose(exponents, [np.log(0.9), -np.inf, -np.inf], rtol=1e-3)
    assert diagnostics.kaplan_yorke_dimension([0.5, -np.inf]) == 1
    local = ek.LocalForecaster(ek.Delays(1), halo=0, noise=0).fit(np.outer(0.9 ** np.arange(50), [1, 2, 3]))
    assert_allclose(diagnostics.lyapunov_spectrum(local, n_steps=200), np.log([0.9] * 3), rtol=1e-3)
