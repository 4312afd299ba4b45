"""The compiled step, filter and smoother, and the solvers built on them, against plain linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import linalg

from echokern._devices import get_device
from echokern._maths.batch import SeriesBatch
from echokern._maths.state_space import solvers
from echokern._maths.state_space.basis import Basis
from echokern._maths.state_space.components import projected
from echokern._maths.state_space.dynamics import Belief, Dynamics
from echokern._maths.state_space.linearised import Linearised


def random_dynamics(rng, n, width, n_inputs, is_flow):
    basis = Basis.of(n + n_inputs, 3, is_flow).with_units(30, rng.normal(size=(50, n + n_inputs)), rng)
    weights = 0.02 * rng.normal(size=(n, basis.n_terms))
    weights[:, 1 : n + 1] -= 0.3 * np.eye(n)
    bounds = np.outer([-50, 50], np.ones(n + n_inputs))
    variances = rng.uniform(0.01, 0.02, width), rng.uniform(0.001, 0.002, n)
    return Dynamics(basis, weights, np.ones_like(weights), bounds, *variances, np.zeros(n), np.eye(n), np.empty((0, n)))


@pytest.mark.parametrize("is_flow", [True, False])
@pytest.mark.parametrize(("n", "n_inputs"), [(1, 0), (3, 2), (9, 1)])
def test_the_step_and_its_jacobian(n, n_inputs, is_flow, rng):
    dynamics = random_dynamics(rng, n, 1, n_inputs, is_flow)
    states, known = rng.normal(0, 0.5, (11, n)), rng.normal(0, 0.5, (11, 2, n_inputs))
    after, jacobians, _ = dynamics.linearised(states, known[:, 0])
    paths = dynamics.run(states, known)
    for i, state in enumerate(states):
        expected = reference.state_space_step(dynamics, state, known[i, 0])
        assert_allclose(after[i], expected, atol=1e-13)
        assert_allclose(paths[i], [expected, reference.state_space_step(dynamics, expected, known[i, 1])], atol=1e-13)
        assert_allclose(jacobians[i], reference.state_space_jacobian(dynamics, state, known[i, 0]), atol=1e-5)


def test_the_filter_is_kalmans_where_nothing_surprises_it(rng):
    dynamics = random_dynamics(rng, 3, 2, 1, is_flow=True)
    known, start = rng.normal(0, 0.5, (2, 40, 1)), rng.normal(0, 0.3, (2, 3))
    rows = dynamics.run(start, known)[:, :, :2] + rng.normal(0, 0.05, (2, 40, 2))
    rows[rng.random(rows.shape) < 0.3] = np.nan
    prior = Belief(start, np.tile(0.1 * np.eye(3), (2, 1, 1)), np.ones((2, 2)))
    belief = dynamics.follow(SeriesBatch(rows.reshape(80, 2), known.reshape(80, 1), np.array([40, 40])), prior).belief
    for i in range(2):
        mean, covariance = reference.extended_kalman(dynamics, start[i], 0.1 * np.eye(3), rows[i], known[i])
        assert_allclose(belief.means[i], mean, atol=1e-6)
        assert_allclose(belief.covariances[i], covariance, atol=1e-7)


def test_a_path_that_steps_out_of_bounds_goes_to_the_nearest_home(rng):
    dynamics = random_dynamics(rng, 2, 2, 0, is_flow=False)
    weights = 0 * dynamics.weights
    weights[0, 0] = -20
    dynamics = replace(dynamics, weights=weights, homes=np.array([[1.0, 1], [-1, 1], [-1, -1]]))
    paths = dynamics.run(np.array([[-40.0, 5], [40, 5], [-60, 5]]), np.zeros((3, 1, 0)))
    assert paths[:, 0].tolist() == [[-1, 1], [20, 5], [-80, 5]]


@pytest.fixture
def problem(rng):
    """Two series of a map, with a hidden state and gaps."""
    dynamics = random_dynamics(rng, 3, 2, 0, is_flow=False)
    states = rng.normal(0, 0.3, (60, 3))
    values = states[:, :2] + rng.normal(0, 0.1, (60, 2))
    values[rng.random(values.shape) < 0.2] = np.nan
    return Linearised(dynamics, SeriesBatch(values, np.empty((60, 0)), np.array([25, 35])), states, slack=1)


def whole_least_squares(problem):
    """The whitened matrix and target of the linearised problem, in the states' corrections and the weights' change."""
    n_rows, n = problem.targets.shape
    steps = np.eye(n_rows * n) - np.roll(linalg.block_diag(*problem.gains.jacobians), -n, axis=1)
    drives = np.vstack([np.kron(np.eye(n), terms) for terms in problem.terms])
    matrix = np.block([[steps, -drives], [np.eye(n_rows * n), 0 * drives]])
    variances = np.append(np.where(problem.is_first[:, None], 4, problem.dynamics.process), problem.noises)
    return matrix / variances[:, None] ** 0.5, np.append(problem.defects, problem.targets) / variances**0.5


def test_the_states_drop_out_of_the_least_squares_problem(problem, device):
    matrix, target = whole_least_squares(problem)
    weights = problem.dynamics.weights
    precision = matrix.T @ matrix + np.diag(np.append(np.zeros(180), np.full(weights.size, 50.0)))
    solution = np.linalg.solve(precision, matrix.T @ target - np.append(np.zeros(180), 50 * weights))
    posterior = solvers.solver_for(problem, get_device(device))(np.full(weights.shape, 50.0))
    assert_allclose((posterior.weights - weights).ravel(), solution[180:], atol=1e-9)
    assert_allclose(posterior.determined.ravel(), 1 - 50 * np.linalg.inv(precision).diagonal()[180:], atol=1e-9)
    assert_allclose(problem.smoothed(posterior.weights - weights).corrections.ravel(), solution[:180], atol=1e-9)


def test_the_expected_squares_are_those_of_the_residuals(problem):
    matrix = whole_least_squares(problem)[0][:, :180]
    left_over = (1 - (matrix @ np.linalg.pinv(matrix)).diagonal()).reshape(2, 60, 3)
    pulls, misfits = problem.expected_squares()
    later = ~problem.is_first
    assert_allclose(pulls[later], left_over[0, later] / problem.dynamics.process, atol=1e-7)
    assert_allclose(misfits, left_over[1] / problem.noises, atol=1e-7)


def test_conjugate_gradients_find_the_direct_solution(problem, monkeypatch):
    precisions = np.full(problem.dynamics.weights.shape, 50.0)
    direct = solvers.solver_for(problem, get_device("cpu"))(precisions)
    monkeypatch.setattr(solvers, "_MOST_DIRECT", 0)
    monkeypatch.setattr(solvers, "_CONJUGATE_STEPS", 80)
    assert_allclose(solvers.solver_for(problem, get_device("cpu"))(precisions).weights, direct.weights, atol=1e-7)


def test_a_row_with_gaps_is_projected_by_least_squares(rng):
    basis = 0.3 * np.linalg.qr(rng.normal(size=(20, 3)))[0]
    whole = rng.normal(size=(4, 3)) @ basis.T
    values = whole.copy()
    values[1, ::3] = values[2, 2:] = np.nan
    expected = whole @ basis
    expected[2] = np.nan
    assert_allclose(projected(values, basis), expected, atol=1e-12)
