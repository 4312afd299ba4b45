"""Where a batch of independent jobs runs: here, one after another, unless a cluster is in use."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

SPREADER: ContextVar[Callable[..., Iterable[Any]] | None] = ContextVar("spreader", default=None)


def spread(function: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]) -> Iterable[Result]:
    """`function(shared, job)` for each job, in order, each as soon as it is ready."""
    spreader = SPREADER.get()
    return spreader(function, shared, jobs) if spreader else map(partial(function, shared), jobs)
