"""Tell the quantities that cannot be negative, such as counts, from those that merely have not been yet."""

import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..._maths.extremes import column_extremes
from ..._support import settings
from .baseline import present

_Kind = Literal["signed", "amount", "unknown"]

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|°")
_SIGNED_WORD = re.compile(
    r"temps?|temp[cf]|temperat\w+|°|celsius|anomal\w*|balances?|profits?|net|position|margin|change|delta|growth|pnl"
)
_AMOUNT_WORD = re.compile(
    r"sales|sold|revenue|demand|orders|units|counts?|quantity|qty|stock|inventory|cases|visits|visitors|customers"
    r"|users|workers|staff|files|lit(re|er)s|gallons|volume|weight|kg|tonnes|rain|rainfall|precipitation"
)
_ROWS_PER_REFUND = 100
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

    A column that has never been negative, but for a refund, is. That is unless it looks free to cross: it is named
    like a temperature, it is falling with no sign of a barrier, or known inputs could push it there.
    """
    if not settings.is_auto(setting):
        if not isinstance(setting, bool | np.bool_):
            raise ValueError(f'nonnegative must be "auto", True or False, not {setting!r}.')
        return np.full(values.shape[1], setting)
    floors = floors_after(np.ones(values.shape[1], bool), values, names, setting)
    for column in np.flatnonzero(floors).tolist():
        kind = _kind_by_name(names, column)
        if kind == "signed":
            floors[column] = is_intermittent(values[:, [column]])[0]
        elif kind == "unknown" and (values[:, column] == 0).sum() <= 2:
            sample = _sample(values[:, column])
            is_pushed = has_inputs and not _shows_a_barrier(sample)
            floors[column] = not (is_pushed or is_falling_freely(sample))
    return floors


def floors_after(floors: NDArray[Any], values: NDArray[Any], names: list[Any] | None, setting: Any) -> NDArray[Any]:
    """The floors that are left after more rows. Negative values lift one, unless they are refunds or it was set.

    Parameters
    ----------
    floors : ndarray of bool, shape (n_columns,)
        Which columns were kept at or above zero.
    values : ndarray, shape (n_rows, n_columns)
        The rows, with gaps for codes and faults.
    names : list or None
        Of the columns.
    setting : "auto" or bool
        The model's `nonnegative`.

    Returns
    -------
    ndarray of bool, shape (n_columns,)
    """
    if not settings.is_auto(setting) or not ((values < 0) & floors).any():
        return floors
    kept = floors.copy()
    for column in np.flatnonzero(floors & ~never_negative(values)).tolist():
        kept[column] = _has_only_refunds(values[:, column], _kind_by_name(names, column))
    return kept


def _kind_by_name(names: list[Any] | None, column: int) -> _Kind:
    """The last word that tells decides: net_sales is an amount, and sales_growth is signed."""
    if names is None:
        return "unknown"
    for word in reversed(_WORDS.findall(str(names[column]))):
        if _SIGNED_WORD.fullmatch(word.lower()):
            return "signed"
        if _AMOUNT_WORD.fullmatch(word.lower()):
            return "amount"
    return "unknown"


def _has_only_refunds(column: NDArray[Any], kind: _Kind) -> bool:
    """Whether the negative values are few and lone, in a column of counts or amounts."""
    if kind == "signed" or (column < 0).sum() > 1 + len(column) // _ROWS_PER_REFUND:
        return False
    column = present(column)
    if ((column[1:] < 0) & (column[:-1] < 0)).any():
        return False
    # Nothing has yet shown a last row to be lone, so it may be the start of a crossing.
    return kind == "amount" or bool(column[-1] >= -1 and not (column % 1).any())


def is_falling_freely(column: NDArray[Any]) -> bool:
    """Whether it ends among its lowest values, and nothing suggests that it would stop at zero."""
    sample = _sample(column)
    if len(sample) < _FEWEST_ROWS:
        return False
    newest = sample[-max(3, len(sample) // 10) :]
    return bool(newest.mean() < np.quantile(sample, 0.2)) and not _shows_a_barrier(sample)


def _sample(column: NDArray[Any]) -> NDArray[Any]:
    column = present(column)
    return column[:: 1 + len(column) // (_SAMPLED_ROWS + 1)].astype(float)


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
