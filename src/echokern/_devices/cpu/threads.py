"""Share work between the cores.

The compiled loops are serial and release the GIL. A plain thread pool over them, unlike Numba's
`prange`, survives forks and calls from several threads at once.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock, get_ident
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

# Below this much arithmetic, waking another of our threads takes longer than the work.
_WORTH_A_THREAD = 8e6
# BLAS's threads spin for tens of milliseconds after a job, in the way of ours.
_WORTH_BLAS_THREADS = 2e9


def n_threads() -> int:
    """The cores this process may use, or NUMBA_NUM_THREADS, which joblib sets in its workers."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), "echokern")


class _Blas:
    """Holds BLAS to one thread for as long as any of our threads is in the middle of small work."""

    def __init__(self) -> None:
        self._controller, self._lock = ThreadpoolController().select(user_api="blas"), Lock()
        self._small: set[int] = set()
        self._limit: Any = None

    def mark(self, small: bool) -> bool:
        """Say whether this thread's work is small, and return whether it was."""
        with self._lock:
            before = get_ident() in self._small
            (self._small.add if small else self._small.discard)(get_ident())
            if self._small and not self._limit:
                self._limit = self._controller.limit(limits=1)
            elif self._limit and not self._small:
                self._limit.restore_original_limits()
                self._limit = None
            return before


_blas = cache(_Blas)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas.cache_clear)


@contextmanager
def blas_threads_for(work: float) -> Iterator[None]:
    """Keep small BLAS and LAPACK calls on one thread. The innermost use decides."""
    before = _blas().mark(work < _WORTH_BLAS_THREADS)
    try:
        yield
    finally:
        _blas().mark(before)


def n_shares(n_items: int, work: float) -> int:
    return max(1, min(n_threads(), n_items, int(work / _WORTH_A_THREAD)))


def split(n_items: int, n: int) -> list[slice]:
    return [slice(n_items * i // n, n_items * (i + 1) // n) for i in range(n)]


def share(jobs: Sequence[Callable[[], None]], release: Callable[[], None] = lambda: None) -> None:
    """Run the jobs at once, the first on this thread. `release` tells the others that it has ended."""
    try:
        futures = [_pool().submit(job) for job in jobs[1:]]
        jobs[0]()
    finally:
        release()
    for future in futures:
        future.result()
