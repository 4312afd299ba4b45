"""The forecaster for measured series: a logarithm, seasons and a trend come out first, and go back in after."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from . import _settings as settings
from ._base import BaseForecaster
from ._devices.base import Array, to_host
from ._maths.logarithm import Logarithm
from ._maths.profile import Profile
from ._maths.smoothing import Smoother, fit_smoother
from ._schema import Given

Restore = Callable[[NDArray[Any] | None], NDArray[Any]]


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
        Whether to take the logarithm of the columns that are never negative. Zeros are fine.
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

    Attributes
    ----------
    forecaster_
        The fitted `forecaster`, or None.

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
    floor_: NDArray[Any]  # which columns rest on zero
    states_: NDArray[Any] | None  # the smoother's, at the origin
    position_: int  # in the seasons, of the row after the origin
    anchor_: int  # the same of the schema's clock

    def __init__(
        self,
        forecaster: BaseForecaster | None = None,
        *,
        log: bool = False,
        seasons: Sequence[float] = (),
        level_rate: float | str = "auto",
        slope_rate: float | str = 0.0,
        season_rate: float | str = 0.0,
        drift: float = 0.0,
        damping: float = 0.95,
    ) -> None:
        self.forecaster = forecaster
        self.log = log
        self.seasons = seasons
        self.level_rate = level_rate
        self.slope_rate = slope_rate
        self.season_rate = season_rate
        self.drift = drift
        self.damping = damping

    def _fitted(self, given: Given) -> Self:
        if not isinstance(self.forecaster, BaseForecaster | None):
            raise ValueError(f"forecaster must be one such as ek.Forecaster(), or None, not {self.forecaster!r}.")
        periods, model = settings.seasons(self.seasons), self._begun(given)
        named = {name: getattr(self, name) for name in ("level_rate", "slope_rate", "season_rate")}
        rates = tuple(None if rate == "auto" else settings.number(name, rate, most=1) for name, rate in named.items())
        drift, damping = settings.number("drift", self.drift), settings.number("damping", self.damping, most=1)
        values = given.values.astype(float, copy=False)
        model.log_ = Logarithm.of(values, bool(self.log))
        model.floor_ = ((values == 0).sum(0) > 2) & ~(values < 0).any(0)
        series = given.split(model.log_.apply(values))
        firsts = given.places or given.firsts(model.schema_) or [0]
        if len(firsts) < len(series):
            firsts = Profile.of([max(series, key=len)], [0], periods).locate(series)
        model.profile_, model.anchor_ = Profile.of(series, firsts, periods), firsts[0] + len(series[0]) - 1
        level = [
            each - model.profile_.at(first + np.arange(len(each))) for each, first in zip(series, firsts, strict=True)
        ]
        model.smoother_ = fit_smoother(level, rates, drift, damping, [int(each) for each in periods if not each % 1])
        left = model._take_in(given, firsts, model.smoother_.rest(len(series)), len(series) == 1)
        model.forecaster_ = self.forecaster and clone(self.forecaster)._fitted(left)
        return model

    def _firsts(self, given: Given) -> list[int]:
        """The position in the seasons of each series' first row."""
        if given.places or not self.profile_.periods:
            return given.places or [0] * len(given.series.lengths)
        if firsts := given.firsts(self.schema_):
            return [self.anchor_ + first for first in firsts]
        return self.profile_.locate(given.split(self.log_.apply(given.values)))

    def _deseasoned(self, given: Given, firsts: list[int]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows as the smoother reads them, and the known inputs of what is left."""
        positions = np.repeat(firsts, given.series.lengths) + given.series.positions
        values = self.log_.apply(given.values.astype(float, copy=False)) - self.profile_.at(positions)
        return values, self._with_phases(to_host(given.known), positions)

    def _with_phases(self, known: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([known, self.profile_.phases(positions)], axis=-1)

    def _read(self, given: Given, firsts: list[int], states: NDArray[Any]) -> tuple[Given, NDArray[Any]]:
        """What is left of the series, and the states after them."""
        values, known = self._deseasoned(given, firsts)
        runs = [self.smoother_.run(each[None], states[i : i + 1]) for i, each in enumerate(given.split(values))]
        errors, ends = np.concatenate([run[0][0] for run in runs]), np.concatenate([run[1] for run in runs])
        return given.derived(errors, known), ends

    def _left_of(self, given: Given) -> tuple[Given, NDArray[Any]]:
        """The same for series that start from rest."""
        return self._read(given, self._firsts(given), self.smoother_.rest(len(given.series.lengths)))

    def _holding(self, fitted: BaseForecaster) -> Self:
        """A copy, around a forecaster that was fitted on what this leaves."""
        model = copy.copy(self)
        model.forecaster = model.forecaster_ = fitted
        return model

    def _take_in(self, given: Given, firsts: list[int], states: NDArray[Any], as_origin: bool) -> Given:
        left, ends = self._read(given, firsts, states)
        self.states_, self.position_ = ends if as_origin else None, firsts[0] + given.n_rows
        return left

    def _restored(self, errors: NDArray[Any] | None, states: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
        errors = np.zeros((*positions.shape, states.shape[1])) if errors is None else errors
        values = self.log_.undo(self.smoother_.run(errors, states, restore=True)[0] + self.profile_.at(positions))
        return np.where(self.floor_, np.maximum(values, 0), values) if self.floor_.any() else values

    def _passed(self, given: Given) -> Self:
        assert self.states_ is not None
        model = self._moved(given)
        left = model._take_in(given, [self.position_], self.states_, True)
        model.forecaster_ = self.forecaster_ and self.forecaster_._passed(left)
        return model

    def _taught(self, given: Given) -> Self:
        model = self._moved(given)
        if self.states_ is not None and given.layout.single:
            left = model._take_in(given, [self.position_], self.states_, True)
        else:
            left = model._take_in(given, self._firsts(given), self.smoother_.rest(len(given.series.lengths)), False)
        model.forecaster_ = self.forecaster_ and self.forecaster_._taught(left)
        return model

    def _ahead(self, horizon: int, known: Array, history: Given | None) -> Array:
        left, states, nexts = None, self.states_, np.array([self.position_])
        if history is not None:
            firsts = self._firsts(history)
            left, states = self._read(history, firsts, self.smoother_.rest(len(firsts)))
            nexts = history.series.lengths + firsts
        assert states is not None
        positions = nexts[:, None] + np.arange(known.shape[1])
        known = self._with_phases(to_host(known), positions)
        errors = self.forecaster_ and to_host(self.forecaster_._ahead(horizon, known, left))
        layout = self.layout_ if history is None else history.layout
        return self._restored(errors, states, positions[:, :horizon]).astype(layout.dtype, copy=False)

    def _around(self, given: Given, cuts: NDArray[Any], horizon: int) -> tuple[Given, Restore]:
        """What is left of one series, and the function that restores forecasts of it from these cuts."""
        firsts, parts, states = self._firsts(given), [], [self.smoother_.rest(1)]
        values, known = self._deseasoned(given, firsts)
        for segment in np.split(values, cuts):
            errors, state = self.smoother_.run(segment[None], states[-1])
            parts.append(errors[0])
            states.append(state)
        at_cuts, positions = np.concatenate(states[1:-1]), firsts[0] + cuts[:, None] + np.arange(horizon)
        return given.derived(np.concatenate(parts), known), lambda errors: self._restored(errors, at_cuts, positions)

    def _along(self, given: Given, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        left, restore = self._around(given, cuts, horizon)
        return restore(self.forecaster_ and self.forecaster_._along(left, cuts, horizon))

    @property
    def _parts(self) -> list[BaseForecaster]:
        return [self.forecaster_] if self.forecaster_ else []

    @property
    def _floor(self) -> Any:
        return self.floor_

    @property
    def _has_origin(self) -> bool:
        return self.states_ is not None

    @property
    def washout_(self) -> int:
        """How many rows of a history warm the state up: two time constants of the level, or two moving seasons."""
        rate = self.smoother_.rates[:, 0].min()
        return int(max(super().washout_, min(2 / rate, 100) if rate else 0, 2 * self.smoother_.periods.max(initial=0)))
