"""One time step of a recurrent kernel, traced. `_maths/kernel.py` explains the recursion and the state."""

from typing import Any, NamedTuple

import numpy as np

from ..activations import ACTIVATIONS, held, kernel_of
from ..base import DType
from ..specs import MeasuredKernel
from .elementary import Elementary
from .products import add_products, padded_width, panels
from .simd import Memory, Value, Variable


def _kernel(xp: Elementary, activation: str, dot: Value, left: Value, right: Value) -> Value:
    return kernel_of(xp, ACTIVATIONS[activation], dot, left, right, xp.bits)


def _registers(activation: str) -> int:
    return 1 if activation == "tanh" else 4  # its 64 terms already overlap


def kernel_block(xp: Elementary, activation: str, dots: Memory, lefts: Memory, rights: Memory) -> None:
    """Replace each product with the activation's kernel, given a norm for each row and each column."""
    for row in xp.range(0, dots.shape[0]):
        left = lefts[row]
        for at in xp.spans(dots.shape[1], _registers(activation)):
            dots[row][at] = _kernel(xp, activation, dots[row][at], left, rights[at])


class Scales(NamedTuple):
    """The three variances."""

    recurrent: Any
    input: Any
    bias: Any


class NoLeak(NamedTuple):
    norms: Any

    def update(
        self,
        xp: Elementary,
        activation: str,
        scales: Scales,
        products: Memory,
        square: Value,
        row: Memory,
        dots: Memory,
    ) -> None:
        n = self.norms.shape[0]
        norm = xp.sqrt(square)
        own = _kernel(xp, activation, square, norm, norm)
        products[n] = norm
        products[n + 1] = own
        for at in xp.spans(n, _registers(activation)):
            products[at] = _kernel(xp, activation, dots[at], norm, self.norms[at])


class Leak(NamedTuple):
    norms: Any
    sizes: Any
    decays: Any  # 1 - leak, or 0 where a unit starts a series
    rate: Any
    window: Any

    def update(
        self,
        xp: Elementary,
        activation: str,
        scales: Scales,
        products: Memory,
        square: Value,
        row: Memory,
        dots: Memory,
    ) -> None:
        n = self.norms.shape[0]
        norm = xp.sqrt(square)
        keep = 1.0 - self.rate
        own = self._own_past(xp, activation, scales, products.after(n + 2), norm, row, dots.after(n))
        products[n] = norm
        products[n + 1] = own
        for at in xp.spans(n, _registers(activation)):
            dots[at] = _kernel(xp, activation, dots[at], norm, self.norms[at]) * self.rate
        running = Variable(xp.constant(0.0))
        for unit in xp.range(0, n):
            dots[unit] = running.value = running.value * self.decays[unit] + dots[unit]
        size = xp.sqrt(own)
        for at in xp.spans(n):
            products[at] = held(xp, products[at] * keep + dots[at] * self.rate, size, self.sizes[at], xp.bits)

    def _own_past(
        self, xp: Elementary, activation: str, scales: Scales, past: Memory, norm: Value, row: Memory, dots: Memory
    ) -> Value:
        """Move the window on, and return the new state's product with itself."""
        width = self.window
        keep = 1.0 - self.rate
        products, norms, filled, inputs = (past.after(width * part) for part in range(4))
        # One shift moves every part along. What crosses from one part to the next is overwritten.
        xp.copy(norms.after(1), norms, width * (2 + row.shape[0]) - 1)
        norms[width - 1] = norm
        filled[width - 1] = xp.constant(1.0)
        for at in xp.spans(width):
            dots[at] = products[at] * scales.recurrent + scales.bias
        for column in xp.range(0, row.shape[0]):
            channel = inputs.after(width * column)
            channel[width - 1] = row[column]
            for at in xp.spans(width, 1):
                dots[at] = dots[at] + channel[at] * (row[column] * scales.input)
        for at in xp.spans(width, 1):
            dots[at] = _kernel(xp, activation, dots[at], norm, norms[at]) * filled[at] * self.rate
        running = Variable(xp.constant(0.0))
        for slot in xp.range(0, width):
            running.value = running.value * keep + dots[slot]
            products[slot] = products[xp.where(slot < width - 1, slot + 1, slot - 1)] * keep + running.value * self.rate
        return products[width - 1]


class KernelCell(NamedTuple):
    scales: Scales
    unit_panels: Any
    links: Any  # the recurrent variance, or 0 where a unit starts a series
    landmarks: Any
    memory: Any

    def advance(
        self, xp: Elementary, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory
    ) -> None:
        n = self.links.shape[0]
        n_landmarks = self.landmarks.shape[0]
        for row in xp.range(0, count):
            work[row][0] = self.scales.bias
            for at in xp.spans(xp.clip(n - 1, 0, None)):
                work[row][at + 1] = states[row][at + n_landmarks] * self.links[at + 1] + self.scales.bias
        add_products(xp, self.unit_panels, inputs, count, work)
        for row in xp.range(0, count):
            products = states[row].after(n_landmarks)
            power = Variable(xp.zeros(xp.lanes))
            for at in xp.spans(inputs.shape[1], 1):
                power.value += inputs[row][at] * inputs[row][at]
            square = products[n + 1] * self.scales.recurrent + power.value.sum() * self.scales.input + self.scales.bias
            self.memory.update(xp, activation, self.scales, products, square, inputs[row], work[row])
            for landmark in xp.range(0, n_landmarks):
                states[row][landmark] = products[self.landmarks[landmark]]


def kernel_cell(measured: MeasuredKernel, dtype: DType) -> tuple[KernelCell, int]:
    """The cell, and the width of its scratch rows."""
    spec = measured.spec
    norms = np.array(measured.norms, dtype)
    rule = spec.recursion
    linked = spec.linked.astype(dtype)
    scales = Scales(rule.radius**2, rule.input_scale**2, rule.bias_scale**2)
    memory: NoLeak | Leak = NoLeak(norms)
    if rule.leak < 1:
        memory = Leak(norms, np.array(measured.sizes, dtype), linked * (1 - rule.leak), rule.leak, rule.window)
    packed = panels(measured.units, dtype)
    packed *= scales.input
    cell = KernelCell(scales, packed, linked * scales.recurrent, spec.landmarks.astype(np.int64), memory)
    return cell, padded_width(packed) + rule.window + 1
