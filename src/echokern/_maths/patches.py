"""A field cut into patches. One feature map runs on all of them at once, each with a state of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, LinearReadout, PatchReadout, copy_of
from .._devices.specs import PatchSpec
from .feature_map import FeatureMap


@dataclass(frozen=True, eq=False)
class Tiling:
    windows: NDArray[Any]  # (patches, w): the columns that each reads: its own, its halo's and the known inputs
    cores: NDArray[Any]  # (patches, p): the columns that each predicts

    @classmethod
    def of(cls, shape: tuple[int, ...], patch: int, halo: int, periodic: tuple[bool, ...], n_known: int) -> Tiling:
        """A last patch that does not fit overlaps the one before. An edge that does not wrap is repeated."""

        def columns(margin: int) -> NDArray[Any]:
            numbers = np.zeros((1, 1), np.int64)
            for size, wraps in zip(shape, periodic, strict=True):
                width = min(patch, size)
                firsts = np.minimum(np.arange(0, size, width), size - width)
                positions = firsts[:, None] + np.arange(-margin, width + margin)
                positions = positions % size if wraps else positions.clip(0, size - 1)
                numbers = (numbers[:, None, :, None] * size + positions[:, None]).reshape(
                    len(numbers) * len(positions), -1
                )
            return numbers

        windows = columns(halo)
        known = np.tile(np.prod(shape) + np.arange(n_known), (len(windows), 1))
        return cls(np.hstack([windows, known]), columns(0))

    @cached_property
    def sources(self) -> NDArray[Any]:
        """For each column of the field, its place among all the patches' predictions."""
        return np.unique(self.cores, return_index=True)[1]


class PatchMap(FeatureMap):
    """All of the state counts as features, which a `PatchReadout` sorts out. Only the closed loop is fused."""

    def __init__(self, inner: FeatureMap, spec: Any, tiling: Tiling) -> None:
        super().__init__(PatchSpec(spec, inner.state_size, tiling.windows), inner.device, inner.dtype)
        self.inner = inner
        self._tiling = tiling
        self.n_patches = len(tiling.windows)
        self.windows = inner.device.array(tiling.windows, np.int64)
        self.n_features = self.state_size = self.n_patches * inner.state_size
        self.forgets = False  # the patches already fill the device

    def step(self, states: Array, inputs: Array) -> Array:
        states = copy_of(states)
        self.advance(states, inputs)
        return states

    def advance(self, states: Array, inputs: Array) -> None:
        local = self.device.array(inputs[:, self.windows].reshape(-1, self.windows.shape[1]))
        self.inner.advance(states.reshape(len(local), -1), local)

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        """Only moves the states: a fit reads each patch's features from the inner map."""
        assert out is None
        stretch = max(1, self.device.block_bytes // 64 // (self.n_patches * self.windows.shape[1]))
        final_states = []
        for state, start, length in zip(states, starts.tolist(), lengths.tolist(), strict=True):
            state = state.reshape(self.n_patches, -1)
            for begin in range(start, start + length, stretch):
                rows = inputs[begin : min(begin + stretch, start + length)]
                local = by_patch(self, rows, self.windows)
                steps = np.full(self.n_patches, len(rows))
                state = self.inner.scan(state, local, np.cumsum(steps) - steps, steps, None, 0)
            final_states.append(state.reshape(1, -1))
        return self.device.xp.concat(final_states)

    def placed(self, readout: LinearReadout) -> PatchReadout:
        """`readout` has a first axis for the patches, of length 1 if they share it."""
        device = self.device
        sources = self._tiling.sources
        intercept = np.broadcast_to(readout.intercept, self._tiling.cores.shape).ravel()[sources]
        return PatchReadout(
            on_features=device.array(readout.on_features, self.dtype),
            on_inputs=device.array(readout.on_inputs, self.dtype),
            intercept=device.array(intercept, self.dtype),
            windows=self.windows,
            sources=device.array(sources),
        )


def by_patch(features: FeatureMap, rows: Array, columns: Array) -> Array:
    """The rows as each patch sees them, one patch after another."""
    return features.device.array(rows[:, columns].swapaxes(0, 1).reshape(-1, columns.shape[1]))
