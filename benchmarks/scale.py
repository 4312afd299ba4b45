"""Huge reservoirs and wide fields: `python -m benchmarks.scale [states dual iterative fields growth]`."""

import argparse
import time
import warnings

import numpy as np

import echokern as ek

from .timing import alone, best_time, machine, peak_memory, remembered, seconds, table

STARTS, HISTORY = 10, 30
FIELDS = {  # the rows to learn from, Lyapunov times per step, the horizon and the target
    "Kuramoto-Sivashinsky, L = 200, 512 points": (4000, 0.25 * 0.09, 600, 4),
    "Lorenz-96, 40 variables": (4000, 0.05 * ek.datasets.LYAPUNOV_EXPONENTS["lorenz96"], 200, 3),
}
CUBIC = ek.Delays(2, degree=3, mix_lags=False)


@remembered
def field(name, n_rows, seed):
    if name.startswith("Lorenz"):
        return ek.datasets.lorenz96(n_rows, random_state=seed)
    return ek.datasets.kuramoto_sivashinsky(n_rows, 200, 512, random_state=seed)


def _states():
    rows = ek.datasets.lorenz63(1000).astype(np.float32) / 20
    reservoir = ek.Reservoir(1_000_000).fit(rows)
    reservoir.transform(rows[:2])
    start = time.perf_counter()
    count = sum(len(block) for block in reservoir.stream(rows))
    return f"{count:,} states of 1,000,000 units, float32", time.perf_counter() - start, peak_memory(), ""


def _fit(n_rows, n_units, alpha):
    y = ek.datasets.lorenz63(n_rows + 1000)
    start = time.perf_counter()
    model = ek.Forecaster(ek.Reservoir(n_units), alpha=alpha).fit(y[:n_rows])
    took, steps = time.perf_counter() - start, ek.metrics.valid_prediction_time(y[n_rows:], model.forecast(1000))
    residual = f", residual {model.residual_:.0e}" if model.residual_ else ""
    outcome = f"{model.solver_}{residual}; valid for {steps} steps"
    return f"A fit of {n_units:,} units to {n_rows:,} Lorenz rows", took, peak_memory(), outcome


def huge_row(function, *arguments):
    title, took, peak, outcome = alone(function, *arguments)
    return [title, seconds(took), f"{peak / 1e9:.2f} GB", outcome]


def field_rows():
    for name, (n_rows, per_step, horizon, target) in FIELDS.items():
        test = field(name, STARTS * (HISTORY + horizon), 1).reshape(STARTS, HISTORY + horizon, -1)
        for title, model in {
            "Defaults": ek.LocalForecaster(periodic=True),
            "`shared=True`": ek.LocalForecaster(periodic=True, shared=True),
            **(
                {"That, with cubic `Delays`": ek.LocalForecaster(CUBIC, halo=5, periodic=True, shared=True)}
                if name.startswith("Lorenz")
                else {}
            ),
        }.items():
            y, start = field(name, n_rows, 0), time.perf_counter()
            took = model.fit(y) and time.perf_counter() - start
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*blew up")
                forecasts = model.forecast(horizon, history=test[:, :HISTORY])
            valid = ek.metrics.valid_prediction_time(test[:, HISTORY:], forecasts).mean() * per_step
            yield [name, title, f"{valid:.1f}", target, seconds(took)]


def growth_rows():
    for width in (40, 400, 4000):
        y, model = ek.datasets.lorenz96(100, width), ek.LocalForecaster(periodic=True, shared=True)
        fit = best_time(lambda: model.fit(y), 1, 1)  # noqa: B023
        yield [f"{width:,}", seconds(fit / width), seconds(best_time(lambda: model.forecast(20), 2, 1) / 20 / width)]  # noqa: B023


def main():
    huge = {"states": (_states,), "dual": (_fit, 10_000, 131_072, 1e-4), "iterative": (_fit, 100_000, 65_536, 1e-2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*huge, "fields", "growth"])
    tasks = parser.parse_args().tasks
    print(machine())
    if rows := [huge_row(*huge[name]) for name in huge if name in tasks]:
        print(table(["Work", "Time", "Peak memory", "Outcome"], rows), end="\n\n")
    if "fields" in tasks:
        print(table(["Field", "Model", "Lyapunov times", "Target", "Fit"], list(field_rows())), end="\n\n")
    if "growth" in tasks:
        print(table(["Points", "Fit on 100 rows, per point", "Forecast step, per point"], list(growth_rows())))


if __name__ == "__main__":
    main()
