"""Ridge regression with a free intercept, from rows that arrive in blocks.

It minimises `|targets - design @ w|^2 + alpha |w[1:]|^2`, where the design's first column is all
ones. Everything is in float64, and one pass over the rows serves any number of `alpha` values.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._devices.base import Array, Device, copy_of
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .backlog import Backlog, longest_backlog
from .normal_equations import EPS, Summary, cholesky_is_accurate, factorised, solve_factorised, solve_gram, trace_of

Blocks = Iterable[tuple[Array, Array]]  # (design, targets); a block's memory may be reused for the next


class Solution(NamedTuple):
    weights: list[Array]  # for each alpha, (1 + n_features, n_targets), with the intercept first
    solver: str
    summary: Summary | Backlog | None = None  # lets more rows be added; the dual has none
    residual: float | None = None  # of the normal equations, relative to their right side, if they were iterated on


def each_alpha(matrix: Array, alphas: Sequence[float]) -> Iterator[tuple[Array, float]]:
    """Pair each alpha with a matrix that it may overwrite. The last needs no copy."""
    for alpha in alphas[:-1]:
        yield copy_of(matrix), alpha
    yield matrix, alphas[-1]


def _solve_factor(device: Device, upper: Array, projected: Array, alphas: Sequence[float], scale: float) -> list[Array]:
    """The ridge solutions of `upper @ w = projected`, factorised from a design whose norm was `scale`."""
    noise = 10 * EPS * scale
    size = len(upper)
    solutions = []
    svd = None
    diagonal = device.array(np.arange(size))
    for alpha in alphas:
        if alpha**0.5 > noise:
            penalty = device.zeros((size, size), float)
            penalty[diagonal, diagonal] = alpha**0.5
            factor = device.qr_update(copy_of(upper), copy_of(projected), penalty, projected * 0.0, triangular=True)
            solutions.append(device.solve_upper(*factor))
        else:
            # So small a penalty cannot settle the directions that hold only rounding: leave them out.
            if svd is None:
                svd = device.svd(upper)
            left, values, right = svd
            kept = values > noise
            gains = values[kept] / (values[kept] ** 2 + alpha)
            solutions.append(right[kept].T @ (gains[:, None] * (left[:, kept].T @ projected)))
    return solutions


def _factorise(device: Device, blocks: Blocks, width: int) -> tuple[Array, Array]:
    upper = device.zeros((width, width), float).T
    projected = None
    for design, targets in blocks:
        if projected is None:
            projected = device.zeros((width, targets.shape[1]), float)
        if len(design):
            upper, projected = device.qr_update(upper, projected, design, targets)
    return upper, projected


def _as_rows(device: Device, summary: Summary) -> tuple[Array, Array]:
    """A few rows that pose the same least-squares problem as all those summarised."""
    matrix = device.array(summary.matrix)
    right = device.array(summary.right)
    if summary.is_factor:
        return matrix, right
    values, vectors = device.eigh(matrix)
    kept = values > EPS * values[-1]
    roots = values[kept, None] ** 0.5
    rows = vectors[:, kept].T
    return roots * rows, rows @ right / roots


def summarise(device: Device, blocks: Blocks, width: int, n_targets: int, as_factor: bool) -> Summary:
    if not as_factor:
        gram, cross = device.moments(blocks, width, n_targets)
        return Summary(is_factor=False, matrix=gram, right=cross)
    # An empty block gives the result its shape, even if there are no others.
    empty_block = (device.zeros((0, width), float), device.zeros((0, n_targets), float))
    upper, projected = _factorise(device, chain([empty_block], blocks), width)
    return Summary(is_factor=True, matrix=upper, right=projected)


def merged(device: Device, first: Summary, second: Summary) -> Summary:
    """The summary of both sets of rows. They are both factors, or neither."""
    matrix = device.array(first.matrix)
    right = device.array(first.right)
    other_matrix = device.array(second.matrix)
    other_right = device.array(second.right)
    if not first.is_factor:
        return Summary(is_factor=False, matrix=matrix + other_matrix, right=right + other_right)
    upper, projected = device.qr_update(copy_of(matrix), copy_of(right), other_matrix, other_right, triangular=True)
    return Summary(is_factor=True, matrix=upper, right=projected)


def _primal_cholesky(device: Device, summary: Summary, alphas: Sequence[float], keep_factor: bool) -> Solution:
    """The factor is worth its memory where rows come a few at a time."""
    if not keep_factor:
        weights = [
            solve_gram(device, copy_of(summary.matrix), summary.right, alpha, first_penalised=1) for alpha in alphas
        ]
        return Solution(weights, "cholesky", summary)
    upper = factorised(device, copy_of(summary.matrix), alphas[0], first_penalised=1)
    backlog = Backlog.empty(device, summary, alphas[0], upper, solve_factorised(device, upper, summary.right))
    return Solution([backlog.weights()], "cholesky", backlog)


def _from_backlog(backlog: Any, blocks: Blocks) -> Solution | None:
    for block in blocks:
        backlog = backlog.try_adding(*block)
        if backlog is None:
            return None
    return Solution([backlog.weights()], "cholesky", backlog)


def _primal_qr(device: Device, blocks: Blocks, width: int, alphas: Sequence[float]) -> Solution:
    # With the ones first, the rest of the factor belongs to the centred problem.
    upper, projected = _factorise(device, blocks, width)
    scale = trace_of(device, upper) ** 0.5
    weights = [
        device.xp.concat([(projected[:1] - upper[:1, 1:] @ slopes) / upper[0, 0], slopes])
        for slopes in _solve_factor(device, upper[1:, 1:], projected[1:], alphas, scale)
    ]
    return Solution(weights, "qr", Summary(is_factor=True, matrix=upper, right=projected))


def _dual(device: Device, blocks: Blocks, n_rows: int, width: int, alphas: Sequence[float]) -> Solution:
    rows = device.empty((n_rows, width - 1), float)
    parts = []
    filled = 0
    for design, targets in blocks:
        rows[filled : filled + len(design)] = design[:, 1:]
        parts.append(copy_of(targets))
        filled += len(design)
    targets = device.xp.concat(parts)
    scale = trace_of(device, rows) ** 0.5
    row_mean = rows.mean(0)
    target_mean = targets.mean(0)
    rows -= row_mean
    targets -= target_mean
    targets -= targets.mean(0)  # what rounding left of the mean, which a tiny alpha would magnify

    if cholesky_is_accurate(min(alphas), trace_of(device, rows)):
        gram = device.zeros((n_rows, n_rows), float)
        solver = "dual cholesky"
        device.add_gram(gram, rows.T)
        duals = [
            solve_gram(device, matrix, targets, alpha, first_penalised=0) for matrix, alpha in each_alpha(gram, alphas)
        ]
        slopes = [device.product(rows.T, dual) for dual in duals]
    else:
        # The weights lie in the span of the rows. In an orthonormal basis of it the problem is square.
        basis, upper = device.qr(rows.T)
        solver = "dual qr"
        factor = _factorise(device, [(upper.T, targets)], len(upper))
        slopes = [device.product(basis, small) for small in _solve_factor(device, *factor, alphas, scale)]
    return Solution([device.xp.concat([(target_mean - row_mean @ w)[None], w]) for w in slopes], solver)


def ridge(
    device: Device,
    blocks: Callable[[], Blocks],
    n_rows: int,
    width: int,
    alphas: Sequence[float],
    earlier: Summary | Backlog | None = None,
) -> Solution:
    """Solve for each alpha, on the `earlier` rows and on `n_rows` more from `blocks()`.

    `width` counts the design's columns, the ones included.
    """
    few_rows = earlier is not None and len(alphas) == 1 and 0 < 4 * n_rows <= longest_backlog(width)
    same_problem = isinstance(earlier, Backlog) and (earlier.device, earlier.alpha) == (device, *alphas)
    if same_problem and (few_rows or not n_rows):
        solution = _from_backlog(earlier, blocks())
        if solution is not None:
            return solution
    summary = earlier.of_all_rows() if earlier else None
    return _solve_afresh(device, blocks, n_rows, width, alphas, summary, keep_factor=few_rows)


@blas_on_idle_cores()
def _solve_afresh(
    device: Device,
    blocks: Callable[[], Blocks],
    n_rows: int,
    width: int,
    alphas: Sequence[float],
    earlier: Summary | None,
    keep_factor: bool,
) -> Solution:
    dual = n_rows < width and not earlier
    # The dual holds all the rows. Otherwise it is the Gram matrix and its factor.
    device.require(
        8 * (n_rows * (width + n_rows) if dual else 2 * width**2),
        f"A fit of {width - 1:,} features to {n_rows:,} rows",
        'Use fewer units or features, or a Forecaster with solver="iterative".',
    )
    if dual:
        return _dual(device, blocks(), n_rows, width, alphas)
    stream = blocks()
    if earlier:
        try_cholesky = not earlier.is_factor
        n_targets = earlier.right.shape[1]
    else:
        # Judge from the first block, and then put it back.
        stream = iter(stream)
        design, targets = next(stream)
        stream = chain([(design, targets)], stream)
        n_targets = targets.shape[1]
        sample = design[:: 1 + len(design) // 256]
        try_cholesky = cholesky_is_accurate(min(alphas), trace_of(device, sample) * n_rows / len(sample))
    if try_cholesky:
        gram, cross = device.moments(stream, width, n_targets)
        if earlier:
            gram = gram + device.array(earlier.matrix)
            cross = cross + device.array(earlier.right)
        if cholesky_is_accurate(min(alphas), float(gram.diagonal().sum())):
            return _primal_cholesky(device, Summary(is_factor=False, matrix=gram, right=cross), alphas, keep_factor)
        stream = blocks()  # the rows turned out larger than they began
    if earlier:
        stream = chain([_as_rows(device, earlier)], stream)
    return _primal_qr(device, stream, width, alphas)
