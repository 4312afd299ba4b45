"""`ridge`'s problem, where its rows or its square matrix are too large to hold, so the rows are computed again."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._devices.base import Array, Device, copy_of, to_host
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .kernel_ridge import kernel_ridge
from .ridge import Blocks, Solution

TOLERANCE = 1e-7  # the residual of the normal equations at which iteration stops, relative to their right side
MOST_PASSES = 100  # over the rows
_BLOCKS_HELD = 6  # how many blocks' worth of rows are kept at once
_MOST_SAMPLED = 4096  # rows for the preconditioner
_SHIFT_QUANTILE = 0.55  # the sample's eigenvalue that stands for the directions that it lacks
_TINY = 1e-300  # keeps a column that is already solved from dividing zero by zero


def rows_held(device: Device, width: int) -> int:
    return max(1, _BLOCKS_HELD * device.block_bytes // (8 * width))


def _numbered(blocks: Blocks) -> Iterator[tuple[int, Array, Array]]:
    first = 0
    for design, targets in blocks:
        yield first, design, targets
        first += len(design)


def _row_products(
    device: Device, blocks: Callable[[], Blocks], n_rows: int, width: int, report: Callable[[float, str], None]
) -> tuple[Array, Array]:
    """Ones and then the rows' Gram matrix, and the targets. Each pass holds a panel, and meets the rows after it."""
    table = device.empty((n_rows, 1 + n_rows), float)
    panel = device.empty((rows_held(device, width), width), float)
    gram = table[:, 1:]
    targets = []
    for top in range(0, n_rows, len(panel)):
        report(1 - (1 - top / n_rows) ** 2, "Multiplying the rows")
        for first, design, part in _numbered(blocks()):
            if top == 0:
                targets.append(copy_of(part))
            end = first + len(design)
            if end <= top:
                continue
            design[:, 0] = 0.0
            begin = max(first, top)
            filled = min(end, top + len(panel))
            if begin < filled:
                panel[begin - top : filled - top] = design[begin - first : filled - first]
            products = device.product(design[begin - first :], panel[: filled - top].T)
            gram[begin:end, top:filled] = products
            gram[top:filled, begin:end] = products.T
    return table, device.xp.concat(targets)


def streamed_dual(
    device: Device,
    blocks: Callable[[], Blocks],
    n_rows: int,
    width: int,
    alphas: Sequence[float],
    report: Callable[[float, str], None],
) -> Solution:
    """For far fewer rows than features: only their square is held."""
    table, targets = _row_products(device, blocks, n_rows, width, report)
    duals = kernel_ridge(device, lambda: [(table, targets)], n_rows, alphas, np.dtype(float)).weights
    all_duals = device.xp.concat(duals, axis=1)
    weights = None
    for first, design, _ in _numbered(blocks()):
        weights = device.product(design.T, all_duals[1 + first : 1 + first + len(design)], weights)
    assert weights is not None
    weights[0] = all_duals[0]
    return Solution(_split_by_alpha(weights, len(alphas)), "streamed dual")


def _split_by_alpha(columns: Array, count: int) -> list[Array]:
    size = columns.shape[1] // count
    return [copy_of(columns[:, i * size : (i + 1) * size]) for i in range(count)]


def _preconditioner(device: Device, sample: Array, n_rows: int, alphas: Array) -> Callable[[Array], Array]:
    """The inverse of the sample's own penalised Gram matrix, scaled up to all rows, by Woodbury's identity."""
    gram = device.zeros((len(sample), len(sample)), float)
    sample *= (n_rows / len(sample)) ** 0.5
    device.add_gram(gram, sample.T)
    values, vectors = device.eigh(gram)
    # The directions that the sample misses are not empty: they are taken to hold as much as its middling ones.
    missed = float(values[int(_SHIFT_QUANTILE * len(values))]) if len(sample) < n_rows else 0.0
    shifts = alphas + max(missed, 1e-13 * float(values[-1]))

    def apply(residuals: Array) -> Array:
        inner = device.product(vectors.T, device.product(sample, residuals)) / (abs(values[:, None]) + shifts)
        return (residuals - device.product(sample.T, device.product(vectors, inner))) / shifts

    return apply


def _sample_and_right_side(device: Device, blocks: Blocks, n_rows: int, width: int) -> tuple[Array, Array]:
    """Evenly spaced rows of the design, and `design.T @ targets`, from one pass."""
    n_sampled = min(n_rows, _MOST_SAMPLED, rows_held(device, width))
    chosen = np.linspace(0, n_rows - 1, n_sampled).round().astype(np.int64)
    sample = device.empty((n_sampled, width), float)
    right = None
    for first, design, targets in _numbered(blocks):
        begin, end = np.searchsorted(chosen, [first, first + len(design)]).tolist()
        sample[begin:end] = design[device.array(chosen[begin:end] - first)]
        right = device.product(design.T, targets, right)
    return sample, right


def _times_normal_matrix(device: Device, blocks: Blocks, penalties: Array, vectors: Array) -> Array:
    """`(design.T @ design + penalty) @ vectors`, from one pass. The intercept has no penalty."""
    total = None
    for design, _ in blocks:
        total = device.product(design.T, device.product(design, vectors), total)
    assert total is not None
    total[1:] += penalties * vectors[1:]
    return total


@blas_on_idle_cores()
def conjugate_gradients(
    device: Device,
    blocks: Callable[[], Blocks],
    n_rows: int,
    width: int,
    alphas: Sequence[float],
    report: Callable[[float, str], None],
) -> Solution:
    """On the normal equations, with one pass over the rows for each step. All targets and alphas share the passes."""
    report(0, "Sampling the rows")
    sample, right = _sample_and_right_side(device, blocks(), n_rows, width)
    # There is a column for each pair of an alpha and a target.
    penalties = device.array(np.repeat(alphas, right.shape[1]), float)
    residuals = device.xp.concat([right] * len(alphas), axis=1)
    precondition = _preconditioner(device, sample, n_rows, penalties)
    initial_squares = (residuals**2).sum(0) + _TINY
    weights = device.xp.zeros_like(residuals)
    directions = device.xp.zeros_like(residuals)
    previous_products = 1.0
    worst = 1.0
    for number in range(1, MOST_PASSES + 1):
        preconditioned = precondition(residuals)
        products = (residuals * preconditioned).sum(0) + _TINY
        directions = preconditioned + directions * (products / previous_products)
        previous_products = products
        images = _times_normal_matrix(device, blocks(), penalties, directions)
        steps = (residuals * directions).sum(0) / ((directions * images).sum(0) + _TINY)
        weights = weights + steps * directions
        residuals = residuals - steps * images
        worst = float(to_host((residuals**2).sum(0) / initial_squares).max()) ** 0.5
        done = max(number / MOST_PASSES, np.log(max(worst, TOLERANCE)) / np.log(TOLERANCE))
        report(done, f"Pass {number}: the residual is {worst:.1e}, and the goal {TOLERANCE:.0e}")
        if worst <= TOLERANCE:
            break
    return Solution(_split_by_alpha(weights, len(alphas)), "iterative", residual=worst)
