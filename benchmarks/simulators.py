"""Driven systems, changing parameters and long runs, beside SysIdentPy: `python -m benchmarks.simulators`.

echokern runs with default settings. docs/benchmarks.md lists the files that `--data DIR` must hold.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat

import echokern as ek

from .machines import MACHINES, rossler
from .timing import machine, seconds, table

ROWS = 4000
PEER_ROWS = 10_000


class Task(NamedTuple):
    u: np.ndarray
    y: np.ndarray
    tests: list  # pairs of inputs and true outputs
    n_first: int  # outputs that a test starts from
    unit: float  # what errors are multiplied by
    noise: float = 0.0  # on those first outputs


def measured_tasks(folder):
    silverbox = loadmat(folder / "SNLS80mV.mat")
    u, y = silverbox["V1"].ravel(), silverbox["V2"].ravel()
    tests = [(u[begin:end], y[begin:end]) for begin, end in ((105712, 127400), (100, 40575), (100, 32100))]
    yield "Silverbox, mV", Task(u[40650:105712], y[40650:105712], tests, 50, 1e3)
    records = [loadmat(folder / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat")]
    train, test = [(record["vir"].ravel(), record["qm"].ravel()) for record in records]
    yield "EMPS, mm", Task(*train, [test], 20, 1e3)
    tanks = pd.read_csv(folder / "dataBenchmark.csv")[["uEst", "yEst", "uVal", "yVal"]].to_numpy().T
    yield "Cascaded tanks, V", Task(tanks[0], tanks[1], [tanks[2:]], 5, 1)


def simulated_tasks(folder):
    for name, (simulate, noise) in MACHINES.items():
        rng = np.random.default_rng(2027)
        u, y = simulate(rng, ROWS)
        std = y.std(axis=0)
        noisy = y + noise * std * rng.normal(size=y.shape)
        yield name, Task(u, noisy, [simulate(rng, ROWS)], 50, 100 / std.mean(), noise * std)


def errors(task, predict):
    """The root mean square of each free run, after its first outputs."""
    rng = np.random.default_rng(0)
    results = []
    for u, y in task.tests:
        first = y[: task.n_first] + task.noise * rng.normal(size=y[: task.n_first].shape)
        results.append(task.unit * np.sqrt(np.mean((predict(u, first) - y)[task.n_first :] ** 2)))
    return np.array(results)


def narx(u, y, most_lags):
    """SysIdentPy's polynomial NARX for each output: the best free run of the last fifth, fitted again on all rows."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def columns(rows):
        return rows.reshape(len(rows), -1)

    def a_row_early(rows):
        """Its lags start at 1, and an input may act on the output of its own row."""
        return columns(np.concatenate([rows[1:], rows[-1:]]))

    def fitted(inputs, output, lags, degree):
        xlag = lags if inputs.shape[1] == 1 else [list(range(1, lags + 1))] * inputs.shape[1]
        model = FROLS(ylag=lags, xlag=xlag, estimator=LeastSquares(), basis_function=Polynomial(degree), n_terms=None)
        model.n_info_values = min(20, 2 * lags * degree)
        return model.fit(X=inputs, y=output)

    def run(model, inputs, first):
        skipped = len(first) - model.max_lag
        return np.vstack([first[:skipped], model.predict(X=inputs[skipped:], y=first[skipped:])])

    def best(inputs, output):
        split = len(output) * 4 // 5

        def error(form):
            model = fitted(inputs[:split], output[:split], *form)
            run_on = run(model, inputs[split:], output[split : split + form[0]])
            return np.nan_to_num(np.mean((run_on - output[split:]) ** 2), nan=np.inf)

        forms = [form for form in product((2, 5, 10), (1, 2, 3)) if form[0] <= most_lags and form != (10, 3)]
        return fitted(inputs, output, *min(forms, key=error))

    inputs, outputs = a_row_early(u)[-PEER_ROWS:], columns(y)[-PEER_ROWS:]
    models = [best(inputs, output[:, None]) for output in outputs.T]

    def predict(new, first):
        runs = [
            run(model, a_row_early(new), each[:, None]) for model, each in zip(models, columns(first).T, strict=True)
        ]
        return np.hstack(runs).reshape(len(new), *y.shape[1:])

    return predict


def identification(tasks, seeds):
    def figures(values):
        return " / ".join(f"{value:.3g}" for value in values)

    rows = []
    for name, task in tasks:
        start = time.perf_counter()
        models = [ek.Regressor(random_state=seed).fit(task.u, task.y) for seed in range(seeds)]
        our_time = (time.perf_counter() - start) / seeds
        ours = np.array(
            [errors(task, lambda u, first, model=model: model.predict(u, y_start=first)) for model in models]
        )
        start = time.perf_counter()
        peer = narx(task.u, task.y, task.n_first)
        peer_time = time.perf_counter() - start
        cells = [figures(ours.mean(axis=0)), figures(ours.max(axis=0)), figures(errors(task, peer))]
        rows.append([name, *cells, seconds(our_time), seconds(peer_time)])
    return table(["Free-run RMSE", "echokern", "Its worst seed", "SysIdentPy", "Our fit", "Its fit"], rows)


def chua(folder, seeds):
    volts = np.loadtxt(folder / "chua_circuit.dat")
    train = volts[100:6100]
    cuts = range(10200, 19900, 50)
    rows = []
    for objective in ("forecast", "simulation"):
        start = time.perf_counter()
        model = ek.AutoForecaster(objective=objective, verbose=False).fit(train)
        took = time.perf_counter() - start
        forecasts = model.forecast(40, history=[volts[cut - 100 : cut] for cut in cuts])[..., 0]
        pairs = zip(cuts, forecasts, strict=True)
        valid = np.mean([ek.metrics.valid_prediction_time(volts[c : c + 40], f, scale=train.std()) for c, f in pairs])
        run = model.forecast(20_000)
        distances = ek.diagnostics.compare_long_run(train, run).to_numpy()[0]
        exponent = ek.diagnostics.lyapunov_spectrum(model, n_exponents=1)[0]
        extent = f"{run.min():.2f} to {run.max():.2f}"
        rows.append(
            [objective, f"{valid:.1f}", extent, *(f"{each:.2f}" for each in (*distances, exponent)), seconds(took)]
        )
    distances = ek.diagnostics.compare_long_run(train, volts[6100:]).to_numpy()[0]
    extent = f"{train.min():.2f} to {train.max():.2f}"
    rows.append(["The circuit", "", extent, *(f"{each:.2f}" for each in distances), "", ""])
    return table(["Objective", "Valid steps", "Range, V", "Distribution", "Spectrum", "Exponent", "Fit"], rows)


def period(run):
    """Of the maxima of x: 1, 2, 4, 8 or 16, or infinite."""
    before, x, after = run[:-2, 0], run[1:-1, 0], run[2:, 0]
    peaks = (x - (after - before) ** 2 / (8 * (before - 2 * x + after)))[(x > before) & (x >= after)][-40:]
    return next((n for n in (1, 2, 4, 8, 16) if len(peaks) > n and abs(peaks[n:] - peaks[:-n]).max() < 0.02), np.inf)


def bifurcations(folder, seeds):
    values = np.arange(2.2, 4.8, 0.02)

    def onsets(runs):
        periods = np.array([period(run) for run in runs])
        return [f"{values[(periods >= least).argmax()]:.2f}" for least in (2, 4, np.inf)]

    rows = [["The equations", *onsets(rossler(values, 6000)), ""]]
    for seed, settings in enumerate(([2.3, 2.7, 3.1, 3.5], [2.5, 2.9, 3.3, 3.7], [2.2, 2.4, 2.6, 2.75])):
        clean = rossler(settings, 2000)
        noisy = clean + 0.01 * clean.std(axis=1, keepdims=True) * np.random.default_rng(seed).normal(size=clean.shape)
        start = time.perf_counter()
        model = ek.AutoForecaster(verbose=False).fit(list(noisy), [np.full(2000, c) for c in settings])
        took = time.perf_counter() - start
        rows.append([", ".join(map(str, settings)), *onsets(ek.diagnostics.sweep(model, values, 6000)), seconds(took)])
    return table(["Learned at c", "Period 2", "Period 4", "Chaos", "Fit"], rows)


def main():
    tasks = {
        "measured": lambda folder, seeds: identification(measured_tasks(folder), seeds),
        "simulated": lambda folder, seeds: identification(simulated_tasks(folder), seeds),
        "chua": chua,
        "rossler": bifurcations,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=tasks)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # about inputs beyond the learned range, and the peer's runs that overflow
    print(machine("sysidentpy"))
    ek.Regressor().fit(*MACHINES["Duffing, 20% noise"][0](np.random.default_rng(0), 500))  # to compile
    for name in options.tasks:
        print(tasks[name](options.data, options.seeds), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
