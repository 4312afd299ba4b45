"""Wiener's filter in overlapping windows, each by its own spectrum. It suits tones, chirps and bursts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

_OVERLAP = 4  # windows that hold each row
_FLOOR_WINDOW = 16
_BURSTS = 5.0  # a frequency's mean power over its median, which is 1.44 in a stationary series
_THRESHOLD = 3.0  # times the noise's power, which a first guess takes off


def _taper(window: int) -> NDArray[Any]:
    """Of unit length, so that white noise keeps its variance. Its squares overlap to a constant."""
    taper = np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2
    return taper / np.linalg.norm(taper)


def _spectra(values: NDArray[Any], window: int) -> NDArray[Any]:
    frames = np.lib.stride_tricks.sliding_window_view(values, window)[:: window // _OVERLAP]
    return fft.rfft(frames * _taper(window))


def _overlapped(spectra: NDArray[Any], window: int) -> NDArray[Any]:
    """The inverse of `_spectra`, but for a window at each end."""
    hop = window // _OVERLAP
    parts = (fft.irfft(spectra) * _taper(window)).reshape(len(spectra), _OVERLAP, hop)
    total = np.zeros((len(spectra) + _OVERLAP - 1, hop))
    for part in range(_OVERLAP):
        total[part : part + len(spectra)] += parts[:, part]
    return hop * total.ravel()


def _power(spectra: NDArray[Any]) -> NDArray[Any]:
    return spectra.real**2 + spectra.imag**2


def noise_floor(values: NDArray[Any]) -> float:
    """The variance of the noise between bursts, which hide it from a stationary model. Without bursts, 0."""
    if len(values) < _FLOOR_WINDOW:
        return 0.0
    power = _power(_spectra(values, _FLOOR_WINDOW))
    power = power[~np.isnan(power[:, 0])]
    if not len(power) or (power.mean(axis=0) <= _BURSTS * np.median(power, axis=0))[2:-1].all():
        return 0.0
    middle, high = (np.median(band) / np.log(2) for band in np.split(power[:, _FLOOR_WINDOW // 4 : -1], 2, axis=1))
    return float(min(middle, high)) if middle < 2 * high else 0.0


def shrunk(values: NDArray[Any], guess: NDArray[Any], noise: float, window: int) -> NDArray[Any]:
    """One series without its white noise, whose variance is at most `noise`. `guess` is a smoothed form of it."""
    n = len(values)
    is_gap = np.isnan(values)
    margins = window, window + -n % (window // _OVERLAP)
    inside = slice(window, window + n)
    # Turned about the smoothed ends, a series keeps its slope there.
    padded = np.pad(guess, margins, mode="reflect", reflect_type="odd")
    padded += np.pad(np.where(is_gap, 0, values - guess), margins, mode="symmetric")
    smoothed = guess
    for _ in range(3 if is_gap.any() else 1):
        padded[inside][is_gap] = smoothed[is_gap]
        spectra = _spectra(padded, window)
        power = _power(spectra)
        tiny = np.finfo(float).tiny
        level = min(noise, np.median(power) / np.log(2) / max(1 - is_gap.mean(), 0.01)) + tiny
        nearby = ndimage.uniform_filter1d(power, 3, axis=0)
        gains = 1 - _THRESHOLD * level / np.maximum(nearby, _THRESHOLD * level)
        signal = _power(_spectra(_overlapped(spectra * gains, window), window))
        smoothed = _overlapped(spectra * (signal / (signal + level)), window)[inside]
    # At the ends the padding is made up, and the guess needed none.
    distance = np.minimum(np.arange(n), np.arange(n)[::-1])
    return guess + np.minimum(1, distance / min(window / 4, 8)) * (smoothed - guess)
