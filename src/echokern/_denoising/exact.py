"""Tell a column that has no noise, because its values follow an exact rule."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from .rounding import rounding_unit

_TOLERANCE = 1e-6  # standard deviations
_LAGS = (3, 6, 12, 48)
_MOST_WINDOWS = 500
_FEWEST_MATCHES = 8


def is_exact(column: NDArray[Any], precision: float) -> bool:
    """`column` is standardised, with a gap between any two series. `precision` is that of its numbers."""
    tolerance = max(_TOLERANCE, 4 * precision)
    if any(_repeats(np.diff(column, order), tolerance) for order in (1, 4)):
        return True
    return not rounding_unit(column) and (_is_piecewise(column, tolerance) or _recurs(column, tolerance))


def _recurs(column: NDArray[Any], tolerance: float) -> bool:
    """Whether each value is a linear function of those around it, as with sines, polynomials and smooth flows."""
    n_gaps = np.append(0, np.isnan(column).cumsum())
    for lags in _LAGS:
        starts = np.flatnonzero(n_gaps[lags + 1 :] == n_gaps[: -lags - 1])
        if len(starts) < 2 * lags:
            break
        windows = sliding_window_view(column, lags + 1)
        sample = windows[starts[:: 1 + len(starts) // _MOST_WINDOWS]]
        rule = np.linalg.svd(sample, full_matrices=False)[2][-1]  # of unit length, so white noise passes it whole
        if np.sqrt(np.mean(np.correlate(column, rule)[starts] ** 2)) < tolerance:
            return True
    return False


def _repeats(changes: NDArray[Any], tolerance: float) -> bool:
    """Whether the changes come again after some period, as those of a fixed season on a smooth trend do."""
    is_present = ~np.isnan(changes)
    if is_present.sum() < 2 * _FEWEST_MATCHES:
        return False
    size = fft.next_fast_len(2 * len(changes), real=True)
    filled = np.nan_to_num(changes)
    ones, firsts, squares = fft.rfft([is_present, filled, filled**2], size)
    spectra = [abs(ones) ** 2, abs(firsts) ** 2, 2 * (squares * ones.conj()).real]
    pairs, products, energy = fft.irfft(spectra, size)[:, 1 : len(changes) // 2 + 2]
    # Stretches that are merely flat match at any distance.
    is_telling = (pairs > _FEWEST_MATCHES - 0.5) & (energy > 0.5 * (filled @ filled) * pairs / is_present.sum())
    return bool((is_telling & (energy - 2 * products < pairs * tolerance**2)).any())


def _is_piecewise(column: NDArray[Any], tolerance: float) -> bool:
    """Whether it is made of flat, straight or smooth pieces, with lone breaks between them."""
    for order in range(1, 9):
        differences = np.diff(column, order)
        is_break = abs(differences[~np.isnan(differences)]) > 2**order * tolerance
        if len(is_break) >= _FEWEST_MATCHES and is_break.mean() < 0.4:
            return bool(np.convolve(is_break, np.ones(2 * order + 2)).max() < 2 * order + 2)
    return False
