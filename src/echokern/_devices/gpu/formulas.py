"""Turn the formulas that all devices share into Triton functions.

Triton compiles from source text. So a formula runs once on stand-ins that write down each
operation as a line of that text.
"""

import linecache
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice


def _operator(symbol: str, *, swap: bool = False) -> Callable[[_Term, Any], _Term]:
    def apply(self: _Term, other: Any) -> _Term:
        operands = (other, self) if swap else (self, other)
        return self.xp.write(f"{{}} {symbol} {{}}", *operands)

    return apply


class _Term:
    def __init__(self, xp: _Writer, name: str) -> None:
        self.xp = xp
        self.name = name

    __add__, __sub__, __mul__, __lt__, __gt__ = (_operator(symbol) for symbol in "+-*<>")
    __radd__, __rsub__, __rmul__ = (_operator(symbol, swap=True) for symbol in "+-*")

    # Triton's own division is approximate, and a cosine of equal vectors must be exactly 1.
    def __truediv__(self, other: Any) -> _Term:
        return self.xp.write("libdevice.div_rn({}, {})", self, other)

    def __rtruediv__(self, other: Any) -> _Term:
        return self.xp.write("libdevice.div_rn({}, {})", other, self)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def write(self, pattern: str, *operands: Any) -> _Term:
        # A bare number would be rounded to float32.
        texts = [x.name if isinstance(x, _Term) else f"tl.full((), {float(x)!r}, a0.dtype)" for x in operands]
        self.lines.append(f"    v{len(self.lines)} = {pattern.format(*texts)}\n")
        return _Term(self, f"v{len(self.lines) - 1}")

    def where(self, condition: _Term, yes: Any, no: Any) -> _Term:
        return self.write("tl.where({}, {}, {})", condition, yes, no)

    def sqrt(self, x: _Term) -> _Term:
        return self.write("libdevice.sqrt_rn({})", x)

    def sign(self, x: _Term) -> _Term:
        return self.where(x > 0, 1, self.where(x < 0, -1, x))

    def clip(self, x: _Term, low: Any, high: Any) -> _Term:
        x = x if low is None else self.where(x < low, low, x)
        return x if high is None else self.where(x > high, high, x)

    def __getattr__(self, name: str) -> Callable[[_Term], _Term]:
        return lambda x: self.write(f"libdevice.{name}({{}})", x)


@cache
def jitted(formula: Callable[..., Any], n_arguments: int = 1) -> Any:
    xp = _Writer()
    names = [f"a{i}" for i in range(n_arguments)]
    result = formula(xp, *(_Term(xp, name) for name in names))
    title = f"formula_{zlib.crc32(''.join(xp.lines).encode())}"  # Triton tells functions apart by name
    lines = [f"def {title}({', '.join(names)}):\n", *xp.lines, f"    return {result.name}\n"]
    file = f"<{title}>"
    linecache.cache[file] = (0, None, lines, file)
    scope: dict[str, Any] = {"tl": tl, "libdevice": libdevice, "__name__": __name__}
    exec(compile("".join(lines), file, "exec"), scope)
    return triton.jit(scope[title])
