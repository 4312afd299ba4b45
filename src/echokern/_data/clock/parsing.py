"""Read the labels of a pandas index as times."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from .zones import is_fixed, on_local_clock

OFFSET = r" ?(?:Z|[-+]\d\d(?::?\d\d)?)$"


def integer_dates(values: NDArray[Any], months_too: bool = False) -> Any:
    """Whole numbers such as 19580329, or with `months_too` 195803, as dates. Otherwise None."""
    for form, digits in (("%Y%m%d", 8), ("%Y%m%d%H", 10), ("%Y%m%d%H%M", 12), ("%Y%m%d%H%M%S", 14), ("%Y%m", 6)):
        years = np.array([values.min(), values.max()]) / 10 ** (digits - 4)
        earliest = 1900 if digits == 10 else 1700  # Unix times have ten digits too
        if (digits > 6 or months_too) and years[0] >= earliest and years[1] < 2200 and not (values % 1).any():
            try:
                dates = pd.DatetimeIndex(pd.to_datetime(values.astype(np.int64).astype(str), format=form))
            except ValueError:
                return None
            return dates.to_period("M") if digits == 6 else dates
    return None


def guess_date(label: Any) -> str | None:
    """The format of a label that is written like a date."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about which comes first, day or month
        return guess_datetime_format(label) if isinstance(label, str) else None


def _parsed(labels: Any) -> Any:
    zone = pd.to_datetime(labels[-1:], format="ISO8601").tz
    if zone is None:
        return pd.to_datetime(labels, format="ISO8601")
    instants = pd.to_datetime(labels, format="ISO8601", utc=True)
    if not is_fixed(zone):
        return instants.tz_convert(zone)
    wall = pd.to_datetime(labels.astype(str).str.replace(OFFSET, "", regex=True), format="ISO8601")
    return on_local_clock(instants, wall)


def as_times(index: Any) -> Any:
    """The index as numbers, dates, periods or durations, or None if its labels are not times."""
    if isinstance(index, pd.PeriodIndex | pd.RangeIndex | pd.DatetimeIndex | pd.TimedeltaIndex):
        return index
    if index.dtype.kind in "mM":  # Arrow's
        return pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    if index.dtype.kind in "iuf":
        values = index.to_numpy(float if index.dtype.kind == "f" or index.hasnans else np.int64)
        dates = integer_dates(values, months_too=len(values) > 12)
        return pd.Index(values, name=index.name) if dates is None else dates.rename(index.name)
    if index.inferred_type in ("string", "date", "datetime"):
        try:
            return _parsed(index)
        except ValueError:
            return None
    return None
