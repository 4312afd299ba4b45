"""Run one candidate: fit it without the held-out rows, and score its closed-loop forecasts of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._adjusted import Adjusted, Restore
from .._base import BaseForecaster
from .._devices.base import to_host
from .._forecaster import Forecaster
from .._holdout import Holdout, Judge
from .._maths.feature_map import DivergenceError
from .._maths.origins import spread_cuts, stays_in_range
from .._schema import Given
from .._series import NothingToLearnError

SEARCHED_ROWS = 100_000
_WARM_UP = 400
_LUCK, _LUCK_WHEN_SHORT, _STRAYING = 0.25, 1.0, 3.0  # in the units of the loss
_FREE_STEPS, _FREE_STARTS = 1000, 12


@dataclass(eq=False)
class Trial:
    kind: str  # a naive forecast's name, "smoothing", or the feature map's family
    fitted: BaseForecaster  # without the held-out rows
    forecasts: NDArray[Any]
    loss: float
    rows: int
    track: "Track | None" = None
    point: Any = None  # where in its family's space it lies
    sifted: bool = False  # whether it is one of the dozens of small reservoirs, whose best is the luckiest of all
    strays: float | None = None  # the share of long forecasts that leave the data's range, once measured

    @property
    def handicap(self) -> float:
        """What a learned model must win by. The best of many has some luck, and the more so on few held-out rows."""
        if not self.track:
            return 0.0
        count = self.track.judge.independent
        # Near rounding, losses differ by chance alone. A short delay line then wins, since it needs less history.
        length = max(0, -self.loss - 15) / 15 * np.log(1 + self.inner._min_history)
        luck = _LUCK * (2 if self.sifted else 1)
        return luck / count**0.5 + _LUCK_WHEN_SHORT / count**2 + _STRAYING * (self.strays or 0) ** 0.5 + length

    @property
    def merit(self) -> float:
        return self.loss + self.handicap

    @property
    def inner(self) -> Any:
        return self.fitted.forecaster_ if isinstance(self.fitted, Adjusted) else self.fitted


class Job(NamedTuple):
    kind: str
    model: Forecaster
    alphas: Sequence[float]
    rows: int
    point: Any
    sifted: bool = False


def plain_trial(test: tuple[Holdout, Judge], named: tuple[str, BaseForecaster]) -> Trial:
    (holdout, judge), (kind, model) = test, named
    fitted = model._fitted(holdout.train)
    forecasts = judge.forecasts_by(fitted, holdout.series)
    return Trial(kind, fitted, forecasts, judge.loss(forecasts), holdout.train.n_rows)


def newest(given: Given, count: int) -> Given:
    """About `count` rows: the ends of the last series."""
    if given.n_rows <= count:
        return given
    lengths = given.series.lengths
    each = max(count // len(lengths), min(count, 1000))
    numbers = np.flatnonzero(np.minimum(lengths, each)[::-1].cumsum()[::-1] <= count).tolist()
    return given.pieces([(number, max(0, int(lengths[number]) - each), int(lengths[number])) for number in numbers])


def strays(model: Forecaster, given: Given) -> float:
    """The share of long forecasts from within these rows that go further outside their range than it is wide."""
    part = newest(given, 2 * _WARM_UP + _FREE_STEPS).each()[-1]
    first = min(model._warm_up(part.n_rows), part.n_rows)
    cuts = np.union1d(spread_cuts(first, part.n_rows, _FREE_STARTS), [part.n_rows])
    forecasts = model._along(part, cuts, min(_FREE_STEPS, 8 * given.n_rows))
    return 1 - float(stays_in_range(forecasts, given.values).mean())


class Track:
    """The series as they are, or what one fitted adjustment leaves of them. That is shared by all its candidates."""

    def __init__(self, adjusted: Adjusted | None, holdout: Holdout, judge: Judge) -> None:
        self.adjusted, self.judge = adjusted, judge
        self.train = holdout.train if adjusted is None else adjusted._left_of(holdout.train)[0]
        self._plan: list[tuple[Given, NDArray[Any], Restore]] = []
        for series, cuts in judge.plan:
            left, restore = (series, np.asarray) if adjusted is None else adjusted._around(series, cuts, judge.horizon)
            begin = max(0, int(cuts[0]) - _WARM_UP)
            self._plan.append((left.part(begin, left.n_rows), cuts - begin, restore))

    def run(self, job: Job) -> list[Trial]:
        """A trial for each alpha, from one factorisation and one pass over the held-out rows. None if it cannot fit."""
        train, horizon = newest(self.train, job.rows), self.judge.horizon
        try:
            path = job.model._path(train, job.alphas)
            starts = [(path[0]._starts(left, cuts, horizon), restore) for left, cuts, restore in self._plan]
        except (DivergenceError, NothingToLearnError):
            return []
        trials = []
        for inner in path:
            parts = [restore(to_host(inner._run(*start, horizon, float))) for start, restore in starts]
            inner.memory_, forecasts = None, np.concatenate(parts)
            fitted = inner if self.adjusted is None else self.adjusted._holding(inner)
            trials.append(Trial(job.kind, fitted, forecasts, self.judge.loss(forecasts), train.n_rows))
        return trials
