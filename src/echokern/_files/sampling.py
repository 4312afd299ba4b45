"""Put a table's rows on a regular grid of times."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._clock import Clock, TimeError, in_order, spread


def _is_even(index: Any) -> bool:
    """Whether a long index rises in equal steps. This spares a clean file the search for gaps."""
    if len(index) < 10_000:
        return False
    steps = np.diff(index.to_numpy() if index.dtype.kind in "iuf" else index.asi8)
    return bool(0 < steps.max() * 0.999 <= steps.min())


def regular(frame: Any, lines: Any, unit: str) -> tuple[Any, str]:
    """The rows oldest first, with NaN for those that are absent, and the step between them in words."""
    if _is_even(frame.index):
        return frame, str(Clock.ending(frame.index[-1000:]))
    try:
        order = in_order(frame.index)
        frame, lines = frame.iloc[order], lines[order]
        clock = Clock.ending(frame.index)
        positions = clock.positions(frame.index)
    except TimeError as error:
        remedy = "Give --resample STEP to put the rows on a grid, or --time none to go by their order."
        if "repeated" in str(error):
            remedy = (
                "If the time is spread over columns, give --time DATE,HOUR, YEAR,MONTH[,DAY] or YEAR,QUARTER; "
                "for a clock change, --time-zone; to average repeats, --resample STEP."
            )
        raise ValueError(f"{unit.capitalize()} {lines[error.row]}: {error} {remedy}") from None
    count = positions[-1] - positions[0] + 1
    if count > len(frame):
        jumps = np.flatnonzero(np.diff(positions) > 40) + 1
        if clock.unit == "number" and len(jumps) and (np.round(frame.index[jumps] / clock.step) % 100 == 1).all():
            raise ValueError(
                f"{unit.capitalize()} {lines[jumps[0]]}: times such as {frame.index[jumps[0]]} look like a year "
                "and a month or week in one number. Give --date-format, such as %Y.%m, or --time none."
            )
        values = spread(frame.to_numpy(), positions - positions[0])
        frame = pd.DataFrame(values, clock.labels(positions[0], count), frame.columns)
    return frame, (str(clock) if count > 1 else "unknown size") + " (newest first in the file)" * (order.step == -1)


def _grid(index: Any, step: str) -> Any:
    try:
        if index.dtype.kind in "iuf":
            size = float(step)
            if not size > 0:
                raise ValueError("it must be above 0")
            count = (index[-1] - index[0]) / size + 1e-9
        else:
            offset = pd.tseries.frequencies.to_offset(step)
            if re.match(r"[MQY]E|W", offset.rule_code):
                raise ValueError("rows are labelled by the start of their step")
            count = (index[-1] - index[0]) / ((index[0] + 2 * offset) - (index[0] + offset))
        if not 1 <= count <= 1000 + 10 * len(index):
            raise ValueError(f"it would make {count:,.0f} rows from {len(index):,}")
        if index.dtype.kind in "iuf":
            return pd.Index(index[0] + (int(size) if size % 1 == 0 else size) * np.arange(int(count) + 1))
        return pd.Series(0, index).resample(offset, closed="left", label="left").size().index
    except (ValueError, ZeroDivisionError) as error:
        hint = (
            "The times are plain numbers, so give one too."
            if index.dtype.kind in "iuf"
            else "Try 10min, 1h, 7D or 1MS."
        )
        raise ValueError(f"--resample {step} cannot be used ({error}). {hint}") from None


def resampled(frame: Any, step: str) -> Any:
    """Means over each step where it spans several rows. Otherwise straight lines between rows, except across gaps."""
    frame = frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame
    frame = frame.groupby(level=0).mean()
    grid = _grid(frame.index, step).rename(frame.index.name)
    times, points = (
        np.asarray(index - grid[0], float if grid.dtype.kind in "iuf" else "m8[us]").astype(float)
        for index in (frame.index, grid)
    )
    usual, size = np.median(np.diff(times)), np.median(np.diff(points))
    if size >= 2 * usual:
        bins = np.searchsorted(points, times + 1e-9 * size, side="right") - 1
        return frame.groupby(bins).mean().reindex(range(len(grid))).set_axis(grid)
    columns = []
    for values in frame.to_numpy().T:
        present = times[~np.isnan(values)]
        if not len(present):
            columns.append(points * np.nan)
            continue
        after = np.searchsorted(present, points).clip(0, len(present) - 1)
        before = (np.searchsorted(present, points, side="right") - 1).clip(0)
        line = np.interp(points, present, values[~np.isnan(values)], np.nan, np.nan)
        columns.append(np.where(present[after] - present[before] <= 3 * max(size, usual), line, np.nan))
    return pd.DataFrame(np.column_stack(columns), grid, frame.columns)
