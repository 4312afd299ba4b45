"""The sweep of a recurrent kernel without a leak, as one matrix product and one Triton kernel.

Each thread follows a diagonal of the Gram matrix. One that runs off the last unit comes back at the
first, which starts a series and so forgets it. That keeps all threads busy and independent.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.language.extra import libdevice

from ..activations import ACTIVATIONS, kernel_of
from ..base import Array, DType, Loops
from ..specs import MeasuredKernel
from .card import Card
from .formulas import jitted

_BLOCK = 256
_PRODUCTS_AT_ONCE = 1 << 27


@triton.jit
def _sweep(
    old: tl.tensor,
    new: tl.tensor,
    dots: tl.tensor,
    inputs: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    out_width: tl.tensor,
    depth: tl.tensor,
    links: tl.tensor,
    norms: tl.tensor,
    columns: tl.tensor,
    scales: tl.tensor,
    n: tl.tensor,
    n_landmarks: tl.tensor,
    KERNEL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    lane = tl.program_id(0).to(tl.int64)
    unit = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    real = unit < n
    leader = tl.program_id(1) == 0
    state = lane * (n_landmarks + n + 2)
    recurrent = tl.load(scales)
    bias = tl.load(scales + 1)
    product = tl.load(old + state + n_landmarks + unit, real, 0.0)
    norm = tl.load(old + state + n_landmarks + n)
    own = tl.load(old + state + n_landmarks + n + 1)
    first = lane
    count = 1
    if starts is not None:
        first = tl.load(starts + lane)
        count = tl.load(lengths + lane)
    for t in range(count):
        unit = tl.where(unit + 1 == n, 0, unit + 1)
        square = own * recurrent + tl.load(inputs + lane * depth + t) + bias
        norm = libdevice.sqrt_rn(square)
        own = KERNEL(square, norm, norm)
        dot = product * tl.load(links + unit, real, 0.0) + tl.load(dots + (lane * depth + t) * n + unit, real, 0.0)
        product = KERNEL(dot + bias, norm, tl.load(norms + unit, real, 0.0))
        if out is not None:
            row = out + (first + t) * out_width
            column = tl.load(columns + unit, real, -1)
            tl.store(row + column, product, column >= 0)
            tl.store(row, norm, n == 0)
            tl.store(row + 1, own, n == 0)
    column = tl.load(columns + unit, real, -1)
    tl.store(new + state + column, product, (column >= 0) & (column < n_landmarks))
    tl.store(new + state + n_landmarks + unit, product, real)
    tl.store(new + state + n_landmarks + n, norm, leader)
    tl.store(new + state + n_landmarks + n + 1, own, leader)


@cache
def _formula(activation: str, bits: int) -> Any:
    return jitted(lambda xp, dot, left, right: kernel_of(xp, ACTIVATIONS[activation], dot, left, right, bits), 3)


class KernelLoops(Loops):
    def __init__(self, device: Card, measured: MeasuredKernel, dtype: DType) -> None:
        spec = measured.spec
        rule = measured.spec.recursion
        n = len(measured.units)
        columns = np.full(n, -1, np.int32) if len(spec.landmarks) else np.arange(n, dtype=np.int32)
        columns[spec.landmarks] = np.arange(len(spec.landmarks))
        self._device = device
        self._variance = rule.input_scale**2
        self._units = measured.units.T * self._variance
        self._blocks = max(1, -(-n // _BLOCK))
        self._fixed = (
            device.array(spec.linked * rule.radius**2, dtype),  # links
            device.array(measured.norms),
            device.array(columns),
            device.array(np.array([rule.radius, rule.bias_scale]) ** 2, dtype),  # scales
            n,
            len(spec.landmarks),
            _formula(rule.activation, 8 * dtype.itemsize),  # KERNEL
            _BLOCK,
        )
        self.lanes = max(8, 1024 // self._blocks)

    def _launch(self, states: Array, rows: Array, *places: Any) -> Array:
        """`rows` is (B, depth, d)."""
        new = torch.empty_like(states)
        dots = self._device.matmul(rows, self._units)
        powers = (rows * rows).sum(2) * self._variance
        with self._device.launching():
            _sweep[len(states), self._blocks](states, new, dots, powers, *places, rows.shape[1], *self._fixed)
        return new

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        longest = int(lengths.max())
        states = states.contiguous()
        depth = max(1, min(longest, _PRODUCTS_AT_ONCE // (len(states) * max(states.shape[1], inputs.shape[1]))))
        target = (None, 0) if out is None else (out[:, column:], out.shape[1])
        for done in range(0, longest, depth):
            first, count = self._device.array(np.stack([starts + done, np.clip(lengths - done, 0, depth)]))
            rows = (first[:, None] + torch.arange(depth, device=first.device)).clamp_(max=len(inputs) - 1)
            states = self._launch(states, inputs[rows], first, count, *target)
        return states

    def advance(self, states: Array, inputs: Array) -> None:
        states.copy_(self._launch(states, inputs[:, None], None, None, None, 0))
