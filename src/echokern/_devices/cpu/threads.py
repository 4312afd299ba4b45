"""Share work between the cores.

The compiled loops are serial and release the GIL. A plain thread pool over them, unlike Numba's
`prange`, survives forks and calls from several threads at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba


def n_threads() -> int:
    """The cores this process may use, or NUMBA_NUM_THREADS, which joblib sets in its workers."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), "echokern")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(work: Callable[[slice], None], shares: list[slice]) -> None:
    """Call `work` on all the shares at once."""
    futures = [_pool().submit(work, items) for items in shares[1:]]
    work(shares[0])
    for future in futures:
        future.result()
