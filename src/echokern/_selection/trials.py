"""Run one candidate: fit it without the held-out rows, and score its closed-loop forecasts of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch, Span
from .._data.series import NothingToLearnError
from .._devices.base import to_host
from .._forecasting.adjusted import Adjusted, Restore
from .._forecasting.base import BaseForecaster
from .._forecasting.forecaster import Forecaster
from .._maths.feature_map import DivergenceError
from .._maths.origins import spread_cuts, stays_in_range
from .holdout import Holdout, HoldoutScorer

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
    leaves_range: float | None = None  # the share of long forecasts that leave the data's range, once measured

    @property
    def handicap(self) -> float:
        """What a learned model must win by. The best of many has some luck, and the more so on few held-out rows."""
        if not self.track:
            return 0.0
        count = self.track.scorer.independent
        # Near rounding, losses differ by chance alone. A short delay line then wins, since it needs less history.
        length = max(0, -self.loss - 15) / 15 * np.log(1 + self.inner._min_history)
        luck = _LUCK * (2 if self.sifted else 1)
        return luck / count**0.5 + _LUCK_WHEN_SHORT / count**2 + _STRAYING * (self.leaves_range or 0) ** 0.5 + length

    @property
    def rank_score(self) -> float:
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


def plain_trial(test: tuple[Holdout, HoldoutScorer], named: tuple[str, BaseForecaster]) -> Trial:
    (holdout, scorer), (kind, model) = test, named
    fitted = model._fitted(holdout.train)
    forecasts = scorer.forecasts_by(fitted, holdout.series)
    return Trial(kind, fitted, forecasts, scorer.loss(forecasts), holdout.train.n_rows)


def newest(batch: LabelledBatch, count: int) -> LabelledBatch:
    """About `count` rows: the ends of the last series."""
    if batch.n_rows <= count:
        return batch
    lengths = batch.lengths
    each = max(count // len(lengths), min(count, 1000))
    numbers = np.flatnonzero(np.minimum(lengths, each)[::-1].cumsum()[::-1] <= count).tolist()
    return batch.pieces([Span(number, max(0, int(lengths[number]) - each), int(lengths[number])) for number in numbers])


def leaves_range(model: Forecaster, batch: LabelledBatch) -> float:
    """The share of long forecasts from within these rows that go further outside their range than it is wide."""
    part = newest(batch, 2 * _WARM_UP + _FREE_STEPS).each()[-1]
    first = min(model._warm_up(part.n_rows), part.n_rows)
    cuts = np.union1d(spread_cuts(first, part.n_rows, _FREE_STARTS), [part.n_rows])
    forecasts = model._forecast_along(part, cuts, min(_FREE_STEPS, 8 * batch.n_rows))
    return 1 - float(stays_in_range(forecasts, batch.values).mean())


class Track:
    """The series as they are, or what one fitted adjustment leaves of them. That is shared by all its candidates."""

    def __init__(self, adjusted: Adjusted | None, holdout: Holdout, scorer: HoldoutScorer) -> None:
        self.adjusted, self.scorer = adjusted, scorer
        self.train = holdout.train if adjusted is None else adjusted._left_of(holdout.train)[0]
        self._plan: list[tuple[LabelledBatch, NDArray[Any], Restore]] = []
        for series, cuts in scorer.plan:
            left, restore = (series, np.asarray) if adjusted is None else adjusted._around(series, cuts, scorer.horizon)
            begin = max(0, int(cuts[0]) - _WARM_UP)
            self._plan.append((left.part(begin, left.n_rows), cuts - begin, restore))

    def run(self, job: Job) -> list[Trial]:
        """A trial for each alpha, from one factorisation and one pass over the held-out rows. None if it cannot fit."""
        train, horizon = newest(self.train, job.rows), self.scorer.horizon
        try:
            path = job.model._path(train, job.alphas)
            starts = [(path[0]._starts(left, cuts, horizon), restore) for left, cuts, restore in self._plan]
        except (DivergenceError, NothingToLearnError):
            return []
        trials = []
        for inner in path:
            parts = [restore(to_host(inner._run(*start, horizon, float))) for start, restore in starts]
            inner.learning_state_, forecasts = None, np.concatenate(parts)
            fitted = inner if self.adjusted is None else self.adjusted._holding(inner)
            trials.append(Trial(job.kind, fitted, forecasts, self.scorer.loss(forecasts), train.n_rows))
        return trials
