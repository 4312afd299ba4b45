"""Predictions of rows by ridge fits that did not see them, for choosing `alpha`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, to_host
from .ridge import ridge


def across_folds(device: Device, design: Array, targets: Array, n_folds: int, alphas: Sequence[float]) -> NDArray[Any]:
    """(alphas, rows, targets). Each fold is a run of neighbouring rows, since those are alike in a series."""
    parts = []
    for fold in np.array_split(np.arange(len(design)), min(n_folds, len(design))):
        kept = device.array(np.delete(np.arange(len(design)), fold))
        held_out = design[fold[0] : fold[-1] + 1]
        blocks = [(design[kept], targets[kept])]
        solution = ridge(device, blocks.copy, len(kept), design.shape[1], alphas)
        parts.append(np.stack([to_host(device.product(held_out, weights)) for weights in solution.weights]))
    return np.concatenate(parts, axis=1)


def leaving_one_out(
    device: Device, features: Array, targets: NDArray[Any], alphas: Sequence[float]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The same for independent rows, each left out alone, in closed form. The features are centred.

    Also returns, for each alpha, the duals of the fit on all rows. Its slopes are `features.T @ duals`.
    """
    n_rows = len(features)
    gram = device.zeros((n_rows, n_rows), float)
    device.add_gram(gram, features.T)
    values, vectors = (to_host(each) for each in device.eigh(gram))
    # Centring the vectors takes the constant out of the penalised fit, as a free intercept does.
    vectors = vectors - vectors.mean(0)
    gains = 1 / (np.maximum(values, 0) + np.array(alphas)[:, None])
    duals = vectors @ (gains[:, :, None] * (vectors.T @ targets))
    return targets - duals / np.maximum(gains @ (vectors**2).T, np.finfo(float).tiny * n_rows)[:, :, None], duals
