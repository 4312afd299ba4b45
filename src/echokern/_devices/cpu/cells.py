"""One time step of each feature map, traced.

A cell holds a map's arrays in the layout that its step wants. `advance` moves the first `count`
rows of `states` one step along the matching rows of `inputs`, with `work` as scratch space.
Its fields are NumPy arrays when it is built, and their traced stand-ins inside its methods.
"""

from typing import Any, NamedTuple

import numpy as np

from ..activations import ACTIVATIONS
from ..base import DType
from ..specs import DelaySpec, DenseWeights, HadamardWeights, MeasuredKernel, OscillatorSpec, ReservoirSpec
from . import hadamard
from .kernel_cell import kernel_cell
from .oscillators import MODES, OscillatorCell
from .products import add_products, aligned, dot_products, padded_width, panels
from .simd import Memory, Tracer, Value, Variable

# Weights beyond this size leave a core's cache between steps, so several sequences should share them.
CACHE_BYTES = 512 * 1024
_SHARED_CACHE_BYTES = 8 << 20  # and beyond this they come from main memory, so many should


class Plan(NamedTuple):
    cell: Any
    activation: Any  # its name, or for a composite the name in each run of parts
    n_features: int
    work_width: int
    group: int  # sequences that advance together on one core
    cost: int  # rough arithmetic per step
    shared_bytes: int = 0  # of the weights that other cores can help with, in one sequence's step


def placed(values: Any, dtype: Any) -> Any:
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
        size = self.signs.shape[1]
        n_inputs = self.input_gains.shape[0]
        mixed = work[0]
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

    def multiply(self, xp: Tracer, first: Value, size: Value, states: Memory, count: Value, out: Memory) -> None:
        matrix = self.matrix.part(first, size)
        dot_products(xp, matrix, matrix.shape[1], states, count, out)
        for row in xp.range(0, count):
            for at in xp.spans(matrix.shape[0], 1):
                out[row][at] = out[row][at] * self.radius


class SparseLinks(NamedTuple):
    """Laid out as (tile, link, unit in tile), so that a tile's sums do not wait for each other."""

    sources: Any
    values: Any

    def multiply(self, xp: Tracer, first: Value, size: Value, states: Memory, count: Value, out: Memory) -> None:
        sources, values = (each.part(first // xp.lanes, size // xp.lanes) for each in self)
        for row in xp.range(0, count):
            for tile in xp.range(0, sources.shape[0]):
                total = Variable(xp.zeros(xp.lanes))
                for link in xp.range(0, sources.shape[1]):
                    picked = states[row].gather(sources[tile][link], xp.lanes)
                    total.value += picked * values[tile][link][xp.register(0)]
                out[row][xp.register(tile)] = total.value


class MatrixCell(NamedTuple):
    units: Units
    links: Any
    input_panels: Any

    def mix(
        self, xp: Tracer, first: Value, size: Any, states: Memory, inputs: Memory, count: Value, work: Memory
    ) -> None:
        """The sums of the units in `size` panels from `first` on. Separate panels may be mixed on separate cores."""
        lanes = self.input_panels.shape[2]
        out = work.shifted(first * lanes)
        self.links.multiply(xp, first * lanes, lanes * size, states, count, out)
        add_products(xp, self.input_panels.part(first, size), inputs, count, out)

    def finish(self, xp: Tracer, activation: str, states: Memory, count: Value, work: Memory) -> None:
        for row in xp.range(0, count):
            self.units.activate(xp, activation, work[row], states[row])

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        self.mix(xp, xp.index(0), self.input_panels.shape[0], states, inputs, count, work)
        self.finish(xp, activation, states, count, work)


class DelayCell(NamedTuple):
    """The state is the features, and from `window_start` on the window."""

    factors: Any  # (degree, features), and a spare register's worth
    n_features: Any
    n_inputs: Any
    window_size: Any
    window_start: Any

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        n_inputs = self.n_inputs
        window = work[0]
        window[self.window_size] = xp.constant(1.0)
        for row in xp.range(0, count):
            stored = states[row].after(self.window_start)
            xp.copy(inputs[row], window, n_inputs)
            xp.copy(stored, window.after(n_inputs), self.window_size - n_inputs)
            xp.copy(window, stored, self.window_size)
            for at in xp.spans(self.n_features, 1):
                product = Variable(xp.constant([1.0] * at.lanes))
                for factor in xp.range(0, self.factors.shape[0]):
                    product.value *= window.gather(self.factors[factor].after(at.start), at.lanes)
                states[row][at] = product.value


def _reservoir(spec: ReservoirSpec, activation: str, dtype: DType) -> Plan:
    weights = spec.weights
    units = Units(placed(spec.bias, dtype), spec.gain, 1.0 - spec.leak, spec.n_units)
    if isinstance(weights, HadamardWeights):
        size = weights.signs.shape[1]  # three unnormalised transforms multiply by size**1.5
        gains = placed(weights.input_gains / size, dtype)
        structured = HadamardCell(units, placed(weights.signs, dtype), weights.radius / size, gains)
        return Plan(structured, activation, spec.n_units, size, 1, 64 * size)

    packed = panels(weights.input_matrix, dtype)
    links: DenseLinks | SparseLinks
    if isinstance(weights, DenseWeights):
        links = DenseLinks(np.require(weights.matrix, requirements=("C", "W")), weights.radius)
        size = weights.matrix.nbytes
        cost = weights.matrix.size
        group = 16 if size > _SHARED_CACHE_BYTES else 4
    else:
        links = SparseLinks(panels(weights.sources, np.int32, dtype, 1), panels(weights.values, dtype, dtype, 1))
        size = links.sources.nbytes + links.values.nbytes
        cost = 8 * weights.values.size
        group = 8 if packed.nbytes > CACHE_BYTES else 1
    cost += packed.size + 32 * spec.n_units
    cell = MatrixCell(units, links, packed)
    return Plan(cell, activation, spec.n_units, padded_width(packed), group, cost, size + packed.nbytes)


def _delays(spec: DelaySpec) -> Plan:
    size = spec.span * spec.n_inputs
    cell = DelayCell(
        placed(np.pad(spec.factors.T, ((0, 0), (0, 16))), np.int32),
        len(spec.factors),
        spec.n_inputs,
        size,
        len(spec.factors),
    )
    return Plan(cell, "", len(spec.factors), size + 1, 1, 8 * spec.factors.size)


def _oscillators(spec: OscillatorSpec, dtype: DType) -> Plan:
    size = len(spec.direct)
    poles, gains, direct, input_weights = (placed(array, dtype) for array in vars(spec).values())
    cell = OscillatorCell(poles, gains, direct, input_weights, 2 * MODES * size, size)
    return Plan(cell, "", size, 1, 1, (40 + spec.n_inputs) * size)


def _kernel(measured: MeasuredKernel, activation: str, dtype: DType) -> Plan:
    spec = measured.spec
    cell, width = kernel_cell(measured, dtype)
    group = 8 if cell.unit_panels.nbytes > CACHE_BYTES and spec.units.shape[1] > 4 else 1
    n_features = len(spec.landmarks) or len(spec.units) or 2
    return Plan(cell, activation, n_features, width, group, cell.unit_panels.size + 64 * width)


def simple_plan(spec: ReservoirSpec | DelaySpec | OscillatorSpec | MeasuredKernel, dtype: DType) -> Plan | None:
    """None for a user's own activation, which cannot be traced."""
    if isinstance(spec, DelaySpec):
        return _delays(spec)
    if isinstance(spec, OscillatorSpec):
        return _oscillators(spec, dtype)
    if isinstance(spec, ReservoirSpec):
        return _reservoir(spec, spec.activation, dtype) if isinstance(spec.activation, str) else None
    activation = spec.spec.recursion.activation
    return _kernel(spec, activation, dtype) if isinstance(activation, str) else None
