"""The paper's Kuramoto-Sivashinsky data, models and error measure."""

from functools import cache

import numpy as np

import echokern as ek

WIDTH, HISTORY, WASHOUT = 100, 100, 49
LYAPUNOV_PER_STEP = 0.25 * ek.datasets.LYAPUNOV_EXPONENTS["kuramoto_sivashinsky"]
SCALES = {"spectral_radius": 0.9, "input_scale": 0.4, "bias_scale": 0.4}
KERNEL_READOUT = {"alpha": 3e-3, "input_weight": 1.1**0.5}
TIME_LABEL = "time (Lyapunov times)"


@cache
def series(n_rows, seed=0):
    return ek.datasets.kuramoto_sivashinsky(n_rows, random_state=seed) / WIDTH**0.5


def windows(count, horizon):
    """Histories and the rows after them, from a trajectory that no model is trained on."""
    cut = series(count * (HISTORY + horizon), seed=1).reshape(count, -1, WIDTH)
    return cut[:, :HISTORY], cut[:, HISTORY:]


def forecaster(model, n_units, draw, device, **others):
    """The paper's settings for "dense", "hadamard" or "kernel"."""
    if model == "kernel":
        features, readout = ek.RecurrentKernel(**SCALES), KERNEL_READOUT
    else:
        features = ek.Reservoir(n_units, weights=model, random_state=draw, **SCALES)
        readout = {"alpha": 1e-2, "input_weight": 1.1 * (WIDTH / n_units) ** 0.5}
    return ek.Forecaster(features, washout=WASHOUT, standardize=False, device=device, **readout | others)


def scores(truth, forecasts):
    """The MSE at each step over that between independent trajectories, and the mean valid time."""
    independent = ((truth - np.roll(truth, 1, axis=0)) ** 2).mean()
    return {
        "mse": ek.metrics.rmse(truth, forecasts, by_horizon=True) ** 2 / independent,
        "valid_time": ek.metrics.valid_prediction_time(truth, forecasts).mean() * LYAPUNOV_PER_STEP,
    }


def times(n_steps):
    return LYAPUNOV_PER_STEP * np.arange(1, n_steps + 1)


def thinned(rows):
    """A space-time picture small enough to keep: every fourth step and every second point."""
    return np.round(rows[3::4, ::2], 3)


def draw(ax, picture, title):
    picture = np.array(picture, float)
    ax.pcolormesh(
        times(4 * len(picture))[3::4],
        np.linspace(0, 22, 50, endpoint=False),
        picture.T,
        cmap="RdBu_r",
        vmin=-0.3,
        vmax=0.3,
    )
    ax.set(title=title, xlabel=TIME_LABEL, ylabel="position")
    ax.label_outer()
    return ax.collections[0]
