"""Timetables that repeat every week: opening hours, closed days, a few readings a day.

Times are microseconds on the wall clock since 1970. A slot is such a time since the start of a week.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

DAY = 86_400_000_000
WEEK = 7 * DAY
JITTER = 0.2  # how far from a whole number of steps two neighbouring times may be
_MONDAY = 4 * DAY
_BY_CHANCE = 1e-4  # how often random gaps may pass for a closed time
_RARELY = 0.1  # the share of weeks in which a closed time may have a row
_ROUND_STEPS = 1_000_000 * np.array([1, 2, 5, 10, 15, 30, *(60 * np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 1440]))])


def times_at(slots: NDArray[Any], numbers: NDArray[Any]) -> NDArray[Any]:
    """The times of these slots, which are numbered on from week to week."""
    weeks, within = np.divmod(numbers, len(slots))
    return np.asarray(_MONDAY + weeks * WEEK + slots[within])


def nearest(slots: NDArray[Any], times: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The number of the slot nearest to each time, and whether it is near enough to be meant."""
    weeks, within = np.divmod(times - _MONDAY, WEEK)
    after = weeks * len(slots) + np.searchsorted(slots, within)
    early = times_at(slots, after) - times
    late = times - times_at(slots, after - 1)
    return after - (late <= early), np.minimum(early, late) <= JITTER * np.diff(slots).min()


def seasons(slots: NDArray[Any]) -> list[int]:
    """The rows in a day, if all open days are alike, and in a week."""
    clock = slots % DAY
    day = len(np.unique(clock))
    return [day, len(slots)] if (clock == np.roll(clock, day)).all() else [len(slots)]


def _closed(present: NDArray[Any], possible: NDArray[Any], days: int) -> NDArray[Any]:
    """Which slots are empty too regularly for chance, from tables of (cycles, slots). A cycle is 1 or 7 days."""
    seen = present.sum(axis=0)
    chances = possible.sum(axis=0)
    empty = (seen <= _RARELY * days / 7 * chances) & (present[-3:].sum(0) < 2)  # unless it has lately opened
    closed = np.zeros(len(seen), bool)
    if empty.all():
        return closed
    n_open = chances[~empty].sum()
    n_absent = n_open - seen[~empty].sum()
    order = np.roll(np.arange(len(seen)), -int(empty.argmin()))
    for begin, end in np.flatnonzero(np.diff(empty[order], append=False)).reshape(-1, 2) + 1:
        run = order[begin:end]
        beside = order[[begin - 1, end % len(order)]]
        cycles = chances[run].min()
        if cycles < 2:
            continue
        # One outage empties many slots, often a whole day's, so a run counts only once in each cycle.
        outage = min(len(run), len(seen) // 7) if days == 7 else 1
        absent = (n_absent + outage) / (n_open + 2 * outage)
        chance = special.bdtr(min(seen[run].max(), cycles), cycles, 1 - absent)
        # A night or a weekend is expected, and both of its ends recur.
        expected = len(run) > max(2, len(seen) / 8) and (days == 1 or run.max() >= 5 * len(seen) / 7)
        sharp = (seen[beside] >= 0.75 * chances[beside]).all()
        closed[run] = (chance**2 if expected and sharp else chance * len(seen) / outage) < _BY_CHANCE
    return closed


def _snapped(times: NDArray[Any], short: int) -> NDArray[Any]:
    """Times that are a little early or late, moved to the round step that they were meant for."""
    step = _ROUND_STEPS[abs(np.log(_ROUND_STEPS / short)).argmin()]
    start = times[-1] + np.median((times - times[-1] + step // 2) % step - step // 2)
    fine = step // (24 if step == DAY else 12)
    start = round(start / fine) * fine
    return np.asarray(start + np.round((times - start) / step).astype(np.int64) * step)


def _open_slots(times: NDArray[Any], short: int, always: bool) -> NDArray[Any] | None:
    days, clock = np.divmod(times - _MONDAY, DAY)
    first_day = days[0] // 7 * 7
    days = days - first_day
    n_days = int(days[-1] // 7 + 1) * 7
    hours, counts = np.unique(clock, return_counts=True)
    hours = hours[counts > counts.max() / 30]
    step = np.gcd.reduce(hours - hours[0], initial=DAY)
    even = step >= (1 - JITTER) * min(short, DAY)
    if n_days * (DAY // step if even else len(hours)) > 100 * len(times) + 10_000:
        return None
    hours = np.arange(hours[0] % step, DAY, step) if even else hours
    columns = np.searchsorted(hours, clock).clip(max=len(hours) - 1)
    exact = hours[columns] == clock
    present = np.zeros((n_days, len(hours)), bool)
    present[days[exact], columns[exact]] = True
    table = _MONDAY + (first_day + np.arange(n_days))[:, None] * DAY + hours
    possible = (table >= times[0]) & (table <= times[-1])

    # The days give evidence for the hours long before the weeks could.
    used = present.any(1)
    daily = ~_closed(present[used], possible[used], days=1)
    present = present[:, daily].reshape(n_days // 7, -1)
    possible = possible[:, daily].reshape(n_days // 7, -1)
    is_open = ~_closed(present, possible, days=7)
    weekend = np.arange(len(is_open)) >= 5 * daily.sum()
    if not daily.all() and possible[:, weekend].any() and not present[:, weekend].any():
        is_open &= ~weekend  # with opening hours, one closed weekend is enough

    slots = (np.arange(7)[:, None] * DAY + hours[daily]).ravel()[is_open]
    kept = present[:, is_open].sum()
    filled = kept / max(possible[:, is_open].sum(), 1)
    if len(slots) < 2 or kept < 0.95 * len(times) or filled < (0.4 if even else 0.8):
        return None
    if even:
        return slots if len(slots) < 7 * len(hours) or (always and exact.all()) else None
    return slots if kept >= 4 * len(hours) else None


def find_slots(times: NDArray[Any], always: bool) -> NDArray[Any] | None:
    """The times of the week that have rows. None if there is no such pattern or, unless `always`, if all times do."""
    short = int(np.quantile(np.diff(times), 0.25, method="lower"))
    if short < 500_000 or times[-1] - times[0] < DAY:
        return None
    slots = _open_slots(times, short, always)
    if slots is not None:
        return slots
    snapped = _snapped(times, min(short, DAY))
    moved = abs(snapped - times)
    is_jitter = moved.any() and np.quantile(moved, 0.99) <= JITTER * min(short, DAY)
    return _open_slots(snapped, short, always=False) if is_jitter else None
