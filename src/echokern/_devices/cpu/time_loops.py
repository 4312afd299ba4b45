"""The two fused time loops, traced, for any cell: driven by inputs, and closed through a linear readout."""

from collections.abc import Callable
from typing import Any

from ..base import LinearReadout, PatchReadout
from . import relay
from .cells import MatrixCell
from .nested_cells import PatchCell
from .products import SUMS_AT_ONCE, dot_products
from .relay import Job
from .simd import Memory, Tracer, Value, Variable

_PARTS = 12  # of a product that several cores share


def scan(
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
        members = states.part(first, group)
        lane_starts = starts.after(first)
        lane_lengths = lengths.after(first)
        # Lengths descend, so the sequences still running are always the first few.
        running = Variable(members.shape[0])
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
        states = cell.states_of(members[row])
        predictions = sums[1].after(row)
        for patch in xp.range(0, states.shape[0]):
            own = xp.clip(patch, None, n_readouts - 1)
            out = predictions.shifted(patch * size)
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

    def mix(first: Value, size: Value) -> None:
        cell.mix(xp, first, size, states, rows, one, work)

    return [in_parts(cell.input_panels.shape[0], 4, mix), reading]


def help_closed_loop(xp: Tracer, board: Memory, *arguments: Any) -> None:
    relay.follow(xp, board, _jobs(xp, *arguments))


def closed_loop(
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
    group = rows.shape[0]
    n_outputs = last.shape[1]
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
