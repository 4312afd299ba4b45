"""Share work between the cores.

The compiled loops are serial and release the GIL. A plain thread pool over them, unlike Numba's
`prange`, survives forks and calls from several threads at once.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import repeat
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
        self.reset()

    def reset(self) -> None:
        self._lock, self._small, self._usual = Lock(), set[int](), list[int]()

    @cached_property
    def _libraries(self) -> list[Any]:
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def _set(self, counts: Iterable[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=False):
            library.set_num_threads(count)
            # From 3.8 on, threadpoolctl heeds only the thread that set a limit, until that one lets go.
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread()

    def mark(self, small: bool) -> bool:
        """Say whether this thread's work is small, and return whether it was."""
        with self._lock:
            before, held = get_ident() in self._small, bool(self._small)
            (self._small.add if small else self._small.discard)(get_ident())
            if self._small and not held:
                self._usual = [library.num_threads for library in self._libraries]
                self._set(repeat(1))
            elif held and not self._small:
                self._set(self._usual)
            return before


_BLAS = _Blas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_BLAS.reset)


@contextmanager
def blas_threads_for(work: float) -> Iterator[None]:
    """Keep small BLAS and LAPACK calls on one thread. The innermost use decides."""
    before = _BLAS.mark(work < _WORTH_BLAS_THREADS)
    try:
        yield
    finally:
        _BLAS.mark(before)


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
