"""Learn a readout that scores each class, from the pooled features of a whole sequence."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._devices.base import Array, Device, to_host
from .._maths.batch import SeriesBatch
from .._maths.feature_map import FeatureMap
from .._maths.pooling import n_pools, pooled
from .._maths.ridge import ridge
from .._maths.validation import leaving_one_out

_ALPHAS = tuple(10.0 ** np.arange(-5, 2.5, 0.5))
_SHARPNESSES = np.geomspace(0.5, 60, 16)
_MOST_VALIDATED = 1500  # sequences
_BLOCK = 2048  # sequences


class Validation(NamedTuple):
    alpha: float
    sharpness: float  # the factor that turns scores into log-odds
    accuracy: float


class ClassificationFit(NamedTuple):
    weights: NDArray[Any]  # (pools, features, classes)
    intercept: NDArray[Any]  # (classes,)
    validation: Validation


def learn_classes(
    features: FeatureMap, sequences: SeriesBatch, classes: NDArray[Any], alpha: float | None, rng: np.random.Generator
) -> ClassificationFit:
    """`classes` numbers each scaled sequence's class, from 0. With no `alpha`, validation chooses one."""
    device = features.device
    n_sequences = len(classes)
    targets = device.array(np.eye(classes.max() + 1)[classes])

    def summaries(chosen: NDArray[Any]) -> Array:
        pools = pooled(features, sequences.values, sequences.lengths, chosen)
        return device.xp.concat([features.whiten(each) for each in pools], axis=1)

    sample = np.sort(rng.permutation(n_sequences)[:_MOST_VALIDATED])
    sample_summaries = summaries(sample)
    gains = _gains(features, to_host(sample_summaries).var(0))
    validation = _validate(device, sample_summaries * gains, targets[device.array(sample)], alpha)

    def blocks() -> Iterator[tuple[Array, Array]]:
        for chosen in _in_blocks(n_sequences):
            rows = (sample_summaries if len(sample) == n_sequences else summaries(chosen)) * gains
            ones = device.zeros((len(rows), 1), float) + 1
            yield device.xp.concat([ones, rows], axis=1), targets[device.array(chosen)]

    weights = ridge(device, blocks, n_sequences, 1 + len(gains), [validation.alpha]).weights[0]
    slopes = (weights[1:] * gains[:, None]).reshape(n_pools(features), features.n_features, -1)
    slopes = np.stack([to_host(features.unwhiten(each)) for each in slopes])
    features.release()
    return ClassificationFit(slopes, to_host(weights[0]), validation)


def class_scores(features: FeatureMap, sequences: SeriesBatch, weights: NDArray[Any]) -> NDArray[Any]:
    """(sequences, classes), without the intercept."""
    weights_by_pool = features.device.array(weights)
    scores = []
    for chosen in _in_blocks(len(sequences.lengths)):
        pools = pooled(features, sequences.values, sequences.lengths, chosen)
        scores.append(to_host(sum(map(features.device.product, pools, weights_by_pool, strict=False))))
    return np.concatenate(scores)


def _in_blocks(n_sequences: int) -> list[NDArray[Any]]:
    return np.split(np.arange(n_sequences), range(_BLOCK, n_sequences, _BLOCK))


def _gains(features: FeatureMap, variances: NDArray[Any]) -> Array:
    """The factors that make the summaries' variances sum to about 1."""
    mean = variances.mean()
    # Nystrom's features already have the kernel's own proportions, so they all get one factor.
    variances = np.full_like(variances, mean) if features.whitens else variances + 1e-3 * mean
    return features.device.array(1 / np.sqrt(np.where(variances > 0, variances, 1) * len(variances)))


def _validate(device: Device, rows: Array, targets: Array, alpha: float | None) -> Validation:
    """Choose alpha by the squared error of left-out sequences, and the sharpness by their likelihood."""
    alphas = _ALPHAS if alpha is None else [max(alpha, 1e-12)]
    scores = leaving_one_out(device, rows, targets, alphas)
    truth = to_host(targets)
    n_sequences, n_classes = truth.shape
    best = int(((scores - truth) ** 2).sum((1, 2)).argmin())
    # Platt's soft labels keep a perfect validation from claiming certainty.
    smoothing = 1 / (n_sequences + 2)
    soft_labels = truth * (1 - smoothing) + smoothing / n_classes
    log_probabilities = special.log_softmax(_SHARPNESSES[:, None, None] * scores[best], axis=2)
    likelihoods = (log_probabilities * soft_labels).sum((1, 2))
    return Validation(
        alpha=float(alphas[best]) if alpha is None else alpha,
        sharpness=float(_SHARPNESSES[likelihoods.argmax()]),
        accuracy=float((scores[best].argmax(1) == truth.argmax(1)).mean()),
    )
