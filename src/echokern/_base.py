"""What every forecaster offers its users. Each kind supplies five operations on validated series."""

import copy
import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from . import _settings as settings
from ._devices import get_device
from ._devices.base import Array, to_host
from ._maths.feature_map import DivergenceError
from ._maths.intervals import MOST_COVERAGE, Calibration, origins_to_measure
from ._maths.origins import rows_ahead, spread_cuts
from ._saveable import Saveable
from ._schema import Given, Layout, Schema, read_given
from ._series import (
    NothingToLearnError,
    is_list_of_series,
    refuse_channels_as_series,
    refuse_transposed,
    require_rows,
    require_whole_rows,
)

_SCORE_HORIZON, _SCORE_ORIGINS, _WORST_ERROR = 20, 32, 1e3


def read_training(y: ArrayLike, X: ArrayLike | None, grid: tuple[int, ...] | None = None) -> Given:
    given = read_given(y, X, ("y", "X"), None, grid=grid)
    refuse_channels_as_series(given.series, "y")
    refuse_transposed(given.series, "y")
    return given


class BaseForecaster(Saveable, BaseEstimator, ABC):
    _fitted_mark = "schema_"
    schema_: Schema
    layout_: Layout
    calibration_: Calibration | None

    # The first three return a changed copy, so that a failure leaves the model as it was.

    @abstractmethod
    def _fitted(self, given: Given) -> Self: ...

    @abstractmethod
    def _passed(self, given: Given) -> Self:
        """With its origin after these rows."""

    @abstractmethod
    def _taught(self, given: Given) -> Self:
        """Having learned from these rows too. One series continues the model's own, if it has an origin."""

    @abstractmethod
    def _ahead(self, horizon: int, known: Array, history: Given | None) -> Array:
        """Forecasts, (n, horizon, d), that are NaN from where they blow up."""

    @abstractmethod
    def _along(self, given: Given, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        """The same from the first `cuts[i]` rows of one series. No later row of y may reach forecast i."""

    @property
    def _parts(self) -> list["BaseForecaster"]:
        """The fitted forecasters inside this one."""
        return []

    @property
    def _grid(self) -> tuple[int, ...] | None:
        """The shape that one row may have."""
        return None

    @property
    def _has_origin(self) -> bool:
        return all(part._has_origin for part in self._parts)

    @property
    def _can_learn(self) -> bool:
        return all(part._can_learn for part in self._parts)

    @property
    def _floor(self) -> Any:
        """Which columns are known to rest on zero."""
        return np.any([np.broadcast_to(part._floor, self.schema_.width) for part in self._parts], 0)

    @property
    def _min_history(self) -> int:
        return max((part._min_history for part in self._parts), default=0)

    @property
    def _leads(self) -> int | None:
        """The horizon of a direct strategy."""
        return max((part._leads or 0 for part in self._parts), default=0) or None

    @property
    def washout_(self) -> int:
        """How many rows of a history warm the state up."""
        return max((part.washout_ for part in self._parts), default=0)

    def _begun(self, given: Given, schema: Schema | None = None) -> Self:
        model = copy.copy(self)
        model.schema_, model.layout_, model.calibration_ = schema or Schema.of(given), given.layout, None
        return model

    def _moved(self, given: Given) -> Self:
        model = copy.copy(self)
        if self.layout_.clock and self._has_origin and given.layout.single:
            model.layout_ = self.layout_.moved(len(given.series.values), given.clock)
        return model

    def _become(self, other: Self) -> Self:
        self.__dict__.update(other.__dict__)
        return self

    def fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Fit on a series, (T,) or (T, d), or on several. `X` holds known inputs, row for row."""
        return self._become(self._fitted(read_training(y, X, self._grid)))

    def _read_next(self, y: Any, X: Any) -> Given:
        self._require_fit()
        y, X = ([value] if np.isscalar(value) else value for value in (y, X))
        if is_list_of_series(y) and y[0].ndim == 1 and self.schema_.width > 1:
            y = np.stack(y)  # rows, since they cannot be series of this width
        follows = self._has_origin and not is_list_of_series(y) and (self.layout_.clock or True)
        given = read_given(y, X, ("y", "X"), self.schema_, follows)
        refuse_channels_as_series(given.series, "y")
        return given

    def update(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Move the forecast's origin past new rows, without learning from them.

        The cost depends on the new rows alone. Labelled rows are placed by their index, so any that
        were skipped count as gaps.
        """
        given = self._read_next(y, X)
        if not (self._has_origin and given.layout.single):
            raise ValueError("update continues one series, on a model fitted on one. Otherwise, use a history.")
        return self._become(self._passed(given))

    def partial_fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Learn from new rows too, as one fit on all rows would with the first fit's scaling and settings.

        One series continues the one that the model was fitted on, and moves its origin. Otherwise
        the series are new ones, and later forecasts need a history.
        """
        if not hasattr(self, "schema_"):
            return self.fit(y, X)
        if not self._can_learn:
            raise ValueError(
                "This model was saved without what further learning needs. Fit it again and save it with "
                "keep_learning=True, or use update, which moves its origin without learning."
            )
        return self._become(self._taught(self._read_next(y, X)))

    def _check_horizon(self, horizon: int) -> int:
        self._require_fit()
        if settings.whole("horizon", horizon) > (self._leads or horizon):
            raise ValueError(f"This direct model has {self._leads} leads. Refit with horizon={horizon}.")
        return int(horizon)

    def _forecasts(self, horizon: int, X: Any, history: Any, history_X: Any) -> tuple[Array, Layout]:
        given, layout, clocks, n_starts = None, self.layout_, [self.layout_.clock], 1
        if history is not None:
            given = read_given(history, history_X, ("history", "history_X"), self.schema_)
            require_rows(given.series, "history", self._min_history + 1, "the delay line")
            require_whole_rows(given.series, "history", self._min_history + 1)
            layout, clocks, n_starts = given.layout, given.clocks, len(given.series.lengths)
        elif history_X is not None:
            raise ValueError("history_X was given without a history.")
        elif not self._has_origin:
            raise ValueError("This model has learned from several series, so forecast needs a history.")

        size = 24 * n_starts * horizon * (self.schema_.width + self.schema_.known_width)
        get_device("cpu").require(size, f"A forecast of {horizon:,} steps", "Use a shorter horizon or fewer histories.")
        forecasts = self._ahead(horizon, self.schema_.future(X, clocks, (n_starts, self._leads or horizon)), given)
        if (failed := np.flatnonzero(np.isnan(to_host(forecasts[:, -1, 0])))).size:
            step = int(np.isnan(to_host(forecasts[failed[0], :, 0])).argmax())
            advice = "A larger alpha, some noise or input_weight=0 usually steadies the loop."
            if layout.single:
                raise DivergenceError(f"The forecast blew up at step {step}. {advice}")
            warnings.warn(
                f"{len(failed)} of {n_starts} forecasts blew up, and are NaN from there on "
                f"(history {failed[0]} at step {step}). {advice}",
                RuntimeWarning,
                stacklevel=3,
            )
        return forecasts, layout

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
        forecasts, layout = self._forecasts(self._check_horizon(horizon), X, history, history_X)
        return layout.restore(forecasts)

    def _warm_up(self, length: int) -> int:
        """The rows of a series that come before the first origin in it."""
        return max(min(self.washout_, length // 2), self._min_history) + 1

    def calibrate(self, horizon: int, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Measure the errors of forecasts of up to `horizon` steps, for `forecast_interval`.

        `y` is one series or several that the model has not learned from. Each starts from rest, so its
        first `washout_` rows only warm the state up. The longer it is, the truer the intervals.
        """
        horizon, given = self._check_horizon(horizon), read_given(y, X, ("y", "X"), self.schema_)
        refuse_channels_as_series(given.series, "y")
        parts = given.each()[: (count := origins_to_measure(horizon, self.schema_.width))]
        plan = [(part, first) for part in parts if (first := self._warm_up(part.n_rows)) < part.n_rows]
        if (room := max((part.n_rows - first for part, first in plan), default=0)) < horizon:
            raise ValueError(
                f"After the washout y has {room} rows, too few to measure errors {horizon} steps ahead. "
                "Give a longer series, or a shorter horizon."
            )
        self.calibration_ = self._calibration(
            [(part, spread_cuts(first, part.n_rows - 1, -(-count // len(plan)))) for part, first in plan], horizon
        )
        return self

    def _calibration(self, plan: list[tuple[Given, NDArray[Any]]], horizon: int) -> Calibration:
        """From forecasts at these cuts of these series."""
        forecasts = np.concatenate([self._along(part, cuts, horizon) for part, cuts in plan])
        truth = np.concatenate([rows_ahead(part.values, cuts, horizon) for part, cuts in plan])
        for column in np.flatnonzero(np.isnan(truth).all((0, 1)))[:1].tolist():
            name = self.columns_[column] if self.columns_ else column
            raise NothingToLearnError(f"Column {name!r} has only gaps in the rows that errors are measured on.")
        return Calibration.of(forecasts, truth, sum(part.n_rows - int(cuts[0]) for part, cuts in plan))

    def forecast_interval(
        self,
        horizon: int,
        X: ArrayLike | None = None,
        *,
        coverage: float = 0.9,
        history: ArrayLike | None = None,
        history_X: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """Return `(lower, upper)`, shaped like `forecast`'s result, meant to hold `coverage` of the values.

        `coverage` is at most 0.99, and `horizon` at most `calibrated_horizon_`.
        """
        horizon = self._check_horizon(horizon)
        coverage = settings.number("coverage", coverage, positive=True, most=MOST_COVERAGE)
        if self.calibration_ is None or horizon > self.calibrated_horizon_:
            raise ValueError(self._calibration_advice(horizon))
        forecasts, layout = self._forecasts(horizon, X, history, history_X)
        lower, upper = self._bounds(to_host(forecasts), coverage)
        return layout.restore(lower.astype(layout.dtype)), layout.restore(upper.astype(layout.dtype))

    def _bounds(self, forecasts: NDArray[Any], coverage: float) -> tuple[NDArray[Any], NDArray[Any]]:
        assert self.calibration_
        lower, upper = self.calibration_.bounds(forecasts, coverage)
        return np.where(self._floor, np.maximum(lower, np.minimum(forecasts, 0)), lower), upper

    def _calibration_advice(self, horizon: int) -> str:
        state = f"is calibrated for {self.calibrated_horizon_} steps" if self.calibration_ else "is not calibrated"
        return f"This model {state}. Call calibrate({horizon}, y) on rows that it has not learned from."

    def score(self, y: ArrayLike, X: ArrayLike | None = None) -> float:
        """Closed-loop skill on series that the model has not seen, in digits: higher is better.

        It is the mean of `-log10(error / spread)` over forecasts of up to 20 steps from up to 32
        origins in each series, in the model's scaling. 0 is about as good as the series' mean, and a
        blow-up counts as -3.
        """
        self._require_fit()
        relative, scale = [], self.schema_.scaling.scale
        for part in read_given(y, X, ("y", "X"), self.schema_).each():
            first = self._warm_up(part.n_rows)
            horizon = self._leads or min(_SCORE_HORIZON, max(1, (part.n_rows - first) // 2))
            if first + horizon > part.n_rows:
                raise ValueError(f"A series has {part.n_rows} rows, but a score needs {first + horizon}.")
            cuts = np.unique(np.linspace(first, part.n_rows - horizon, _SCORE_ORIGINS).round().astype(int))
            truth, spread = rows_ahead(part.values, cuts, horizon), np.nanvar(part.values / scale, 0).sum() ** 0.5
            errors = np.linalg.norm((self._along(part, cuts, horizon) - truth) / scale, axis=2)
            relative.append(errors[~np.isnan(truth).any(2)] / (spread or 1.0))
        if not len(errors := np.concatenate(relative)):
            raise ValueError("Every row of y that a score would use has a gap.")
        return float(-np.log10(np.clip(np.nan_to_num(errors, nan=_WORST_ERROR), 1e-16, _WORST_ERROR)).mean())

    @property
    def calibrated_horizon_(self) -> int:
        """How far ahead `forecast_interval` reaches."""
        return len(self.calibration_.scale) if self.calibration_ else 0

    @property
    def columns_(self) -> list[Any] | None:
        return self.schema_.names

    @property
    def input_columns_(self) -> list[Any] | None:
        return self.schema_.known_names

    @property
    def end_(self) -> Any:
        return self.layout_.clock and self.layout_.clock.origin[0]
