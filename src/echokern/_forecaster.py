"""The forecaster: a feature map, a readout, and the loop between them."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from . import _settings as settings
from ._base import BaseForecaster, read_training
from ._devices import get_device
from ._devices.base import Array, LinearReadout, to_host
from ._learning import Archive, Learned, Recipe, Sums, learn
from ._maths.gaps import bridged
from ._maths.predictor import Origin, Predictor
from ._maths.training import Rows
from ._readouts import RegressorReadout, placed
from ._reservoir import Reservoir
from ._scaling import mean_and_spread
from ._schema import Given, Schema
from ._series import require_rows
from ._transformer import SeriesTransformer, learnable


class Forecaster(BaseForecaster):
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
    components : work on this many principal components of `y` instead of its columns. It suits a
        smooth field sampled at many points.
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

    memory_: Sums | Archive | None
    origin_: Origin | None
    reach_: float
    recipe_: Recipe
    _features_: SeriesTransformer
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
        dtype: Any = "float64",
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
        self.dtype = dtype
        self.random_state = random_state
        self.device = device

    def fit_path(self, y: ArrayLike, X: ArrayLike | None = None, *, alphas: Sequence[float]) -> list[Self]:
        """Return a fitted copy for each alpha, from one pass over the data. This model is not changed."""
        alphas = [settings.number("alpha", alpha) for alpha in alphas]
        if not alphas or (len(alphas) > 1 and self.readout is not None):
            raise ValueError("alphas needs at least one value, and only one if a readout replaces ridge.")
        return self._path(read_training(y, X), alphas)

    def _fitted(self, given: Given) -> Self:
        return self._fit(given, None if self.alpha == "auto" else [settings.number("alpha", self.alpha)])[0]

    def _path(self, given: Given, alphas: Sequence[float]) -> list[Self]:
        path = self._fit(given, alphas)
        for model in path:
            model.alpha, model.features = model.alpha_ or 0.0, clone(self.features, safe=False)
        return path

    def _fit(self, given: Given, alphas: Sequence[float] | None) -> list[Self]:
        features = learnable(Reservoir() if self.features is None else self.features)
        components = None if self.components is None else settings.whole("components", self.components)
        if (components or 0) > given.series.width:
            raise ValueError(f"components is {components}, but y has only {given.series.width} columns.")
        model = self._begun(given, Schema.of(given, self.standardize, components))
        model._features_, model.reach_ = features, 0.0
        model.recipe_ = model._recipe(given)
        model._require_a_step(given)
        rows = model._scaled(given)
        learned = learn(model.recipe_, features, model._device, rows, alphas, self.readout)
        path = [copy.copy(model) for _ in learned.fitted.readouts]
        for number, fitted in enumerate(path):
            fitted._adopt(learned, number, rows if len(rows.lengths) == 1 else None)
        return path

    def _recipe(self, given: Given) -> Recipe:
        leads, noise, scaling = None, settings.number("noise", self.noise), self.schema_.scaling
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
            noise * scaling.spreads(mean_and_spread(given.values)[1]) if noise else np.zeros(scaling.width),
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

    def _passed(self, given: Given) -> Self:
        model, rows = self._moved(given), self._scaled(given)
        model.origin_ = self._predictor.read(rows, self.origin_).on_host()
        model.memory_ = self.memory_ and self.memory_.passing(rows, self.recipe_)
        return model

    def _taught(self, given: Given) -> Self:
        model, rows = self._moved(given), self._scaled(given)
        start, alphas = self.origin_ if given.layout.single else None, [self.alpha_ or 0.0]
        if not start:
            self._require_a_step(given)
        if isinstance(self.memory_, Archive):
            rows = self.memory_.with_rows(rows, bool(start))
            learned = learn(self.recipe_, self._features_, self._device, rows, alphas, self.readout)
            array, newest = get_device(self._device).array, rows.tail(int(rows.lengths[-1]))
            model._adopt(learned, 0, Rows(array(newest.y), array(newest.known), newest.lengths) if start else None)
        else:
            learned = learn(self.recipe_, self._features_, self._device, rows, alphas, None, self.memory_, start)
            model._adopt(learned, 0, rows if start else None, start)
        return model

    def _run(self, origin: Origin, known: Array, horizon: int, dtype: Any) -> Array:
        """From scaled known inputs to forecasts in the data's units."""
        return self.schema_.scaling.undo(get_device(self._device), self._predictor.run(origin, known, horizon), dtype)

    def _ahead(self, horizon: int, known: Array, history: Given | None) -> Array:
        origin = self.origin_ if history is None else self._predictor.read(self._scaled(history))
        assert origin is not None
        known = self.schema_.known_scaling.apply(get_device(self._device), known, self.recipe_.dtype)
        return self._run(origin, known, horizon, (self.layout_ if history is None else history.layout).dtype)

    def _starts(self, given: Given, cuts: NDArray[Any], horizon: int) -> tuple[Origin, Array]:
        """The origins at these cuts and their known inputs, which serve every readout of one `_path`."""
        rows, device = self._scaled(given), get_device(self._device)
        ahead = np.minimum(cuts[:, None] + np.arange(self._leads or horizon), given.n_rows - 1)
        return self._predictor.origins(rows, cuts), bridged(device, rows.known, rows.lengths)[device.array(ahead)]

    def _along(self, given: Given, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        return to_host(self._run(*self._starts(given, cuts, horizon), horizon, float))

    def _scaled(self, given: Given) -> Rows:
        return self.schema_.scaled(given, get_device(self._device), self.recipe_.dtype)

    @property
    def _device(self) -> str:
        return self._features_.device if self.device == "cpu" else self.device

    @property
    def _predictor(self) -> Predictor:
        return self._predictor_in(np.dtype(self.recipe_.dtype))

    def _predictor_in(self, dtype: np.dtype[Any]) -> Predictor:
        features = self._features_._map(self._device, dtype)
        return Predictor(features, placed(self.readout_, features), self.recipe_.leads, self.washout_, self.reach_)

    @property
    def features_(self) -> Any:
        """A copy, so that refitting it cannot part the weights from the readout."""
        return copy.copy(self._features_)

    @property
    def washout_(self) -> int:
        return self.recipe_.washout

    @property
    def _has_origin(self) -> bool:
        return self.origin_ is not None

    @property
    def _can_learn(self) -> bool:
        return self.memory_ is not None

    @property
    def _min_history(self) -> int:
        return self._features_._min_history

    @property
    def _leads(self) -> int | None:
        return self.recipe_.leads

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
