"""A bank of oscillators, traced: its cell, and a loop that pools its outputs without storing them."""

from typing import Any, NamedTuple

from ..pooling import heard, oscillated
from .pooling import Tallies
from .simd import Memory, Span, Tracer, Value, Variable

MODES = 3  # oscillators in a filter


class OscillatorCell(NamedTuple):
    """The state is the outputs, and from `window_start` on each mode's real parts and its imaginary ones."""

    poles: Any  # (MODES, 2, filters)
    gains: Any  # (MODES, 2, filters)
    direct: Any  # (filters,)
    input_weights: Any  # (d, filters)
    window_size: Any
    window_start: Any

    def drive(self, xp: Tracer, row: Memory, at: Span) -> Value:
        total = Variable(self.input_weights[0][at] * row[0])
        for column in xp.range(1, self.input_weights.shape[0]):
            total.value += self.input_weights[column][at] * row[column]
        return total.value

    def stepped(self, modes: list[tuple[Value, Value]], drive: Value, at: Span) -> tuple[Value, list[Any]]:
        """The output, and the modes after the step."""
        output = self.direct[at] * drive
        moved = []
        for mode, (real, imaginary) in enumerate(modes):
            moved.append(oscillated(real, imaginary, [self.poles[mode][part][at] for part in (0, 1)], drive))
            output = heard(output, *moved[-1], [self.gains[mode][part][at] for part in (0, 1)])
        return output, moved

    def advance(self, xp: Tracer, activation: str, states: Memory, inputs: Memory, count: Value, work: Memory) -> None:
        size = self.direct.shape[0]
        for row in xp.range(0, count):
            stored = states[row].after(self.window_start)
            for at in xp.spans(size, 1):
                places = [(at + size * (2 * mode), at + size * (2 * mode + 1)) for mode in range(MODES)]
                modes = [(stored[real], stored[imaginary]) for real, imaginary in places]
                states[row][at], modes = self.stepped(modes, self.drive(xp, inputs[row], at), at)
                for (real, imaginary), mode in zip(places, modes, strict=True):
                    stored[real], stored[imaginary] = mode


def pool_oscillators(
    xp: Tracer,
    names: tuple[str, ...],
    n_thresholds: str,
    cell: OscillatorCell,
    inputs: Memory,
    starts: Memory,
    lengths: Memory,
    thresholds: Memory,
    sums: Memory,
) -> None:
    """A register of filters reads a whole sequence at a time, so their states and sums never leave the core."""
    for sequence in xp.range(0, starts.shape[0]):
        rows = inputs.after(starts[sequence])
        step = 1.0 / lengths[sequence].to(xp.element)
        for at in xp.spans(cell.direct.shape[0], 1):
            modes = [(Variable(xp.zeros(at.lanes)), Variable(xp.zeros(at.lanes))) for _ in range(MODES)]
            tallies = Tallies(names, int(n_thresholds), thresholds, sums[sequence], at)
            elapsed = Variable((xp.zeros(at.lanes) + step) * 0.5)
            for t in xp.range(0, lengths[sequence]):
                before = [(real.value, imaginary.value) for real, imaginary in modes]
                output, after = cell.stepped(before, cell.drive(xp, rows[t], at), at)
                for (real, imaginary), mode in zip(modes, after, strict=True):
                    real.value, imaginary.value = mode
                tallies.add(xp, output, elapsed.value)
                elapsed.value += step
            tallies.store()
