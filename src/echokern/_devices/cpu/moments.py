"""The sums of products that the normal equations need, for designs of modest width.

There BLAS's `syrk` reaches half of its peak, and its threads spin on after each block, in the way
of the time loop that makes the next. This runs on the time loop's own threads.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ..base import Array
from .compiler import traced
from .products import TILE_ROWS, add_panels, padded_rows, padded_width, panel_lanes, panels
from .simd import WIDE_REGISTERS, Memory, Span, Tracer, Value
from .threads import n_shares, share, split

WIDEST = 1536 if WIDE_REGISTERS else 640  # BLAS is as fast or faster beyond this
_DEPTH = 128  # rows packed at a time: one panel of them stays in the first-level cache


def _add(xp: Tracer, left: Memory, right: Memory, packed: Memory, out: Memory) -> None:
    """Add at least the lower triangle of `both.T @ both` to `out`, where `both` is `[left, right]`."""
    lanes = panel_lanes(xp)
    edge = left.shape[1]
    whole = edge // lanes
    width = edge + right.shape[1]
    for first in xp.range(0, left.shape[0], _DEPTH):
        depth = xp.clip(left.shape[0] - first, None, _DEPTH)
        for k in xp.range(0, depth):
            for panel in xp.range(0, whole):
                packed[panel][k][Span(0, lanes)] = left[first + k][Span(panel * lanes, lanes)]
            xp.copy(left[first + k].after(whole * lanes), packed[whole][k], edge % lanes)
            for column in xp.range(edge, width):
                packed[column // lanes][k][column % lanes] = right[first + k][column - edge]
        for panel in xp.range(0, packed.shape[0]):
            for top in xp.range(panel * lanes, width, TILE_ROWS):
                rows = [partial(_entry, packed[top // lanes], top % lanes + i) for i in range(TILE_ROWS)]
                targets = [out[top + i].after(panel * lanes) for i in range(TILE_ROWS)]
                add_panels(xp, depth, [(packed[panel], *pair) for pair in zip(rows, targets, strict=True)])


def _entry(panel: Memory, column: Value, k: Value) -> Value:
    return panel[k][column]


def moments(blocks: Iterable[tuple[Array, Array]], width: int, n_targets: int) -> tuple[Array, Array]:
    add = traced(_add, np.dtype(float))
    n_columns = width + n_targets
    per_thread: list[tuple[Array, Array]] = []  # each thread's scratch space and sums
    for rows, targets in blocks:
        n = n_shares(len(rows) // _DEPTH, len(rows) * n_columns**2)
        while len(per_thread) < n:
            packed = panels(np.zeros((n_columns, _DEPTH)), float)
            per_thread.append((packed, padded_rows(padded_width(packed), padded_width(packed), float)))
        share([partial(add, rows[part], targets[part], *per_thread[i]) for i, part in enumerate(split(len(rows), n))])
    total = sum((out[:n_columns, :width] for _, out in per_thread), np.zeros((n_columns, width)))
    return total[:width], total[width:].T
