"""The least and the greatest value of each column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LONG_ROW = 256


def column_extremes(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Without gaps, and NaN for a column that has nothing else."""
    n_rows, width = values.shape
    together = _LONG_ROW // max(width, 1)
    if together < 2 or n_rows < 8 * together or not width:
        return np.fmin.reduce(values), np.fmax.reduce(values)
    # NumPy reduces narrow rows slowly, so many are laid side by side first.
    whole = n_rows - n_rows % together
    folded = values[:whole].reshape(-1, together * width)
    ends = [np.fmin.reduce(folded).reshape(-1, width), np.fmax.reduce(folded).reshape(-1, width), values[whole:]]
    return column_extremes(np.concatenate(ends))
