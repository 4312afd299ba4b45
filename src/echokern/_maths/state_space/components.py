"""A wide field is measured through its principal components."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_STATES = 24
_FEWEST_COLUMNS = 8
_FAINTEST = 1e-7  # a component's mean square, beside the first one's
_ROUNDING = 1e-12
_LEAST_SEEN = 0.02  # of each direction's square, in a row's values, for the row to count
_ROWS_AT_ONCE = 256


def count_components(mean_squares: NDArray[Any], noise: float, n_rows: int) -> int | None:
    """Those that stand above the noise, or None where the columns themselves are few enough and hardly more."""
    width = len(mean_squares)
    if width < _FEWEST_COLUMNS:
        rank = max(1, int((mean_squares > _ROUNDING * mean_squares[0]).sum()))
        return rank if rank < width else None  # a copy of a column must not vouch for its noise
    floor = min(noise, np.median(mean_squares)) * (1 + (width / n_rows) ** 0.5) ** 2  # Marchenko and Pastur's edge
    count = max(1, int((mean_squares > max(1.2 * floor, _FAINTEST * mean_squares[0])).sum()))
    is_reduced = count <= 0.7 * width and mean_squares[count:].mean() < 2 * noise + _FAINTEST * mean_squares[0]
    return min(count, MOST_STATES) if is_reduced or width > MOST_STATES else None


def has_few_dimensions(mean_squares: NDArray[Any], noise: float) -> bool:
    """Of more than `MOST_STATES` columns: whether that many components leave out only noise."""
    return bool(mean_squares[MOST_STATES:].mean() < 2 * noise)


def projected(values: NDArray[Any], basis: NDArray[Any]) -> NDArray[Any]:
    """`values @ basis`. A row with gaps gets its least-squares fit, or is all gaps if too few values are left."""
    is_present = ~np.isnan(values)
    components = np.where(is_present, values, 0) @ basis
    axes = basis / np.linalg.norm(basis[:, 0])
    partial_rows = np.flatnonzero(~is_present.all(axis=1))
    for first in range(0, len(partial_rows), _ROWS_AT_ONCE):
        rows = partial_rows[first : first + _ROWS_AT_ONCE]
        sizes, directions = np.linalg.eigh((axes.T * is_present[rows, None]) @ axes)
        sizes[sizes[:, 0] < _LEAST_SEEN] = np.nan
        components[rows] = np.einsum(
            "tij,tj->ti", directions, np.einsum("tji,tj->ti", directions, components[rows]) / sizes
        )
    return components
