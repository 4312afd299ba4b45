"""Checks of single values from a file. `what` names the value in the error."""

from typing import Any

import numpy as np


def expect(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} does not fit the rest")


def expect_floats(array: Any, shape: tuple[int, ...], what: str, gaps: bool = False) -> None:
    """Finite numbers of this shape. With `gaps`, some may be NaN."""
    expect(array.shape == shape and array.dtype in (np.float32, np.float64), what)
    expect(not np.isinf(array).any() if gaps else np.isfinite(array).all(), what)


def expect_indices(array: Any, n_axes: int, stop: int, what: str) -> None:
    expect(array.ndim == n_axes and array.dtype.kind == "i" and array.size, what)
    expect(array.min() >= 0 and array.max() < stop, what)


def expect_lengths(lengths: Any, n_rows: int) -> None:
    """The lengths of series that have so many rows in all."""
    expect_indices(lengths, 1, n_rows + 1, "a length")
    expect(lengths.dtype == np.int64 and lengths.sum() == n_rows and lengths.min() > 0, "a length")
