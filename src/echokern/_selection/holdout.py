"""Hold rows out of a fit, and measure forecasts on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch, Span
from .._data.scaling import mean_and_std
from .._data.screening.nonnegative import is_intermittent
from .._data.series import NothingToLearnError
from .._forecasting.base import BaseForecaster
from .._maths.intervals import Calibration, origins_to_measure
from .._maths.origins import rows_ahead, spread_cuts

FEWEST_ROWS = 10
_MOST_HELD, _MOST_SERIES, _MANY_SERIES = 4000, 8, 5
_WORST, _BEST = 100.0, 1e-15  # errors, in standard deviations
_LEAST_IN_A_BLOCK, _LEAST_GAIN = 40, 0.01


def _where_all_columns_exist(batch: LabelledBatch) -> LabelledBatch:
    """Each series from the first value of the column that starts last to the last of the one that stops first."""
    spans, present = [], ~np.isnan(batch.values)
    for number, rows in enumerate(batch.split(present)):
        begin, end = int(rows.argmax(0).max()), len(rows) - int(rows[::-1].argmax(0).max())
        spans += [Span(number, begin, end)] * (end > begin + 1)
    if not spans:
        raise NothingToLearnError("The columns have no stretch of rows in common. Forecast them one by one.")
    return batch if sum(end - begin for _, begin, end in spans) == batch.n_rows else batch.pieces(spans)


@dataclass(frozen=True, eq=False)
class Holdout:
    """`train` ends where the held-out rows begin. Each of `series` has its own from row `begins[i]` on."""

    train: LabelledBatch
    series: list[LabelledBatch]
    begins: list[int]

    @classmethod
    def of(cls, batch: LabelledBatch, wanted: int) -> "Holdout":
        """A fifth of the rows, or `wanted` of each series if that is more: their ends, or of many series the last."""
        batch = _where_all_columns_exist(batch)
        lengths = batch.lengths.tolist()
        if len(lengths) >= _MANY_SERIES and (usual := np.median(lengths)) < 20 * max(wanted, 25):
            spans = [Span(number, 0, length) for number, length in enumerate(lengths)]
            chosen = [span for span in spans if span[2] >= usual][-min(len(lengths) // 5, 4 * _MOST_SERIES) :]
            held = [batch.pieces([span]) for span in chosen]
            begins = [max(1, min(each.n_rows // 2, 200, each.n_rows - wanted)) for each in held]
            return cls(batch.pieces([span for span in spans if span not in chosen]), held, begins)
        longest = sorted(range(len(lengths)), key=lambda number: -lengths[number])[:_MOST_SERIES]
        ends = dict(enumerate(lengths))
        for number in longest:
            count = max(min(lengths[number] // 5, _MOST_HELD // len(longest)), wanted)
            ends[number] = max(lengths[number] - count, min(FEWEST_ROWS - 2, lengths[number]))
        held_numbers = [number for number in longest if ends[number] < lengths[number]]
        if not held_numbers:
            raise NothingToLearnError(
                f"It takes {FEWEST_ROWS} rows over which all columns have values to hold some out."
            )
        train = batch.pieces([Span(number, 0, end) for number, end in ends.items()])
        held = [batch.pieces([Span(number, 0, lengths[number])]) for number in held_numbers]
        return cls(train, held, [ends[number] for number in held_numbers])

    @property
    def sizes(self) -> list[int]:
        return [each.n_rows - begin for each, begin in zip(self.series, self.begins, strict=True)]

    def select(self, columns: list[int], inputs: list[int]) -> "Holdout":
        return Holdout(
            self.train.select(columns, inputs), [each.select(columns, inputs) for each in self.series], self.begins
        )

    def plan(self, count: int, ahead: int) -> list[tuple[LabelledBatch, NDArray[Any]]]:
        """About `count` cuts in all, with `ahead` rows after each where a series has that many."""
        return [
            (each, spread_cuts(begin, max(begin, each.n_rows - ahead), -(-count // len(self.series))))
            for each, begin in zip(self.series, self.begins, strict=True)
        ]

    def calibration(self, fitted: BaseForecaster, horizon: int) -> Calibration:
        """Of a model that was fitted on `train`, as far ahead as the held-out rows reach."""
        horizon = min(horizon, max(self.sizes))
        count = origins_to_measure(horizon, self.train.width)
        plan = [
            (each, np.union1d(cuts, [begin]))
            for (each, cuts), begin in zip(self.plan(count, 1), self.begins, strict=True)
        ]
        return fitted._calibration(plan, horizon)


def held_out_calibration(model: BaseForecaster, batch: LabelledBatch, horizon: int) -> Calibration:
    """The errors of a copy that is fitted without the newest rows."""
    holdout = Holdout.of(batch, max(horizon, min(2 * horizon, int(batch.lengths.max()) // 3)))
    return holdout.calibration(clone(model)._fitted(holdout.train), horizon)


@dataclass(frozen=True, eq=False)
class HoldoutScorer:
    """Scores forecasts from fixed origins. The loss is the logarithm of a mean absolute error, in standard deviations.

    Half of it is from the mean over all origins. Half is the mean of the logarithms for single
    origins, or small blocks of them, so that the hardest stretch does not decide alone.

    The absolute error is least at the median, which for intermittent demand is zero. So such columns
    count their squared errors, which are least at the mean, and only over all origins.
    """

    plan: list[tuple[LabelledBatch, NDArray[Any]]]
    leads: tuple[int, ...]  # the loss is averaged over the forecasts up to each of these
    std: NDArray[Any]
    independent: float  # how many forecasts fit into the held-out rows without overlapping
    squared: NDArray[Any]  # which columns count their squared errors

    @classmethod
    def of(cls, holdout: Holdout, horizon: int, count: int, also_short: bool) -> "HoldoutScorer":
        leads = (-(-horizon // 25), -(-horizon // 5), horizon) if also_short else (horizon,)
        std = mean_and_std(holdout.train.values[-100_000:])[1]
        # Short forecasts need more origins to tell models apart, and wide ones fewer.
        count = np.clip(15_000 * count // (horizon * len(std)), count // 4, max(count, 8 * count // horizon))
        plan = holdout.plan(int(count), -(-horizon * 2 // 3))
        squared = is_intermittent(holdout.train.values[-100_000:])
        return cls(plan, leads, np.where(std > 0, std, 1.0), sum(holdout.sizes) / np.mean(leads), squared)

    @property
    def horizon(self) -> int:
        return self.leads[-1]

    @cached_property
    def truth(self) -> NDArray[Any]:
        return np.concatenate([rows_ahead(each.values, cuts, self.horizon) for each, cuts in self.plan])

    @cached_property
    def _counts(self) -> NDArray[Any]:
        return (~np.isnan(self.truth)).sum(2).cumsum(1)

    @cached_property
    def _caps(self) -> NDArray[Any]:
        """What a blow-up counts as, and 0 for a gap."""
        return _WORST * self.std * ~np.isnan(self.truth)

    def forecasts_by(self, fitted: BaseForecaster, series: list[LabelledBatch]) -> NDArray[Any]:
        """From our origins, in held-out series that may have other columns than ours."""
        pairs = zip(series, self.plan, strict=True)
        return np.concatenate([fitted._forecast_along(each, cuts, self.horizon) for each, (_, cuts) in pairs])

    def _sizes(self, forecasts: NDArray[Any]) -> NDArray[Any]:
        """Of the errors, in the data's units."""
        errors = forecasts - self.truth
        np.fmin(np.abs(errors, errors), self._caps, errors)
        if self.squared.any():
            errors[..., self.squared] *= errors[..., self.squared] / self.std[self.squared]
        return errors

    def _sums(self, forecasts: NDArray[Any]) -> NDArray[Any]:
        return (self._sizes(forecasts) @ (1 / self.std)).cumsum(1)

    def errors(self, forecasts: NDArray[Any]) -> NDArray[Any]:
        """The mean in each column."""
        return self._sizes(forecasts).sum((0, 1)) / self.std / np.maximum((self._caps > 0).sum((0, 1)), 1)

    def first_error(self, forecasts: NDArray[Any]) -> float:
        """The mean at the first step."""
        return float(self._sums(forecasts)[:, 0].sum() / max(self._counts[:, 0].sum(), 1))

    def error(self, forecasts: NDArray[Any]) -> float:
        return float(self._sums(forecasts)[:, -1].sum() / max(self._counts[:, -1].sum(), 1))

    def beats(self, forecasts: NDArray[Any], others: NDArray[Any], margin: float) -> bool:
        """Whether the errors are smaller by `margin` standard errors, over the short leads or the long."""
        ours, theirs = (self._sums(each)[:, np.subtract(self.leads, 1)] for each in (forecasts, others))
        # An origin with no error at all must not decide, and intermittent demand has many.
        floor = (2.0 if self.squared.any() else 0.05) * theirs.mean(0) + _BEST
        gains = np.log((theirs + floor) / (ours + floor))
        counts = np.minimum(self.independent * np.mean(self.leads) / self.leads, len(ours))
        return bool((gains.mean(0) > _LEAST_GAIN + margin * gains.std(0) / counts**0.5).any())

    def loss(self, forecasts: NDArray[Any]) -> float:
        sums, terms = self._sums(forecasts), []
        for lead in self.leads:
            starts = np.arange(0, len(sums), -(-_LEAST_IN_A_BLOCK // (lead * len(self.std))))
            starts = starts[:1] if self.squared.any() else starts
            totals, counts = (np.add.reduceat(each[:, lead - 1], starts) for each in (sums, self._counts))
            if counts.any():
                # A block with no error at all, as in a run of zeros, would outweigh all the others.
                overall = totals.sum() / counts.sum() + _BEST
                blocks = np.where(totals > 0, totals / np.maximum(counts, 1) + _BEST, overall / 4)
                terms += [np.log(blocks) @ counts / counts.sum(), np.log(overall)]
        return float(np.mean(terms or 0.0))
