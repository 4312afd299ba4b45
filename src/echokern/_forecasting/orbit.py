"""A forecaster's closed loop as a map of points, which is what its Lyapunov spectrum is measured on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import to_host
from .._maths.states import arrays_of, map_arrays
from .core import ForecasterCore


class Orbit:
    """A point holds the numbers of a state that the dynamics move, each in its usual size."""

    def __init__(self, model: ForecasterCore, state: Any) -> None:
        self._model = model
        self._state = map_arrays(lambda array: to_host(array)[:1], state)  # its other numbers keep count of time
        self._scales = [scale.ravel() for scale in arrays_of(model._state_scales(self._state))]
        self.start = self._points_of(self._state)[0]

    def advance(self, points: NDArray[Any], n_steps: int) -> NDArray[Any]:
        """The points, (n, size), so many steps later. All are NaN if the first blew up."""
        state = self._model._advance(self._state_at(points), np.zeros((len(points), n_steps, 0)))
        if state is None:
            return np.full_like(points, np.nan)
        self._state = map_arrays(lambda array: to_host(array)[:1], state)
        return self._points_of(state)

    def _points_of(self, state: Any) -> NDArray[Any]:
        flat = [to_host(array).reshape(len(array), -1) for array in arrays_of(state)]
        return np.hstack(
            [each[:, scale > 0] / scale[scale > 0] for each, scale in zip(flat, self._scales, strict=True)]
        )

    def _state_at(self, points: NDArray[Any]) -> Any:
        ends = np.cumsum([np.count_nonzero(scale) for scale in self._scales])
        pieces = zip(np.split(points, ends[:-1], axis=1), self._scales, strict=True)

        def filled(array: NDArray[Any]) -> NDArray[Any]:
            numbers, scale = next(pieces)
            flat = np.tile(array.ravel(), (len(points), 1))
            if scale.any():
                flat = flat.astype(float)  # single precision would lose the differences between the points
                flat[:, scale > 0] = numbers * scale[scale > 0]
            return flat.reshape(len(points), *array.shape[1:])

        return map_arrays(filled, self._state)
