"""Smoothers of standardised rows that need no model of the dynamics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._devices import get_device
from .._maths.gaps import bridged
from .._maths.profile import Profile
from .._maths.segments import flattened
from .._maths.shrinkage import noise_floor, shrunk
from .._maths.whittaker import Whittaker, spacing
from .validation import Smoother

_SAMPLED_ROWS = 4000  # that principal components are found in
_MOST_COMPONENTS = 64
_WHITE = 0.7  # the share of its variance that a spline takes for noise, in a series that looks white
_FILLS = 12  # rounds of filling gaps from the other columns


@dataclass(frozen=True, eq=False)
class Splines:
    """A smoothing spline for each column."""

    columns: list[Whittaker]

    @classmethod
    def of(cls, batch: LabelledBatch, is_rough: bool = False) -> Splines:
        return cls([Whittaker.of(column, batch.lengths, is_rough) for column in batch.values.T])

    @property
    def noise(self) -> NDArray[Any]:
        """Each column's variance."""
        return np.array([spline.noise for spline in self.columns])

    def __call__(self, batch: LabelledBatch) -> NDArray[Any]:
        return np.array(
            [spline(each, batch.lengths) for spline, each in zip(self.columns, batch.values.T, strict=True)]
        ).T


def _refined(
    splines: Splines, refiners: list[Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]], batch: LabelledBatch
) -> NDArray[Any]:
    """The splines' values, after each column's `refine(values, guess)` on each series."""
    smoothed = splines(batch)
    for values, guesses in zip(batch.split(batch.values), batch.split(smoothed), strict=True):
        for column, refine in enumerate(refiners):
            guesses[:, column] = refine(values[:, column], guesses[:, column])
    return smoothed


def local_spectra(splines: Splines, window: int, batch: LabelledBatch) -> Smoother:
    noise = [own or noise_floor(column) for own, column in zip(splines.noise, batch.values.T, strict=True)]
    return partial(_refined, splines, [partial(shrunk, noise=each, window=window) for each in noise])


def steps(splines: Splines, batch: LabelledBatch) -> Smoother:
    return partial(_refined, splines, [flattened] * batch.width)


def _profile(batch: LabelledBatch, values: NDArray[Any], periods: list[float], places: NDArray[Any]) -> NDArray[Any]:
    """The seasons' part of `values`. Each series has its own."""
    series = zip(batch.split(values), batch.split(places), strict=True)
    return np.concatenate([np.zeros_like(own) + Profile.of([own], [at], periods).at(at) for own, at in series])


def _effect_of_inputs(batch: LabelledBatch, values: NDArray[Any], rest: Splines) -> NDArray[Any]:
    """By generalised least squares: only what the spline of the rest would not follow counts as evidence."""
    effect = np.zeros_like(values)
    if not batch.known.shape[1]:
        return effect
    known = bridged(get_device("cpu"), batch.known, batch.lengths)
    for column, spline in enumerate(rest.columns):
        is_present = ~np.isnan(values[:, column])
        inputs = np.where(is_present, known.T, np.nan)
        rough = np.array([each - spline(each, batch.lengths) for each in inputs])[:, is_present]
        slopes = np.linalg.lstsq(rough @ known[is_present], rough @ values[is_present, column], 1e-8)[0]
        effect[:, column] = known @ slopes
    return effect


def regression(splines: Splines, periods: list[float], places: NDArray[Any], batch: LabelledBatch) -> Smoother:
    """Fixed seasons and a linear effect of the known inputs, and a spline of the rest. `places` are in the seasons."""

    def explained(batch: LabelledBatch, rest: Splines) -> NDArray[Any]:
        effect = _effect_of_inputs(batch, batch.values, rest)
        if not periods:
            return effect
        seasons = _profile(batch, batch.values - effect, periods, places)
        return seasons + _effect_of_inputs(batch, batch.values - seasons, rest)

    def smooth(batch: LabelledBatch) -> NDArray[Any]:
        part = explained(batch, rest)
        smoothed = part + rest(batch.replacing(values=batch.values - part))
        return np.where(is_unseen, splines(batch), smoothed) if is_unseen.any() else smoothed

    # A column that is read every so many rows says nothing of the seasons between them, and validation cannot tell.
    is_unseen = np.isnan(batch.values) & [bool(periods) and spacing(column) > 1 for column in batch.values.T]
    rest = Splines.of(batch.replacing(values=batch.values - explained(batch, splines)))
    return smooth


def _unshared(sample: NDArray[Any]) -> NDArray[Any]:
    """The size of what the other columns cannot predict of each, up to a common factor."""
    _, singular, basis = np.linalg.svd(sample, full_matrices=False)
    ridge = np.median(singular) ** 2 * sample.shape[1] / len(sample) + 1e-12 * len(sample)
    precision = 1 / (singular**2 + ridge) @ basis**2 + np.maximum(1 - (basis**2).sum(axis=0), 0) / ridge
    return (precision / precision.min()) ** -0.5


def _leading_components(sample: NDArray[Any]) -> NDArray[Any]:
    """The rows of an orthonormal basis, for the directions that stand out from noise."""
    _, singular, basis = np.linalg.svd(sample, full_matrices=False)
    aspect = min(sample.shape) / max(sample.shape)
    edge = (1.2 + aspect**0.5) * np.median(singular) / (1 - aspect / 3) ** 0.5  # a little past Marchenko and Pastur's
    return basis[: np.clip((singular > edge).sum(), 1, _MOST_COMPONENTS)]


def _filled_across(guess: NDArray[Any], is_gap: NDArray[Any], basis: NDArray[Any]) -> NDArray[Any]:
    """With the guesses in each row's gaps drawn towards what its other columns imply."""
    filled = guess.copy()
    for _ in range(_FILLS if is_gap.any() else 0):
        np.copyto(filled, filled @ basis.T @ basis, where=is_gap)
    return filled


def components(splines: Splines, batch: LabelledBatch) -> Smoother:
    """A spline of each principal component, in which the columns' noise averages out, and of what is left of each."""
    sampled = slice(None, None, 1 + batch.n_rows // _SAMPLED_ROWS)
    is_missing = np.isnan(batch.values[sampled])
    sample = np.where(is_missing, splines(batch)[sampled], batch.values[sampled])
    for _ in range(3 if is_missing.any() else 1):
        scale = _unshared(sample)  # a noisy column should count for less
        basis = _leading_components(sample / scale)
        sample = _filled_across(sample / scale, is_missing, basis) * scale

    def split(batch: LabelledBatch) -> tuple[LabelledBatch, LabelledBatch]:
        values = batch.values / scale
        is_gap = np.isnan(values)
        filled = _filled_across(np.where(is_gap, splines(batch) / scale, values), is_gap, basis)
        scores = filled @ basis.T
        rest = values - scores @ basis
        scores[is_gap.all(axis=1)] = np.nan
        return batch.replacing(values=scores), batch.replacing(values=rest)

    def smooth(batch: LabelledBatch) -> NDArray[Any]:
        scores, rest = split(batch)
        smoothed = of_scores(scores)
        smoothed += kept * np.nan_to_num(scores.values - smoothed)
        return (smoothed @ basis + of_rest(rest)) * scale

    scores, rest = split(batch)
    of_scores = Splines.of(scores)
    of_rest = Splines.of(rest, is_rough=True)
    # A component that looks white is signal, as far as it exceeds the noise that the columns bring.
    noise = basis**2 @ of_rest.noise / (1 - len(basis) / batch.width)
    kept = 1 - np.minimum(noise / np.maximum(of_scores.noise, np.finfo(float).eps), 1)
    kept *= of_scores.noise > _WHITE * np.nanvar(scores.values, axis=0)
    return smooth
