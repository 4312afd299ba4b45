"""Check the parts of an output-error model, and of a library of analogues."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._devices.cpu.network import SHAPES
from .._maths.output_error.dead_time import LONGEST_DELAY
from .expectations import expect, expect_floats, expect_indices


def _expect_doubles(shapes: Sequence[tuple[Any, tuple[int, ...]]], what: str) -> None:
    for array, shape in shapes:
        expect_floats(array, shape, what)
        expect(array.dtype == np.float64, what)


def check_observer(observer: Any, state: Any, schema: Any) -> None:
    network = observer.network
    width = schema.width
    size = width + network.n_hidden
    n_units = network.n_units
    n_variables = 1 + network.n_hidden + schema.known_width
    expect(network.integrates.shape == (width,) and network.integrates.dtype == bool, "an integrator")
    expect(network.n_hidden >= 0 and schema.scaling.basis is None, "the network")
    expect(network.unit_shapes.shape == (n_units,) and network.unit_shapes.dtype == np.int64, "a unit")
    expect(np.isin(network.unit_shapes, SHAPES).all(), "a unit")
    for bounds, shape in ((network.unit_reaches, (n_units,)), (network.limits, (2, width))):  # they may be infinite
        expect(bounds.shape == shape and bounds.dtype == np.float64 and not np.isnan(bounds).any(), "a limit")
    expect_indices(observer.delays, 1, LONGEST_DELAY + 1, "a delay")
    expect(len(observer.delays) == schema.known_width, "a delay")
    shapes = [
        (network.weights, (size, n_variables + n_units)),
        (network.unit_weights, (n_units, n_variables)),
        (observer.homes, (max(1, len(observer.homes)), size)),
        (observer.covariance, (size, size)),
        (observer.measurement, (width,)),
        (observer.process, (size,)),
    ]
    if state is not None:
        shapes += [
            (state.belief.means, (1, size)),
            (state.belief.covariances, (1, size, size)),
            (state.belief.surprises, (1, 2)),
            (state.recent_inputs, (1, observer.delays.max(), schema.known_width)),
        ]
    _expect_doubles(shapes, "the network")
    expect((observer.measurement > 0).all() and (observer.process >= 0).all(), "the noise")


def check_library(library: Any, state: Any, schema: Any) -> None:
    count = len(library.moments)
    expect(library.lags > 0 and 0 < library.n_neighbours < count, "the library")
    shapes = [
        (library.moments, (count, library.lags * schema.width + schema.known_width)),
        (library.successors, (count, schema.width)),
    ]
    _expect_doubles([*shapes, (state.rows, (1, library.lags, schema.width))] if state else shapes, "the library")
