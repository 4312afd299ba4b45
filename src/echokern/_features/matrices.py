"""A user's own weight matrices, in the usual convention: `s' = f(W s + W_in u + b)`, with no `1 / sqrt(N)`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.series import numbers
from .._devices.base import to_host
from .._devices.specs import DenseWeights, SparseWeights

_FULLEST_SPARSE_ROW = 1 / 8
_POWER_STEPS = 64


def read_array(values: Any, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """A number stands for a vector of that number, and a vector for a matrix of one column."""
    array = to_host(numbers(values.toarray() if sparse.issparse(values) else values, name)).astype(float)
    if array.ndim == 0 and len(shape) == 1:
        array = np.full(shape, array)
    single_columns = ((shape[0],), (shape[0], 1))
    if array.shape != shape and not (array.shape in single_columns and shape in single_columns):
        raise ValueError(f"{name} has shape {array.shape}, but this reservoir and its input need {shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    return array.reshape(shape)


def read_recurrent(values: Any) -> Any:
    """As a sparse matrix if every row has few links, and otherwise as an array."""
    shape = np.shape(values)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f'weights must be "hadamard", "dense", "sparse" or a square matrix, but has shape {shape}.')
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, copy=True)
        matrix.data = read_array(matrix.data, "weights", matrix.data.shape)
        links = np.diff(matrix.indptr)
    else:
        matrix = read_array(values, "weights", shape)
        links = np.count_nonzero(matrix, axis=1)
    if links.max() <= _FULLEST_SPARSE_ROW * shape[0]:
        return sparse.csr_array(matrix)
    return read_array(matrix, "weights", shape)


def growth_rate(matrix: Any) -> float:
    """About the spectral radius: the mean factor by which a step stretches a vector."""
    vector = np.random.default_rng(0).standard_normal(matrix.shape[0])
    rate = 1.0
    for _ in range(_POWER_STEPS):
        vector = matrix @ (vector / (np.linalg.norm(vector) or 1))
        rate *= float(np.linalg.norm(vector)) ** (1 / _POWER_STEPS)
    return rate


def own_weights(matrix: Any, input_matrix: NDArray[Any]) -> DenseWeights | SparseWeights:
    """Our states are `1 / sqrt(N)` of theirs, so our W is `sqrt(N)` times theirs."""
    size = matrix.shape[0]
    if not sparse.issparse(matrix):
        return DenseWeights(np.ascontiguousarray(matrix), size**0.5, input_matrix)
    links = np.diff(matrix.indptr)
    filled = np.arange(max(1, links.max())) < links[:, None]
    sources = np.zeros(filled.shape, np.int32)
    sources[filled] = matrix.indices
    values = np.zeros(filled.shape)
    values[filled] = matrix.data * size**0.5
    return SparseWeights(sources, values, input_matrix)
