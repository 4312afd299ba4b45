"""Compile loops on first use, and keep the machine code on disk."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from .code_cache import keep_on_disk
from .elementary import Elementary
from .simd import REGISTER_BYTES, Memory, Value

_TRACED: dict[str, tuple[Callable[..., None], int, tuple[Any, ...]]] = {}


@cache
def _fingerprint() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return f"{digest.hexdigest()[:12]}_{REGISTER_BYTES}"


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's compiled form of `function`, free of the GIL."""
    if config.DISABLE_JIT:
        raise ValueError("echokern's loops only run compiled. Unset NUMBA_DISABLE_JIT.")
    # Numba names its cache files after the function, and misses edits to what the function calls.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    dispatcher = njit(nogil=True, error_model="numpy")(function)
    keep_on_disk(dispatcher)
    return dispatcher


class Run(NamedTuple):
    """Items of one type. Its stand-in is a run-time loop over them, so the loop's body is compiled once."""

    items: tuple[Any, ...]


def _each(context: Any, xp: Elementary, kind: Any, raw: Any) -> Iterator[Any]:
    items = cgutils.alloca_once_value(xp.builder, raw)
    for i in xp.range(0, kind.count):
        yield _stand_in(context, xp, kind.dtype, xp.builder.load(xp.builder.gep(items, [xp.index(0).raw, i.raw])))


def _stand_in(context: Any, xp: Elementary, kind: Any, raw: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("Traced loops take C-contiguous arrays.")
        array = context.make_array(kind)(context, xp.builder, raw)
        shape = tuple(xp.index(0).new(xp.builder.extract_value(array.shape, i)) for i in range(kind.ndim))
        return Memory(xp, array.data, context.get_data_type(kind.dtype), shape)
    if getattr(kind, "instance_class", None) is Run:
        return _each(context, xp, kind[0], xp.builder.extract_value(raw, 0))
    if isinstance(kind, types.BaseTuple):
        items = [_stand_in(context, xp, k, xp.builder.extract_value(raw, i)) for i, k in enumerate(kind)]
        return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else items
    value = Value(xp.builder, raw)
    return value.to(xp.element) if isinstance(kind, types.Float) else value


@intrinsic(prefer_literal=True)
def _trace(typing_context: Any, name: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function, bits, constants = _TRACED[name.literal_value]
        xp = Elementary(builder, bits)
        function(xp, *constants, *_stand_in(context, xp, arguments, values[1]))

    return types.void(name, arguments), emit


def _entry(function: Callable[..., None], dtype: np.dtype[Any], *constants: str | tuple[str, ...]) -> Any:
    name = f"{function.__name__}_{dtype.name}_{hashlib.sha256(repr(constants).encode()).hexdigest()[:12]}"
    _TRACED[name] = function, dtype.itemsize * 8, constants

    def entry(*arguments: Any) -> None:
        _trace(name, arguments)

    entry.__name__ = name
    return entry


@cache
def traced(
    function: Callable[..., None], dtype: np.dtype[Any], *constants: str | tuple[str, ...]
) -> Callable[..., None]:
    """Compile `function(xp, *constants, *arguments)`, to be called with the arguments alone.

    Arguments are arrays, numbers and named tuples of them. `function` sees them as `Memory`,
    `Value` and the same named tuples, and computes in `dtype`.
    """
    return compiled(_entry(function, dtype, *constants))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled functions call this one."""
    return register_jitable(error_model="numpy")(function)


def traced_subroutine(function: Callable[..., None]) -> Callable[..., None]:
    """Like `traced`, in float64, but for compiled functions to call."""
    return subroutine(_entry(function, np.dtype(float)))
