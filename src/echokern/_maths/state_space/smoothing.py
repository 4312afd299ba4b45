"""The likeliest states behind some rows, where the dynamics are known."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..batch import SeriesBatch
from .dynamics import Dynamics
from .linearised import Linearised

_ADDED_PROCESS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 0.0, 0.0)  # in each step, beside the measurement noise
_WINDOW = 9  # rows
_ASTRAY = 5.0  # a mean squared misfit over that window, in variances


def smoothed_states(dynamics: Dynamics, rows: SeriesBatch) -> NDArray[Any]:
    """They start as the filter's, and Gauss-Newton steps draw them ever closer to the dynamics.

    Where those steps go astray, the filter's states are kept.
    """
    filtered = dynamics.follow(rows).means
    states = filtered
    low = np.minimum(dynamics.reach[0], filtered)
    high = np.maximum(dynamics.reach[1], filtered)
    is_linear = dynamics.is_linear  # then one undamped step is exact
    for added in [0.0] if is_linear else _ADDED_PROCESS:
        loosened = replace(dynamics, process=dynamics.process + added * dynamics.usual_noise)
        corrections = Linearised(loosened, rows, states, np.inf if is_linear else 1.0).smoothed().corrections
        states = np.clip(states + np.nan_to_num(corrections), low, high)
    is_astray = _misfits(dynamics, rows, states) > _ASTRAY + 2 * _misfits(dynamics, rows, filtered)
    return np.where(is_astray[:, None], filtered, states)


def _misfits(dynamics: Dynamics, rows: SeriesBatch, states: NDArray[Any]) -> NDArray[Any]:
    squares = np.nan_to_num(rows.values - states[:, : rows.width]) ** 2 / dynamics.measurement
    return ndimage.convolve1d(squares.mean(axis=1), np.full(_WINDOW, 1 / _WINDOW))
