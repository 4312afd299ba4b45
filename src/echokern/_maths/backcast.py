"""Lengthen a history that is too short for a delay line, with the rows that most likely came before it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .batch import SeriesBatch

_ROWS = 1000
_MOST_VALUES = 50_000
_NEAREST_SHARE = 0.2
_RIDGE = 1e-8


def examples_for(rows: SeriesBatch, n_wanted: int) -> SeriesBatch | None:
    """Enough of the training rows to lengthen histories to so many rows. None if every history is that long."""
    if n_wanted <= 1:
        return None
    count = max(4 * n_wanted, min(_ROWS, _MOST_VALUES // (rows.width + rows.known.shape[1])))
    newest = rows.newest(count)
    return SeriesBatch(newest.values.astype(float), newest.known.astype(float), newest.lengths)


def lengthened(history: SeriesBatch, examples: SeriesBatch, n_wanted: int) -> SeriesBatch:
    """Each series with at least so many rows, of which those that are added have no gaps."""
    table = np.hstack([examples.values, examples.known])
    mean = np.nan_to_num(np.ma.masked_invalid(table).mean(axis=0).filled(0))
    std = np.sqrt(np.nan_to_num((table - mean) ** 2).mean(axis=0)) + 1e-300
    ends = np.flatnonzero(examples.positions >= n_wanted - 1)
    windows = np.nan_to_num((table - mean) / std)[ends[:, None] + np.arange(1 - n_wanted, 1)]
    parts = []
    for given in history.split(np.hstack([history.values, history.known])):
        if len(given) < n_wanted:
            parts.append(mean + std * _earlier_rows((given - mean) / std, windows))
        parts.append(given)
    values, known = np.hsplit(np.vstack(parts), [history.width])
    return SeriesBatch(values, known, np.maximum(history.lengths, n_wanted))


def _earlier_rows(given: NDArray[Any], windows: NDArray[Any]) -> NDArray[Any]:
    """By a regression on the windows that end most like the given rows."""
    n_earlier = windows.shape[1] - len(given)
    if not len(windows):
        return np.zeros((n_earlier, given.shape[1]))
    is_measured = ~np.isnan(given)
    offsets = windows[:, n_earlier:][:, is_measured] - given[is_measured]
    count = max(int(_NEAREST_SHARE * len(windows)), 4 * offsets.shape[1], 1)
    nearest = np.argsort((offsets**2).sum(axis=1))[:count]
    centre = offsets[nearest].mean(axis=0)
    design = offsets[nearest] - centre
    pull = np.linalg.solve(design.T @ design + _RIDGE * len(design) * np.eye(len(centre)), centre)
    return np.tensordot(1 / len(design) - design @ pull, windows[nearest, :n_earlier], axes=1)
