"""The forecaster: a feature map, a readout, and the loop between them."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from . import _settings as settings
from ._devices import get_device
from ._devices.base import Array, LinearReadout, to_host
from ._labels import Layout
from ._maths.closed_loop import closed_loop, direct
from ._maths.drive import drive
from ._maths.feature_map import DivergenceError, FeatureMap
from ._maths.training import TrainingSet, step_inputs, usable_steps
from ._readouts import RegressorReadout, fit_ridge, placed
from ._reservoir import Reservoir
from ._scaling import Scaling, mean_and_spread
from ._series import Series, read_known, read_series, refuse_channels_as_series
from ._transformer import Inputs, SeriesTransformer

# A forecast has blown up when it is this many times larger than anything that the model has read.
_BLOW_UP = 1e3
_SCORE_HORIZON, _SCORE_ORIGINS = 20, 32


@dataclass(frozen=True, eq=False)
class Origin:
    """Where forecasts start: the newest rows, scaled, and the states that are about to read them."""

    states: Array
    last: Array
    reach: float  # the largest scaled value read so far


class Forecaster(BaseEstimator):
    """Learn to predict a series' next row, then feed the predictions back to forecast.

    The step that predicts `y[t]` reads `y[t - 1]` and the known inputs `X[t]`. Its prediction is a
    linear function of `[features, input_weight * input]`, fitted by ridge regression. For T rows
    and F features that costs O(T F^2) time and O(F^2) memory, with T and F swapped if T < F.

    Parameters
    ----------
    features : a `Reservoir`, a `RecurrentKernel` or `Delays`. The default is `Reservoir()`.
    alpha : the ridge penalty, on the sum of squared errors. It is never raised for you.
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
    washout_ : the washout that was used.
    solver_ : "cholesky", "qr", "dual cholesky", "dual qr", "kernel cholesky", "kernel eigh"
        or "readout".

    Examples
    --------
    >>> y = np.sin(0.3 * np.arange(505))
    >>> forecast = Forecaster().fit(y[:500]).forecast(5)
    >>> np.allclose(forecast, y[500:], atol=1e-3)
    True
    """

    origin_: Origin | None
    readout_: LinearReadout | RegressorReadout
    solver_: str

    def __init__(
        self,
        features: SeriesTransformer | None = None,
        *,
        alpha: float = 1e-4,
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
        (fitted,) = self.fit_path(y, X, alphas=[self.alpha])
        self.__dict__.update(fitted.__dict__)
        return self

    def fit_path(self, y: ArrayLike, X: ArrayLike | None = None, *, alphas: Sequence[float]) -> list[Self]:
        """Return a fitted copy for each alpha, from one pass over the data. This model is not changed."""
        alphas = [settings.number("alpha", alpha) for alpha in alphas]
        if not alphas or (len(alphas) > 1 and self.readout is not None):
            raise ValueError("alphas needs at least one value, and only one if a readout replaces ridge.")
        model = copy.copy(self)
        rng = settings.generator(self.random_state, "noise")
        training = model._prepare(y, X, rng)
        readouts: Sequence[Any]
        if self.readout is None:
            readouts, model.solver_ = fit_ridge(training, alphas)
        else:
            readouts = [RegressorReadout.fit(self.readout, training, int(rng.integers(2**31)))]
            model.solver_ = "readout"

        model.origin_ = None
        if len(training.lengths) == 1:
            # Forecasts start from the data as it is, without the training noise.
            origin = model._origin(
                training.y, training.known, training.lengths, None if self.noise else training.last
            )
            model.origin_ = Origin(to_host(origin.states), to_host(origin.last), origin.reach)
        path = [copy.copy(model) for _ in alphas]
        for fitted, alpha, readout in zip(path, alphas, readouts, strict=True):
            fitted.alpha, fitted.readout_ = alpha, readout
        return path

    def _prepare(self, y: ArrayLike, X: ArrayLike | None, rng: np.random.Generator) -> TrainingSet:
        """Check the settings and the data, and fit everything but the readout."""
        input_weight, noise = (
            settings.number("input_weight", self.input_weight),
            settings.number("noise", self.noise),
        )
        self.leads_ = _leads(self.strategy, self.horizon)
        self.dtype_ = settings.precision(self.dtype)
        features = Reservoir() if self.features is None else self.features
        if not isinstance(features, SeriesTransformer):
            raise ValueError(f"features must be a feature map such as ek.Reservoir(), not {features!r}.")
        if getattr(features, "redraw", False):
            raise ValueError(
                "A readout cannot be learned on weights that change at each step; set redraw=False."
            )

        series = read_series(y, "y")
        refuse_channels_as_series(series, "y")
        _refuse_transposed(series)
        values, known = to_host(series.values), to_host(read_known(X, "X", series, "y"))
        self.scaling_ = Scaling.of(values, self.standardize)
        self.known_scaling_ = Scaling.of(known, self.standardize)
        self.layout_ = Layout.of(series)
        self.features_ = clone(features)
        device = get_device(self._device_name)
        self.washout_ = max(_washout(self.washout, series), features._min_history)
        _require_rows(series, self.washout_, self.leads_ or 1)
        scaled = self.scaling_.apply(device, values, self.dtype_)
        known = self.known_scaling_.apply(device, known, self.dtype_)
        self.reach_ = _reach(scaled, known)
        inputs = step_inputs(device, scaled, known, series.lengths)
        if noise:
            size = noise * mean_and_spread(values)[1] / self.scaling_.scale
            inputs[:, : series.width] += device.array(size * rng.standard_normal((len(inputs), series.width)))
        leads = self.leads_ or 1
        usable = usable_steps(series.lengths, self.washout_, leads, settings.whole("stride", self.stride))
        self.features_._fit(Inputs(inputs, series.lengths - 1, usable, self._device_name))
        return TrainingSet(self._map, scaled, known, series.lengths, inputs, usable, input_weight, leads)

    @property
    def regressor_(self) -> Any:
        """The fitted `readout`, if one was given."""
        return self.readout_.regressor  # type: ignore[union-attr]

    @property
    def n_parameters_(self) -> int:
        """How many numbers the ridge readout fitted."""
        on_features, on_inputs, intercept = self.readout_  # type: ignore[misc]
        return on_features.size + intercept.size + len(intercept) * int(on_inputs.any(0).sum())

    @property
    def _device_name(self) -> str:
        return self.features_.device if self.device == "cpu" else self.device

    @property
    def _map(self) -> FeatureMap:
        return self.features_._map(self._device_name, self.dtype_)

    def _origin(self, y: Array, known: Array, lengths: NDArray[Any], states: Array = None) -> Origin:
        features = self._map
        if states is None:
            inputs = step_inputs(features.device, y, known, lengths)
            states = drive(features, inputs, lengths - 1, features.rest(len(lengths)))
        return Origin(
            states, y[features.device.array(np.cumsum(lengths) - 1)], max(self.reach_, _reach(y, known))
        )

    def _read(
        self, y: ArrayLike, X: ArrayLike | None, name: str, known_name: str
    ) -> tuple[Series, Array, Array]:
        """Series that this model can read, with their scaled values and known inputs."""
        series, device = read_series(y, name, len(self.scaling_.scale)), self._map.device
        known = read_known(X, known_name, series, name, len(self.known_scaling_.scale))
        for number in np.flatnonzero(series.lengths <= self.features_._min_history)[:1]:
            raise ValueError(
                f"{series.name(name, number)} has {series.lengths[number]} rows, "
                f"but the delay line needs {self.features_._min_history + 1}."
            )
        scaled = self.scaling_.apply(device, series.values, self.dtype_)
        return series, scaled, self.known_scaling_.apply(device, known, self.dtype_)

    def _future_inputs(self, X: ArrayLike | None, n_starts: int, horizon: int) -> Array:
        device, width = self._map.device, len(self.known_scaling_.scale)
        known = device.zeros((n_starts, horizon, width), self.dtype_)
        if (X is None) == bool(width):
            fitted = (
                f"with {width} known inputs, so X needs their next {horizon} rows"
                if width
                else "without known inputs, so X must be None"
            )
            raise ValueError(f"This model was fitted {fitted}.")
        if X is not None:
            given = read_series(X, "X", width)
            if len(given.lengths) not in (1, n_starts):
                raise ValueError(f"X holds {len(given.lengths)} series, but there are {n_starts} histories.")
            for number in np.flatnonzero(given.lengths != horizon)[:1]:
                raise ValueError(
                    f"{given.name('X', number)} has {given.lengths[number]} rows, "
                    f"but the forecast needs exactly {horizon}: one for each future step."
                )
            known[...] = self.known_scaling_.apply(device, given.values, self.dtype_).reshape(
                -1, horizon, width
            )
        return known

    def _run(self, origin: Origin, known: Array, horizon: int) -> tuple[Array, NDArray[Any]]:
        """Scaled forecasts, NaN from where they blow up, and the step at which each does, or `horizon`."""
        features, device = self._map, self._map.device
        readout = placed(self.readout_, features)
        loop = direct if self.leads_ else closed_loop
        out = loop(features, readout, device.array(origin.states), device.array(origin.last), known)[
            :, :horizon
        ]
        limit = _BLOW_UP * max(origin.reach, _reach(known))
        steps = np.full(len(out), horizon)
        if not (out.max() <= limit and out.min() >= -limit):
            sound = np.logical_and.accumulate(to_host((abs(out) <= limit).all(2)), axis=1)
            out[device.array(~sound)], steps = np.nan, sound.sum(1)
        return out, steps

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
        horizon = settings.whole("horizon", horizon)
        if self.leads_ and horizon > self.leads_:
            raise ValueError(f"This direct model has {self.leads_} leads. Refit with horizon={horizon}.")
        if history is not None:
            series, scaled, known = self._read(history, history_X, "history", "history_X")
            origin, layout = self._origin(scaled, known, series.lengths), Layout.of(series)
        elif history_X is not None:
            raise ValueError("history_X was given without a history.")
        elif self.origin_ is None:
            raise ValueError("This model was fitted on several series, so forecast needs a history.")
        else:
            origin, layout = self.origin_, self.layout_

        known = self._future_inputs(X, len(origin.last), self.leads_ or horizon)
        scaled, steps = self._run(origin, known, horizon)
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
        return layout.restore(self.scaling_.undo(self._map.device, scaled, layout.dtype))

    def score(self, y: ArrayLike, X: ArrayLike | None = None) -> float:
        """Closed-loop skill on series that the model has not seen, in digits: higher is better.

        It is the mean of `-log10(error / spread)` over forecasts of up to 20 steps from up to 32
        origins in each series. 0 is about as good as the series' mean, and a blow-up counts as -3.
        """
        check_is_fitted(self)
        series, scaled, known = self._read(y, X, "y", "X")
        device, digits = self._map.device, []
        for number, (end, length) in enumerate(
            zip(series.ends.tolist(), series.lengths.tolist(), strict=True)
        ):
            first = max(min(self.washout_, length // 2), self.features_._min_history) + 1
            horizon = self.leads_ or min(_SCORE_HORIZON, max(1, (length - first) // 2))
            if first + horizon > length:
                raise ValueError(
                    f"{series.name('y', number)} has {length} rows, but a score needs {first + horizon}."
                )
            cuts = (
                end
                - length
                + np.unique(np.linspace(first, length - horizon, _SCORE_ORIGINS).round().astype(int))
            )
            origin = self._origins_along(scaled, known, end - length, cuts)
            ahead = device.array(cuts[:, None] + np.arange(horizon))
            errors = (
                to_host(((self._run(origin, known[ahead], horizon)[0] - scaled[ahead]) ** 2).sum(2)) ** 0.5
            )
            spread = np.linalg.norm(mean_and_spread(to_host(scaled[end - length : end]))[1]) or 1.0
            digits.append(
                -np.log10(np.clip(np.nan_to_num(errors / spread, nan=_BLOW_UP), 1e-16, _BLOW_UP)).ravel()
            )
        return float(np.concatenate(digits).mean())

    def _origins_along(self, y: Array, known: Array, start: int, cuts: NDArray[Any]) -> Origin:
        """The origins before the rows `cuts` of the series that begins at row `start`, in one pass."""
        features, states = self._map, [self._map.rest(1)]
        for begin, end in zip([start, *(cuts[:-1] - 1)], cuts, strict=True):
            lengths = np.array([end - begin])
            inputs = step_inputs(features.device, y[begin:end], known[begin:end], lengths)
            states.append(drive(features, inputs, lengths - 1, states[-1]))
        last = y[features.device.array(cuts - 1)]
        return Origin(features.device.xp.concat(states[1:]), last, max(self.reach_, _reach(y, known)))


def _reach(*arrays: Array) -> float:
    return max((max(float(a.max()), -float(a.min())) for a in arrays if 0 not in a.shape), default=0.0)


def _leads(strategy: str, horizon: int | None) -> int | None:
    if settings.choice("strategy", strategy, ("recursive", "direct")) == "recursive":
        return None
    if horizon is None:
        raise ValueError('strategy="direct" needs the horizon up front: Forecaster(..., horizon=H).')
    return settings.whole("horizon", horizon)


def _washout(washout: int | str, series: Series) -> int:
    return (
        min(100, int(series.lengths.min()) // 10)
        if washout == "auto"
        else settings.whole("washout", washout, 0)
    )


def _transpose_hint(series: Series) -> str:
    rows = series.lengths.max()
    hint = f" Time runs along the first axis: if these are {rows} channels, transpose them (y.T)."
    return hint if series.width > rows else ""


def _refuse_transposed(series: Series) -> None:
    rows, width = series.values.shape
    if rows < min(20, width):
        raise ValueError(f"y has {rows} rows, too few to fit {width} columns.{_transpose_hint(series)}")


def _require_rows(series: Series, washout: int, leads: int) -> None:
    needed = washout + leads + 1
    for number in np.flatnonzero(series.lengths < needed)[:1]:
        uses = f"a washout of {washout}" + (f" and {leads} leads" if leads > 1 else "")
        raise ValueError(
            f"{series.name('y', number)} has {series.lengths[number]} rows, "
            f"but at least {needed} are needed with {uses}.{_transpose_hint(series)}"
        )
