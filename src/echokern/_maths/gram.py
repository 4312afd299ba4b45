"""Kernel matrices: between all the states of series, and between the final states of sequences."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._devices.activations import lookup
from .._devices.base import Array, Device
from .._devices.cpu.blas_threads import blas_on_idle_cores
from .._devices.specs import KernelSpec, Recursion
from .drive import drive
from .kernel import NO_LANDMARKS, KernelMap, own_norms, sweep, within


class Sequences(NamedTuple):
    rows: Array  # all of them, end to end
    lengths: NDArray[Any]

    @property
    def ends(self) -> NDArray[Any]:
        return np.cumsum(self.lengths)

    @property
    def ages(self) -> NDArray[Any]:
        """How many rows come before each in its own sequence."""
        return np.arange(len(self.rows)) - np.repeat(self.ends - self.lengths, self.lengths)

    def part(self, begin: int, end: int) -> Sequences:
        lengths = self.lengths[begin:end]
        first = int(self.lengths[:begin].sum())
        return Sequences(self.rows[first : first + int(lengths.sum())], lengths)


def _dtype(rows: Array) -> np.dtype[Any]:
    return np.dtype(f"f{rows.itemsize}")


def _scaled_rows(rule: Recursion, device: Device, sequences: Sequences, initial: float) -> Sequences:
    """The rows for a recursion whose input scale is 1."""
    xp = device.xp
    dtype = _dtype(sequences.rows)
    rows = sequences.rows
    large = float(np.finfo(dtype).max) ** (1 / 3) / max(1.0, rule.input_scale)
    if lookup(rule.activation).bounded and float(abs(rows).max()) > large:
        # Only the direction of so large a row counts. Shrink it, keeping unequal rows unequal.
        excess = xp.clip(xp.amax(abs(rows), 1) / large, 1.0, None)[:, None]
        rows = rows / excess * (1 + xp.log(excess))
    rows = rows * rule.input_scale
    if initial:
        # A shared starting state fades with the leak, and acts on each step as one more input does.
        fading = rule.radius * initial**0.5 * (1 - rule.leak) ** sequences.ages
        rows = xp.concat([rows, device.array(fading[:, None], dtype)], axis=1)
    return Sequences(rows, sequences.lengths)


def _with_unit_input_scale(
    rule: Recursion, device: Device, left: Sequences, right: Sequences, initial: float
) -> tuple[Recursion, Sequences, Sequences]:
    unit_rule = replace(within(rule, left.lengths, right.lengths), input_scale=1.0)
    return unit_rule, _scaled_rows(rule, device, left, initial), _scaled_rows(rule, device, right, initial)


def _add_start(device: Device, out: Array, leak: float, initial: float, *steps: NDArray[Any]) -> Array:
    """Add what is left of the starting state's product, after so many steps on each side."""
    if initial and leak < 1:
        rows, columns = (device.array((1 - leak) ** each, out.dtype) for each in steps)
        out += initial * rows[:, None] * columns
    return out


def all_states(rule: Recursion, device: Device, left: Sequences, right: Sequences, initial: float) -> Array:
    """The products of the states after every row of `left` and every row of `right`."""
    rule, left, right = _with_unit_input_scale(rule, device, left, right, initial)
    features = KernelMap(KernelSpec(rule, *right, NO_LANDMARKS), device, _dtype(left.rows))
    return _add_start(device, sweep(features, *left), rule.leak, initial, left.ages + 1, right.ages + 1)


def _aligned_at_ends(rule: Recursion, device: Device, sequences: Sequences) -> tuple[NDArray[Any], list[Any]]:
    """Sort the sequences, longest first, and list the rows and norms at each distance from their ends."""
    norms = own_norms(rule, device, *sequences)[:, 0]
    order = np.argsort(-sequences.lengths, kind="stable")
    ends = sequences.ends[order]
    lengths = sequences.lengths[order]
    places = (device.array(ends[lengths > back] - 1 - back) for back in range(lengths[0]))
    return order, [(sequences.rows[rows], norms[rows]) for rows in places]


def _final_without_leak(rule: Recursion, device: Device, left: Sequences, right: Sequences, out: Array) -> None:
    """Only the diagonal that ends at both last rows matters: the paper's Algorithm 1, in blocks of rows."""
    row_order, lefts = _aligned_at_ends(rule, device, left)
    column_order, rights = _aligned_at_ends(rule, device, right)
    height = max(64, device.block_bytes // 256 // len(column_order))
    columns = device.array(np.argsort(column_order))
    for top in range(0, len(row_order), height):
        block = out[:0, :0]
        for (rows, row_norms), (units, unit_norms) in reversed(list(zip(lefts, rights, strict=False))):
            if len(rows) > top:
                dots = device.matmul(rows[top : top + height], units.T)
                dots += rule.bias_scale**2
                dots[: len(block), : block.shape[1]] += block * rule.radius**2
                block = device.kernel(rule.activation, dots, row_norms[top : top + height], unit_norms)
        out[device.array(row_order[top : top + height])] = block[:, columns]


def _final_with_leak(rule: Recursion, device: Device, left: Sequences, right: Sequences, out: Array) -> None:
    """Every pair of steps matters: drive `left` over the units of `right`, a few of each at a time."""
    width = max(1, device.block_bytes // 16384 // int(right.lengths.max()))
    for first in range(0, len(right.lengths), width):
        units = right.part(first, first + width)
        features = KernelMap(KernelSpec(rule, *units, units.ends - 1), device, _dtype(left.rows))
        height = max(1, device.block_bytes // 32 // features.state_size)
        for top in range(0, len(left.lengths), height):
            rows = left.part(top, top + height)
            states = drive(features, *rows, features.rest(len(rows.lengths)))
            out[top : top + height, first : first + width] = states[:, : features.n_features]


@blas_on_idle_cores()
def final_states(rule: Recursion, device: Device, left: Sequences, right: Sequences, initial: float) -> Array:
    """The products of the last states of the sequences in `left` and in `right`."""
    rule, left, right = _with_unit_input_scale(rule, device, left, right, initial)
    out = device.empty((len(left.lengths), len(right.lengths)), left.rows.dtype)
    if rule.leak == 1:
        _final_without_leak(rule, device, left, right, out)
    else:
        own_norms(rule, device, *left)  # reports a blow-up
        _final_with_leak(rule, device, left, right, out)
    return _add_start(device, out, rule.leak, initial, left.lengths, right.lengths)
