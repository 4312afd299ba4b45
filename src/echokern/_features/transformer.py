"""What every feature map offers its users: `fit`, `transform` and `run`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from .._data.batch import LabelledBatch
from .._data.labelled import FittedColumns, by_name, oldest_first
from .._data.series import numbers, read_series, refuse_transposed
from .._devices import get_device
from .._devices.base import Array, DType
from .._devices.specs import Spec
from .._maths.drive import check_bounded, drive
from .._maths.feature_map import FeatureMap
from .._persistence.saveable import Saveable
from .._support import settings

_STREAMED_BYTES = 256 << 20


class Scratch(dict[Any, Any]):
    """A cache that is left behind when its owner is pickled or copied."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class Inputs(NamedTuple):
    """What a feature map is fitted on."""

    values: Array  # series end to end
    lengths: NDArray[Any]
    usable: NDArray[Any]  # the rows that a readout will learn from
    device: str

    @property
    def width(self) -> int:
        return int(self.values.shape[1])


class SeriesTransformer(FittedColumns, Saveable, TransformerMixin, BaseEstimator, ABC):
    _fitted_mark = "spec_"
    device: str
    _map_type: Callable[..., FeatureMap]
    _spec_type: type[Spec]

    @abstractmethod
    def _specify(self, inputs: Inputs) -> Spec:
        """Check the settings, and make what they describe for these inputs."""

    @property
    def _min_history(self) -> int:
        """Input rows before the first that gives meaningful features."""
        return 0

    def _fit(self, inputs: Inputs) -> Self:
        get_device(inputs.device)
        self.spec_ = self._specify(inputs)
        self.n_features_in_ = inputs.width
        self.columns_ = None
        self._maps = Scratch()
        return self

    def _map(self, device: str, dtype: DType) -> FeatureMap:
        if (device, dtype) not in self._maps:
            self._maps[device, dtype] = self._map_type(self.spec_, get_device(device), dtype)
        return self._maps[device, dtype]

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Set up for inputs like `X`. A kernel takes its landmarks from it, and other maps only its width."""
        series = read_series(X, "X")
        if 1 < len(series.values) < 20 and series.width >= 1000:
            refuse_transposed(series, "X")
        self._fit(Inputs(series.values, series.lengths, np.ones(len(series.values), bool), self.device))
        self.columns_ = list(X.columns) if isinstance(X, pd.DataFrame) else None
        return self

    def transform(self, X: ArrayLike) -> Any:
        """The features after each row, from rest: (T, F), (n, T, F) or a list, as `X` is."""
        return self.run(X)[0]

    def run(self, X: ArrayLike, state: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the features after each row, and the last state, starting from `state` or from rest.

        A series run in parts, with each last state passed on, gives what it gives in one go. For
        several series, `state` has a row for each, or one row for all. The model is not changed.
        """
        self._require_fit()
        series = read_series(by_name(X, self.columns_, "X"), "X", self.n_features_in_, owner=type(self).__name__)
        features = self._map(self.device, oldest_first(series).dtype)
        inputs = features.device.array(series.values)
        states = _read_state(state, series, features)
        shape = len(inputs), features.n_features
        size, advice = shape[0] * shape[1] * series.dtype.itemsize, "Run it in parts, with stream."
        features.device.require(size, f"A result of {shape[0]:,} by {shape[1]:,} features", advice)
        out = features.device.empty(shape, series.dtype)
        last = self._drive(features, inputs, series.lengths, states, out)
        check_bounded(out, features.limit(states, inputs), series.lengths)
        return series.per_row(features.device.array(features.whiten(out), series.dtype)), series.per_series(last)

    def stream(self, X: ArrayLike, rows: int | None = None) -> Iterator[Any]:
        """Yield the features of one series a few rows at a time: by default, as many as take 256 MB."""
        self._require_fit()
        series = read_series(by_name(X, self.columns_, "X"), "X", self.n_features_in_)
        if series.form != "one":
            raise ValueError("stream takes one series. Call it for each.")
        size = self._map(self.device, oldest_first(series).dtype).n_features * series.dtype.itemsize
        count, state = max(1, _STREAMED_BYTES // size) if rows is None else settings.whole("rows", rows), None
        if getattr(self, "redraw", False) and count < len(series.values):
            raise ValueError("A reservoir with redraw=True starts its draws anew in each call, so it cannot stream.")
        for begin in range(0, len(series.values), count):
            features, state = self.run(series.values[begin : begin + count], state)
            yield features

    def _drive(self, features: FeatureMap, inputs: Array, lengths: NDArray[Any], states: Array, out: Array) -> Array:
        return drive(features, inputs, lengths, states, out)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Names such as "reservoir0", for scikit-learn's `set_output`."""
        self._require_fit()
        count = self._map(self.device, np.dtype(float)).n_features
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(count)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def learnable(features: Any) -> SeriesTransformer:
    if not isinstance(features, SeriesTransformer):
        raise ValueError(f"features must be a feature map such as ek.Reservoir(), not {features!r}.")
    if getattr(features, "redraw", False):
        raise ValueError("A readout cannot be learned on weights that change at each step; set redraw=False.")
    return features


def _read_state(state: ArrayLike | None, series: LabelledBatch, features: FeatureMap) -> Array:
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
