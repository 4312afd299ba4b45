"""The regressor: one output for each time step."""

import copy
from dataclasses import replace
from itertools import cycle, product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin, clone

from .._data.batch import LabelledBatch
from .._data.labelled import aligned, by_name, names_of, oldest_first
from .._data.scaling import mean_and_std
from .._data.series import is_labelled, is_list_of_series, read_series
from .._devices import get_device
from .._devices.base import Array, LinearReadout, to_host
from .._devices.cpu.blas_threads import blas_threads_for
from .._features.composite import Parallel
from .._features.reservoir import Reservoir
from .._features.transformer import Inputs, SeriesTransformer
from .._maths.batch import SeriesBatch
from .._maths.closed_loop import read
from .._maths.drive import block_rows, drive, stream
from .._maths.gaps import alike_columns
from .._maths.normal_equations import Summary
from .._maths.training import TrainingSet
from .._maths.validation import across_folds
from .._readout.fitting import fit_ridge, placed
from .._support import settings
from .base import Supervised

_ALPHAS = tuple(10.0 ** np.arange(-15, 4, 1.5))
_FOLDS, _VALIDATED_ROWS, _MOST_VALIDATED = 4, 3000, 8  # the last counts groups of targets
# The default reservoirs are the best few of these, tried small.
_LEAKS, _DRIVES, _RADII = (1.0, 0.3, 0.1, 0.03), (0.015, 0.1, 0.6), (0.65, 0.9, 1.15)
_SMALL, _KEPT, _UNITS, _CLOSE = 100, 4, 256, 1.3


class Steps(NamedTuple):
    """Inputs and targets, row for row, of series end to end."""

    X: NDArray[Any]
    y: NDArray[Any]
    lengths: NDArray[Any]

    def settled(self, count: int) -> "Steps":
        """Each series begins with so many more copies of its first input, and has no targets for as long again."""
        starts = np.cumsum(self.lengths) - self.lengths
        repeats = np.ones(len(self.X), np.int64)
        repeats[starts] += count
        y, lengths = np.repeat(self.y, repeats, 0), self.lengths + count
        y[np.arange(len(y)) - np.repeat(np.cumsum(lengths) - lengths, lengths) < 2 * count] = np.nan
        return Steps(np.repeat(self.X, repeats, 0), y, lengths)

    def tail(self, count: int) -> "Steps":
        """Enough of the newest rows to hold `count` that have a target."""
        begin = int(np.flatnonzero(~np.isnan(self.y).all(1))[-count:][0])
        starts = np.cumsum(self.lengths) - self.lengths
        first = int(np.searchsorted(starts, begin, side="right")) - 1
        cut, y = max(int(starts[first]), begin - 500), self.y.copy()
        y[:begin] = np.nan
        return Steps(self.X[cut:], y[cut:], np.diff([cut, *starts[first + 1 :], len(y)]))

    def joined(self, other: "Steps", same_series: bool) -> "Steps":
        batch = SeriesBatch(*self).joined(SeriesBatch(*other), same_series)
        return Steps(batch.values, batch.known, batch.lengths)


class Regressor(RegressorMixin, Supervised):
    """Predict an output at each time step from the inputs so far: system identification and virtual sensors.

    `X` is one series or several, and `y` has a row for each of its rows. NaN in `y` is a missing
    target, and is skipped. The prediction is a linear function of `[features, input_weight * input]`,
    fitted by ridge regression in O(T F^2) time and O(F^2) memory. A series is taken to start from a
    system that has settled under its first input.

    Parameters
    ----------
    features
        A `Reservoir`, `RecurrentKernel` or other feature map. The default is 1,024 units in four reservoirs, whose
        leak, input scale and radius are chosen by validation.
    alpha
        The ridge penalty. "auto" is the best over four folds of the newest 3,000 rows.
    washout
        Rows at the start of each series that are not learned from. "auto" is a tenth of the shortest series, and at
        most 100.
    forgetting
        The factor by which a row's weight falls with each newer target, such as 0.999.
    standardize
        Whether to give each input mean 0 and standard deviation 1.
    input_weight
        The weight of the input beside the features. 0 leaves it out.
    random_state
        The seed of the default reservoirs.
    device
        "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    alpha_, washout_, features_
        The values and the feature map that were used.

    Examples
    --------
    >>> u = np.random.default_rng(0).normal(size=1200)
    >>> y = np.tanh(np.convolve(u, [0.3, 0.2, 0.1])[:1200])
    >>> Regressor().fit(u[:1000], y[:1000]).score(u[1000:], y[1000:]) > 0.99
    True
    """

    learning_state_: Steps | list[tuple[NDArray[Any], Summary]] | None  # the rows, or sums for each group of targets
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
        X = (
            [by_name(each, self.columns_, "X") for each in X]
            if is_list_of_series(X)
            else by_name(X, self.columns_, "X")
        )
        return oldest_first(read_series(X, "X", self.n_features_in_, owner=type(self).__name__))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on one series of inputs, (T,) or (T, d), and its targets, (T,) or (T, c); or on several."""
        model, series = copy.copy(self), oldest_first(read_series(X, "X"))
        model._begin(series, y)
        targets = _read_targets(series, y, None, None)
        model.n_features_in_, model.flat_ = series.width, targets.flat
        model.target_names_ = names_of(targets.items[0]) if targets.items else None
        model.washout_ = settings.washout(self.washout, int(series.lengths.min()))
        model.input_weight_ = settings.number("input_weight", self.input_weight)
        steps = _steps(series, targets).settled(model.washout_)
        for column in np.flatnonzero(np.isnan(steps.y).all(0))[:1]:
            raise ValueError(f"Column {column} of y has no values after a washout of {model.washout_} rows.")
        with blas_threads_for(0):
            features, model.alpha_ = model._choose(steps.tail(_VALIDATED_ROWS))
        model._learn(steps, features)
        self.__dict__.update(model.__dict__)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from more rows, as one fit on all would with the first fit's scaling and settings.

        One series continues the one before it. Otherwise the series are new ones.
        """
        if not hasattr(self, "readout_"):
            return self.fit(X, y)
        if self.learning_state_ is None:
            raise ValueError("This model was saved without what further learning needs: save with keep_learning=True.")
        model, series = copy.copy(self), self._read([X] if np.isscalar(X) else X)
        targets = _read_targets(series, [y] if np.isscalar(y) else y, self.target_names_, len(self.readout_.intercept))
        follows = series.form == "one" and self.state_ is not None
        steps = _steps(series, targets).settled(0 if follows else self.washout_)
        if isinstance(self.learning_state_, Steps):
            model._learn(self.learning_state_.joined(steps, follows), self._features_)
        else:
            model._add(steps, self.learning_state_, self.state_ if follows else None)
        self.__dict__.update(model.__dict__)
        return self

    def _fit_features(self, features: SeriesTransformer, steps: Steps) -> SeriesTransformer:
        usable = ~np.isnan(steps.y).all(1)
        return clone(features)._fit(Inputs(self._scaled(steps.X), steps.lengths, usable, self._device))

    def _training(self, features: SeriesTransformer, steps: Steps, start: Any = None) -> TrainingSet:
        """A forecaster's problem, where each series has one row before its first target and reads only `X`."""
        array, starts = get_device(self._device).array, np.cumsum(steps.lengths) - steps.lengths
        y, usable = array(np.insert(np.nan_to_num(steps.y), starts, 0, axis=0)), ~np.isnan(steps.y).any(1)
        rows, start = SeriesBatch(y, y[:, :0], steps.lengths + 1), None if start is None else array(start)
        return TrainingSet(self._map(features), rows, self._scaled(steps.X), usable, self.input_weight_, 1, start)

    def _errors(self, features: SeriesTransformer, steps: Steps, alphas: Any) -> NDArray[Any]:
        """Each alpha's error across the folds, summed over the targets."""
        fitted, groups = self._fit_features(features, steps), alike_columns(np.isnan(steps.y))[:_MOST_VALIDATED]
        steps_of = (steps._replace(y=steps.y[:, columns]) for columns in groups)
        return np.sum([self._group_errors(self._training(fitted, each), alphas) for each in steps_of], 0)

    def _group_errors(self, training: TrainingSet, alphas: Any) -> NDArray[Any]:
        if training.usable.sum() < 2:
            return np.zeros(len(alphas))
        device = training.features.device
        blocks = [(design * 1.0, targets) for design, targets in training.blocks()]
        design, targets = (device.xp.concat(each) for each in zip(*blocks, strict=True))
        std = mean_and_std(to_host(targets))[1]
        errors = across_folds(device, design, targets, _FOLDS, alphas) - to_host(targets)
        return ((errors / np.where(std, std, 1)) ** 2).mean(1).sum(1)

    def _choose(self, steps: Steps) -> tuple[SeriesTransformer, float]:
        features, alphas = self.features, _ALPHAS if (given := settings.alpha(self.alpha)) is None else [given]
        if features is None:
            seed = int(settings.generator(self.random_state, "regressor").integers(2**31))
            small = [
                Reservoir(_SMALL, leak_rate=leak, input_scale=size / steps.X.shape[1] ** 0.5, spectral_radius=radius)
                for leak, size, radius in product(_LEAKS, _DRIVES, _RADII)
            ]
            coarse = [self._errors(each.set_params(random_state=seed), steps, alphas[::2]) for each in small]
            least = np.min(coarse, 1)
            best = cycle(i for i in least.argsort(kind="stable") if least[i] <= _CLOSE * least.min())
            parts = [clone(small[next(best)]).set_params(n_units=_UNITS, random_state=seed + i) for i in range(_KEPT)]
            place = 2 * int(coarse[least.argmin()].argmin())
            features, alphas = Parallel(parts), alphas[max(0, place - 2) : place + 3]
        return features, float(alphas[self._errors(features, steps, alphas).argmin() if len(alphas) > 1 else 0])

    def _learn(self, steps: Steps, features: SeriesTransformer) -> None:
        self._features_ = self._fit_features(features, steps)
        self._add(steps, [(np.arange(steps.y.shape[1]), None)], None)

    def _add(self, steps: Steps, groups: list[Any], start: Any) -> None:
        """Targets that are missing in the same rows share a solve."""
        forgetting = settings.number("forgetting", self.forgetting, positive=True, most=1)
        feature_map, missing, memory, parts = self._map(self._features_), np.isnan(steps.y), [], []
        for columns, sums in groups:
            for places in (alike := alike_columns(missing[:, columns])):
                training = self._training(self._features_, steps._replace(y=steps.y[:, columns[places]]), start)
                earlier = sums.settled().of_targets(places) if sums and len(alike) > 1 else sums
                if forgetting < 1:
                    earlier = earlier and earlier.settled().faded(forgetting ** int(training.usable.sum()))
                    training.weights = forgetting ** (training.usable.sum() - training.usable.cumsum())
                if not earlier and (forgetting < 1 or (feature_map.exact and len(alike) > 1)):
                    earlier = Summary.of_nothing(training.width, len(places))
                fitted = fit_ridge(training, [self.alpha_], earlier)
                memory.append((columns[places], fitted.summary))
                parts.append(fitted.readouts[0])
        order = np.argsort(np.concatenate([columns for columns, _ in memory]))
        self.readout_ = LinearReadout(*(np.concatenate(each)[order] for each in zip(*parts, strict=True)))
        self.learning_state_ = memory if all(sums for _, sums in memory) else steps  # type: ignore[assignment]
        self.state_ = to_host(training.last) if len(steps.lengths) == 1 else None

    def predict(self, X: ArrayLike, *, follow: bool = False) -> Any:
        """An output for each row, shaped as `y` was and labelled as `X` is. The model is not changed.

        With `follow`, the rows come straight after the last that were learned from.
        """
        series = self._read(X)
        results = series.per_row(self._predictions(series, follow))
        if series.form == "array":
            return results[:, :, 0] if self.flat_ else results
        shaped = map(self._labelled, results if series.form == "list" else [results], series.items)
        return list(shaped) if series.form == "list" else next(shaped)

    def _predictions(self, series: LabelledBatch, follow: bool) -> Array:
        features = self._map(self._features_)
        if follow and (self.state_ is None or series.form != "one"):
            raise ValueError("follow=True continues one series, on a model that last learned from one.")
        device, inputs, lengths = features.device, self._scaled(series.values), series.lengths
        if follow:
            starts = device.array(self.state_)
        else:
            firsts = inputs[device.array(np.repeat(series.ends - lengths, self.washout_))]
            starts = drive(features, firsts, np.full(len(lengths), self.washout_), features.rest(len(lengths)))
        readout, out = placed(self.readout_, features), device.empty((len(inputs), len(self.readout_.intercept)), float)
        buffer = device.empty((block_rows(features, features.n_features, lengths), features.n_features), float)
        for begin, block in stream(features, inputs, lengths, buffer, 0, starts):
            with blas_threads_for(0):
                out[begin : begin + len(block)] = read(device, readout, block, inputs[begin : begin + len(block)])
        return out

    def _labelled(self, rows: Any, like: Any) -> Any:
        rows, names = rows[:, 0] if self.flat_ else rows, self.target_names_
        if not (is_labelled(like) and names and len(like) == len(rows)):
            return rows
        return pd.Series(rows, like.index, name=names[0]) if self.flat_ else pd.DataFrame(rows, like.index, names)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R squared, averaged over the targets, without the missing ones."""
        from sklearn.metrics import r2_score  # slow to import

        series = self._read(X)
        truth = to_host(_read_targets(series, y, self.target_names_, len(self.readout_.intercept)).values)
        predicted = to_host(self._predictions(series, False))
        weights = ~np.isnan(truth.T) * (1.0 if sample_weight is None else np.asarray(sample_weight))
        if not weights.any():
            raise ValueError("y has no values to score.")
        columns = zip(np.nan_to_num(truth.T), predicted.T, weights, strict=True)
        return float(
            np.mean([r2_score(true, guess, sample_weight=each) for true, guess, each in columns if each.any()])
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _steps(series: LabelledBatch, targets: LabelledBatch) -> Steps:
    return Steps(to_host(series.values).astype(float), to_host(targets.values).astype(float), series.lengths)


def _read_targets(series: LabelledBatch, y: Any, names: list[Any] | None, width: int | None) -> LabelledBatch:
    def lined_up(X: Any, y: Any) -> Any:
        return by_name(aligned(X, y, "y", columns=False), names, "y")

    flat = series.form == "array" and np.ndim(y) == 2
    if is_list_of_series(y) and len(y) == len(series.items):
        y = [lined_up(*pair) for pair in zip(series.items, y, strict=True)]
    elif series.form == "one":
        y = lined_up(series.items[0], y)
    targets = read_series(np.asarray(to_host(y))[:, :, None] if flat else y, "y", width, gaps=True)
    if len(targets.lengths) != len(series.lengths):
        raise ValueError(f"X holds {len(series.lengths)} series, but y holds {len(targets.lengths)}.")
    for i in np.flatnonzero(targets.lengths != series.lengths)[:1]:
        raise ValueError(
            f"{series.name('X', i)} has {series.lengths[i]} rows, but {targets.name('y', i)} has {targets.lengths[i]}."
        )
    return replace(targets, flat=flat or targets.flat)
