"""Sudden changes of level. The model reads a series with its steps taken out, and its forecasts get them back.

So a step is never mistaken for a trend, a season or noise, and a model that has seen one level
forecasts at the next.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

WINDOW = 8  # the rows from a step on that confirm and measure it
_FEWEST_ROWS = 24
_LONGEST_LAG = 170
_MEASURED_ROWS = 2000
_DEVIATIONS = 3.5  # standard deviations that a step must exceed
_WHEN_WANDERING = 1.35  # times as many where one row must show it, since every change of such a column is held
_MOST_STEPS = 2  # with more of one size, steps are part of how the column behaves
_WATCHED_ROWS = 100  # a step that fades within so many rows was an event, such as a flood
_KEPT_LEVELS = 8
_LONG_AGO = -(1 << 40)


class Level(NamedTuple):
    """From `row` on, the values of a column are `gain * aligned + offset`."""

    row: int
    column: int
    gain: float
    offset: float
    size: float  # of the step that began it, in aligned units


class Baseline(NamedTuple):
    """What a column would have done without a step: the mean of `cycles` earlier values `lag` rows apart, drifting."""

    lag: int
    cycles: int
    drift: float  # in each row
    limit: float  # the least step

    @classmethod
    def of(cls, column: NDArray[Any]) -> "Baseline":
        """The one that predicts the next row best."""
        column = column[-_MEASURED_ROWS:]
        changes = np.diff(column)
        n_changes = (~np.isnan(changes)).sum()
        if n_changes < _FEWEST_ROWS or (column == 0).mean() > 0.2:
            return cls(1, 1, 0.0, np.inf)
        rows = np.arange(len(column))
        options = []
        for lag in {1, _season_of(changes)}:
            span = lag * max(1, min(12, len(column) // 4) // lag)
            slopes = _present(column[span:] - column[:-span]) / span
            drift = float(np.median(slopes)) if len(slopes) else 0.0
            for cycles in (1, WINDOW if lag == 1 else 4):
                baseline = cls(lag, cycles, drift, np.inf)
                errors = abs(_present(baseline.deviations(column, rows, 1)))
                if len(errors) >= _FEWEST_ROWS // 2:
                    # Of Gaussian errors, 87% are within 1.5 standard deviations.
                    options.append(baseline._replace(limit=_DEVIATIONS * float(np.quantile(errors, 0.87)) / 1.5))
        best = min(options, key=lambda option: option.limit)
        return best._replace(limit=max(best.limit, 1e-6 * float(np.ptp(_present(column)))))

    def deviations(self, column: NDArray[Any], starts: NDArray[Any], n_rows: int) -> NDArray[Any]:
        """How far the `n_rows` values from each start on are from what the rows before that start predict."""
        ahead = np.arange(n_rows)
        back = self.lag * ((ahead // self.lag + 1)[:, None] + np.arange(self.cycles))
        rows = starts[:, None] + ahead
        predictions = _at(column, rows[:, :, None] - back) + self.drift * back
        return _at(column, rows) - _mean(predictions)

    def steps(self, column: NDArray[Any], first: int) -> list[tuple[int, float]]:
        """The row and size of each step from row `first` on: abrupt, large, and held for two rows or more."""
        starts = np.arange(max(first, 2) - 1, len(column) - 1)
        firsts = self.deviations(column, starts, 1)[:, 0]
        is_abrupt = (abs(firsts[1:]) > 0.6 * self.limit) & ~(np.sign(firsts[1:]) * firsts[:-1] > 0.65 * abs(firsts[1:]))
        starts = starts[1:][is_abrupt]
        if not len(starts):
            return []
        deviations = self.deviations(column, starts, WINDOW)
        # Where the last row is the best prediction, later rows have wandered and say less about the size.
        wanders = self.lag == self.cycles == 1
        sizes = deviations[:, 0] if wanders else _mean(deviations)
        is_held = ~(abs(deviations - sizes[:, None]) > 0.55 * abs(sizes[:, None])).any(axis=1)
        is_step = (
            is_held
            & (abs(sizes) > self.limit * (_WHEN_WANDERING if wanders else 1))
            & ((~np.isnan(deviations)).sum(axis=1) >= 2)
        )
        steps: list[tuple[int, float]] = []
        for row, size in zip(starts[is_step].tolist(), sizes[is_step].tolist(), strict=True):
            # Until a whole lag has passed, the baseline still predicts the old level.
            is_echo = steps and row - steps[-1][0] <= self.lag * self.cycles and size * steps[-1][1] > 0
            if not (is_echo or self._is_usual_lately(column, row, size)):
                steps.append((row, size))
        return steps

    def _is_usual_lately(self, column: NDArray[Any], row: int, size: float) -> bool:
        """A column that grows, grows noisier too, and one that is already on the move takes no step."""
        errors = abs(_present(self.deviations(column, np.arange(row - _FEWEST_ROWS, row), 1)))
        if len(errors) < 4:
            return True
        return bool(abs(size) < max(_DEVIATIONS * np.quantile(errors, 0.7), 2.5 * np.median(errors[-4:])))

    def has_faded(self, column: NDArray[Any], row: int, end: int, size: float) -> bool:
        """Whether the rows before `end` have given most of a step back."""
        width = self.lag * -(-WINDOW // self.lag)
        end = min(end, row + max(_WATCHED_ROWS, width))
        if end - row < width or row < width:
            return False
        kept = _mean(column[end - width : end]) - _mean(column[row - width : row]) - self.drift * (end - row)
        return bool(kept / size < 0.4)


@dataclass(frozen=True, eq=False)
class Levels:
    """Each column's baseline, and the levels that it has had. Rows are numbered from the first of those at hand."""

    baselines: list[Baseline]
    levels: list[Level]

    @classmethod
    def of(cls, values: NDArray[Any], stirred: NDArray[Any], floors: NDArray[Any]) -> "Levels":
        """Of one series, with its past aligned to its present.

        `stirred` marks the rows at which known inputs explain a step, and `floors` the columns that cannot be negative.
        """
        baselines = []
        for column in values.T:
            baseline = Baseline.of(column)
            sizes = sorted(abs(size) for _, size in baseline.steps(column, 0))
            if len(sizes) > _MOST_STEPS:
                baseline = baseline._replace(limit=1.5 * sizes[-1 - _MOST_STEPS])
            baselines.append(baseline)
        return cls(baselines, []).revised(values, 0, stirred, floors).relative_to_present()

    def relative_to_present(self) -> "Levels":
        """With the newest level of each column as the one that is left as it is."""
        gains, offsets = self.present()
        starts = [Level(_LONG_AGO, column, 1.0, 0.0, 0.0) for column in {level.column for level in self.levels}]
        levels = []
        for level in starts + self.levels:
            gain = level.gain / gains[level.column]
            offset = level.offset - gain * offsets[level.column]
            levels.append(level._replace(gain=gain, offset=offset, size=level.size * gains[level.column]))
        return replace(self, levels=levels)

    def present(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each column's gain and offset after the last row."""
        gains = np.ones(len(self.baselines))
        offsets = np.zeros(len(self.baselines))
        for level in self.levels:
            gains[level.column] = level.gain
            offsets[level.column] = level.offset
        return gains, offsets

    def doubts(self, n_rows: int) -> NDArray[Any]:
        """By how much each column's present level may be off, where only a few of `n_rows` have measured it."""
        doubts = np.zeros(len(self.baselines))
        for level in self.levels:
            if n_rows - level.row < WINDOW:
                noise = level.gain * self.baselines[level.column].limit / _DEVIATIONS
                doubts[level.column] = noise / (n_rows - level.row) ** 0.5
        return doubts

    def aligned(self, values: NDArray[Any]) -> NDArray[Any]:
        """The values with their steps taken out."""
        aligned = values.copy() if self.levels else values
        for level in self.levels:
            rows = slice(max(level.row, 0), None)
            aligned[rows, level.column] = (values[rows, level.column] - level.offset) / level.gain
        return aligned

    def revised(self, values: NDArray[Any], first: int, stirred: NDArray[Any], floors: NDArray[Any]) -> "Levels":
        """With the steps from row `first` on found anew."""
        if not (self.levels or self.leaps(values, first).any()):
            return self
        settled = replace(self, levels=[level for level in self.levels if level.row < first])
        aligned = settled.aligned(values)
        gains, offsets = settled.present()
        levels = list(settled.levels)
        for column in np.flatnonzero(self.leaps(aligned, first).any(axis=0)).tolist():
            baseline = self.baselines[column]
            series = aligned[:, column].astype(float)
            steps = baseline.steps(series, first)
            ends = [row for row, _ in steps[1:]] + [len(series)]
            gain, offset = float(gains[column]), float(offsets[column])
            for (row, size), end in zip(steps, ends, strict=False):
                if stirred[row] or baseline.has_faded(series, row, end, size):
                    continue
                since = max([0, row - _WATCHED_ROWS, *(level.row for level in levels if level.column == column)])
                before = _present(values[since:row, column])
                after = float(_mean(values[row : row + WINDOW, column]))
                leap = size * float(gains[column])
                if floors[column] and before.min(initial=np.inf) + leap < 0 < after:
                    # Taking so much off would make the column negative, so it has shrunk in proportion.
                    ratio = after / (after - leap)
                    gain, offset = gain * ratio, offset * ratio
                else:
                    offset += leap
                levels.append(Level(row, column, gain, offset, size))
        return replace(self, levels=levels)

    @cached_property
    def _table(self) -> NDArray[Any]:
        return np.array(self.baselines).T

    def leaps(self, values: NDArray[Any], first: int) -> NDArray[Any]:
        """Where a step may begin, from row `first` on. This quick look at all columns spares most of them a search."""
        lags, _, drifts, limits = self._table
        rows = np.arange(max(first, 1) - 1, len(values))
        earlier = values[np.maximum(rows[:, None] - lags.astype(int), 0), np.arange(len(lags))]
        changes = abs(values[rows] - earlier - lags * drifts)
        is_smooth = (lags == 1) & (changes[:-1] > 0.8 * changes[1:])
        is_leap = (changes[1:] > 0.7 * limits) & ~is_smooth
        is_leap |= np.isnan(earlier[1:]) & ~np.isnan(values[rows[1:]]) & (limits < np.inf)
        return is_leap if first else np.concatenate([np.zeros((1, len(lags)), bool), is_leap])

    def is_steady(self, reference: NDArray[Any]) -> NDArray[Any]:
        """Which columns, whose quantiles these are, are only noise about their level."""
        limits = self._table[3]
        return (reference[-1] - reference[0] < 2.2 * limits) & (limits < np.inf)

    def first_unsettled(self, n_rows: int, n_kept: int) -> int:
        """The row of the oldest step that may yet fade, while its baseline's rows are among the last `n_kept`."""
        if not self.levels:
            return n_rows
        age = min(_WATCHED_ROWS, n_kept - int(self._table[0].max()))
        return min((level.row for level in self.levels if n_rows - level.row <= age), default=n_rows)

    def renumbered(self, first: int) -> "Levels":
        """With rows counted from `first`, and only each column's last few levels."""
        kept: list[Level] = []
        for level in reversed(self.levels):
            if sum(other.column == level.column for other in kept) < _KEPT_LEVELS:
                kept.append(level._replace(row=level.row - first))
        return replace(self, levels=kept[::-1])

    def starting(self, values: NDArray[Any], reference: NDArray[Any]) -> "Levels":
        """For another series: at the level that brings its first rows nearest to the `reference` quantiles."""
        low, median, high = reference[[0, len(reference) // 2, -1]]
        start = _mean(values[:_FEWEST_ROWS].T)
        levels = []
        for column in {level.column for level in self.levels}:
            known = [level for level in self.levels if level.column == column]
            misfits = [abs((start[column] - level.offset) / level.gain - median[column]) for level in known]
            if min(misfits) < abs(start[column] - median[column]):
                levels.append(known[int(np.argmin(misfits))]._replace(row=_LONG_AGO))
        # A steady column is at a new one if all its first rows are out of its range.
        first_rows = replace(self, levels=levels).aligned(values[:_FEWEST_ROWS])
        is_outside = ((first_rows > high).all(axis=0) | (first_rows < low).all(axis=0)) & (len(first_rows) > 1)
        for column in np.flatnonzero(is_outside & self.is_steady(reference)).tolist():
            levels.append(Level(_LONG_AGO, column, 1.0, float(start[column] - median[column]), 0.0))
        return replace(self, levels=levels)


def _present(values: NDArray[Any]) -> NDArray[Any]:
    return values[~np.isnan(values)]


def _at(column: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """NaN outside the column."""
    return np.where((rows >= 0) & (rows < len(column)), column.take(rows, mode="clip"), np.nan)


def _mean(values: NDArray[Any]) -> Any:
    """Along the last axis, without gaps. It is NaN, with no warning, where there is nothing else."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(present, values, 0).sum(axis=-1) / present.sum(axis=-1)


def _season_of(changes: NDArray[Any]) -> int:
    """The lag at which the changes from row to row are most alike."""
    bound = np.nanquantile(abs(changes), 0.95)
    tamed = np.nan_to_num(changes).clip(-bound, bound) / (bound or 1.0)
    likeness = np.fft.irfft(abs(np.fft.rfft(tamed - tamed.mean(), 2 * len(tamed))) ** 2)
    return 2 + int(likeness[2 : min(_LONGEST_LAG, len(changes) // 2) + 1].argmax())
