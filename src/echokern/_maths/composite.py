"""Several feature maps as one: side by side, or in layers where each reads the one before."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, DType
from .._devices.specs import CompositeSpec, DelaySpec, ReservoirSpec, unit_gains
from .delays import DelayMap
from .feature_map import FeatureMap
from .reservoir import ReservoirMap


def map_of(spec: ReservoirSpec | DelaySpec | CompositeSpec, device: Device, dtype: DType) -> FeatureMap:
    if isinstance(spec, CompositeSpec):
        return CompositeMap(spec, device, dtype)
    return ReservoirMap(spec, device, dtype) if isinstance(spec, ReservoirSpec) else DelayMap(spec, device, dtype)


class CompositeMap(FeatureMap):
    """The state is every part's features, and then the rest of every part's state."""

    def __init__(self, spec: CompositeSpec, device: Device, dtype: DType) -> None:
        super().__init__(spec, device, dtype)
        self.parts = [map_of(part, device, dtype) for part in spec.parts]
        self.layered = spec.layered
        self._gains = [device.array(unit_gains(part), dtype) for part in spec.parts]
        self._firsts = np.cumsum([0, *(part.n_features for part in self.parts)]).tolist()
        self._rests = np.cumsum(
            [self._firsts[-1], *(part.state_size - part.n_features for part in self.parts)]
        ).tolist()
        self.n_features = self._firsts[-1]
        self.state_size = self._rests[-1]
        self.forgets = all(part.forgets for part in self.parts)
        self.memory = sum(part.memory for part in self.parts)

    def _split(self, states: Array) -> Iterator[Array]:
        for i in range(len(self.parts)):
            pieces = states[:, self._firsts[i] : self._firsts[i + 1]], states[:, self._rests[i] : self._rests[i + 1]]
            yield self.device.xp.concat(pieces, axis=1)

    def _joined(self, states: list[Array]) -> Array:
        pairs = list(zip(states, (part.n_features for part in self.parts), strict=True))
        return self.device.xp.concat([*(each[:, :n] for each, n in pairs), *(each[:, n:] for each, n in pairs)], axis=1)

    def step(self, states: Array, inputs: Array) -> Array:
        own = list(self._split(states))
        for part, state, gains in zip(self.parts, own, self._gains, strict=True):
            part.advance(state, inputs)
            inputs = state[:, : part.n_features] * gains if self.layered else inputs
        return self._joined(own)

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        """Unless they are fused, each part runs its own loop. Layers then take a stretch of time at once."""
        if self.loops:
            return super().scan(states, inputs, starts, lengths, out, column)
        own = list(self._split(states))
        device = self.device
        if not self.layered:
            parts = zip(self.parts, own, self._firsts, strict=False)
            return self._joined(
                [part.scan(each, inputs, starts, lengths, out, column + at) for part, each, at in parts]
            )
        stretch = max(1, device.block_bytes // 256 // (len(states) * self.n_features))
        for done in range(0, int(lengths.max()), stretch):
            steps = np.clip(lengths - done, 0, stretch)
            packed = np.cumsum(steps) - steps
            rows = device.array(np.repeat(starts + done - packed, steps) + np.arange(steps.sum()))
            passed = inputs[rows]
            for i, part in enumerate(self.parts):
                features = device.empty((len(rows), part.n_features), self.dtype)
                own[i] = part.scan(own[i], passed, packed, steps, features, 0)
                if out is not None:
                    out[rows, column + self._firsts[i] : column + self._firsts[i + 1]] = device.array(
                        features, out.dtype
                    )
                passed = features * self._gains[i]
        return self._joined(own)

    def limit(self, states: Array, inputs: Array) -> float | None:
        inputs = abs(inputs).max().reshape(1, 1) + float(self.layered)
        limits = [part.limit(each, inputs) for part, each in zip(self.parts, self._split(states), strict=True)]
        return max((max(limit, 1.0) for limit in limits if limit is not None), default=None)

    @property
    def lanes(self) -> int:
        return self.loops.lanes if self.loops else max(part.lanes for part in self.parts)
