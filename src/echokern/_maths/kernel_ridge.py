"""Ridge regression where only the products of the features are known."""

from collections.abc import Callable, Sequence

import numpy as np

from .._devices.base import Array, Device, DType, copy_of
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .normal_equations import solve_gram
from .ridge import Blocks, Solution, each_alpha


def _centred_problem(device: Device, blocks: Blocks, n_rows: int) -> tuple[Array, Array, Array, Array, Array]:
    """The centred Gram matrix, further columns and targets, and the means of the design and the targets."""
    xp = device.xp
    gram = device.empty((n_rows, n_rows), float)
    extra_blocks = []
    target_blocks = []
    filled = 0
    for design, part in blocks:
        gram[filled : filled + len(design)] = design[:, 1 : 1 + n_rows]
        extra_blocks.append(copy_of(design[:, 1 + n_rows :]))
        target_blocks.append(copy_of(part))
        filled += len(design)
    extra = xp.concat(extra_blocks)
    targets = xp.concat(target_blocks)
    means = xp.concat([gram.mean(0), extra.mean(0)])
    target_mean = targets.mean(0)
    gram -= means[:n_rows]
    gram -= (means[:n_rows] - means[:n_rows].mean())[:, None]
    extra -= means[n_rows:]
    if extra.shape[1]:
        device.add_gram(gram, extra.T)
    return gram, extra, targets - target_mean, means, target_mean


@blas_on_idle_cores()
def kernel_ridge(
    device: Device, blocks: Callable[[], Blocks], n_rows: int, alphas: Sequence[float], dtype: DType
) -> Solution:
    """Solve `(K + alpha I) w = targets`, with a free intercept.

    A design row is a one, that row of the Gram matrix, and further columns that are ordinary
    features. The weights line up with it. `dtype` is the precision in which K was computed.
    """
    gram, extra, targets, means, target_mean = _centred_problem(device, blocks(), n_rows)
    noise = float(np.finfo(dtype).eps) * float(gram.diagonal().sum() + means[:n_rows].sum())
    duals = None
    solver = "kernel cholesky"
    if min(alphas) > noise:
        try:
            duals = [
                solve_gram(device, matrix, targets, alpha, first_penalised=0)
                for matrix, alpha in each_alpha(gram, alphas)
            ]
        except np.linalg.LinAlgError:
            gram = _centred_problem(device, blocks(), n_rows)[0]
    if duals is None:
        # There are no features to run QR on. Leave out the directions that hold only rounding.
        values, vectors = device.eigh(gram)
        solver = "kernel eigh"
        kept = values > max(noise / n_rows**0.5, -2 * float(values[0]))
        values = values[kept, None]
        vectors = vectors[:, kept]
        duals = [vectors @ (vectors.T @ targets / (values + alpha)) for alpha in alphas]
    weights = []
    for dual in duals:
        slopes = device.xp.concat([dual - dual.mean(0), extra.T @ dual])
        weights.append(device.xp.concat([(target_mean - means @ slopes)[None], slopes]))
    return Solution(weights, solver)


def whitening(device: Device, landmark_gram: Callable[[], Array], dtype: DType) -> Array:
    """U such that `products @ inverse(U)` are features whose own products are Nystrom's approximation."""
    # Landmarks that are nearly alike make their matrix singular. A shift at the size of its rounding
    # only silences the directions that rounding fills.
    for margin in (1, 1e3, 1e6):
        gram = landmark_gram()
        diagonal = device.array(np.arange(len(gram)))
        gram[diagonal, diagonal] += margin * float(np.finfo(dtype).eps) * (float(gram.diagonal().sum()) or 1.0)
        upper = device.cholesky(gram)
        if upper is not None:
            return upper
    raise ArithmeticError("The kernel between the landmarks is not positive definite.")
