"""Where a batch of independent jobs runs: here, one after another, unless a cluster is in use."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

DISTRIBUTOR: ContextVar[Callable[..., Iterable[Any]] | None] = ContextVar("spreader", default=None)


def distribute[Shared, Job, Result](
    function: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]
) -> Iterable[Result]:
    """`function(shared, job)` for each job, in order, each as soon as it is ready."""
    distributor = DISTRIBUTOR.get()
    return distributor(function, shared, jobs) if distributor else map(partial(function, shared), jobs)
