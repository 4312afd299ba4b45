"""Grids that one of pandas' offsets describes, such as business hours or fiscal quarters."""

from contextlib import suppress
from datetime import time, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

_BY_MONTHS = ("MonthBegin", "MonthEnd", "QuarterBegin", "QuarterEnd", "YearBegin", "YearEnd")


def needs_rule(offset: Any) -> bool:
    """Whether its steps are other than a fixed time, or a number of days or months, or one working day."""
    if type(offset) is pd.DateOffset:
        return bool({"months", "years"} & set(offset.kwds) and set(offset.kwds) - {"months", "years", "day"})
    plain = isinstance(offset, pd.offsets.Tick | pd.offsets.Day | pd.offsets.Week) or offset == pd.offsets.BDay()
    return not (plain or type(offset).__name__ in _BY_MONTHS)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if isinstance(value, time):
        return value.strftime("%H:%M")
    return str(value) if isinstance(value, timedelta | np.datetime64) else value


def described(offset: Any) -> Any:
    """The offset in plain values that a model file can hold: its name, or its settings. Failing both, itself."""
    settings = {name: _plain(value) for name, value in offset.kwds.items() if name != "calendar"}
    settings |= {"kind": type(offset).__name__, "n": offset.n, "normalize": offset.normalize}
    if type(offset).__name__.startswith("Custom"):  # pandas leaves its calendar out of names and comparisons
        calendar = offset.calendar
        weekmask = "".join(str(int(day)) for day in calendar.weekmask)
        return settings | {"weekmask": weekmask, "holidays": _plain(list(calendar.holidays))}
    for rule in (offset.freqstr, settings):
        with suppress(ValueError, TypeError, AttributeError):
            if offset_of(rule) == offset:
                return rule
    return offset


def offset_of(rule: Any) -> Any:
    if not isinstance(rule, dict):
        return to_offset(rule)
    settings = dict(rule)
    kind = getattr(pd.offsets, settings.pop("kind"))
    if not issubclass(kind, pd.offsets.BaseOffset):
        raise ValueError(f"{rule['kind']} is not one of pandas' offsets")
    if "offset" in settings:
        settings["offset"] = pd.Timedelta(settings["offset"])
    return kind(**settings)


def _before(start: Any, offset: Any, count: int) -> Any:
    """Going back lands on the close of business hours, where going forward lands on their next opening."""
    return start - (count + 1) * offset + offset


def labels(rule: Any, start: Any, first: int, count: int) -> Any:
    offset = offset_of(rule)
    begin = _before(start, offset, -first) if first < 0 else start
    skipped = max(first, 0)
    # pandas cannot make a range of one label for the offsets that have no zero.
    return pd.date_range(begin, periods=skipped + max(count, 2), freq=offset, unit=start.unit)[skipped:][:count]


def steps_to(rule: Any, start: Any, index: Any) -> NDArray[Any]:
    """How many steps from `start` each label is. One that is off the grid gets a half."""
    offset = offset_of(rule)
    back = 0
    begin = start
    index = index.tz_convert(start.tz) if start.tz else index
    while begin > index[0]:
        back = 2 * back + 1
        begin = _before(start, offset, back)
    grid = pd.date_range(begin, max(index[-1], start), freq=offset, unit=start.unit)
    index = index.as_unit(start.unit)
    return np.asarray(np.where(index.isin(grid), 0, -0.5) + grid.searchsorted(index) - back)
