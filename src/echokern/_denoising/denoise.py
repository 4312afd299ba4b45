"""From a user's rows to the same rows, with the noise out and the gaps filled."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._data.batch import LabelledBatch
from .._data.schema import Schema, shaped_like
from .._data.screening.codes import parse_missing
from .._data.screening.nonnegative import find_floors, never_negative
from .._data.screening.screen import screen_training
from .._devices.base import is_tensor
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .._forecasting.intake import read_training
from .._support import settings
from .candidates import candidates, standardised
from .describe import describe
from .exact import is_exact
from .rounding import is_mostly_rounding, rounding_unit, unrounded
from .validation import blended

_LEAST_NOISE = 1e-6  # standard deviations. To take out less would only spoil the user's digits


class Denoised(NamedTuple):
    rows: Any  # shaped and labelled as the user's
    summary: str  # each column's model, and the noise that it took out


def denoise(
    y: ArrayLike,
    X: ArrayLike | None = None,
    *,
    missing: str | float | Sequence[float] = "auto",
    nonnegative: bool | str = "auto",
    random_state: int | None = 0,
) -> Any:
    """Take the measurement noise out of a series, and fill its gaps.

    Each column gets the smoother, or the blend of smoothers, that best fills in values that were hidden from it.
    A column that shows no noise keeps its values. Every row depends on later ones, so do not measure forecasts
    on the result.

    Parameters
    ----------
    y : array-like of shape (T,), (T, d) or (n, T, d), or a list of series
        The rows, oldest first, with NaN in the gaps.
    X : array-like, optional
        The known inputs of `y`, row for row.
    missing : "auto", "none", float or list of float, default="auto"
        The codes that stand for missing values. "auto" finds them, and lone faults too.
    nonnegative : "auto" or bool, default="auto"
        Whether to keep values at or above zero. "auto" does so in each column that has none below.
    random_state : int or None, default=0
        The seed that picks the hidden values.

    Returns
    -------
    ndarray, Series, DataFrame, tensor or list
        Shaped and labelled as `y` is. It is float32 if `y` is, and otherwise float64.

    Examples
    --------
    >>> clean = np.sin(np.arange(500) / 10)
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.3, 500)
    >>> bool(np.std(denoise(noisy) - clean) < 0.05)
    True
    >>> denoise([1.0, 2.0, np.nan, 4.0]).round(3)
    array([1., 2., 3., 4.])
    """
    return denoised(y, X, missing, nonnegative, random_state).rows


@blas_on_idle_cores()
def denoised(y: Any, X: Any, missing: Any, nonnegative: Any, random_state: int | None) -> Denoised:
    """Do the work of `denoise`, and say what was done."""
    rng = settings.generator(random_state, "denoise")
    given = read_training(y, X)
    screened = screen_training(given, parse_missing(missing))
    table = np.asarray(screened.table, float)
    batch = given.replacing(values=table[:, : given.width], known=table[:, given.width :])
    schema = Schema.of(batch)
    has_floor = _floors(batch.values, nonnegative)
    if note := screened.gap_note(given):
        warnings.warn(note, stacklevel=4)

    scale = schema.scaling.scale
    is_clean = _exact_columns(batch, schema, given.dtype)
    values, models = _smoothed(batch, schema, is_clean, rng)
    noise = np.sqrt(np.nanmean(((batch.values - values) / scale) ** 2, axis=0))
    noise[is_clean | (noise < _LEAST_NOISE)] = 0
    np.copyto(values, batch.values, where=(noise == 0) & ~np.isnan(batch.values))
    np.maximum(values, 0, out=values, where=has_floor)
    device = str(y.device) if is_tensor(y) else "cpu"
    rows = shaped_like(y, given, values.astype(given.dtype, order="C"), device)
    return Denoised(rows, describe(batch, models, noise, scale))


def _smoothed(
    batch: LabelledBatch, schema: Schema, is_clean: NDArray[Any], rng: np.random.Generator
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """The values, and each candidate's share of each column."""
    offset = schema.scaling.offset
    scale = schema.scaling.scale
    tried = candidates(batch, schema)
    values, weights = blended(batch, tried, scale, rng)
    for number in np.flatnonzero(~is_clean):
        column = batch.values[:, number]
        unit = rounding_unit(column)
        if unit and is_mostly_rounding(column, values[:, number], unit):
            smoothed = unrounded((column - offset[number]) / scale[number], batch, unit / scale[number])
            values[:, number] = offset[number] + scale[number] * smoothed
            weights[:, number] = np.eye(len(tried))[0]
    return values, {candidate.name: shares for candidate, shares in zip(tried, weights, strict=True)}


def _floors(values: NDArray[Any], setting: Any) -> NDArray[Any]:
    """A forecast may go where a column has not been, but nothing within its own rows calls for that."""
    return never_negative(values) if settings.is_auto(setting) else find_floors(values, None, False, setting)


def _exact_columns(batch: LabelledBatch, schema: Schema, dtype: np.dtype[Any]) -> NDArray[Any]:
    precision = np.finfo(dtype).eps * np.nanmax(abs(batch.values), axis=0) / schema.scaling.scale
    apart = np.insert(standardised(batch, schema).values, batch.ends[:-1], np.nan, axis=0)
    return np.array([is_exact(column, each) for column, each in zip(apart.T, precision, strict=True)])
