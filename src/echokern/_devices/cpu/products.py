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
# A row by itself needs this many sums under way, or each multiply-add waits for the one before.
SUMS_AT_ONCE = 8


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


def _tiles(
    xp: Tracer, count: Value, n_items: Value, width: int, alone: int
) -> Iterator[tuple[list[Value], list[Value]]]:
    """Cover `count` rows by `n_items`: `width` items for each whole tile of rows, and `alone` for a row left over.

    A tile past the last item repeats that item, which is harmless and saves a special case.
    """
    whole = count // TILE_ROWS * TILE_ROWS
    for begin, end, height, size in ((xp.index(0), whole, TILE_ROWS, width), (whole, count, 1, alone)):
        with xp.when(begin < end):
            for first in xp.range(0, n_items, size):
                items = [xp.clip(first + i, None, n_items - 1) for i in range(size)]
                for row in xp.range(begin, end, height):
                    yield [row + i for i in range(height)], items


def add_panels(xp: Tracer, depth: Value, terms: Sequence[tuple[Memory, Callable[[Value], Value], Memory]]) -> None:
    """`out += sum(row(k) * panel[k] for k in range(depth))` for each `(panel, row, out)`, summed in registers."""
    at = Span(0, panel_lanes(xp))
    sums = [Variable(out[at]) for _, _, out in terms]
    for k in xp.range(0, depth):
        for (panel, row, _), total in zip(terms, sums, strict=True):
            total.value = panel[k][at].call("fmuladd", row(k), total.value)
    for (_, _, out), total in zip(terms, sums, strict=True):
        out[at] = total.value


def add_products(xp: Tracer, packed: Memory, rows: Memory, count: Value, out: Memory) -> None:
    """`out[:count] += rows[:count] @ matrix.T` for many outputs. `out` must cover whole panels."""
    for tile, numbers in _tiles(xp, count, packed.shape[0], 1, SUMS_AT_ONCE // _COLUMNS):
        terms = [
            (packed[i], rows[row].__getitem__, out[row].after(i * packed.shape[2])) for row in tile for i in numbers
        ]
        add_panels(xp, packed.shape[1], terms)


def dot_products(xp: Tracer, matrix: Memory, length: Value, rows: Memory, count: Value, out: Memory) -> None:
    """`out[:count] = rows[:count, :length] @ matrix[:, :length].T` for long rows."""
    for tile, columns in _tiles(xp, count, matrix.shape[0], _COLUMNS, SUMS_AT_ONCE):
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
