"""The two fused time loops, for any cell: driven by inputs, and closed through a linear readout."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import Array, DType, LinearReadout, Loops
from . import relay
from .cells import CACHE_BYTES, Plan
from .compiler import traced
from .products import dot_products, padded_rows
from .relay import Job
from .simd import Memory, Tracer, Value, Variable
from .threads import n_shares, n_threads, share, split

_OUTPUTS_PER_PART = 4
_MOST_HELPERS = 3


def _scan(
    xp: Tracer,
    activation: str,
    cell: Any,
    states: Memory,
    inputs: Memory,
    starts: Memory,
    lengths: Memory,
    out: Memory,
    column: Value,
    n_features: Value,
    rows: Memory,
    work: Memory,
) -> None:
    group = rows.shape[0]
    for first in xp.range(0, states.shape[0], group):
        members, lane_starts, lane_lengths = states.after(first), starts.after(first), lengths.after(first)
        # Lengths descend, so the sequences still running are always the first few.
        running = Variable(xp.clip(members.shape[0], None, group))
        for t in xp.range(0, lane_lengths[0]):
            for _ in xp.loop_while(lambda: lane_lengths[running.value - 1] <= t):  # noqa: B023
                running.value -= 1
            for lane in xp.range(0, running.value):
                xp.copy(inputs[lane_starts[lane] + t], rows[lane], inputs.shape[1])
            cell.advance(xp, activation, members, rows, running.value, work)
            with xp.when(out.shape[0] > 0):
                for lane in xp.range(0, running.value):
                    xp.copy(members[lane], out[lane_starts[lane] + t].after(column), n_features)


def _readout_parts(xp: Tracer, weights: Memory, n_features: Value, states: Memory, sums: Memory) -> tuple[Value, Job]:
    """The readout of a single state, in parts of a few outputs each."""

    def job(part: Value) -> None:
        first = part * _OUTPUTS_PER_PART
        rows = weights.after(first)
        rows = replace(rows, shape=(xp.clip(rows.shape[0], None, _OUTPUTS_PER_PART), rows.shape[1]))
        out = replace(sums[0], pointer=sums[0][0].after(first).pointer)
        dot_products(xp, rows, n_features, states, xp.index(1), out)

    return (weights.shape[0] + (_OUTPUTS_PER_PART - 1)) // _OUTPUTS_PER_PART, job


def _help(xp: Tracer, board: Memory, weights: Memory, n_features: Value, states: Memory, sums: Memory) -> None:
    relay.follow(xp, board, *_readout_parts(xp, weights, n_features, states, sums))


def _closed_loop(
    xp: Tracer,
    activation: str,
    cell: Any,
    readout: LinearReadout,
    states: Memory,
    last: Memory,
    known: Memory,
    out: Memory,
    n_features: Value,
    rows: Memory,
    sums: Memory,
    work: Memory,
    board: Memory,
) -> None:
    group, n_outputs = rows.shape[0], last.shape[1]
    for first in xp.range(0, states.shape[0], group):
        members = states.after(first)
        count = xp.clip(members.shape[0], None, group)
        for lane in xp.range(0, count):
            xp.copy(last[first + lane], rows[lane], n_outputs)
        for t in xp.range(0, out.shape[1]):
            for lane in xp.range(0, count):
                xp.copy(known[first + lane][t], rows[lane].after(n_outputs), known.shape[2])
            cell.advance(xp, activation, members, rows, count, work)
            with xp.when(board.shape[0] > 0):
                relay.lead(xp, board, *_readout_parts(xp, readout.on_features, n_features, states, sums))
            with xp.when(board.shape[0].equals(0)):
                dot_products(xp, readout.on_features, n_features, members, count, sums[0])
            dot_products(xp, readout.on_inputs, rows.shape[1], rows, count, sums[1])
            for lane in xp.range(0, count):
                for at in xp.spans(n_outputs, 1):
                    prediction = sums[0][lane][at] + sums[1][lane][at] + readout.intercept[at]
                    rows[lane][at] = out[first + lane][t][at] = prediction


def _padded(rows: Array) -> Array:
    copy = padded_rows(len(rows), rows.shape[1], rows.dtype)
    copy[:, : rows.shape[1]] = rows
    return copy


class CompiledLoops(Loops):
    def __init__(self, plan: Plan, dtype: DType) -> None:
        self._plan, self._dtype = plan, dtype
        self.lanes = plan.group * n_threads()

    def _scratch(self, group: int, n_inputs: int) -> tuple[Array, Array]:
        return np.zeros((group, n_inputs), self._dtype), padded_rows(group, self._plan.work_width, self._dtype)

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        plan, loop = self._plan, traced(_scan, self._dtype, self._plan.activation)
        order = np.argsort(-lengths, kind="stable")
        out = np.empty((0, 0), self._dtype) if out is None else out
        result = np.empty_like(states)

        def run(items: slice) -> None:
            mine = order[items]
            local = _padded(states[mine])
            scratch = self._scratch(plan.group, inputs.shape[1])
            loop(plan.cell, local, inputs, starts[mine], lengths[mine], out, column, plan.n_features, *scratch)
            result[mine] = local[:, : states.shape[1]]

        # Deal the sequences out like cards, so that each share has long and short ones.
        n = n_shares(len(states), int(lengths.sum()) * plan.cost)
        share([partial(run, slice(i, None, n)) for i in range(n)])
        return result

    def closed_loop(self, readout: LinearReadout, states: Array, last: Array, known: Array) -> Array:
        plan, loop = self._plan, traced(_closed_loop, self._dtype, self._plan.activation)
        n_starts, horizon, n_known = known.shape
        n_outputs = last.shape[1]
        group = min(n_starts, max(plan.group, 16 if readout.on_features.nbytes > CACHE_BYTES else 4))
        readout = readout._replace(on_features=_padded(readout.on_features))
        out = np.empty((n_starts, horizon, n_outputs), self._dtype)

        def run(mine: slice, n_helpers: int = 0) -> None:
            rows, work = self._scratch(group, n_outputs + n_known)
            local, sums = _padded(states[mine]), np.zeros((2, group, n_outputs), self._dtype)
            board = relay.new_board() if n_helpers else np.empty(0, np.int64)
            arrays = local, last[mine], known[mine], out[mine], plan.n_features, rows, sums, work, board
            helper = partial(traced(_help, self._dtype), board, readout.on_features, plan.n_features, local, sums)
            share([partial(loop, plan.cell, readout, *arrays), *[helper] * n_helpers], partial(relay.close, board))

        n = n_shares(n_starts, n_starts * horizon * (plan.cost + readout.on_features.size))
        if n_starts == 1 and horizon >= 32 and readout.on_features.nbytes > 2 * CACHE_BYTES:
            # One core cannot fetch so large a readout as fast as it can multiply.
            run(slice(None), min(n_threads() - 1, _MOST_HELPERS, (n_outputs - 1) // _OUTPUTS_PER_PART))
        else:
            share([partial(run, mine) for mine in split(n_starts, n)])
        return out
