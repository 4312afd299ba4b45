"""Gaps: values that are NaN. They are bridged so that the state can pass, and never learned from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, to_host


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


def clear_of_gaps(
    usable: NDArray[Any], unread: NDArray[Any], unknown: NDArray[Any], lengths: NDArray[Any], least: int, most: int
) -> NDArray[Any]:
    """The usable steps that lack no target (`unknown`) and come well after any bridged input (`unread`).

    A bridge leans on the value after the gap, so the steps that read it are always left out, and
    `least` more. The state stays disturbed for longer: up to `most` go too, while half the steps remain.
    """
    steps = np.arange(len(usable))
    last_gap = np.maximum.accumulate(np.where(unread, steps, -1))
    since = np.where(last_gap >= np.repeat(np.cumsum(lengths) - lengths, lengths), steps - last_gap, most + 1)
    usable = usable & ~unknown & (since > least)
    return usable & (since >= min(most + 1, np.median(since[usable]))) if usable.any() else usable
