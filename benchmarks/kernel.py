"""Time the recurrent kernel beside the paper's Algorithm 1 in NumPy: `python -m benchmarks.kernel`."""

import time

import numpy as np

import echokern as ek

from .timing import alone, best_time, machine, peak_memory, seconds, table

ROWS, TAU = 10_000, 50
RADIUS, SCALE, BIAS = 0.9, 0.4, 0.4
SETTINGS = {"alpha": 3e-3, "washout": TAU - 1, "standardize": False, "input_weight": 1.1**0.5}  # the paper's


def kernel(**others):
    return ek.RecurrentKernel("erf", spectral_radius=RADIUS, input_scale=SCALE, bias_scale=BIAS, **others)


def plain_step(old, products, row_squares, column_squares):
    """The erf kernel's recursion, in place so that NumPy is at its best."""
    products *= SCALE**2
    old *= RADIUS**2
    products += old
    products += BIAS**2
    products *= (0.5 + row_squares) ** -0.5
    products *= (0.5 + column_squares) ** -0.5
    np.arcsin(products, out=products)
    products *= 2 / np.pi
    return products


def plain_squares(windows):
    """The squared norm of each window's pre-activation at each of its steps, (tau, n)."""
    own, squares = 0, []
    for rows in windows:
        squares.append(RADIUS**2 * own + SCALE**2 * (rows**2).sum(-1) + BIAS**2)
        own = 2 / np.pi * np.arcsin(squares[-1] / (0.5 + squares[-1]))
    return squares


def speed(data):
    n = ROWS - TAU + 1
    windows = [data[t : t + n] for t in range(TAU)]
    squares, results = plain_squares(windows), {}

    def algorithm_1():
        gram = np.zeros((n, n))
        for rows, square in zip(windows, squares, strict=True):
            gram = plain_step(gram, rows @ rows.T.copy(), square[:, None], square)
        results["gram"] = gram

    def window_step(recent=data[-TAU:], readout=np.ones((n, data.shape[1]))):  # noqa: B008
        row = np.zeros(n)
        for rows, square, u, own in zip(windows, squares, recent, plain_squares(recent), strict=True):
            row = plain_step(row, rows @ u, own, square)
        return row @ readout

    ours, product = best_time(lambda: kernel().gram(data)), best_time(lambda: data @ data.T)
    plain = best_time(algorithm_1, 1)
    np.testing.assert_allclose(kernel().gram(data)[TAU - 1 :, TAU - 1 :], results.pop("gram"), atol=1e-10)
    model = ek.Forecaster(kernel(), **SETTINGS).fit(data)
    step, window = best_time(lambda: model.forecast(1000)) / 1000, best_time(window_step)
    rows = [
        ["Gram matrix, beside Algorithm 1", ours, plain, f"{plain / ours:.0f} times faster", "100"],
        ["Gram matrix, beside `X @ X.T`", ours, product, f"{ours / product:.2f} of its time", "at most 2"],
        ["Closed-loop step, beside recomputing the window", step, window, f"{window / step:.0f} times faster", "30"],
    ]
    return [[title, seconds(a), seconds(b), *rest] for title, a, b, *rest in rows]


def long_series(data, stride):
    train, test = data[:70_000], data[70_000:].reshape(-1, 500, data.shape[1])
    start = time.perf_counter()
    model = ek.Forecaster(kernel(), stride=stride, **SETTINGS).fit(train)
    elapsed, forecasts = time.perf_counter() - start, model.forecast(400, history=test[:, :100])
    steps = ek.metrics.valid_prediction_time(test[:, 100:], forecasts).mean()
    valid = steps * 0.25 * ek.datasets.LYAPUNOV_EXPONENTS["kuramoto_sivashinsky"]
    return (f"{model.features_.n_landmarks_:,}", seconds(elapsed), f"{peak_memory() / 1e9:.1f} GB", f"{valid:.2f}")


def main():
    print(machine())
    data = ek.datasets.kuramoto_sivashinsky(90_000) / 10
    print("\n" + table(["Work", "echokern", "NumPy", "Ratio", "Target"], alone(speed, data[:ROWS])), flush=True)
    rows = [
        ["Every row, with landmarks", *alone(long_series, data, 1)],
        ["Every tenth row, as in the paper", *alone(long_series, data, 10)],
    ]
    print("\n" + table(["70,000 rows", "Landmarks", "Fit", "Peak memory", "Valid Lyapunov times"], rows))


if __name__ == "__main__":
    main()
