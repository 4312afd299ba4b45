import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from echokern._devices import get_device
from echokern._devices.base import to_host
from echokern._maths.ridge import ridge


def solve(device, features, targets, alphas, block=97):
    device = get_device(device)
    design = np.column_stack([np.ones(len(features)), features])
    passes = []

    def blocks():
        passes.append(1)
        for start in range(0, len(design), block):
            yield device.array(design[start : start + block]), device.array(targets[start : start + block])

    solution = ridge(device, blocks, *design.shape, alphas)
    return [to_host(weights) for weights in solution.weights], solution.solver, len(passes)


@pytest.mark.parametrize(
    ("shape", "alphas", "solver"),
    [
        ((500, 40), [1e-3, 1, 100], "cholesky"),
        ((1700, 1600), [1, 100], "cholesky"),
        ((500, 40), [0, 1e-20, 1], "qr"),
        ((41, 40), [0, 1e-20, 1], "qr"),
        ((40, 40), [0, 1e-20, 1], "dual qr"),
        ((40, 300), [1e-3, 1, 100], "dual cholesky"),
        ((40, 300), [0, 1e-20, 1], "dual qr"),
    ],
)
@pytest.mark.parametrize("n_targets", [1, 70])
def test_every_solver_matches_the_svd_in_one_pass(shape, alphas, solver, n_targets, device, rng):
    features = rng.normal(2, 1, shape)
    targets = rng.normal(50, 1, (shape[0], n_targets))
    solutions, used, passes = solve(device, features, targets, alphas)
    assert (used, passes) == (solver, 1)
    for alpha, weights in zip(alphas, solutions, strict=True):
        slopes, intercept = reference.ridge(features, targets, alpha)
        assert_allclose(weights[1:], slopes, atol=1e-7)
        assert_allclose(weights[0], intercept, atol=1e-6)


def test_a_tall_block_is_factorised_in_chunks(rng):
    features = rng.normal(size=(5000, 20))
    targets = rng.normal(size=(5000, 2))
    (weights,), solver, _ = solve("cpu", features, targets, [0], block=4500)
    assert solver == "qr"
    assert_allclose(weights[1:], reference.ridge(features, targets, 0)[0], atol=1e-13)


@pytest.mark.parametrize("seed", range(10))
def test_any_shape_and_block_size(seed, device):
    rng = np.random.default_rng(seed)
    n_rows, width, n_targets, block = rng.integers(1, [900, 300, 33, 700]).tolist()
    features = rng.normal(size=(n_rows, width))
    targets = rng.normal(size=(n_rows, n_targets))
    (weights,), _, _ = solve(device, features, targets, [0.5], block)
    assert_allclose(weights[1:], reference.ridge(features, targets, 0.5)[0], atol=1e-10)


@pytest.mark.parametrize("shape", [(400, 30), (30, 400)])
def test_a_tiny_alpha_reaches_directions_that_the_normal_equations_lose(shape, device, rng):
    left, right = (np.linalg.qr(rng.normal(size=(size, 20)))[0] for size in shape)
    features = left * np.geomspace(1, 1e-10, 20) @ right.T
    targets = left[:, -1:]
    (weights,), _, _ = solve(device, features, targets, [1e-26])
    assert_allclose(features @ weights[1:] + weights[0], targets, atol=1e-4)


def test_an_untypical_first_block_does_not_mislead_the_choice(rng):
    features = rng.normal(size=(1000, 3)) * np.where(np.arange(1000) < 97, 1, 1e6)[:, None]
    assert solve("cpu", features, features[:, :1], [1e-6])[1] == "qr"


def test_equal_columns_share_their_weight(device, rng):
    column = rng.normal(size=(200, 1))
    (weights,), _, _ = solve(device, np.hstack([column, column, np.full((200, 1), 7.0)]), 2 * column + 1, [0])
    assert_allclose(weights.ravel(), [1, 1, 1, 0], atol=1e-10)


@pytest.mark.parametrize("shape", [(900, 700), (150, 400)])
def test_matrices_too_wide_for_one_symmetric_call_go_in_strips(shape, rng, monkeypatch):
    for name, value in (("device._WIDEST_SYMMETRIC", 100), ("device._STRIP", 64), ("moments.WIDEST", 0)):
        monkeypatch.setattr(f"echokern._devices.cpu.{name}", value)
    features = rng.normal(size=shape)
    targets = rng.normal(size=(shape[0], 2))
    (weights,), solver, _ = solve("cpu", features, targets, [0.5])
    assert solver.endswith("cholesky")
    assert_allclose(weights[1:], reference.ridge(features, targets, 0.5)[0], atol=1e-10)
    assert get_device("cpu").cholesky(np.diag(np.linspace(1, -0.1, 150))) is None
