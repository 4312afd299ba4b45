"""Limit BLAS's threads while our work runs, and give the caller's settings back afterwards."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock, get_ident, local
from typing import Any

import scipy.linalg  # noqa: F401  # loads SciPy's BLAS, which is a library apart from NumPy's
from threadpoolctl import ThreadpoolController

from .cores import idle_cores

# BLAS's threads spin for tens of milliseconds after a job, in the way of ours.
_WORTH_BLAS_THREADS = 2e9


@cache
def _libraries() -> list[Any]:
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if library.num_threads is not None]


def _is_per_thread(library: Any) -> bool:
    """Whether threadpoolctl's limit reaches only the thread that sets it. Windows' OpenMP has one for the process."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp" and sys.platform != "win32"
    return library.internal_api == "mkl"


class _Setting:
    """The thread counts of some libraries, held to the least limit of the threads that share them."""

    def __init__(self, per_thread: bool) -> None:
        self._libraries = [library for library in _libraries() if _is_per_thread(library) == per_thread]
        self._limits: dict[int, int] = {}
        self._usual: list[int] = []
        self._applied: list[int] = []

    def limit(self, count: int | None) -> None:
        """Set this thread's limit, or lift it."""
        if not self._libraries:
            return
        if not self._limits:
            self._usual = self._applied = [library.num_threads for library in self._libraries]
        if count is None:
            self._limits.pop(get_ident(), None)
        else:
            self._limits[get_ident()] = count
        counts = [min([usual, *self._limits.values()]) for usual in self._usual]
        if counts == self._applied:
            return
        self._applied = counts
        for library, each in zip(self._libraries, counts, strict=True):
            library.set_num_threads(each)
            if library.internal_api == "openblas":
                # threadpoolctl heeds only the thread that set a limit, until that one lets go.
                library.clear_controlling_thread()

    def forget_other_threads(self) -> None:
        if self._limits:
            own = self._limits.get(get_ident())
            self._limits = {get_ident(): 1}
            self.limit(own)


class _ThreadLimit(local):
    """Each thread's own limit, and its own setting of the libraries that have one for each thread."""

    def __init__(self) -> None:
        self.count: int | None = None
        self.setting = _Setting(per_thread=True)


class _Limits:
    def __init__(self) -> None:
        self.thread = _ThreadLimit()
        self._shared = _Setting(per_thread=False)
        self._lock = Lock()

    def set(self, count: int | None) -> None:
        if count != self.thread.count:
            self.thread.count = count
            self.thread.setting.limit(count)
            with self._lock:
                self._shared.limit(count)

    def after_fork(self) -> None:
        self._lock = Lock()
        self._shared.forget_other_threads()


_LIMITS = _Limits()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LIMITS.after_fork)


@contextmanager
def _limited(count: int) -> Iterator[None]:
    before = _LIMITS.thread.count
    _LIMITS.set(count)
    try:
        yield
    finally:
        _LIMITS.set(before)


def blas_threads_for(work: float) -> AbstractContextManager[None]:
    """Keep small BLAS and LAPACK calls on one thread, and large ones on the idle cores. The innermost use decides."""
    idle = idle_cores()  # asked for small work too, so that the measure is fresh when large work comes
    return _limited(1 if work < _WORTH_BLAS_THREADS else idle)


@contextmanager
def blas_on_idle_cores() -> Iterator[None]:
    """For work of any size, in NumPy's operators. A lower limit around it stays."""
    idle = idle_cores()
    with _limited(min(idle, _LIMITS.thread.count or idle)):
        yield
