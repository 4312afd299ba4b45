"""Work out which grid an increasing index lies on."""

from typing import Any

import numpy as np
import pandas as pd

from . import monthly, rules, weekly
from .measures import measure, microseconds, unix_dates, unix_ticks
from .weekly import DAY, JITTER
from .zones import hidden_zone, is_fixed

_MOST_ROWS = 20_000  # that a hidden zone is looked for in


def _unit(index: Any) -> str:
    if isinstance(index, pd.PeriodIndex):
        return "period"
    if not isinstance(index, pd.DatetimeIndex):
        return "time" if index.dtype.kind == "m" else "number"
    if isinstance(index.freq, pd.offsets.Hour | pd.offsets.Minute | pd.offsets.Second):
        return "time"
    days = np.diff(microseconds(index)) / DAY
    if not len(days) or days.min() < 0.9:
        return "time"
    if isinstance(index.freq, pd.offsets.Day | pd.offsets.Week):
        return "day"
    if days.min() > 27.9:
        if (index.day == index.days_in_month).all():  # `is_month_end` fails on a plain DateOffset
            return "month end"
        if len(set(index.day)) == 1 or (np.round(days) % np.round(days.min())).any():
            return "month" if np.diff(measure(index, "month", index[:1])).all() else "day"
    working = days.min() < 1.1 and days.sum() > 13 and index.day_of_week.max() < 5
    return "weekday" if working or index.freqstr == "B" else "day"


def _even_grid(index: Any, unit: str) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"unit": unit, "step": index.step}
    gaps = np.diff(measure(index, unit, index[-1:]))
    if not len(gaps):
        return {"unit": unit, "step": 1}
    step = gaps.min()
    if gaps.dtype.kind == "f" or (gaps % step).any():
        # The commonest short gap, then the mean over the whole length, which averages out rounding.
        short = np.quantile(gaps, 0.25, method="lower") if gaps.max() > 1.001 * step else step
        step = gaps.sum() / np.round(gaps / gaps[abs(gaps - short) <= 1.5 * JITTER * short].mean()).sum()
        whole = unit not in ("number", "day") and step >= 1
        step = round(step) if whole else float(f"{step:.13g}")
    day = int(pd.Series(index.day[-12:]).mode().max()) if unit == "month" else 0
    return {"unit": unit, "step": step.item() if isinstance(step, np.generic) else step, "day": day}


def _timetable(index: Any, unit: str) -> dict[str, Any] | None:
    """The days of the month or the times of the week that have rows, where even steps would not do."""
    gaps = np.diff(microseconds(index))
    if unit == "month end" or len(gaps) < 3 or gaps.max() <= 1.001 * gaps.min():
        return None
    wall = microseconds(index.tz_localize(None))
    if np.diff(wall).min() <= 0:
        return None
    found = monthly.find_slots((wall // DAY).astype("M8[D]")) if unit != "time" else None
    if found:
        days, step = found
        kind, number = days[0]
        if len(days) > 1 or kind != "day" or number < -1:  # one date in each month is an even grid of months
            return {"unit": "days of the month", "step": step, "slots": days}
    changes = index.tz is not None and not is_fixed(index.tz)
    slots = weekly.find_slots(wall, always=changes and unit == "time" and bool((gaps % gaps.min()).any()))
    if slots is None or (unit == "weekday" and len(slots) == 5):
        return None
    night = slots[(slots >= 6 * DAY) & (slots <= 6 * DAY + DAY // 8)]
    if changes and (np.diff(night) <= DAY // 24).any():
        return None  # it is open while the clocks change, so its times on the wall would clash
    return {"unit": "times of the week", "step": 1, "slots": slots}


def _on_calendar(index: Any) -> dict[str, Any]:
    unit = _unit(index)
    found = _timetable(index, unit) if isinstance(index, pd.DatetimeIndex) and index.freq is None else None
    return found or _even_grid(index, unit)


def _in_hidden_zone(index: Any) -> dict[str, Any] | None:
    """The grid of Unix times, or dates in UTC, that keep to some local calendar."""
    ticks = unix_ticks(index)
    if not ticks and str(getattr(index, "tz", None)) != "UTC":
        return None
    dates = unix_dates(index, ticks)
    gaps = np.diff(microseconds(dates))
    if len(gaps) < 3 or gaps.min() < 500_000 or gaps.max() <= 1.001 * gaps.min():
        return None
    zone = hidden_zone(dates[-_MOST_ROWS:])
    if zone == "UTC" and not ticks:
        return None
    found = _on_calendar(dates.tz_convert(zone))
    if found["unit"] == "time" or (found["unit"] == "day" and zone == "UTC"):
        return None
    return found | {"zone": zone, "ticks": ticks}


def grid_of(index: Any) -> dict[str, Any]:
    """The fields of its `Clock`, other than the origin."""
    if isinstance(index, pd.DatetimeIndex) and index.freq and rules.needs_rule(index.freq):
        return {"unit": "rule", "step": 1, "rule": rules.described(index.freq)}
    return _in_hidden_zone(index) or _on_calendar(index)
