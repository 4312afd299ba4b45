"""Learn a readout that gives some numbers for a whole sequence, from its pooled features."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, to_host
from .._maths.batch import SeriesBatch
from .._maths.feature_map import FeatureMap
from .._maths.pooling import Pooling
from .._maths.ridge import ridge
from .._maths.validation import leaving_one_out

_ALPHAS = tuple(10.0 ** np.arange(-5, 2.5, 0.5))
_MOST_VALIDATED = 1500  # sequences
_BLOCK = 512  # sequences


class SequenceFit(NamedTuple):
    pooling: Pooling
    weights: NDArray[Any]  # (pools, features, targets)
    intercept: NDArray[Any]  # (targets,)
    alpha: float
    validated: NDArray[Any]  # the numbers of some sequences
    left_out: NDArray[Any]  # the outputs for each of those, of a fit on the others


def learn_sequences(
    features: FeatureMap, sequences: SeriesBatch, targets: NDArray[Any], alpha: float | None, rng: np.random.Generator
) -> SequenceFit:
    """`targets` has a row for each scaled sequence. With no `alpha`, their squared error when left out chooses one."""
    device = features.device
    n_sequences = len(targets)
    pooling = Pooling.of(features, sequences, rng)
    sample = np.sort(rng.permutation(n_sequences)[:_MOST_VALIDATED])
    rows = pooling.summaries(features, sequences, sample)
    mean = rows.mean(0)
    rows -= mean
    gains = _gains(to_host(device.xp.einsum("ij,ij->j", rows, rows)).reshape(pooling.shape) / len(sample))
    gains = device.array((gains * pooling.weights[:, None]).ravel())
    rows *= gains
    alphas = _ALPHAS if alpha is None else [max(alpha, 1e-12)]
    left_out, duals = leaving_one_out(device, rows, targets[sample], alphas)
    best = int(((left_out - targets[sample]) ** 2).sum((1, 2)).argmin())
    alpha = float(alphas[best]) if alpha is None else alpha

    def blocks() -> Iterator[tuple[Array, Array]]:
        for chosen in _in_blocks(n_sequences):
            ones = device.zeros((len(chosen), 1), float) + 1
            scaled = (pooling.summaries(features, sequences, chosen) - mean) * gains
            yield device.xp.concat([ones, scaled], axis=1), device.array(targets[chosen])

    if len(sample) == n_sequences:
        offset = targets.mean(axis=0)
        slopes = device.product(rows.T, device.array(duals[best]))
    else:
        weights = ridge(device, blocks, n_sequences, 1 + len(gains), [alpha]).weights[0]
        offset = to_host(weights[0])
        slopes = weights[1:]
    slopes = to_host(slopes * gains[:, None])
    intercept = offset - to_host(mean) @ slopes
    return SequenceFit(pooling, slopes.reshape(*pooling.shape, -1), intercept, alpha, sample, left_out[best])


def sequence_outputs(
    features: FeatureMap, pooling: Pooling, sequences: SeriesBatch, weights: NDArray[Any]
) -> NDArray[Any]:
    """(sequences, targets), without the intercept."""
    device = features.device
    slopes = device.array(weights.reshape(-1, weights.shape[2]))
    summaries = (pooling.summaries(features, sequences, chosen) for chosen in _in_blocks(len(sequences.lengths), 128))
    return np.concatenate([to_host(device.product(rows, slopes)) for rows in summaries])


def _in_blocks(n_sequences: int, size: int = _BLOCK) -> list[NDArray[Any]]:
    return np.split(np.arange(n_sequences), range(size, n_sequences, size))


def _gains(variances: NDArray[Any]) -> NDArray[Any]:
    """The factors that make the pools' variances alike, with a sum near 1. A number that hardly varies stays small."""
    variances = variances + np.median(variances, axis=1, keepdims=True)
    return 1 / np.sqrt(np.where(variances > 1e-20, variances, np.inf) * variances.size)
