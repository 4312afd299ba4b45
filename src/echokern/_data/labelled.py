"""Line up pandas series: columns by name, and rows by time."""

import warnings
from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd

from .batch import LabelledBatch
from .clock import Clock, TimeError, as_times, guess_date, needs_sorting, place, sort_log, with_gaps
from .series import is_labelled, numbers


class AlreadyReadError(ValueError):
    """Rows that should follow a model's own start at or before the last that it read."""


class FittedColumns:
    """scikit-learn's name for the columns that an estimator was fitted on."""

    columns_: list[Any] | None

    @property
    def feature_names_in_(self) -> Any:
        if not (self.columns_ and all(isinstance(name, str) for name in self.columns_)):
            raise AttributeError("The input's columns had no names.")
        return np.array(self.columns_, object)


def names_of(data: Any) -> list[Any] | None:
    if isinstance(data, pd.DataFrame):
        return list(data.columns)
    return [data.name] if isinstance(data, pd.Series) else None


def by_name(data: Any, names: list[Any] | None, what: str) -> Any:
    """`data` with the model's columns, in the model's order. What has no names stays as it is."""
    if names is None or not is_labelled(data):
        return data
    if isinstance(data, pd.Series):
        has_the_names = set(names) <= set(data.index[: 2 * len(names) + 100])
        is_numbered_series = data.index.dtype.kind in "iu" and len(data) != len(names)
        if is_numbered_series or not has_the_names:
            if len(names) == 1 and None not in (data.name, names[0]) and data.name != names[0]:
                raise ValueError(f"{what} is named {data.name!r}, but the model was fitted on {names[0]!r}.")
            return data
        data = data.to_frame().T  # one row, as `frame.iloc[t]` gives it
    if list(data.columns) == names or names == [None]:
        return data
    missing = [name for name in names if name not in data.columns]
    if missing:
        raise ValueError(f"{what} lacks the columns {missing}. It has {list(data.columns)}.")
    if data.columns.has_duplicates or len(set(names)) < len(names):
        raise ValueError(f"{what} cannot be matched by name, because some columns share one.")
    return data[names]


def oldest_first(series: LabelledBatch) -> LabelledBatch:
    """For the estimators that go by position: refuse rows whose own times say that they are out of order."""
    for number, item in enumerate(series.items):
        if is_labelled(item) and len(item) > 1 and not item.index.is_monotonic_increasing:
            times = as_times(item.index)
            disordered = times is not None and not times.is_monotonic_increasing
            if disordered and (times.dtype.kind not in "iu" or times.is_monotonic_decreasing):
                raise ValueError(
                    f"The rows of {series.name('X', number)} are not oldest first. Call sort_index() on it, "
                    "or pass its values to go by position."
                )
    return series


def _is_numbered(index: Any) -> bool:
    """Whether it is only pandas' default numbering, which says nothing about time."""
    return isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1


def _row_numbers(known: Any, times: Any) -> Any:
    """The row of the known inputs for each time, or -1. None unless both have times."""
    theirs = as_times(known.index) if is_labelled(known) and times is not None else None
    if theirs is None:
        return None
    if "f" in (theirs.dtype.kind, times.dtype.kind) and {theirs.dtype.kind, times.dtype.kind} <= set("if"):
        decimals = 12 - int(np.log10(max(abs(times).max(), 1)))  # sums of a step differ in their last digits
        theirs = pd.Index(np.round(theirs, decimals))
        times = pd.Index(np.round(times, decimals))
    return theirs.get_indexer(times) if theirs.is_unique else np.full(len(times), -1)


def rows_at(known: Any, times: Any, what: str) -> Any:
    """The rows of the known inputs at these times, if both have times. Otherwise all its rows."""
    places = None if is_labelled(known) and known.index.equals(times) else _row_numbers(known, times)
    if places is not None and (places >= 0).all():
        return known.iloc[places]
    if places is None or _is_numbered(known.index) or _is_numbered(times):
        return known
    raise ValueError(f"{what} has no single row for {times[int(places.argmin())]}. To go by position, pass its values.")


def aligned(first: Any, second: Any, what: str, columns: bool = True) -> Any:
    """The second of two labelled series, with the times of the first and perhaps its columns."""
    if not (is_labelled(first) and is_labelled(second)):
        return second
    if columns and isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        second = by_name(second, names_of(first), what)
    return rows_at(second, as_times(first.index), what) if len(first) == len(second) > 0 else second


def _times_of(y: Any, clock: Clock | None, what: str) -> Any:
    """The index of a series as times, or None if its rows go by position."""
    if not (is_labelled(y) and len(y)):
        return None
    times = as_times(y.index)
    if times is None:
        label = y.index[0]
        if isinstance(label, tuple) or guess_date(label):
            raise ValueError(
                f"The index of {what}, with labels such as {label!r}, is not one of times. Convert it with "
                "pd.to_datetime, put separate series in a list, or pass its values to go by position."
            )
        return None
    if clock and clock.origin.dtype.kind in "if" and y.index.dtype.kind in "if" and not clock.understands(times):
        return y.index  # a few numbers may look like dates by chance
    return times


def _can_follow(times: Any, clock: Clock | None) -> bool:
    """Whether the times say where rows follow a model. Default row numbers do only if they run on past its own."""
    if clock is None:
        return False
    return not _is_numbered(times) or (clock.counts_rows and len(times) > clock.origin[0])


def on_grid(y: Any, known: Any, clock: Clock | None, follows: bool, what: str) -> tuple[Any, Any, Clock | None]:
    """A series and its known inputs, oldest first and with NaN for absent rows, and the clock at their end.

    `clock` is the model's, if it has one. With `follows`, these rows come after its origin and may be a log:
    a later row corrects an earlier one at the same time, and a row with a mistyped time is left out.
    """
    times = _times_of(y, clock, what)
    if times is None or (follows and not _can_follow(times, clock)):
        return y, known, None
    if follows and clock and not clock.understands(times):
        raise ValueError(f"{what} has an index of {times.dtype}, but the model's is {clock.origin.dtype}.")
    if not follows and clock and (_is_numbered(times) or not clock.can_place(times)):
        clock = None

    # The inputs may be known at times where y is absent.
    fuller_known = known if is_labelled(known) and len(known) > len(y) else None
    known = rows_at(known, times, "X")
    is_paired = isinstance(known, Sized) and getattr(known, "ndim", 1) > 0 and len(known) == len(y)
    mistyped = []
    try:
        if follows and needs_sorting(times):
            log = sort_log(times, clock)
            mistyped = list(times[log.mistyped])
            times = log.times
            y = log.merge(numbers(y, what))
            known = log.merge(numbers(known, "X")) if is_paired else known
        placement = place(times, clock, follows)
    except TimeError as error:
        remedy = "Resample it, or pass its values to go by position."
        raise ValueError(f"The index of {what} is not a regular grid. {error} {remedy}") from None

    clock = placement.clock
    rows = placement.rows
    if follows and placement.positions[0] < 1:
        kind = ValueError if _is_numbered(times) else AlreadyReadError
        raise kind(f"{what} starts at {times[rows[0]]}, but the model has already read up to {clock.origin[0]}.")
    if mistyped:
        _warn_left_out(mistyped, what, "that time is far from those of the rows around it, and looks mistyped")
    if len(placement.closed):
        _warn_left_out(times[placement.closed], what, "such times seldom have a row")

    first = 1 if follows else int(placement.positions[0])
    positions = placement.positions - first
    end = clock.at(times[rows[-1] : rows[-1] + 1].rename(clock.origin.name))
    if not placement.is_newest_first and len(rows) == len(y) == positions[-1] + 1:
        return y, known, end
    if is_paired:
        known = with_gaps(numbers(known, "X")[rows], positions)
        if fuller_known is not None:
            known = _filled_from(fuller_known, known, clock.labels(first, len(known)))
    return with_gaps(numbers(y, what)[rows], positions), known, end


def _warn_left_out(times: Any, what: str, reason: str) -> None:
    warnings.warn(f"Left out {len(times):,} of the rows of {what}, from {times[0]}: {reason}.", stacklevel=3)


def _filled_from(source: Any, known: Any, times: Any) -> Any:
    """The known inputs at these times, with every row that the labelled `source` has for them."""
    rows = _row_numbers(source, times)
    if rows is None:
        return known
    filled = known.copy()
    filled[rows >= 0] = numbers(source, "X")[rows[rows >= 0]]
    return filled
