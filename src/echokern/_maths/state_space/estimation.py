"""Fit the weights, the states and the noise together, by damped Gauss-Newton steps.

Each step also moves the prior's precisions and the noise's variances towards where the marginal
likelihood of the linearised model is stationary (MacKay, 1992).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._devices.base import Device
from ..batch import SeriesBatch
from ..prior import Step
from .basis import Basis
from .dynamics import Dynamics
from .linearised import Linearised, Smoothed
from .smoothing import smoothed_states
from .solvers import Posterior, is_direct, solver_for

LEAST_VARIANCE = 1e-14
_MARGIN = 0.3  # of the states' range, on each side
_MARGIN_WITH_PRIOR = 2.0  # which takes a forecast far beyond the few rows that it may be fitted on
# Process noise, beside the measurement noise, in variance. Lowering it slowly keeps the fit out of false minima.
_FIRST_PROCESS = 0.1
_LEAST_PROCESS = 1e-6
_LEAST_IF_ITERATIVE = 1e-4  # that solver cannot tell how much of it the weights have absorbed
_FAST_FALL = 10  # in one step
_SLOW_FALL = 2  # where a step was cut short, or a flow's hidden states are still taking shape
_NEW_TERMS = 1e-3  # the variance of a new unit's weight, beside a monomial's
_LONGEST_MOVE = 1.0  # of the states in one step, in standard deviations
_HALVINGS = 5
_MOST_NOISE_RATIO = 10  # between first guesses. A sparse column's own is far too high
_FEW_WEIGHTS = 200  # whose precisions are cheap enough to update several times in a step


class Stage(NamedTuple):
    """Some steps of a fit."""

    n_steps: int  # at the most
    is_sparse: bool = True  # whether each monomial's weight has a prior of its own
    slack: float = 1.0  # with more, the steps of hidden states are damped less


@dataclass(frozen=True, eq=False)
class Estimate:
    dynamics: Dynamics
    states: NDArray[Any]  # (rows, n)
    n_determined: float = 0.0  # the effective number of weights
    has_settled: bool = False


def start_from(
    basis: Basis, rows: SeriesBatch, states: NDArray[Any], measurement: NDArray[Any], prior: Step | None = None
) -> Estimate:
    """From a guess of the states and of the measurement noise, by ridge regression on the states' changes."""
    n = states.shape[1]
    later = np.flatnonzero(rows.positions)
    changes = states[later] - states[later - 1]
    weights = np.zeros((n, basis.n_terms))
    precisions = _first_precisions(states, basis)
    region = _region(rows, states, prior)
    still = Dynamics(basis, weights, precisions, measurement=measurement, process=np.zeros(n), **region)
    terms = still.linearised(states[later - 1] + basis.is_flow * changes / 2, rows.known[later]).terms
    if prior:
        changes = states[later] - replace(still, prior=prior).linearised(states[later - 1], rows.known[later]).after
    penalty = 1e-6 * len(terms) * np.eye(basis.n_terms)
    weights = np.linalg.solve(terms.T @ terms + penalty, terms.T @ changes).T
    process = (changes - terms @ weights.T).var(axis=0) + _FIRST_PROCESS * still.usual_noise
    return Estimate(replace(still, weights=weights, process=process, prior=prior), states)


def start_again(dynamics: Dynamics, rows: SeriesBatch) -> Estimate:
    """From dynamics that were fitted on other rows, or on fewer."""
    states = smoothed_states(dynamics, rows)
    return Estimate(replace(dynamics, **_region(rows, states, dynamics.prior)), states)


def start_from_prior(dynamics: Dynamics, rows: SeriesBatch) -> Estimate:
    """From the prior alone, which fills long gaps far better than a straight line."""
    measurement = np.minimum(dynamics.measurement, _MOST_NOISE_RATIO * dynamics.measurement.min())
    process = np.full(dynamics.n_states, measurement.min())
    return start_again(replace(dynamics, weights=0 * dynamics.weights, measurement=measurement, process=process), rows)


def with_units(estimate: Estimate, rows: SeriesBatch, n_units: int, rng: np.random.Generator) -> Estimate:
    """The same dynamics, with units that have no weight yet. Monomials that were ruled out get another chance."""
    dynamics = estimate.dynamics
    basis = dynamics.basis.with_units(n_units, np.hstack([estimate.states, rows.known]), rng)
    weights = np.pad(dynamics.weights, ((0, 0), (0, basis.n_units)))
    precisions = _first_precisions(estimate.states, basis)
    return Estimate(replace(dynamics, basis=basis, weights=weights, precisions=precisions), estimate.states)


def _first_precisions(states: NDArray[Any], basis: Basis) -> NDArray[Any]:
    size = np.diff(states, axis=0).var(axis=0) + LEAST_VARIANCE
    return 1 / np.outer(size, np.where(np.arange(basis.n_terms) < basis.n_monomials, 1, _NEW_TERMS))


def _region(rows: SeriesBatch, states: NDArray[Any], prior: Step | None) -> dict[str, Any]:
    """The fields of `Dynamics` that say where these states lie."""
    variables = np.vstack([states.T, rows.known.T]).copy()  # NumPy reduces narrow rows slowly
    low = variables.min(axis=1)
    high = variables.max(axis=1)
    shares = np.full(len(variables), _MARGIN)
    if prior:
        shares[: states.shape[1]] = _MARGIN_WITH_PRIOR
    margin = shares * np.maximum(high - low, 1e-3)
    own = variables[: states.shape[1]]
    covariance = np.cov(own, bias=True) + 1e-6 * np.eye(len(own))
    bounds = np.array([low - margin, high + margin])
    return {"bounds": bounds, "mean": own.mean(axis=1), "covariance": covariance, "homes": states[:0]}


def improved(estimate: Estimate, rows: SeriesBatch, stage: Stage, device: Device) -> Estimate:
    groups = estimate.dynamics.basis.groups(stage.is_sparse and is_direct(estimate.dynamics.weights.size))
    for _ in range(stage.n_steps):
        estimate = _stepped(estimate, rows, groups, stage.slack, device)
        if estimate.has_settled:
            break
    return estimate


def _stepped(estimate: Estimate, rows: SeriesBatch, groups: NDArray[Any], slack: float, device: Device) -> Estimate:
    dynamics = estimate.dynamics
    problem = Linearised(dynamics, rows, estimate.states, slack)
    solve = solver_for(problem, device)
    posterior = solve(dynamics.precisions)
    size = dynamics.weights.size
    for _ in range(4 if size < _FEW_WEIGHTS else int(is_direct(size))):
        posterior = solve(_likelier_precisions(posterior, groups))

    change = posterior.weights - dynamics.weights
    smoothed = problem.smoothed(change)
    length = _safe_length(problem, rows, estimate.states, change, smoothed.corrections)
    states = estimate.states + length * smoothed.corrections
    is_taking_shape = dynamics.basis.is_flow and dynamics.n_states > rows.width
    fall = _FAST_FALL if length == 1 and not is_taking_shape else _SLOW_FALL
    measurement, process = _likelier_noise(problem, rows, smoothed, posterior, fall)
    moved = replace(
        dynamics,
        weights=dynamics.weights + length * change,
        precisions=_likelier_precisions(posterior, groups),
        measurement=measurement,
        process=process,
        **_region(rows, states, dynamics.prior),
    )
    has_settled = length == 1 and _is_slight(dynamics, moved, smoothed.corrections[:, : rows.width])
    return Estimate(moved, states, float(posterior.determined.sum()), has_settled)


def _is_slight(before: Dynamics, after: Dynamics, corrections: NDArray[Any]) -> bool:
    negligible = 10 * _LEAST_PROCESS * after.usual_noise
    return bool(
        abs(np.log((after.process + negligible) / (before.process + negligible))).max() < 0.2
        and abs(np.log(after.measurement / before.measurement)).max() < 0.05
        and np.mean(corrections**2 / after.measurement) < 1e-3
    )


def _safe_length(
    problem: Linearised, rows: SeriesBatch, states: NDArray[Any], change: NDArray[Any], corrections: NDArray[Any]
) -> float:
    """The share of a step that the linearisation can be trusted for: it must not tear the path further apart."""
    dynamics = problem.dynamics
    later = np.flatnonzero(~problem.is_first)
    tolerated = dynamics.process + 0.1 * dynamics.usual_noise
    allowed = max(np.mean(problem.defects[later] ** 2 / tolerated), 1.0)
    length = _LONGEST_MOVE / max(float(np.quantile(abs(corrections), 0.999)), _LONGEST_MOVE)
    for _ in range(_HALVINGS):
        moved = states + length * corrections
        trial = replace(dynamics, weights=dynamics.weights + length * change)
        after = trial.run(moved[later - 1], rows.known[later, None])[:, 0]
        if np.mean((after - moved[later]) ** 2 / tolerated) <= allowed:
            break
        length /= 2
    return length


def _likelier_precisions(posterior: Posterior, groups: NDArray[Any]) -> NDArray[Any]:
    members = groups[:, None] == np.arange(groups.max() + 1)
    determined = np.maximum(posterior.determined, 1e-12) @ members
    squares = posterior.weights**2 @ members
    return np.clip(determined / (squares + 1e-40), 1e-3, 1e18)[:, groups]


def _likelier_noise(
    problem: Linearised, rows: SeriesBatch, smoothed: Smoothed, posterior: Posterior, fastest_fall: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The variances of the measurement noise and of the process noise.

    Each is scaled by the squares that were found over those that were expected. Fitted weights absorb some of
    those, as much as their own random error would add.
    """
    dynamics = problem.dynamics
    pulls, misfits = problem.expected_squares()
    absorbed = problem.response(posterior.doubt)

    def ratios(found: NDArray[Any], expected: NDArray[Any], lost: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        found, expected, lost = (np.einsum("ti,ti->i", weights, each) for each in (found**2, expected, lost**2))
        return (found + 1e-300) / (np.maximum(expected - lost, expected / 4) + 1e-300)

    measured = np.s_[:, : rows.width]
    counted = np.where(np.isnan(rows.values), 0, problem.noises[measured])
    factors = ratios(smoothed.misfits[measured], misfits[measured], absorbed.misfits[measured], counted)
    measurement = np.maximum(dynamics.measurement * np.clip(factors, 0.05, 10), LEAST_VARIANCE)

    factors = ratios(smoothed.pulls, pulls, absorbed.pulls, 1.0 * ~problem.is_first[:, None])
    hastened = np.minimum(factors, factors**3)  # a variance that is bound for zero gets there slowly
    process = dynamics.process * np.clip(hastened, 1 / fastest_fall, 4)
    least = _LEAST_PROCESS if is_direct(dynamics.weights.size) else _LEAST_IF_ITERATIVE
    return measurement, np.maximum(process, least * measurement.min())
