"""A fitted model on scaled arrays: read series, and run on from where they end."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, to_host
from .batch import SeriesBatch
from .closed_loop import Readout, closed_loop, direct
from .drive import drive
from .feature_map import FeatureMap
from .gaps import bridged, gap_rows, has_gaps
from .training import step_inputs

# A forecast has blown up when it is this many times larger than anything that the model has read.
_BLOW_UP = 1e3
_REMEMBERED = 200  # gaps that end within this many rows of an origin are worth the model's own estimate


def largest_value(*arrays: Array) -> float:
    return max((max(float(a.max()), -float(a.min())) for a in arrays if 0 not in a.shape), default=0.0)


@dataclass(frozen=True, eq=False)
class Origin:
    """Where forecasts start: the newest rows, and the states that are about to read them."""

    states: Array
    last: Array
    reach: float  # the largest value read so far

    def on_host(self) -> "Origin":
        return Origin(to_host(self.states), to_host(self.last), self.reach)


@dataclass(frozen=True, eq=False)
class Predictor:
    features: FeatureMap
    readout: Readout
    leads: int | None  # for the direct strategy
    washout: int
    reach: float  # the largest value in the training data

    def run(self, origin: Origin, known: Array, horizon: int) -> Array:
        """Forecasts, NaN from where they blow up."""
        array, loop = self.features.device.array, direct if self.leads else closed_loop
        out = loop(self.features, self.readout, array(origin.states), array(origin.last), known)[:, :horizon]
        limit = _BLOW_UP * max(origin.reach, largest_value(known))
        if not (out.max() <= limit and out.min() >= -limit):
            sound = np.logical_and.accumulate(to_host((abs(out) <= limit).all(2)), axis=1)
            out[array(~sound)] = np.nan
        return out

    def move(self, rows: SeriesBatch, states: Array, reach: float) -> Origin:
        """Read rows without gaps, from states that are about to read each series' first."""
        device = self.features.device
        states = drive(self.features, step_inputs(device, rows), rows.lengths - 1, states)
        return Origin(
            states, rows.values[device.array(rows.ends - 1)], max(reach, largest_value(rows.values, rows.known))
        )

    def read(self, rows: SeriesBatch, start: Origin | None = None) -> Origin:
        """The origin at the end of each series. With `start`, one series that follows on from it."""
        device = self.features.device
        states, reach = self.features.rest(len(rows.lengths)), self.reach
        if start:
            rows, states, reach = rows.after(device, start.last), device.array(start.states), start.reach
        known = bridged(device, rows.known, rows.lengths)
        if not has_gaps(rows.values):
            return self.move(rows.replacing(known=known), states, reach)
        parts = [
            self._through_gaps(
                SeriesBatch(rows.values, known, rows.lengths).part(end - length, end),
                states[i : i + 1],
                reach,
                bool(start),
            )
            for i, (end, length) in enumerate(zip(rows.ends.tolist(), rows.lengths.tolist(), strict=True))
        ]
        joined = (device.xp.concat([getattr(part, name) for part in parts]) for name in ("states", "last"))
        return Origin(next(joined), next(joined), max(part.reach for part in parts))

    def _through_gaps(self, rows: SeriesBatch, states: Array, reach: float, warm: bool) -> Origin:
        """Read one series, with the model's own predictions in the gaps that it will still remember."""
        device, xp, missing = self.features.device, self.features.device.xp, gap_rows(rows.values)
        filled, done = rows.replacing(values=bridged(device, rows.values, rows.lengths)), 0
        measured = max(reach, largest_value(filled.values, filled.known))
        whole = np.flatnonzero(~missing)
        recent = whole[whole <= len(missing) - _REMEMBERED].max(initial=0)
        first = max(recent, 0 if warm else whole[0] + min(self.washout, whole[-1] - whole[0]) if len(whole) else 0) + 1
        for row in (first + np.flatnonzero(missing[first:])).tolist():
            origin = self.move(filled.part(done, row), states, reach)
            ahead = np.minimum(row + np.arange(self.leads or 1), len(missing) - 1)
            # The model's own guesses must not raise the bar for a blow-up.
            origin = replace(origin, reach=measured)
            guess = self.run(origin, rows.known[device.array(ahead)][None], 1)[0, 0]
            filled.values[row] = xp.where(xp.isnan(rows.values[row]) & ~xp.isnan(guess), guess, filled.values[row])
            states, done = origin.states, row - 1
        return replace(self.move(filled.part(done, len(missing)), states, reach), reach=measured)

    def origins(self, rows: SeriesBatch, cuts: NDArray[Any]) -> Origin:
        """The origins after the first `cuts[i]` rows of one series. No later row reaches origin i."""
        device, rows = self.features.device, rows.part(0, int(cuts[-1]))
        if has_gaps(rows.values) or has_gaps(rows.known):
            found: list[Origin] = []
            for begin, end in pairwise([0, *cuts.tolist()]):
                found.append(self.read(rows.part(begin, end), found[-1] if found else None))
            states, last = (device.xp.concat([getattr(each, name) for each in found]) for name in ("states", "last"))
            return Origin(states, last, found[-1].reach)
        inputs, passed = step_inputs(device, rows), [self.features.rest(1)]
        for begin, end in pairwise([0, *(cuts - 1).tolist()]):
            passed.append(drive(self.features, inputs[begin:end], np.array([end - begin]), passed[-1]))
        reach = max(self.reach, largest_value(rows.values, rows.known))
        return Origin(device.xp.concat(passed[1:]), rows.values[device.array(cuts - 1)], reach)
