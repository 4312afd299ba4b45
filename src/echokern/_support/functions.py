"""What the layers that call a user's prior, and those that save it, have in common."""

from collections.abc import Callable
from functools import partial
from typing import Any


class PriorError(ValueError):
    """A prior is missing, has failed, or is not the one that a model was fitted with."""


def qualified_name(function: Callable[..., Any]) -> str:
    """With its module. An object that can be called goes by its class's."""
    if isinstance(function, partial):
        return qualified_name(function.func)
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None)
    return f"{module}.{named.__qualname__}" if module else str(named.__qualname__)
