"""Lyapunov exponents of a map, from a batch of nearby points (Benettin et al., 1980)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .feature_map import DivergenceError

_NUDGE = 1e-6
# A readout may magnify a nudge in a direction that the data never took, so those of the first steps are smaller.
_FIRST_NUDGE = 1e-10
_FIRST_STEPS = 5
_MOST_GROWTH = 6.0  # the logarithm of the most that one round should stretch, or squeeze, a difference
_ERASED = -15.0  # a difference that shrinks by this logarithm in a step is left as rounding alone
_LONGEST_ROUND = 50  # steps
_SETTLING = 0.05  # the share of the steps that only let the directions settle

# Given points, (n, size), and a number of steps: the points after those, NaN if they blew up.
Advance = Callable[[NDArray[Any], int], NDArray[Any]]


def spectrum(advance: Advance, point: NDArray[Any], count: int, n_steps: int) -> NDArray[Any]:
    """The largest `count` exponents, per step, along the orbit of `point`."""
    directions = np.linalg.qr(np.random.default_rng(0).standard_normal((len(point), count)))[0].T
    totals = np.zeros(count)
    n_taken = 0
    n_counted = 0
    round_length = 1
    while n_taken < n_steps:
        nudge = _FIRST_NUDGE if n_taken < _FIRST_STEPS else _NUDGE
        points = advance(point + nudge * np.vstack([0 * point, directions]), round_length)
        if np.isnan(points[0]).any():
            raise DivergenceError(f"The forecast blew up near step {n_taken}, so the model has no attractor.")
        basis, upper = np.linalg.qr(np.nan_to_num(points[1:] - points[0]).T / nudge)
        growth = np.log(np.maximum(abs(upper.diagonal()), 1e-12))
        if n_taken >= _SETTLING * n_steps:
            totals += growth
            n_counted += round_length
        point = points[0]
        directions = basis.T
        n_taken += round_length
        if n_taken >= _FIRST_STEPS:
            suitable = round_length * _MOST_GROWTH / max(abs(growth).max(), 1e-9)
            round_length = int(np.clip(suitable, 1, min(round_length + 1, _LONGEST_ROUND)))
    return -np.sort(-np.where(totals < _ERASED * n_counted, -np.inf, totals / n_counted))
