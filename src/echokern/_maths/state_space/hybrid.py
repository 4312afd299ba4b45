"""A step that is a prior's, with a learned correction. Compiled loops cannot call a prior, so this is on whole arrays.

With P for the prior's step, which leaves hidden states as they are:

    a map:   x -> P(x) + W terms(x)
    a flow:  x -> C(P(C(x))), where C is half a step along the field W terms(x)

The second is Strang's splitting. A wrong or missing term in the prior's equations is then that one term of the field,
to second order in the step, where a map needs many small ones beside it. So few rows are enough to find it.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu.field import Linearisation
from ..prior import Step

_NUDGE = 1e-3  # wide, and to both sides, since a prior may compute in single precision or to a tolerance


class Correction(Protocol):
    """The learned part by itself: a map's whole step, or half of a flow's."""

    def linearised(self, states: NDArray[Any], known: NDArray[Any]) -> Linearisation: ...

    def run(self, starts: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]: ...


@dataclass(frozen=True, eq=False)
class Hybrid:
    prior: Step
    width: int  # of the measured states
    correction: Correction
    is_flow: bool

    def run(self, states: NDArray[Any], known: NDArray[Any], paths: NDArray[Any]) -> None:
        """`known` has a series for each state. `paths` holds the disturbances, and gets the states."""
        with np.errstate(over="ignore", invalid="ignore"):  # callers look for a blow-up
            for t in range(paths.shape[1]):
                paths[:, t] += self._step(states, known[:, t])
                states = paths[:, t]

    def linearised(self, states: NDArray[Any], known: NDArray[Any]) -> Linearisation:
        first = self.correction.linearised(states, known)
        if not self.is_flow:
            after, jacobians = self._linearised_prior(states, known)
            identity = np.eye(states.shape[1])
            return Linearisation(after + (first.after - states), jacobians + first.jacobians - identity, first.terms)
        after, jacobians = self._linearised_prior(first.after, known)
        last = self.correction.linearised(after, known)
        return Linearisation(last.after, last.jacobians @ jacobians @ first.jacobians, (first.terms + last.terms) / 2)

    def _step(self, states: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]:
        corrected = self.correction.run(states, known[:, None])[:, 0]
        if not self.is_flow:
            return self._prior_step(states, known) + (corrected - states)
        return self.correction.run(self._prior_step(corrected, known), known[:, None])[:, 0]

    def _prior_step(self, states: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]:
        return np.hstack([self.prior(states[:, : self.width], known), states[:, self.width :]])

    def _linearised_prior(self, states: NDArray[Any], known: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """From one call. A guess of a state may lie where the prior has no answer, and there it stays as it is."""
        count, n = states.shape
        width = self.width
        nudges = _NUDGE * np.vstack([np.zeros(width), np.eye(width), -np.eye(width)])
        points = states[:, None, :width] + nudges
        answers = self.prior(points.reshape(-1, width), known.repeat(len(nudges), axis=0)).reshape(points.shape)
        slopes = (answers[:, 1 : 1 + width] - answers[:, 1 + width :]).mT / (2 * _NUDGE)
        after = states.copy()
        after[:, :width] = np.where(np.isnan(answers[:, 0]), states[:, :width], answers[:, 0])
        jacobians = np.tile(np.eye(n), (count, 1, 1))
        jacobians[:, :width, :width] = np.where(np.isnan(slopes), np.eye(width), slopes)
        return after, jacobians
