"""A grid of times: finding it from an index, and passing between its labels and its positions."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

from .zones import is_fixed, local_zone, offsets_of

_JITTER = 0.2  # how far from a whole number of steps two neighbouring times may be
_MOST_ABSENT = 0.9
_STEADY = 14 * 86400e6  # microseconds in which no clock changes and changes back


class TimeError(ValueError):
    """Times that do not lie on a grid. `row` is the position of the first at fault."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def _measure(index: Any, unit: str, origin: Any) -> NDArray[Any]:
    """How many of `unit` lie between `origin`, an index of one label, and each label."""
    if unit == "number":
        return np.asarray(index - origin[0])
    if unit == "period":
        return index.asi8 - origin.asi8
    if unit == "time":
        times, start = (each.asi8.view(f"m8[{each.unit}]") for each in (index, origin))  # in UTC
        return (times - start[0]) / np.timedelta64(1, "us")
    index, origin = ((index.tz_convert(origin.tz) if origin.tz else index).tz_localize(None), origin.tz_localize(None))
    if unit == "day":  # on the wall clock, where a day is not always 24 hours
        return np.asarray((index - origin[0]) / pd.Timedelta(days=1))
    if unit == "weekday":
        days = np.busday_count(origin.to_numpy("M8[D]"), index.to_numpy("M8[D]"))
        return days + np.where(index.day_of_week > 4, 0.5, 0)
    return np.asarray(12 * (index.year - origin[0].year) + index.month - origin[0].month, np.int64)


def _unit(index: Any) -> str:
    if not isinstance(index, pd.DatetimeIndex):
        return "period" if isinstance(index, pd.PeriodIndex) else "time" if index.dtype.kind == "m" else "number"
    if index.freq and re.match(r"\d*(B[MQYH]|SM|L?WOM|c?bh)|\d+B$", index.freqstr):
        return "rule"
    if isinstance(index.freq, pd.offsets.Hour | pd.offsets.Minute | pd.offsets.Second):
        return "time"
    days = np.diff(index.asi8) * (np.timedelta64(1, index.unit) / np.timedelta64(1, "D"))
    if not len(days) or days.min() < 0.9:
        return "time"
    if days.min() > 27.9:
        if (index.day == index.days_in_month).all():  # `is_month_end` fails on a plain DateOffset
            return "month end"
        if len(set(index.day)) == 1 or (np.round(days) % np.round(days.min())).any():
            return "month" if np.diff(_measure(index, "month", index[:1])).all() else "day"
    working = days.min() < 1.1 and days.sum() > 13 and index.day_of_week.max() < 5
    return "weekday" if working or index.freqstr == "B" else "day"


@dataclass(frozen=True, eq=False)
class Clock:
    """A grid of times: `step` of `unit` apart, with position 0 at `origin`, an index of one label.

    The unit "time" is a microsecond, whatever the index's own resolution.
    """

    origin: Any
    unit: str
    step: float
    day: int = 0  # of the month, for a unit of months
    rule: Any = ""  # for the unit "rule": pandas' name for the calendar, or the offset itself if no name describes it

    @classmethod
    def of_steps(cls, n_rows: int, name: Any = None) -> "Clock":
        return cls(pd.Index([n_rows - 1], name=name), "number", 1)

    @classmethod
    def ending(cls, index: Any) -> "Clock":
        """The grid of an increasing index, with its origin at the last label."""
        unit, origin = _unit(index), index[-1:]
        if unit == "rule":
            with suppress(ValueError):  # some calendars have no name that pandas can read back
                if to_offset(index.freqstr) == index.freq:
                    return cls(origin, unit, 1, rule=index.freqstr)
            return cls(origin, unit, 1, rule=index.freq)
        if isinstance(index, pd.RangeIndex):
            return cls(origin, unit, index.step)
        gaps = np.diff(_measure(index, unit, origin))
        if not len(gaps):
            return cls(origin, unit, 1)
        step = gaps.min()
        if gaps.dtype.kind == "f" or (gaps % step).any():
            # The commonest short gap, then the mean over the whole length, which averages out rounding.
            short = np.quantile(gaps, 0.25, method="lower") if gaps.max() > 1.001 * step else step
            step = gaps.sum() / np.round(gaps / gaps[abs(gaps - short) <= 1.5 * _JITTER * short].mean()).sum()
            whole = unit not in ("number", "day") and step >= 1
            step = round(step) if whole else float(f"{step:.13g}")
        day = int(pd.Series(index.day[-12:]).mode().max()) if unit == "month" else 0
        return cls(origin, unit, step.item() if isinstance(step, np.generic) else step, day)

    @property
    def counts_rows(self) -> bool:
        return self.unit == "number" and self.step == 1 and self.origin.dtype.kind == "i"

    def understands(self, index: Any) -> bool:
        ours = self.origin
        if "period" in (self.unit, _unit(index[:0])):
            return bool(index.dtype == ours.dtype)
        if ours.dtype.kind == "M":
            return bool(index.dtype.kind == "M" and (index.tz is None) == (ours.tz is None))
        return (index.dtype.kind == "m") == (ours.dtype.kind == "m") and index.dtype.kind != "M"

    def at(self, origin: Any) -> "Clock":
        """The same grid from another origin. One with only an offset keeps the zone that it was written in."""
        theirs = getattr(origin, "tz", None)
        if theirs is not None and self.origin.tz is not None and theirs != self.origin.tz and is_fixed(theirs):
            local = origin.tz_convert(local_zone(self.origin[0], origin[0]))
            if local[0].utcoffset() == origin[0].utcoffset():
                origin = local
        return replace(self, origin=origin)

    def local_shifts(self, other: "Clock", first: int, count: int) -> NDArray[np.int64]:
        """By how many steps the local clock is ahead at each of `other.labels(first, count)`, since our origin."""
        none = np.zeros(count, np.int64)
        if not count or any(each.unit != "time" or getattr(each.origin, "tz", None) is None for each in (self, other)):
            return none
        ours, theirs = self.origin[0], other.origin[0]
        zone = local_zone(ours, theirs)
        if is_fixed(zone) and zone == ours.tz:
            return none
        start = theirs.to_pydatetime(warn=False).astimezone(UTC)
        ends = (start + timedelta(microseconds=place * other.step) for place in (first, first + count - 1))
        offsets = np.array(list({end.astimezone(zone).utcoffset() for end in ends}), "m8[us]")
        if len(offsets) > 1 or count * other.step > _STEADY:
            offsets = offsets_of(other.labels(first, count).tz_convert(zone)).to_numpy()
        shifts = (offsets - np.timedelta64(ours.utcoffset())) / np.timedelta64(1, "us") / self.step
        return none if (shifts % 1).any() else none + shifts.astype(np.int64)

    def _steps_to(self, index: Any) -> NDArray[Any]:
        if not self.rule:
            return _measure(index, self.unit, self.origin) / self.step
        grid = pd.date_range(min(index[0], self.origin[0]), max(index[-1], self.origin[0]), freq=self.rule)
        return np.where(index.isin(grid), 0, -0.5) + grid.searchsorted(index) - grid.searchsorted(self.origin[0])

    def distance(self, index: Any) -> int:
        """The position nearest to an index's first label, however far away."""
        return round(float(self._steps_to(index)[0]))

    def positions(self, index: Any, sparse: bool = False) -> NDArray[Any]:
        """Where the labels of an increasing index lie on the grid. With `sparse`, no two need be neighbours."""
        gaps = np.diff(self._steps_to(index), prepend=0)
        counts = np.round(gaps)
        wrong = abs(gaps - counts) > _JITTER
        wrong[1:] |= counts[1:] < 1
        wrong[0] &= counts[0] >= 0  # the origin of a long index is its far end, where jitter has added up
        if wrong.any():
            row = int(wrong.argmax())
            before = index[row - 1] if row else self.origin[0]
            raise TimeError(
                f"The sampling is uneven: the usual step is {self}, but {before} is followed by {index[row]}.", row
            )
        if counts[0] < 0 and index[-1] == self.origin[0]:
            counts[0] = -counts[1:].sum()
        positions = np.cumsum(counts)
        if not sparse and len(index) > 2 and counts[1:].min() > 1:
            raise TimeError(f"No two rows are one step of {self} apart.", 1)
        if positions[-1] - min(positions[0], 0) > 1000 + len(index) / (1 - _MOST_ABSENT):
            row = int(counts.argmax())
            raise TimeError(
                f"With a step of {self}, over {_MOST_ABSENT:.0%} of the rows are absent, "
                f"most of them before {index[row]}.",
                row,
            )
        return positions.astype(np.int64)

    def labels(self, first: int, count: int) -> Any:
        """The labels of `count` positions from `first` on."""
        origin, offsets = self.origin, np.arange(first, first + count) * self.step
        if self.unit == "number":
            labels = origin[0] + offsets
            if labels.dtype.kind == "f":  # 0.3, not 0.30000000000000004
                labels = np.round(labels, 12 - int(np.log10(max(abs(labels).max(), self.step))) + 2)
        elif self.rule:
            labels = pd.date_range(origin[0] + first * to_offset(self.rule), periods=count, freq=self.rule)
        elif self.unit == "period":
            labels = pd.PeriodIndex.from_ordinals(origin.asi8 + offsets, freq=origin.freq)
        elif self.unit == "time":
            exact = offsets.astype("m8[us]") if self.step % 1 == 0 else np.round(1000 * offsets).astype("m8[ns]")
            labels = origin.repeat(count) + exact
        else:
            labels = pd.DatetimeIndex(self._on_the_wall(origin.tz_localize(None)[0], offsets))
            labels = labels.tz_localize(origin.tz, ambiguous=np.ones(count, bool), nonexistent="shift_forward")
        labels = pd.Index(labels, name=origin.name)
        if not isinstance(labels, pd.DatetimeIndex):
            return labels
        if labels.unit != origin.unit and ((coarse := labels.as_unit(origin.unit)) == labels).all():
            labels = coarse
        return pd.DatetimeIndex(labels, freq="infer")

    def _on_the_wall(self, start: Any, offsets: NDArray[Any]) -> NDArray[Any]:
        day, time_of_day = start.to_datetime64().astype("M8[D]"), (start - start.normalize()).to_timedelta64()
        if self.unit == "day":
            return day + time_of_day + np.round(offsets * 86400).astype("m8[s]")
        if self.unit == "weekday":
            return np.busday_offset(day, offsets, roll="backward") + time_of_day
        months = day.astype("M8[M]") + offsets
        ends = (months + 1).astype("M8[D]") - 1
        days = ends if self.unit == "month end" else np.minimum(months.astype("M8[D]") + (self.day - 1), ends)
        return days + time_of_day

    def __str__(self) -> str:
        if self.unit == "time":
            length = self.step / 1e6
            size, name = (3600, "h") if not length % 3600 else (60, "min") if not length % 60 else (1, "s")
            return f"{length / size:g} {name}"
        if self.unit in ("number", "rule"):
            return str(self.rule or f"{self.step:g}")
        code = self.origin.freqstr if self.unit == "period" else ""
        name = {"M": "month", "Q": "quarter", "Y": "year", "D": "day"}.get(code.split("-")[0], code) or self.unit
        return f"{self.step:g} {name.removesuffix(' end')}{'s' * (self.step != 1)}"


def in_order(index: Any) -> slice:
    """The slice that puts the oldest row first. Times must all run one way."""
    if index.hasnans:
        row = int(index.isna().argmax())
        raise TimeError("A time is missing.", row)
    way = -1 if index[-1] < index[0] else 1
    values = index.asi8 if index.dtype.kind not in "iuf" else index.to_numpy()
    wrong = np.diff(values) * way <= 0
    if wrong.any():
        row = int(wrong.argmax()) + 1
        repeated = (values[:row] == values[row]).any()
        fault = "is repeated" if repeated else f"is out of order, after {index[row - 1]}"
        raise TimeError(f"The time {index[row]} {fault}.", row)
    return slice(None, None, way)


def spread(values: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
    """Rows at these positions from 0 on, with NaN in between."""
    if positions[-1] == len(values) - 1:
        return values
    full = np.full((positions[-1] + 1, *values.shape[1:]), np.nan, values.dtype)
    full[positions] = values
    return full
