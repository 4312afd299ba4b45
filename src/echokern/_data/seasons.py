"""Find a series' seasons, from its dates and from peaks in the spectrum of its changes."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from .._devices import get_device
from .._maths.gaps import bridged
from .._maths.logarithm import Logarithm
from .batch import LabelledBatch
from .clock import Clock, weekly, with_gaps

_MOST_ROWS = 60_000
_MOST_COLUMNS = 16
_MOST_SEASONS = 3
_PADDING = 8  # the spectrum has so many points to a bin
_SHORT_SERIES = 250  # rows, too few to place a peak well
_USUAL_LENGTHS = (4, 7, 12, 24)  # which are tried first in a short series
# Evidence is the logarithm of the odds against noise alone. A length that is expected needs less.
_EVIDENCE_FOR_CALENDAR = 2.0
_EVIDENCE_FOR_USUAL = 2.5
_EVIDENCE_FOR_ANY = 5.0
_MOST_SURPRISE = 25.0  # a peak this far above its surroundings counts no more for being higher
# Of the power of noise, in a window of 21 bins:
_MEDIAN_OVER_MEAN = 0.78
_STEADINESS = 14.0
_YEAR = 365.25


def _sample(clock: Clock) -> Any:
    """Enough labels to show the pattern behind one of pandas' offsets, without its name."""
    span = clock.labels(0, 60)
    count = min(60 * pd.Timedelta(weeks=8) // (span[-1] - span[0]), 2000)
    return pd.DatetimeIndex(clock.labels(0, max(count, 24)), freq=None)


def calendar_seasons(clock: Clock | None) -> list[float]:
    """A day, a week and a year, in steps of this clock."""
    if clock is None:
        return []
    clock = clock.local
    if clock.origin.dtype.kind in "iuf":
        return []
    if clock.unit == "times of the week":
        lengths = [*weekly.seasons(clock.slots), len(clock.slots) * _YEAR / 7]
        return [round(float(length), 6) for length in lengths if length >= 2]
    if clock.unit == "days of the month":
        lengths = [len(clock.slots), len(clock.slots) * 12 / clock.step]
        return [float(length) for length in lengths if length >= 2]
    if clock.unit == "weekday":
        return [5 / clock.step, _YEAR * 5 / 7 / clock.step]
    if clock.unit == "rule":
        regular = Clock.ending(_sample(clock))
        if regular.unit not in ("time", "day"):
            return calendar_seasons(regular)
    labels = clock.labels(0, 9)
    labels = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    days = (labels[-1] - labels[0]) / pd.Timedelta(days=8)
    lengths = [12 / round(days * 12 / _YEAR)] if days > 27 else [span / days for span in (1, 7, _YEAR)]
    if clock.unit in ("day", "time"):  # exactly, whatever clock changes lie ahead
        lengths = [span / clock.step * (86400e6 if clock.unit == "time" else 1) for span in (1, 7, _YEAR)]
    return [round(length, 6) for length in lengths if length >= 2]


def follows_the_wall(clock: Clock | None, seasons: list[float]) -> bool:
    """Whether rows are evenly spaced in time, so that a clock change would move a day or a week among these seasons."""
    return bool(clock and clock.unit == "time" and set(seasons) & set(calendar_seasons(clock)[:2]))


def changes_its_clocks(clock: Clock | None) -> bool:
    """Whether its zone's offset differs within the year before its origin."""
    if clock is None or getattr(clock.origin, "tz", None) is None:
        return False
    return len({(clock.origin[0] - pd.Timedelta(days=days)).utcoffset() for days in range(0, 365, 30)}) > 1


class _Spectrum:
    """The power of the changes at each frequency, over the power around it, averaged over the columns."""

    def __init__(self, values: NDArray[Any]) -> None:
        from scipy.ndimage import median_filter

        changes = np.diff(values, axis=0)
        changes = (changes - changes.mean(0)) / np.maximum(abs(changes).max(0), np.finfo(float).tiny)
        self.n = len(changes)
        self._changes = changes
        power = abs(np.fft.rfft(changes, _PADDING * self.n, axis=0)) ** 2
        bins = np.add.reduceat(power, np.arange(0, len(power), _PADDING)) / _PADDING
        around = np.stack([median_filter(each, 21, mode="mirror") for each in bins.T], 1) / _MEDIAN_OVER_MEAN
        around = np.repeat(around, _PADDING, axis=0)[: len(power)]
        self.ratio = (power / (around + 1e-12 * self.n)).mean(axis=1)
        self._power = power.mean(axis=1)
        # The power around is itself an estimate. This makes the ratios of pure noise exponential again.
        self.surprise = _STEADINESS * np.log1p(self.ratio / _STEADINESS)
        self.open = np.arange(len(power)) >= 3 * _PADDING  # where a new peak may lie
        self.taken = np.zeros(len(power), bool)

    def _bins(self, period: float, most: int) -> NDArray[Any]:
        bins = np.round(np.arange(1, min(int(period / 2), most) + 1) * _PADDING * self.n / period).astype(int)
        return np.minimum(bins, len(self.ratio) - 1)

    def evidence(self, period: float, without: int = 0) -> float:
        """For the first few harmonics that no season has taken, and whose numbers are no multiple of `without`."""
        bins = self._bins(period, 24)
        fresh = ~self.taken[bins] & (np.arange(1, len(bins) + 1) % (without or len(bins) + 1) > 0)
        sums = np.minimum(self.surprise[bins[fresh]], _MOST_SURPRISE).cumsum()
        counts = np.arange(1, len(sums) + 1)
        return float((-np.log(special.gammaincc(counts, sums) + 1e-300) - np.log(counts) - counts / 4).max(initial=0))

    def take(self, period: float) -> None:
        """Count this season's harmonics as explained."""
        near = self._bins(period, 1000)[:, None] + np.arange(-_PADDING, _PADDING + 1)
        self.taken[np.clip(near, 0, len(self.taken) - 1)] = True
        # The skirts of a peak are no peaks of their own.
        self.open[np.clip(near[:, :1] + np.arange(-3 * _PADDING, 5 * _PADDING + 1), 0, len(self.open) - 1)] = False

    def peak(self) -> tuple[float, float] | None:
        """The period of the strongest open peak that noise cannot explain, to a small part of a bin, and its height."""
        from scipy.optimize import minimize_scalar

        clear = self.open & ~self.taken & (self.surprise > _EVIDENCE_FOR_ANY + np.log(self.n))
        if not clear.any():
            return None
        top = int(np.where(clear, self._power, 0).argmax())
        tapered = self._changes * np.hanning(self.n)[:, None]

        def negative_power(cycles: float) -> float:
            return -float((abs(np.exp(2j * np.pi * cycles * np.arange(self.n) / self.n) @ tapered) ** 2).sum())

        bounds = max(top / _PADDING - 0.3, 1), max(top / _PADDING + 0.3, 1.1)
        best = minimize_scalar(negative_power, bounds=bounds, method="bounded")
        around = np.median([-negative_power(best.x + side * bins) for side in (-1, 1) for bins in range(4, 12, 2)])
        return max(2.0, float(self.n / best.x)), float(-best.fun / (around + 1e-12 * self.n))


def _from_peaks(spectrum: _Spectrum) -> list[float]:
    """The season that the highest peak is a harmonic of. And a week of such days, if there is one."""
    peak = spectrum.peak()
    if peak is None:
        return []
    period, height = peak

    def rounded(length: float) -> float:
        for near in (_YEAR, _YEAR / 7, float(round(length))):
            slip = abs(spectrum.n / length - spectrum.n / near) * length / period  # in cycles of the peak
            if slip < max(2 / height**0.5, 0.02) and (near % 1 == 0 or spectrum.n > 4 * near):
                return round(near, 6)
        return round(length, 4)

    odds = {k: spectrum.evidence(rounded(k * period), k) for k in range(2, 40) if 2 * k * period <= spectrum.n}
    enough = max(2 * _EVIDENCE_FOR_ANY, 0.9 * max(odds.values(), default=0))
    multiple = min((k for k in odds if odds[k] >= enough), default=1)
    season = rounded(period if multiple == 7 and not rounded(period) % 1 else multiple * period)
    has_week = 14 * season <= spectrum.n and spectrum.evidence(7 * season, without=7) > 2 * _EVIDENCE_FOR_ANY
    return [season, 7 * season] if has_week else [season]


def _has_times_of_day(clock: Clock) -> bool:
    return clock.unit == "time" or (clock.unit == "times of the week" and len(clock.slots) > 7)


def _from_calendar(spectrum: _Spectrum, clock: Clock | None, n_rows: int) -> list[float]:
    """Which of a day, a week and a year are seasons. The spectrum takes them."""
    expected = [period for period in calendar_seasons(clock) if 1.5 * period <= n_rows]
    found = []
    for period in expected:
        # A profile shrinks by itself where there is no season, so the likeliest ones need no evidence.
        within_days = clock is not None and _has_times_of_day(clock) and 20 * period < n_rows
        first_of_short_series = n_rows <= _SHORT_SERIES and period == expected[0]
        if within_days or first_of_short_series or spectrum.evidence(period) > _EVIDENCE_FOR_CALENDAR:
            found.append(period)
            spectrum.take(period)
    return found


def _from_usual_lengths(spectrum: _Spectrum, n_rows: int) -> list[float]:
    """The likeliest of the usual lengths, if it is likely enough. The spectrum takes it."""
    odds = {period: spectrum.evidence(period) - period / 24 for period in _USUAL_LENGTHS if 2 * period <= n_rows}
    best = max(odds, key=lambda period: odds[period])
    if odds[best] <= _EVIDENCE_FOR_USUAL:
        return []
    spectrum.take(float(best))
    return [float(best)]


def _by_local_clock(values: NDArray[Any], clock: Clock) -> NDArray[Any]:
    """Rows that end at the clock's origin, with a gap where the clocks went forward and less the hour they repeated."""
    shifts = clock.local_shifts(clock, 1 - len(values), len(values))
    if not shifts.any():
        return values
    places, rows = np.unique(np.arange(len(values)) + shifts, return_index=True)
    return with_gaps(values[rows], places - places[0])


def find_seasons(batch: LabelledBatch) -> list[float]:
    """The lengths in rows, shortest first, found in the longest series."""
    longest = int(batch.lengths.argmax())
    column_step = math.ceil(batch.width / _MOST_COLUMNS)
    values = batch.split(batch.values)[longest][-_MOST_ROWS:, ::column_step]
    clock = batch.clocks[min(longest, len(batch.clocks) - 1)]
    if clock:
        values = _by_local_clock(values, clock)
    values = bridged(get_device("cpu"), values.astype(float), np.array([len(values)]))
    values = values[:, np.ptp(values, 0) > 0]
    if len(values) < 8 or not values.size:
        return []
    spectra = [_Spectrum(values), _Spectrum(Logarithm.of(values).apply(values))]
    spectrum = max(spectra, key=lambda each: each.ratio.max())
    found = _from_calendar(spectrum, batch.clock, len(values))
    if not found and len(values) <= _SHORT_SERIES:
        found = _from_usual_lengths(spectrum, len(values))
    while len(found) < _MOST_SEASONS:
        periods = _from_peaks(spectrum)
        if not periods:
            break
        if any(abs(periods[-1] / other - 1) < 0.05 for other in found):
            break  # the sidebands of a season whose shape changes
        for period in periods:
            spectrum.take(period)
        found += periods
    return sorted(set(found))
