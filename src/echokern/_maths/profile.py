"""The fixed shape of a series' seasons: a Fourier series for each period, which need not be a whole number."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .gaps import alike_columns

_MOST_HARMONICS = 96
_MOST_IF_FRACTIONAL = 24
_LEAST_CYCLES = 1.25  # with less, a season cannot be told from a trend
_FITTED_ROWS = 20_000
_BLOCK = 8192


def _waves(positions: NDArray[Any], period: float, count: int) -> NDArray[Any]:
    """`exp(2 pi i k t / period)` for k from 1 to `count`."""
    return np.vander(np.exp(2j * np.pi * (positions % period) / period), count + 1, increasing=True)[:, 1:]


def _harmonics(period: float, shorter: list[float]) -> NDArray[Any]:
    """Those that no shorter season supplies, or comes too near to."""
    numbers = np.arange(1, min(int(period / 2), _MOST_IF_FRACTIONAL if period % 1 else _MOST_HARMONICS) + 1)
    for other in shorter:
        ratio = period / other
        numbers = numbers[numbers % ratio != 0] if ratio % 1 == 0 else numbers[numbers < max(ratio / 2, 1.5)]
    return numbers


def _shrunk(design: NDArray[Any], changes: NDArray[Any], frequencies: NDArray[Any]) -> NDArray[Any]:
    """Least-squares amplitudes, each reduced by the share of its power that the noise near it could explain."""
    n, count = design.shape
    real = np.hstack([design.real, -design.imag])
    real = real - real.mean(0)
    changes = changes - changes.mean(0)
    inverse = np.linalg.pinv(real.T @ real, 1e-13, hermitian=True)
    weights = inverse @ (real.T @ changes)
    amplitudes = weights[:count] + 1j * weights[count:]
    spectrum = abs(np.fft.fft(changes - real @ weights, axis=0)) ** 2 / max(n - 1 - 2 * count, 1)
    near = (np.round(frequencies * n).astype(int)[:, None] + np.arange(-8, 9)) % n
    noise = spectrum[near].mean(1) * (inverse.diagonal()[:count] + inverse.diagonal()[count:])[:, None]
    caution = max(1.0, np.log(count) / 1.8)  # among many harmonics, some are large by chance
    return amplitudes * np.maximum(0, 1 - caution * noise / np.maximum(abs(amplitudes) ** 2, np.finfo(float).tiny))


@dataclass(frozen=True, eq=False)
class Profile:
    periods: list[float]
    amplitudes: list[NDArray[Any]]  # for each period, (2, harmonics, d): the real parts and the imaginary

    @classmethod
    def of(cls, series: list[NDArray[Any]], places: list[NDArray[Any]], periods: list[float]) -> "Profile":
        """Fitted to the changes from row to row, which a trend or a wandering level hardly touches.

        `places` holds the position in the seasons of each row of each series.
        """
        values = np.concatenate(series)
        periods = sorted(period for period in periods if len(values) >= _LEAST_CYCLES * period)
        numbers = [_harmonics(period, periods[:i]) for i, period in enumerate(periods)]
        if not periods:
            return cls([], [])
        positions = np.concatenate(places)
        owner = np.repeat(np.arange(len(series)), [len(each) for each in series])
        frequencies = np.concatenate([each / period for each, period in zip(numbers, periods, strict=True)])
        found = np.zeros((len(frequencies), values.shape[1]), complex)
        recent = max(0, len(values) - max(_FITTED_ROWS, int(4 * periods[-1])))
        for columns in alike_columns(missing := np.isnan(values[recent:])):
            rows = recent + np.flatnonzero(~missing[:, columns[0]])
            joined = np.flatnonzero(np.diff(owner[rows]) == 0)
            if len(joined) > 2 * len(frequencies):
                waves = [_waves(positions[rows], p, k.max())[:, k - 1] for p, k in zip(periods, numbers, strict=True)]
                weight = np.diff(rows)[joined, None] ** -0.5
                kept = values[rows][:, columns]
                size = np.maximum(np.ptp(kept, 0), np.finfo(float).tiny)
                design, changes = (np.diff(each, axis=0)[joined] * weight for each in (np.hstack(waves), kept / size))
                found[:, columns] = _shrunk(design, changes, frequencies) * size
        amplitudes = [np.zeros((2, each.max(), values.shape[1])) for each in numbers]
        for table, each, part in zip(
            amplitudes, numbers, np.split(found, np.cumsum([*map(len, numbers)])), strict=False
        ):
            table[:, each - 1] = part.real, part.imag
        return cls(periods, amplitudes)

    def at(self, positions: NDArray[Any]) -> Any:
        """The profile at whole-numbered positions of any shape, with a last axis for the columns."""
        total: Any = 0.0
        for period, (real, imaginary) in zip(self.periods, self.amplitudes, strict=True):
            distinct, places = np.unique(positions if period % 1 else positions % int(period), return_inverse=True)
            blocks = (_waves(distinct[i : i + _BLOCK], period, len(real)) for i in range(0, len(distinct), _BLOCK))
            total = total + np.concatenate([(waves @ (real + 1j * imaginary)).real for waves in blocks])[places]
        return total

    def phases(self, positions: NDArray[Any]) -> NDArray[Any]:
        """A cosine and a sine of each period, on a last axis."""
        angles = 2 * np.pi * positions[..., None] / np.array(self.periods)
        return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1)

    def locate(self, series: list[NDArray[Any]]) -> list[int]:
        """For series that carry no times: the position of each first row at which the profile fits best."""
        if not self.periods:
            return [0] * len(series)
        longest = int(np.ceil(self.periods[-1]))
        reach = longest * (20 if any(period % 1 for period in self.periods) else 1)
        most = max(200, 4 * longest)
        shape = np.diff(self.at(np.arange(reach + most)), axis=0)
        weight = 1 / np.maximum(shape.std(0), np.finfo(float).tiny ** 0.25)
        shape, size, firsts = shape * weight, 1 << len(shape).bit_length(), []
        spectrum = np.fft.rfft(shape, size, axis=0)
        energy = np.append(0, (shape**2).sum(1).cumsum())
        for values in series:
            changes = np.nan_to_num(np.diff(values[-most:], axis=0)) * weight
            match = np.fft.irfft((spectrum * np.fft.rfft(changes, size, axis=0).conj()).sum(1), size)[:reach]
            misfit = energy[len(changes) :][:reach] - energy[:reach] - 2 * match
            firsts.append(int(misfit.argmin()) - max(0, len(values) - most))
        return firsts
