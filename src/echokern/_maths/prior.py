"""A prior on scaled arrays: a given, imperfect step, to which a model adds what it has learned."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, to_host
from .closed_loop import Readout, read
from .feature_map import FeatureMap


class Step(Protocol):
    def __call__(self, rows: NDArray[Any], known: NDArray[Any], is_strict: bool = False) -> NDArray[Any]:
        """The rows, (n, d), a step later under the known inputs, (n, k). All are on the host.

        A row that has no finite answer is NaN, or with `is_strict` an error.
        """


def iterated(prior: Step, rows: NDArray[Any], known: NDArray[Any], is_strict: bool = False) -> NDArray[Any]:
    """The prior's own forecasts, (n, steps, d), under known inputs of (n, steps, k)."""
    forecasts = np.empty((*known.shape[:2], rows.shape[1]))
    for step in range(known.shape[1]):
        rows = prior(rows, known[:, step], is_strict)
        forecasts[:, step] = rows
    return forecasts


def with_prior(
    readout: Readout, prior: Step, features: FeatureMap, width: int, leads: int
) -> Callable[[Array, Array], Array]:
    """A readout of `leads` rows of this `width`, whose own output only corrects the prior's."""

    def corrected(values: Array, inputs: Array) -> Array:
        on_host = to_host(inputs)
        known = on_host[:, width:].reshape(len(inputs), leads, (inputs.shape[1] - width) // leads)
        expected = iterated(prior, on_host[:, :width], known).reshape(len(inputs), -1)
        with np.errstate(over="ignore", invalid="ignore"):  # callers report a blow-up, with its step
            return read(features.device, readout, values, inputs) + features.device.array(expected, features.dtype)

    return corrected
