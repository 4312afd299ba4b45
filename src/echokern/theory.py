"""The paper's theory as tools: how close a reservoir is to its kernel, and whether either forgets."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from ._data.series import read_series
from ._devices.activations import ACTIVATIONS
from ._devices.base import to_host
from ._features.dynamics import read_dynamics
from ._features.recurrent import RecurrentKernel, Reservoir
from ._support import settings

__all__ = ["error_bound", "stability", "units_needed"]


def _bound_terms(model: Reservoir | RecurrentKernel, n_steps: int, failure: float) -> tuple[float, float, int]:
    """The bound is `a / M + b / sqrt(M)` for M independent sums. Return a, b and the units per sum."""
    dynamics = read_dynamics(model, 1, "cpu")
    n_steps = settings.whole("n_steps", n_steps)
    covered = {name: entry for name, entry in ACTIVATIONS.items() if entry.bounded and entry.lipschitz}
    if not isinstance(dynamics.activation, str) or dynamics.activation not in covered:
        raise ValueError(
            "The theorems assume a bounded activation whose kernel has a finite slope: "
            f"{', '.join(map(repr, covered))}, not {dynamics.activation!r}."
        )
    if dynamics.leak != 1:
        raise ValueError(f"The theorems assume no leak, but leak_rate is {dynamics.leak}.")
    activation = covered[dynamics.activation]
    # For "fourier" this is Theorem 2's 2 sigma_r^2 L, with L = 1/2 the slope in the squared distance.
    growth = dynamics.radius**2 * (activation.lipschitz or 0.0)
    with np.errstate(over="ignore"):
        geometric_sum = n_steps if growth == 1 else float((np.float64(growth) ** n_steps - 1) / (growth - 1))
    logarithm = math.log(2 * n_steps / settings.number("failure", failure, positive=True, most=1))
    return geometric_sum * 4 / 3 * logarithm, geometric_sum * 2 * math.sqrt(2 * logarithm), len(activation.parts)


def error_bound(
    model: Reservoir | RecurrentKernel, n_steps: int, n_units: int | None = None, failure: float = 0.05
) -> float:
    """Bound how far the product of two reservoir states can be from the kernel's: Theorems 1 and 2.

    The bound holds with probability `1 - failure`, for dense weights that are redrawn at each step::

        (1 + g + ... + g^(n_steps - 1)) (4 log(1/d) / 3N + 2 sqrt(2 log(1/d) / N))

    Here `d = failure / (2 n_steps)`, and g is `spectral_radius^2` times the kernel's greatest slope.
    N is the number of units, or for "fourier" of frequencies.

    Parameters
    ----------
    model : Reservoir or RecurrentKernel
        It must have no leak, and the activation "erf", "tanh" or "fourier". It need not be fitted.
    n_steps : int
        The number of rows that each state has read.
    n_units : int, optional
        The reservoir's size. By default it is the model's own, which a kernel does not have.
    failure : float, default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    float
        The bound on the absolute difference.

    Examples
    --------
    >>> round(error_bound(Reservoir(10_000, spectral_radius=0.5), n_steps=10), 3)
    0.103
    """
    a, b, units_per_sum = _bound_terms(model, n_steps, failure)
    if n_units is None:
        n_units = getattr(model, "n_units", None)
    n_sums = settings.whole("n_units", n_units) / units_per_sum
    return a / n_sums + b / math.sqrt(n_sums)


def units_needed(model: Reservoir | RecurrentKernel, error: float, n_steps: int, failure: float = 0.05) -> int:
    """Find the fewest units for which `error_bound` is at most `error`.

    Parameters
    ----------
    model : Reservoir or RecurrentKernel
        It must have no leak, and the activation "erf", "tanh" or "fourier". Its own size is ignored.
    error : float
        The greatest difference allowed between the product of two states and the kernel's.
    n_steps : int
        The number of rows that each state has read.
    failure : float, default=0.05
        The probability with which the bound may fail.

    Returns
    -------
    int
        The number of units.

    Examples
    --------
    >>> kernel = RecurrentKernel(spectral_radius=0.5)
    >>> n_units = units_needed(kernel, error=0.1, n_steps=10)
    >>> error_bound(kernel, 10, n_units) <= 0.1 < error_bound(kernel, 10, n_units - 1)
    True
    """
    a, b, units_per_sum = _bound_terms(model, n_steps, failure)
    error = settings.number("error", error, positive=True)
    root = (b + math.sqrt(b * b + 4 * a * error)) / (2 * error)
    if not math.isfinite(root * root):
        raise ValueError(f"The bound grows too fast over {n_steps} steps to give a size. Lower spectral_radius.")
    return units_per_sum * math.ceil(root * root)


def stability(model: Reservoir | RecurrentKernel, X: ArrayLike, random_state: int | None = 0) -> NDArray[Any]:
    """Measure the squared distance between two runs on the same inputs: Appendix D's test.

    A reservoir starts from two random states of norm about 1. A kernel's matrix between the series
    starts from all zeros and from all ones.

    Parameters
    ----------
    model : Reservoir or RecurrentKernel
        The feature map to test. It need not be fitted, and is not changed.
    X : array-like of shape (T,), (T, d) or (n, T, d)
        The inputs: one series, or several of equal length.
    random_state : int or None, default=0
        The seed of a reservoir's two starting states.

    Returns
    -------
    ndarray of shape (T + 1,)
        The squared distance at steps 0 to T. It starts at 1, and falls to 0 if the model forgets
        where it started.

    Examples
    --------
    >>> bool(stability(Reservoir(100), np.sin(np.arange(100)))[-1] < 1e-10)
    True
    """
    if not isinstance(model, Reservoir | RecurrentKernel):
        raise ValueError(f"model must be a Reservoir or a RecurrentKernel, not {model!r}.")
    series = read_series(X, "X")
    if np.ptp(series.lengths):
        raise ValueError("The series in X must have equal lengths.")
    batch = to_host(series.values).reshape(len(series.lengths), -1, series.width)
    if isinstance(model, RecurrentKernel):
        return _kernel_distances(model, batch)
    return _reservoir_distances(model, batch, random_state)


def _kernel_distances(kernel: RecurrentKernel, batch: NDArray[Any]) -> NDArray[Any]:
    def products(series: NDArray[Any], initial: float) -> NDArray[Any]:
        """Of its state with each series' state at the same step: (n, T)."""
        gram = kernel.gram(series, batch, initial=initial)
        return gram.reshape(len(series), len(batch), -1).diagonal(axis1=0, axis2=2)

    squares = [(products(series, 1) - products(series, 0)) ** 2 for series in batch]
    return np.append(1.0, np.mean(squares, axis=(0, 1)))


def _reservoir_distances(model: Reservoir, batch: NDArray[Any], random_state: int | None) -> NDArray[Any]:
    reservoir = clone(model).fit(batch)
    rng = settings.generator(random_state, "starts")
    starts = rng.normal(0, model.n_units**-0.5, (2, len(batch), model.n_units))
    first, second = (np.concatenate([start[:, None], reservoir.run(batch, start)[0]], axis=1) for start in starts)
    distances = ((first - second) ** 2).sum((0, 2))
    return distances / distances[0]
