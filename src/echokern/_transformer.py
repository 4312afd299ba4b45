"""What every feature map offers its users: `fit`, `transform` and `run`."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ._devices import get_device
from ._devices.base import Array, DType
from ._devices.specs import Spec
from ._maths.drive import check_bounded, drive
from ._maths.feature_map import FeatureMap
from ._series import Series, numbers, read_series


class Scratch(dict[Any, Any]):
    """A cache that is left behind when its owner is pickled or copied."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class SeriesTransformer(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    device: str
    _map_type: type[FeatureMap]

    @abstractmethod
    def _specify(self, n_inputs: int) -> Spec:
        """Check the settings, and make what they describe for inputs of this width."""

    def _fit_width(self, n_inputs: int) -> Self:
        get_device(self.device)
        self.spec_ = self._specify(n_inputs)
        self.n_features_in_ = n_inputs
        self._maps = Scratch()
        return self

    def _map(self, device: str, dtype: DType) -> FeatureMap:
        if (device, dtype) not in self._maps:
            self._maps[device, dtype] = self._map_type(self.spec_, get_device(device), dtype)
        return self._maps[device, dtype]

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Set up for inputs with the columns of `X`. Nothing is learned from its values."""
        return self._fit_width(read_series(X, "X").width)

    def transform(self, X: ArrayLike) -> Any:
        """The features after each row, from rest: (T, F), (n, T, F) or a list, as `X` is."""
        return self.run(X)[0]

    def run(self, X: ArrayLike, state: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the features after each row, and the last state, starting from `state` or from rest.

        A series run in parts, with each last state passed on, gives what it gives in one go. For
        several series, `state` has a row for each, or one row for all. The model is not changed.
        """
        check_is_fitted(self)
        series = read_series(X, "X", self.n_features_in_)
        features = self._map(self.device, series.dtype)
        inputs = features.device.array(series.values)
        states = _read_state(state, series, features)
        out = features.device.empty((len(inputs), features.n_features), series.dtype)
        last = drive(features, inputs, series.lengths, states, out)
        check_bounded(out, features.limit(states, inputs), series.lengths)
        return series.per_row(out), series.per_series(last)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _read_state(state: ArrayLike | None, series: Series, features: FeatureMap) -> Array:
    n, size = len(series.lengths), features.state_size
    states = features.rest(n)
    if state is not None:
        given = numbers(state, "state")
        if tuple(given.shape) not in ((size,), (1, size), (n, size)):
            expected = f"({size},)" + ("" if series.form == "one" else f" or ({n}, {size})")
            raise ValueError(f"state has shape {tuple(given.shape)}, but this model needs {expected}.")
        if not float(abs(given).max()) < np.inf:
            raise ValueError("state holds NaN or infinity.")
        states[...] = features.device.array(given, features.dtype)
    return states
