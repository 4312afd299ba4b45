"""One row of features for a whole sequence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array
from .drive import block_rows, stream
from .feature_map import FeatureMap


def n_pools(features: FeatureMap) -> int:
    """A kernel's products can be averaged before they are whitened, but have no maximum of their own."""
    return 2 if features.whitens else 3


def pooled(features: FeatureMap, inputs: Array, lengths: NDArray[Any], chosen: NDArray[Any]) -> Array:
    """(pools, sequences, features): a mean that leans to each sequence's start, one to its end, and the maximum."""
    device = features.device
    starts = (np.cumsum(lengths) - lengths)[chosen]
    lengths = lengths[chosen]
    owners = np.repeat(np.arange(len(chosen)), lengths)
    positions = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
    inputs = inputs[device.array(starts[owners] + positions)]
    elapsed_share = (positions + 0.5) / lengths[owners]
    weights = np.column_stack([1 - elapsed_share, elapsed_share]) * 2 / lengths[owners, None]
    pools = device.zeros((3, len(chosen), features.n_features), float)
    pools[2] = -np.inf
    buffer = device.empty((block_rows(features, features.n_features, lengths), features.n_features), float)
    for begin, block in stream(features, inputs, lengths, buffer, 0):
        device.pool(pools, owners[begin : begin + len(block)], weights[begin : begin + len(block)], block)
    return pools[: n_pools(features)]
