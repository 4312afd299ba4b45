"""Forecasts from every row of a record."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.screening.codes import parse_missing
from .._devices.base import to_host
from .._maths.states import arrays_of
from . import intake
from .core import ForecasterCore
from .forecasts import clip_at_floors

_BYTES_AT_ONCE = 1 << 21  # in the states of all lanes, and again in their forecasts, so that they stay in the cache


def hindcast_series(model: ForecasterCore, series: LabelledBatch, lead: int) -> NDArray[Any]:
    """Row t as it is forecast from the rows up to t - lead of one series, and NaN where none of those has a value."""
    hindcast = np.full(series.values.shape, np.nan)
    n_origins = series.n_rows - lead
    if n_origins < 1:
        return hindcast
    table, gains, offsets = intake.screen_of(model).causally(series, parse_missing(model.missing), model.floor_)
    read = series.with_table(table)
    read = read.replacing(known=model._known_without_gaps(read))
    stages = pairwise([*_placing_rows(model, series, n_origins), n_origins + 1])
    forecasts = np.concatenate(
        [_from_origins(model, read.replacing(n_placing_rows=first), range(first, end), lead) for first, end in stages]
    )
    if gains is not None and offsets is not None:
        forecasts = gains[:n_origins] * forecasts + offsets[:n_origins]
    # A floor holds until the record itself has gone through it.
    has_been_negative = np.logical_or.accumulate(read.values[:n_origins] < 0)
    floored = forecasts.copy()
    clip_at_floors(floored, model.floor_)
    hindcast[lead:] = np.where(has_been_negative, forecasts, floored)
    has_begun = np.logical_or.accumulate(~np.isnan(read.values[:n_origins]).all(axis=1))
    hindcast[lead:][~has_begun] = np.nan
    return hindcast


def _placing_rows(model: ForecasterCore, series: LabelledBatch, n_origins: int) -> list[int]:
    """The origins at which a record without times is placed in the seasons anew, from the rows before them.

    Until it has a season of rows, it is taken to start where the training series did.
    """
    period = model._placing_period(has_times=series.steps_after(model.schema_.clock) is not None)
    later = [n_seasons * period for n_seasons in (1, 3, 10)]
    return [1, *(n_rows for n_rows in later if 1 < n_rows <= n_origins)]


def _from_origins(model: ForecasterCore, series: LabelledBatch, origins: range, lead: int) -> NDArray[Any]:
    """The forecast `lead` steps on from each origin, which is a number of rows read.

    A call for each origin would be slow, and a state for each would not fit in memory. So the record
    is cut into lanes. One pass finds the state at the start of each, and then all step along together.
    """
    lane_length = math.ceil(len(origins) / _n_lanes(model, series, len(origins), lead))
    cuts = np.array(origins[::lane_length])
    state = model._read_along(series, cuts)
    forecasts = np.empty((len(cuts), lane_length, series.width))
    for step in range(lane_length):
        known = model._known_after(series, cuts + step, lead)
        forecasts[:, step] = to_host(model._run(state, known, lead)[:, -1])
        if step + 1 < lane_length:
            rows = np.minimum(cuts + step, series.n_rows - 1)  # the last lane may run past the end
            state = model._read(state, model._as_batch(series.values[rows, None], series.known[rows, None]))
    return forecasts.reshape(-1, series.width)[: len(origins)]


def _n_lanes(model: ForecasterCore, series: LabelledBatch, n_origins: int, lead: int) -> int:
    """A step of all lanes costs about as much Python as starting ten, so this many make the least of both."""
    state_size = sum(math.prod(array.shape) for array in arrays_of(model._read_along(series, np.array([1]))))
    forecast_size = (model._leads or lead) * (series.width + series.known.shape[1])
    fitting = _BYTES_AT_ONCE // (8 * max(state_size, forecast_size))
    return max(1, min(n_origins, math.isqrt(10 * n_origins), fitting))
