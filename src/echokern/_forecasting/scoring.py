"""Measure a forecaster's errors on series that it has not learned from."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from .._data.batch import LabelledBatch, Span
from .._data.series import NothingToLearnError
from .._maths.batch import SeriesBatch
from .._maths.intervals import Calibration, one_step_errors_to_keep, origins_to_measure
from .._maths.origins import rows_ahead, staggered_cuts
from .core import ForecasterCore
from .own_noise import needed_gain

_SCORE_HORIZON = 20
_SCORE_ORIGINS = 32
_WORST_ERROR = 1e3  # what a blow-up counts as, in standard deviations
_GAIN_ORIGINS = 16
_RUNS = 4  # of successive origins, at which one-step errors are kept
_MOST_SERIES_HELD = 32
_LONGEST_HELD_LEAD = 100
_HELD_ROWS_PER_LEAD = 4  # further ahead, too few forecasts are independent to say more than the closed loop does

# Kept beside the models, which sampling does not change. An entry goes when its rows do.
_MEASURED: WeakKeyDictionary[SeriesBatch, Calibration] = WeakKeyDictionary()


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
    forecasts, truth = _forecasts_and_truth(model, origins, horizon)
    is_empty = np.isnan(truth).all(axis=(0, 1))
    if is_empty.any():
        name = origins[0].series.column_name(int(is_empty.argmax()))
        raise NothingToLearnError(f"Column {name!r} has only gaps in the rows that errors are measured on.")
    span = sum(series.n_rows - int(cuts[0]) for series, cuts in origins)
    calibration = Calibration.of(forecasts, truth, span)
    if model._noise_model:
        calibration = replace(calibration, noise_gain=_noise_gain(model, origins, horizon))
    n_kept = one_step_errors_to_keep(truth.shape[2])
    if len(truth) == span <= n_kept:  # every row was an origin
        return calibration.with_one_step_errors(forecasts[:, :1], truth[:, :1])
    return calibration.with_one_step_errors(*_forecasts_and_truth(model, _successive_origins(origins, n_kept), 1))


def _noise_gain(model: ForecasterCore, origins: list[Origins], horizon: int) -> float:
    """Paths are dear, so this is measured from a few of the origins."""
    n_in_each = math.ceil(_GAIN_ORIGINS / len(origins))
    few = [Origins(series, cuts[:: math.ceil(len(cuts) / n_in_each)]) for series, cuts in origins[:_GAIN_ORIGINS]]
    starts = [(model._read_along(series, cuts), model._known_after(series, cuts, horizon)) for series, cuts in few]
    return needed_gain(
        model, starts, np.concatenate([rows_ahead(series.values, cuts, horizon) for series, cuts in few])
    )


def _forecasts_and_truth(
    model: ForecasterCore, origins: list[Origins], horizon: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    forecasts = np.concatenate([model._forecast_along(series, cuts, horizon) for series, cuts in origins])
    truth = np.concatenate([rows_ahead(series.values, cuts, horizon) for series, cuts in origins])
    return forecasts, truth


def _successive_origins(origins: list[Origins], count: int) -> list[Origins]:
    """Up to `count` among the same rows, in a few unbroken runs, so that their errors show how one follows another."""
    origins = origins[-count:]
    n_runs = math.ceil(_RUNS / len(origins))
    length = max(1, count // (n_runs * len(origins)))
    successive = []
    for series, cuts in origins:
        parts = np.array_split(np.arange(cuts[0], series.n_rows), n_runs)
        successive.append(Origins(series, np.concatenate([part[:length] for part in parts])))
    return successive


def calibration_for_paths(model: ForecasterCore) -> Calibration:
    """The model's own, or else one that is measured once on the training rows that it has kept."""
    if model.calibration_:
        return model.calibration_
    rows = model.training_rows_
    advice = "Call calibrate(horizon, y) on rows that it has not learned from."
    if rows is None:
        raise ValueError(
            "This model is not calibrated, and has no training rows to measure its errors on. A file holds those "
            f"only if it was saved with keep_learning=True. {advice}"
        )
    if rows not in _MEASURED:
        try:
            _MEASURED[rows] = _calibration_on_last_fifth(model, rows)
        except ValueError as error:
            raise ValueError(
                f"This model is not calibrated, and its {rows.n_rows:,} kept training rows are too few to hold "
                f"some out and measure its errors. {advice}"
            ) from error
    return _MEASURED[rows]


def _calibration_on_last_fifth(model: ForecasterCore, rows: SeriesBatch) -> Calibration:
    """The errors of a copy that is fitted without the last fifth of each of the newest series."""
    schema = model.schema_
    is_single = len(rows.lengths) == 1
    batch = LabelledBatch.of(rows.values, rows.lengths, "one" if is_single else "list", False, []).replacing(
        known=rows.known,
        names=schema.names,
        known_names=schema.known_names,
        categories=schema.categories,
        floors=model.floor_,
        first_rows=[0] if is_single else None,
    )
    training = [Span(number, 0, length) for number, length in enumerate(rows.lengths.tolist())]
    held = [_last_fifth(number, values) for number, values in enumerate(batch.split(rows.values))]
    held = [span for span in held if span.end > span.begin][-_MOST_SERIES_HELD:]
    if not held:
        raise NothingToLearnError("No series has rows to hold out.")
    for span in held:
        training[span.series] = Span(span.series, 0, span.begin)
    fitted = _seeded(clone(model))._fitted(batch.pieces(training))

    n_leads = math.ceil(max(span.end - span.begin for span in held) / _HELD_ROWS_PER_LEAD)
    horizon = min(n_leads, model._leads or _LONGEST_HELD_LEAD)
    n_in_each = math.ceil(origins_to_measure(horizon, batch.width) / len(held))
    origins = [
        Origins(batch.pieces([span._replace(begin=0)]), staggered_cuts(span.begin, span.end - 1, n_in_each))
        for span in held
    ]
    return measure_calibration(fitted, origins, horizon)


def _last_fifth(number: int, values: NDArray[Any]) -> Span:
    """Of the rows of a series in which every column has begun and none has stopped."""
    present = ~np.isnan(values)
    begin = int(present.argmax(axis=0).max())
    end = len(present) - int(present[::-1].argmax(axis=0).max())
    return Span(number, end - (end - begin) // 5, end)


def _seeded(setting: Any) -> Any:
    """With a seed wherever an estimator in it has none, in place, so that every fit of it is the same."""
    if isinstance(setting, BaseEstimator):
        parameters = setting.get_params(deep=False)
        if not isinstance(parameters.get("random_state", 0), Integral):
            setting.set_params(random_state=0)
        _seeded(list(parameters.values()))
    elif isinstance(setting, list | tuple):
        for item in setting:
            _seeded(item)
    return setting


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
