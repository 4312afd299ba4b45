"""Which columns have anything to do with one another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from .._devices import get_device
from .._maths.gaps import bridged

_ROWS = 2000
_OWN_LAGS = 8
_CROSS_LAGS = 3
_STANDARD_ERRORS = 4.5
_MOST_COLUMNS = 1000


def related_groups(values: NDArray[Any]) -> list[list[int]]:
    """Groups of columns, the most predictable first, between which no link shows.

    Each column's surprises are what its own past does not predict. Two columns are linked if their
    values, their surprises or the sizes of either go together within a few rows, by more than
    their slowness could explain. So a trend that they merely share is no link.
    """
    values = values[-_ROWS:].astype(float)
    if values.shape[1] > _MOST_COLUMNS or len(values) < 3 * _OWN_LAGS:
        return [list(range(values.shape[1]))]
    values = bridged(get_device("cpu"), values, np.array([len(values)]))
    surprises = np.column_stack([_surprises(column) for column in values.T])
    # Noise hides the surprises of a measured system, but not that its variables swing together.
    width = values.shape[1]
    swings = _links(np.hstack([values, abs(values - values.mean(axis=0))])).reshape(2, width, 2, width).any(axis=(0, 2))
    _, labels = connected_components(swings | _links(surprises) | _links(abs(surprises)), directed=False)
    groups: dict[int, list[int]] = {}
    for column in surprises.std(axis=0).argsort(kind="stable").tolist():
        groups.setdefault(labels[column], []).append(column)
    return [sorted(group) for group in groups.values()]


def _surprises(column: NDArray[Any]) -> NDArray[Any]:
    """The errors of a linear autoregression, as shares of the column's mean change from row to row."""
    column = (column - column.mean()) / (abs(np.diff(column)).mean() or 1.0)
    windows = np.lib.stride_tricks.sliding_window_view(column, _OWN_LAGS + 1)
    design = np.column_stack([windows[:, :-1], np.ones(len(windows))])
    return windows[:, -1] - design @ np.linalg.lstsq(design, windows[:, -1])[0]


def _links(series: NDArray[Any]) -> NDArray[Any]:
    """Which pairs have a rank correlation that chance cannot explain, by Bartlett's formula for its variance."""
    ranks = rankdata(series, axis=0)
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), np.finfo(float).tiny)
    memory = np.array([(ranks[lag:] * ranks[:-lag]).sum(axis=0) for lag in range(1, len(ranks) // 8 + 1)[:50]])
    error = np.sqrt(np.maximum(1 + 2 * memory.T @ memory, 1) / len(ranks))
    # The more pairs there are, the higher chance goes.
    threshold = max(_STANDARD_ERRORS, np.sqrt(4 * np.log(ranks.shape[1]) + 12)) * error
    correlations = (ranks[lag:].T @ ranks[: len(ranks) - lag] for lag in range(_CROSS_LAGS + 1))
    return np.any([abs(correlation) > threshold for correlation in correlations], axis=0)
