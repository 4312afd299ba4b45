"""Work out the time zone of times that give only their offsets, so that clock changes can be foreseen."""

import zoneinfo
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray

# One zone for each widely used rule of clock changes. Of the zones that fit, these are the likeliest.
USUAL_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Halifax", "America/Anchorage", "America/Santiago"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem"),
)


def is_fixed(zone: Any) -> bool:
    """Whether its offset never changes."""
    return zone.utcoffset(None) is not None


def offsets_of(index: Any) -> Any:
    """How far the local clock is ahead of UTC at each label."""
    return index.tz_localize(None) - index.tz_convert(None)


def is_in_repeated_hour(wall: Any) -> NDArray[Any]:
    """Which of these times without a zone come twice in one of the usual zones, as its clocks go back."""
    in_zones = [wall.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward") for zone in USUAL_ZONES]
    return np.asarray(np.any([times.isna() for times in in_zones], axis=0))


def _every_zone() -> Iterator[str]:
    yield from USUAL_ZONES
    yield from sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def _fitting(names: Iterable[str], readings: list[tuple[datetime, timedelta]]) -> Iterator[str]:
    """The zones that had each of these offsets at its instant."""
    for name in names:
        zone = zoneinfo.ZoneInfo(name)
        if all(instant.astimezone(zone).utcoffset() == offset for instant, offset in readings):
            yield name


def zone_with(instants: Any, offsets: Any) -> str | None:
    """The name of a zone that has these offsets at these instants, if there is one."""
    changes = np.flatnonzero(offsets[1:] != offsets[:-1])[-20:]
    readings = [(instants[row].to_pydatetime(warn=False), offsets[row]) for row in (0, *changes, *(changes + 1))]
    for name in _fitting(_every_zone(), readings):
        if (offsets_of(instants.tz_convert(name)) == offsets).all():
            return name
    return None


def on_local_clock(instants: Any, wall: Any) -> Any:
    """Times in UTC, in a zone where the clock on the wall reads `wall`.

    If no zone does, the last offset is kept, and rows a day or more apart keep their time of day.
    """
    known = instants.notna()
    offsets = (wall - instants.tz_convert(None))[known]
    last = timezone(offsets[instants[known].argmax()].to_pytimedelta())
    if offsets.min() == offsets.max():
        return instants.tz_convert(last)
    zone = zone_with(instants[known], offsets)
    if zone:
        return instants.tz_convert(zone)
    return wall.tz_localize(last) if (wall - wall.normalize()).nunique() == 1 else instants.tz_convert(last)


def local_zone(ours: Any, theirs: Any) -> Any:
    """The zone whose clock a series follows, from one of its timestamps and another that came with later rows.

    A fixed offset may be only the winter or summer time of a zone, which the later rows then give away.
    """
    if not is_fixed(ours.tz) or ours.tz == theirs.tz:
        return ours.tz
    if not is_fixed(theirs.tz):
        return theirs.tz if ours.tz_convert(theirs.tz).utcoffset() == ours.utcoffset() else ours.tz
    if not timedelta(0) < abs(ours.utcoffset() - theirs.utcoffset()) <= timedelta(hours=1):
        return ours.tz
    readings = [(each.to_pydatetime(warn=False), each.utcoffset()) for each in (ours, theirs)]
    name = next(_fitting(USUAL_ZONES, readings), None)
    if name:
        return ours.tz_convert(name).tz
    return ours.tz if timedelta(0) in (ours.utcoffset(), theirs.utcoffset()) else theirs.tz


def hidden_zone(instants: Any) -> str:
    """The zone in which times in UTC keep to the fewest times of day. Daily ones are likeliest to be at midnight."""

    def times_of_day(zone: str) -> Any:
        wall = instants.tz_convert(zone).tz_localize(None)
        return wall - wall.normalize()

    clock = times_of_day("UTC")
    count = clock.nunique()
    if count == 1 or count > len(instants) / 2:
        return "UTC"
    if count == 2 and (instants[1:] - instants[:-1]).min() > timedelta(hours=22):
        half = timedelta(hours=12)
        zone = zone_with(instants, (half - clock) % (2 * half) - half)
        if zone:
            return zone
    return min(("UTC", *USUAL_ZONES), key=lambda zone: times_of_day(zone).nunique())
