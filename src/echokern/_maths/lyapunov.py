"""Lyapunov exponents of a closed loop, from a batch of nearby forecasts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import to_host
from .batch import SeriesBatch
from .feature_map import DivergenceError
from .predictor import Origin, Predictor

_NUDGE = 1e-6
_WIDEST_SPREAD = 6.0  # the logarithm of the most that one round should stretch, or squeeze, a difference
_ERASED = -15.0  # a difference that shrinks by this logarithm in a step is left as rounding alone
_LONGEST_ROUND, _SETTLING = 50, 0.05


def spectrum(predictor: Predictor, origin: Origin, count: int, n_steps: int) -> NDArray[Any]:
    """Per step. A point is a state and the row that it is about to read; `origin` is one, on the host."""
    device, size = predictor.features.device, origin.states.shape[1]
    point = np.append(origin.states, origin.last)
    directions = np.linalg.qr(np.random.default_rng(0).standard_normal((len(point), count)))[0].T
    totals, done, counted, length = np.zeros(count), 0, 0, 1
    while done < n_steps:
        # A readout may magnify a nudge in a direction that the data never took, so the first ones are smaller.
        nudge = _NUDGE * (1e-4 if done < 5 else 1)
        points = device.array(point + nudge * np.vstack([0 * point, directions]))
        start = Origin(points[:, :size] * 1.0, points[:, size:] * 1.0, origin.reach)
        ahead = predictor.run(start, device.zeros((count + 1, length, 0), float), length)
        if np.isnan(to_host(ahead[0])).any():
            raise DivergenceError(f"The forecast blew up near step {done}, so the model has no attractor.")
        y = device.xp.concat([start.last[:, None], device.xp.nan_to_num(ahead)], axis=1).reshape(-1, ahead.shape[2])
        end = predictor.move(SeriesBatch(y, y[:, :0], np.full(count + 1, length + 1)), start.states, origin.reach)
        points = np.hstack([to_host(end.states), to_host(end.last)])
        basis, upper = np.linalg.qr((points[1:] - points[0]).T / nudge)
        growth = np.log(np.maximum(abs(upper.diagonal()), 1e-12))
        if done >= _SETTLING * n_steps:
            totals, counted = totals + growth, counted + length
        point, directions, done = points[0], basis.T, done + length
        if done >= 5:
            length = int(
                np.clip(length * _WIDEST_SPREAD / max(abs(growth).max(), 1e-9), 1, min(length + 1, _LONGEST_ROUND))
            )
    return -np.sort(-np.where(totals < _ERASED * counted, -np.inf, totals / counted))
