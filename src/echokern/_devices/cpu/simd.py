"""Explicit vector arithmetic for Numba, written as ordinary Python.

LLVM does not vectorise short butterflies, calls to `erf` or register-blocked products on its own.
So the CPU's inner loops are *traced*: a Python function runs once, at compile time, on the
stand-ins below, and each operation on them emits an instruction. Python's own `for` and `if` are
therefore unrolled or decided at compile time; `Tracer.range` and `Tracer.when` act at run time.
The instructions are generic, and LLVM lowers them for whichever processor it finds.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

WIDE_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
REGISTER_BYTES = 64 if WIDE_REGISTERS else 32

INDEX = ir.IntType(64)
_INT32 = ir.IntType(32)
_NAMES = {"float": "f32", "double": "f64"}


def _element(kind: Any) -> Any:
    return getattr(kind, "element", kind)


def _is_float(kind: Any) -> bool:
    return not isinstance(_element(kind), ir.IntType)


def _bits(kind: Any) -> int:
    element = _element(kind)
    return {"float": 32, "double": 64}.get(str(element)) or element.width


def _shaped(element: Any, like: Any) -> Any:
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def _call(builder: Any, name: str, kind: Any, result: Any, arguments: list[Any]) -> Any:
    """Call an LLVM intrinsic that is overloaded on `kind`."""
    suffix = _NAMES.get(str(_element(kind)), str(_element(kind)))
    if isinstance(kind, ir.VectorType):
        suffix = f"v{kind.count}{suffix}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm." + name.format(suffix))
    return builder.call(function, arguments)


def _operator(for_floats: str, for_integers: str, *, swap: bool = False) -> Callable[[Value, Any], Value]:
    def operator(self: Value, other: Any) -> Value:
        pair = self.match(other)[:: -1 if swap else 1]
        if _is_float(pair[0].type):
            # Fusing a multiply and an add is the only liberty taken: NaNs must stay visible.
            return self.new(getattr(self.builder, for_floats)(*pair, flags=["contract"]))
        return self.new(getattr(self.builder, for_integers)(*pair))

    return operator


def _comparison(symbol: str) -> Callable[[Value, Any], Value]:
    def compare(self: Value, other: Any) -> Value:
        emit = self.builder.fcmp_ordered if _is_float(self.raw.type) else self.builder.icmp_signed
        return self.new(emit(symbol, *self.match(other)))

    return compare


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar or a vector whose value is known only at run time. Scalars broadcast."""

    builder: Any
    raw: Any

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", swap=True)
    __truediv__ = __floordiv__ = _operator("fdiv", "sdiv")
    __rtruediv__ = _operator("fdiv", "sdiv", swap=True)
    __mod__ = _operator("frem", "srem")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    equals = _comparison("==")

    def __neg__(self) -> Value:
        return self.new(self.builder.fneg(self.raw))

    def __abs__(self) -> Value:
        return self.call("fabs")

    def __bool__(self) -> bool:
        raise TypeError("A traced value cannot steer Python's `if`; use `when` or `where`.")

    @property
    def bits(self) -> int:
        return _bits(self.raw.type)

    def new(self, raw: Any) -> Value:
        return Value(self.builder, raw)

    def like(self, other: Any) -> Any:
        """`other` as an instruction operand, widened to this value's shape."""
        kind = self.raw.type
        if not isinstance(other, Value):
            return kind([other] * kind.count if isinstance(kind, ir.VectorType) else other)
        if not isinstance(kind, ir.VectorType) or isinstance(other.raw.type, ir.VectorType):
            return other.raw
        first = self.builder.insert_element(_shaped(other.raw.type, kind)(None), other.raw, _INT32(0))
        return self.builder.shuffle_vector(first, first, _shaped(_INT32, kind)(None))

    def match(self, other: Any) -> tuple[Any, Any]:
        return other.like(self) if isinstance(other, Value) else self.raw, self.like(other)

    def call(self, name: str, *others: Any) -> Value:
        kind = self.raw.type
        return self.new(_call(self.builder, name + ".{}", kind, kind, [self.raw, *map(self.like, others)]))

    def to(self, element: Any) -> Value:
        """Convert to another element type. Integers are signed."""
        source = self.raw.type
        target = _shaped(element, self.raw.type)
        if source == target:
            return self
        if _is_float(source) != _is_float(target):
            name = "fptosi" if _is_float(source) else "sitofp"
        elif _is_float(source):
            name = "fpext" if _bits(target) > self.bits else "fptrunc"
        else:
            name = "sext" if _bits(target) > self.bits else "trunc"
        return self.new(getattr(self.builder, name)(self.raw, target))

    def shuffle(self, order: list[int]) -> Value:
        indices = ir.VectorType(_INT32, len(order))(order)
        return self.new(self.builder.shuffle_vector(self.raw, self.raw, indices))

    def sum(self) -> Value:
        """Add the lanes, in a fixed order."""
        total = self
        count = self.raw.type.count
        while count > 1:
            count //= 2
            total = total.shuffle(list(range(count))) + total.shuffle(list(range(count, 2 * count)))
        return self.new(self.builder.extract_element(total.raw, _INT32(0)))


@dataclass(frozen=True)
class Span:
    """`lanes` neighbouring entries of a row. With a mask, only the first few of them exist."""

    start: Any
    lanes: int
    mask: Any = None

    def __add__(self, offset: Any) -> Span:
        return Span(self.start + offset, self.lanes, self.mask)


@dataclass(frozen=True)
class Memory:
    """A C-contiguous array, with no bounds checks. Index the last axis with an integer or a `Span`.

    Floats are converted to the working precision when loaded, and to the array's when stored.
    """

    tracer: Tracer
    pointer: Any
    element: Any
    shape: tuple[Value, ...]

    def _address(self, index: Any) -> Any:
        for length in self.shape[1:]:
            index = length * index
        return self.tracer.builder.gep(self.pointer, [self.tracer.index(index).raw])

    def _vector(self, span: Span) -> tuple[Any, Any]:
        kind = ir.VectorType(self.element, span.lanes)
        return kind, self.tracer.builder.bitcast(self._address(span.start), kind.as_pointer())

    def after(self, offset: Any) -> Memory:
        """The array from `offset` on, along its first axis."""
        return Memory(self.tracer, self._address(offset), self.element, (self.shape[0] - offset, *self.shape[1:]))

    def part(self, first: Any, count: Any) -> Memory:
        """Up to `count` entries of the first axis, from `first` on."""
        rest = self.after(first)
        return replace(rest, shape=(self.tracer.clip(rest.shape[0], None, count), *self.shape[1:]))

    def shifted(self, offset: Any) -> Memory:
        """A table whose rows each start `offset` entries later."""
        return replace(self, pointer=self[0].after(offset).pointer)

    def gather(self, indices: Memory, lanes: int) -> Value:
        """The entries at the first `lanes` indices. Scalar loads beat the gather instruction."""
        vector = self.tracer.zeros(lanes).raw
        for lane in range(lanes):
            vector = self.tracer.builder.insert_element(vector, self[indices[lane]].raw, _INT32(lane))
        return Value(self.tracer.builder, vector)

    def __getitem__(self, index: Any) -> Any:
        builder = self.tracer.builder
        if len(self.shape) > 1:
            return Memory(self.tracer, self._address(index), self.element, self.shape[1:])
        if not isinstance(index, Span):
            scalar = Value(builder, builder.load(self._address(index)))
            return scalar.to(self.tracer.element if _is_float(self.element) else INDEX)
        kind, address = self._vector(index)
        if index.mask is None:
            raw = builder.load(address, align=1)
        else:
            raw = _call(builder, "masked.load.{}.p0", kind, kind, [address, _INT32(1), index.mask, kind(None)])
        return Value(builder, raw).to(self.tracer.element)

    def __setitem__(self, index: Any, value: Value) -> None:
        builder = self.tracer.builder
        raw = value.to(self.element).raw
        if not isinstance(index, Span):
            builder.store(raw, self._address(index))
            return
        kind, address = self._vector(index)
        if index.mask is None:
            builder.store(raw, address, align=1)
        else:
            _call(builder, "masked.store.{}.p0", kind, ir.VoidType(), [raw, address, _INT32(1), index.mask])


class Variable:
    """A value that a run-time loop carries from one round to the next."""

    def __init__(self, value: Value) -> None:
        self._builder = value.builder
        self._slot = cgutils.alloca_once(value.builder, value.raw.type)
        self.value = value

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Tracer:
    """Run-time control flow and constants, for one function in one working precision."""

    def __init__(self, builder: Any, bits: int) -> None:
        self.builder = builder
        self.bits = bits
        self.element = ir.DoubleType() if bits == 64 else ir.FloatType()
        self.lanes = REGISTER_BYTES * 8 // bits

    def index(self, value: Any) -> Value:
        return value if isinstance(value, Value) else Value(self.builder, INDEX(value))

    def constant(self, value: float | list[float]) -> Value:
        kind = ir.VectorType(self.element, len(value)) if isinstance(value, list) else self.element
        return Value(self.builder, kind(value))

    def zeros(self, lanes: int) -> Value:
        return self.constant([0.0] * lanes)

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        bounds = [self.index(bound).raw for bound in (start, stop, step)]
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield Value(self.builder, index)

    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, end = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, end)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(end)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.raw)

    def register(self, number: Any) -> Span:
        return Span(number * self.lanes, self.lanes)

    def span(self, start: Any, lanes: int, count: Value) -> Span:
        """The span from `start` that stops short of entry `count`."""
        offsets = Value(self.builder, ir.VectorType(_INT32, lanes)(list(range(lanes))))
        return Span(start, lanes, (offsets < (count - start).to(_INT32)).raw)

    def spans(self, count: Value, registers: int = 4) -> Iterator[Span]:
        """Cover `count` entries. Several registers at a time hide the latency of long formulas."""
        lanes = self.lanes * registers
        whole = count // lanes * lanes
        for start in self.range(0, whole, lanes):
            yield Span(start, lanes)
        with self.when(whole < count):
            yield self.span(whole, lanes, count)

    def copy(self, source: Memory, target: Memory, count: Value) -> None:
        for at in self.spans(count, 1):
            target[at] = source[at]

    def where(self, condition: Value, yes: Any, no: Any) -> Value:
        traced = [value for value in (yes, no) if isinstance(value, Value)]
        element = _element(traced[0].raw.type) if traced else self.element
        shape = Value(self.builder, _shaped(element, condition.raw.type)(None))
        return shape.new(self.builder.select(condition.raw, shape.like(yes), shape.like(no)))

    def clip(self, x: Value, low: Any, high: Any) -> Value:
        """Limit `x` on one side or both. A NaN stays a NaN."""
        x = x if low is None else self.where(x < low, low, x)
        return x if high is None else self.where(x > high, high, x)
