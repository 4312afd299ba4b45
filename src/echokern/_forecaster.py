"""The forecaster: a feature map, a readout, and the loop between them."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from . import _settings as settings
from ._devices import get_device
from ._devices.base import LinearReadout, to_host
from ._learning import Archive, Learned, Recipe, Sums, learn
from ._maths.feature_map import DivergenceError
from ._maths.predictor import Origin, Predictor
from ._maths.training import Rows
from ._readouts import RegressorReadout, placed
from ._reservoir import Reservoir
from ._saveable import Saveable
from ._scaling import mean_and_spread
from ._schema import Given, Layout, Schema, read_given
from ._series import is_list_of_series, refuse_channels_as_series, refuse_transposed, require_rows, require_whole_rows
from ._transformer import SeriesTransformer


class Forecaster(Saveable, BaseEstimator):
    """Learn to predict a series' next row, then feed the predictions back to forecast.

    The step that predicts `y[t]` reads `y[t - 1]` and the known inputs `X[t]`. Its prediction is a
    linear function of `[features, input_weight * input]`, fitted by ridge regression. For T rows
    and F features that costs O(T F^2) time and O(F^2) memory, with T and F swapped if T < F.

    NaN marks a gap, as does a row that is absent from a pandas index. Gaps keep their place in time
    and are never learned from. Labelled data gives labelled forecasts, with columns matched by name.

    Parameters
    ----------
    features : a `Reservoir`, a `RecurrentKernel` or `Delays`. The default is `Reservoir()`.
    alpha : the ridge penalty, on the sum of squared errors. A number is used as it is. "auto" is
        1e-4 for clean data, and otherwise 0.3 of the share of variance that one step misses.
    washout : steps at the start of each series that only warm up the state. "auto" is a tenth of
        the shortest series, and at most 100. It is never less than a delay line needs to fill.
    standardize : whether to work on columns of mean 0 and standard deviation 1.
    input_weight : the weight of the input beside the features. 0 leaves it out.
    noise : Gaussian noise added while fitting to the rows of `y` that are read, but not to the
        targets, relative to each column's standard deviation. It teaches the loop to correct itself.
    readout : a scikit-learn regressor to use in place of ridge. It is given all rows at once.
    strategy : "recursive" feeds predictions back. "direct" fits one readout for all leads.
    horizon : the number of leads, for the direct strategy.
    stride : learn from one step in this many. The state still reads every row.
    dtype : the precision of the features. The ridge sums are always float64.
    random_state : the seed of the noise, and of a `readout` that has none.
    device : "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    features_ : the fitted feature map.
    alpha_, washout_ : the values that were used.
    columns_, input_columns_ : the names of the columns of `y` and `X`, or None.
    end_ : the label of the newest row read, or None.
    solver_ : "cholesky", "qr", "dual cholesky", "dual qr", "kernel cholesky", "kernel eigh"
        or "readout".

    Examples
    --------
    >>> y = np.sin(0.3 * np.arange(505))
    >>> forecast = Forecaster().fit(y[:500]).forecast(5)
    >>> np.allclose(forecast, y[500:], atol=1e-3)
    True
    """

    layout_: Layout
    memory_: Sums | Archive | None
    origin_: Origin | None
    reach_: float
    recipe_: Recipe
    schema_: Schema
    _features_: SeriesTransformer
    readout_: LinearReadout | RegressorReadout

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        alpha: float | str = "auto",
        washout: int | str = "auto",
        standardize: bool = True,
        input_weight: float = 1.0,
        noise: float = 0.0,
        readout: Any = None,
        strategy: str = "recursive",
        horizon: int | None = None,
        stride: int = 1,
        dtype: Any = "float64",
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.washout = washout
        self.standardize = standardize
        self.input_weight = input_weight
        self.noise = noise
        self.readout = readout
        self.strategy = strategy
        self.horizon = horizon
        self.stride = stride
        self.dtype = dtype
        self.random_state = random_state
        self.device = device

    def fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Fit on a series, (T,) or (T, d), or on several. `X` holds known inputs, row for row."""
        (fitted,) = self._fit(y, X, None if self.alpha == "auto" else [settings.number("alpha", self.alpha)])
        self.__dict__.update(fitted.__dict__)
        return self

    def fit_path(self, y: ArrayLike, X: ArrayLike | None = None, *, alphas: Sequence[float]) -> list[Self]:
        """Return a fitted copy for each alpha, from one pass over the data. This model is not changed."""
        alphas = [settings.number("alpha", alpha) for alpha in alphas]
        if not alphas or (len(alphas) > 1 and self.readout is not None):
            raise ValueError("alphas needs at least one value, and only one if a readout replaces ridge.")
        path = self._fit(y, X, alphas)
        return [
            model.set_params(alpha=model.alpha_ or 0.0, features=clone(self.features, safe=False)) for model in path
        ]

    def _fit(self, y: ArrayLike, X: ArrayLike | None, alphas: Sequence[float] | None) -> list[Self]:
        features = Reservoir() if self.features is None else self.features
        if not isinstance(features, SeriesTransformer):
            raise ValueError(f"features must be a feature map such as ek.Reservoir(), not {features!r}.")
        if getattr(features, "redraw", False):
            raise ValueError("A readout cannot be learned on weights that change at each step; set redraw=False.")

        given = read_given(y, X, ("y", "X"), None)
        refuse_channels_as_series(given.series, "y")
        refuse_transposed(given.series, "y")
        model = copy.copy(self)
        model._features_, model.layout_, model.reach_ = features, given.layout, 0.0
        model.schema_ = Schema.of(y, X, given, self.standardize)
        model.recipe_ = model._recipe(given)
        model._require_a_step(given)
        rows = model._scaled(given)
        learned = learn(model.recipe_, features, model._device, rows, alphas, self.readout)
        path = [copy.copy(model) for _ in learned.fitted.readouts]
        for number, fitted in enumerate(path):
            fitted._adopt(learned, number, rows if len(rows.lengths) == 1 else None)
        return path

    def _recipe(self, given: Given) -> Recipe:
        leads, noise = None, settings.number("noise", self.noise) / self.schema_.scaling.scale
        if settings.choice("strategy", self.strategy, ("recursive", "direct")) == "direct":
            if self.horizon is None:
                raise ValueError('strategy="direct" needs the horizon up front: Forecaster(..., horizon=H).')
            leads = settings.whole("horizon", self.horizon)
        automatic = min(100, int(given.series.lengths.min()) // 10)
        washout = automatic if self.washout == "auto" else settings.whole("washout", self.washout, 0)
        return Recipe(
            max(washout, self._features_._min_history),
            settings.number("input_weight", self.input_weight),
            leads,
            settings.whole("stride", self.stride),
            noise * mean_and_spread(to_host(given.series.values))[1] if self.noise else noise,
            int(settings.generator(self.random_state, "noise").integers(2**63)),
            settings.precision(self.dtype).name,
        )

    def _require_a_step(self, given: Given) -> None:
        leads = self.recipe_.leads or 1
        reason = f"a washout of {self.washout_}" + f" with {leads} leads" * (leads > 1)
        require_rows(given.series, "y", self.washout_ + leads + 1, reason)

    def _adopt(self, learned: Learned, number: int, rows: Rows | None, start: Origin | None = None) -> None:
        """Take on a readout, and move the origin to the end of `rows`: the data as it is, without noise."""
        self._features_, self.solver_ = learned.features, learned.fitted.solver
        self.readout_, self.alpha_ = learned.fitted.readouts[number], learned.fitted.alphas[number]
        self.memory_, self.reach_, self.origin_ = learned.memory, max(self.reach_, learned.reach), None
        if rows and learned.last_state is not None:
            self.origin_ = Origin(learned.last_state, rows.y[-1:] * 1.0, self.reach_).on_host()
        elif rows:
            self.origin_ = self._predictor.read(rows, start).on_host()

    def update(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Move the forecast's origin past new rows, without learning from them.

        The cost depends on the new rows alone. Labelled rows are placed by their index, so any that
        were skipped count as gaps.
        """
        given, rows = self._read_next(y, X)
        if not (self.origin_ and given.layout.single):
            raise ValueError("update continues one series, on a model fitted on one. Otherwise, use a history.")
        origin, layout = (self._predictor.read(rows, self.origin_), self.layout_.moved(len(rows.y), given.clock))
        self.memory_ = self.memory_ and self.memory_.passing(rows, self.recipe_)
        self.origin_, self.layout_ = origin.on_host(), layout
        return self

    def partial_fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Learn from new rows too, as one fit on all rows would with the first fit's scaling and settings.

        One series continues the one that the model was fitted on, and moves its origin. Otherwise
        the series are new ones, and later forecasts need a history.
        """
        if not hasattr(self, "readout_"):
            return self.fit(y, X)
        if self.memory_ is None:
            raise ValueError(
                "This model was saved without what further learning needs. Fit it again and save it with "
                "keep_learning=True, or use update, which moves its origin without learning."
            )
        (given, rows), model = self._read_next(y, X), copy.copy(self)
        start, alphas = self.origin_ if given.layout.single else None, [self.alpha_ or 0.0]
        if start:
            model.layout_ = self.layout_.moved(len(rows.y), given.clock)
        else:
            self._require_a_step(given)
        if isinstance(self.memory_, Sums):
            learned = learn(self.recipe_, self._features_, self._device, rows, alphas, None, self.memory_, start)
            model._adopt(learned, 0, rows if start else None, start)
        else:
            rows = self.memory_.with_rows(rows, bool(start))
            learned = learn(self.recipe_, self._features_, self._device, rows, alphas, self.readout)
            array, newest = get_device(self._device).array, rows.tail(int(rows.lengths[-1]))
            model._adopt(learned, 0, Rows(array(newest.y), array(newest.known), newest.lengths) if start else None)
        self.__dict__.update(model.__dict__)
        return self

    def forecast(
        self,
        horizon: int,
        X: ArrayLike | None = None,
        *,
        history: ArrayLike | None = None,
        history_X: ArrayLike | None = None,
    ) -> Any:
        """Return the `horizon` rows that follow the training series, or that follow `history`.

        `X` holds the known inputs of those rows, and `history_X` those of the history. A batch of n
        histories gives (n, horizon, d); its `X` is one series for each, or one for all.

        A forecast that blows up raises `DivergenceError`. In a batch it is NaN from that step on,
        with one warning. The model is not changed.
        """
        check_is_fitted(self)
        horizon, leads, predictor = settings.whole("horizon", horizon), self.recipe_.leads, self._predictor
        if leads and horizon > leads:
            raise ValueError(f"This direct model has {leads} leads. Refit with horizon={horizon}.")
        if history is not None:
            given = read_given(history, history_X, ("history", "history_X"), self.schema_)
            require_rows(given.series, "history", self._features_._min_history + 1, "the delay line")
            require_whole_rows(given.series, "history", self._features_._min_history + 1)
            origin, layout, clocks = predictor.read(self._scaled(given)), given.layout, given.clocks
        elif history_X is not None:
            raise ValueError("history_X was given without a history.")
        elif self.origin_ is None:
            raise ValueError("This model has learned from several series, so forecast needs a history.")
        else:
            origin, layout, clocks = self.origin_, self.layout_, [self.layout_.clock]

        device, n_starts = predictor.features.device, len(origin.last)
        size = 24 * n_starts * horizon * self._features_.n_features_in_
        device.require(size, f"A forecast of {horizon:,} steps", "Use a shorter horizon or fewer histories.")
        known = self.schema_.future(X, clocks, (n_starts, leads or horizon), device, self.recipe_.dtype)
        scaled, steps = predictor.run(origin, known, horizon)
        if (failed := np.flatnonzero(steps < horizon)).size:
            advice = "A larger alpha, some noise or input_weight=0 usually steadies the loop."
            if layout.single:
                raise DivergenceError(f"The forecast blew up at step {steps[0]}. {advice}")
            warnings.warn(
                f"{len(failed)} of {len(steps)} forecasts blew up, and are NaN from there on "
                f"(history {failed[0]} at step {steps[failed[0]]}). {advice}",
                RuntimeWarning,
                stacklevel=2,
            )
        return layout.restore(self.schema_.scaling.undo(device, scaled, layout.dtype))

    def score(self, y: ArrayLike, X: ArrayLike | None = None) -> float:
        """Closed-loop skill on series that the model has not seen, in digits: higher is better.

        It is the mean of `-log10(error / spread)` over forecasts of up to 20 steps from up to 32
        origins in each series, in the model's scaling. 0 is about as good as the series' mean, and a
        blow-up counts as -3.
        """
        check_is_fitted(self)
        rows, predictor = self._scaled(read_given(y, X, ("y", "X"), self.schema_)), self._predictor
        parts = (rows.part(end - length, end) for end, length in zip(rows.ends, rows.lengths, strict=True))
        digits = np.concatenate([predictor.digits(part, self._features_._min_history) for part in parts])
        if not len(digits):
            raise ValueError("Every row of y that a score would use has a gap.")
        return float(digits.mean())

    def _read_next(self, y: Any, X: Any) -> tuple[Given, Rows]:
        check_is_fitted(self)
        y, X = ([value] if np.isscalar(value) else value for value in (y, X))
        if is_list_of_series(y) and y[0].ndim == 1 and len(self.schema_.scaling.scale) > 1:
            y = np.stack(y)  # rows, since they cannot be series of this width
        follows = bool(self.origin_) and not is_list_of_series(y) and (self.layout_.clock or True)
        given = read_given(y, X, ("y", "X"), self.schema_, follows)
        refuse_channels_as_series(given.series, "y")
        return given, self._scaled(given)

    def _scaled(self, given: Given) -> Rows:
        return self.schema_.scaled(given, get_device(self._device), self.recipe_.dtype)

    @property
    def _device(self) -> str:
        return self._features_.device if self.device == "cpu" else self.device

    @property
    def _predictor(self) -> Predictor:
        features = self._features_._map(self._device, np.dtype(self.recipe_.dtype))
        return Predictor(features, placed(self.readout_, features), self.recipe_.leads, self.washout_, self.reach_)

    @property
    def features_(self) -> Any:
        """A copy, so that refitting it cannot part the weights from the readout."""
        return copy.copy(self._features_)

    @property
    def washout_(self) -> int:
        return self.recipe_.washout

    @property
    def columns_(self) -> list[Any] | None:
        return self.schema_.names

    @property
    def input_columns_(self) -> list[Any] | None:
        return self.schema_.known_names

    @property
    def end_(self) -> Any:
        return self.layout_.clock and self.layout_.clock.origin[0]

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
