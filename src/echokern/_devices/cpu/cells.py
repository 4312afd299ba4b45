"""One time step of each feature map, traced.

A cell holds a map's arrays in the layout that its step wants. `advance` moves the first `count`
rows of `states` one step along the matching rows of `inputs`, with `work` as scratch space.
Its fields are NumPy arrays when it is built, and their traced stand-ins inside its methods.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from ..activations import ACTIVATIONS
from ..base import DType
from ..specs import (
    CompositeSpec,
    DelaySpec,
    DenseWeights,
    Fusable,
    HadamardWeights,
    MeasuredKernel,
    ReservoirSpec,
    unit_gains,
)
from . import hadamard
from .compiler import Run
from .kernel_cell import kernel_cell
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

    factors: Any
    n_inputs: Any
    window_size: Any
    window_start: Any

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        n_features, degree = self.factors.shape
        n_inputs, window = self.n_inputs, work[0]
        window[self.window_size] = xp.constant(1.0)
        for row in xp.range(0, count):
            stored = states[row].after(self.window_start)
            xp.copy(inputs[row], window, n_inputs)
            xp.copy(stored, window.after(n_inputs), self.window_size - n_inputs)
            xp.copy(window, stored, self.window_size)
            for feature in xp.range(0, n_features):
                product = Variable(window[self.factors[feature][0]])
                for factor in xp.range(1, degree):
                    product.value *= window[self.factors[feature][factor]]
                states[row][feature] = product.value


class Part(NamedTuple):
    """One cell of a composite. With `gains` it reads the features from `source` on, and without them the input."""

    cell: Any
    first: Any
    source: Any
    gains: Any


class CompositeCell(NamedTuple):
    """Each part works in place on its own columns. A run of parts that are alike is compiled once."""

    runs: Any
    passed_start: Any  # where in the scratch rows a part's input is put together

    def advance(self, xp: Tracer, activation: Any, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        passed = work.shifted(self.passed_start)
        for run, name in zip(self.runs, activation, strict=True):
            for part in run:
                width = part.gains.shape[0]
                for row in xp.range(0, count):
                    xp.copy(inputs[row], passed[row], xp.where(width > 0, 0, inputs.shape[1]))
                    for at in xp.spans(width, 1):
                        passed[row][at] = states[row][at + part.source] * part.gains[at]
                part.cell.advance(xp, name, states.shifted(part.first), passed, count, work)


def _reservoir(spec: ReservoirSpec, activation: str, dtype: DType) -> Plan:
    weights = spec.weights
    units = Units(_placed(spec.bias, dtype), spec.gain, 1.0 - spec.leak, spec.n_units)
    if isinstance(weights, HadamardWeights):
        size = weights.signs.shape[1]  # three unnormalised transforms multiply by size**1.5
        gains = _placed(weights.input_gains / size, dtype)
        structured = HadamardCell(units, _placed(weights.signs, dtype), weights.radius / size, gains)
        return Plan(structured, activation, spec.n_units, size, 1, 64 * size)

    packed = panels(weights.input_matrix, dtype)
    links: DenseLinks | SparseLinks
    if isinstance(weights, DenseWeights):
        links = DenseLinks(np.require(weights.matrix, requirements=("C", "W")), weights.radius)
        size, cost = weights.matrix.nbytes, weights.matrix.size
        group = 16 if size > _SHARED_CACHE_BYTES else 4
    else:
        links = SparseLinks(panels(weights.sources, np.int32, dtype, 1), panels(weights.values, dtype, dtype, 1))
        size, cost = links.sources.nbytes + links.values.nbytes, 8 * weights.values.size
        group = 8 if packed.nbytes > CACHE_BYTES else 1
    cost += packed.size + 32 * spec.n_units
    cell = MatrixCell(units, links, packed)
    return Plan(cell, activation, spec.n_units, padded_width(packed), group, cost, size + packed.nbytes)


def _delays(spec: DelaySpec) -> Plan:
    size = spec.span * spec.n_inputs
    cell = DelayCell(_placed(spec.factors, np.int32), spec.n_inputs, size, len(spec.factors))
    return Plan(cell, "", len(spec.factors), size + 1, 1, 8 * spec.factors.size)


def _kernel(measured: MeasuredKernel, activation: str, dtype: DType) -> Plan:
    spec, (cell, width) = measured.spec, kernel_cell(measured, dtype)
    group = 8 if cell.unit_panels.nbytes > CACHE_BYTES and spec.units.shape[1] > 4 else 1
    return Plan(
        cell, activation, len(spec.landmarks) or len(spec.units) or 2, width, group, cell.unit_panels.size + 64 * width
    )


def _leaves(spec: Any, first: int, source: int, gains: NDArray[Any]) -> Iterator[tuple[Any, int, int, NDArray[Any]]]:
    """The reservoirs and delay lines within a spec, each with the fields of its `Part`."""
    if not isinstance(spec, CompositeSpec):
        yield spec, first, source, gains
        return
    for part in spec.parts:
        yield from _leaves(part, first, source, gains)
        if spec.layered:
            source, gains = first, unit_gains(part)
        first += len(unit_gains(part))


def _composite(spec: CompositeSpec, dtype: DType) -> Plan | None:
    plans, parts, n_features = list[Plan](), list[tuple[Any, Part]](), len(unit_gains(spec))
    window, widest = n_features, 0
    for leaf, first, source, gains in _leaves(spec, 0, 0, np.empty(0)):
        if not (own := plan(leaf, dtype)):
            return None
        cell, widest = own.cell, max(widest, leaf.n_inputs)
        if isinstance(cell, DelayCell):
            cell, window = cell._replace(window_start=window - first), window + cell.window_size
        plans.append(own)
        parts.append(((own.activation, typeof(cell)), Part(cell, first, source, _placed(gains, dtype))))
    runs = [(name, Run(tuple(part for _, part in alike))) for (name, _), alike in groupby(parts, itemgetter(0))]
    width = -(-max(own.work_width for own in plans) // 16) * 16
    cell, names = CompositeCell(tuple(run for _, run in runs), width), tuple(name for name, _ in runs)
    return Plan(
        cell, names, n_features, width + widest, max(own.group for own in plans), sum(own.cost for own in plans)
    )


def plan(spec: Fusable, dtype: DType) -> Plan | None:
    """None for a user's own activation, which cannot be traced."""
    if isinstance(spec, CompositeSpec):
        return _composite(spec, dtype)
    if isinstance(spec, DelaySpec):
        return _delays(spec)
    if isinstance(spec, ReservoirSpec):
        return _reservoir(spec, spec.activation, dtype) if isinstance(spec.activation, str) else None
    activation = spec.spec.recursion.activation
    return _kernel(spec, activation, dtype) if isinstance(activation, str) else None
