"""Columns that an instrument has rounded to a coarse unit, so that they look like steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._maths.batch import SeriesBatch
from .._maths.whittaker import Whittaker

_FEWEST_MOVES = 8
_FEWEST_LEVELS = 5  # with fewer, they are taken for states
_BLOCK_SIZES = (1, 3, 5, 9, 15, 27, 45, 81, 243)
# Of the variance of rounding:
_LEAST_LEFT = 0.75
_MOST_LEFT = 1.6


def rounding_unit(column: NDArray[Any]) -> float:
    """The unit, if the column often rests, moves both ways by it, and flickers or has many levels. Otherwise 0."""
    changes = np.diff(column)
    rows = np.flatnonzero(np.nan_to_num(changes))
    moves = changes[rows]
    n_rests = (changes == 0).sum()
    if len(moves) < _FEWEST_MOVES or n_rests < len(moves) / 2 or not moves.min() < 0 < moves.max():
        return 0.0
    unit = float(abs(moves).min())
    if np.median(abs(moves)) > 1.01 * unit:
        return 0.0
    flickers = ((np.diff(rows) == 1) & (np.diff(np.sign(moves)) != 0)).mean() > 0.05
    has_many_levels = np.nanmax(column) - np.nanmin(column) > (_FEWEST_LEVELS - 1.5) * unit
    return unit if flickers or has_many_levels else 0.0


def _block_means(column: NDArray[Any], positions: NDArray[Any], size: int) -> NDArray[Any]:
    """The mean of each block of rows, in the middle of its values, with gaps between."""
    rows = np.flatnonzero(~np.isnan(column))
    _, blocks, counts = np.unique(np.cumsum(positions % size == 0)[rows], return_inverse=True, return_counts=True)
    means = np.full_like(column, np.nan)
    means[np.round(np.bincount(blocks, rows) / counts).astype(int)] = np.bincount(blocks, column[rows]) / counts
    return means


def unrounded(column: NDArray[Any], batch: SeriesBatch, unit: float) -> NDArray[Any]:
    """A spline through a column of the batch whose noise is mostly its rounding.

    Such errors are alike in neighbouring rows, so likelihood and validation both take them for signal. But their
    variance is known, so rows are pooled into ever longer blocks until the spline leaves most of it.
    """
    for size in _BLOCK_SIZES:
        means = _block_means(column, batch.positions, size)
        smoothed = Whittaker.of(means, batch.lengths)(means, batch.lengths)
        if _in_roundings(column - smoothed, unit) > _LEAST_LEFT:
            break
    return smoothed


def is_mostly_rounding(column: NDArray[Any], smoothed: NDArray[Any], unit: float) -> bool:
    """Whether little more than rounding was taken out, of a column that has no leaps for a spline to blur."""
    has_leaps = (abs(np.diff(column)) > 2.5 * unit).any()
    return not has_leaps and _in_roundings(column - smoothed, unit) < _MOST_LEFT


def _in_roundings(errors: NDArray[Any], unit: float) -> float:
    """Their mean square, over that of errors from rounding."""
    return float(12 * np.nanmean((errors / unit) ** 2))
