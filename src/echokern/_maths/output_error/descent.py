"""Lower the error of a network's free runs by Levenberg-Marquardt steps, in its weights and in each run's start."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ..._devices.cpu import network as loops
from ..._devices.cpu.compiler import compiled
from ..batch import SeriesBatch
from .network import Network

_VALUES_AT_ONCE = 1 << 17  # of the sensitivities, so that they stay in the cache
_FIRST_DAMPING = 1e-4
_LEAST_DAMPING = 1e-13
_DAMPING_FACTOR = 5.0
_TRIES = 10  # of ever more damping, for one step
_SLIGHT_GAIN = 1e-3  # as a share of the error
_SLIGHT_STEPS = 3  # in a row, which end a descent
_NUDGE = 1e-7
_MOST_GROWTH = 10.0  # of a nudge to the start


@dataclass(frozen=True, eq=False)
class Fit:
    network: Network
    starts: NDArray[Any]  # (series, d + n): the state before each one's first row
    error: float = np.inf  # the mean square of the free runs'
    damping: float = _FIRST_DAMPING
    persistence: float = 0.0  # the share of a change in the start that the hidden states keep to the end


class NormalEquations(NamedTuple):
    """Of the linearised free runs. A start touches only its own series, so each has its own small block."""

    gram: NDArray[Any]  # (P, P): of the network's parameters
    gradient: NDArray[Any]  # (P,)
    start_grams: NDArray[Any]  # (series, d + n, d + n)
    start_sides: NDArray[Any]  # (series, d + n, P + 1): products with the parameters, and then with the errors

    def reduced(self, damping: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The damped matrix and right side with the starts eliminated, and how the starts follow from a solution."""
        identity = np.eye(self.start_grams.shape[1])
        responses = np.linalg.solve(self.start_grams * (1 + damping * identity) + 1e-9 * identity, self.start_sides)
        absorbed = np.tensordot(self.start_sides[..., :-1], responses, axes=([0, 1], [0, 1]))
        matrix = self.gram + np.diag(damping * self.gram.diagonal() + 1e-30) - absorbed[:, :-1]
        return matrix, self.gradient - absorbed[:, -1], responses


def normal_equations(fit: Fit, rows: SeriesBatch, n_trained: int | None = None) -> NormalEquations:
    """In the free parameters. With `n_trained`, only so many of the units have any."""
    network = fit.network
    size = len(network.weights)
    trace = network.run(fit.starts, rows.known, rows.ends, traced=True)
    trace = trace._replace(slopes=trace.slopes[:, :n_trained].copy())
    is_free = network.is_free[: network.weights.size + trace.slopes.shape[1] * network.n_variables]
    errors = _errors(network, trace.states, rows.values)
    n_parameters = len(is_free)
    totals = np.zeros((n_parameters + size + 1,) * 2)
    start_rows = []
    for begin, end in zip(rows.starts.tolist(), rows.ends.tolist(), strict=True):
        for block in _jacobian_blocks(network, trace, errors, begin, end, len(totals)):
            totals += block.T @ block
        start_rows.append(totals[n_parameters:-1].copy())
        totals[n_parameters:-1] = 0
    free = np.flatnonzero(is_free)
    by_start = np.array(start_rows)
    return NormalEquations(
        totals[np.ix_(free, free)], totals[free, -1], by_start[..., n_parameters:-1], by_start[..., [*free, -1]]
    )


def _jacobian_blocks(
    network: Network, trace: loops.Trace, errors: NDArray[Any], begin: int, end: int, width: int
) -> Iterator[NDArray[Any]]:
    """For one series, a row for each measurement: its derivatives by the parameters and by the start, and its error."""
    size = len(network.weights)
    sensitivities = np.eye(size, width, width - 1 - size)
    n_at_once = max(64, _VALUES_AT_ONCE // (width * network.n_outputs))
    for first in range(begin, end, n_at_once):
        some = slice(first, min(first + n_at_once, end))
        block = np.empty((*errors[some].shape, width))
        compiled(loops.carry_sensitivities)(network.wiring, trace.terms[some], trace.slopes[some], sensitivities, block)
        block[..., -1] = errors[some]
        block[errors[some] == 0] = 0
        yield block.reshape(-1, width)


def _errors(network: Network, states: NDArray[Any], measured: NDArray[Any]) -> NDArray[Any]:
    """Zero in a gap, and where a sensor at its limit agrees with an output beyond it."""
    errors = measured - states[:, : network.n_outputs]
    errors[np.isnan(measured) | (network.shown(states) == measured)] = 0
    return errors


def free_run_errors(fit: Fit, rows: SeriesBatch) -> NDArray[Any]:
    return _errors(fit.network, fit.network.run(fit.starts, rows.known, rows.ends).states, rows.values)


def measured(fit: Fit, rows: SeriesBatch, to_beat: float = np.inf) -> Fit:
    """With its error. That is infinite if the runs are unstable, when only their exact starts would hold them."""
    network = fit.network
    states = network.run(fit.starts, rows.known, rows.ends).states
    error = float((_errors(network, states, rows.values) ** 2).sum() / (~np.isnan(rows.values)).sum())
    if error < to_beat:
        nudged = network.run(fit.starts + _NUDGE, rows.known, rows.ends).states
        growths = abs(nudged - states)[rows.ends - 1, network.n_outputs :].max(axis=1, initial=0) / _NUDGE
        if growths.max() < _MOST_GROWTH:
            return replace(fit, error=error, persistence=float(growths[rows.lengths.argmax()]))
    return replace(fit, error=np.inf)


def descend(fit: Fit, rows: SeriesBatch, n_steps: int, only_starts: bool = False) -> Fit:
    """By at most so many steps. With `only_starts` the network stays as it is."""
    with np.errstate(all="ignore"):  # a step that overflows is not taken
        fit = measured(replace(fit, damping=max(fit.damping, _FIRST_DAMPING / 100)), rows)
        n_slight = 0
        for _ in range(n_steps if np.isfinite(fit.error) else 0):
            better = _stepped(fit, rows, only_starts)
            if better is None:
                break
            n_slight = n_slight + 1 if better.error > (1 - _SLIGHT_GAIN) * fit.error else 0
            fit = better
            if n_slight == _SLIGHT_STEPS:
                break
    return fit


def _stepped(fit: Fit, rows: SeriesBatch, only_starts: bool) -> Fit | None:
    """With the least damping that lowers the error, or None if none does."""
    equations = normal_equations(fit, rows)
    is_free = fit.network.is_free
    step = np.zeros(len(is_free))
    for attempt in range(_TRIES):
        damping = fit.damping * _DAMPING_FACTOR**attempt
        with suppress(np.linalg.LinAlgError):
            matrix, gradient, responses = equations.reduced(damping)
            if not only_starts:
                factor = linalg.cho_factor(matrix, check_finite=False)
                step[is_free] = linalg.cho_solve(factor, gradient, check_finite=False)
            starts = fit.starts + responses @ np.append(-step[is_free], 1)
            next_damping = max(damping / (1.5 if attempt else _DAMPING_FACTOR), _LEAST_DAMPING)
            trial = measured(Fit(fit.network.moved(step), starts, damping=next_damping), rows, fit.error)
            if trial.error < fit.error:
                return trial
    return None
