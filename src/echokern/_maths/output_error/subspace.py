"""A first, linear network: its states are the parts of the past that best predict the future outputs.

This is subspace identification (Van Overschee and De Moor, 1996), on means over ever longer stretches of the past and
the future, so that a few numbers reach far where the rows are finely sampled.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._devices import get_device
from ..batch import SeriesBatch
from ..gaps import bridged
from .descent import Fit
from .network import Network

_STRETCHES = 10
_LEAST_PILE = 0.01  # the share of the values that must sit at an extreme, for it to be a sensor's limit
_PILE_OVER_NEXT = 4  # and how many times more they must be than those at the next value


def sensor_limits(values: NDArray[Any]) -> NDArray[Any]:
    """(2, d): the extremes at which values pile up, and infinite where they do not."""
    limits = np.repeat([[-np.inf], [np.inf]], values.shape[1], axis=1)
    for number, column in enumerate(values.T):
        levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(levels) > 2:
            is_pile = counts[[0, -1]] > np.maximum(_LEAST_PILE * counts.sum(), _PILE_OVER_NEXT * counts[[1, -2]])
            limits[is_pile, number] = levels[[0, -1]][is_pile]
    return limits


def least_squares(design: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """For columns of about unit size, which may depend on one another."""
    return np.linalg.solve(design.T @ design + 1e-9 * len(design) * np.eye(design.shape[1]), design.T @ targets)


class Subspace:
    """Estimates of the states, from so many rows on each side, with the most telling state first."""

    def __init__(self, rows: SeriesBatch, integrates: NDArray[Any], span: int) -> None:
        self._rows = rows
        self._integrates = integrates
        self._values = bridged(get_device("cpu"), rows.values, rows.lengths)
        changes = np.diff(self._values, axis=0, prepend=self._values[:1]) * (rows.positions > 0)[:, None]
        self._targets = np.where(integrates, changes, self._values)
        has_room = rows.positions + span <= np.repeat(rows.lengths, rows.lengths)
        self._times = np.flatnonzero((rows.positions >= span) & has_room)

        edges = np.unique(np.append(np.arange(min(span, 6)), np.geomspace(1, span, _STRETCHES).round())).astype(int)
        outputs = self._targets / (self._targets.std(axis=0) + 1e-30)
        past = self._means(np.hstack([outputs, rows.known]), -edges)
        design = np.hstack([past, self._means(rows.known, edges)])
        from_past = past @ least_squares(design, self._means(outputs, edges))[: past.shape[1]]
        states = from_past @ np.linalg.eigh(from_past.T @ from_past)[1][:, ::-1]
        self._states = states / (states.std(axis=0) + 1e-30)

    def _means(self, values: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
        """Between neighbouring edges, which count rows from each of our times. They are centred."""
        totals = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
        times = self._times
        means = np.hstack(
            [(totals[times + far] - totals[times + near]) / (far - near) for near, far in pairwise(edges)]
        )
        return means - means.mean(axis=0)

    def fit(self, order: int, limits: NDArray[Any]) -> Fit:
        """With so many hidden states, if there are that many."""
        rows = self._rows
        states = self._states[:, :order]
        is_followed = np.flatnonzero(np.diff(self._times) == 1)
        times = self._times[is_followed]
        design = np.column_stack([np.ones(len(times)), states[is_followed], rows.known[times]])
        weights = least_squares(design, np.hstack([self._targets[times], np.diff(states, axis=0)[is_followed]])).T
        feedback = np.s_[rows.width :, 1 : 1 + states.shape[1]]
        weights[feedback] = _stabilised(weights[feedback], int(rows.lengths.max()))
        first_states = states[np.minimum(np.searchsorted(self._times, rows.starts), len(states) - 1)]
        starts = np.hstack([self._values[rows.starts], first_states])
        return Fit(Network.linear(weights, self._integrates, limits), starts)


def _stabilised(feedback: NDArray[Any], n_rows: int) -> NDArray[Any]:
    """With each pole that would grow over so many rows mirrored into the unit circle."""
    identity = np.eye(len(feedback))
    poles, modes = np.linalg.eig(identity + feedback)
    grows = abs(poles) > 1 - 0.5 / n_rows
    poles[grows] *= (1 - 2 / n_rows) / abs(poles[grows]) ** 2
    return (modes * poles @ np.linalg.pinv(modes)).real - identity
