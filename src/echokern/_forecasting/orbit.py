"""A forecaster's closed loop as a map of points, which is what its Lyapunov spectrum is measured on."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import to_host
from .._maths.states import arrays_of, map_arrays
from .core import ForecasterCore


class Orbit:
    """A point holds the numbers of a state that the dynamics move, each in its usual size."""

    def __init__(self, model: ForecasterCore, state: Any, inputs: NDArray[Any]) -> None:
        self._model = model
        self._inputs = inputs  # (k,): held throughout
        self._state = map_arrays(lambda array: to_host(array)[:1], state)  # its other numbers keep count of time
        scales = [scale.ravel() for scale in arrays_of(model._state_scales(self._state))]
        self._is_moving = [scale > 0 for scale in scales]
        self._scale = np.concatenate(scales)[np.concatenate(self._is_moving)]
        self._edges = np.cumsum([0, *map(np.count_nonzero, scales)]).tolist()
        self.start = self._points_of(self._state)[0]

    def advance(self, points: NDArray[Any], n_steps: int) -> NDArray[Any]:
        """The points, (n, size), so many steps later. All are NaN if the first blew up."""
        state = self._model._advance(self._state_at(points), np.tile(self._inputs, (len(points), n_steps, 1)))
        if state is None:
            return np.full_like(points, np.nan)
        self._state = map_arrays(to_host, state)
        return self._points_of(self._state)

    def _points_of(self, state: Any) -> NDArray[Any]:
        pairs = zip(arrays_of(state), self._is_moving, strict=True)
        return np.concatenate([array.reshape(len(array), -1)[:, moving] for array, moving in pairs], 1) / self._scale

    def _state_at(self, points: NDArray[Any]) -> Any:
        numbers = points * self._scale
        pieces = zip(pairwise(self._edges), self._is_moving, strict=True)

        def filled(array: NDArray[Any]) -> NDArray[Any]:
            (begin, end), is_moving = next(pieces)
            copies = array[:1].repeat(len(points), axis=0)
            if end > begin:
                copies = copies.astype(float)  # single precision would lose the differences between the points
                copies.reshape(len(points), -1)[:, is_moving] = numbers[:, begin:end]
            return copies

        return map_arrays(filled, self._state)
