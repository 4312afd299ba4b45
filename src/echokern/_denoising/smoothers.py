"""Smoothers of standardised rows that need no model of the dynamics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.seasons import follows_the_wall
from .._devices import get_device
from .._maths.gaps import bridged
from .._maths.profile import Profile
from .._maths.segments import flattened
from .._maths.shrinkage import shrunk
from .._maths.whittaker import Whittaker
from .validation import Smoother

_SAMPLED_ROWS = 4000  # that principal components are found in
_MOST_COMPONENTS = 64
_FILLS = 8  # rounds of filling gaps from the other columns


@dataclass(frozen=True, eq=False)
class Splines:
    """A smoothing spline for each column."""

    columns: list[Whittaker]

    @classmethod
    def of(cls, batch: LabelledBatch) -> "Splines":
        positions = batch.positions
        return cls([Whittaker.of(column, positions) for column in batch.values.T])

    @property
    def noise(self) -> NDArray[Any]:
        """Each column's variance."""
        return np.array([spline.noise for spline in self.columns])

    def __call__(self, batch: LabelledBatch) -> NDArray[Any]:
        positions = batch.positions
        return np.array([spline(each, positions) for spline, each in zip(self.columns, batch.values.T, strict=True)]).T


def _refined(
    batch: LabelledBatch, splines: Splines, refine: Callable[[NDArray[Any], NDArray[Any], float], NDArray[Any]]
) -> NDArray[Any]:
    """The splines' values, after `refine(values, guess, noise)` on each column of each series."""
    smoothed = splines(batch)
    for values, guesses in zip(batch.split(batch.values), batch.split(smoothed), strict=True):
        for column, noise in enumerate(splines.noise):
            guesses[:, column] = refine(values[:, column], guesses[:, column], noise)
    return smoothed


def local_spectra(splines: Splines, window: int) -> Smoother:
    return lambda batch: _refined(batch, splines, lambda values, guess, noise: shrunk(values, guess, noise, window))


def steps(splines: Splines) -> Smoother:
    return lambda batch: _refined(batch, splines, lambda values, guess, noise: flattened(values, guess))


def _profile(batch: LabelledBatch, values: NDArray[Any], periods: list[float]) -> NDArray[Any]:
    """The seasons' part of `values`. Each series has its own."""
    parts = []
    for series, own_values in zip(batch.each(), batch.split(values), strict=True):
        places = np.arange(series.n_rows)
        if series.clock and follows_the_wall(series.clock, periods):
            places = places + series.clock.local_shifts(series.clock, 1 - series.n_rows, series.n_rows)
        parts.append(np.zeros_like(own_values) + Profile.of([own_values], [places], periods).at(places))
    return np.concatenate(parts)


def _effect_of_inputs(batch: LabelledBatch, values: NDArray[Any], rest: Splines) -> NDArray[Any]:
    """By generalised least squares: only what the spline of the rest would not follow counts as evidence."""
    effect = np.zeros_like(values)
    if not batch.known.shape[1]:
        return effect
    positions = batch.positions
    known = bridged(get_device("cpu"), batch.known, batch.lengths)
    for column, spline in enumerate(rest.columns):
        is_present = ~np.isnan(values[:, column])
        inputs = np.where(is_present, known.T, np.nan)
        rough = np.array([each - spline(each, positions) for each in inputs])[:, is_present]
        slopes = np.linalg.lstsq(rough @ known[is_present], rough @ values[is_present, column], 1e-8)[0]
        effect[:, column] = known @ slopes
    return effect


def regression(splines: Splines, periods: list[float], batch: LabelledBatch) -> Smoother:
    """Fixed seasons and a linear effect of the known inputs, and a spline of the rest."""

    def explained(batch: LabelledBatch, rest: Splines) -> NDArray[Any]:
        effect = _effect_of_inputs(batch, batch.values, rest)
        if not periods:
            return effect
        seasons = _profile(batch, batch.values - effect, periods)
        return seasons + _effect_of_inputs(batch, batch.values - seasons, rest)

    def smooth(batch: LabelledBatch) -> NDArray[Any]:
        part = explained(batch, rest)
        return part + rest(batch.replacing(values=batch.values - part))

    rest = Splines.of(batch.replacing(values=batch.values - explained(batch, splines)))
    return smooth


def _leading_components(values: NDArray[Any]) -> NDArray[Any]:
    """The rows of an orthonormal basis, for the directions that stand out from noise."""
    sample = values[:: 1 + len(values) // _SAMPLED_ROWS]
    _, singular, basis = np.linalg.svd(sample, full_matrices=False)
    aspect = min(sample.shape) / max(sample.shape)
    edge = (1.2 + aspect**0.5) * np.median(singular) / (1 - aspect / 3) ** 0.5  # a little past Marchenko and Pastur's
    return basis[: np.clip((singular > edge).sum(), 1, _MOST_COMPONENTS)]


def components(splines: Splines, batch: LabelledBatch) -> Smoother:
    """A spline of each principal component, in which the columns' noise averages out, and of what is left of each."""
    filled = np.where(np.isnan(batch.values), splines(batch), batch.values)
    basis = _leading_components(filled)
    # A noisy column should count for less, and what the components leave of it shows its noise.
    scale = (filled - filled @ basis.T @ basis).std(axis=0)
    scale = np.maximum(scale, np.median(scale) / 2) + np.finfo(float).eps
    basis = _leading_components(filled / scale)

    def split(batch: LabelledBatch) -> tuple[LabelledBatch, LabelledBatch]:
        values = batch.values / scale
        is_gap = np.isnan(values)
        filled = np.where(is_gap, splines(batch) / scale, values)
        for _ in range(_FILLS if is_gap.any() else 0):
            np.copyto(filled, filled @ basis.T @ basis, where=is_gap)
        scores = filled @ basis.T
        rest = values - scores @ basis
        scores[is_gap.all(axis=1)] = np.nan
        return batch.replacing(values=scores), batch.replacing(values=rest)

    def smooth(batch: LabelledBatch) -> NDArray[Any]:
        scores, rest = split(batch)
        smoothed = of_scores(scores)
        smoothed += kept * np.nan_to_num(scores.values - smoothed)
        return (smoothed @ basis + of_rest(rest)) * scale

    of_scores, of_rest = map(Splines.of, split(batch))
    # What looks white in a component is signal, as far as it exceeds the noise that the columns bring.
    noise = basis**2 @ of_rest.noise / (1 - len(basis) / batch.width)
    kept = 1 - np.minimum(noise / np.maximum(of_scores.noise, np.finfo(float).eps), 1)
    return smooth
