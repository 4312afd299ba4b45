"""Measure a forecaster's errors on series that it has not learned from."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.series import NothingToLearnError
from .._maths.intervals import Calibration, origins_to_measure
from .._maths.origins import rows_ahead, staggered_cuts
from .core import ForecasterCore

_SCORE_HORIZON = 20
_SCORE_ORIGINS = 32
_WORST_ERROR = 1e3  # what a blow-up counts as, in standard deviations


class Origins(NamedTuple):
    """Origins along one series. Cut c has read c rows, and its forecast starts at row c."""

    series: LabelledBatch
    cuts: NDArray[Any]


def calibration_origins(model: ForecasterCore, batch: LabelledBatch, horizon: int) -> list[Origins]:
    """Spread over the rows that follow each series' warm-up."""
    n_origins = origins_to_measure(horizon, batch.width)
    usable = [series for series in batch.each()[:n_origins] if model._first_cut(series.n_rows) < series.n_rows]
    room = max((series.n_rows - model._first_cut(series.n_rows) for series in usable), default=0)
    if room < horizon:
        raise ValueError(
            f"After the washout y has {room} rows, too few to measure errors {horizon} steps ahead. "
            "Give a longer series, or a shorter horizon."
        )
    n_in_each = math.ceil(n_origins / len(usable))
    return [Origins(each, staggered_cuts(model._first_cut(each.n_rows), each.n_rows - 1, n_in_each)) for each in usable]


def measure_calibration(model: ForecasterCore, origins: list[Origins], horizon: int) -> Calibration:
    forecasts = np.concatenate([model._forecast_along(series, cuts, horizon) for series, cuts in origins])
    truth = np.concatenate([rows_ahead(series.values, cuts, horizon) for series, cuts in origins])
    is_empty = np.isnan(truth).all(axis=(0, 1))
    if is_empty.any():
        name = origins[0].series.column_name(int(is_empty.argmax()))
        raise NothingToLearnError(f"Column {name!r} has only gaps in the rows that errors are measured on.")
    return Calibration.of(forecasts, truth, sum(series.n_rows - int(cuts[0]) for series, cuts in origins))


def digits_of_skill(model: ForecasterCore, batch: LabelledBatch) -> float:
    errors = np.concatenate([_relative_errors(model, series) for series in batch.each()])
    if not len(errors):
        raise ValueError("Every row of y that a score would use has a gap.")
    return float(-np.log10(np.clip(np.nan_to_num(errors, nan=_WORST_ERROR), 1e-16, _WORST_ERROR)).mean())


def _relative_errors(model: ForecasterCore, series: LabelledBatch) -> NDArray[Any]:
    """The norm of the error at each step of each forecast, over the series' standard deviation."""
    scale = model.schema_.scaling.scale
    first = model._first_cut(series.n_rows)
    horizon = model._leads or min(_SCORE_HORIZON, max(1, (series.n_rows - first) // 2))
    if first + horizon > series.n_rows:
        raise ValueError(f"A series has {series.n_rows} rows, but a score needs {first + horizon}.")
    cuts = np.unique(np.linspace(first, series.n_rows - horizon, _SCORE_ORIGINS).round().astype(int))
    truth = rows_ahead(series.values, cuts, horizon)
    std = np.nanvar(series.values / scale, axis=0).sum() ** 0.5
    errors = np.linalg.norm((model._forecast_along(series, cuts, horizon) - truth) / scale, axis=2)
    return errors[~np.isnan(truth).any(axis=2)] / (std or 1.0)
