"""Matrix products for a few rows at a time, traced.

BLAS cannot serve inside the time loop: its threads fight ours, and its rounding depends on how many
rows share a call, which a chaotic reservoir amplifies. Here each entry is summed in one fixed order.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .simd import REGISTER_BYTES, WIDE_REGISTERS, Memory, Span, Tracer, Value, Variable

# A tile of 4 rows by this many outputs (or registers of outputs) fills the register file.
_ROWS = 4
_COLUMNS = 4 if WIDE_REGISTERS else 2


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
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


def _row_tiles(xp: Tracer, count: Value) -> Iterator[list[Value]]:
    whole = count // _ROWS * _ROWS
    for first in xp.range(0, whole, _ROWS):
        yield [first + i for i in range(_ROWS)]
    for row in xp.range(whole, count):
        yield [row]


def add_products(xp: Tracer, packed: Memory, rows: Memory, count: Value, out: Memory) -> None:
    """`out[:count] += rows[:count] @ matrix.T` for many outputs. `out` must cover whole panels."""
    lanes = _COLUMNS * xp.lanes
    for panel in xp.range(0, packed.shape[0]):
        at = Span(panel * lanes, lanes)
        for tile in _row_tiles(xp, count):
            sums = [Variable(out[row][at]) for row in tile]
            for k in xp.range(0, packed.shape[1]):
                weights = packed[panel][k][Span(0, lanes)]
                for row, total in zip(tile, sums, strict=True):
                    total.value = weights.call("fmuladd", rows[row][k], total.value)
            for row, total in zip(tile, sums, strict=True):
                out[row][at] = total.value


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
