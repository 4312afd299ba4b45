"""A series as flat stretches between jumps, found by binary segmentation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._devices.cpu.compiler import compiled

_SHORTEST = 2  # values in a stretch. One alone is noise
_FARTHEST = 8.0  # standard deviations of the noise. A value farther from its level is a stretch after all
_WIDEST_SEARCH = 4096  # values, which keeps the time linear


def _levels(values: NDArray[Any], threshold: float) -> NDArray[Any]:
    """The mean of each value's stretch. A cut must lower the sum of squares by `threshold`."""
    n = len(values)
    sums = np.zeros(n + 1)
    for t in range(n):
        sums[t + 1] = sums[t] + values[t]
    levels = np.empty(n)
    begin = 0
    while begin < n:
        # Growing a window until it holds a jump finds the nearest one, which later jumps cannot then mask.
        end = n
        size = 4 * _SHORTEST
        while True:
            stop = min(begin + size, n)
            best = threshold
            for cut in range(max(begin + _SHORTEST, stop - _WIDEST_SEARCH), stop - _SHORTEST + 1):
                jump = (sums[stop] - sums[cut]) / (stop - cut) - (sums[cut] - sums[begin]) / (cut - begin)
                gain = jump * jump * (cut - begin) * (stop - cut) / (stop - begin)
                if gain > best:
                    best = gain
                    end = cut
            if stop == n or end < stop - size // 8:
                break
            end = n
            size += min(size // 4, _WIDEST_SEARCH // 2)
        for t in range(begin, end):
            levels[t] = (sums[end] - sums[begin]) / (end - begin)
        begin = end
    return levels


def flattened(values: NDArray[Any], guess: NDArray[Any]) -> NDArray[Any]:
    """One series, with straight lines over its gaps. With too few values, it is `guess`."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) < 2 * _SHORTEST:
        return guess
    present = values[rows]
    noise = (np.median(abs(np.diff(present))) / special.ndtri(0.75)) ** 2 / 2
    levels = compiled(_levels)(present, (4 + 2 * np.log(len(rows))) * noise)
    levels = np.where((present - levels) ** 2 > _FARTHEST**2 * noise, present, levels)
    return np.interp(np.arange(len(values)), rows, levels)
