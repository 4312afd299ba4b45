"""What every forecaster offers its users."""

import copy
import warnings
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._data.batch import LabelledBatch, Layout
from .._data.labelled import AlreadyReadError
from .._data.schema import read_batch
from .._data.screening.codes import parse_missing
from .._data.screening.levels import Levels
from .._data.series import (
    NothingToLearnError,
    is_list_of_series,
    refuse_channels_as_series,
    refuse_transposed,
    require_rows,
    require_whole_rows,
)
from .._devices import get_device
from .._devices.base import Array, to_host
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .._maths.feature_map import DivergenceError
from .._maths.intervals import MOST_COVERAGE, Calibration, origins_to_measure
from .._maths.origins import rows_ahead, spread_cuts
from .._support import settings
from . import intake
from .core import ForecasterCore
from .intake import Notes
from .journal import CORRECTABLE_ROWS

_SCORE_HORIZON, _SCORE_ORIGINS, _WORST_ERROR = 20, 32, 1e3
_WIDE, _MOST_COLUMNS_PER_ROW = 10_000, 100
# Kept beside the models, because a lock inside one could not be copied or pickled.
_LOCKS: WeakKeyDictionary[ForecasterCore, RLock] = WeakKeyDictionary()


def read_training(y: ArrayLike, X: ArrayLike | None, model: ForecasterCore | None = None) -> LabelledBatch:
    batch = read_batch(y, X, ("y", "X"), None, grid=model and model._grid)
    refuse_channels_as_series(batch, "y")
    refuse_transposed(batch, "y")
    n_rows, width = batch.values.shape
    if width > max(_WIDE, _MOST_COLUMNS_PER_ROW * n_rows) and not (model and model._is_local):
        raise ValueError(
            f"y has {n_rows:,} rows and {width:,} columns, and the limit is {_MOST_COLUMNS_PER_ROW} columns for each "
            f"row. Time runs along the first axis: if these are {n_rows} channels, transpose them. For a field so "
            "wide, use LocalForecaster."
        )
    return batch


def require_room(horizon: int, n_values: int) -> None:
    """Refuse a forecast of `n_values` at each step that is too long, before any work is done for it."""
    advice = "Use a shorter horizon or fewer histories."
    get_device("cpu").require(24 * horizon * n_values, f"A forecast of {horizon:,} steps", advice)
    settings.horizon(horizon)


def _warn(notes: Notes, stacklevel: int = 3) -> None:
    if notes.gaps:
        warnings.warn(notes.gaps, stacklevel=stacklevel)


class BaseForecaster(ForecasterCore):
    def _become(self, other: Self) -> Self:
        self.__dict__.update(other.__dict__)
        return self

    @property
    def _lock(self) -> RLock:
        return _LOCKS.get(self) or _LOCKS.setdefault(self, RLock())

    @blas_on_idle_cores()
    def _fit(self, batch: LabelledBatch) -> tuple[Self, Notes]:
        """A copy that is fitted on the screened series."""
        read, screened = intake.screened_for_fit(self, batch)
        model = intake.with_journal(self._fitted(read), batch, read, screened)
        return model, Notes(screened.gap_note(batch), screened.level_note(batch))

    def fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Fit on a series, (T,) or (T, d), or on several. `X` holds known inputs, row for row."""
        with self._lock:
            model, notes = self._fit(read_training(y, X, self))
            _warn(notes)
            return self._become(model)

    def _read_next(self, y: Any, X: Any) -> tuple[LabelledBatch, int]:
        """Rows for `update` or `partial_fit`, and how many of them are at times that the model has read."""
        y, X = ([value] if np.isscalar(value) else value for value in (y, X))
        if is_list_of_series(y) and y[0].ndim == 1 and self.schema_.width > 1:
            y = np.stack(y)  # rows, since they cannot be series of this width
        clock = self.layout_.clock
        follows = self._has_origin and not is_list_of_series(y)
        try:
            batch = read_batch(y, X, ("y", "X"), self.schema_, (clock or True) if follows else False)
        except AlreadyReadError as error:
            assert clock is not None
            n_repeated = self._n_correctable
            try:
                return read_batch(y, X, ("y", "X"), self.schema_, clock.at(clock.labels(-n_repeated, 1))), n_repeated
            except AlreadyReadError:
                raise ValueError(
                    f"{error} Only its last {min(n_repeated, CORRECTABLE_ROWS)} rows can be given again, to correct "
                    "them. For older ones, fit it again."
                ) from None
        refuse_channels_as_series(batch, "y")
        return batch, 0

    @property
    def _n_correctable(self) -> int:
        return self.journal_.n_read - self.journal_.first_correctable if self.journal_ else 0

    def _take(self, y: Any, X: Any, learn: bool) -> Notes:
        """Do the work of `update`, or with `learn` of `partial_fit`."""
        with self._lock:
            self._require_fit()
            batch, n_repeated = self._read_next(y, X)
            if self._has_origin and batch.layout.single:
                model, notes = intake.continued(self, batch, n_repeated, learn)
            elif learn:
                read, _, notes = intake.screened_from_rest(self, batch)
                model = self._partial_fit(read)
                model.journal_ = None
            else:
                raise ValueError("update continues one series, on a model fitted on one. Otherwise, use a history.")
            _warn(notes, stacklevel=4)
            self._become(model)
            return notes

    def update(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Move the forecast's origin past new rows, without learning from them.

        The cost depends on the new rows alone. Labelled rows are placed by their index: any that were
        skipped count as gaps, and any of the last 200 that come again correct what was read.
        """
        self._take(y, X, learn=False)
        return self

    def partial_fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Learn from new rows too, as one fit on all rows would with the first fit's scaling and settings.

        One series continues the one that the model was fitted on, and moves its origin. Otherwise
        the series are new ones, and later forecasts need a history.
        """
        with self._lock:
            if not hasattr(self, "schema_"):
                return self.fit(y, X)
            if not self._can_learn:
                raise ValueError(
                    "This model was saved without what further learning needs. Fit it again and save it with "
                    "keep_learning=True, or use update, which moves its origin without learning."
                )
            self._take(y, X, learn=True)
        return self

    def _check_horizon(self, horizon: int) -> int:
        self._require_fit()
        if settings.whole("horizon", horizon) > (self._leads or horizon):
            raise ValueError(f"This direct model has {self._leads} leads. Refit with horizon={horizon}.")
        return int(horizon)

    def _read_history(self, history: Any, history_X: Any) -> LabelledBatch | None:
        if history is not None:
            batch = read_batch(history, history_X, ("history", "history_X"), self.schema_)
            require_rows(batch, "history", self._min_history + 1, "the delay line")
            return batch
        if history_X is not None:
            raise ValueError("history_X was given without a history.")
        if not self._has_origin:
            raise ValueError("This model has learned from several series, so forecast needs a history.")
        return None

    def _future_inputs(self, horizon: int, X: Any, history: LabelledBatch | None) -> NDArray[Any]:
        clocks = [self.layout_.clock] if history is None else history.clocks
        n_starts = 1 if history is None else len(history.lengths)
        require_room(horizon, n_starts * (self.schema_.width + self.schema_.known_width))
        known = self.schema_.future(X, clocks, (n_starts, self._leads or horizon))
        if known.size:
            intake.screen_of(self).refuse_codes(
                known.reshape(-1, known.shape[2]), self.schema_, parse_missing(self.missing)
            )
        return known

    def _predict(
        self, horizon: int, known: NDArray[Any], history: LabelledBatch | None, coverage: float | None = None
    ) -> list[Array]:
        """Forecasts at the level that each series has reached, and with a `coverage` their lower and upper bounds."""
        if history is None:
            levels = [self.screen_.levels] if self.screen_ and self.screen_.levels else []
            lengths = [self.journal_.n_read if self.journal_ else 0]
        else:
            history, levels, notes = intake.screened_from_rest(self, history)
            _warn(notes, stacklevel=5)
            lengths = history.lengths.tolist()
            if not self._is_by_column:
                require_whole_rows(history, "history", self._min_history + 1)
        results = [self._ahead(horizon, known, history)]
        if coverage:
            assert self.calibration_
            results += self.calibration_.bounds(to_host(results[0])[:, : self.calibrated_horizon_], coverage)
        if any(each.levels for each in levels):
            results = _at_levels(results, levels, lengths)
        floors = self._floors_after(history)
        return [_floored(each, floors) for each in results] if floors.any() else results

    def _forecasts(
        self, horizon: int, X: Any, history: Any, history_X: Any, coverage: float | None = None
    ) -> tuple[list[Array], Layout]:
        model = copy.copy(self)  # another thread may update the original meanwhile
        batch = model._read_history(history, history_X)
        layout = model.layout_ if batch is None else batch.layout
        results = model._predict(horizon, model._future_inputs(horizon, X, batch), batch, coverage)
        forecasts = results[0]
        if (failed := np.flatnonzero(np.isnan(to_host(forecasts[:, -1, 0])))).size:
            step = int(np.isnan(to_host(forecasts[failed[0], :, 0])).argmax())
            advice = "A larger alpha, some noise or input_weight=0 usually steadies the loop."
            if layout.single:
                raise DivergenceError(f"The forecast blew up at step {step}. {advice}")
            warnings.warn(
                f"{len(failed)} of {len(forecasts)} forecasts blew up, and are NaN from there on "
                f"(history {failed[0]} at step {step}). {advice}",
                RuntimeWarning,
                stacklevel=3,
            )
        return results, layout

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
        (forecasts,), layout = self._forecasts(self._check_horizon(horizon), X, history, history_X)
        return layout.restore(forecasts, self._device)

    def _read_unseen(self, y: Any, X: Any) -> LabelledBatch:
        """Series to measure forecasts on."""
        batch, _, notes = intake.screened_from_rest(self, read_batch(y, X, ("y", "X"), self.schema_))
        _warn(notes, stacklevel=4)
        return batch

    def _warm_up(self, length: int) -> int:
        """The rows of a series that come before the first origin in it."""
        return max(min(self.washout_, length // 2), self._min_history) + 1

    @blas_on_idle_cores()
    def calibrate(self, horizon: int, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Measure the errors of forecasts of up to `horizon` steps, for `forecast_interval`.

        `y` is one series or several that the model has not learned from. Each starts from rest, so its
        first `washout_` rows only warm the state up. The longer it is, the truer the intervals.
        """
        horizon = self._check_horizon(horizon)
        batch = self._read_unseen(y, X)
        refuse_channels_as_series(batch, "y")
        parts = batch.each()[: (count := origins_to_measure(horizon, self.schema_.width))]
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

    def _calibration(self, plan: list[tuple[LabelledBatch, NDArray[Any]]], horizon: int) -> Calibration:
        """From forecasts at these cuts of these series."""
        forecasts = np.concatenate([self._forecast_along(part, cuts, horizon) for part, cuts in plan])
        truth = np.concatenate([rows_ahead(part.values, cuts, horizon) for part, cuts in plan])
        for column in np.flatnonzero(np.isnan(truth).all((0, 1)))[:1].tolist():
            name = self.columns_[column] if self.columns_ else column
            raise NothingToLearnError(f"Column {name!r} has only gaps in the rows that errors are measured on.")
        return Calibration.of(forecasts, truth, sum(part.n_rows - int(cuts[0]) for part, cuts in plan))

    @blas_on_idle_cores()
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
        (_, *bounds), layout = self._forecasts(horizon, X, history, history_X, coverage)
        lower, upper = (layout.restore(bound.astype(layout.dtype), self._device) for bound in bounds)
        return lower, upper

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
        for part in self._read_unseen(y, X).each():
            first = self._warm_up(part.n_rows)
            horizon = self._leads or min(_SCORE_HORIZON, max(1, (part.n_rows - first) // 2))
            if first + horizon > part.n_rows:
                raise ValueError(f"A series has {part.n_rows} rows, but a score needs {first + horizon}.")
            cuts = np.unique(np.linspace(first, part.n_rows - horizon, _SCORE_ORIGINS).round().astype(int))
            truth, std = rows_ahead(part.values, cuts, horizon), np.nanvar(part.values / scale, 0).sum() ** 0.5
            errors = np.linalg.norm((self._forecast_along(part, cuts, horizon) - truth) / scale, axis=2)
            relative.append(errors[~np.isnan(truth).any(2)] / (std or 1.0))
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


def _at_levels(results: list[Array], levels: list[Levels], lengths: list[int]) -> list[Array]:
    """Forecasts and any bounds, moved to the present level of each series."""
    gains, offsets = np.stack([each.present() for each in levels], axis=1)[:, :, None]
    doubts = np.stack([each.doubts(length) for each, length in zip(levels, lengths, strict=True)])[:, None]
    shifts = offsets, offsets - doubts, offsets + doubts
    hosted = map(to_host, results)
    return [(gains * each + shift).astype(each.dtype) for each, shift in zip(hosted, shifts, strict=False)]


def _floored(values: Array, floors: NDArray[Any]) -> Array:
    """`values` is overwritten."""
    columns = np.flatnonzero(floors).tolist()
    values[..., columns] = values[..., columns].clip(0, None)
    return values
