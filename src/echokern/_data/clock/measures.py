"""Distances between times, in microseconds, which reach far beyond the years 1677 to 2262 that nanoseconds do."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .weekly import DAY
from .zones import local_zone


def microseconds(index: Any) -> NDArray[Any]:
    """Since 1970, in UTC if the labels have a zone. Or the length of durations."""
    return np.asarray(index.asi8.view(f"m8[{index.unit}]").astype("m8[us]", copy=False).view(np.int64))


def unix_ticks(index: Any) -> int:
    """How many make a second, if these numbers may be Unix times from 1973 to 2100. Otherwise 0."""
    for ticks in (1, 10**3, 10**6, 10**9):
        if index.dtype.kind in "if" and 1e8 * ticks < index[0] and index[-1] < 4.1e9 * ticks:
            return 0 if (index.to_numpy() % 1).any() else ticks
    return 0


def unix_dates(index: Any, ticks: int) -> Any:
    """Unix times with `ticks` to a second, as dates in UTC. With no ticks they are dates already."""
    if not ticks:
        return index
    whole = index.to_numpy(np.int64)
    return pd.DatetimeIndex((whole // 1000 if ticks > 10**6 else whole * (10**6 // ticks)).view("M8[us]"), tz="UTC")


def unix_times(dates: Any, ticks: int) -> NDArray[Any]:
    return microseconds(dates) * 1000 if ticks > 10**6 else microseconds(dates) // (10**6 // ticks)


def on_wall(index: Any, origin: Any) -> NDArray[Any]:
    """Microseconds on the local clock of the series that `origin`, an index of one label, belongs to."""
    if origin.tz is None:
        return microseconds(index)
    local = index if index.tz == origin.tz else index.tz_convert(local_zone(origin[0], index[-1]))
    return microseconds(local.tz_localize(None))


def _spare_nanoseconds(index: Any) -> Any:
    """What `microseconds` leaves off."""
    return index.asi8 % 1000 if index.unit == "ns" else 0


def measure(index: Any, unit: str, origin: Any) -> NDArray[Any]:
    """How many of `unit` lie between `origin` and each label."""
    if unit == "number":
        return np.asarray(index - origin[0])
    if unit == "period":
        return np.asarray(index.asi8 - origin.asi8)
    if unit == "time":
        nanoseconds = _spare_nanoseconds(index) - _spare_nanoseconds(origin)
        return np.asarray(microseconds(index) - microseconds(origin) + nanoseconds / 1000)
    wall = on_wall(index, origin)  # where a day is not always 24 hours
    start = on_wall(origin, origin)
    if unit == "day":
        return np.asarray((wall - start) / DAY)
    days = (wall // DAY).astype("M8[D]")
    first = (start // DAY).astype("M8[D]")
    if unit == "weekday":
        return np.asarray(np.busday_count(first, days) + np.where(np.is_busday(days), 0, 0.5))
    return np.asarray((days.astype("M8[M]") - first.astype("M8[M]")).astype(np.int64))
