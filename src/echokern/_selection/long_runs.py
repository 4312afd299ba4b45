"""Measure how unlike the data a model's long free runs are: in their distribution, spectrum and extremes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.scaling import mean_and_std
from .._devices import get_device
from .._devices.base import to_host
from .._forecasting.base import BaseForecaster
from .._maths.gaps import bridged
from .._maths.runs import held_inputs, spread_over_settings
from .._maths.state_space.guesses import noise_bound
from .._maths.states import map_arrays
from .._support.functions import PriorError
from .holdout import Holdout

_STEPS = 3000
_LEAST_STEPS = 400
_VALUES_IN_A_RUN = 100_000
_HISTORY = 400  # rows
_MOST_RUNS = 6
_STARTS = 3  # in a single series
_SEGMENT = 64  # rows, over which a spectrum is taken
_LEVELS = np.linspace(0.005, 0.995, 100)
_LITTLE_NOISE = 0.05  # as a share of the variance
_WORST = 5.0  # the distance of a run that blows up
_CHANCE = 0.05  # a distance that two stretches of the data may have


def is_mostly_signal(batch: LabelledBatch) -> bool:
    """Whether the rows change smoothly enough to show that they hold little noise."""
    std = mean_and_std(batch.values)[1]
    return bool(noise_bound(batch.replacing(values=batch.values / np.where(std > 0, std, 1))).mean() < _LITTLE_NOISE)


class Likeness(NamedTuple):
    """What does not depend on when things happen, in standard deviations. The last axis is for the columns."""

    quantiles: NDArray[Any]
    amplitudes: NDArray[Any]  # at each frequency; their squares add up to the variance

    @classmethod
    def of(cls, rows: NDArray[Any], segment: int) -> Likeness:
        segments = np.lib.stride_tricks.sliding_window_view(rows - rows.mean(axis=0), segment, axis=0)
        window = np.hanning(segment + 2)[1:-1]
        powers = abs(np.fft.rfft(segments[:: max(1, segment // 2)] * window)) ** 2
        return cls(np.quantile(rows, _LEVELS, axis=0), np.sqrt(2 * powers.mean(axis=0).T / (segment * window @ window)))

    def distance(self, other: Likeness) -> float:
        """Wasserstein's between the values, plus those between the extremes and between the spectra."""
        gaps = abs(self.quantiles - other.quantiles)
        spectra = np.linalg.norm(self.amplitudes - other.amplitudes, axis=0)
        return float((gaps.mean(axis=0) + gaps[[0, -1]].mean(axis=0) / 2 + spectra).mean())


@dataclass(frozen=True, eq=False)
class LongRuns:
    """Runs to make, and what each should be like once it has settled."""

    histories: list[LabelledBatch]
    known: NDArray[Any]  # (runs, steps, k)
    wanted: list[Likeness]
    std: NDArray[Any]
    segment: int

    @classmethod
    def of(cls, holdout: Holdout, factor: int = 1) -> LongRuns:
        """Where inputs are held, each run starts from the end of another. Only the input can then make it right.

        `factor` makes them longer.
        """
        batch = holdout.whole
        series = batch.each()
        is_switched = held_inputs(batch) is not None
        if is_switched:
            targets = [series[number] for number in spread_over_settings(batch, _MOST_RUNS)]
            sources = [targets[1], *targets[:-1]]
        elif len(series) == 1:
            targets = series * _STARTS
            sources = [batch.part(0, batch.n_rows - batch.n_rows * i // (2 * _STARTS)) for i in range(_STARTS)]
        else:
            targets = sources = sorted(series, key=lambda each: -each.n_rows)[:_MOST_RUNS]
        mean, std = mean_and_std(batch.values)
        std = np.where(std > 0, std, 1.0)
        cpu = get_device("cpu")
        n_steps = factor * int(np.clip(_VALUES_IN_A_RUN // batch.width, _LEAST_STEPS, _STEPS))
        known_mean = mean_and_std(batch.known)[0]
        known = [known_mean + bridged(cpu, each.known - known_mean, each.lengths) for each in targets]
        measured = [mean + bridged(cpu, each.values - mean, each.lengths) for each in targets]
        settled = [rows[len(rows) // 3 :] if is_switched else rows for rows in measured]
        segment = min(_SEGMENT, *map(len, settled))
        return cls(
            [each.part(max(0, each.n_rows - _HISTORY), each.n_rows) for each in sources],
            np.array([rows[np.arange(n_steps) % len(rows)] for rows in known]),
            [Likeness.of(rows / std, segment) for rows in settled],
            std,
            segment,
        )

    def handicap(self, model: BaseForecaster) -> float:
        """In the units of the loss: 0 for a perfect likeness."""
        states = [map_arrays(to_host, model._read(None, history)) for history in self.histories]
        n_steps = self.known.shape[1]
        try:
            runs = to_host(model._run(map_arrays(lambda *arrays: np.concatenate(arrays), *states), self.known, n_steps))
        except PriorError:  # it has answered for every measured row, so the runs have strayed from those
            runs = np.full((len(states), n_steps, 1), np.nan)
        distances = [
            wanted.distance(Likeness.of(run[n_steps // 3 :] / self.std, self.segment))
            if np.isfinite(run).all()
            else _WORST
            for run, wanted in zip(runs, self.wanted, strict=True)
        ]
        return float(np.log1p(np.minimum(distances, _WORST).mean() / _CHANCE))
