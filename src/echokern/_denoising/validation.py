"""Hide some values, see how well each candidate fills them in, and blend the candidates for each column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._data.batch import LabelledBatch

Smoother = Callable[[LabelledBatch], NDArray[Any]]  # from rows with gaps to smoothed values, in the same units

_FOLDS = 10  # each hides that share of the values
_SCORED_ROWS = 3000  # no more folds are run than give so many to each column
_SCORED_VALUES = 50_000  # or so many in all
_FEWEST_SCORED = 16
_STANDARD_ERRORS = 3.0  # by which a candidate must improve on the blend
_STANDARD_ERRORS_IN_ONE_FOLD = 2.0  # across folds, two neighbours vouch for each other and are counted twice
_STANDARD_ERRORS_IF_USUAL = 0.5  # where it does so in most columns
_LEAST_SHARE = 0.1
_MOST_STEPS = 4
_LONG_GAP = 12  # rows


class Candidate(NamedTuple):
    """A way to smooth. It may give NaN for a column that it has nothing to say of.

    A costly one is fitted once, with some values hidden, and is scored on those alone. Any other is fitted on all
    values and scored on more. So its fit may set only a few parameters, and its smoother must estimate the rest.
    """

    name: str
    fit: Callable[[LabelledBatch], Smoother]
    is_costly: bool = False


@dataclass(frozen=True)
class Conclusive:
    """A smoother whose own fit shows that it leaves only noise. The blend starts from it, and not from the first."""

    smoother: Smoother

    def __call__(self, batch: LabelledBatch) -> NDArray[Any]:
        return self.smoother(batch)


def _masks(batch: LabelledBatch, rng: np.random.Generator, stretch: int, staggered: bool) -> list[NDArray[Any]]:
    """Which values each fold hides, `stretch` rows together. `staggered` columns can fill each other in."""
    blocks = np.tile(np.arange(_FOLDS, dtype=np.int8), (1 + batch.n_rows // (_FOLDS * stretch), 1))
    folds = rng.permuted(blocks, axis=1).repeat(stretch)[: batch.n_rows, None]
    folds = (folds + (staggered * np.arange(batch.width) % _FOLDS).astype(np.int8)) % _FOLDS
    is_present = ~np.isnan(batch.values)
    share = min(_SCORED_ROWS * batch.width, _SCORED_VALUES) / is_present.sum()
    return [is_present & (folds == fold) for fold in range(min(_FOLDS, int(np.ceil(_FOLDS * share))))]


def _hiding(batch: LabelledBatch, mask: NDArray[Any]) -> LabelledBatch:
    return batch.replacing(values=np.where(mask, np.nan, batch.values))


class _Step(NamedTuple):
    """From a blend towards a candidate."""

    share: float = 0.0  # how far to go
    gain: float = 0.0  # a measure of how much that lowers the errors
    evidence: float = 0.0  # in standard errors


def _step(blend: NDArray[Any], errors: NDArray[Any]) -> _Step:
    is_scored = np.isfinite(blend + errors)
    blend = blend[is_scored]
    change = blend - errors[is_scored]
    if len(blend) < _FEWEST_SCORED or change @ change <= 1e-12 * (blend @ blend):
        return _Step()
    # Large changes come with large errors, as at a jump, so they count for no more than ordinary ones.
    bound = np.median(abs(blend)) + 1e-6 * abs(change).max()
    bounded = np.clip(change, -bound, bound)
    size = change @ bounded
    share = blend @ bounded / size
    if share < _LEAST_SHARE:
        return _Step()
    uncertainty = np.linalg.norm((blend - share * change) * bounded) / size
    taken = 1.0 if share + max(uncertainty, _LEAST_SHARE / 2) > 1 else share
    gain = taken * (2 * share - taken) * size / bound / len(blend)
    return _Step(taken, gain, blend @ bounded / np.linalg.norm(blend * bounded))


def _column_weights(errors: NDArray[Any], start: NDArray[Any], needed: NDArray[Any]) -> NDArray[Any]:
    """Weights that sum to 1, from (candidates, hidden values) errors, which are NaN where there was no score.

    Every error holds the same noise, which swamps their differences. So the blend moves from its `start` towards a
    candidate only if their paired errors give the evidence that is `needed` of it.
    """
    weights = start.copy()
    blend = start[start > 0] @ errors[start > 0]
    for _ in range(_MOST_STEPS):
        steps = [_step(blend, each) for each in errors]
        gains = [step.gain * (step.evidence > least) for step, least in zip(steps, needed, strict=True)]
        best = int(np.argmax(gains))
        if not gains[best]:
            break
        weights *= 1 - steps[best].share
        weights[best] += steps[best].share
        blend = blend + steps[best].share * (errors[best] - blend)
    return weights


def _favourite(fitted: list[tuple[Candidate, Smoother]]) -> int:
    return next((number for number, (_, smoother) in enumerate(fitted) if isinstance(smoother, Conclusive)), 0)


def _weights(
    batch: LabelledBatch,
    fitted: list[tuple[Candidate, Smoother]],
    masks: list[NDArray[Any]],
    scale: NDArray[Any],
    start: NDArray[Any],
) -> NDArray[Any]:
    """Each candidate's share of each column, by how it fills what the masks hide."""
    columns = np.concatenate([np.nonzero(mask)[1] for mask in masks])
    errors = np.full((len(fitted), len(columns)), np.nan)
    for (candidate, smoother), own_errors in zip(fitted, errors, strict=True):
        own_masks = masks[:1] if candidate.is_costly else masks
        scored = np.concatenate([(smoother(_hiding(batch, mask)) - batch.values)[mask] for mask in own_masks])
        own_errors[: len(scored)] = scored
    ends = np.bincount(columns, minlength=batch.width).cumsum()
    by_column = np.split((errors / scale[columns])[:, columns.argsort()], ends[:-1], axis=1)
    favourite = _favourite(fitted)
    evidence = np.median([[_step(own[favourite], each).evidence for each in own] for own in by_column], axis=0)
    is_usual = evidence > _STANDARD_ERRORS_IF_USUAL + _STANDARD_ERRORS / batch.width**0.5
    needed = np.where([candidate.is_costly for candidate, _ in fitted], _STANDARD_ERRORS_IN_ONE_FOLD, _STANDARD_ERRORS)
    needed[is_usual] = _STANDARD_ERRORS_IF_USUAL
    return np.column_stack([_column_weights(*own, needed) for own in zip(by_column, start.T, strict=True)])


def _gap_lengths(values: NDArray[Any]) -> NDArray[Any]:
    """For each value, the rows in its gap, or 0."""
    gaps, _ = ndimage.label(np.isnan(values), [[0, 1, 0]] * 3)
    return np.bincount(gaps.ravel()).astype(np.int32)[gaps] * (gaps > 0)


def blended(
    batch: LabelledBatch, candidates: list[Candidate], scale: NDArray[Any], rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The smoothed values, and the (candidates, columns) weights. The first candidate must smooth every column."""
    masks = _masks(batch, rng, 1, staggered=True)
    fitted = [(each, each.fit(_hiding(batch, masks[0]) if each.is_costly else batch)) for each in candidates]
    start = np.outer(np.eye(len(candidates))[_favourite(fitted)], np.ones(batch.width))
    weights = _weights(batch, fitted, masks, scale, start)

    # What fills a lone value best may know nothing far from its neighbours, so long gaps get a blend of their own.
    gap_lengths = _gap_lengths(batch.values)
    is_far = gap_lengths >= _LONG_GAP
    far_weights = weights
    if is_far.any():
        stretch = int(min(np.median(gap_lengths[is_far]), 1 + batch.n_rows / _FOLDS))
        staggered = bool(is_far.all(axis=1).mean() < is_far.mean() / 2)
        far_weights = _weights(batch, fitted, _masks(batch, rng, stretch, staggered), scale, weights)

    first = fitted[0][1](batch)
    values = first.copy()
    for (_, smoother), near, far in zip(fitted[1:], weights[1:], far_weights[1:], strict=True):
        if near.any() or far.any():
            values += np.where(is_far, far, near) * np.nan_to_num(smoother(batch) - first, posinf=0, neginf=0)
    return values, weights
