"""Screen a whole series in one pass, judging each row only by a fit and by the rows up to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .baseline import CYCLES, FEWEST_ROWS, WINDOW
from .codes import find_codes, may_be_code
from .levels import Levels
from .spikes import RANGES_BEYOND, ROWS_PER_SPIKE, find_spikes, range_without_extremes, stirred_rows
from .steps import BLOCK_ROWS, WATCHED_ROWS, possible_starts

_CONTEXT_ROWS = 200  # as many as an update looks back


def code_rows(column: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Which rows hold a code, given the `reference` quantiles of the fit's real values."""
    is_code = np.zeros(len(column), bool)
    is_inside = (column >= reference[0]) & (column <= reference[-1])
    for value in filter(may_be_code, np.unique(column[~is_inside]).tolist()):
        rows = np.flatnonzero(column == value)
        # A value is judged again each time that its count has doubled.
        for power in range(len(rows).bit_length()):
            later = rows[2**power - 1 :]
            context = column[max(0, later[0] - _CONTEXT_ROWS) : later[0] + 1]
            is_code[later] = value in find_codes(context, None, reference)
    return is_code


def spike_rows(
    column: NDArray[Any], known: NDArray[Any], reference: NDArray[Any], allowance: float, most_allowed: float
) -> list[int]:
    """The rows that look like faults when they are the newest. `allowance` is how many may come at once."""
    low, high = reference[[0, -1]].tolist()
    spikes: list[int] = []
    far = np.flatnonzero(_is_far(column, low, high))
    last_judged = 0
    while len(far):
        row = int(far[0])
        allowance = min(allowance + (row - last_judged) / ROWS_PER_SPIKE, most_allowed)
        last_judged = row
        context = slice(max(0, row - _CONTEXT_ROWS), row + 1)
        values = column[context]
        own_low, own_high = range_without_extremes(values, 1)
        is_spike = len(values) - 1 in find_spikes(values, reference, (min(low, own_low), max(high, own_high)))
        far = far[1:]
        if is_spike and allowance >= 1 and not stirred_rows(known[context])[-1]:
            spikes.append(row)
            allowance -= 1
            continue
        if spikes and spikes[-1] == row - 1:  # that was the start of something, and no fault
            allowance += 1
        low = min(low, column[row])
        high = max(high, column[row])
        far = far[_is_far(column[far], low, high)]
    return spikes


def _is_far(values: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    reach = RANGES_BEYOND * (high - low)
    return (values < low - reach) | (values > high + reach)


def levels_as_known(
    levels: Levels, reference: NDArray[Any], values: NDArray[Any], known: NDArray[Any], floors: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The gain and the offset of each column once each row is read, for a series that starts from rest."""
    gains = np.ones(values.shape)
    offsets = np.zeros(values.shape)
    for n_rows in (1, 2, 4, WINDOW, FEWEST_ROWS):
        start = levels.starting(values[:n_rows], reference)
        rows = slice(n_rows - 1, None if n_rows == FEWEST_ROWS else FEWEST_ROWS)
        gains[rows], offsets[rows] = start.present()
    for column in np.flatnonzero(start.leaps(start.aligned(values), 0).any(axis=0)).tolist():
        own = slice(column, column + 1)
        _follow(start.of_column(column), values[:, own], known, floors[own], gains[:, own], offsets[:, own])
    return gains, offsets


def _follow(
    levels: Levels,
    values: NDArray[Any],
    known: NDArray[Any],
    floors: NDArray[Any],
    gains: NDArray[Any],
    offsets: NDArray[Any],
) -> None:
    """Revise the levels of one column wherever they may change, and write them into `gains` and `offsets`."""
    baseline = levels.baselines[0]
    n_context = _CONTEXT_ROWS + WATCHED_ROWS + CYCLES * baseline.lag
    row = FEWEST_ROWS
    while row < len(values):
        begin = max(0, row - n_context)
        levels = levels.renumbered(begin)
        unsettled = levels.first_unsettled(row - begin, n_context)
        due = row + (WINDOW if unsettled < row - begin else BLOCK_ROWS)
        aligned = baseline.readable(levels.aligned(values[begin : due + 1])[:, 0])
        starts = begin + possible_starts(baseline, aligned, row - begin - WINDOW, len(aligned), 2)
        if len(starts):
            due = max(row, int(starts[0]) + 1)
        if any(row - begin - level.row <= WINDOW for level in levels.levels):
            due = row
        if due >= len(values):
            return
        seen = slice(begin, due + 1)
        first = min(unsettled, due - begin - WINDOW)
        before = np.array(levels.present())
        levels = levels.revised(values[seen], first, stirred_rows(known[seen]), floors).renumbered(-begin)
        if (before != levels.present()).any():
            gains[due:], offsets[due:] = levels.present()
        row = due + 1
