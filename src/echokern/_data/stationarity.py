"""Which columns only oscillate about one level, and so must not be given a trend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCKS = 8
_FEWEST_CROSSINGS = 3  # of the mean, in each block
_SIGNIFICANT = 3.5  # Student's t of the slope through the blocks' means
_NEGLIGIBLE = 0.02  # a rise over the whole series, in standard deviations


def is_stationary(values: NDArray[Any]) -> NDArray[Any]:
    """For each column: it crosses its mean all along, and its local means rise or fall by no more than chance."""
    return np.array([_is_stationary(column[~np.isnan(column)]) for column in values.T])


def _is_stationary(column: NDArray[Any]) -> bool:
    if len(column) < _BLOCKS * (_FEWEST_CROSSINGS + 1):
        return False
    blocks = np.array_split(column - column.mean(), _BLOCKS)
    if min(np.count_nonzero(np.diff(block > 0)) for block in blocks) < _FEWEST_CROSSINGS:
        return False
    means = np.array([block.mean() for block in blocks])
    places = np.arange(_BLOCKS) - (_BLOCKS - 1) / 2
    slope = places @ means / (places @ places)
    error = np.std(means - slope * places, ddof=2) / np.linalg.norm(places)
    return bool(abs(slope) < max(_SIGNIFICANT * error, _NEGLIGIBLE * column.std() / _BLOCKS))
