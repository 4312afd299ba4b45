"""Hide some values, see how well each candidate fills them in, and blend the candidates for each column."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch

Smoother = Callable[[LabelledBatch], NDArray[Any]]  # from rows with gaps to smoothed values, in the same units

_FOLDS = 10  # each hides that share of the values
_SCORED_ROWS = 3000  # no more folds are run than give so many to each column
_SCORED_VALUES = 50_000  # or so many in all
_FEWEST_SCORED = 16
_STANDARD_ERRORS = 3.0  # by which a candidate must improve on the blend
_LEAST_SHARE = 0.1
_MOST_STEPS = 4


class Candidate(NamedTuple):
    """A way to smooth. It may give NaN for a column that it has nothing to say of.

    A costly one is fitted once, with some values hidden, and is scored on those alone. Any other is fitted on all
    values and scored on more. So its fit may set only a few parameters, and its smoother must estimate the rest.
    """

    name: str
    fit: Callable[[LabelledBatch], Smoother]
    is_costly: bool = False


def _masks(batch: LabelledBatch, rng: np.random.Generator) -> list[NDArray[Any]]:
    """Which values each fold hides. Neighbouring columns hide different rows, so that they can fill each other in."""
    blocks = np.tile(np.arange(_FOLDS, dtype=np.int8), (-(-batch.n_rows // _FOLDS), 1))
    folds = rng.permuted(blocks, axis=1).ravel()[: batch.n_rows, None]
    folds = (folds + (np.arange(batch.width) % _FOLDS).astype(np.int8)) % _FOLDS
    is_present = ~np.isnan(batch.values)
    share = min(_SCORED_ROWS * batch.width, _SCORED_VALUES) / is_present.sum()
    return [is_present & (folds == fold) for fold in range(min(_FOLDS, int(np.ceil(_FOLDS * share))))]


def _hiding(batch: LabelledBatch, mask: NDArray[Any]) -> LabelledBatch:
    return batch.replacing(values=np.where(mask, np.nan, batch.values))


def blend_weights(errors: NDArray[Any]) -> NDArray[Any]:
    """Weights that sum to 1, from (candidates, hidden values) errors, which are NaN where there was no score.

    Every error holds the same noise, which swamps their differences. So the blend starts as the first candidate, and
    moves towards another only as far as their paired errors show to be right.
    """
    weights = np.eye(len(errors))[0]
    blend = errors[0]
    for _ in range(_MOST_STEPS):
        steps = np.array([_step(blend, each) for each in errors])
        best = int(steps[:, 1].argmax())
        share, gain = steps[best]
        if not gain:
            break
        weights *= 1 - share
        weights[best] += share
        blend = blend + share * (errors[best] - blend)
    return weights


def _step(blend: NDArray[Any], errors: NDArray[Any]) -> tuple[float, float]:
    """The share that a candidate should get, and a measure of what that gains."""
    is_scored = np.isfinite(blend + errors)
    blend = blend[is_scored]
    change = blend - errors[is_scored]
    if len(blend) < _FEWEST_SCORED or change @ change <= 1e-12 * (blend @ blend):
        return 0.0, 0.0
    # Large changes come with large errors, as at a jump, so they count for no more than ordinary ones.
    bound = np.median(abs(blend)) + 1e-6 * abs(change).max()
    bounded = np.clip(change, -bound, bound)
    evidence = blend * bounded
    if evidence.sum() <= _STANDARD_ERRORS * np.linalg.norm(evidence):
        return 0.0, 0.0
    share = evidence.sum() / (change @ bounded)
    if share < _LEAST_SHARE:
        return 0.0, 0.0
    uncertainty = np.linalg.norm((blend - share * change) * bounded) / (change @ bounded)
    taken = 1.0 if share + max(uncertainty, _LEAST_SHARE / 2) > 1 else share
    return taken, taken * (2 * share - taken) * (change @ bounded) / bound / len(blend)


def blended(
    batch: LabelledBatch, candidates: list[Candidate], scale: NDArray[Any], rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The smoothed values, and the (candidates, columns) weights. The first candidate must smooth every column."""
    masks = _masks(batch, rng)
    hidden = [_hiding(batch, mask) for mask in masks]
    columns = np.concatenate([np.nonzero(mask)[1] for mask in masks])
    errors = np.full((len(candidates), len(columns)), np.nan)
    smoothers = []
    for candidate, own_errors in zip(candidates, errors, strict=True):
        smoother = candidate.fit(hidden[0] if candidate.is_costly else batch)
        folds = range(1 if candidate.is_costly else len(masks))
        scored = np.concatenate([(smoother(hidden[fold]) - batch.values)[masks[fold]] for fold in folds])
        own_errors[: len(scored)] = scored
        smoothers.append(smoother)
    by_column = np.split(
        errors[:, columns.argsort()], np.bincount(columns, minlength=batch.width).cumsum()[:-1], axis=1
    )
    weights = np.column_stack([blend_weights(each / size) for each, size in zip(by_column, scale, strict=True)])

    first = smoothers[0](batch)
    values = first.copy()
    for smoother, shares in zip(smoothers[1:], weights[1:], strict=True):
        if shares.any():
            values += shares * np.nan_to_num(smoother(batch) - first, posinf=0, neginf=0)
    return values, weights
