"""Matrix products for a few rows at a time, traced.

BLAS cannot serve inside the time loop: its threads fight ours, and its rounding depends on how many
rows share a call, which a chaotic reservoir amplifies. Here each entry is summed in one fixed order.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .simd import REGISTER_BYTES, WIDE_REGISTERS, Memory, Span, Tracer, Value, Variable

# A tile of 4 rows by this many outputs (or registers of outputs) fills the register file.
TILE_ROWS = 4
_COLUMNS = 4 if WIDE_REGISTERS else 2


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.__array_interface__["data"][0] % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)


def padded_rows(n_rows: int, width: int, dtype: Any) -> NDArray[Any]:
    """Zero rows that each start on a cache line, and do not all fall in the same cache sets."""
    line = 64 // np.dtype(dtype).itemsize
    return aligned((n_rows, (-(-width // line) | 1) * line), dtype)


def panels(matrix: NDArray[Any], dtype: Any, working: Any = None, registers: int = _COLUMNS) -> NDArray[Any]:
    """Lay out an (outputs, inputs) matrix as (panel, input, output in panel), by default for `add_products`.

    A panel has as many outputs as fit in `registers` registers of the `working` precision.
    """
    width = registers * REGISTER_BYTES // np.dtype(dtype if working is None else working).itemsize
    whole, rest = divmod(len(matrix), width)
    packed = aligned((whole + (rest > 0), matrix.shape[1], width), dtype)
    packed[:whole] = matrix[: whole * width].reshape(whole, width, matrix.shape[1]).transpose(0, 2, 1)
    packed[whole:, :, :rest] = matrix[whole * width :].T
    return packed


def padded_width(packed: NDArray[Any]) -> int:
    return packed.shape[0] * packed.shape[2]


def panel_lanes(xp: Tracer) -> int:
    return _COLUMNS * xp.lanes


def _row_tiles(xp: Tracer, count: Value) -> Iterator[list[Value]]:
    whole = count // TILE_ROWS * TILE_ROWS
    for first in xp.range(0, whole, TILE_ROWS):
        yield [first + i for i in range(TILE_ROWS)]
    for row in xp.range(whole, count):
        yield [row]


def add_panel(
    xp: Tracer, panel: Memory, depth: Value, rows: Sequence[Callable[[Value], Value]], out: list[Memory]
) -> None:
    """`out[i] += sum(rows[i](k) * panel[k] for k in range(depth))`, with the sums held in registers."""
    at = Span(0, panel_lanes(xp))
    sums = [Variable(target[at]) for target in out]
    for k in xp.range(0, depth):
        weights = panel[k][at]
        for row, total in zip(rows, sums, strict=True):
            total.value = weights.call("fmuladd", row(k), total.value)
    for target, total in zip(out, sums, strict=True):
        target[at] = total.value


def add_products(xp: Tracer, packed: Memory, rows: Memory, count: Value, out: Memory) -> None:
    """`out[:count] += rows[:count] @ matrix.T` for many outputs. `out` must cover whole panels."""
    for panel in xp.range(0, packed.shape[0]):
        for tile in _row_tiles(xp, count):
            targets = [out[row].after(panel * packed.shape[2]) for row in tile]
            add_panel(xp, packed[panel], packed.shape[1], [rows[row].__getitem__ for row in tile], targets)


def dot_products(xp: Tracer, matrix: Memory, length: Value, rows: Memory, count: Value, out: Memory) -> None:
    """`out[:count] = rows[:count, :length] @ matrix[:, :length].T` for long rows."""
    for first in xp.range(0, matrix.shape[0], _COLUMNS):
        # A tile past the last output repeats that output, which is harmless and saves a special case.
        columns = [xp.clip(first + i, None, matrix.shape[0] - 1) for i in range(_COLUMNS)]
        for tile in _row_tiles(xp, count):
            sums = [[Variable(xp.zeros(xp.lanes)) for _ in columns] for _ in tile]
            for at in xp.spans(length, 1):
                weights = [matrix[column][at] for column in columns]
                for row, totals in zip(tile, sums, strict=True):
                    values = rows[row][at]
                    for weight, total in zip(weights, totals, strict=True):
                        total.value = weight.call("fmuladd", values, total.value)
            for row, totals in zip(tile, sums, strict=True):
                for column, total in zip(columns, totals, strict=True):
                    out[row][column] = total.value.sum()
