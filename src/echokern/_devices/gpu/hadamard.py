"""A Hadamard reservoir's time loop as one Triton kernel, with each sequence in one block's registers."""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from ..activations import lookup
from ..base import Array, DType, Loops
from ..specs import Fusable, HadamardWeights, ReservoirSpec
from .card import Card
from .formulas import jitted

_BYTES_PER_WARP = 4096


@triton.jit
def _transform(x: tl.tensor, LEVELS: tl.constexpr) -> tl.tensor:
    # Each level combines the two halves and interleaves the results, which after all levels is H x.
    for _ in tl.static_range(LEVELS):
        low, high = tl.split(tl.trans(tl.reshape(x, (2, 1 << (LEVELS - 1)))))
        x = tl.reshape(tl.join(low + high, low - high), (1 << LEVELS,))
    return x


@triton.jit
def _scan(
    states: tl.tensor,
    inputs: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    out_width: tl.tensor,
    signs: tl.tensor,
    input_gains: tl.tensor,
    bias: tl.tensor,
    scalars: tl.tensor,
    n_sums: tl.tensor,
    n_inputs: tl.tensor,
    LEVELS: tl.constexpr,
    PARTS: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    LEAKS: tl.constexpr,
) -> None:
    lane = tl.program_id(0).to(tl.int64)
    at = tl.arange(0, 1 << LEVELS)
    state = states + lane * PARTS * n_sums
    column = at - ((1 << LEVELS) - n_inputs)
    radius = tl.load(scalars)
    gain = tl.load(scalars + 1)
    keep = tl.load(scalars + 2)
    first = lane
    count = 1
    if starts is not None:
        first = tl.load(starts + lane)
        count = tl.load(lengths + lane)
    for row in range(first, first + count):
        x = tl.load(state + at, at < PARTS * n_sums, 0.0) * radius
        x += tl.load(inputs + row * n_inputs + column, column >= 0, 0.0) * tl.load(
            input_gains + column, column >= 0, 0.0
        )
        for block in range(3):
            x = _transform(tl.where(tl.load(signs + (block << LEVELS) + at) < 0, -x, x), LEVELS)
        used = at < n_sums
        x += tl.load(bias + at, used, 0.0)
        for part in tl.static_range(PARTS):
            new = (FIRST(x) if part == 0 else SECOND(x)) * gain
            if LEAKS:
                new += tl.load(state + part * n_sums + at, used, 0.0) * keep
            tl.store(state + part * n_sums + at, new, used)
            if out is not None:
                tl.store(out + row * out_width + part * n_sums + at, new, used)
        tl.debug_barrier()


class HadamardLoops(Loops):
    def __init__(self, device: Card, spec: ReservoirSpec, weights: HadamardWeights, dtype: DType) -> None:
        size = weights.signs.shape[1]
        parts = lookup(spec.activation).parts
        scalars = np.array([weights.radius / size, spec.gain, 1 - spec.leak])
        floats = (device.array(values, dtype) for values in (weights.input_gains / size, spec.bias, scalars))
        self._device = device
        self._warps = max(1, size * dtype.itemsize // _BYTES_PER_WARP)
        self._fixed = (
            device.array(weights.signs),
            *floats,  # input_gains, bias and scalars
            len(spec.bias),  # n_sums
            spec.n_inputs,
            size.bit_length() - 1,  # LEVELS
            len(parts),  # PARTS
            jitted(parts[0]),  # FIRST
            jitted(parts[-1]),  # SECOND
            spec.leak < 1,  # LEAKS
        )
        cores = torch.cuda.get_device_properties(device.place).multi_processor_count
        self.lanes = cores * max(1, 16 // self._warps)

    def _launch(self, states: Array, *rows: Any) -> None:
        with self._device.launching():
            _scan[(len(states),)](states, *rows, *self._fixed, num_warps=self._warps, num_stages=1)

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        states = states.clone(memory_format=torch.contiguous_format)
        array = self._device.array
        target = (None, 0) if out is None else (out[:, column:], out.shape[1])
        self._launch(states, inputs, array(starts), array(lengths), *target)
        return states

    def advance(self, states: Array, inputs: Array) -> None:
        self._launch(states, inputs, None, None, None, 0)


def fuse(device: Card, spec: Fusable, dtype: DType) -> Loops | None:
    if not (isinstance(spec, ReservoirSpec) and isinstance(spec.weights, HadamardWeights)):
        return None
    room = min(32 * _BYTES_PER_WARP, torch.cuda.get_device_properties(device.place).shared_memory_per_block_optin)
    fits = spec.weights.signs.shape[1] * dtype.itemsize <= room
    return HadamardLoops(device, spec, spec.weights, dtype) if fits else None
