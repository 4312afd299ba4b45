"""The classifier: one label for each sequence."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._data.batch import LabelledBatch
from .._data.labelled import by_name, names_of, oldest_first
from .._data.series import is_list_of_series, read_sequences
from .._devices.base import to_host
from .._devices.cpu.blas_threads import blas_threads_for
from .._features.composite import Parallel
from .._features.recurrent import Reservoir
from .._features.transformer import SeriesTransformer
from .._maths.training import without_known
from .._readout.classification import class_scores, learn_classes
from .._support import settings
from .base import Supervised


class Classifier(ClassifierMixin, Supervised):
    """Give each sequence a label, by ridge regression on a summary of its features.

    The summary is their mean towards the start, their mean towards the end, and except for a kernel their maximum.

    Sequences are (n, T), (n, T, d), or a list of arrays or frames of any lengths. A model that was
    fitted on an (n, T) table takes other lengths only in a list. The cost is one pass over the rows,
    and a ridge fit with a row for each sequence. Memory does not grow with the number of sequences.

    Parameters
    ----------
    features : feature map, optional
        A `Reservoir`, `RecurrentKernel` or other feature map. The default is 1,024 units in four reservoirs, whose time
        scales run from one row to a good part of a sequence.
    alpha : float or "auto", default="auto"
        The ridge penalty, for features whose variances sum to 1. "auto" is the best by leave-one-out validation, on up
        to 1,500 sequences.
    standardize : bool, default=True
        Whether to give each input channel mean 0 and standard deviation 1.
    random_state : int or None, default=0
        The seed of the default reservoirs, and of the sequences that validate.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, sorted.
    alpha_ : float
        The penalty that was used.
    features_ : feature map
        The fitted feature map.
    validation_score_ : float
        The leave-one-out accuracy.

    Examples
    --------
    >>> waves = [np.sin(speed * np.arange(length)) for speed in (0.2, 0.9) for length in range(30, 40)]
    >>> model = Classifier().fit(waves, ["slow"] * 10 + ["fast"] * 10)
    >>> model.predict([np.cos(0.85 * np.arange(50))]).tolist()
    ['fast']
    """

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

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on sequences and a label for each.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.
        y : array-like of shape (n,)
            The labels, of two classes or more.

        Returns
        -------
        Classifier
            This one, fitted.
        """
        model = copy.copy(self)  # so that a failure leaves this one as it was
        series = oldest_first(read_sequences(X, "X"))
        model._set_up(series, y)
        model.classes_, classes = np.unique(_read_labels(y, len(series.lengths)), return_inverse=True)
        if len(model.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two.")
        model.table_ = _is_table(X, series)
        model.n_features_in_ = series.width
        if model.table_:
            model.columns_ = names_of(X)
            model.n_features_in_ = int(series.lengths[0])
        with blas_threads_for(0):
            model._learn(series, classes)
        self.__dict__.update(model.__dict__)
        return self

    def _learn(self, series: LabelledBatch, classes: NDArray[Any]) -> None:
        rng = settings.generator(self.random_state, "classifier")
        features = _default_features(series, int(rng.integers(2**31))) if self.features is None else self.features
        sequences = without_known(self._scaled(series.values), series.lengths)
        self._features_ = clone(features)._fit(sequences, self._device)
        result = learn_classes(self._feature_map, sequences, classes, settings.alpha(self.alpha), rng)
        self.weights_ = result.weights
        self.intercept_ = result.intercept
        self.alpha_ = result.validation.alpha
        self.sharpness_ = result.validation.sharpness
        self.validation_score_ = result.validation.accuracy

    def _read(self, X: Any) -> LabelledBatch:
        self._require_fit()
        if self.table_:
            X = by_name(X, self.columns_, "X")
        elif is_list_of_series(X):
            X = [by_name(each, self.columns_, f"X[{i}]") for i, each in enumerate(X)]
        series = oldest_first(read_sequences(X, "X", len(self.scaling_.scale)))
        if self.table_ and _is_table(X, series) and series.lengths[0] != self.n_features_in_:
            raise ValueError(
                f"X has {series.lengths[0]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input. For sequences of another length, pass a list of arrays: list(np.asarray(X))."
            )
        return series

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return the probability of each class for each sequence.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.

        Returns
        -------
        ndarray of shape (n, classes)
            A softmax of the ridge scores, whose temperature was fitted on left-out sequences.
        """
        series = self._read(X)
        sequences = without_known(self._scaled(series.values), series.lengths)
        scores = class_scores(self._feature_map, sequences, self.weights_) + self.intercept_
        return special.softmax(self.sharpness_ * scores, axis=1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likeliest label of each sequence.

        Parameters
        ----------
        X : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def _read_labels(y: Any, n_sequences: int) -> NDArray[Any]:
    if isinstance(y, pd.Series) and y.dtype.kind in "biu" and not y.hasnans:
        y = np.array(y.tolist())  # scikit-learn would turn pandas' nullable types into floats
    labels = column_or_1d(y, warn=True)
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError("y holds NaN or infinity, but every sequence needs a label.")
    check_classification_targets(labels)
    if len(labels) != n_sequences:
        raise ValueError(f"X holds {n_sequences} sequences, but y has {len(labels)} labels.")
    return labels


def _is_table(X: Any, series: LabelledBatch) -> bool:
    """Whether the sequences came as the rows of one (n, T) table, as scikit-learn's samples do."""
    return (
        series.width == 1
        and not np.ptp(series.lengths)
        and not is_list_of_series(X)
        and np.asarray(to_host(X)).ndim == 2
    )


def _default_features(series: LabelledBatch, seed: int) -> Parallel:
    leaks = np.geomspace(1, min(1, 4 / np.median(series.lengths)), 4)
    return Parallel([Reservoir(256, leak_rate=float(leak), random_state=seed + i) for i, leak in enumerate(leaks)])
