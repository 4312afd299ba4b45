"""Chaotic systems to forecast. Each series starts on its attractor, at a point chosen by the seed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _settings as settings
from ._devices.cpu.compiler import compiled

__all__ = ["LYAPUNOV_EXPONENTS", "kuramoto_sivashinsky", "lorenz63"]

#: The largest Lyapunov exponent at each system's default parameters, per unit of time.
#: One Lyapunov time is `1 / (exponent * dt)` steps.
LYAPUNOV_EXPONENTS = {"lorenz63": 0.9056, "kuramoto_sivashinsky": 0.043}


def _start(initial_state: ArrayLike, size: int, largest: float) -> NDArray[Any]:
    state = np.array(initial_state, float)
    if state.shape != (size,) or not abs(state).max() <= largest:
        raise ValueError(
            f"initial_state must be {size} numbers, each of size {largest:g} at most; its shape is {state.shape}."
        )
    return state


def _lorenz_rows(out: NDArray[Any], step: float, substeps: int) -> None:
    """Fill the rows after the first, by the classical Runge-Kutta method."""

    def slope(x: float, y: float, z: float) -> tuple[float, float, float]:
        return 10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z

    x, y, z = out[0, 0], out[0, 1], out[0, 2]
    for row in range(1, len(out)):
        for _ in range(substeps):
            a = slope(x, y, z)
            b = slope(x + step / 2 * a[0], y + step / 2 * a[1], z + step / 2 * a[2])
            c = slope(x + step / 2 * b[0], y + step / 2 * b[1], z + step / 2 * b[2])
            d = slope(x + step * c[0], y + step * c[1], z + step * c[2])
            x += step / 6 * (a[0] + 2 * (b[0] + c[0]) + d[0])
            y += step / 6 * (a[1] + 2 * (b[1] + c[1]) + d[1])
            z += step / 6 * (a[2] + 2 * (b[2] + c[2]) + d[2])
        out[row, 0], out[row, 1], out[row, 2] = x, y, z


def lorenz63(
    n_steps: int,
    dt: float = 0.02,
    random_state: int | None = 0,
    *,
    transient: float = 50.0,
    initial_state: ArrayLike | None = None,
) -> NDArray[Any]:
    """The Lorenz system with sigma 10, rho 28 and beta 8/3: (n_steps, 3), sampled every `dt`.

    It is integrated in steps of at most 0.0005, whatever `dt` is. The first `transient` units of
    time are dropped. With an `initial_state`, nothing is dropped and that is the first row.

    >>> lorenz63(100).shape
    (100, 3)
    """

    def integrate(start: NDArray[Any], n_rows: int, interval: float) -> NDArray[Any]:
        out, substeps = np.tile(start, (n_rows, 1)), max(1, math.ceil(interval / 5e-4))
        compiled(_lorenz_rows)(out, interval / substeps, substeps)
        return out

    n_steps, dt = settings.whole("n_steps", n_steps), settings.number("dt", dt, positive=True)
    if initial_state is None:
        start = np.random.default_rng(random_state).normal([0, 0, 25], 5)
        initial_state = integrate(start, 2, settings.number("transient", transient))[1]
    return integrate(_start(initial_state, 3, 1000), n_steps, dt)


def _etdrk4(length: float, n_points: int, step: float) -> Callable[[NDArray[Any]], NDArray[Any]]:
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
    half, whole = np.exp(linear / 2), np.exp(linear)

    def square(v: NDArray[Any]) -> NDArray[Any]:
        return np.fft.rfft(np.fft.irfft(v, n_points) ** 2)

    def advance(v: NDArray[Any]) -> NDArray[Any]:
        decayed, at_start = half * v, square(v)
        a = decayed + to_half * at_start
        at_a = square(a)
        at_b = square(decayed + to_half * at_a)
        at_end = square(half * a + to_half * (2 * at_b - at_start))
        return whole * v + first * at_start + middle * (at_a + at_b) + last * at_end

    return advance


def kuramoto_sivashinsky(
    n_steps: int,
    length: float = 22,
    n_points: int = 100,
    dt: float = 0.25,
    random_state: int | None = 0,
    *,
    transient: float = 250.0,
    initial_state: ArrayLike | None = None,
) -> NDArray[Any]:
    """`u_t = -u u_x - u_xx - u_xxxx` on a ring: (n_steps, n_points), sampled every `dt`.

    It grows from small noise of zero mean, by a spectral method in steps of at most 1/16. The
    first `transient` units of time are dropped. With an `initial_state`, nothing is dropped and
    that is the first row.

    >>> kuramoto_sivashinsky(10, n_points=32).shape
    (10, 32)
    """
    n_steps, dt = settings.whole("n_steps", n_steps), settings.number("dt", dt, positive=True)
    length, n_points = settings.number("length", length, positive=True), settings.whole("n_points", n_points)
    if n_points < length:
        raise ValueError(
            f"{n_points} points cannot resolve a ring of length {length:g}; use at least {math.ceil(length)}."
        )

    def integrate(start: NDArray[Any], n_rows: int, interval: float) -> NDArray[Any]:
        substeps = max(1, math.ceil(interval / 0.0625))
        advance = _etdrk4(length, n_points, interval / substeps)
        spectra = np.tile(np.fft.rfft(start), (n_rows, 1))
        for row in range(1, n_rows):
            v = spectra[row - 1]
            for _ in range(substeps):
                v = advance(v)
            spectra[row] = v
        return np.fft.irfft(spectra, n_points)

    if initial_state is None:
        noise = 0.01 * np.random.default_rng(random_state).standard_normal(n_points)
        initial_state = integrate(noise - noise.mean(), 2, settings.number("transient", transient))[1]
    return integrate(_start(initial_state, n_points, 10), n_steps, dt)
