"""Choose the training steps that a kernel model keeps."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.specs import KernelSpec, Recursion

# A landmark is the state after this many rows, at no leak. Any state is a valid landmark, and one
# with this much history is close to a training state.
_HISTORY = 32


def landmarks_within(budget: float, n_rows: int) -> int:
    """All rows if their Gram matrix fits, or else as many as allow the four square matrices of a Nystrom fit."""
    return n_rows if 8 * n_rows**2 <= budget else max(1, math.isqrt(int(budget) // 32))


def select(
    rule: Recursion, inputs: NDArray[Any], lengths: NDArray[Any], usable: NDArray[Any], n_landmarks: int
) -> KernelSpec:
    """Space the landmarks evenly over the usable rows, and keep the rows that lead up to them."""
    rows = np.flatnonzero(usable)
    if n_landmarks >= len(rows):
        return KernelSpec(rule, inputs, lengths, rows, exact=True)
    rows = rows[np.linspace(0, len(rows) - 1, n_landmarks).round().astype(np.int64)]
    starts = np.cumsum(lengths) - lengths
    series = np.repeat(np.arange(len(lengths)), lengths)
    begins = np.maximum(rows + 1 - math.ceil(_HISTORY / rule.leak), starts[series[rows]])
    size = len(inputs) + 1
    # For each row, how many landmarks have it in their history.
    n_users = np.cumsum(np.bincount(begins, minlength=size) - np.bincount(rows + 1, minlength=size))
    kept = np.flatnonzero(n_users)
    breaks = np.flatnonzero((np.diff(kept) > 1) | (np.diff(series[kept]) > 0)) + 1
    return KernelSpec(rule, inputs[kept], np.diff([0, *breaks, len(kept)]), np.searchsorted(kept, rows))
