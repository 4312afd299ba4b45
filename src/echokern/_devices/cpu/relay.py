"""Let idle cores help with the matrix products inside every step of a sequential loop.

A step is too short to wake a thread, so helpers poll a board of three counters: tickets issued,
taken and done. A ticket is a few rows of a product. The leader takes tickets too and never waits
for a helper to turn up, so a helper that is late, or has no core, changes only the speed. Whoever
has polled for long in vain offers its core to other threads, one of which it may be waiting for.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numpy.typing import NDArray

from .products import aligned
from .simd import Memory, Tracer, Value, Variable

# The counters' places on the board, on separate cache lines.
_ISSUED = 0  # tickets that the leader has issued
_TAKEN = 8  # those that a thread has started on
_DONE = 16  # those that are finished
_CLOSED = -1  # as the count of issued tickets, this sends the helpers away
_PATIENCE = 1 << 14  # polls, which take some microseconds

if sys.platform == "win32":
    _yield_core = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_core = ctypes.CDLL(None).sched_yield
binding.add_symbol("echokern_yield", ctypes.cast(_yield_core, ctypes.c_void_p).value)


class Job(NamedTuple):
    n_parts: Value  # at least 1
    do: Callable[[Value], None]


def new_board() -> NDArray[Any]:
    return aligned((24,), np.int64)


def close(board: NDArray[Any]) -> None:
    board[_ISSUED : _ISSUED + 1] = _CLOSED


def _read(xp: Tracer, board: Memory, counter: int) -> Value:
    return Value(xp.builder, xp.builder.load_atomic(board.after(counter).pointer, "acquire", 8))


def _add(xp: Tracer, board: Memory, counter: int, amount: Any) -> None:
    xp.builder.atomic_rmw("add", board.after(counter).pointer, xp.index(amount).raw, "acq_rel")


def _take_tickets(xp: Tracer, board: Memory, wanted: Callable[[], Value], work: Callable[[Value], None]) -> None:
    """Do the work of any ticket that is issued, for as long as `wanted` holds."""
    yield_core = cgutils.get_or_insert_function(
        xp.builder.module, ir.FunctionType(ir.IntType(32), []), "echokern_yield"
    )
    polls = Variable(xp.index(0))
    for _ in xp.loop_while(wanted):
        ticket = _read(xp, board, _TAKEN)
        with xp.when(ticket < _read(xp, board, _ISSUED)):
            swap = xp.builder.cmpxchg(board.after(_TAKEN).pointer, ticket.raw, (ticket + 1).raw, "acq_rel", "acquire")
            with xp.when(ticket.new(xp.builder.extract_value(swap, 1))):
                work(ticket)
                _add(xp, board, _DONE, 1)
            polls.value = xp.index(0)
        polls.value += 1
        with xp.when(polls.value > _PATIENCE):
            xp.builder.call(yield_core, [])


def lead(xp: Tracer, board: Memory, job: Job) -> None:
    """Return when each part of `job` has been done, by this thread or by helpers."""
    first = _read(xp, board, _ISSUED)
    _add(xp, board, _ISSUED, job.n_parts)

    def unfinished() -> Value:
        return _read(xp, board, _DONE) < _read(xp, board, _ISSUED)

    _take_tickets(xp, board, unfinished, lambda ticket: job.do(ticket - first))


def follow(xp: Tracer, board: Memory, jobs: list[Job]) -> None:
    """Help a leader who leads these jobs in turn, over and over, until the board is closed."""

    def work(ticket: Value) -> None:
        part = ticket % sum(job.n_parts for job in jobs)
        for job in jobs:
            with xp.when(xp.clip(part, 0, job.n_parts - 1).equals(part)):
                job.do(part)
            part = part - job.n_parts

    _take_tickets(xp, board, lambda: _read(xp, board, _ISSUED) > _CLOSED, work)
