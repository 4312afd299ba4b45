"""The network: hidden states that a few trained units feed back, and the outputs that they give.

    terms[t] = [1, x[t - 1], u[t], units(1, x[t - 1], u[t])]
    x[t] = x[t - 1] + W terms[t]
    y[t] = C terms[t], or for an integrator y[t - 1] + C terms[t]

No measured output is fed back, so noise on the outputs cannot bias it. All is in scaled units.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu import network as loops
from ..._devices.cpu.compiler import compiled

_REACH = 2.0  # how many times further than its sum went in training a power holds


@dataclass(frozen=True, eq=False)
class Network:
    weights: NDArray[Any]  # (d + n, terms): C above W
    unit_weights: NDArray[Any]  # (units, variables). A unit does not read, and never will, where it has a zero
    unit_shapes: NDArray[Any]  # (units,)
    unit_reaches: NDArray[Any]  # (units,): past a sum of this size, a unit goes straight on
    integrates: NDArray[Any]  # (d,): which outputs add their terms up
    limits: NDArray[Any]  # (2, d): of what the sensors can show; infinite where they do not saturate

    @classmethod
    def linear(cls, weights: NDArray[Any], integrates: NDArray[Any], limits: NDArray[Any]) -> Network:
        return cls(weights, np.empty((0, weights.shape[1])), np.empty(0, np.int64), np.empty(0), integrates, limits)

    @property
    def n_outputs(self) -> int:
        return len(self.integrates)

    @property
    def n_hidden(self) -> int:
        return len(self.weights) - self.n_outputs

    @property
    def n_units(self) -> int:
        return len(self.unit_weights)

    @property
    def n_variables(self) -> int:
        return int(self.unit_weights.shape[1])

    @property
    def is_free(self) -> NDArray[Any]:
        """Which of the parameters are fitted. They are the weights, and then the units'."""
        return np.append(np.ones(self.weights.size, bool), self.unit_weights != 0)

    @property
    def longest_memory(self) -> float:
        """The rows in which the slowest mode of its linear part changes by a factor of e."""
        poles = 1 + np.linalg.eigvals(self.weights[self.n_outputs :, 1 : 1 + self.n_hidden])
        return float(1 / (abs(1 - poles).min() + 1e-300))

    @cached_property
    def wiring(self) -> loops.Wiring:
        kept = np.append(self.integrates, np.ones(self.n_hidden))
        arrays = (self.weights, kept, self.unit_weights, self.unit_shapes, self.unit_reaches, self.limits)
        return loops.Wiring(*(np.array(array, order="C") for array in arrays))

    def moved(self, step: NDArray[Any]) -> Network:
        """By a step in all its parameters."""
        on_terms, on_units = np.split(step, [self.weights.size])
        return replace(
            self,
            weights=self.weights + on_terms.reshape(self.weights.shape),
            unit_weights=self.unit_weights + on_units.reshape(self.unit_weights.shape),
        )

    def with_units(self, unit_weights: NDArray[Any], shapes: NDArray[Any]) -> Network:
        """With more units, which nothing reads yet."""
        return replace(
            self,
            weights=np.pad(self.weights, ((0, 0), (0, len(shapes)))),
            unit_weights=np.vstack([self.unit_weights, unit_weights]),
            unit_shapes=np.append(self.unit_shapes, shapes),
            unit_reaches=np.append(self.unit_reaches, np.full(len(shapes), np.inf)),
        )

    def bounded(self, terms: NDArray[Any]) -> Network:
        """With powers that go straight on, far beyond the run that had these terms."""
        largest = abs(terms[:, : self.n_variables] @ self.unit_weights.T).max(axis=0)
        is_power = np.isin(self.unit_shapes, (loops.SQUARE, loops.CUBE))
        return replace(self, unit_reaches=np.where(is_power, _REACH * largest, np.inf))

    def run(self, starts: NDArray[Any], inputs: NDArray[Any], ends: NDArray[Any], traced: bool = False) -> loops.Trace:
        """Free runs of series that are laid end to end. Only if `traced` are the terms and the slopes kept."""
        n_kept = len(inputs) if traced else 1
        size, n_terms = self.weights.shape
        trace = loops.Trace(
            np.empty((len(inputs), size)), np.empty((n_kept, n_terms)), np.empty((n_kept, self.n_units))
        )
        compiled(loops.run_freely)(self.wiring, np.array(starts, order="C"), inputs, ends, trace)
        return trace

    def shown(self, states: NDArray[Any]) -> NDArray[Any]:
        """The outputs of these states, as the sensors show them."""
        return states[..., : self.n_outputs].clip(*self.limits)
