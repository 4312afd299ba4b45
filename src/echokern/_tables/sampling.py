"""Put a table's rows on a regular grid of times."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.clock import Clock, RepeatedError, TimeError, UnevenError, in_order, with_gaps
from .._data.clock.measures import microseconds, unix_dates, unix_ticks
from .._data.clock.weekly import WEEK

_FEW_ROWS = 50


def _may_follow_timetable(index: Any) -> bool:
    """Whether these are too few round times to show their pattern, which a fitted model may know."""
    dates = unix_dates(index, unix_ticks(index))
    if not isinstance(dates, pd.DatetimeIndex):
        return False
    times = microseconds(dates)
    return bool(len(times) <= _FEW_ROWS or times[-1] - times[0] < 2 * WEEK) and not (times % 60_000_000).any()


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
        closed = clock.closed(frame.index)
        lines = lines[~closed]
        positions = clock.positions(frame.index[~closed])
    except TimeError as error:
        if isinstance(error, UnevenError) and _may_follow_timetable(frame.index):
            return frame, "uneven size"
        remedy = "Give --resample STEP to put the rows on a grid, or --time none to go by their order."
        if isinstance(error, RepeatedError):
            remedy = (
                "If the time is spread over columns, give --time DATE,HOUR, YEAR,MONTH[,DAY] or YEAR,QUARTER; "
                "for a clock change, --time-zone; to average repeats, --resample STEP."
            )
        raise ValueError(f"{unit.capitalize()} {lines[error.row]}: {error} {remedy}") from None
    extra = frame[closed]  # outside a timetable
    frame = frame[~closed] if len(extra) else frame
    count = positions[-1] - positions[0] + 1
    if count > len(frame):
        jumps = np.flatnonzero(np.diff(positions) > 40) + 1
        if clock.unit == "number" and len(jumps) and (np.round(frame.index[jumps] / clock.step) % 100 == 1).all():
            raise ValueError(
                f"{unit.capitalize()} {lines[jumps[0]]}: times such as {frame.index[jumps[0]]} look like a year "
                "and a month or week in one number. Give --date-format, such as %Y.%m, or --time none."
            )
        values = with_gaps(frame.to_numpy(), positions - positions[0])
        labels = clock.labels(positions[0], count)
        if _may_follow_timetable(frame.index):
            labels = frame.index.append(labels.delete(positions - positions[0])).sort_values()
        frame = pd.DataFrame(values, labels, frame.columns)
    if len(extra):
        frame = pd.concat([frame, extra]).sort_index()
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


def _forecast_along(index: Any, grid: Any) -> NDArray[Any]:
    """How far each label is from the start of the grid."""
    return np.asarray(index - grid[0], float if grid.dtype.kind in "iuf" else "m8[us]").astype(float)


def _cut_short(index: Any, grid: Any, edges: NDArray[Any], bins: NDArray[Any]) -> tuple[bool, bool]:
    """Whether the first step starts before the rows do, and whether the last goes on after them."""
    times = _forecast_along(index, grid)
    slack = np.median(np.diff(times)) / 4
    with suppress(TimeError):
        clock = Clock.ending(index)
        positions = clock.positions(index[~clock.closed(index)])
        if len(positions) > 0.8 * np.ptp(positions):
            before, after = (_forecast_along(clock.labels(place, 1), grid)[0] for place in (positions[0] - 1, 1))
            return before > edges[bins[0]] - 1e-6 * slack, after < edges[bins[-1] + 1] - slack
    # Where rows come unevenly, the other steps show how long the ends of a whole one may be without any.
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    if len(starts) < 2:
        return False, False
    waits = times[starts] - edges[bins[starts]]
    rests = edges[bins[starts] + 1] - times[np.append(starts[1:], len(times)) - 1]
    return waits[0] > np.quantile(waits[1:], 0.95) + 4 * slack, rests[-1] > np.quantile(rests[:-1], 0.95) + 4 * slack


def _means(frame: Any, grid: Any, edges: NDArray[Any], notes: list[str]) -> Any:
    """The mean of each whole step. That of a few night hours would pass for a day's."""
    bins = np.searchsorted(edges, _forecast_along(frame.index, grid) + 1e-9 * edges[1], side="right") - 1
    means = frame.groupby(bins).mean().reindex(range(len(grid))).set_axis(grid)
    late, early = _cut_short(frame.index, grid, edges, bins)
    for cut, place, which in ((late, 0, "first"), (early, -1, "last")):
        if cut:
            notes.append(f"Left out the {which} step, at {grid[place]}, which the rows cover only in part.")
    # A column may stop within a step while others, such as the inputs, go on.
    for name in frame.columns[frame.iloc[-1].isna()]:
        rows = np.flatnonzero(frame[name].notna())
        if len(rows) and len(rows) > 0.8 * np.ptp(rows) and bins[rows[-1] + 1] == bins[rows[-1]] < bins[-1]:
            means.loc[grid[bins[rows[-1]]], name] = np.nan
            notes.append(f"Left out {name!r} at {grid[bins[rows[-1]]]}, a step that it covers only in part.")
    means = means.iloc[int(late) : len(means) - int(early)]
    if means.empty:
        raise ValueError("The rows cover no whole step of --resample.")
    return means


def _without_closed(frame: Any) -> Any:
    """Steps that never hold a row, such as nights and weekends, are no gaps."""
    filled = frame.notna().any(axis=1)
    if filled.all() or filled.sum() < 2:
        return frame
    rows = frame[filled]
    return rows if Clock.ending(rows.index).local.unit in ("times of the week", "weekday") else frame


def resampled(frame: Any, step: str, notes: list[str]) -> Any:
    """Means over each step where it spans several rows. Otherwise straight lines between rows, except across gaps.

    A first or last step that the rows cover only in part is left out, and named in `notes`.
    """
    frame = frame.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame
    frame = frame.groupby(level=0).mean()
    grid = _grid(frame.index, step).rename(frame.index.name)
    times, points = _forecast_along(frame.index, grid), _forecast_along(grid, grid)
    usual, size = np.median(np.diff(times)), np.median(np.diff(points))
    if size >= 2 * usual:
        end = grid[-1:] + (size if grid.dtype.kind in "iuf" else grid.freq)
        edges = np.append(points, _forecast_along(end, grid))
        return _without_closed(_means(frame, grid, edges, notes))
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
    return _without_closed(pd.DataFrame(np.column_stack(columns), grid, frame.columns))
