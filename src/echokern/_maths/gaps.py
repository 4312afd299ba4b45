"""Gaps: values that are NaN. They are bridged so that the state can pass, and never learned from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, to_host
from .batch import SeriesBatch
from .training import later_rows

NEVER = 1 << 40  # steps since a gap, where there has been none


def has_gaps(values: Array) -> bool:
    return 0 not in values.shape and bool(np.isnan(float(values.max())))


def bridged(device: Device, values: Array, lengths: NDArray[Any]) -> Array:
    """Gaps filled by straight lines within each series, level at its ends, and 0 if there is nothing."""
    if not has_gaps(values):
        return values
    filled = np.array(to_host(values))
    for series in np.split(filled, np.cumsum(lengths)[:-1]):
        for column in series.T:
            missing = np.isnan(column)
            present = np.flatnonzero(~missing)
            column[missing] = np.interp(np.flatnonzero(missing), present, column[present]) if len(present) else 0
    return device.array(filled)


def gap_rows(values: Array) -> NDArray[Any]:
    return np.isnan(to_host(values)).any(1)


def alike_columns(missing: NDArray[Any]) -> list[list[int]]:
    """Groups of the columns that are missing in the same rows."""
    groups: dict[bytes, list[int]] = {}
    for number, column in enumerate(missing.T):
        groups.setdefault(column.tobytes(), []).append(number)
    return list(groups.values())


def steps_since_gaps(rows: SeriesBatch, carried: int = NEVER) -> tuple[NDArray[Any], int]:
    """For each step, how many have passed since one read a gap; and the same for the step after the last.

    `carried` is that last number from the rows before, where these continue a single series.
    """
    numbers = np.arange(len(rows.values))
    starts = np.repeat(rows.ends - rows.lengths, rows.lengths)

    def since(values: Array) -> NDArray[Any]:
        last = np.maximum.accumulate(np.where(gap_rows(values), numbers, -1))
        return np.where(last >= starts, numbers - last, NEVER)

    since_in_values = np.minimum(since(rows.values), carried + numbers)
    since_in_known = since(rows.known)
    predicted = later_rows(rows.lengths)
    each_step = np.minimum(since_in_values[predicted - 1], since_in_known[predicted])
    next_step = int(min(since_in_values[-1], since_in_known[-1] + 1, NEVER))
    return each_step, next_step


def lacks_targets(rows: SeriesBatch, leads: int) -> NDArray[Any]:
    """For each step, whether there is a gap among the `leads` rows that it predicts."""
    predicted = later_rows(rows.lengths)
    gaps_before = np.append(0, np.cumsum(gap_rows(rows.values) | gap_rows(rows.known)))
    return gaps_before[np.minimum(predicted + leads, len(rows.values))] > gaps_before[predicted]


def recovery(since: NDArray[Any], least: int, most: int) -> int:
    """How many steps after a gap to leave out, given how long after one each candidate step comes.

    A bridge leans on the value after the gap, so the steps that read it always go, and `least` more.
    The state stays disturbed for longer: up to `most` go, as long as half of the steps remain.
    """
    since = since[since > least]
    return min(most, int(np.median(since)) - 1) if len(since) else most
