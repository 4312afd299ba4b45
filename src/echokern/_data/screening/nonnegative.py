"""Tell the quantities that cannot be negative, such as counts, from those that merely have not been yet."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._maths.extremes import column_extremes
from ..._support import settings

_SIGNED_NAME = re.compile(r"(?<![a-z])temp|°|celsius|anomal|balance|profit", re.IGNORECASE)
_SAMPLED_ROWS = 1000
_FEWEST_ROWS = 12
_INTERMITTENT_ZEROS = 0.2
_SHRINKING = 0.6  # the noise at low values over that at high ones, where zero presses on a quantity


def never_negative(values: NDArray[Any]) -> NDArray[Any]:
    """Which columns of a (rows, columns) array have no value below zero."""
    return ~(column_extremes(values)[0] < 0)


def is_intermittent(values: NDArray[Any]) -> NDArray[Any]:
    """Which columns are never negative and often zero. Their median is far below their mean."""
    n_present = (~np.isnan(values)).sum(axis=0)
    return never_negative(values) & ((values == 0).sum(axis=0) >= _INTERMITTENT_ZEROS * n_present)


def find_floors(values: NDArray[Any], names: list[Any] | None, has_inputs: bool, setting: Any) -> NDArray[Any]:
    """Which columns are to be kept at or above zero.

    A column that has never been negative is, unless it looks free to cross: it is named like a
    temperature, it is falling with no sign of a barrier, or known inputs could push it there.
    """
    floors = never_negative(values)
    if not settings.is_auto(setting):
        if not isinstance(setting, bool | np.bool_):
            raise ValueError(f'nonnegative must be "auto", True or False, not {setting!r}.')
        return floors & setting
    for column in np.flatnonzero(floors).tolist():
        if (values[:, column] == 0).sum() > 2:
            continue
        sample = _sample(values[:, column])
        is_named_signed = names is not None and _SIGNED_NAME.search(str(names[column])) is not None
        is_pushed = has_inputs and not _shows_a_barrier(sample)
        floors[column] = not (is_named_signed or is_pushed or is_falling_freely(sample))
    return floors


def is_falling_freely(column: NDArray[Any]) -> bool:
    """Whether it ends among its lowest values, and nothing suggests that it would stop at zero."""
    sample = _sample(column)
    if len(sample) < _FEWEST_ROWS:
        return False
    newest = sample[-max(3, len(sample) // 10) :]
    return bool(newest.mean() < np.quantile(sample, 0.2)) and not _shows_a_barrier(sample)


def _sample(column: NDArray[Any]) -> NDArray[Any]:
    present = column[~np.isnan(column)]
    return present[:: 1 + len(present) // (_SAMPLED_ROWS + 1)].astype(float)


def _shows_a_barrier(sample: NDArray[Any]) -> bool:
    """Whether the values are counts, or their noise shrinks with them. An exact straight line shows neither."""
    bends = abs(np.diff(sample, 2))
    if len(bends) < 3 or bends.max() <= 1e-6 * sample.max():
        return False
    if not (sample % 1).any():
        return True
    levels = sample[:-2] + sample[1:-1] + sample[2:]
    low, _, high = np.array_split(bends[levels.argsort()], 3)
    return bool(low.mean() < _SHRINKING * high.mean())
