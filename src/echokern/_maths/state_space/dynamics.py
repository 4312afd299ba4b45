"""Learned dynamics with their noise: what a fit finds, and how it follows a series and runs on.

    x[t] = x[t - 1] + (a step along W terms(x, X[t])) + process noise
    y[t] = the first d of x[t] + measurement noise

All is in scaled units.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu import field, kalman
from ..._devices.cpu.compiler import compiled
from ..._devices.cpu.threads import n_shares, share, split
from ..batch import SeriesBatch
from ..states import State, arrays_of, map_arrays
from .basis import Basis

_RUNGE_KUTTA = np.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]])
_ASTRAY = 3.0
_FURTHEST_IF_LINEAR = 1e9  # from the middle of the bounds, in their widths
_MAP = np.array([[0.0, 1.0]])


@dataclass(frozen=True, eq=False)
class Belief(State):
    """The filter's Gaussian belief about the state of each series."""

    means: NDArray[Any]  # (count, n)
    covariances: NDArray[Any]  # (count, n, n)
    surprises: NDArray[Any]  # (count, 2): a quick and a slow running mean of squared errors, in variances

    @property
    def is_astray(self) -> NDArray[Any]:
        """Which series have for some time not followed the dynamics."""
        return self.surprises[:, 1] > _ASTRAY


class Followed(NamedTuple):
    belief: Belief  # after each series
    means: NDArray[Any]  # (rows, n): each from the rows up to its own
    costs: NDArray[Any]  # (rows,): the negative log-likelihood of each, given those before


@dataclass(frozen=True, eq=False)
class Dynamics:
    basis: Basis
    weights: NDArray[Any]  # (n, F)
    precisions: NDArray[Any]  # (n, F): of the weights' prior
    bounds: NDArray[Any]  # (2, n_variables): the region that was learned, with a margin
    measurement: NDArray[Any]  # (d,): variances
    process: NDArray[Any]  # (n,): variances
    mean: NDArray[Any]  # (n,): of the training states
    covariance: NDArray[Any]  # (n, n): the same
    homes: NDArray[Any]  # (count, n): some of them, to which a path returns if it leaves the bounds

    @property
    def n_states(self) -> int:
        return len(self.weights)

    @property
    def usual_noise(self) -> float:
        """The geometric mean of the measurements' variances, so that one noisy column does not swamp the clean ones."""
        return float(np.exp(np.log(self.measurement).mean()))

    @cached_property
    def _field(self) -> field.Field:
        n_outputs = -(-self.n_states // field.OUTPUTS_AT_ONCE) * field.OUTPUTS_AT_ONCE
        weights = np.zeros((self.basis.n_terms, n_outputs))
        weights[:, : self.n_states] = self.weights.T
        bounds = self.bounds.copy()
        if self.basis.is_linear:  # a straight line holds as far as it goes
            bounds[:] = [[-np.inf], [np.inf]]
        tableau = _RUNGE_KUTTA if self.basis.is_flow else _MAP
        return field.Field(
            weights, self.basis.products, self.basis.unit_weights.copy(), bounds, tableau, self.homes.copy()
        )

    @property
    def reach(self) -> NDArray[Any]:
        """(2, n): the least and the greatest states at which the dynamics hold."""
        return self._field.bounds[:, : self.n_states]

    def _shares(self, count: int, steps_in_each: float) -> list[slice]:
        work = count * steps_in_each * len(self._field.tableau) * (8 * self.weights.size + 200 * self.basis.n_units)
        return split(count, n_shares(count, work))

    def linearised(self, states: NDArray[Any], known: NDArray[Any]) -> field.Linearisation:
        count, n = states.shape
        out = field.Linearisation(np.empty((count, n)), np.empty((count, n, n)), np.empty((count, self.basis.n_terms)))
        work = partial(compiled(field.linearise_all), self._field)
        arrays = (np.array(states, order="C"), np.array(known, order="C"), *out)
        share([partial(work, *(array[part] for array in arrays)) for part in self._shares(count, n + 1)])
        return out

    def run(self, starts: NDArray[Any], known: NDArray[Any], disturbances: NDArray[Any] | None = None) -> NDArray[Any]:
        """The states, (count, steps, n), that follow. Each series of `known` serves as many neighbouring starts.

        `disturbances` are added at each step, and overwritten.
        """
        n_series, n_steps, _ = known.shape
        paths = np.zeros((len(starts), n_steps, self.n_states)) if disturbances is None else disturbances
        starts = np.array(starts, order="C")
        known = np.array(known, float, order="C")
        work = partial(compiled(field.run_freely), self._field)
        series = np.arange(len(starts)) // (len(starts) // n_series)
        parts = self._shares(len(starts), n_steps)
        share([partial(work, starts[part], known, series[part], paths[part]) for part in parts])
        return paths

    def noisy_runs(
        self, belief: Belief, known: Iterable[NDArray[Any]], n_paths: int, gain: float, rng: np.random.Generator
    ) -> Iterator[NDArray[Any]]:
        """Paths from states that one belief allows, under process noise, for each stretch of known inputs in turn."""
        variances, axes = np.linalg.eigh(belief.covariances[0])
        offsets = rng.standard_normal((n_paths, self.n_states)) * np.sqrt(np.maximum(variances, 0)) @ axes.T
        states = belief.means + gain * offsets
        # Where the dynamics do not hold, each step adds as much doubt as the filter has been left with.
        process = self.process + belief.is_astray * belief.covariances[0].diagonal()
        for inputs in known:
            # Drawn in the order of time, so that a longer run begins as a shorter one does.
            draws = rng.standard_normal((len(inputs), n_paths, self.n_states), np.float32).transpose(1, 0, 2)
            paths = self.run(states, inputs[None], np.multiply(draws, gain * np.sqrt(process), order="C"))
            paths[self.has_escaped(paths)] = np.nan
            states = paths[:, -1]
            yield paths

    def has_escaped(self, paths: NDArray[Any]) -> NDArray[Any]:
        """For each step of each path, whether it has by then run off. One that has homes never does."""
        if len(self.homes):
            return np.zeros(paths.shape[:-1], bool)
        low, high = self.bounds[:, : self.n_states]
        furthest = (_FURTHEST_IF_LINEAR if self.basis.is_linear else 1.0) * (high - low)
        is_inside = (abs(paths - (low + high) / 2) <= furthest).all(axis=-1)
        return ~np.logical_and.accumulate(is_inside, axis=-1)

    def follow(self, rows: SeriesBatch, belief: Belief | None = None) -> Followed:
        """Filter each series: on from `belief`, or else from knowing only where the training states lay."""
        count = len(rows.lengths)
        start = belief or Belief(self.mean[None], self.covariance[None], np.ones((1, 2)))
        end = map_arrays(lambda array: array.repeat(count // len(array), axis=0), start)
        widest = ((self.reach[1] - self.reach[0]) / 4) ** 2
        noise = kalman.Noise(self.measurement.copy(), self.process.copy(), widest)
        out = Followed(end, np.empty((rows.n_rows, self.n_states)), np.empty(rows.n_rows))
        work = partial(compiled(kalman.follow), self._field, noise)
        jobs = []
        for part in self._shares(count, rows.n_rows / count * max(field.LANES, self.n_states)):
            span = slice(int(rows.starts[part.start]), int(rows.ends[part.stop - 1]))
            own = kalman.Belief(*(array[part] for array in arrays_of(end)))
            data = (np.array(array[span], float, order="C") for array in (rows.values, rows.known))
            ends = rows.ends[part] - span.start
            jobs.append(partial(work, own, belief is None, *data, ends, out.means[span], out.costs[span]))
        share(jobs)
        return out
