"""The two fused time loops, for any cell: driven by inputs, and closed through a linear readout."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import Array, DType, LinearReadout, Loops, PatchReadout
from . import relay
from .cells import CACHE_BYTES, MatrixCell, Plan
from .compiler import traced
from .nested_cells import PatchCell
from .products import SUMS_AT_ONCE, dot_products, padded_rows
from .relay import Job
from .simd import Memory, Tracer, Value, Variable
from .threads import n_shares, n_threads, share, split

_PARTS, _MOST_HELPERS = 12, 3
_WORTH_PREPARING = 32  # steps
# The start of each piece of a series is run twice, and in several calls. So it needs this many rows and this much work.
_SHORTEST_PIECE, _WORTH_A_PIECE = 200, 30_000_000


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


def _read_out(
    xp: Tracer, readout: LinearReadout, sizes: Any, members: Memory, rows: Memory, count: Value, sums: Any
) -> None:
    for weights, length, values, out in zip(readout[:2], sizes, (members, rows), sums, strict=True):
        dot_products(xp, weights, length, values, count, out)


def _read_patches(
    xp: Tracer, cell: PatchCell, readout: PatchReadout, members: Memory, rows: Memory, count: Value, sums: Memory
) -> None:
    """Into `sums[0]`. `sums[1]` holds every patch's predictions meanwhile, and is left at zero."""
    n_readouts, size, n_features = readout.on_features.shape
    for row in xp.range(0, count):
        states, predictions = cell.states_of(members[row]), sums[1].after(row)
        for patch in xp.range(0, states.shape[0]):
            own, out = xp.clip(patch, None, n_readouts - 1), predictions.shifted(patch * size)
            dot_products(xp, readout.on_features[own], n_features, states.after(patch), xp.index(1), out)
            for place in xp.range(0, readout.windows.shape[1]):
                value = rows[row][readout.windows[patch][place]]
                for column in xp.range(0, size):
                    out[0][column] = out[0][column] + readout.on_inputs[own][column][place] * value
        for column in xp.range(0, readout.sources.shape[0]):
            sums[0][row][column] = predictions[0][readout.sources[column]]
        for at in xp.spans(readout.sources.shape[0], 1):
            predictions[0][at] = xp.zeros(at.lanes)


def _jobs(
    xp: Tracer, cell: Any, readout: LinearReadout, sizes: Any, states: Memory, rows: Memory, sums: Memory, work: Memory
) -> list[Job]:
    """One step's products for a single state: the cell's, if it has any, and then the readout's."""
    one = xp.index(1)

    def in_parts(n_items: Value, unit: int, do: Callable[[Value, Value], None]) -> Job:
        size = (n_items + (_PARTS * unit - 1)) // (_PARTS * unit) * unit
        return Job((n_items + size - 1) // size, lambda part: do(part * size, size))

    def read(first: Value, size: Value) -> None:
        some = LinearReadout(*(each.part(first, size) for each in readout))
        _read_out(xp, some, sizes, states, rows, one, [sums[i].shifted(first) for i in range(2)])

    reading = in_parts(readout.intercept.shape[0], SUMS_AT_ONCE, read)
    if not isinstance(cell, MatrixCell):
        return [reading]
    return [
        in_parts(cell.input_panels.shape[0], 4, lambda first, size: cell.mix(xp, first, size, states, rows, one, work)),
        reading,
    ]


def _help(xp: Tracer, board: Memory, *arguments: Any) -> None:
    relay.follow(xp, board, _jobs(xp, *arguments))


def _closed_loop(
    xp: Tracer,
    activation: str,
    cell: Any,
    readout: Any,
    sizes: Any,
    states: Memory,
    rows: Memory,
    sums: Memory,
    work: Memory,
    last: Memory,
    known: Memory,
    out: Memory,
    board: Memory | None = None,
) -> None:
    """`sizes` is how many of the features and of the inputs the readout sees. A `board` is for a single state."""
    group, n_outputs = rows.shape[0], last.shape[1]
    jobs = [] if board is None else _jobs(xp, cell, readout, sizes, states, rows, sums, work)
    for first in xp.range(0, states.shape[0], group):
        members = states.part(first, group)
        count = members.shape[0] if board is None else xp.index(1)
        for lane in xp.range(0, count):
            xp.copy(last[first + lane], rows[lane], n_outputs)
        for t in xp.range(0, out.shape[1]):
            for lane in xp.range(0, count):
                xp.copy(known[first + lane][t], rows[lane].after(n_outputs), known.shape[2])
            if board is not None and isinstance(cell, MatrixCell):
                relay.lead(xp, board, jobs[0])
                cell.finish(xp, activation, members, count, work)
            else:
                cell.advance(xp, activation, members, rows, count, work)
            if board is not None:
                relay.lead(xp, board, jobs[-1])
            elif isinstance(readout, PatchReadout):
                _read_patches(xp, cell, readout, members, rows, count, sums)
            else:
                _read_out(xp, readout, sizes, members, rows, count, [sums[0], sums[1]])
            for lane in xp.range(0, count):
                for at in xp.spans(n_outputs, 1):
                    prediction = sums[0][lane][at] + sums[1][lane][at] + readout.intercept[at]
                    rows[lane][at] = out[first + lane][t][at] = prediction


def _copied(rows: Array, padded: bool) -> Array:
    if not padded:
        return rows.copy()
    copy = padded_rows(len(rows), rows.shape[1], rows.dtype)
    copy[:, : rows.shape[1]] = rows
    return copy


class CompiledLoops(Loops):
    """Rows are aligned with the cache only for runs that are long enough to repay it."""

    def __init__(self, plan: Plan, dtype: DType) -> None:
        self._plan, self._dtype = plan, dtype
        self.lanes = plan.group * n_threads()
        self.shortest_piece = max(_SHORTEST_PIECE, _WORTH_A_PIECE // plan.cost)

    def _scratch(self, group: int, n_inputs: int, padded: bool) -> tuple[Array, Array]:
        shape = max(group, self._plan.group), self._plan.work_width
        work = padded_rows(*shape, self._dtype) if padded else np.zeros(shape, self._dtype)
        return np.zeros((group, n_inputs), self._dtype), work

    def _scan_here(self, states: Array, inputs: Array, starts: Any, lengths: Any, out: Array, column: int) -> Array:
        """On this thread, for lengths that descend."""
        plan, long = self._plan, len(states) * lengths[0] >= _WORTH_PREPARING
        moved, out = _copied(states, long), np.empty((0, 0), self._dtype) if out is None else out
        scratch = self._scratch(plan.group, inputs.shape[1], long)
        traced(_scan, self._dtype, plan.activation)(
            plan.cell, moved, inputs, starts, lengths, out, column, plan.n_features, *scratch
        )
        return np.ascontiguousarray(moved[:, : states.shape[1]])

    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array:
        if len(states) == 1:
            return self._scan_here(states, inputs, starts, lengths, out, column)
        order, result = np.argsort(-lengths, kind="stable"), np.empty_like(states)

        def run(items: slice) -> None:
            mine = order[items]
            result[mine] = self._scan_here(states[mine], inputs, starts[mine], lengths[mine], out, column)

        # Deal the sequences out like cards, so that each share has long and short ones.
        n = n_shares(len(states), int(lengths.sum()) * self._plan.cost)
        share([partial(run, slice(i, None, n)) for i in range(n)])
        return result

    def closed_loop(self, readout: LinearReadout | PatchReadout, states: Array, last: Array, known: Array) -> Array:
        plan, loop = self._plan, traced(_closed_loop, self._dtype, self._plan.activation)
        n_starts, horizon, n_known = known.shape
        n_outputs = n_sums = last.shape[1]
        long, linear = n_starts * horizon >= _WORTH_PREPARING, isinstance(readout, LinearReadout)
        if isinstance(readout, PatchReadout):
            if n_shares(len(readout.windows), plan.cost) > n_starts:
                return None  # the general loop shares so wide a field's patches between the cores
            n_sums = len(readout.windows) * readout.on_features.shape[1]
        group = min(n_starts, max(plan.group, 16 if readout.on_features.nbytes > CACHE_BYTES else 4))
        sizes, out = (plan.n_features, n_outputs + n_known), np.empty((n_starts, horizon, n_outputs), self._dtype)
        if long and linear:
            readout = readout._replace(on_features=_copied(readout.on_features, True))
            sizes = sizes[0], sizes[1] * bool(readout.on_inputs.any())

        def run(mine: slice, n_helpers: int = 0) -> None:
            rows, work = self._scratch(group, n_outputs + n_known, long)
            sums = np.zeros((2, group, n_sums), self._dtype)
            common = plan.cell, readout, sizes, _copied(states[mine], long), rows, sums, work
            arguments = *common, last[mine], known[mine], out[mine]
            if not n_helpers:
                return loop(*arguments)
            board = relay.new_board()
            helpers = [partial(traced(_help, self._dtype), board, *common)] * n_helpers
            share([partial(loop, *arguments, board), *helpers], partial(relay.close, board))

        if long and linear and n_starts == 1 and readout.on_features.nbytes + plan.shared_bytes > 2 * CACHE_BYTES:
            # One core cannot fetch so many weights as fast as it can multiply.
            run(slice(None), min(n_threads() - 1, _MOST_HELPERS))
        else:
            n = n_shares(n_starts, n_starts * horizon * (plan.cost + readout.on_features.size))
            share([partial(run, mine) for mine in split(n_starts, n)])
        return out
