"""Timetables of a few days in each month or quarter: the 1st and 15th, the last working day, the second Tuesday.

A slot is a kind of day and its number in the month, from the end if negative. Days are NumPy's, and months too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Slot = tuple[str, int]

ONE_DAY = np.timedelta64(1, "D")
ONE_MONTH = np.timedelta64(1, "M")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MASKS = {"working day": "1111100"} | {name: name for name in _WEEKDAYS}
_ROLLS: dict[str, Any] = {"day or before": "modifiedpreceding", "day or after": "modifiedfollowing"}  # to a working day
# Of those that fit equally well, the first is taken.
_SLOTS: list[Slot] = [
    *(("day", number) for number in (-1, *range(1, 31))),
    *(("working day", number) for number in (1, -1)),
    *((name, number) for name in _WEEKDAYS for number in (1, 2, 3, -1, 4)),
    *((kind, number) for kind in _ROLLS for number in range(2, 31)),
    *(("working day", sign * number) for number in range(2, 11) for sign in (1, -1)),
    *(("day", -number) for number in range(2, 6)),
]
_MOST_SLOTS = 4
_FEWEST_ROWS = 4
_EXACT = 0.7  # the share of rows on the very day; holidays move the others
_HOLIDAY = 5  # by up to this many days


def _days(slot: Slot, months: NDArray[Any]) -> NDArray[Any]:
    kind, number = slot
    following = (months + ONE_MONTH).astype("M8[D]")
    start = months.astype("M8[D]") if number > 0 else following
    later = number - 1 if number > 0 else number
    if kind in _MASKS:
        return np.busday_offset(start, later, roll="forward", weekmask=_MASKS[kind])
    days = np.minimum(start + later * ONE_DAY, following - ONE_DAY)
    return np.asarray(days if kind == "day" else np.busday_offset(days, 0, roll=_ROLLS[kind]))


def _table(slots: Sequence[Slot], months: NDArray[Any]) -> NDArray[Any]:
    return np.sort(np.column_stack([_days(slot, months) for slot in slots]), axis=1)


def days_at(slots: Sequence[Slot], month: Any, step: int, numbers: NDArray[Any]) -> NDArray[Any]:
    """The days of these slots, which are numbered from the first in `month`, through every `step`th month."""
    cycles, within = np.divmod(numbers, len(slots))
    return np.asarray(_table(slots, month + step * cycles * ONE_MONTH)[np.arange(len(numbers)), within])


def nearest(slots: Sequence[Slot], month: Any, step: int, days: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The number of the slot nearest to each day, and whether it is near enough to be meant."""
    cycles = (days.astype("M8[M]") - month).astype(int) // step
    first = cycles.min() - 1
    table = _table(slots, month + step * np.arange(first, cycles.max() + 2) * ONE_MONTH).ravel()
    after = np.searchsorted(table, days)
    early = (table[after] - days).astype(int)
    late = (days - table[after - 1]).astype(int)
    return first * len(slots) + after - (late <= early), np.minimum(early, late) <= _HOLIDAY


def in_words(slots: Sequence[Slot]) -> str:
    def spell(kind: str, number: int) -> str:
        if kind in _ROLLS:
            return f"day {number} or the working day {kind.split()[-1]}"
        if number == -1:
            return f"the last {kind}"
        return f"{kind} {-number} from the end" if number < 0 else f"{kind} {number}"

    return " and ".join(spell(*slot) for slot in slots)


def find_slots(days: NDArray[Any]) -> tuple[list[Slot], int] | None:
    """The fewest days of the month that account for these, and the months from one such month to the next."""
    gaps = np.diff(days).astype(int)
    months = np.unique(days.astype("M8[M]"))
    if len(months) < _FEWEST_ROWS or len(days) > _MOST_SLOTS * len(months) or gaps.min() < 1:
        return None
    step = int(np.quantile(np.diff(months).astype(int), 0.5, method="lower"))
    months = np.arange(months[0], months[-1] + ONE_MONTH, step * ONE_MONTH)
    hits = np.array([_days(slot, days.astype("M8[M]")) == days for slot in _SLOTS])
    slots: list[Slot] = []
    left = np.ones(len(days), bool)
    while True:
        counts = hits[:, left].sum(axis=1)
        if counts.max() < max(_FEWEST_ROWS, len(months) / 2):
            break
        slots.append(_SLOTS[counts.argmax()])
        left &= ~hits[counts.argmax()]
    if left.mean() > 1 - _EXACT:
        return None
    numbers, near = nearest(slots, months[0], step, days)
    if not (near.all() and np.diff(numbers).all() and np.diff(_table(slots, months).ravel()).all()):
        return None
    # Every week or fortnight, with some rows absent, can look much like some weeks of each month.
    even = np.gcd.reduce(gaps)
    faults = np.ptp(numbers) + 1 - len(days) + left.sum()
    if (even == gaps.min() or even % 7 == 0) and gaps.sum() // even + 1 - len(days) < 4 * faults + 6:
        return None
    return sorted(slots, key=lambda slot: _days(slot, months[:1])[0]), step
