"""One time step of each feature map, traced.

A cell holds a map's arrays in the layout that its step wants. `advance` moves the first `count`
rows of `states` one step along the matching rows of `inputs`, with `work` as scratch space.
Its fields are NumPy arrays when it is built, and their traced stand-ins inside its methods.
"""

from typing import Any, NamedTuple

import numpy as np

from ..activations import ACTIVATIONS
from ..base import DType
from ..specs import DelaySpec, DenseWeights, Fusable, HadamardWeights, MeasuredKernel, ReservoirSpec
from . import hadamard
from .kernel_cell import kernel_cell
from .products import add_products, aligned, dot_products, padded_width, panels
from .simd import Memory, Tracer, Value, Variable

# Weights beyond this size leave a core's cache between steps, so several sequences should share them.
CACHE_BYTES = 512 * 1024


class Plan(NamedTuple):
    cell: Any
    activation: str
    n_features: int
    work_width: int
    group: int  # sequences that advance together on one core
    cost: int  # rough arithmetic per step


def _placed(values: Any, dtype: Any) -> Any:
    array = aligned(values.shape, dtype)
    array[...] = values
    return array


class Units(NamedTuple):
    """The half of a reservoir's step that all weights share: bias, activation and leak."""

    bias: Any
    gain: Any
    keep: Any
    size: Any

    def activate(self, xp: Tracer, activation: str, mixed: Memory, state: Memory) -> None:
        width = self.bias.shape[0]
        for at in xp.spans(width):
            z = mixed[at] + self.bias[at]
            for number, part in enumerate(ACTIVATIONS[activation].parts):
                place = at + width * number
                state[place] = part(xp, z) * self.gain + state[place] * self.keep


class HadamardCell(NamedTuple):
    units: Units
    signs: Any
    radius: Any
    input_gains: Any

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        size, n_inputs, mixed = self.signs.shape[1], self.input_gains.shape[0], work[0]
        for row in xp.range(0, count):
            for at in xp.spans(self.units.size, 1):
                mixed[at] = states[row][at] * self.radius
            for at in xp.spans(size - self.units.size, 1):
                mixed[at + self.units.size] = xp.zeros(at.lanes)
            end = mixed.after(size - n_inputs)
            for at in xp.spans(n_inputs, 1):
                end[at] = end[at] + inputs[row][at] * self.input_gains[at]
            for block in xp.range(0, 3):
                hadamard.transform(xp, mixed, self.signs[block])
            self.units.activate(xp, activation, mixed, states[row])


class DenseLinks(NamedTuple):
    matrix: Any
    radius: Any

    def multiply(self, xp: Tracer, states: Memory, count: Value, out: Memory) -> None:
        dot_products(xp, self.matrix, self.matrix.shape[1], states, count, out)
        for row in xp.range(0, count):
            for at in xp.spans(self.matrix.shape[0], 1):
                out[row][at] = out[row][at] * self.radius


class SparseLinks(NamedTuple):
    """Laid out as (tile, link, unit in tile), so that a tile's sums do not wait for each other."""

    sources: Any
    values: Any

    def multiply(self, xp: Tracer, states: Memory, count: Value, out: Memory) -> None:
        for row in xp.range(0, count):
            for tile in xp.range(0, self.sources.shape[0]):
                total = Variable(xp.zeros(xp.lanes))
                for link in xp.range(0, self.sources.shape[1]):
                    picked = states[row].gather(self.sources[tile][link], xp.lanes)
                    total.value += picked * self.values[tile][link][xp.register(0)]
                out[row][xp.register(tile)] = total.value


class MatrixCell(NamedTuple):
    units: Units
    links: Any
    input_panels: Any

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        self.links.multiply(xp, states, count, work)
        add_products(xp, self.input_panels, inputs, count, work)
        for row in xp.range(0, count):
            self.units.activate(xp, activation, work[row], states[row])


class DelayCell(NamedTuple):
    """The state is the features, then the window."""

    factors: Any
    window_size: Any

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        n_features, degree = self.factors.shape
        n_inputs, window = inputs.shape[1], work[0]
        window[self.window_size] = xp.constant(1.0)
        for row in xp.range(0, count):
            stored = states[row].after(n_features)
            xp.copy(inputs[row], window, n_inputs)
            xp.copy(stored, window.after(n_inputs), self.window_size - n_inputs)
            xp.copy(window, stored, self.window_size)
            for feature in xp.range(0, n_features):
                product = Variable(window[self.factors[feature][0]])
                for factor in xp.range(1, degree):
                    product.value *= window[self.factors[feature][factor]]
                states[row][feature] = product.value


def _reservoir(spec: ReservoirSpec, activation: str, dtype: DType) -> Plan:
    weights = spec.weights
    units = Units(_placed(spec.bias, dtype), spec.gain, 1.0 - spec.leak, spec.n_units)
    if isinstance(weights, HadamardWeights):
        size = weights.signs.shape[1]  # three unnormalised transforms multiply by size**1.5
        gains = _placed(weights.input_gains / size, dtype)
        cell = HadamardCell(units, _placed(weights.signs, dtype), weights.radius / size, gains)
        return Plan(cell, activation, spec.n_units, size, 1, 64 * size)

    packed = panels(weights.input_matrix, dtype)
    links: DenseLinks | SparseLinks
    if isinstance(weights, DenseWeights):
        links = DenseLinks(np.require(weights.matrix, requirements=("C", "W")), weights.radius)
        group, cost = 16 if weights.matrix.nbytes > CACHE_BYTES else 4, weights.matrix.size
    else:
        links = SparseLinks(panels(weights.sources, np.int32, dtype, 1), panels(weights.values, dtype, dtype, 1))
        group, cost = 8 if packed.nbytes > CACHE_BYTES else 1, 8 * weights.values.size
    cost += packed.size + 32 * spec.n_units
    return Plan(MatrixCell(units, links, packed), activation, spec.n_units, padded_width(packed), group, cost)


def _delays(spec: DelaySpec) -> Plan:
    size = spec.span * spec.n_inputs
    cell = DelayCell(_placed(spec.factors, np.int32), size)
    return Plan(cell, "", len(spec.factors), size + 1, 1, 8 * spec.factors.size)


def _kernel(measured: MeasuredKernel, activation: str, dtype: DType) -> Plan:
    spec, (cell, width) = measured.spec, kernel_cell(measured, dtype)
    group = 8 if cell.unit_panels.nbytes > CACHE_BYTES and spec.units.shape[1] > 4 else 1
    return Plan(
        cell, activation, len(spec.landmarks) or len(spec.units) or 2, width, group, cell.unit_panels.size + 64 * width
    )


def plan(spec: Fusable, dtype: DType) -> Plan | None:
    """None for a user's own activation, which cannot be traced."""
    if isinstance(spec, DelaySpec):
        return _delays(spec)
    if isinstance(spec, ReservoirSpec):
        return _reservoir(spec, spec.activation, dtype) if isinstance(spec.activation, str) else None
    activation = spec.spec.recursion.activation
    return _kernel(spec, activation, dtype) if isinstance(activation, str) else None
