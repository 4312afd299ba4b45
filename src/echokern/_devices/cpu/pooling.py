"""Pooling, traced."""

from ..pooling import GREATEST, term
from .simd import Memory, Span, Tracer, Value, Variable


class Tallies:
    """The sums of a register of features in one sequence. `sums` is (names, thresholds, features)."""

    def __init__(self, names: tuple[str, ...], n_thresholds: int, thresholds: Memory, sums: Memory, at: Span) -> None:
        self._at = at
        self._thresholds = [thresholds[level][at] for level in range(n_thresholds)]
        self._items = [
            (name, level, sums[number][level], Variable(sums[number][level][at]))
            for level in range(n_thresholds)
            for number, name in enumerate(names)
        ]

    def add(self, xp: Tracer, value: Value, elapsed: Value) -> None:
        for name, level, _, total in self._items:
            if name == GREATEST:
                total.value = xp.clip(value, total.value, None)
            else:
                total.value += term(xp, name, value, self._thresholds[level], elapsed)

    def store(self) -> None:
        for _, _, row, total in self._items:
            row[self._at] = total.value


def pool_rows(
    xp: Tracer,
    names: tuple[str, ...],
    n_thresholds: str,
    rows: Memory,
    owners: Memory,
    elapsed: Memory,
    thresholds: Memory,
    sums: Memory,
) -> None:
    """Add each row of features to the sums of the sequence that owns it."""
    for row in xp.range(0, rows.shape[0]):
        for at in xp.spans(rows.shape[1], 1):
            tallies = Tallies(names, int(n_thresholds), thresholds, sums[owners[row]], at)
            tallies.add(xp, rows[row][at], elapsed[row])
            tallies.store()
