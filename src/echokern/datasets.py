"""Systems to forecast and identify. Each series starts on its attractor, at a point chosen by the seed.

A series holds at most 200 million values, and its integration takes at most 10 billion steps of one
variable, transient included. `mackey_glass` stops at 100 million steps and `kuramoto_sivashinsky` at
10 million. Each of those is minutes of work. A call that asks for more raises `ValueError` at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._devices import get_device
from ._devices.cpu.compiler import compiled
from ._maths import systems
from ._support import settings

__all__ = ["LYAPUNOV_EXPONENTS", "kuramoto_sivashinsky", "lorenz63", "lorenz96", "mackey_glass", "narma", "rossler"]

#: The largest Lyapunov exponent at each system's default parameters, per unit of time.
#: One Lyapunov time is `1 / (exponent * dt)` steps.
LYAPUNOV_EXPONENTS = {
    "lorenz63": 0.9056,
    "kuramoto_sivashinsky": 0.043,
    "rossler": 0.0714,
    "lorenz96": 1.68,
    "mackey_glass": 0.0053,
}

_MOST_VALUES = 200_000_000  # rows times columns
_MOST_VARIABLES = 10_000_000  # of Lorenz 96
_MOST_VARIABLE_STEPS = 10_000_000_000  # steps of integration times columns
_MOST_DELAYED_STEPS = 100_000_000  # all are kept, for the delay and the spline
_MOST_SPECTRAL_STEPS = 10_000_000  # each is several calls from Python
_SPECTRAL_STEP = 0.0625  # the longest step for Kuramoto-Sivashinsky, in units of time
_NARMA_TRANSIENT = 200  # steps


class _Flow(NamedTuple):
    """An ordinary differential equation that `systems.runge_kutta` integrates."""

    system: int
    longest_step: float
    forcing: float = 0.0


def _check_size(n_steps: int, width: int) -> None:
    if settings.whole("n_steps", n_steps) * width > _MOST_VALUES:
        raise ValueError(
            f"{n_steps:,} rows of {width:,} are more than the limit of {_MOST_VALUES:,} values. Ask for fewer."
        )


def _check_cost(steps: float, most_steps: int, n_bytes: float, causes: str = "dt, number of rows or transient") -> None:
    if steps > most_steps:
        raise ValueError(
            f"This series needs {steps:.3g} steps of integration, and the limit for this system is {most_steps:,}. "
            f"Use a smaller {causes}."
        )
    _require_memory(n_bytes)


def _require_memory(n_bytes: float) -> None:
    get_device("cpu").require(int(n_bytes), "This series", "Ask for a shorter or narrower one.")


def _count_steps(n_steps: int, dt: float, transient: float, longest_step: float) -> float:
    """The integrator's steps. A float, since it may be infinite."""
    return max(1, n_steps - 1) * float(np.ceil(dt / longest_step)) + transient / longest_step


def _checked_state(initial_state: ArrayLike, size: int, largest: float) -> NDArray[Any]:
    state = np.array(initial_state, float)
    if state.shape != (size,) or not abs(state).max() <= largest:
        raise ValueError(
            f"initial_state must be {size} numbers, each of size {largest:g} at most; its shape is {state.shape}."
        )
    return state


def _trajectory(
    flow: _Flow, n_steps: int, dt: float, random_start: NDArray[Any], transient: float, initial_state: ArrayLike | None
) -> NDArray[Any]:
    """From `initial_state`, or without one from where `random_start` has come to after the transient."""

    def integrate(first: NDArray[Any], n_rows: int, interval: float) -> NDArray[Any]:
        out = np.tile(first, (n_rows, 1))
        substeps = max(1, math.ceil(interval / flow.longest_step))
        compiled(systems.runge_kutta)(out, flow.system, flow.forcing, interval / substeps, substeps)
        if not np.isfinite(out[-1]).all():
            raise ValueError("The system runs off to infinity from this start.")
        return out

    width = len(random_start)
    n_steps = settings.whole("n_steps", n_steps)
    dt = settings.number("dt", dt, positive=True)
    transient = settings.number("transient", transient) if initial_state is None else 0.0
    _check_size(n_steps, width)
    steps = _count_steps(n_steps, dt, transient, flow.longest_step)
    _check_cost(steps, _MOST_VARIABLE_STEPS // width, 8 * (n_steps + 10) * width)
    if initial_state is None:
        initial_state = integrate(random_start, 2, transient)[1]
    return integrate(_checked_state(initial_state, width, largest=1000), n_steps, dt)


def lorenz63(
    n_steps: int,
    dt: float = 0.02,
    random_state: int | None = 0,
    *,
    transient: float = 50.0,
    initial_state: ArrayLike | None = None,
) -> NDArray[Any]:
    """Simulate the Lorenz system, with sigma 10, rho 28 and beta 8/3.

    It is integrated in steps of at most 0.0005, whatever `dt` is::

        x' = 10 (y - x)
        y' = x (28 - z) - y
        z' = x y - 8/3 z

    Parameters
    ----------
    n_steps : int
        The number of rows.
    dt : float, default=0.02
        The time between rows.
    random_state : int or None, default=0
        The seed of the starting point.
    transient : float, default=50.0
        The time that is dropped before the first row.
    initial_state : array-like of shape (3,), optional
        The first row. With it, nothing is dropped.

    Returns
    -------
    ndarray of shape (n_steps, 3)
        The columns are x, y and z.

    Examples
    --------
    >>> lorenz63(100).shape
    (100, 3)
    """
    start = np.random.default_rng(random_state).normal([0, 0, 25], 5)
    return _trajectory(_Flow(systems.LORENZ63, longest_step=5e-4), n_steps, dt, start, transient, initial_state)


def rossler(
    n_steps: int,
    dt: float = 0.1,
    random_state: int | None = 0,
    *,
    transient: float = 300.0,
    initial_state: ArrayLike | None = None,
) -> NDArray[Any]:
    """Simulate the Rossler system, with a and b 0.2, and c 5.7.

    It is integrated in steps of at most 0.002, whatever `dt` is::

        x' = -y - z
        y' = x + 0.2 y
        z' = 0.2 + z (x - 5.7)

    Parameters
    ----------
    n_steps : int
        The number of rows.
    dt : float, default=0.1
        The time between rows.
    random_state : int or None, default=0
        The seed of the starting point.
    transient : float, default=300.0
        The time that is dropped before the first row.
    initial_state : array-like of shape (3,), optional
        The first row. With it, nothing is dropped.

    Returns
    -------
    ndarray of shape (n_steps, 3)
        The columns are x, y and z.

    Examples
    --------
    >>> rossler(100).shape
    (100, 3)
    """
    start = np.random.default_rng(random_state).uniform([2, -1, 0], [8, 1, 0.1])
    return _trajectory(_Flow(systems.ROSSLER, longest_step=2e-3), n_steps, dt, start, transient, initial_state)


def lorenz96(
    n_steps: int,
    n_variables: int = 40,
    forcing: float = 8.0,
    dt: float = 0.05,
    random_state: int | None = 0,
    *,
    transient: float = 50.0,
    initial_state: ArrayLike | None = None,
) -> NDArray[Any]:
    """Simulate the Lorenz 96 system, whose variables lie on a ring.

    It is integrated in steps of at most 0.001, whatever `dt` is::

        x[i]' = (x[i + 1] - x[i - 2]) x[i - 1] - x[i] + forcing

    Parameters
    ----------
    n_steps : int
        The number of rows.
    n_variables : int, default=40
        The number of columns, from 4 to 10 million.
    forcing : float, default=8.0
        The constant term, from 0 to 100.
    dt : float, default=0.05
        The time between rows.
    random_state : int or None, default=0
        The seed of the starting point.
    transient : float, default=50.0
        The time that is dropped before the first row.
    initial_state : array-like of shape (n_variables,), optional
        The first row. With it, nothing is dropped.

    Returns
    -------
    ndarray of shape (n_steps, n_variables)
        The variables, in their order round the ring.

    Examples
    --------
    >>> lorenz96(100).shape
    (100, 40)
    """
    forcing = settings.number("forcing", forcing, most=100)
    size = settings.whole("n_variables", n_variables, 4)
    if size > _MOST_VARIABLES:
        raise ValueError(f"n_variables must be at most {_MOST_VARIABLES:,}, not {size:,}.")
    start = np.random.default_rng(random_state).normal(forcing / 4, 1, size)
    flow = _Flow(systems.LORENZ96, longest_step=1e-3, forcing=forcing)
    return _trajectory(flow, n_steps, dt, start, transient, initial_state)


def mackey_glass(
    n_steps: int,
    tau: float = 17.0,
    dt: float = 1.0,
    random_state: int | None = 0,
    *,
    transient: float = 1000.0,
    initial_state: float | None = None,
) -> NDArray[Any]:
    """Simulate the Mackey-Glass delay equation.

    It starts from a constant past, and is integrated in steps of at most 0.1::

        x'(t) = 0.2 x(t - tau) / (1 + x(t - tau)^10) - 0.1 x(t)

    Parameters
    ----------
    n_steps : int
        The number of rows.
    tau : float, default=17.0
        The delay, in units of time.
    dt : float, default=1.0
        The time between rows.
    random_state : int or None, default=0
        The seed of the past's value.
    transient : float, default=1000.0
        The time that is dropped before the first row.
    initial_state : float, optional
        The value of the past, and of the first row. With it, nothing is dropped.

    Returns
    -------
    ndarray of shape (n_steps,)
        The values of x.

    Examples
    --------
    >>> mackey_glass(100).shape
    (100,)
    """
    from scipy.interpolate import CubicHermiteSpline

    tau = settings.number("tau", tau, positive=True)
    dt = settings.number("dt", dt, positive=True)
    transient = settings.number("transient", transient) if initial_state is None else 0.0
    _check_size(n_steps, 1)
    steps = (tau + transient + dt * (int(n_steps) - 1)) * max(10, 2 / tau)
    causes = "dt, number of rows or transient, or a tau nearer to 17"
    _check_cost(steps, _MOST_DELAYED_STEPS, 100 * steps + 24 * int(n_steps), causes)
    times = dt * np.arange(n_steps) + transient
    if initial_state is None:
        initial_state = np.random.default_rng(random_state).uniform(0.5, 1.3)
    lag = max(2, math.ceil(tau / 0.1))
    x = np.full(lag + math.ceil(times[-1] * lag / tau) + 3, settings.number("initial_state", initial_state))
    rates = np.zeros(len(x))
    compiled(systems.mackey_glass_steps)(x, rates, lag, tau / lag)
    return CubicHermiteSpline(tau / lag * np.arange(len(x) - lag - 1), x[lag:-1], rates[lag:-1])(times)


def narma(n_steps: int, order: int = 10, random_state: int | None = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """Simulate Atiya and Parlos' test of system identification.

    With n the order, `y[t]` is the output that follows the input `u[t]`::

        y[t] = 0.3 y[t - 1] + 0.05 y[t - 1] (y[t - 1] + ... + y[t - n]) + 1.5 u[t - n + 1] u[t] + 0.1

    Parameters
    ----------
    n_steps : int
        The number of rows.
    order : int, default=10
        How many past steps the output depends on, from 1 to 10.
    random_state : int or None, default=0
        The seed of the inputs.

    Returns
    -------
    u : ndarray of shape (n_steps,)
        The inputs. They are uniform from 0 to 0.5, except that one is 0 on the rare steps where
        the recursion is about to run off to infinity.
    y : ndarray of shape (n_steps,)
        The outputs.

    Examples
    --------
    >>> u, y = narma(100)
    >>> y.shape
    (100,)
    """
    if settings.whole("order", order) > 10:
        raise ValueError(f"With these coefficients the order must be at most 10, not {order}.")
    _check_size(n_steps, 2)
    _require_memory(16 * int(n_steps))
    u = np.random.default_rng(random_state).uniform(0, 0.5, int(n_steps) + _NARMA_TRANSIENT)
    y = np.zeros(len(u))
    compiled(systems.narma_steps)(u, y, int(order))
    return u[_NARMA_TRANSIENT:], y[_NARMA_TRANSIENT:]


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
    """Simulate the Kuramoto-Sivashinsky equation on a ring.

    It grows from small noise of zero mean, by a spectral method in steps of at most 1/16::

        u_t = -u u_x - u_xx - u_xxxx

    Parameters
    ----------
    n_steps : int
        The number of rows.
    length : float, default=22
        The ring's circumference. A longer ring is more chaotic.
    n_points : int, default=100
        The number of evenly spaced points on the ring, which is at least `length`.
    dt : float, default=0.25
        The time between rows.
    random_state : int or None, default=0
        The seed of the noise.
    transient : float, default=250.0
        The time that is dropped before the first row.
    initial_state : array-like of shape (n_points,), optional
        The first row. With it, nothing is dropped.

    Returns
    -------
    ndarray of shape (n_steps, n_points)
        The field u at each time and point.

    Examples
    --------
    >>> kuramoto_sivashinsky(10, n_points=32).shape
    (10, 32)
    """
    n_steps = settings.whole("n_steps", n_steps)
    dt = settings.number("dt", dt, positive=True)
    length = settings.number("length", length, positive=True)
    n_points = settings.whole("n_points", n_points)
    if n_points < length:
        raise ValueError(
            f"{n_points} points cannot resolve a ring of length {length:g}; use at least {math.ceil(length)}."
        )

    transient = settings.number("transient", transient) if initial_state is None else 0.0
    _check_size(n_steps, n_points)
    steps = _count_steps(n_steps, dt, transient, _SPECTRAL_STEP)
    # The method's coefficients take as much memory as about 100 rows.
    _check_cost(steps, min(_MOST_SPECTRAL_STEPS, _MOST_VARIABLE_STEPS // n_points), 16 * (n_steps + 100) * n_points)

    def integrate(start: NDArray[Any], n_rows: int, interval: float) -> NDArray[Any]:
        substeps = max(1, math.ceil(interval / _SPECTRAL_STEP))
        advance = systems.etdrk4(length, n_points, interval / substeps)
        spectra = np.tile(np.fft.rfft(start), (n_rows, 1))
        for row in range(1, n_rows):
            spectrum = spectra[row - 1]
            for _ in range(substeps):
                spectrum = advance(spectrum)
            spectra[row] = spectrum
        return np.fft.irfft(spectra, n_points)

    if initial_state is None:
        noise = 0.01 * np.random.default_rng(random_state).standard_normal(n_points)
        initial_state = integrate(noise - noise.mean(), 2, transient)[1]
    return integrate(_checked_state(initial_state, n_points, largest=10), n_steps, dt)
