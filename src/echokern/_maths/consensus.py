"""The mean of several models' runs, in which one that strays from the rest loses its say. No row depends on a later."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_STRAYING = 9.0  # times the usual squared distance from the median run, at which a run's weight is halved


def consensus(runs: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean of runs, (n, T, c), and their mean squared distance from it so far. Both are NaN where all runs are."""
    sound = np.ma.masked_invalid(runs)
    distances = _mean_so_far((sound - np.ma.median(sound, axis=0)) ** 2)
    usual = np.ma.median(distances, axis=0) + 1e-300
    trust = 1 / (1 + np.minimum(distances / (_STRAYING * usual), 1e100) ** 2)
    shares = weights[:, None, None] * trust
    shares /= shares.sum(axis=0)
    mean = (shares * sound).sum(axis=0)
    return mean.filled(np.nan), _mean_so_far((shares * (sound - mean) ** 2).sum(axis=0)).filled(np.nan)


def _mean_so_far(values: Any) -> Any:
    """Along the last axis but one."""
    return values.cumsum(axis=-2) / np.arange(1, values.shape[-2] + 1)[:, None]
