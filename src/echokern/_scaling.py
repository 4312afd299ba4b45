"""Standardising columns, safely at any offset and in any units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._devices.base import Array, Device


def mean_and_spread(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each column's mean and standard deviation, without NaNs. A constant one gets its value and 0."""
    columns = np.array(values.T, float, order="C")  # NumPy reduces narrow rows slowly
    gaps = np.isnan(columns)
    first = columns[np.arange(len(columns)), gaps.argmin(1)]
    columns -= first[:, None]
    size = np.maximum(np.fmax.reduce(abs(columns), 1), np.finfo(float).tiny)
    columns /= size[:, None]  # so that squares neither overflow nor vanish
    mean, std = (np.nanmean, np.nanstd) if gaps.any() else (np.mean, np.std)
    return first + mean(columns, 1) * size, std(columns, 1) * size


@dataclass(frozen=True, eq=False)
class Scaling:
    offset: NDArray[Any]
    scale: NDArray[Any]

    @classmethod
    def of(cls, values: NDArray[Any], standardize: bool) -> "Scaling":
        if not standardize:
            return cls(np.zeros(values.shape[1]), np.ones(values.shape[1]))
        mean, spread = mean_and_spread(values)
        return cls(mean, np.where(spread > 0, spread, 1.0))

    def apply(self, device: Device, values: Array, dtype: Any) -> Array:
        scaled = (device.array(values) - device.array(self.offset)) / device.array(self.scale)
        return device.array(scaled, dtype)

    def undo(self, device: Device, scaled: Array, dtype: Any) -> Array:
        """Back to the data's units and precision. `scaled` may be overwritten."""
        values = device.array(scaled, dtype) if scaled.itemsize < np.dtype(dtype).itemsize else scaled
        values *= device.array(self.scale, values.dtype)
        values += device.array(self.offset, values.dtype)
        return device.array(values, dtype)
