"""The classifier: one label for each sequence."""

import copy
from collections.abc import Iterator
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
from .._devices import get_device
from .._devices.base import Array, to_host
from .._devices.cpu.blas_threads import blas_threads_for
from .._features.composite import Parallel
from .._features.reservoir import Reservoir
from .._features.transformer import Inputs, SeriesTransformer
from .._maths.pooling import n_pools, pooled
from .._maths.ridge import ridge
from .._maths.validation import leaving_one_out
from .._support import settings
from .base import Supervised

_ALPHAS = tuple(10.0 ** np.arange(-5, 2.5, 0.5))
_SHARPNESSES = np.geomspace(0.5, 60, 16)
_VALIDATED, _BLOCK = 1500, 2048  # sequences


class Classifier(ClassifierMixin, Supervised):
    """Give each sequence a label, by ridge regression on a summary of its features.

    The summary is their mean towards the start, their mean towards the end, and except for a kernel their maximum.

    Sequences are (n, T), (n, T, d), or a list of arrays or frames of any lengths. A model that was
    fitted on an (n, T) table takes other lengths only in a list. The cost is one pass over the rows,
    and a ridge fit with a row for each sequence. Memory does not grow with the number of sequences.

    Parameters
    ----------
    features
        A `Reservoir`, `RecurrentKernel` or other feature map. The default is 1,024 units in four reservoirs, whose time
        scales run from one row to a good part of a sequence.
    alpha
        The ridge penalty, for features whose variances sum to 1. "auto" is the best by leave-one-out validation, on up
        to 1,500 sequences.
    standardize
        Whether to give each input channel mean 0 and standard deviation 1.
    random_state
        The seed of the default reservoirs, and of the sequences that validate.
    device
        "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    classes_, alpha_, features_
        The labels, and the penalty and feature map that were used.
    validation_score_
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
        """Fit on sequences and a label for each."""
        model, series = copy.copy(self), oldest_first(read_sequences(X, "X"))
        model._begin(series, y)
        labels = column_or_1d(
            np.array(y.tolist()) if isinstance(y, pd.Series) and y.dtype.kind in "biu" and not y.hasnans else y,
            warn=True,
        )
        if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
            raise ValueError("y holds NaN or infinity, but every sequence needs a label.")
        check_classification_targets(labels)
        if len(labels) != len(series.lengths):
            raise ValueError(f"X holds {len(series.lengths)} sequences, but y has {len(labels)} labels.")
        model.classes_, codes = np.unique(labels, return_inverse=True)
        if len(model.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two.")
        model.table_ = _is_table(X, series)
        model.columns_ = names_of(X) if model.table_ else model.columns_
        model.n_features_in_ = int(series.lengths[0]) if model.table_ else series.width
        with blas_threads_for(0):
            model._learn(series, codes)
        self.__dict__.update(model.__dict__)
        return self

    def _learn(self, series: LabelledBatch, codes: NDArray[Any]) -> None:
        device, rng = get_device(self._device), settings.generator(self.random_state, "classifier")
        features = self.features if self.features is not None else _default(series, int(rng.integers(2**31)))
        inputs, targets = self._scaled(series.values), device.array(np.eye(len(self.classes_))[codes])
        self._features_ = clone(features)._fit(Inputs(inputs, series.lengths, np.ones(len(inputs), bool), self._device))
        feature_map, sample = self._map(self._features_), np.sort(rng.permutation(len(codes))[:_VALIDATED])

        def summaries(chosen: NDArray[Any]) -> Array:
            pools = pooled(feature_map, inputs, series.lengths, chosen)
            return device.xp.concat([feature_map.whiten(each) for each in pools], axis=1)

        first = summaries(sample)
        # Nystrom's features already have the kernel's own proportions.
        variances = to_host(first).var(0)
        variances = variances.mean() + 0 * variances if feature_map.whitens else variances + 1e-3 * variances.mean()
        gains = device.array(1 / np.sqrt(np.where(variances > 0, variances, 1) * len(variances)))
        self._validate(first * gains, targets[device.array(sample)], codes[sample])

        def blocks() -> Iterator[tuple[Array, Array]]:
            for begin in range(0, len(codes), _BLOCK):
                chosen = np.arange(begin, min(begin + _BLOCK, len(codes)))
                rows = (first if len(sample) == len(codes) else summaries(chosen)) * gains
                yield device.xp.concat([rows[:, :1] * 0 + 1, rows], axis=1), targets[begin : begin + _BLOCK]

        weights = ridge(device, blocks, len(codes), 1 + len(gains), [self.alpha_]).weights[0]
        slopes = (weights[1:] * gains[:, None]).reshape(n_pools(feature_map), feature_map.n_features, -1)
        self.weights_ = np.stack([to_host(feature_map.unwhiten(each)) for each in slopes])
        self.intercept_ = to_host(weights[0])
        feature_map.release()

    def _validate(self, rows: Array, targets: Array, codes: NDArray[Any]) -> None:
        """Choose alpha, and the factor that turns scores into log-odds, by the likelihood of left-out labels."""
        alphas = _ALPHAS if (given := settings.alpha(self.alpha)) is None else [max(given, 1e-12)]
        scores = leaving_one_out(get_device(self._device), rows, targets, alphas)
        # Platt's soft labels keep a perfect validation from claiming certainty.
        doubt = 1 / (len(codes) + 2)
        soft = to_host(targets) * (1 - doubt) + doubt / len(self.classes_)
        best = int(((scores - to_host(targets)) ** 2).sum((1, 2)).argmin())
        fits = (special.log_softmax(_SHARPNESSES[:, None, None] * scores[best], axis=2) * soft).sum((1, 2))
        self.alpha_ = float(alphas[best]) if given is None else given
        self.sharpness_ = float(_SHARPNESSES[fits.argmax()])
        self.validation_score_ = float((scores[best].argmax(1) == codes).mean())

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """(n, classes): a softmax of the ridge scores, whose temperature was fitted on left-out sequences."""
        self._require_fit()
        if self.table_:
            X = by_name(X, self.columns_, "X")
        elif is_list_of_series(X):
            X = [by_name(each, self.columns_, f"X[{i}]") for i, each in enumerate(X)]  # type: ignore[arg-type]
        series, owner = oldest_first(read_sequences(X, "X", len(self.scaling_.scale))), type(self).__name__
        if self.table_ and _is_table(X, series) and series.lengths[0] != self.n_features_in_:
            raise ValueError(
                f"X has {series.lengths[0]} features, but {owner} is expecting {self.n_features_in_} features as "
                "input. For sequences of another length, pass a list of arrays: list(np.asarray(X))."
            )
        feature_map, inputs, scores = self._map(self._features_), self._scaled(series.values), []
        for chosen in np.split(np.arange(len(series.lengths)), range(_BLOCK, len(series.lengths), _BLOCK)):
            pools, weights = (
                pooled(feature_map, inputs, series.lengths, chosen),
                feature_map.device.array(self.weights_),
            )
            scores.append(to_host(sum(map(feature_map.device.product, pools, weights))))
        return special.softmax(self.sharpness_ * (np.concatenate(scores) + self.intercept_), axis=1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest label of each sequence."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def _is_table(X: Any, series: LabelledBatch) -> bool:
    """Whether the sequences came as the rows of one (n, T) table, as scikit-learn's samples do."""
    return (
        series.width == 1
        and not np.ptp(series.lengths)
        and not is_list_of_series(X)
        and np.asarray(to_host(X)).ndim == 2
    )


def _default(series: LabelledBatch, seed: int) -> Parallel:
    leaks = np.geomspace(1, min(1, 4 / np.median(series.lengths)), 4)
    return Parallel([Reservoir(256, leak_rate=float(leak), random_state=seed + i) for i, leak in enumerate(leaks)])
