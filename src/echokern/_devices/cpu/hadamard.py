"""The Walsh-Hadamard transform, traced."""

from .simd import Memory, Span, Tracer, Value, Variable

_RADIX = 8


def _across(vectors: list[Value]) -> list[Value]:
    if len(vectors) == 1:
        return vectors
    half = len(vectors) // 2
    pairs = list(zip(_across(vectors[:half]), _across(vectors[half:]), strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _within(xp: Tracer, vector: Value) -> Value:
    for stride in (1 << level for level in range(xp.lanes.bit_length() - 1)):
        signs = xp.constant([-1.0 if lane & stride else 1.0 for lane in range(xp.lanes)])
        vector = vector * signs + vector.shuffle([lane ^ stride for lane in range(xp.lanes)])
    return vector


def _store(x: Memory, spans: list[Span], vectors: list[Value]) -> None:
    for at, vector in zip(spans, _across(vectors), strict=True):
        x[at] = vector


def transform(xp: Tracer, x: Memory, signs: Memory) -> None:
    """Replace `x` with `H @ (signs * x)`, H unnormalised. The size is a power of two, 128 or more."""
    size = signs.shape[0]
    for start in xp.range(0, size, _RADIX * xp.lanes):
        spans = [Span(start + i * xp.lanes, xp.lanes) for i in range(_RADIX)]
        _store(x, spans, [_within(xp, x[at] * signs[at]) for at in spans])

    done = Variable(xp.index(_RADIX * xp.lanes))
    for radix in (_RADIX, 4, 2):
        for _ in xp.loop_while(lambda radix=radix: done.value * radix <= size):  # type: ignore[misc]
            stride = done.value
            for block in xp.range(0, size, stride * radix):
                for start in xp.range(block, block + stride, xp.lanes):
                    spans = [Span(start + stride * i, xp.lanes) for i in range(radix)]
                    _store(x, spans, [x[at] for at in spans])
            done.value = stride * radix
