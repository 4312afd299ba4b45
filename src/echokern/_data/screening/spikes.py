"""Lone values so far out that they are faults, told from the real extremes of a column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .baseline import WINDOW

RANGES_BEYOND = 3.0
ROWS_PER_SPIKE = 500
_RANGES_BEYOND_PEAKS = 30.0  # in a column that has tall peaks of its own, such as rainfall
_PEAK = 4.0  # how many interquartile ranges from the median a value must be to stand out
_YEARS = np.array([12, 365.25 / 7, 365.25, 8766])  # in months, weeks, days and hours
_SLIP = 0.025  # of its period, by which a recurring peak may move


def find_spikes(column: NDArray[Any], quantiles: NDArray[Any], ordinary: tuple[float, float]) -> list[int]:
    """The rows whose values are faults.

    A fault lies far beyond the `ordinary` range, between neighbours that show nothing of it, and not
    where a peak was due. `quantiles` are evenly spaced ones of the column's real values.
    """
    low, high = ordinary
    lower_quartile, median, upper_quartile = np.quantile(quantiles, [0.25, 0.5, 0.75])
    standing_out = _PEAK * (upper_quartile - lower_quartile)
    reaches = [
        (high - low) * (_RANGES_BEYOND_PEAKS if tail > standing_out else RANGES_BEYOND)
        for tail in (median - low, high - median)
    ]
    if high == low:
        return []
    present = np.flatnonzero(~np.isnan(column))
    values = column[present]
    spikes = []
    for place in np.flatnonzero((values < low - reaches[0]) | (values > high + reaches[1])).tolist():
        is_peak = np.sign(values[place] - median) * (values - median) > standing_out
        is_peak[place] = False
        rises_or_falls = is_peak[max(0, place - 1) : place + 2].any()
        if not (rises_or_falls or _was_due(present[place], present[is_peak])):
            spikes.append(int(present[place]))
    return spikes


def range_without_extremes(column: NDArray[Any], n_extremes: int) -> tuple[float, float]:
    """The least and the greatest value once so many are set aside at each end, or (inf, -inf) with too few."""
    present = column[~np.isnan(column)]
    if len(present) <= 2 * n_extremes:
        return np.inf, -np.inf
    ends = [n_extremes, -1 - n_extremes]
    low, high = np.partition(present, ends)[ends].tolist()
    return low, high


def stirred_rows(known: NDArray[Any]) -> NDArray[Any]:
    """The rows at or just after a rare leap of a known input, which explains whatever y does there."""
    stirred = np.zeros(len(known), bool)
    if not known.shape[1] or len(known) < 2:
        return stirred
    changes = np.nan_to_num(abs(np.diff(known, axis=0)))
    usual = np.sort(changes, axis=0)[int(0.9 * (len(changes) - 1))]
    for row in np.flatnonzero((changes > 3 * usual).any(axis=1)).tolist():
        stirred[row + 1 : row + 1 + WINDOW] = True
    return stirred


def _was_due(row: int, peaks: NDArray[Any]) -> bool:
    """Whether another peak lies a year away, or two others make an evenly spaced three with it."""
    if 10 * len(peaks) > max(row, peaks.max(initial=0)):  # among so many, some always fit
        return False
    offsets = peaks - row
    if (abs(abs(offsets)[:, None] - _YEARS) <= _SLIP * _YEARS).any():
        return True
    nearest = offsets[abs(offsets).argsort()[:4]]
    for period in nearest[abs(nearest) > 3].tolist():
        if (abs(offsets[:, None] - [2 * period, -period]) <= _SLIP * abs(period)).any():
            return True
    return False
