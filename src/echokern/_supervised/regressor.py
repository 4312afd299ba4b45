"""The regressor: one output for each time step."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from .._data.batch import LabelledBatch
from .._data.labelled import by_name, names_of, oldest_first
from .._data.series import is_labelled, is_list_of_series, read_series
from .._devices.base import Array, LinearReadout, to_host
from .._devices.cpu.blas_threads import blas_threads_for
from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._maths.closed_loop import read
from .._maths.drive import block_rows, drive, stream
from .._readout.fitting import placed
from .._readout.regression import GroupSums, fit_features, learn_targets
from .._support import settings
from .base import Supervised
from .targets import newest_targets, paired, read_targets, with_washout
from .tuning import tune

_VALIDATED_ROWS = 3000


class Regressor(RegressorMixin, Supervised):
    """Predict an output at each time step from the inputs so far: system identification and virtual sensors.

    `X` is one series or several, and `y` has a row for each of its rows. NaN in `y` is a missing
    target, and is skipped. The prediction is a linear function of `[features, input_weight * input]`,
    fitted by ridge regression in O(T F^2) time and O(F^2) memory. A series is taken to start from a
    system that has settled under its first input.

    Parameters
    ----------
    features : feature map, optional
        A `Reservoir`, `RecurrentKernel` or other feature map. The default is 1,024 units in four reservoirs, whose
        leak, input scale and radius are chosen by validation.
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" is the best over four folds of the newest 3,000 rows.
    washout : int or "auto", default="auto"
        Rows at the start of each series that are not learned from. "auto" is a tenth of the shortest series, and at
        most 100.
    forgetting : float, default=1.0
        The factor by which a row's weight falls with each newer target, such as 0.999.
    standardize : bool, default=True
        Whether to give each input mean 0 and standard deviation 1.
    input_weight : float, default=1.0
        The weight of the input beside the features. 0 leaves it out.
    random_state : int or None, default=0
        The seed of the default reservoirs.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    alpha_ : float
        The penalty that was used.
    washout_ : int
        The washout that was used.
    features_ : feature map
        The fitted feature map.

    Examples
    --------
    >>> u = np.random.default_rng(0).normal(size=1200)
    >>> y = np.tanh(np.convolve(u, [0.3, 0.2, 0.1])[:1200])
    >>> Regressor().fit(u[:1000], y[:1000]).score(u[1000:], y[1000:]) > 0.99
    True
    """

    readout_: LinearReadout
    learning_state_: SeriesBatch | GroupSums | None  # a batch has the targets as values, and X as known inputs
    state_: NDArray[Any] | None  # after the newest row, if that was of a single series

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        alpha: float | str = "auto",
        washout: int | str = "auto",
        forgetting: float = 1.0,
        standardize: bool = True,
        input_weight: float = 1.0,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.washout = washout
        self.forgetting = forgetting
        self.standardize = standardize
        self.input_weight = input_weight
        self.random_state = random_state
        self.device = device

    def _read(self, X: Any) -> LabelledBatch:
        self._require_fit()
        if is_list_of_series(X):
            X = [by_name(each, self.columns_, "X") for each in X]
        else:
            X = by_name(X, self.columns_, "X")
        return oldest_first(read_series(X, "X", self.n_features_in_, owner=type(self).__name__))

    def _read_targets(self, series: LabelledBatch, y: Any) -> LabelledBatch:
        return read_targets(series, y, self.target_names_, len(self.readout_.intercept))

    def _with_scaled_inputs(self, rows: SeriesBatch) -> SeriesBatch:
        return rows.replacing(known=self._scaled(rows.known))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on inputs and their targets.

        Parameters
        ----------
        X : array-like of shape (T,), (T, d) or (n, T, d), or list of series
            The inputs: one series or several.
        y : array-like of shape (T,), (T, c), (n, T) or (n, T, c), or list of series
            The targets, row for row, with NaN where one is missing.

        Returns
        -------
        Regressor
            This one, fitted.
        """
        model = copy.copy(self)  # so that a failure leaves this one as it was
        series = oldest_first(read_series(X, "X"))
        model._set_up(series, y)
        targets = read_targets(series, y)
        model.n_features_in_ = series.width
        model.flat_ = targets.flat
        model.target_names_ = names_of(targets.items[0]) if targets.items else None
        model.washout_ = settings.washout(self.washout, int(series.lengths.min()))
        model.input_weight_ = settings.number("input_weight", self.input_weight)
        rows = with_washout(paired(series, targets), model.washout_)
        empty_columns = np.flatnonzero(np.isnan(rows.values).all(0))
        if len(empty_columns):
            raise ValueError(f"Column {empty_columns[0]} of y has no values after a washout of {model.washout_} rows.")
        with blas_threads_for(0):
            features, model.alpha_ = tune(
                model._with_scaled_inputs(newest_targets(rows, _VALIDATED_ROWS)),
                self.features,
                settings.alpha(self.alpha),
                input_weight=model.input_weight_,
                random_state=self.random_state,
                device_name=self._device,
            )
        model._features_ = features
        model._learn(rows)
        self.__dict__.update(model.__dict__)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from more rows, as one fit on all would with the first fit's scaling and settings.

        One series continues the one before it. Otherwise the series are new ones.

        Parameters
        ----------
        X : array-like of shape (T,), (T, d) or (n, T, d), or list of series
            The inputs: one series or several.
        y : array-like of shape (T,), (T, c), (n, T) or (n, T, c), or list of series
            The targets, row for row, with NaN where one is missing.

        Returns
        -------
        Regressor
            This one, fitted.
        """
        if not hasattr(self, "readout_"):
            return self.fit(X, y)
        if self.learning_state_ is None:
            raise ValueError("This model was saved without what further learning needs: save with keep_learning=True.")
        series = self._read([X] if np.isscalar(X) else X)
        rows = paired(series, self._read_targets(series, [y] if np.isscalar(y) else y))
        follows = series.form == "one" and self.state_ is not None
        if not follows:
            rows = with_washout(rows, self.washout_)
        model = copy.copy(self)
        if isinstance(self.learning_state_, SeriesBatch):
            model._learn(self.learning_state_.joined(rows, same_series=follows))
        else:
            model._learn(rows, self.learning_state_, self.state_ if follows else None)
        self.__dict__.update(model.__dict__)
        return self

    def _learn(self, rows: SeriesBatch, sums: GroupSums | None = None, start_state: Array = None) -> None:
        """Fit the features and the readout on these rows, or add them to `sums`."""
        scaled = self._with_scaled_inputs(rows)
        if sums is None:
            self._features_ = fit_features(self._features_, scaled, self._device)
        result = learn_targets(
            self._feature_map,
            scaled,
            self.alpha_,
            input_weight=self.input_weight_,
            forgetting=settings.number("forgetting", self.forgetting, positive=True, most=1),
            sums=sums,
            start_state=start_state,
        )
        self.readout_ = result.readout
        self.learning_state_ = result.sums or rows
        self.state_ = result.last_state

    def predict(self, X: ArrayLike, *, follow: bool = False) -> Any:
        """Return an output for each row. The model is not changed.

        Parameters
        ----------
        X : array-like of shape (T,), (T, d) or (n, T, d), or list of series
            The inputs: one series or several.
        follow : bool, default=False
            Whether the rows come straight after the last that were learned from.

        Returns
        -------
        array of shape (T,), (T, c), (n, T) or (n, T, c), or list of series
            Shaped as `y` was, and labelled as `X` is.
        """
        series = self._read(X)
        outputs = series.per_row(self._predict(series, follow))
        if series.form == "array":
            return outputs[:, :, 0] if self.flat_ else outputs
        if series.form == "list":
            return [self._labelled(each, like) for each, like in zip(outputs, series.items, strict=True)]
        return self._labelled(outputs, series.items[0])

    def _predict(self, series: LabelledBatch, follow: bool) -> Array:
        if follow and (self.state_ is None or series.form != "one"):
            raise ValueError("follow=True continues one series, on a model that last learned from one.")
        features = self._feature_map
        device = features.device
        inputs = self._scaled(series.values)
        states = device.array(self.state_) if follow else self._settled_states(series, inputs)
        readout = placed(self.readout_, features)
        out = device.empty((series.n_rows, len(self.readout_.intercept)), float)
        buffer = device.empty((block_rows(features, features.n_features, series.lengths), features.n_features), float)
        for begin, block in stream(features, inputs, series.lengths, buffer, 0, states):
            end = begin + len(block)
            with blas_threads_for(0):
                out[begin:end] = read(device, readout, block, inputs[begin:end])
        return out

    def _settled_states(self, series: LabelledBatch, inputs: Array) -> Array:
        """For each series, the state after a washout under its first input."""
        features = self._feature_map
        n_series = len(series.lengths)
        held_inputs = inputs[features.device.array(np.repeat(series.starts, self.washout_))]
        return drive(features, held_inputs, np.full(n_series, self.washout_), features.rest(n_series))

    def _labelled(self, outputs: Any, like: Any) -> Any:
        names = self.target_names_
        if self.flat_:
            outputs = outputs[:, 0]
        if not (is_labelled(like) and names and len(like) == len(outputs)):
            return outputs
        return pd.Series(outputs, like.index, name=names[0]) if self.flat_ else pd.DataFrame(outputs, like.index, names)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R squared, averaged over the targets, without the missing ones.

        Parameters
        ----------
        X : array-like of shape (T,), (T, d) or (n, T, d), or list of series
            The inputs: one series or several.
        y : array-like of shape (T,), (T, c), (n, T) or (n, T, c), or list of series
            The targets, row for row, with NaN where one is missing.
        sample_weight : array-like of shape (rows,), optional
            A weight for each row, with the series end to end.

        Returns
        -------
        float
            At best 1. Predicting each target's mean gives 0.
        """
        from sklearn.metrics import r2_score  # slow to import

        series = self._read(X)
        truth = to_host(self._read_targets(series, y).values)
        predicted = to_host(self._predict(series, follow=False))
        row_weights = 1.0 if sample_weight is None else np.asarray(sample_weight)
        scores = []
        for column in range(truth.shape[1]):
            weights = ~np.isnan(truth[:, column]) * row_weights
            if weights.any():
                scores.append(r2_score(np.nan_to_num(truth[:, column]), predicted[:, column], sample_weight=weights))
        if not scores:
            raise ValueError("y has no values to score.")
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
