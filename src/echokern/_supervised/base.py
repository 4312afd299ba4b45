"""What the regressors and the classifier share: a feature map on standardised inputs."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._data.batch import LabelledBatch
from .._data.labelled import FittedColumns, names_of
from .._data.scaling import Scaling
from .._devices import get_device
from .._devices.base import Array, to_host
from .._features.transformer import SeriesTransformer, learnable
from .._maths.gaps import has_gaps
from .._persistence.saveable import Saveable


class Supervised(FittedColumns, Saveable, BaseEstimator):
    _fitted_mark = "scaling_"
    features: SeriesTransformer | None
    alpha: float | str
    standardize: bool
    device: str
    _features_: SeriesTransformer

    def _set_up(self, series: LabelledBatch, y: Any) -> None:
        """Check what every fit needs, and take the names and the scaling of the inputs."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if self.features is not None:
            learnable(self.features)
        is_empty = np.isnan(to_host(series.values)).all(axis=0) if has_gaps(series.values) else []
        if np.any(is_empty):
            raise ValueError(f"Channel {int(np.argmax(is_empty))} of X has no values.")
        first = series.items[0] if series.items else None
        self.columns_ = names_of(first) if getattr(first, "ndim", 0) == 2 else None
        self.scaling_ = Scaling.of(to_host(series.values), self.standardize)

    @property
    def _device(self) -> str:
        if self.features is not None and self.device == "cpu":
            return self.features.device
        return self.device

    def _scaled(self, values: NDArray[Any]) -> Array:
        return self.scaling_.apply(get_device(self._device), values, float)

    @property
    def features_(self) -> Any:
        """A copy of the fitted feature map."""
        return copy.copy(self._features_)
