"""The model, linearised about a guess of the states. They then drop out, and leave least squares in the weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu import kalman
from ..._devices.cpu.compiler import compiled
from ..batch import SeriesBatch
from .dynamics import Dynamics

_VALUES_AT_ONCE = 1 << 19
_ANCHOR_SPACING = 4  # rows
_ANCHOR_VARIANCE = 4.0  # beside the measurement noise's
_LEAST_ANCHOR_VARIANCE = 0.01


class Smoothed(NamedTuple):
    """Arrays of (rows, n)."""

    corrections: NDArray[Any]  # to the guess of the states
    pulls: NDArray[Any]  # the process noise, over its variance
    misfits: NDArray[Any]  # the measurement noise, over its variance


class Linearised:
    def __init__(self, dynamics: Dynamics, rows: SeriesBatch, states: NDArray[Any], slack: float) -> None:
        """With more `slack`, the states that are not measured may move further."""
        n_rows, n = states.shape
        self.dynamics = dynamics
        self.is_first = rows.positions == 0
        after, jacobians, self.terms = dynamics.linearised(np.roll(states, 1, axis=0), rows.known)
        self.defects = after - states
        for array in (self.defects, jacobians, self.terms):
            array[self.is_first] = 0
        self.targets = np.zeros((n_rows, n))
        self.targets[:, : rows.width] = np.nan_to_num(rows.values - states[:, : rows.width])
        self.noises = _noises(dynamics, rows, states, slack)
        self.gains = kalman.Gains(jacobians, np.empty((n_rows, n, n)), np.zeros((n_rows, n, n)), np.zeros((n_rows, n)))
        compiled(kalman.find_gains)(self.gains, self.is_first, self.noises, dynamics.process.copy())

    @cached_property
    def _mixing(self) -> NDArray[Any]:
        """How a change of the field moves the end of a step. In a flow, it is carried through half of it on average."""
        identity = np.eye(self.dynamics.n_states)
        if self.dynamics.basis.is_flow:
            return (identity + self.gains.jacobians) / 2
        return np.tile(identity, (len(self.terms), 1, 1))

    def smoothed(self, change: NDArray[Any] | None = None) -> Smoothed:
        """With the weights as they are, or changed by so much."""
        drives = self.defects if change is None else self.defects + self._drives(change)
        return self._smooth(drives, self.targets, len(drives))

    def response(self, change: NDArray[Any]) -> Smoothed:
        """What a change of the weights alone adds to `smoothed`, without the corrections."""
        return self._smooth(self._drives(change), np.zeros_like(self.targets), 0)

    def gradient(self, smoothed: Smoothed) -> NDArray[Any]:
        """Of the log-likelihood, in the weights."""
        return np.einsum("ti,tij->tj", smoothed.pulls, self._mixing).T @ self.terms

    def expected_squares(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the pulls and of the misfits, were the model right."""
        pulls = np.empty_like(self.targets)
        misfits = np.empty_like(self.targets)
        compiled(kalman.expected_squares)(self.gains, pulls, misfits)
        return pulls, misfits

    def design(self) -> Iterator[NDArray[Any]]:
        """Blocks of the whitened least-squares matrix: a row for each measurement, and a column for each weight."""
        n, n_terms = self.dynamics.weights.shape
        effects = np.zeros((n, n * n_terms))
        counts = np.count_nonzero(self.gains.precisions, axis=1)
        measured = np.flatnonzero(counts)
        rows_at_once = max(256, _VALUES_AT_ONCE // effects.size)
        first = 0
        for last in measured[::-1][::rows_at_once][::-1].tolist():
            block = np.empty((counts[first : last + 1].sum(), n * n_terms))
            compiled(kalman.whiten)(self.gains, self._mixing, self.terms, first, effects, block)
            yield block
            first = last + 1

    def _drives(self, change: NDArray[Any]) -> NDArray[Any]:
        return np.einsum("tij,tj->ti", self._mixing, self.terms @ change.T)

    def _smooth(self, drives: NDArray[Any], targets: NDArray[Any], n_corrections: int) -> Smoothed:
        out = Smoothed(np.empty((n_corrections, drives.shape[1])), np.empty(drives.shape), np.empty(drives.shape))
        compiled(kalman.smooth)(self.gains, np.ascontiguousarray(drives), targets, *out)
        return out


def _noises(dynamics: Dynamics, rows: SeriesBatch, states: NDArray[Any], slack: float) -> NDArray[Any]:
    """The variance of each state's measurement, (rows, n). An outlier's is larger.

    Where there is none, the guess itself serves as a weak one now and then. That damps the step, which would
    otherwise go far beyond where the linearisation holds.
    """
    noises = np.full(states.shape, np.inf)
    noises[::_ANCHOR_SPACING] = slack * max(_ANCHOR_VARIANCE * dynamics.usual_noise, _LEAST_ANCHOR_VARIANCE)
    measured = np.s_[:, : rows.width]
    outlying = kalman.OUTLYING * (dynamics.measurement + dynamics.process[: rows.width])
    own = dynamics.measurement * np.maximum(1, (rows.values - states[measured]) ** 2 / outlying)
    noises[measured] = np.where(np.isnan(own), noises[measured], own)
    return noises
