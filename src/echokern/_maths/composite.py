"""Several feature maps as one: side by side, or in layers where each reads the one before."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, DType
from .._devices.specs import CompositeSpec, OscillatorSpec, Part, ReservoirSpec, unit_gains
from .delays import DelayMap
from .feature_map import FeatureMap
from .oscillators import OscillatorMap
from .reservoir import ReservoirMap


def map_of(spec: Part, device: Device, dtype: DType) -> FeatureMap:
    if isinstance(spec, CompositeSpec):
        return CompositeMap(spec, device, dtype)
    if isinstance(spec, OscillatorSpec):
        return OscillatorMap(spec, device, dtype)
    return ReservoirMap(spec, device, dtype) if isinstance(spec, ReservoirSpec) else DelayMap(spec, device, dtype)


def _ranges(start: int, widths: list[int]) -> list[slice]:
    return [slice(begin, end) for begin, end in pairwise(accumulate(widths, initial=start))]


class CompositeMap(FeatureMap):
    """The state is every part's features, and then the rest of every part's state."""

    def __init__(self, spec: CompositeSpec, device: Device, dtype: DType) -> None:
        super().__init__(spec, device, dtype)
        self.parts = [map_of(part, device, dtype) for part in spec.parts]
        self.layered = spec.layered
        self._gains = [device.array(unit_gains(part), dtype) for part in spec.parts]
        self.n_features = sum(part.n_features for part in self.parts)
        self.state_size = sum(part.state_size for part in self.parts)
        # Each part's two ranges of columns in the state.
        self._feature_columns = _ranges(0, [part.n_features for part in self.parts])
        self._other_columns = _ranges(self.n_features, [part.state_size - part.n_features for part in self.parts])
        self.forgets = all(part.forgets for part in self.parts)
        self.memory = sum(part.memory for part in self.parts)

    def _split(self, states: Array) -> list[Array]:
        """A copy of each part's own states."""
        return [
            self.device.xp.concat([states[:, features], states[:, others]], axis=1)
            for features, others in zip(self._feature_columns, self._other_columns, strict=True)
        ]

    def _joined(self, part_states: list[Array]) -> Array:
        pairs = list(zip(self.parts, part_states, strict=True))
        features = [states[:, : part.n_features] for part, states in pairs]
        others = [states[:, part.n_features :] for part, states in pairs]
        return self.device.xp.concat(features + others, axis=1)

    def step(self, states: Array, inputs: Array) -> Array:
        part_states = self._split(states)
        for part, state, gains in zip(self.parts, part_states, self._gains, strict=True):
            part.advance(state, inputs)
            if self.layered:
                inputs = state[:, : part.n_features] * gains
        return self._joined(part_states)

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        """Unless they are fused, each part runs its own loop."""
        if self.loops:
            return super().scan(states, inputs, starts, lengths, out, column)
        if self.layered:
            return self._scan_layers(states, inputs, starts, lengths, out, column)
        part_states = [
            part.scan(state, inputs, starts, lengths, out, column + columns.start)
            for part, state, columns in zip(self.parts, self._split(states), self._feature_columns, strict=True)
        ]
        return self._joined(part_states)

    def _scan_layers(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        """A stretch of time passes through every layer before the next begins, which bounds the memory."""
        device = self.device
        part_states = self._split(states)
        stretch = max(1, device.block_bytes // 256 // (len(states) * self.n_features))
        for done in range(0, int(lengths.max()), stretch):
            steps = np.clip(lengths - done, 0, stretch)
            stretch_starts = np.cumsum(steps) - steps
            rows = device.array(np.repeat(starts + done - stretch_starts, steps) + np.arange(steps.sum()))
            layer_inputs = inputs[rows]
            for i, part in enumerate(self.parts):
                features = device.empty((len(rows), part.n_features), self.dtype)
                part_states[i] = part.scan(part_states[i], layer_inputs, stretch_starts, steps, features, 0)
                if out is not None:
                    first = column + self._feature_columns[i].start
                    out[rows, first : first + part.n_features] = device.array(features, out.dtype)
                layer_inputs = features * self._gains[i]
        return self._joined(part_states)

    def limit(self, states: Array, inputs: Array) -> float | None:
        inputs = abs(inputs).max().reshape(1, 1)
        if self.layered:  # a later layer reads features of about this size
            inputs = inputs + 1.0
        limits = [part.limit(each, inputs) for part, each in zip(self.parts, self._split(states), strict=True)]
        return max((max(limit, 1.0) for limit in limits if limit is not None), default=None)

    @property
    def lanes(self) -> int:
        return self.loops.lanes if self.loops else max(part.lanes for part in self.parts)
