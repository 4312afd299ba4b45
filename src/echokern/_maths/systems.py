"""Integrators for the data sets. Those that return nothing are compiled, and fill their arrays in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

LORENZ63, ROSSLER, LORENZ96 = range(3)


def runge_kutta(out: NDArray[Any], system: int, forcing: float, step: float, substeps: int) -> None:
    """The classical fourth-order method."""
    size = out.shape[1]
    state = out[0].copy()
    point = np.empty(size)
    slopes = np.zeros((5, size))  # a row for each stage, after a row of zeros
    offsets = (0.0, step / 2, step / 2, step)  # how far each stage goes along the slope of the one before
    for row in range(1, len(out)):
        for _ in range(substeps):
            for stage in range(1, 5):
                offset = offsets[stage - 1]
                for i in range(size):
                    point[i] = state[i] + offset * slopes[stage - 1, i]
                x, y, z = point[0], point[1], point[2]
                if system == LORENZ63:
                    slopes[stage, 0] = 10.0 * (y - x)
                    slopes[stage, 1] = x * (28.0 - z) - y
                    slopes[stage, 2] = x * y - 8.0 / 3.0 * z
                elif system == ROSSLER:
                    slopes[stage, 0] = -y - z
                    slopes[stage, 1] = x + 0.2 * y
                    slopes[stage, 2] = 0.2 + z * (x - 5.7)
                else:
                    for i in range(size):
                        slopes[stage, i] = (point[i + 1 - size] - point[i - 2]) * point[i - 1] - point[i] + forcing
            for i in range(size):
                state[i] += step / 6 * (slopes[1, i] + 2 * (slopes[2, i] + slopes[3, i]) + slopes[4, i])
        for i in range(size):  # Numba takes seconds to compile an assignment to a slice
            out[row, i] = state[i]


def mackey_glass_steps(x: NDArray[Any], rates: NDArray[Any], lag: int, step: float) -> None:
    """Fill `x` and its rates of change after a level past of `lag` steps, by the same method.

    The delayed value at half a step is from the cubic through its neighbours' values and rates.
    """

    def production(delayed: float) -> float:
        return 0.2 * delayed / (1 + delayed**10)

    for t in range(lag, len(x) - 1):
        old = t - lag
        middle = (x[old] + x[old + 1]) / 2
        if old >= lag:
            middle += step / 8 * (rates[old] - rates[old + 1])
        a = rates[t] = production(x[old]) - 0.1 * x[t]
        b = production(middle) - 0.1 * (x[t] + step / 2 * a)
        c = production(middle) - 0.1 * (x[t] + step / 2 * b)
        d = production(x[old + 1]) - 0.1 * (x[t] + step * c)
        x[t + 1] = x[t] + step / 6 * (a + 2 * (b + c) + d)


def narma_steps(u: NDArray[Any], y: NDArray[Any], order: int) -> None:
    for t in range(order, len(y)):
        recent = y[t - order : t].sum()
        if recent > 7.5:  # a few more large inputs would send it to infinity
            u[t] = 0.0
        y[t] = 0.3 * y[t - 1] + 0.05 * y[t - 1] * recent + 1.5 * u[t - order + 1] * u[t] + 0.1


def etdrk4(length: float, n_points: int, step: float) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """One step of Cox and Matthews' exponential Runge-Kutta method, on Fourier coefficients."""
    k = 2 * np.pi / length * np.arange(n_points // 2 + 1)
    linear = step * (k**2 - k**4)
    derivative = -0.5j * np.where(2 * np.arange(len(k)) == n_points, 0, k)
    # These quotients cancel badly near z = 0; their means on a circle around z do not.
    z = linear[:, None] + np.exp(1j * np.pi * (np.arange(32) + 0.5) / 32)
    to_half, first, middle, last = (
        step * derivative * quotient.mean(1).real
        for quotient in (
            (np.exp(z / 2) - 1) / z,
            (np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3,
            2 * (np.exp(z) * (z - 2) + 2 + z) / z**3,
            (np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3,
        )
    )
    half_decay = np.exp(linear / 2)
    full_decay = np.exp(linear)

    def square(v: NDArray[Any]) -> NDArray[Any]:
        return np.fft.rfft(np.fft.irfft(v, n_points) ** 2)

    def advance(v: NDArray[Any]) -> NDArray[Any]:
        decayed = half_decay * v
        at_start = square(v)
        a = decayed + to_half * at_start
        at_a = square(a)
        at_b = square(decayed + to_half * at_a)
        at_end = square(half_decay * a + to_half * (2 * at_b - at_start))
        return full_decay * v + first * at_start + middle * (at_a + at_b) + last * at_end

    return advance
