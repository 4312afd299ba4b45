"""The forecaster: a feature map, a readout, and the loop between them."""

import copy
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.scaling import mean_and_std
from .._data.schema import Schema
from .._data.series import NothingToLearnError
from .._devices import get_device
from .._devices.base import LinearReadout
from .._features.reservoir import Reservoir
from .._features.transformer import SeriesTransformer, learnable
from .._maths.batch import SeriesBatch
from .._maths.origins import stays_in_range
from .._maths.predictor import Origin, Predictor
from .._readout.fitting import RegressorReadout, placed
from .._readout.learning import FitSettings, KeptRows, Learned, learn
from .._support import settings
from . import intake
from .adjusted import Adjusted
from .base import BaseForecaster, read_training
from .ensemble import Ensemble
from .stepping import SteppingForecaster
from .tiers import Tier, find_tiers

_TRIAL_STEPS = 200


class Forecaster(SteppingForecaster):
    """Learn to predict a series' next row, then feed the predictions back to forecast.

    The step that predicts `y[t]` reads `y[t - 1]` and the known inputs `X[t]`. Its prediction is a
    linear function of `[features, input_weight * input]`, fitted by ridge regression. For T rows
    and F features that costs O(T F^2) time and O(F^2) memory, with T and F swapped if T < F.

    NaN marks a gap, as does a row that is absent from a pandas index. Gaps keep their place in time
    and are never learned from. Labelled data gives labelled forecasts, with columns matched by name.

    Parameters
    ----------
    features
        A `Reservoir`, a `RecurrentKernel` or `Delays`. The default is `Reservoir()`.
    alpha
        The ridge penalty, on the sum of squared errors. A number is used as it is. "auto" is 1e-4 for clean data, and
        otherwise 0.3 of the share of variance that one step misses.
    washout
        Steps at the start of each series that only warm up the state. "auto" is a tenth of the shortest series, and at
        most 100. It is never less than a delay line needs to fill.
    standardize
        Whether to work on columns of mean 0 and standard deviation 1.
    components
        Work on this many principal components of `y` instead of its columns. It suits a smooth field sampled at many
        points.
    input_weight
        The weight of the input beside the features. 0 leaves it out.
    noise
        Gaussian noise added while fitting to the rows of `y` that are read, but not to the targets, relative to each
        column's standard deviation. It teaches the loop to correct itself.
    readout
        A scikit-learn regressor to use in place of ridge. It is given all rows at once.
    strategy
        "recursive" feeds predictions back. "direct" fits one readout for all leads.
    horizon
        The number of leads, for the direct strategy.
    stride
        Learn from one step in this many. The state still reads every row.
    solver
        "iterative" holds no square matrix. "auto" turns to it only where one would not fit in memory.
    missing
        The codes that stand for a missing value, such as `[-999]`, or "none". "auto" finds them, and takes lone values
        far outside the rest for gaps too.
    nonnegative
        Whether the columns that have never been negative are kept at or above zero. "auto" judges each column.
    dtype
        The precision of the features. The ridge sums are always float64.
    random_state
        The seed of the noise, and of a `readout` that has none.
    device
        "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    features_
        The fitted feature map.
    alpha_, washout_
        The values that were used.
    columns_, input_columns_
        The names of the columns of `y` and `X`, or None.
    end_
        The label of the newest row read, or None.
    solver_
        "cholesky", "qr", "dual cholesky", "dual qr", "streamed dual", "iterative", "kernel cholesky", "kernel eigh" or
        "readout".
    tiers_
        None, or where some columns are far sparser than others, an `Ensemble` with a model for each tier of them.
    residual_
        The iterative solver's relative residual, or None.

    Examples
    --------
    >>> y = np.sin(0.3 * np.arange(505))
    >>> forecast = Forecaster().fit(y[:500]).forecast(5)
    >>> np.allclose(forecast, y[500:], atol=1e-3)
    True
    """

    readout_: LinearReadout | RegressorReadout

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        alpha: float | str = "auto",
        washout: int | str = "auto",
        standardize: bool = True,
        components: int | None = None,
        input_weight: float = 1.0,
        noise: float = 0.0,
        readout: Any = None,
        strategy: str = "recursive",
        horizon: int | None = None,
        stride: int = 1,
        solver: str = "auto",
        dtype: Any = "float64",
        missing: Any = "auto",
        nonnegative: bool | str = "auto",
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.washout = washout
        self.standardize = standardize
        self.components = components
        self.input_weight = input_weight
        self.noise = noise
        self.readout = readout
        self.strategy = strategy
        self.horizon = horizon
        self.stride = stride
        self.solver = solver
        self.dtype = dtype
        self.missing = missing
        self.nonnegative = nonnegative
        self.random_state = random_state
        self.device = device

    def fit_path(self, y: ArrayLike, X: ArrayLike | None = None, *, alphas: Sequence[float]) -> list[Self]:
        """Return a fitted copy for each alpha, from one pass over the data. This model is not changed."""
        alphas = [settings.number("alpha", alpha) for alpha in alphas]
        if not alphas or (len(alphas) > 1 and self.readout is not None):
            raise ValueError("alphas needs at least one value, and only one if a readout replaces ridge.")
        batch = read_training(y, X)
        read, screened = intake.screened_for_fit(self, batch)
        if note := screened.gap_note(batch):
            warnings.warn(note, stacklevel=2)
        return [intake.with_journal(model, batch, read, screened) for model in self._path(read, alphas)]

    def _fitted(self, batch: LabelledBatch) -> Self:
        tiers = [] if self.components else find_tiers(batch)
        return self._fitted_in_tiers(batch, tiers) if len(tiers) > 1 else self._fitted_whole(batch)

    def _fitted_whole(self, batch: LabelledBatch) -> Self:
        alpha = settings.alpha(self.alpha)
        return self._fit_readouts(batch, None if alpha is None else [alpha])[0]

    def _fitted_in_tiers(self, batch: LabelledBatch, tiers: list[Tier]) -> Self:
        """A step is learned from only if all its columns have values, so sparse columns get a model of their own."""
        model = self._with_schema(batch)
        inputs = list(range(batch.n_inputs))
        members: list[BaseForecaster] = [clone(self)._fitted_whole(batch.select(tiers[0].read, inputs))]
        members += [self._fitted_on_sparse(batch.select(tier.read, inputs)) for tier in tiers[1:]]
        weights = [np.isin(tier.read, tier.columns).astype(float).tolist() for tier in tiers]
        settings_only = [clone(member) for member in members]
        ensemble = Ensemble(settings_only, weights, columns=[tier.read for tier in tiers])._of(batch, members)
        return model._holding(ensemble)

    def _fitted_on_sparse(self, batch: LabelledBatch) -> BaseForecaster:
        """With these settings if so few steps make a steady loop, and otherwise by smoothing."""
        with suppress(NothingToLearnError):
            model = clone(self)._fitted_whole(batch)
            last = batch.each()[-1]
            forecast = model._forecast_along(last, np.array([last.n_rows]), model._leads or _TRIAL_STEPS)
            if stays_in_range(forecast, batch.values).all():
                return model
        return Adjusted()._fitted(batch)

    def _path(self, batch: LabelledBatch, alphas: Sequence[float]) -> list[Self]:
        path = self._fit_readouts(batch, alphas)
        for model in path:
            model.alpha, model.features = model.alpha_ or 0.0, clone(self.features, safe=False)
        return path

    def _fit_readouts(self, batch: LabelledBatch, alphas: Sequence[float] | None) -> list[Self]:
        features = learnable(Reservoir() if self.features is None else self.features)
        components = None if self.components is None else settings.whole("components", self.components)
        if (components or 0) > batch.width:
            raise ValueError(f"components is {components}, but y has only {batch.width} columns.")
        model = self._with_schema(batch, Schema.of(batch, self.standardize, components))
        model._features_, model.largest_value_ = features, 0.0
        std = mean_and_std(batch.values)[1] if self.noise else np.zeros(batch.width)
        model.fit_settings_ = model._fit_settings(int(batch.lengths.min()), std)
        model._require_a_step(batch)
        rows = model._scaled(batch)
        learned = learn(model.fit_settings_, features, model._device, rows, alphas, self.readout)
        path = [copy.copy(model) for _ in learned.fitted.readouts]
        for number, fitted in enumerate(path):
            fitted._adopt(learned, number, rows if len(rows.lengths) == 1 else None)
        return path

    def _fit_settings(self, shortest: int, std: NDArray[Any]) -> FitSettings:
        leads, iterative = None, settings.choice("solver", self.solver, ("auto", "iterative")) == "iterative"
        if settings.choice("strategy", self.strategy, ("recursive", "direct")) == "direct":
            if self.horizon is None:
                raise ValueError('strategy="direct" needs the horizon up front: Forecaster(..., horizon=H).')
            leads = settings.whole("horizon", self.horizon)
        return replace(super()._fit_settings(shortest, std), leads=leads, iterative=iterative)

    def _adopt(self, learned: Learned, number: int, rows: SeriesBatch | None, start: Origin | None = None) -> None:
        """Take on a readout, and move the origin to the end of `rows`: the data as it is, without noise."""
        self._features_, self.solver_, self.residual_ = learned.features, learned.fitted.solver, learned.fitted.residual
        self.readout_, self.alpha_ = learned.fitted.readouts[number], learned.fitted.alphas[number]
        self.learning_state_, self.largest_value_, self.origin_ = (
            learned.memory,
            max(self.largest_value_, learned.reach),
            None,
        )
        if rows and learned.last_state is not None:
            self.origin_ = Origin(learned.last_state, rows.values[-1:] * 1.0, self.largest_value_).on_host()
        elif rows:
            self.origin_ = self._predictor.read(rows, start).on_host()

    def _partial_fit(self, batch: LabelledBatch) -> Self:
        if self.tiers_:
            return self._holding(self.tiers_._partial_fit(batch))
        model, rows = self._moved(batch), self._scaled(batch)
        start, alphas = self.origin_ if batch.layout.single else None, [self.alpha_ or 0.0]
        if not start:
            self._require_a_step(batch)
        if isinstance(self.learning_state_, KeptRows):
            rows = self.learning_state_.with_rows(rows, bool(start))
            learned = learn(self.fit_settings_, self._features_, self._device, rows, alphas, self.readout)
            array, newest = get_device(self._device).array, rows.tail(int(rows.lengths[-1]))
            model._adopt(
                learned, 0, SeriesBatch(array(newest.values), array(newest.known), newest.lengths) if start else None
            )
        else:
            learned = learn(
                self.fit_settings_, self._features_, self._device, rows, alphas, None, self.learning_state_, start
            )
            model._adopt(learned, 0, rows if start else None, start)
        return model

    def _predictor_in(self, dtype: np.dtype[Any]) -> Predictor:
        features = self._features_._map(self._device, dtype)
        return Predictor(
            features, placed(self.readout_, features), self.fit_settings_.leads, self.washout_, self.largest_value_
        )

    @property
    def regressor_(self) -> Any:
        """The fitted `readout`, or None with ridge."""
        return getattr(self.readout_, "regressor", None)

    @property
    def n_parameters_(self) -> int | None:
        """How many numbers the ridge readout fitted, or None with another `readout`."""
        if not isinstance(self.readout_, LinearReadout):
            return None
        on_features, on_inputs, intercept = self.readout_
        return on_features.size + intercept.size + len(intercept) * int(on_inputs.any(0).sum())
