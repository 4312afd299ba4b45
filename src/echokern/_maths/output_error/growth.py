"""Grow a network by one unit: of many random ones, that which promises most once all weights have adapted to it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._devices.cpu.network import HINGE, SHAPES, SIGMOID
from ..batch import SeriesBatch
from .descent import Fit, descend, normal_equations
from .network import Network
from .subspace import least_squares

_CANDIDATES = 48
_SHARPNESSES = (1.0, 3.0, 10.0)  # of a sigmoid or a hinge: the standard deviation of its sum
_POWER_SHARPNESS = 0.5
_DAMPING = 1e-6
_TRIED = 2  # of different shapes
_TRIAL_STEPS = 4
_STEPS = 20
_ROWS_TO_PLACE_ON = 2000


def grown(fit: Fit, rows: SeriesBatch, rng: np.random.Generator) -> Fit:
    """With one more unit, and fitted again."""
    network = fit.network
    terms = network.run(fit.starts, rows.known, rows.ends, traced=True).terms[:: 1 + rows.n_rows // _ROWS_TO_PLACE_ON]
    shapes = rng.choice(SHAPES, _CANDIDATES)
    axes = _telling_axes(network, terms)
    variables = terms[:, : network.n_variables]
    sums = np.array([_placed(_random_axis(axes, network, rng), shape, variables, rng) for shape in shapes])
    ranking = np.argsort(-_gains(replace(fit, network=network.with_units(sums, shapes)), rows, network.n_units))
    _, firsts = np.unique(shapes[ranking], return_index=True)
    trials = [Fit(network.with_units(sums[[i]], shapes[[i]]), fit.starts) for i in ranking[np.sort(firsts)[:_TRIED]]]
    best = min((descend(trial, rows, _TRIAL_STEPS) for trial in trials), key=lambda trial: trial.error)
    return descend(best, rows, _STEPS)


def _telling_axes(network: Network, terms: NDArray[Any]) -> NDArray[Any]:
    """Sums of the variables along which a law may bend, each with a standard deviation of 1.

    They are the variables themselves, the outputs and their rates of change, and the sums that have units already.
    """
    variables = terms[:, : network.n_variables]
    on_outputs, on_hidden = np.split(least_squares(variables, terms @ network.weights.T).T, [network.n_outputs])
    on_rates = on_outputs[:, 1 : 1 + network.n_hidden] @ on_hidden
    axes = np.vstack([np.eye(network.n_variables)[1:], on_outputs, on_outputs, on_rates, network.unit_weights])
    return axes / ((variables @ axes.T).std(axis=0)[:, None] + 1e-30)


def _random_axis(axes: NDArray[Any], network: Network, rng: np.random.Generator) -> NDArray[Any]:
    """Most read only states or only inputs, as most laws do. Such a unit holds better under inputs of a new kind."""
    n_mixed = rng.choice([1, 1, 3])
    axis = rng.normal(size=n_mixed) @ axes[rng.integers(len(axes), size=n_mixed)]
    on_states, on_inputs = np.split(axis[1:], [network.n_hidden])
    if n_mixed == 1 or rng.random() < 0.3:
        weaker, stronger = sorted([on_states, on_inputs], key=np.linalg.norm)
        weaker[:] = 0
        stronger += 1e-6 * np.linalg.norm(stronger)  # so that all of these may be fitted
    else:
        axis += 1e-6 * np.linalg.norm(axis)
    return axis


def _placed(axis: NDArray[Any], shape: int, variables: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """A unit's weights along an axis. A sigmoid or a hinge may lie anywhere in the range, and be sharp."""
    sums = variables[:, 1:] @ axis[1:]
    is_local = shape in (SIGMOID, HINGE)
    centre = np.quantile(sums, rng.uniform(0.03, 0.97)) if is_local and rng.random() < 0.6 else sums.mean()
    sharpness = rng.choice(_SHARPNESSES) if is_local else _POWER_SHARPNESS
    return np.append(-centre + 1e-9, axis[1:]) * sharpness / max(sums.std(), 1e-6)


def _gains(fit: Fit, rows: SeriesBatch, n_old: int) -> NDArray[Any]:
    """How much each new unit alone would lower the squared errors of the linearised runs."""
    network = fit.network
    matrix, gradient, _ = normal_equations(fit, rows, n_old).reduced(_DAMPING)
    places = np.arange(network.weights.size).reshape(network.weights.shape)
    new = places[:, network.n_variables + n_old :].T  # (candidates, d + n)
    old = np.setdiff1d(np.arange(len(gradient)), new)
    scale = abs(matrix.diagonal()) ** -0.5
    matrix = matrix * scale * scale[:, None]
    gradient = gradient * scale
    cross = matrix[new.ravel()][:, old]
    responses = np.linalg.solve(matrix[np.ix_(old, old)], cross.T).T.reshape(*new.shape, -1)
    own = matrix[new[:, :, None], new[:, None]] - responses @ cross.reshape(responses.shape).transpose(0, 2, 1)
    pulls = gradient[new] - responses @ gradient[old]
    return (pulls * np.linalg.solve(own, pulls[..., None])[..., 0]).sum(axis=1)
