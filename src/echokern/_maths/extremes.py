"""The least and the greatest value of each column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LONG_ROW = 256  # values: NumPy reduces rows of this length at full speed


def column_extremes(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Without gaps, and NaN for a column that has nothing else."""
    n_rows, width = values.shape
    rows_per_fold = _LONG_ROW // max(width, 1)
    if rows_per_fold < 2 or n_rows < 8 * rows_per_fold or not width:
        return np.fmin.reduce(values), np.fmax.reduce(values)
    # NumPy reduces narrow rows slowly, so many are laid side by side first.
    n_folded = n_rows - n_rows % rows_per_fold
    folded = values[:n_folded].reshape(-1, rows_per_fold * width)
    candidates = [
        np.fmin.reduce(folded).reshape(-1, width),
        np.fmax.reduce(folded).reshape(-1, width),
        values[n_folded:],
    ]
    return column_extremes(np.concatenate(candidates))
