"""What a fitted model has learned about a system, and what a reservoir can hold."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ._data.labelled import by_name, names_of
from ._data.scaling import mean_and_std
from ._data.series import read_series
from ._devices.base import to_host
from ._devices.cpu.blas_threads import blas_threads_for
from ._features.transformer import SeriesTransformer
from ._forecasting.base import BaseForecaster
from ._forecasting.ensemble import Ensemble
from ._forecasting.orbit import Orbit
from ._maths.lyapunov import spectrum
from ._selection.auto import AutoForecaster
from ._supervised.regressor import Regressor
from ._support import settings

__all__ = ["compare_long_run", "kaplan_yorke_dimension", "lyapunov_spectrum", "memory_capacity"]


def _heaviest_member(model: BaseForecaster) -> BaseForecaster:
    """Each member of a blend runs a loop of its own. One whose members share the columns out stays whole."""
    if isinstance(model, AutoForecaster):
        return _heaviest_member(model.best_estimator_)
    if isinstance(model, Ensemble) and not model._is_by_column:
        return _heaviest_member(model.forecasters_[int(model.weights_.argmax())])
    return model


def lyapunov_spectrum(
    model: BaseForecaster,
    dt: float = 1.0,
    *,
    n_exponents: int | None = None,
    n_steps: int = 50_000,
    history: ArrayLike | None = None,
) -> NDArray[Any]:
    """Measure the largest Lyapunov exponents of a forecaster's closed loop.

    Nearby forecasts run side by side, and their differences are made orthonormal every few steps
    (Benettin et al., 1980). A model with memory has exponents of its own, which can come before the
    system's most negative ones. So does an `Adjusted`: a moving level adds one of 0. Of a blend, the
    heaviest member is measured.

    Parameters
    ----------
    model : forecaster
        A fitted one, with no known inputs or direct strategy.
    dt : float, default=1
        The time between rows.
    n_exponents : int, optional
        By default one for each column, from 3 to 10, or as many as the state allows.
    n_steps : int, default=50_000
        How far the forecasts run.
    history : array-like, optional
        Rows to start from. By default the model's own origin is used.

    Returns
    -------
    ndarray of shape (n_exponents,)
        Per unit of time, largest first. A direction that the loop erases at once, as a model without memory does
        with all but its columns, has minus infinity.

    Examples
    --------
    >>> from echokern import Delays, Forecaster
    >>> x = [0.3]
    >>> for _ in range(500):
    ...     x.append(3.9 * x[-1] * (1 - x[-1]))
    >>> model = Forecaster(Delays(1, degree=2), alpha=0).fit(x)
    >>> lyapunov_spectrum(model, n_exponents=1, n_steps=5000).round(1)
    array([0.5])
    """
    if not isinstance(model, BaseForecaster):
        raise ValueError(f"model must be a fitted forecaster, not {model!r}.")
    model._require_fit()
    if model._leads or model.schema_.known_width:
        raise ValueError(
            "A Lyapunov spectrum needs a loop that runs by itself: no known inputs or direct strategy. "
            "Fit a forecaster on the series alone."
        )
    dt = settings.number("dt", dt, positive=True)
    n_steps = settings.whole("n_steps", n_steps, 100)
    loop = _heaviest_member(model)
    if history is None and not loop._has_origin:
        raise ValueError("This model has learned from several series, so it needs a history to start from.")
    orbit = Orbit(loop, loop._state if history is None else loop._read(None, model._read_unseen(history, None)))
    count = int(np.clip(min(len(orbit.start), max(model.schema_.width, 3)), 1, 10))
    if n_exponents is not None:
        count = settings.whole("n_exponents", n_exponents)
    if count > len(orbit.start):
        raise ValueError(f"This model's state has {len(orbit.start)} numbers, too few for {count} exponents.")
    with blas_threads_for(0):
        return spectrum(orbit.advance, orbit.start, count, n_steps) / dt


def kaplan_yorke_dimension(exponents: ArrayLike) -> float:
    """Count the exponents whose sum is zero, taken largest first and with a share of the last.

    Parameters
    ----------
    exponents : array-like of shape (n,)
        Lyapunov exponents, enough of them to sum to less than zero.

    Returns
    -------
    float
        `j + sum(exponents[:j]) / abs(exponents[j])`, for the last `j` at which that sum is not negative.

    Examples
    --------
    >>> round(kaplan_yorke_dimension([0.906, 0, -14.572]), 3)
    2.062
    """
    ordered = -np.sort(-read_series(np.maximum(np.asarray(exponents), -1e300), "exponents", 1).values[:, 0])
    sums = np.append(0, ordered.cumsum())
    if sums[-1] >= 0:
        raise ValueError(f"These {len(ordered)} exponents do not sum to less than zero. Compute more of them.")
    whole = int((sums[1:] >= 0).sum())
    return float(whole + sums[whole] / -ordered[whole])


def memory_capacity(
    features: SeriesTransformer,
    max_delay: int = 200,
    *,
    n_steps: int = 10_000,
    by_delay: bool = False,
    random_state: int | None = 0,
) -> Any:
    """Measure how many past inputs a linear readout can recall (Jaeger, 2002).

    Parameters
    ----------
    features : feature map
        A `Reservoir` or any other.
    max_delay : int, default=200
        The longest delay to recall.
    n_steps : int, default=10_000
        The rows that readouts are fitted on. They are measured on as many others.
    by_delay : bool, default=False
        Whether to return the terms of the sum.
    random_state : int or None, default=0
        The seed of the input.

    Returns
    -------
    float or Series
        The sum, over the delays, of the squared correlation between white input of variance 1 and its recall.

    Examples
    --------
    >>> from echokern import Delays
    >>> round(memory_capacity(Delays(lags=8), max_delay=20), 1)
    7.0
    """
    max_delay = settings.whole("max_delay", max_delay)
    n_steps = settings.whole("n_steps", n_steps, 100)
    noise = settings.generator(random_state, "memory").uniform(-(3**0.5), 3**0.5, 2 * (n_steps + max_delay))
    inputs = noise[max_delay:]
    past = np.lib.stride_tricks.sliding_window_view(noise, max_delay)[:-1, ::-1]
    model = Regressor(features, alpha=1e-12, washout=max_delay, standardize=False, input_weight=0)
    model.fit(inputs[:-n_steps], past[:-n_steps])
    pair = past[-n_steps:], model.predict(inputs[-n_steps:], follow=True)
    true, recalled = (each - each.mean(0) for each in pair)
    terms = (true * recalled).sum(0) ** 2 / np.maximum((true**2).sum(0) * (recalled**2).sum(0), np.finfo(float).tiny)
    return pd.Series(terms, pd.RangeIndex(1, max_delay + 1, name="delay")) if by_delay else float(terms.sum())


def compare_long_run(data: ArrayLike, forecast: ArrayLike) -> pd.DataFrame:
    """Measure how alike a long forecast and the data are, after they have parted.

    Each column gets a row of two distances, which are 0 for a perfect likeness:

    - `distribution`: Wasserstein's between the values, in the data's standard deviations;
    - `spectrum`: Hellinger's between the power spectra by Welch's method, which is at most 1.

    Two stretches of the data itself show how small a distance their length allows.

    Parameters
    ----------
    data, forecast : array-like of shape (T,) or (T, d)
        Each needs at least 64 rows. They need not be equally long.

    Returns
    -------
    DataFrame of shape (d, 2)
        The two distances for each column.

    Examples
    --------
    >>> t = np.arange(5000)
    >>> compare_long_run(np.sin(0.3 * t), np.sin(0.9 * t)).round(1).to_dict("records")
    [{'distribution': 0.0, 'spectrum': 1.0}]
    """
    from scipy import signal, stats

    names = names_of(data)
    true = to_host(read_series(data, "data").values)
    made = to_host(read_series(by_name(forecast, names, "forecast"), "forecast", true.shape[1]).values)
    shortest = min(len(true), len(made))
    if shortest < 64:
        raise ValueError(f"A comparison needs at least 64 rows of each series, not {shortest}.")
    mean, std = mean_and_std(true)
    true, made = ((each - mean) / np.where(std > 0, std, 1) for each in (true, made))
    powers = (signal.welch(each, nperseg=min(shortest // 8, 1024), axis=0)[1] for each in (true, made))
    first, second = (np.sqrt((power + 1e-300) / (power + 1e-300).sum(0)) for power in powers)
    distances = {
        "distribution": [stats.wasserstein_distance(*pair) for pair in zip(true.T, made.T, strict=True)],
        "spectrum": np.sqrt(((first - second) ** 2).sum(0) / 2),
    }
    return pd.DataFrame(distances, names)
