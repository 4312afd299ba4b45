"""The part of a regressor that feeds its outputs back: forecasters, run from the first outputs that were measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch, Span
from .._devices.base import to_host
from .._forecasting.base import BaseForecaster
from .._maths.backcast import examples_for, lengthened
from .._maths.batch import SeriesBatch

_SETTLING_ROWS = 1000
_STILL_ROWS = 5  # a first input that is held for so long is taken to have been held before
_JUDGED_ROWS = 50
_JUDGED_SERIES = 8
_CLEARLY = 0.7  # of one error over another


def as_batch(rows: SeriesBatch) -> LabelledBatch:
    """As forecasters take them."""
    is_single = len(rows.lengths) == 1
    batch = LabelledBatch.of(rows.values, rows.lengths, "one" if is_single else "list", False, [])
    return batch.replacing(known=rows.known, first_rows=[0] if is_single else None)


@dataclass(frozen=True, eq=False)
class Feedback:
    members: list[BaseForecaster]
    weights: NDArray[Any]  # what is left of 1 belongs to the regressor's readout
    examples: SeriesBatch | None  # to lengthen a start that is too short for a delay line
    starts_settled: bool = True  # whether the training series began at rest under their first inputs

    @classmethod
    def of(cls, weights: dict[BaseForecaster, float], rows: SeriesBatch) -> Feedback:
        """Of members that are fitted on these rows."""
        n_wanted = max(member._min_history for member in weights) + 1
        settled = cls(list(weights), np.array(list(weights.values())), examples_for(rows, n_wanted))
        moving = replace(settled, starts_settled=False)
        firsts = as_batch(rows.heads(_JUDGED_ROWS)).each()[-_JUDGED_SERIES:]
        return moving if moving._error(firsts) < _CLEARLY * settled._error(firsts) else settled

    def _error(self, firsts: list[LabelledBatch]) -> float:
        """Of the leading member, on series of which it is told no output."""
        leader = self.members[self.weights.argmax()]
        runs = [self._run(leader, each.known, each.values[:0]) - each.values for each in firsts]
        return float(np.nansum(abs(np.vstack(runs)) / leader.schema_.scaling.scale))

    def blended(self, own: NDArray[Any], inputs: NDArray[Any], first: NDArray[Any], follow: bool) -> NDArray[Any]:
        """The weighted mean of the members' outputs and the readout's `own`, for one series that begins with `first`.

        A member that blows up has no say.
        """
        total = np.zeros_like(own)
        weight = max(1 - self.weights.sum(), 1e-100)
        for member, share in zip(self.members, self.weights, strict=True):
            outputs = self._run(member, inputs, first, member._state if follow else None)
            if not np.isnan(outputs).any():
                total += share * (outputs - own)
                weight += share
        return own + total / weight

    def _run(
        self, member: BaseForecaster, inputs: NDArray[Any], first: NDArray[Any], state: Any = None
    ) -> NDArray[Any]:
        """A row for each input. Those of the `first` rows, which it reads, are what it expected before any."""
        n_read = len(first)
        history = SeriesBatch(first, inputs[:n_read], np.array([n_read]))
        before = state or self._unmeasured_state(member, inputs)
        if not n_read:
            return to_host(member._run(before, inputs[None], len(inputs)))[0]
        expected = np.nan_to_num(to_host(member._run(before, inputs[None, :n_read], n_read))[0])
        if n_read == len(inputs):
            return expected
        after = member._read(state, as_batch(history if state else self._lengthened(member, history)))
        return np.vstack([expected, to_host(member._run(after, inputs[None, n_read:], len(inputs) - n_read))[0]])

    def _unmeasured_state(self, member: BaseForecaster, inputs: NDArray[Any]) -> Any:
        """Settled under the first input, or else a usual one. An integrator never settles."""
        nothing = SeriesBatch(np.full((1, member.schema_.width), np.nan), inputs[:1], np.array([1]))
        usual = member._read(None, as_batch(self._lengthened(member, nothing)))
        is_still = len(inputs) >= _STILL_ROWS and (inputs[:_STILL_ROWS] == inputs[0]).all()
        if not (self.starts_settled or is_still):
            return usual
        held = inputs[None, :1].repeat(_SETTLING_ROWS, axis=1)
        moves = (
            abs(np.diff(to_host(member._run(usual, held, _SETTLING_ROWS))[0], axis=0)) / member.schema_.scaling.scale
        )
        early, late = (half.mean() for half in np.array_split(moves, 2))
        return member._advance(usual, held) if late <= _CLEARLY * early else usual

    def _lengthened(self, member: BaseForecaster, history: SeriesBatch) -> SeriesBatch:
        if self.examples is None or history.n_rows > member._min_history:
            return history
        return lengthened(history, self.examples, member._min_history + 1)

    def having_learned(self, rows: SeriesBatch, follows: bool) -> Feedback:
        """From more rows, which continue the last or are new series."""
        batch = as_batch(rows)
        members = []
        for member in self.members:
            lengths = enumerate(rows.lengths.tolist())
            spans = [Span(number, 0, length) for number, length in lengths if length > member.washout_ + 1]
            if follows:
                members.append(member._partial_fit(batch))
            elif spans:
                new = batch.pieces(spans)
                learned = member._partial_fit(new.replacing(layout=replace(new.layout, single=False)))
                members.append(_at_end(learned, batch))
            else:
                members.append(_at_end(member, batch))
        return replace(self, members=members)


def _at_end(member: BaseForecaster, batch: LabelledBatch) -> BaseForecaster:
    """With its origin after a single new series."""
    return member._with_state(member._read(None, batch), batch) if batch.layout.single else member
