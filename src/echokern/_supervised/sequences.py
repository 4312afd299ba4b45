"""What the classifier and the sequence regressor share: all but their targets."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.labelled import by_name, names_of, oldest_first
from .._data.series import is_list_of_series, read_sequences
from .._devices import get_device
from .._devices.base import to_host
from .._devices.cpu.blas_threads import blas_threads_for
from .._features.oscillators import Oscillators
from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._maths.gaps import bridged, has_gaps
from .._maths.pooling import Pooling
from .._maths.training import without_known
from .._readout.sequences import SequenceFit, learn_sequences, sequence_outputs
from .._support import settings
from .base import Supervised

_MEMORIES_IN_A_SEQUENCE = 2
# The default filters for up to so many sequences. With more, the solve would take longer than the features.
_FILTERS = ((10_000, 512), (np.inf, 256))


class SequenceModel(Supervised, ABC):
    pooling_: Pooling

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        alpha: float | str = "auto",
        standardize: bool = True,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.standardize = standardize
        self.random_state = random_state
        self.device = device

    @abstractmethod
    def _encode(self, y: Any, n_sequences: int) -> NDArray[Any]:
        """Check `y` and note its form. Returns the targets, with a row for each sequence and columns of like size."""

    @abstractmethod
    def _validate(self, result: SequenceFit, targets: NDArray[Any]) -> None:
        """Note what the outputs for sequences that were left out show, whose targets these are."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on sequences, and the target of each.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths. NaN is a gap, or at either end only padding.
        y : array-like of shape (n,), or for a regressor (n, c)
            Labels of two classes or more, or numbers.

        Returns
        -------
        self
            This one, fitted.
        """
        model = copy.copy(self)  # so that a failure leaves this one as it was
        series = oldest_first(read_sequences(X, "X", gaps=True))
        model._set_up(series, y)
        targets = model._encode(y, len(series.lengths))
        model.table_ = _is_table(X, series)
        model.n_features_in_ = series.width
        if model.table_:
            model.columns_ = names_of(X)
            model.n_features_in_ = int(series.lengths[0])
        with blas_threads_for(0):
            model._learn(model._sequences(series), targets)
        self.__dict__.update(model.__dict__)
        return self

    def _learn(self, sequences: SeriesBatch, targets: NDArray[Any]) -> None:
        rng = settings.generator(self.random_state, "classifier")
        self._features_ = self._features_for(sequences.lengths, int(rng.integers(2**31)))._fit(sequences, self._device)
        # Thresholds need few digits, and oscillators are stable in single precision.
        dtype = np.dtype(np.float32 if isinstance(self._features_, Oscillators) else float)
        features = self._features_._map(self._device, dtype)
        result = learn_sequences(features, sequences, targets, settings.alpha(self.alpha), rng)
        self.pooling_ = result.pooling
        self.weights_ = result.weights
        self.intercept_ = result.intercept
        self.alpha_ = result.alpha
        self._validate(result, targets[result.validated])

    def _features_for(self, lengths: NDArray[Any], seed: int) -> SeriesTransformer:
        n_filters = next(count for most, count in _FILTERS if len(lengths) <= most)
        features = Oscillators(n_filters, random_state=seed) if self.features is None else clone(self.features)
        if isinstance(features, Oscillators) and settings.is_auto(features.memory):
            features.memory = max(2.0, float(np.median(lengths)) / _MEMORIES_IN_A_SEQUENCE)
        return features

    def _sequences(self, series: LabelledBatch) -> SeriesBatch:
        """Scaled, without their padding, and with their gaps bridged."""
        if not has_gaps(series.values):
            return without_known(self._scaled(series.values), series.lengths)
        values = to_host(series.values)
        numbers = np.arange(len(values))
        is_empty = np.isnan(values).all(axis=1)
        firsts = np.minimum.reduceat(np.where(is_empty, len(values), numbers), series.starts)
        lasts = np.maximum.reduceat(np.where(is_empty, -1, numbers), series.starts)
        if (lasts < 0).any():
            raise ValueError(f"Sequence {int(lasts.argmin())} of X is all NaN.")
        is_kept = (firsts.repeat(series.lengths) <= numbers) & (numbers <= lasts.repeat(series.lengths))
        lengths = lasts + 1 - firsts
        return without_known(bridged(get_device(self._device), self._scaled(values[is_kept]), lengths), lengths)

    def _outputs(self, X: Any) -> NDArray[Any]:
        """The readout's, with a row for each sequence."""
        sequences = self._sequences(self._read(X))
        features = self._features_._map(self._device, np.dtype(self.pooling_.dtype))
        with blas_threads_for(0):
            return sequence_outputs(features, self.pooling_, sequences, self.weights_) + self.intercept_

    def _read(self, X: Any) -> LabelledBatch:
        self._require_fit()
        if self.table_:
            X = by_name(X, self.columns_, "X")
        elif is_list_of_series(X):
            X = [by_name(each, self.columns_, f"X[{i}]") for i, each in enumerate(X)]
        series = oldest_first(read_sequences(X, "X", len(self.scaling_.scale), gaps=True))
        if self.table_ and _is_table(X, series) and series.lengths[0] != self.n_features_in_:
            raise ValueError(
                f"X has {series.lengths[0]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input. For sequences of another length, pass a list of arrays: list(np.asarray(X))."
            )
        return series

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _is_table(X: Any, series: LabelledBatch) -> bool:
    """Whether the sequences came as the rows of one (n, T) table, as scikit-learn's samples do."""
    return (
        series.width == 1
        and not np.ptp(series.lengths)
        and not is_list_of_series(X)
        and np.asarray(to_host(X)).ndim == 2
    )
