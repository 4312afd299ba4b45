"""Forecasts from noisy measurements: `python -m benchmarks.noise [lorenz ks flows kinds]`.

Noise is a share of each column's standard deviation. Forecasts start from noisy histories that no fit saw, and are
scored against the clean truth. "Regression" is `AutoForecaster` held to reservoirs and delay lines.
"""

import argparse
import time
import warnings

import numpy as np
from scipy import signal

import echokern as ek

from . import chaos
from .timing import machine, remembered, seconds, table

STARTS, ROWS, COVERAGE, INTERVAL_STEPS = 40, 2000, 0.9, 250
LORENZ_STEP = 0.02
KINDS = {  # of noise, each of standard deviation 1
    "Heavy-tailed": lambda rng, clean: rng.standard_t(3, clean.shape) / 3**0.5,
    "Correlated in time": lambda rng, clean: signal.lfilter([0.6], [1, -0.8], rng.standard_normal(clean.shape), axis=0),
    "Quantised": lambda rng, clean: (np.round(clean / (0.05 * 12**0.5)) * 0.05 * 12**0.5 - clean) / 0.05,
    "Different in each column": lambda rng, clean: rng.standard_normal(clean.shape) * [0.1, 0.5, 1.65],
}


def gaussian(rng, clean):
    return rng.standard_normal(clean.shape)


class Task:
    """Standardised rows: a noisy training series, and noisy histories with their futures."""

    def __init__(self, train, test, level, horizon, seed, noise=gaussian):
        rng = np.random.default_rng(seed)
        self.mean, self.std, self.level = test.mean(0), test.std(0), level
        self.clean, test = (train - self.mean) / self.std, (test - self.mean) / self.std
        self.train, measured = (rows + level * noise(rng, rows) for rows in (self.clean, test))
        self.histories, self.truth = chaos.windows(measured, test, horizon, STARTS)
        self.measured = chaos.windows(measured, measured, horizon, STARTS)[1]

    def valid_steps(self, forecasts):
        return ek.metrics.valid_prediction_time(self.truth, forecasts).mean()


def fitted(task, **settings):
    """The model, its mean valid steps, and the seconds that its fit took."""
    start = time.perf_counter()
    model = ek.AutoForecaster(verbose=False, **settings).fit(task.train)
    took = time.perf_counter() - start
    return model, task.valid_steps(model.forecast(task.truth.shape[1], history=task.histories)), took


def regression(task):
    return fitted(task, models=["reservoir", "delays"])


def intervals(model, task):
    """The share of the measurements that they cover, and their interval score."""
    lower, upper = model.forecast_interval(INTERVAL_STEPS, coverage=COVERAGE, history=task.histories)
    measured = task.measured[:, :INTERVAL_STEPS]
    misses = np.maximum(lower - measured, 0) + np.maximum(measured - upper, 0)
    return np.mean(misses == 0), np.mean(upper - lower + 2 / (1 - COVERAGE) * misses)


def lorenz_step(states):
    def field(states):
        x, y, z = np.moveaxis(states, -1, 0)
        return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=-1)

    for _ in range(2):
        states = runge_kutta(field, states, LORENZ_STEP / 2)
    return states


def runge_kutta(field, states, step):
    first = field(states)
    second = field(states + step / 2 * first)
    third = field(states + step / 2 * second)
    return states + step / 6 * (first + 2 * second + 2 * third + field(states + step * third))


def true_equations(task, test):
    """An extended Kalman filter with Lorenz's own equations, started near the true state, and then their free run."""
    n_starts, n_rows, width = task.histories.shape
    noise = np.diag((task.level * task.std) ** 2)
    states = chaos.windows(test, test, task.truth.shape[1], STARTS)[0][:, 0]
    states = states + np.random.default_rng(0).standard_normal(states.shape)
    covariances = np.tile(np.eye(3), (n_starts, 1, 1))
    forecasts = []
    for t in range(n_rows):
        gains = covariances[:, :, :width] @ np.linalg.inv(covariances[:, :width, :width] + noise)
        errors = task.histories[:, t] * task.std + task.mean - states[:, :width]
        states = states + (gains @ errors[:, :, None])[:, :, 0]
        jacobians = (lorenz_step(states[:, None] + 1e-6 * np.eye(3)) - lorenz_step(states)[:, None]).mT / 1e-6
        covariances = jacobians @ (covariances - gains @ covariances[:, :width]) @ jacobians.mT
        covariances += 1e-5 * noise[0, 0] * np.eye(3)
        states = lorenz_step(states)
    for _ in range(task.truth.shape[1]):
        forecasts.append((states[:, :width] - task.mean) / task.std)
        states = lorenz_step(states)
    return task.valid_steps(np.stack(forecasts, 1))


@remembered
def weak_sindy(train, histories, truth):
    """PySINDy's weak form, with the best degree, threshold and window on the last fifth, refitted on all rows.

    It has no filter, so a forecast starts from the end of a local polynomial, whose length is tuned too.
    """
    import pysindy

    def field_of(rows, degree, threshold, half_width):
        np.random.seed(0)  # noqa: NPY002  # PySINDy places its windows with NumPy's global generator
        times = np.arange(len(rows), dtype=float)
        terms = pysindy.PolynomialLibrary(degree).fit(rows)
        library = pysindy.WeakPDELibrary(pysindy.PolynomialLibrary(degree), 0, times, K=500, H_xt=half_width)
        model = pysindy.SINDy(pysindy.STLSQ(threshold, alpha=1e-6), library).fit(rows, t=times)
        return lambda states: np.prod(states[:, None] ** terms.powers_, axis=2) @ model.coefficients().T

    def valid_steps(field, window, histories, truth):
        states = signal.savgol_filter(histories, window, 3, axis=1)[:, -1] if window else histories[:, -1]
        forecasts = [states := runge_kutta(field, states, 1.0).clip(-50, 50) for _ in range(truth.shape[1])]
        return ek.metrics.valid_prediction_time(truth, np.stack(forecasts, 1)).mean()

    split = len(train) * 4 // 5
    cuts = np.linspace(split, len(train) - 250, 10).astype(int)[:, None]
    held_out = train[cuts + np.arange(-30, 0)], train[cuts + np.arange(250)]
    scores = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for settings in [(d, t, h) for d in (2, 3) for t in (1e-3, 1e-2) for h in (6, 15)]:
            field = field_of(train[:split], *settings)
            scores |= {(settings, window): valid_steps(field, window, *held_out) for window in (0, 7, 13)}
        settings, window = max(scores, key=scores.get)
        return valid_steps(field_of(train, *settings), window, histories, truth)


def tasks_of(name, n_rows, level, horizon, width=None, noise=gaussian):
    test = chaos.simulated(name, 20_000, 100)[:, :width]
    return [Task(chaos.simulated(name, n_rows, s)[:, :width], test, level, horizon, s, noise) for s in chaos.SEEDS]


def lyapunov_times(name, steps):
    generate, step, *_ = chaos.SYSTEMS[name]
    return f"{steps * step * ek.datasets.LYAPUNOV_EXPONENTS[generate.__name__]:.2f}"


def noise_left(task):
    return np.sqrt(np.mean((ek.denoise(task.train) - task.clean) ** 2)) / task.level


def lorenz_table():
    rows = []
    for width, level in [(3, 0.01), (3, 0.05), (3, 0.2), (1, 0.01), (1, 0.05)]:
        results = []
        for task in tasks_of("lorenz", ROWS, level, 800, width):
            (model, steps, took), (plain, plain_steps, plain_took) = fitted(task), regression(task)
            limit = true_equations(task, chaos.simulated("lorenz", 20_000, 100))
            peer = weak_sindy(task.train, task.histories, task.truth) if width == 3 else np.nan
            measures = [*intervals(model, task), intervals(plain, task)[1], took, plain_took, noise_left(task)]
            results.append([steps, limit, plain_steps, peer, *measures])
        *steps, covered, score, plain_score, took, plain_took, left = np.mean(results, axis=0)
        times = [lyapunov_times("lorenz", each).replace("nan", "") for each in steps]
        title = f"{'All columns' if width == 3 else 'x alone'}, {level:.0%}"
        costs = f"{seconds(took)}; {seconds(plain_took)}"
        rows.append([title, *times, f"{covered:.0%}", f"{score / plain_score:.2f}", costs, f"{left:.2f}"])
    header = ["Lorenz-63", "echokern", "True equations", "Regression", "Weak SINDy", "Covered"]
    return table([*header, "Interval score over regression's", "Fit; regression's", "Noise that denoise leaves"], rows)


def ks_table():
    tasks = tasks_of("ks", 10_000, 0.1, 800)
    steps, took, plain_steps, plain_took, left = np.mean(
        [[*fitted(task)[1:], *regression(task)[1:], noise_left(task)] for task in tasks], axis=0
    )
    times = [lyapunov_times("ks", each) for each in (steps, plain_steps)]
    header = ["Kuramoto-Sivashinsky", "echokern", "Regression", "Fit; regression's", "Noise that denoise leaves"]
    return table(header, [["10%", *times, f"{seconds(took)}; {seconds(plain_took)}", f"{left:.2f}"]])


def kinds_table():
    groups = {name: tasks_of("lorenz", ROWS, 0.05, 800, noise=noise) for name, noise in KINDS.items()}
    test = driven_lorenz(20_000, 100)
    groups["Process noise too"] = [Task(driven_lorenz(ROWS, seed), test, 0.05, 800, seed) for seed in chaos.SEEDS]
    rows = []
    for name, tasks in groups.items():
        results = []
        for task in tasks:
            model, steps, _ = fitted(task)
            results.append([steps, regression(task)[1], intervals(model, task)[0]])
        *steps, covered = np.mean(results, axis=0)
        rows.append([name, *(lyapunov_times("lorenz", each) for each in steps), f"{covered:.0%}"])
    return table(["Lorenz-63, 5% noise", "echokern", "Regression", "Covered"], rows)


def driven_lorenz(n_rows, seed):
    """Kicked at each step by about 1% of its standard deviation."""
    state = ek.datasets.lorenz63(1, random_state=seed)[0]
    kicks = np.random.default_rng(seed).normal(0, 0.08, (n_rows, 3))
    return np.array([state := lorenz_step(state) + kick for kick in kicks])


def flows_table(names):
    ratios = {}
    for name in names:
        rows = chaos.flow(name)
        test = rows[len(chaos.SEEDS) * ROWS :]
        whole, first = (
            [Task(rows[seed * ROWS :][:ROWS, :width], test[:, :width], 0.01, 1000, seed) for seed in chaos.SEEDS]
            for width in (None, 1)
        )
        arrays = [(task.train, task.histories, task.truth) for task in whole]
        ours, ours_first = (np.mean([fitted(task)[1] for task in tasks]) for tasks in (whole, first))
        reservoirpy = np.mean([chaos.reservoirpy(*each, seed) for seed, each in enumerate(arrays)])
        comparisons = {
            "All columns, over reservoirpy": (ours, reservoirpy),
            "All columns, over weak SINDy": (ours, np.mean([weak_sindy(*each) for each in arrays])),
            "The first column, over regression": (ours_first, np.mean([regression(task)[1] for task in first])),
        }
        print(name, "; ".join(f"{steps:.0f} against {other:.0f}" for steps, other in comparisons.values()), flush=True)
        for title, (steps, other) in comparisons.items():
            ratios.setdefault(title, []).append(max(steps, 1) / max(other, 1))
    rows = [
        [title, f"{np.exp(np.log(each).mean()):.2f}", f"{min(each):.2f}", f"{sum(np.greater(each, 1))} of {len(each)}"]
        for title, each in ratios.items()
    ]
    return table(["Flows, 1% noise", "Times the valid time", "The least", "Flows won"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["lorenz", "ks", "kinds", "flows"])
    parser.add_argument("--flows", default="[A-K]", help="a pattern for the start of the flows' names")
    parser.add_argument("--every", type=int, default=3, help="take one matching flow in this many")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "No model beat|Chose |.*blew up|The learned dynamics")
    print(machine())
    fitted(tasks_of("lorenz", 300, 0.05, 10)[0])  # compiles
    tables = {"lorenz": lorenz_table, "ks": ks_table, "kinds": kinds_table}
    tables["flows"] = lambda: flows_table(chaos.flow_names(options.flows, options.every))
    for name in options.tasks:
        print(tables[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
