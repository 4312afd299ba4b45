"""Draw a reservoir's weights. They are drawn on the host, so one seed means the same on every device."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigs

from .._devices import get_device
from .._devices.activations import ActivationLike, lookup
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .._devices.specs import DenseWeights, HadamardWeights, SparseWeights

_SMALLEST_TRANSFORM = 128  # entries in a Hadamard transform
_DIRECT_EIGENVALUES = 300  # units: up to this many, all the eigenvalues are computed


def transform_size(n_units: int, n_inputs: int) -> int:
    """The power of two that holds the state and the input.

    A few inputs may share places with the last units rather than double the size. That adds an
    error of order 1/sqrt(N) to the products of states, as the draw of dense weights does anyway.
    """
    size = max(_SMALLEST_TRANSFORM, 1 << (n_units - 1).bit_length())
    return size if n_inputs <= size // 16 else max(size, 1 << (n_units + n_inputs - 1).bit_length())


def draw_hadamard(
    rng: np.random.Generator, n_units: int, n_inputs: int, radius: float, input_scale: float
) -> HadamardWeights:
    signs = 2 * rng.integers(0, 2, (3, transform_size(n_units, n_inputs)), np.int8) - 1
    return HadamardWeights(signs, radius, input_scale * rng.choice([-1.0, 1.0], n_inputs))


def draw_dense(
    rng: np.random.Generator, shape: tuple[int, int], n_inputs: int, radius: float, input_scale: float
) -> DenseWeights:
    input_matrix = input_scale * rng.standard_normal((shape[0], n_inputs))
    return DenseWeights(rng.standard_normal(shape, np.float32), radius, input_matrix)


def draw_sparse(
    rng: np.random.Generator, shape: tuple[int, int], n_inputs: int, radius: float, input_scale: float, connections: int
) -> SparseWeights:
    n_rows, n_units = shape
    connections = min(connections, n_units)
    input_matrix = input_scale * rng.standard_normal((n_rows, n_inputs))
    # Sorted draws with replacement, each moved up by its rank, are distinct.
    sources = np.sort(rng.integers(0, n_units - connections + 1, (n_rows, connections), np.int32), axis=1)
    sources += np.arange(connections, dtype=np.int32)
    values = rng.standard_normal((n_rows, connections)) / np.sqrt(connections)
    # Fourier features make W rectangular, with no eigenvalues: its entries keep their variance.
    if n_rows == n_units and radius > 0:
        values /= spectral_radius(sparse_matrix(sources, values, n_units))
    return SparseWeights(sources, values * radius * np.sqrt(n_units), input_matrix)


def sparse_matrix(sources: NDArray[Any], values: NDArray[Any], n_units: int) -> Any:
    pointers = np.arange(0, sources.size + 1, sources.shape[1])
    return sparse.csr_array((values.ravel(), sources.ravel(), pointers), (len(sources), n_units), copy=True)


@blas_on_idle_cores()
def spectral_radius(matrix: Any) -> float:
    """The largest modulus of a sparse matrix's eigenvalues."""
    # Only cycles have eigenvalues, and with few links most units lie on none.
    _, labels = connected_components(matrix, connection="strong")
    radius = abs(matrix.diagonal()[np.bincount(labels)[labels] == 1]).max(initial=0.0)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        radius = max(radius, _irreducible_radius(matrix[members][:, members]))
    # The last digits depend on BLAS's thread count, and the weights must not.
    return float(f"{radius:.10e}")


def _irreducible_radius(matrix: Any) -> float:
    size = matrix.shape[0]
    if matrix.nnz == size:  # one cycle, whose eigenvalues all have the same modulus
        return float(np.exp(np.log(abs(matrix.data)).mean()))
    if size <= _DIRECT_EIGENVALUES:
        return float(abs(np.linalg.eigvals(matrix.toarray())).max())

    # The eigenvalues crowd the rim of a disc, where Arnoldi's method is slow and can settle on the
    # wrong one. A power of the matrix pulls the largest clear of the rest.
    power = 32

    def apply(vector: NDArray[Any]) -> NDArray[Any]:
        for _ in range(power):
            vector = matrix @ vector
        return vector

    operator = LinearOperator(matrix.shape, apply, dtype=float)
    values = eigs(operator, 3, ncv=40, v0=np.ones(size), tol=1e-12, return_eigenvectors=False)
    return float(abs(values).max() ** (1 / power))


@lru_cache
def always_forgets(activation: ActivationLike, radius: float, bias_scale: float) -> bool:
    """Whether a large reservoir shrinks a small change of its state, even with no input to calm it.

    By mean-field theory the change is multiplied by `radius * rms(f'(z))` at each step, where z is
    Gaussian with the variance at which the undriven reservoir settles.
    """
    parts = lookup(activation).parts
    xp = get_device("cpu").xp
    quantiles = special.ndtri(np.arange(0.5, 256) / 256)
    variance = 1.0
    for _ in range(20):
        z = quantiles * np.sqrt(variance)
        values = np.array([part(xp, z) for part in parts])
        variance = min(radius**2 * (values**2).sum() / len(z) + bias_scale**2 + 1e-6, 1e6)
    slopes = np.diff(values) / np.diff(z)
    return bool(radius**2 * (slopes**2).sum() / len(z) < 1)
