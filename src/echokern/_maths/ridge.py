"""Ridge regression with a free intercept, from rows that arrive in blocks.

It minimises `|targets - design @ w|^2 + alpha |w[1:]|^2`, where the design's first column is all
ones. Everything is in float64, and one pass over the rows serves any number of `alpha` values.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._devices.base import Array, Device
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
        yield matrix * 1.0, alpha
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
            factor = device.qr_update(upper * 1.0, projected * 1.0, penalty, projected * 0.0, triangular=True)
            solutions.append(device.solve_upper(*factor))
        else:
            # So small a penalty cannot settle the directions that hold only rounding: leave them out.
            svd = left, values, right = svd or device.svd(upper)
            kept = values > noise
            gains = values[kept] / (values[kept] ** 2 + alpha)
            solutions.append(right[kept].T @ (gains[:, None] * (left[:, kept].T @ projected)))
    return solutions


def _factorise(device: Device, blocks: Blocks, width: int) -> tuple[Array, Array]:
    upper = device.zeros((width, width), float).T
    projected = None
    for design, targets in blocks:
        projected = device.zeros((width, targets.shape[1]), float) if projected is None else projected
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
        return Summary(False, *device.moments(blocks, width, n_targets))
    nothing = device.zeros((0, width), float), device.zeros((0, n_targets), float)
    return Summary(True, *_factorise(device, chain([nothing], blocks), width))


def merged(device: Device, first: Summary, second: Summary) -> Summary:
    """The summary of both sets of rows. They are both factors, or neither."""
    ours, theirs = ([device.array(each.matrix), device.array(each.right)] for each in (first, second))
    if not first.is_factor:
        return Summary(False, ours[0] + theirs[0], ours[1] + theirs[1])
    return Summary(True, *device.qr_update(ours[0] * 1.0, ours[1] * 1.0, theirs[0], theirs[1], triangular=True))


def _primal_cholesky(device: Device, summary: Summary, alphas: Sequence[float], keep_factor: bool) -> Solution:
    """The factor is worth its memory where rows come a few at a time."""
    if not keep_factor:
        weights = [solve_gram(device, summary.matrix * 1.0, summary.right, alpha, 1) for alpha in alphas]
        return Solution(weights, "cholesky", summary)
    upper = factorised(device, summary.matrix * 1.0, alphas[0], 1)
    backlog = Backlog.empty(device, summary, alphas[0], upper, solve_factorised(device, upper, summary.right))
    return Solution([backlog.weights()], "cholesky", backlog)


def _from_backlog(backlog: Any, blocks: Blocks) -> Solution | None:
    for block in blocks:
        if not (backlog := backlog.added(*block)):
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
    return Solution(weights, "qr", Summary(True, upper, projected))


def _dual(device: Device, blocks: Blocks, n_rows: int, width: int, alphas: Sequence[float]) -> Solution:
    rows = device.empty((n_rows, width - 1), float)
    parts = []
    filled = 0
    for design, targets in blocks:
        rows[filled : filled + len(design)] = design[:, 1:]
        parts.append(targets * 1.0)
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
        duals = [solve_gram(device, matrix, targets, alpha, 0) for matrix, alpha in each_alpha(gram, alphas)]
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
    few = earlier is not None and len(alphas) == 1 and 0 < 4 * n_rows <= longest_backlog(width)
    same = isinstance(earlier, Backlog) and (earlier.device, earlier.alpha) == (device, *alphas)
    if (few or not n_rows) and same and (solution := _from_backlog(earlier, blocks())):
        return solution
    return _solved(device, blocks, n_rows, width, alphas, earlier.settled() if earlier else None, few)


@blas_on_idle_cores()
def _solved(
    device: Device,
    blocks: Callable[[], Blocks],
    n_rows: int,
    width: int,
    alphas: Sequence[float],
    earlier: Summary | None,
    few: bool,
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
        promising = not earlier.is_factor
        n_targets = earlier.right.shape[1]
    else:
        first = next(stream := iter(stream))
        stream = chain([first], stream)
        n_targets = first[1].shape[1]
        sample = first[0][:: 1 + len(first[0]) // 256]
        promising = cholesky_is_accurate(min(alphas), trace_of(device, sample) * n_rows / len(sample))
    if promising:
        gram, cross = device.moments(stream, width, n_targets)
        if earlier:
            gram = gram + device.array(earlier.matrix)
            cross = cross + device.array(earlier.right)
        if cholesky_is_accurate(min(alphas), float(gram.diagonal().sum())):
            return _primal_cholesky(device, Summary(False, gram, cross), alphas, few)
        stream = blocks()  # the rows turned out larger than they began
    return _primal_qr(device, chain([_as_rows(device, earlier)] if earlier else [], stream), width, alphas)
