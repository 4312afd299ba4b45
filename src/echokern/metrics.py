"""Measures of a forecast's quality.

`truth` and `forecast` have the same shape: (H,) or (H, d) for one forecast, (n, H, d) for several.
If both have pandas labels, columns are matched by name and rows by time.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._data.labelled import aligned
from ._data.scaling import mean_and_std
from ._data.series import numbers
from ._devices.base import to_host
from ._support import settings

__all__ = ["normalized_error", "rmse", "valid_prediction_time"]


def _pair(truth: ArrayLike, forecast: ArrayLike) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """The truth and the error as (n, H, d), and whether they came as a batch."""
    forecast = aligned(truth, forecast, "forecast")
    true, predicted = (to_host(numbers(*pair)).astype(float) for pair in ((truth, "truth"), (forecast, "forecast")))
    shapes = f"truth has shape {true.shape} and forecast {predicted.shape}"
    true, predicted = (array[:, None] if array.ndim == 1 else array for array in (true, predicted))
    if true.shape != predicted.shape or true.ndim not in (2, 3) or not true.size:
        raise ValueError(f"{shapes}; they must both be (H,), (H, d) or (n, H, d), and not empty.")
    if not np.isfinite(true).all():
        raise ValueError(f"truth has NaN or infinity at {tuple(np.argwhere(~np.isfinite(true))[0].tolist())}.")
    shape = (-1, *true.shape[-2:])
    return true.reshape(shape), (predicted - true).reshape(shape), true.ndim == 3


def _relative_norms(true: NDArray[Any], error: NDArray[Any], scale: float | None) -> NDArray[Any]:
    if scale is None:
        scale = float(np.hypot.reduce(mean_and_std(true.reshape(-1, true.shape[2]))[1]))
        if not scale:
            raise ValueError("truth is constant, so it has no spread to compare with; pass scale.")
    with np.errstate(over="ignore"):
        return np.linalg.norm(error / settings.number("scale", scale, positive=True), axis=2)


def valid_prediction_time(
    truth: ArrayLike, forecast: ArrayLike, threshold: float = 0.4, scale: float | None = None
) -> Any:
    """The number of steps before `norm(error) / scale` first passes `threshold`, or is NaN.

    `scale` defaults to the root of the truth's summed variances, over all its rows. Several
    forecasts give an array. Multiply by `dt` and the Lyapunov exponent for Lyapunov times.

    >>> valid_prediction_time([0, 1, 0, 1], [0, 1, 1, 1])
    2
    """
    true, error, batch = _pair(truth, forecast)
    valid = _relative_norms(true, error, scale) <= settings.number("threshold", threshold)
    steps = np.logical_and.accumulate(valid, axis=1).sum(1)
    return steps if batch else int(steps[0])


def normalized_error(truth: ArrayLike, forecast: ArrayLike, scale: float | None = None) -> NDArray[Any]:
    """`norm(error) / scale` at each of the H steps, as a root mean square over the forecasts.

    With the default `scale`, forecasting the truth's mean scores about 1.
    """
    true, error, _ = _pair(truth, forecast)
    return np.hypot.reduce(_relative_norms(true, error, scale), axis=0) / len(true) ** 0.5


def rmse(truth: ArrayLike, forecast: ArrayLike, *, by_horizon: bool = False) -> Any:
    """The root mean squared error over all entries, or at each of the H steps.

    >>> rmse([0, 0], [3, 3])
    3.0
    """
    _, error, _ = _pair(truth, forecast)
    size = abs(error[np.isfinite(error)]).max(initial=np.finfo(float).tiny)  # keeps the squares in range
    squares = ((error / size) ** 2).mean((0, 2))
    return size * np.sqrt(squares) if by_horizon else float(size * np.sqrt(squares.mean()))
