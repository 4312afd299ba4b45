"""Cells that hold other cells, traced: several maps as one, and one map on each patch of a field.

An inner cell is handed some columns of wider tables, so it must not take a width from their shapes.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from ..base import DType
from ..specs import CompositeSpec, Fusable, PatchSpec, unit_gains
from .cells import DelayCell, Plan, placed, simple_plan
from .compiler import Run
from .oscillators import OscillatorCell
from .simd import Memory, Tracer, Value

# Compiling takes ever longer with more parts, and more kinds of part. Past these, each runs its own loop.
_MOST_PARTS = 12  # reservoirs and delay lines
_MOST_RUNS = 4  # runs of neighbouring parts that are alike


class Part(NamedTuple):
    """One cell of a composite. With `gains` it reads the features from `source` on, and without them the input."""

    cell: Any
    first: Any
    source: Any
    gains: Any


class CompositeCell(NamedTuple):
    """Each part works in place on its own columns. A run of parts that are alike is compiled once."""

    runs: Any
    n_inputs: Any
    passed_start: Any  # where in the scratch rows a part's input is put together

    def advance(self, xp: Tracer, activation: Any, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        passed = work.shifted(self.passed_start)
        for run, name in zip(self.runs, activation, strict=True):
            for part in run:
                width = part.gains.shape[0]
                for row in xp.range(0, count):
                    xp.copy(inputs[row], passed[row], xp.where(width > 0, 0, self.n_inputs))
                    for at in xp.spans(width, 1):
                        passed[row][at] = states[row][at + part.source] * part.gains[at]
                part.cell.advance(xp, name, states.shifted(part.first), passed, count, work)


class PatchCell(NamedTuple):
    inner: Any
    windows: Any
    state_size: Any  # of one patch
    passed_start: Any

    def states_of(self, state: Memory) -> Memory:
        """A row for each patch."""
        return replace(state, shape=(self.windows.shape[0], self.state_size))

    def advance(self, xp: Tracer, activation: Any, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        passed = work.shifted(self.passed_start)
        group = work.shape[0]
        for row in xp.range(0, count):
            for first in xp.range(0, self.windows.shape[0], group):
                patches = self.states_of(states[row]).part(first, group)
                for patch in xp.range(0, patches.shape[0]):
                    for place in xp.range(0, self.windows.shape[1]):
                        passed[patch][place] = inputs[row][self.windows[first + patch][place]]
                self.inner.advance(xp, activation, patches, passed, patches.shape[0], work)


def _next_cache_line(width: int) -> int:
    """Where scratch space can go on after `width` entries, on a new cache line."""
    return -(-width // 16) * 16


def _leaves(spec: Any, first: int, source: int, gains: NDArray[Any]) -> Iterator[tuple[Any, int, int, NDArray[Any]]]:
    """The reservoirs and delay lines within a spec, each with the fields of its `Part`."""
    if not isinstance(spec, CompositeSpec):
        yield spec, first, source, gains
        return
    for part in spec.parts:
        yield from _leaves(part, first, source, gains)
        if spec.layered:
            source = first
            gains = unit_gains(part)
        first += len(unit_gains(part))


def _composite(spec: CompositeSpec, dtype: DType) -> Plan | None:
    plans: list[Plan] = []
    parts: list[tuple[Any, Part]] = []
    n_features = len(unit_gains(spec))
    window_start = n_features
    leaves = list(_leaves(spec, 0, 0, np.empty(0)))
    if len(leaves) > _MOST_PARTS:
        return None
    n_inputs = leaves[0][0].n_inputs
    widest = max(leaf.n_inputs for leaf, *_ in leaves)
    for leaf, first, source, gains in leaves:
        leaf_plan = plan(leaf, dtype)
        if leaf_plan is None:
            return None
        cell = leaf_plan.cell
        if isinstance(cell, DelayCell | OscillatorCell):
            cell = cell._replace(window_start=window_start - first)
            window_start += cell.window_size
        plans.append(leaf_plan)
        parts.append(((leaf_plan.activation, typeof(cell)), Part(cell, first, source, placed(gains, dtype))))
    runs = [(name, Run(tuple(part for _, part in alike))) for (name, _), alike in groupby(parts, itemgetter(0))]
    if len(runs) > _MOST_RUNS:
        return None
    width = _next_cache_line(max(leaf_plan.work_width for leaf_plan in plans))
    cell = CompositeCell(tuple(run for _, run in runs), n_inputs, width)
    names = tuple(name for name, _ in runs)
    group = max(leaf_plan.group for leaf_plan in plans)
    cost = sum(leaf_plan.cost for leaf_plan in plans)
    return Plan(cell, names, n_features, width + widest, group, cost)


def _patches(spec: PatchSpec, dtype: DType) -> Plan | None:
    inner = plan(spec.inner, dtype)
    if inner is None:
        return None
    count, width = spec.windows.shape
    start = _next_cache_line(inner.work_width)
    cell = PatchCell(inner.cell, placed(spec.windows, np.int32), spec.state_size, start)
    return Plan(cell, inner.activation, count * spec.state_size, start + width, inner.group, count * inner.cost)


def plan(spec: Fusable, dtype: DType) -> Plan | None:
    """None where any part has a user's own activation, or there are too many parts."""
    if isinstance(spec, PatchSpec):
        return _patches(spec, dtype)
    return _composite(spec, dtype) if isinstance(spec, CompositeSpec) else simple_plan(spec, dtype)
