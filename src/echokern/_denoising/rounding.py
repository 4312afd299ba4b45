"""Columns that an instrument has rounded to a coarse unit, so that they look like steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST_MOVES = 8
_FEWEST_LEVELS = 6  # with fewer, they are taken for states
_SLOW = 0.3  # the share of rows in which a slow column moves
_PERSISTENT = 0.65  # the share of moves that go the way of the last, where there is little noise to dither them


def _moves(column: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows after which it changes, and by how much."""
    changes = np.nan_to_num(np.diff(column))
    rows = np.flatnonzero(changes)
    return rows, changes[rows]


def rounding_unit(column: NDArray[Any]) -> float:
    """The unit, if the column often rests, moves both ways by it, and flickers or has many levels. Otherwise 0."""
    rows, moves = _moves(column)
    n_rests = (np.diff(column) == 0).sum()
    if len(moves) < _FEWEST_MOVES or n_rests < len(moves) / 2 or not moves.min() < 0 < moves.max():
        return 0.0
    unit = float(abs(moves).min())
    if np.median(abs(moves)) > 1.01 * unit:
        return 0.0
    flickers = ((np.diff(rows) == 1) & (np.diff(np.sign(moves)) != 0)).mean() > 0.05
    has_many_levels = np.nanmax(column) - np.nanmin(column) > (_FEWEST_LEVELS - 1.5) * unit
    return unit if flickers or has_many_levels else 0.0


def crossings(column: NDArray[Any]) -> NDArray[Any] | None:
    """A slow rounded column with gaps in all rows but those where it passes between two levels. None for any other.

    Its errors are alike in neighbouring rows, so a smoother would follow them. At a crossing there is hardly any.
    """
    rows, moves = _moves(column)
    if not rounding_unit(column) or len(rows) > _SLOW * np.isfinite(column).sum():
        return None
    if (np.diff(np.sign(moves)) == 0).mean() < _PERSISTENT or abs(moves).max() > 1.5 * abs(moves).min():
        return None
    thinned = np.full_like(column, np.nan)
    thinned[rows + np.arange(len(rows)) % 2] = column[rows] + moves / 2  # before and after in turn, so as not to lag
    return thinned
