"""Forecasts with an imperfect model as the prior: `python -m benchmarks.prior [--cases PATTERN] [--seeds N]`.

Each seed has its own training series and noise. Forecasts start from 40 noisy histories that no fit saw, and are
scored against the clean truth. The prior alone is iterated from the last measured row of each history. The other
columns are `StateSpaceForecaster()`, `AutoForecaster()` and `AutoForecaster(prior=...)`.
"""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

import echokern as ek

from . import chaos
from .noise import STARTS, runge_kutta
from .timing import machine, seconds, table

TEST_ROWS = 10_000
TRANSIENT = 500  # rows


def stepper(field, dt, n_substeps=2):
    def step(rows, *inputs):
        for _ in range(n_substeps):
            rows = runge_kutta(lambda states: np.stack(field(*states.T, *inputs), axis=1), rows, dt / n_substeps)
        return rows

    return step


def lorenz(sigma=10.0, rho=28.0, damping=1.0):
    return stepper(lambda x, y, z: (sigma * (y - x), x * (rho - z) - damping * y, x * y - 8 / 3 * z), 0.02)


def van_der_pol(nonlinearity=1.0):
    return stepper(lambda x, v: (v, v - nonlinearity * x**2 * v - x), 0.1)


def pendulum(friction=0.3):
    return stepper(lambda angle, speed, torque: (speed, torque[:, 0] - np.sin(angle) - friction * speed), 0.2)


def henon(a=1.4):
    return lambda rows: np.column_stack([1 - a * rows[:, 0] ** 2 + rows[:, 1], 0.3 * rows[:, 0]])


class System(NamedTuple):
    step: Callable
    start: list[float]
    horizon: int
    is_driven: bool = False


SYSTEMS = {
    "lorenz": System(lorenz(), [1, 1, 20], 800),
    "clean lorenz": System(lorenz(), [1, 1, 20], 2400),
    "van der pol": System(van_der_pol(), [2, 0], 2000),
    "pendulum": System(pendulum(), [0, 0], 500, is_driven=True),
    "henon": System(henon(), [0.1, 0.1], 60),
}
CASES = {  # the system, its prior, the training rows, and the noise as a share of each column's standard deviation
    "Lorenz-63, rho 10% high": ("lorenz", lorenz(rho=30.8), 100, 0.05),
    "Lorenz-63, rho 10% low": ("lorenz", lorenz(rho=25.2), 100, 0.05),
    "Lorenz-63, sigma 30% low and a term missing": ("lorenz", lorenz(sigma=7, damping=0), 100, 0.05),
    "Lorenz-63, rho 10% high, few rows": ("lorenz", lorenz(rho=30.8), 40, 0.05),
    "Lorenz-63, rho 10% high, many rows": ("lorenz", lorenz(rho=30.8), 2000, 0.05),
    "Lorenz-63, rho 10% high, clean": ("clean lorenz", lorenz(rho=30.8), 100, 0.0),
    "Van der Pol without its nonlinear term": ("van der pol", van_der_pol(0), 100, 0.05),
    "Driven pendulum, a third of the friction": ("pendulum", pendulum(0.1), 100, 0.05),
    "Hénon map, a 10% low": ("henon", henon(1.26), 100, 0.02),
    "Lorenz-63, a useless prior": ("lorenz", lambda rows: rows[:, ::-1], 100, 0.05),
    "Lorenz-63, a useless prior, many rows": ("lorenz", lambda rows: rows[:, ::-1], 2000, 0.05),
}


@cache
def simulated(name, n_rows, seed):
    """Clean rows, and their known inputs: a torque that is held for 8 rows at a time, or no columns."""
    system = SYSTEMS[name]
    rng = np.random.default_rng(seed)
    total = TRANSIENT + n_rows
    inputs = rng.uniform(-0.6, 0.6, (total // 8 + 1, int(system.is_driven))).repeat(8, axis=0)[:total]
    start = system.start * rng.uniform(0.5, 1.5, (1, len(system.start)))
    return iterated(system.step, start, inputs[None])[0, TRANSIENT:], inputs[TRANSIENT:]


def iterated(step, rows, inputs):
    forecasts = []
    with np.errstate(all="ignore"):
        for known in inputs.swapaxes(0, 1):
            rows = step(rows, known) if known.size else step(rows)
            forecasts.append(rows)
    return np.stack(forecasts, axis=1)


def measured(name, prior, n_rows, level, seed):
    """The mean valid steps of the prior alone and of each model, and then the seconds of each fit."""
    horizon = SYSTEMS[name].horizon
    rng = np.random.default_rng(seed)
    test, test_inputs = simulated(name, TEST_ROWS, 1000)
    clean, inputs = simulated(name, n_rows, seed)
    std = test.std(axis=0)
    train = clean + level * std * rng.standard_normal(clean.shape)
    histories, truth = chaos.windows(test + level * std * rng.standard_normal(test.shape), test, horizon, STARTS)
    past, future = chaos.windows(test_inputs, test_inputs, horizon, STARTS)
    forecasts = [iterated(prior, histories[:, -1], future)]
    if not SYSTEMS[name].is_driven:
        inputs = past = future = None
    durations = []
    for model in (ek.StateSpaceForecaster(), *(ek.AutoForecaster(prior=each, verbose=False) for each in (None, prior))):
        start = time.perf_counter()
        model.fit(train, inputs)
        durations.append(time.perf_counter() - start)
        forecasts.append(model.forecast(horizon, future, history=histories, history_X=past))
    steps = [ek.metrics.valid_prediction_time(truth / std, each / std).mean() for each in forecasts]
    return *steps, *durations


def case_row(title, n_seeds):
    name, prior, n_rows, level = CASES[title]
    results = np.array([measured(name, prior, n_rows, level, seed) for seed in range(n_seeds)])
    *means, _, plain_took, took = results.mean(axis=0)
    steps = [f"{each:.1f}" for each in (*means, results[:, 3].min())]
    return [title, f"{n_rows:,}", f"{level:.0%}", *steps, f"{seconds(took)}; {seconds(plain_took)}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="", help="a pattern that the cases' titles must hold")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(No model beat|Chose |blew up|The learned dynamics|knows nothing|Overflow)")
    print(machine())
    measured(*CASES["Lorenz-63, rho 10% high"], seed=0)  # compiles
    header = ["Valid steps", "Rows", "Noise", "The prior alone", "State space, no prior", "No prior", "With the prior"]
    print(table([*header, "Its worst seed", "Fit; with no prior"], []))
    for title in CASES:
        if re.search(options.cases, title):
            print(table(case_row(title, options.seeds), []).splitlines()[0], flush=True)


if __name__ == "__main__":
    main()
