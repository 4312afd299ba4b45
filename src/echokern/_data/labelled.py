"""Line up pandas series: columns by name, and rows by time."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .batch import LabelledBatch
from .clock import Clock, TimeError, as_times, guess_date, in_order, with_gaps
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
        if not set(names) <= set(data.index[: 2 * len(names) + 100]) or (
            data.index.dtype.kind in "iu" and len(data) != len(names)
        ):
            if len(names) == 1 and None not in (data.name, names[0]) and data.name != names[0]:
                raise ValueError(f"{what} is named {data.name!r}, but the model was fitted on {names[0]!r}.")
            return data
        data = data.to_frame().T  # one row, as `frame.iloc[t]` gives it
    if list(data.columns) == names or names == [None]:
        return data
    if missing := [name for name in names if name not in data.columns]:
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
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def _places(known: Any, times: Any) -> Any:
    """The row of the known inputs for each time, or -1. None unless both have times."""
    theirs = as_times(known.index) if is_labelled(known) and times is not None else None
    if theirs is None:
        return None
    if "f" in (theirs.dtype.kind, times.dtype.kind) and {theirs.dtype.kind, times.dtype.kind} <= set("if"):
        size = 12 - int(np.log10(max(abs(times).max(), 1)))  # sums of a step differ in their last digits
        theirs, times = pd.Index(np.round(theirs, size)), pd.Index(np.round(times, size))
    return theirs.get_indexer(times) if theirs.is_unique else np.full(len(times), -1)


def rows_at(known: Any, times: Any, what: str) -> Any:
    """The rows of the known inputs at these times, if both have times. Otherwise all its rows."""
    places = None if is_labelled(known) and known.index.equals(times) else _places(known, times)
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


def _report_closed(times: Any, closed: Any, clock: Clock, what: str) -> None:
    """A few rows outside a timetable, as from one open Sunday, are left out. Many mean that it is another timetable."""
    count, first = int(closed.sum()), times[int(closed.argmax())]
    if closed.all() or count > max(len(clock.slots) / 2, len(times) / 10):
        raise TimeError(f"Earlier rows had a step of {clock}, with no row at times such as {first}.")
    warnings.warn(
        f"Left out {count:,} of the rows of {what}, from {first}: such times seldom have a row.", stacklevel=2
    )


def on_grid(y: Any, known: Any, clock: Clock | None, follows: bool, what: str) -> tuple[Any, Any, Clock | None]:
    """A series and its known inputs, oldest first and with NaN for absent rows, and the clock at their end.

    `clock` is the model's, if it has one. With `follows`, these rows come after its origin.
    """
    times = as_times(y.index) if is_labelled(y) and len(y) else None
    if times is not None and clock and clock.origin.dtype.kind in "if" and y.index.dtype.kind in "if":
        times = times if clock.understands(times) else y.index  # a few numbers may look like dates by chance
    label = y.index[0] if times is None and is_labelled(y) and len(y) else None
    if isinstance(label, tuple) or guess_date(label):
        raise ValueError(
            f"The index of {what}, with labels such as {label!r}, is not one of times. Convert it with "
            "pd.to_datetime, put separate series in a list, or pass its values to go by position."
        )
    # Default row numbers are taken for new rows, unless they run on past the model's own.
    renumbered = (
        times is not None and _is_numbered(times) and not (clock and clock.counts_rows and len(y) > clock.origin[0])
    )
    if times is None or (follows and (clock is None or renumbered)):
        return y, known, None
    if follows and clock and not clock.understands(times):
        raise ValueError(f"{what} has an index of {times.dtype}, but the model's is {clock.origin.dtype}.")
    whole, known = known, rows_at(known, times, "X")
    try:
        order = in_order(times)
        times = times[order]
        rows: Any = order
        usable = clock is not None and not clock.counts_rows and not _is_numbered(times) and clock.understands(times)
        if not (follows or usable):
            clock = Clock.ending(times)
        assert clock is not None
        if (closed := clock.closed(times)).any():
            _report_closed(times, closed, clock, what)
            times = times[~closed]
            rows = np.arange(len(y))[order][~closed]
        if not follows:
            clock = clock.at(times[-1:])
        positions = clock.positions(times, sparse=follows or usable)
    except TimeError as error:
        remedy = "Resample it, or pass its values to go by position."
        raise ValueError(f"The index of {what} is not a regular grid. {error} {remedy}") from None
    if follows and positions[0] < 1:
        kind = ValueError if _is_numbered(times) else AlreadyReadError
        raise kind(f"{what} starts at {times[0]}, but the model has already read up to {clock.origin[0]}.")
    first = 1 if follows else int(positions[0])
    positions -= first
    if order.step == 1 and len(times) == len(y) and positions[-1] == len(y) - 1:
        return y, known, clock.at(times[-1:].rename(clock.origin.name))
    if known is not None and len(known) == len(y):
        known = with_gaps(numbers(known, "X")[rows], positions)
        if len(whole) > len(y) and (places := _places(whole, clock.labels(first, len(known)))) is not None:
            known = known.copy()  # the inputs may be known where y is absent
            known[places >= 0] = numbers(whole, "X")[places[places >= 0]]
    return with_gaps(numbers(y, what)[rows], positions), known, clock.at(times[-1:].rename(clock.origin.name))
