"""The forecaster for measured series: a logarithm, seasons and a trend come out first, and go back in after."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.clock import Clock
from .._data.screening.nonnegative import is_intermittent
from .._data.seasons import follows_the_wall
from .._devices import get_device
from .._devices.base import Array, to_host
from .._maths.logarithm import Logarithm
from .._maths.profile import Profile
from .._maths.smoothing import Smoother, fit_smoother
from .._support import settings
from .base import BaseForecaster

Restore = Callable[[NDArray[Any] | None], NDArray[Any]]
_CLEARLY = 0.99
_BYTES_PER_VALUE = 80  # of a forecast, with all that is held while it is restored


class Adjusted(BaseForecaster):
    """Take a logarithm, seasons and a moving level out of a series, and forecast what is left.

    Each column is adjusted by itself. A fixed profile of the seasons is subtracted, and exponential
    smoothing predicts the next row as `level + drift + slope + seasons`. `forecaster` models the
    errors of those predictions; without one they are taken to be zero.

    `level_rate=1` gives differences, or alone the persistence forecast, and `level_rate=0` the mean.
    `drift=0.5` is the theta method. `season_rate=1` with `level_rate=0` is the seasonal naive forecast.

    A history with dates takes its place in the seasons from them. Any other is put where the profile
    fits it best, which needs about a season of rows. `partial_fit` teaches only `forecaster`.

    Parameters
    ----------
    forecaster
        Any echokern forecaster, or None. Beside `X`, it reads the phase of each season.
    log
        Whether to take the logarithm of the columns that are never negative, or that for each column. Zeros are fine.
    seasons
        Their lengths in rows, such as `[24, 168]` or `[365.25]`. One that the series does not cover 1.25 times gets no
        profile.
    level_rate, slope_rate, season_rate
        How much of each error moves the level, the slope, and the seasons of whole-numbered length: from 0 to 1, or
        "auto" to fit it for each column.
    drift
        The share of the series' least-squares slope that is continued.
    damping
        The factor by which the moving slope fades at each step.
    missing, nonnegative
        As for `Forecaster`.

    Attributes
    ----------
    forecaster_
        The fitted `forecaster`, or None.
    local_clock_
        Whether the seasons follow the local clock across its changes. They do unless the data shows otherwise.

    Examples
    --------
    >>> t = np.arange(60)
    >>> y = 2 * t + 10 * (t % 4 == 0)
    >>> Adjusted(seasons=[4], drift=1).fit(y).forecast(5).round(6)
    array([130., 122., 124., 126., 138.])
    """

    forecaster_: BaseForecaster | None
    log_: Logarithm
    profile_: Profile
    smoother_: Smoother
    local_clock_: bool
    states_: NDArray[Any] | None  # the smoother's, at the origin
    position_: int  # in the seasons, of the row after the origin
    anchor_: int  # the same of the schema's clock

    def __init__(
        self,
        forecaster: BaseForecaster | None = None,
        *,
        log: bool | Sequence[bool] = False,
        seasons: Sequence[float] = (),
        level_rate: float | str = "auto",
        slope_rate: float | str = 0.0,
        season_rate: float | str = 0.0,
        drift: float = 0.0,
        damping: float = 0.95,
        missing: Any = "auto",
        nonnegative: bool | str = "auto",
    ) -> None:
        self.forecaster = forecaster
        self.log = log
        self.seasons = seasons
        self.level_rate = level_rate
        self.slope_rate = slope_rate
        self.season_rate = season_rate
        self.drift = drift
        self.damping = damping
        self.missing = missing
        self.nonnegative = nonnegative

    def _fitted(self, batch: LabelledBatch) -> Self:
        if not isinstance(self.forecaster, BaseForecaster | None):
            raise ValueError(f"forecaster must be one such as ek.Forecaster(), or None, not {self.forecaster!r}.")
        periods = settings.seasons(self.seasons, batch.n_rows)
        model = self._with_schema(batch)
        named = {name: getattr(self, name) for name in ("level_rate", "slope_rate", "season_rate")}
        rates = tuple(None if rate == "auto" else settings.number(name, rate, most=1) for name, rate in named.items())
        drift, damping = settings.number("drift", self.drift), settings.number("damping", self.damping, most=1)
        values = batch.values.astype(float, copy=False)
        if np.shape(self.log) not in ((), (values.shape[1],)):
            raise ValueError(f"log must be True, False, or one of those for each column, not {self.log!r}.")
        model.log_ = Logarithm.of(values, np.asarray(self.log, bool))
        series = batch.split(model.log_.apply(values))
        firsts = batch.first_rows or batch.steps_after(model.schema_.clock) or [0]
        if len(firsts) < len(series):
            longest = max(series, key=len)
            firsts = Profile.of([longest], [np.arange(len(longest))], periods).locate(series)
        model.anchor_ = firsts[0] + len(series[0]) - 1
        model._fit_profile(batch, series, firsts, periods)
        level = batch.split(model._deseasoned(batch, firsts)[0])
        cycles = [int(each) for each in periods if not each % 1]
        shifts = batch.split(model._row_shifts(batch))
        model.smoother_ = fit_smoother(level, shifts, rates, drift, damping, cycles, is_intermittent(values))
        left = model._take_in(batch, firsts, model.smoother_.rest(len(series)), len(series) == 1)
        model.forecaster_ = self.forecaster and clone(self.forecaster)._fitted(left)
        return model

    def _fit_profile(
        self, batch: LabelledBatch, series: list[NDArray[Any]], firsts: list[int], periods: list[float]
    ) -> None:
        """People keep to the local clock and the sun does not, so across a clock change both are tried."""
        self.local_clock_ = follows_the_wall(self.schema_.clock, periods)
        counted = np.repeat(firsts, batch.lengths) + batch.positions
        local = counted + self._row_shifts(batch)
        self.profile_ = Profile.of(series, batch.split(local), periods)
        if np.ptp(local - counted):
            values = np.concatenate(series)
            by_rows = Profile.of(series, batch.split(counted), periods)
            if _roughness(values - by_rows.at(counted)) < _CLEARLY * _roughness(values - self.profile_.at(local)):
                self.profile_ = by_rows
                self.local_clock_ = False

    def _shifts(self, clock: Clock | None, first: int, count: int) -> NDArray[Any]:
        """By how many rows the local clock is ahead at `count` positions of `clock`, from `first` on."""
        if self.local_clock_ and clock and self.schema_.clock:
            return self.schema_.clock.local_shifts(clock, first, count)
        return np.zeros(count, np.int64)

    def _row_shifts(self, batch: LabelledBatch) -> NDArray[Any]:
        lengths = batch.lengths.tolist()
        if not self.local_clock_ or len(batch.clocks) < len(lengths):
            return np.zeros(batch.n_rows, np.int64)
        return np.concatenate([self._shifts(clock, 1 - n, n) for clock, n in zip(batch.clocks, lengths, strict=True)])

    def _firsts(self, batch: LabelledBatch) -> list[int]:
        """The position in the seasons of each series' first row."""
        if batch.first_rows or not self.profile_.periods:
            return batch.first_rows or [0] * len(batch.lengths)
        if firsts := batch.steps_after(self.schema_.clock):
            return [self.anchor_ + first for first in firsts]
        return self.profile_.locate(batch.split(self.log_.apply(batch.values)))

    def _deseasoned(self, batch: LabelledBatch, firsts: list[int]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows as the smoother reads them, and the known inputs of what is left."""
        positions = np.repeat(firsts, batch.lengths) + batch.positions + self._row_shifts(batch)
        values = self.log_.apply(batch.values.astype(float, copy=False)) - self.profile_.at(positions)
        return values, self._with_phases(to_host(batch.known), positions)

    def _with_phases(self, known: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([known, self.profile_.phases(positions)], axis=-1)

    def _read(
        self, batch: LabelledBatch, firsts: list[int], states: NDArray[Any]
    ) -> tuple[LabelledBatch, NDArray[Any]]:
        """What is left of the series, and the states after them."""
        values, known = self._deseasoned(batch, firsts)
        pairs = zip(batch.split(values), batch.split(self._row_shifts(batch)), strict=True)
        runs = [
            self.smoother_.run(each[None], states[i : i + 1], shifts[None]) for i, (each, shifts) in enumerate(pairs)
        ]
        errors, ends = np.concatenate([run[0][0] for run in runs]), np.concatenate([run[1] for run in runs])
        return batch.as_residuals(errors, known), ends

    def _left_of(self, batch: LabelledBatch) -> tuple[LabelledBatch, NDArray[Any]]:
        """The same for series that start from rest."""
        return self._read(batch, self._firsts(batch), self.smoother_.rest(len(batch.lengths)))

    def _holding(self, fitted: BaseForecaster) -> Self:
        """A copy, around a forecaster that was fitted on what this leaves."""
        model = copy.copy(self)
        model.forecaster = model.forecaster_ = fitted
        return model

    def _take_in(self, batch: LabelledBatch, firsts: list[int], states: NDArray[Any], as_origin: bool) -> LabelledBatch:
        left, ends = self._read(batch, firsts, states)
        self.states_, self.position_ = ends if as_origin else None, firsts[0] + batch.n_rows
        return left

    def _restored(
        self,
        errors: NDArray[Any] | None,
        states: NDArray[Any],
        positions: NDArray[Any],
        shifts: NDArray[Any],
        floors: Any,
    ) -> NDArray[Any]:
        errors = np.zeros((*positions.shape, states.shape[1])) if errors is None else errors
        smoothed, _ = self.smoother_.run(errors, states, shifts, restore=True)
        values = self.log_.undo(smoothed + self.profile_.at(positions + shifts))
        return np.where(floors, np.maximum(values, 0), values) if floors.any() else values

    def _update(self, batch: LabelledBatch) -> Self:
        assert self.states_ is not None
        model = self._moved(batch)
        left = model._take_in(batch.replacing(clocks=[model.layout_.clock]), [self.position_], self.states_, True)
        model.forecaster_ = self.forecaster_ and self.forecaster_._update(left)
        return model

    def _rewound(self, batch: LabelledBatch, n_back: int) -> Self:
        model = self._moved_back(batch)
        left = model._take_in(batch, [self.position_ - n_back - batch.n_rows], self.smoother_.rest(1), True)
        model.forecaster_ = self.forecaster_ and self.forecaster_._rewound(left, n_back)
        return model

    def _partial_fit(self, batch: LabelledBatch) -> Self:
        model = self._moved(batch)
        if self.states_ is not None and batch.layout.single:
            left = model._take_in(batch.replacing(clocks=[model.layout_.clock]), [self.position_], self.states_, True)
        else:
            left = model._take_in(batch, self._firsts(batch), self.smoother_.rest(len(batch.lengths)), False)
        model.forecaster_ = self.forecaster_ and self.forecaster_._partial_fit(left)
        return model

    def _ahead(self, horizon: int, known: Array, history: LabelledBatch | None) -> Array:
        n_starts, n_steps, _ = known.shape
        size = _BYTES_PER_VALUE * n_starts * n_steps * (self.schema_.width + len(self.profile_.periods))
        get_device("cpu").require(size, f"A forecast of {horizon:,} steps", "Use a shorter horizon or fewer histories.")
        left, states, nexts = None, self.states_, np.array([self.position_])
        clocks = [self.layout_.clock]
        if history is not None:
            firsts = self._firsts(history)
            left, states = self._read(history, firsts, self.smoother_.rest(len(firsts)))
            nexts = history.lengths + firsts
            clocks = list(history.clocks)
        assert states is not None
        positions = nexts[:, None] + np.arange(n_steps)
        shifts = np.broadcast_to([self._shifts(clock, 1, n_steps) for clock in clocks], positions.shape)
        known = self._with_phases(to_host(known), positions + shifts)
        errors = self.forecaster_ and to_host(self.forecaster_._ahead(horizon, known, left))
        layout = self.layout_ if history is None else history.layout
        floors = self._floors_after(history)
        forecasts = self._restored(errors, states, positions[:, :horizon], shifts[:, :horizon], floors)
        return forecasts.astype(layout.dtype, copy=False)

    def _around(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> tuple[LabelledBatch, Restore]:
        """What is left of one series, and the function that restores forecasts of it from these cuts."""
        firsts, parts, states = self._firsts(batch), [], [self.smoother_.rest(1)]
        get_device("cpu").require(3 * len(cuts) * states[0].nbytes, "Scoring these seasons", "Use shorter seasons.")
        values, known = self._deseasoned(batch, firsts)
        shifts = self._shifts(batch.clock, 1 - batch.n_rows, batch.n_rows + horizon)
        for begin, end in pairwise([0, *cuts.tolist(), batch.n_rows]):
            errors, state = self.smoother_.run(values[None, begin:end], states[-1], shifts[None, begin:end])
            parts.append(errors[0])
            states.append(state)
        at_cuts = np.concatenate(states[1:-1])
        rows = cuts[:, None] + np.arange(horizon)
        restore = partial(
            self._restored, states=at_cuts, positions=firsts[0] + rows, shifts=shifts[rows], floors=self.floor_
        )
        return batch.as_residuals(np.concatenate(parts), known), restore

    def _forecast_along(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        left, restore = self._around(batch, cuts, horizon)
        return restore(self.forecaster_ and self.forecaster_._forecast_along(left, cuts, horizon))

    @property
    def _parts(self) -> list[BaseForecaster]:
        return [self.forecaster_] if self.forecaster_ else []

    @property
    def _has_origin(self) -> bool:
        return self.states_ is not None

    @property
    def washout_(self) -> int:
        """How many rows of a history warm the state up: two time constants of the level, or two moving seasons."""
        rate = self.smoother_.rates[:, 0].min()
        return int(max(super().washout_, min(2 / rate, 100) if rate else 0, 2 * self.smoother_.periods.max(initial=0)))


def _roughness(values: NDArray[Any]) -> float:
    """The geometric mean, over the columns, of the size of the changes from row to row."""
    return float(np.exp(np.log(np.nansum(abs(np.diff(values, axis=0)), axis=0) + np.finfo(float).tiny).mean()))
