"""Origins along a series. Cut c is the origin that has read c rows, and whose forecast starts at row c."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_GOLDEN = (5**0.5 - 1) / 2


def staggered_cuts(first: int, last: int, count: int) -> NDArray[Any]:
    """Up to `count` cuts from `first` to `last`, unevenly spaced so that they cannot keep step with a season."""
    if last - first < count:
        return np.arange(first, last + 1)
    numbers = np.arange(count)
    return np.unique(first + ((numbers + numbers * _GOLDEN % 1) * (last + 1 - first) / count).astype(np.int64))


def rows_ahead(values: NDArray[Any], cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
    """The `horizon` rows after each cut, and NaN past the end."""
    rows = cuts[:, None] + np.arange(horizon)
    return np.where((rows < len(values))[:, :, None], values[np.minimum(rows, len(values) - 1)], np.nan)


def stays_in_range(forecasts: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """Which forecasts never go further outside the range of `values` than it is wide."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.all(abs(forecasts - (low + high) / 2) <= 1.5 * (high - low) + 1e-9 * abs(high), axis=(1, 2))
