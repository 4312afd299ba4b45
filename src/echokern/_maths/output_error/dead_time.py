"""Inputs that act only after some rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._devices import get_device
from ..batch import SeriesBatch
from ..gaps import bridged
from .subspace import least_squares

LONGEST_DELAY = 200  # rows
_OUTPUT_LAGS = 6
_INPUT_LAGS = 3


def delayed(rows: SeriesBatch, delays: NDArray[Any]) -> SeriesBatch:
    """With each input so many rows later, and without the first rows, which inputs from before a series drove."""
    longest = int(delays.max())
    kept = np.flatnonzero(rows.positions >= longest)
    known = np.take_along_axis(rows.known, kept[:, None] - delays, axis=0)
    return SeriesBatch(rows.values[kept], known, rows.lengths[rows.lengths > longest] - longest)


def likeliest_delays(rows: SeriesBatch) -> NDArray[Any]:
    """For each input, the delay at which it adds most to what the last few outputs say of the next."""
    longest = min(LONGEST_DELAY - 1, int(np.median(rows.lengths)) // 8)
    times = np.flatnonzero(rows.positions >= longest + _OUTPUT_LAGS)
    values = bridged(get_device("cpu"), rows.values, rows.lengths)
    own_past = np.hstack([np.ones((len(times), 1)), *(values[times - 1 - lag] for lag in range(_OUTPUT_LAGS))])

    def unexplained(columns: NDArray[Any]) -> NDArray[Any]:
        return columns - own_past @ least_squares(own_past, columns)

    news = unexplained(values[times])
    news /= news.std(axis=0) + 1e-30
    delays = []
    for column in rows.known.T:
        lagged = unexplained(column[times[:, None] - np.arange(longest + _INPUT_LAGS)])
        gram = lagged.T @ lagged
        cross = lagged.T @ news
        windows = np.arange(longest + 1)[:, None] + np.arange(_INPUT_LAGS)
        grams = gram[windows[:, :, None], windows[:, None]] + 1e-6 * len(times) * np.eye(_INPUT_LAGS)
        delays.append((cross[windows] * np.linalg.solve(grams, cross[windows])).sum(axis=(1, 2)).argmax())
    return np.array(delays, np.int64)
