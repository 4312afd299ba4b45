"""Put a log in order. Its rows stand as they were written: some come late, some come again, and some are mistyped."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .grid import Clock
from .placement import RepeatedError, sort_keys
from .zones import is_in_repeated_hour

# A row fewer steps than these from where it is written is taken to have come out of turn.
_FAR_AHEAD = 3
_FAR_BEHIND = 10
_LONG_GAP = 10  # steps
_MOST_ABSENT = 10  # rows that may be absent beside mistyped ones


class Log(NamedTuple):
    """The rows of a log, by their numbers as given."""

    times: Any  # oldest first, each once
    rows: NDArray[Any]  # oldest first; those that share a time are in the order written
    time_numbers: NDArray[Any]  # where the time of each of `rows` is in `times`
    mistyped: NDArray[Any]  # the rows that are left out

    def merge(self, values: NDArray[Any]) -> NDArray[Any]:
        """A row of values for each time. A later value corrects an earlier one, and a gap erases nothing."""
        table = pd.DataFrame(values[self.rows].reshape(len(self.rows), -1))
        merged = table.groupby(self.time_numbers).last().to_numpy(copy=True)
        return np.asarray(merged.reshape(len(self.times), *values.shape[1:]))


def needs_sorting(times: Any) -> bool:
    """Whether times that are all there repeat, or do not run one way."""
    if len(times) < 2 or times.hasnans:
        return False
    keys = sort_keys(times)
    return not ((keys[1:] > keys[:-1]).all() or (keys[1:] < keys[:-1]).all())


def sort_log(times: Any, clock: Clock | None) -> Log:
    """Sort rows that follow a model. Without the model's `clock`, the grid is the one that they show."""
    keys = sort_keys(times)
    written = np.arange(len(times))
    if keys[-1] < keys[0] and (keys[1:] < keys[:-1]).mean() > 0.5:
        written = written[::-1]  # this log grows at the top
    _refuse_systematic_repeats(times, written)

    _, firsts, time_numbers = np.unique(keys, return_index=True, return_inverse=True)
    clock = clock or Clock.ending(times[firsts])
    positions = np.round(clock.steps_to(times[firsts]))[time_numbers]
    is_mistyped = _find_mistyped(times[written], positions[written], clock)

    rows = written[~is_mistyped]
    rows = rows[np.argsort(keys[rows], kind="stable")]
    _, firsts, time_numbers = np.unique(keys[rows], return_index=True, return_inverse=True)
    return Log(times[rows[firsts]], rows, time_numbers, np.sort(written[is_mistyped]))


def _refuse_systematic_repeats(times: Any, written: NDArray[Any]) -> None:
    """Several series in one table, or local times across a clock change, are no corrections."""
    times = times[written]
    repeats = np.flatnonzero(times.duplicated())
    if not len(repeats):
        return
    if len(repeats) > 1 and 2 * times[repeats].nunique() > times.nunique():
        row = repeats[0]
        raise RepeatedError(f"The time {times[row]} is repeated, as most are.", int(written[row]))
    if isinstance(times, pd.DatetimeIndex) and times.tz is None:
        prompt = repeats[abs(times[repeats - 1] - times[repeats]) < pd.Timedelta(hours=1)]
        at_change = prompt[is_in_repeated_hour(times[prompt])]
        if len(at_change):
            row = at_change[0]
            raise RepeatedError(f"The time {times[row]} is repeated, as when clocks go back.", int(written[row]))


def _find_mistyped(times: Any, positions: NDArray[Any], clock: Clock) -> NDArray[Any]:
    """Which rows have a wrong time. They are in the order written, at these positions on the grid."""
    is_mistyped = np.zeros(len(times), bool)
    steps = np.diff(positions)
    ordered = np.sort(positions)
    # A run of rows ends where the log jumps. Only one beside a jump back can be out of place.
    edges = np.flatnonzero(abs(steps - 1) >= _FAR_AHEAD) + 1
    is_back = steps[edges - 1] < 0
    for run in np.flatnonzero(is_back[:-1] | is_back[1:]):
        begin, end = edges[run : run + 2]
        if _belongs_in_gap(times[begin], positions[begin - 1 : end + 1], ordered, clock):
            is_mistyped[begin:end] = True

    kept = np.flatnonzero(~is_mistyped)
    if len(kept) > 1:
        newest = kept[positions[kept].argmax()]
        others = kept[kept != newest]
        runner_up = others[positions[others].argmax()]
        # The log has gone on from where it was, and no row has followed this one.
        if runner_up > newest and positions[newest] - positions[runner_up] > _LONG_GAP:
            is_mistyped[newest] = True
    return is_mistyped


def _belongs_in_gap(first_time: Any, positions: NDArray[Any], ordered: NDArray[Any], clock: Clock) -> bool:
    """Whether a run of rows stands in a gap that would just hold it, with a time that one slip explains.

    `positions` are those of the run, between those of the row written before it and the row written after it.
    `ordered` are the positions of the whole log.
    """

    def count_rows(first: float, last: float) -> int:
        return int(ordered.searchsorted(last, side="right") - ordered.searchsorted(first))

    before, *run, after = positions
    gap = int(after - before) - 1
    if not len(run) <= gap <= len(run) + _MOST_ABSENT or count_rows(before + 1, after - 1):
        return False
    if -_FAR_BEHIND < run[0] - (before + 1) < _FAR_AHEAD:
        return False
    is_alone_at_its_times = count_rows(min(run), max(run)) == len(run)
    if is_alone_at_its_times and count_rows(max(run) + 1, max(run) + 1):
        return False  # it fills a gap of its own
    return any(_differ_in_one_field(first_time, label) for label in clock.labels(int(before) + 1, gap))


def _differ_in_one_field(time: Any, other: Any) -> bool:
    """Whether only the year differs, or only the month, and so on down to the minute. A number is one field."""
    if not isinstance(time, pd.Timestamp | pd.Period):
        return True
    fields = [re.findall(r"\d+", str(each))[:5] for each in (time, other)]
    return sum(ours != theirs for ours, theirs in zip(*fields, strict=True)) == 1
