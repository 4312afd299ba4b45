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
from ._features.kernel import RecurrentKernel
from ._features.reservoir import Reservoir
from ._support import settings

__all__ = ["error_bound", "stability", "units_needed"]


def _bound_terms(model: Reservoir | RecurrentKernel, n_steps: int, failure: float) -> tuple[float, float, int]:
    """The bound is `a / M + b / sqrt(M)` for M independent sums. Return a, b and the units per sum."""
    dynamics, n_steps = read_dynamics(model, 1, "cpu"), settings.whole("n_steps", n_steps)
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
        total = n_steps if growth == 1 else float((np.float64(growth) ** n_steps - 1) / (growth - 1))
    logarithm = math.log(2 * n_steps / settings.number("failure", failure, positive=True, most=1))
    return total * 4 / 3 * logarithm, total * 2 * math.sqrt(2 * logarithm), len(activation.parts)


def error_bound(
    model: Reservoir | RecurrentKernel, n_steps: int, n_units: int | None = None, failure: float = 0.05
) -> float:
    """Theorems 1 and 2: how far the product of two states after `n_steps` can be from the kernel's.

    The bound holds with probability `1 - failure`, for dense weights that are redrawn at each step:

        (1 + g + ... + g^(n_steps - 1)) (4 log(1/d) / 3N + 2 sqrt(2 log(1/d) / N))

    Here `d = failure / (2 n_steps)`, and g is `spectral_radius^2` times the kernel's greatest slope.
    For "fourier", N counts frequencies. `n_units` defaults to the reservoir's own.

    >>> round(error_bound(Reservoir(10_000, spectral_radius=0.5), n_steps=10), 3)
    0.103
    """
    a, b, parts = _bound_terms(model, n_steps, failure)
    sums = settings.whole("n_units", getattr(model, "n_units", None) if n_units is None else n_units) / parts
    return a / sums + b / math.sqrt(sums)


def units_needed(model: Reservoir | RecurrentKernel, error: float, n_steps: int, failure: float = 0.05) -> int:
    """The fewest units for which `error_bound` is at most `error`."""
    a, b, parts = _bound_terms(model, n_steps, failure)
    error = settings.number("error", error, positive=True)
    root = (b + math.sqrt(b * b + 4 * a * error)) / (2 * error)
    if not math.isfinite(root * root):
        raise ValueError(f"The bound grows too fast over {n_steps} steps to give a size. Lower spectral_radius.")
    return parts * math.ceil(root * root)


def stability(model: Reservoir | RecurrentKernel, X: ArrayLike, random_state: int | None = 0) -> NDArray[Any]:
    """Appendix D's test: the squared distance between two runs on the same inputs, at steps 0 to T.

    It starts at 1, and falls to 0 if the model forgets where it started. A reservoir starts from two
    random states of norm about 1. A kernel's matrix between the series starts from all zeros and
    from all ones. `X` is one series, or several of equal length.

    >>> bool(stability(Reservoir(100), np.sin(np.arange(100)))[-1] < 1e-10)
    True
    """
    if not isinstance(model, Reservoir | RecurrentKernel):
        raise ValueError(f"model must be a Reservoir or a RecurrentKernel, not {model!r}.")
    series = read_series(X, "X")
    if np.ptp(series.lengths):
        raise ValueError("The series in X must have equal lengths.")
    n = len(series.lengths)
    batch = to_host(series.values).reshape(n, -1, series.width)
    if isinstance(model, RecurrentKernel):

        def products(one: NDArray[Any], initial: float) -> NDArray[Any]:
            return model.gram(one, batch, initial=initial).reshape(len(one), n, -1).diagonal(0, 0, 2)

        return np.append(1.0, np.mean([(products(one, 1) - products(one, 0)) ** 2 for one in batch], axis=(0, 1)))

    reservoir = clone(model).fit(batch)
    starts = settings.generator(random_state, "starts").normal(0, model.n_units**-0.5, (2, n, model.n_units))
    first, second = (np.concatenate([start[:, None], reservoir.run(batch, start)[0]], axis=1) for start in starts)
    distances = ((first - second) ** 2).sum((0, 2))
    return distances / distances[0]
