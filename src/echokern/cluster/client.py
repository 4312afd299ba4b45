"""Connect to a cluster, and put values and work on it."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import dask
from distributed import Client

_SECONDS_TO_CONNECT = 10


def connected(address: str) -> Client:
    """A client of a cluster that has workers. Without any, a search would wait for ever."""
    client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
    except TimeoutError:
        client.close()
        raise OSError(f"The cluster at {address} has no workers.") from None
    return client


def _identity(value: Any) -> Any:
    return value


def boxed(value: Any) -> Callable[[], Any]:
    """A function that returns the value. Dask passes it on whole, where it would take a list or a tuple apart."""
    return partial(_identity, value)


def on_worker(client: Client, value: Any) -> Any:
    """A future of the value. Unlike scattered data, it comes back if its worker dies."""
    return client.submit(boxed(value), key=f"echokern-{uuid4().hex}")


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def compute(client: Client, tasks: Any) -> Any:
    """The result of a task, or the results of a list of them."""
    return client.gather(client.compute(tasks))
