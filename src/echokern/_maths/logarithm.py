"""A logarithm that any value can pass through, for columns that were never negative."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NEAREST_ZERO = 0.05  # a column is shifted until its least value is this share of its mean
_LARGEST_EXPONENT = 30.0


@dataclass(frozen=True, eq=False)
class Logarithm:
    """`log((y + shift) / knee)` above the knee, and its tangent below. A column whose knee is 0 is left alone."""

    shift: NDArray[Any]
    knee: NDArray[Any]

    @classmethod
    def of(cls, values: NDArray[Any], wanted: Any = True) -> Logarithm:
        present = ~np.isnan(values)
        least = np.fmin.reduce(values, 0)
        mean = np.where(present, values, 0).sum(0) / np.maximum(present.sum(0), 1)
        active = wanted & (least >= 0) & (mean > least)
        shift = np.where(active, np.maximum(_NEAREST_ZERO * mean - least, 0), 0)
        return cls(shift, np.where(active, (least + shift) / 2, 0))

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self.knee.any():
            return values
        ratio = (values + self.shift) / np.where(self.knee > 0, self.knee, 1)
        return np.where(self.knee > 0, np.log(np.maximum(ratio, 1)) + np.minimum(ratio - 1, 0), values)

    def slope(self, values: NDArray[Any]) -> NDArray[Any]:
        return 1 / np.where(self.knee > 0, np.maximum(values + self.shift, self.knee), 1)

    def undo(self, logs: NDArray[Any]) -> NDArray[Any]:
        """Never below zero, in the columns that have a logarithm."""
        if not self.knee.any():
            return logs
        ratio = np.exp(np.clip(logs, 0, _LARGEST_EXPONENT)) + np.minimum(logs, 0)
        return np.where(self.knee > 0, np.maximum(ratio * self.knee - self.shift, 0), logs)
