"""A field cut into patches. One feature map runs on all of them at once, each with a state of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, LinearReadout
from .closed_loop import read
from .feature_map import FeatureMap


@dataclass(frozen=True, eq=False)
class Tiling:
    windows: NDArray[
        Any
    ]  # (patches, w): the columns that each reads, which are its own, its halo's and the known inputs
    cores: NDArray[Any]  # (patches, p): the columns that each predicts

    @classmethod
    def of(cls, shape: tuple[int, ...], patch: int, halo: int, periodic: tuple[bool, ...], n_known: int) -> "Tiling":
        """A last patch that does not fit overlaps the one before. An edge that does not wrap is repeated."""

        def columns(margin: int) -> NDArray[Any]:
            numbers = np.zeros((1, 1), np.int64)
            for size, wraps in zip(shape, periodic, strict=True):
                width = min(patch, size)
                along = np.minimum(np.arange(0, size, width), size - width)[:, None] + np.arange(
                    -margin, width + margin
                )
                along = along % size if wraps else along.clip(0, size - 1)
                numbers = (numbers[:, None, :, None] * size + along[:, None]).reshape(len(numbers) * len(along), -1)
            return numbers

        windows = columns(halo)
        known = np.tile(np.prod(shape) + np.arange(n_known), (len(windows), 1))
        return cls(np.hstack([windows, known]), columns(0))

    @property
    def sources(self) -> NDArray[Any]:
        """For each column of the field, its place among all the patches' predictions."""
        return np.unique(self.cores, return_index=True)[1]


class PatchMap(FeatureMap):
    """The state is the patches' states, one after another. All of it counts as features, which `read` sorts out."""

    def __init__(self, inner: FeatureMap, tiling: Tiling) -> None:
        super().__init__(None, inner.device, inner.dtype)
        self.inner, self.n_patches = inner, len(tiling.windows)
        self.windows, self.sources = inner.device.array(tiling.windows), inner.device.array(tiling.sources)
        self.n_features = self.state_size = self.n_patches * inner.state_size
        self.forgets = False  # the patches already fill the device

    def step(self, states: Array, inputs: Array) -> Array:
        states = states * 1.0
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
        stretch, ends = max(1, self.device.block_bytes // 64 // (self.n_patches * self.windows.shape[1])), []
        for state, start, length in zip(states, starts.tolist(), lengths.tolist(), strict=True):
            state = state.reshape(self.n_patches, -1)
            for begin in range(start, start + length, stretch):
                rows = inputs[begin : min(begin + stretch, start + length)]
                local, steps = by_patch(self, rows, self.windows), np.full(self.n_patches, len(rows))
                state = self.inner.scan(state, local, np.cumsum(steps) - steps, steps, None, 0)
            ends.append(state.reshape(1, -1))
        return self.device.xp.concat(ends)

    def read(self, readout: LinearReadout, states: Array, inputs: Array) -> Array:
        """`readout` has a first axis for the patches, of length 1 if they share it."""
        features = states.reshape(len(states), self.n_patches, -1)[:, :, : self.inner.n_features]
        local = inputs[:, self.windows]
        if len(readout.intercept) == 1:
            flat = (each.reshape(-1, each.shape[2]) for each in (features, local))
            out = read(LinearReadout(*(part[0] for part in readout)), *flat)
        else:
            pairs = zip((features, local), readout[:2], strict=True)
            first, second = (values.swapaxes(0, 1) @ weights.swapaxes(1, 2) for values, weights in pairs)
            out = (first + second).swapaxes(0, 1) + readout.intercept
        return out.reshape(len(states), -1)[:, self.sources]


def by_patch(features: FeatureMap, rows: Array, columns: Array) -> Array:
    """The rows as each patch sees them, one patch after another."""
    return features.device.array(rows[:, columns].swapaxes(0, 1).reshape(-1, columns.shape[1]))
