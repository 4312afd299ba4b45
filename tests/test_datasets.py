import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fftpack
from scipy.integrate import solve_ivp

from echokern import datasets


@pytest.mark.parametrize("dt", [0.02, 0.13])
def test_lorenz_matches_an_independent_solver(dt):
    data = datasets.lorenz63(int(3 / dt), dt)
    times = dt * np.arange(len(data))

    def slope(t, s):
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    exact = solve_ivp(slope, (0, times[-1]), data[0], "DOP853", times, rtol=1e-13, atol=1e-13).y.T
    assert_allclose(data, exact, atol=1e-7)


@pytest.mark.parametrize(("length", "n_points", "dt"), [(22, 64, 0.25), (30, 75, 1.0)])
def test_kuramoto_sivashinsky_matches_an_independent_solver(length, n_points, dt):
    data = datasets.kuramoto_sivashinsky(int(10 / dt), length, n_points, dt)
    times = dt * np.arange(len(data))

    def slope(t, u):
        return -u * fftpack.diff(u, 1, length) - fftpack.diff(u, 2, length) - fftpack.diff(u, 4, length)

    exact = solve_ivp(slope, (0, times[-1]), data[0], "Radau", times, rtol=1e-9, atol=1e-9).y.T
    assert_allclose(data, exact, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "dt", "rounds", "tolerance"),
    [
        ("lorenz63", 2.0, 2000, 0.02),
        ("kuramoto_sivashinsky", 50.0, 200, 0.2),
        ("rossler", 20.0, 1000, 0.05),
        ("lorenz96", 2.0, 500, 0.05),
    ],
)
def test_lyapunov_exponents(name, dt, rounds, tolerance, rng):
    system = getattr(datasets, name)
    state = system(1)[0]
    growth = []
    nudge = rng.normal(size=len(state))
    nudge -= nudge.mean()
    for _ in range(rounds):
        starts = state, state + 1e-7 * nudge / np.linalg.norm(nudge)
        state, nearby = (system(2, dt=dt, initial_state=start)[1] for start in starts)
        nudge = nearby - state
        growth.append(np.log(np.linalg.norm(nudge) / 1e-7) / dt)
    assert_allclose(np.mean(growth), datasets.LYAPUNOV_EXPONENTS[name], rtol=tolerance)


@pytest.mark.parametrize(
    "system", [datasets.lorenz63, datasets.kuramoto_sivashinsky, datasets.rossler, datasets.lorenz96]
)
def test_seeds(system):
    assert_array_equal(system(5), system(9)[:5])
    assert abs(system(5) - system(5, random_state=1)).max() > 0.5
    with pytest.raises(ValueError, match="dt"):
        system(5, dt=0)


@pytest.mark.parametrize(
    ("system", "dt", "slope"),
    [
        (datasets.rossler, 0.5, lambda t, s: [-s[1] - s[2], s[0] + 0.2 * s[1], 0.2 + s[2] * (s[0] - 5.7)]),
        (datasets.lorenz96, 0.05, lambda t, x: (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8),
    ],
)
def test_other_flows_match_an_independent_solver(system, dt, slope):
    data = system(40, dt=dt)
    times = dt * np.arange(40)
    assert_allclose(
        data, solve_ivp(slope, (0, times[-1]), data[0], "DOP853", times, rtol=1e-13, atol=1e-13).y.T, atol=1e-7
    )


def test_mackey_glass_matches_the_method_of_steps():
    pieces = [lambda t: [1.2]]
    for k in range(6):

        def slope(t, x, before=pieces[-1]):
            return 0.2 * before(t - 17)[0] / (1 + before(t - 17)[0] ** 10) - 0.1 * x

        span = (17 * k, 17 * k + 17)
        start = pieces[-1](17 * k)
        pieces.append(solve_ivp(slope, span, start, "DOP853", dense_output=True, rtol=1e-12, atol=1e-12).sol)
    exact = [pieces[1 + int(t // 17)](t)[0] for t in 0.73 * np.arange(135)]
    assert_allclose(datasets.mackey_glass(135, dt=0.73, initial_state=1.2), exact, atol=1e-7)


def test_mackey_glass_s_exponent(rng):
    def gap(level):
        first, second = (datasets.mackey_glass(3500, initial_state=each) for each in (level, level + 1e-13))
        return np.log(abs(first - second).reshape(7, 500).max(1))

    gaps = np.mean([gap(level) for level in rng.uniform(0.5, 1.3, 100)], 0)
    assert (gaps[6] - gaps[2]) / 2000 == pytest.approx(datasets.LYAPUNOV_EXPONENTS["mackey_glass"], rel=0.1)


def test_narma_obeys_its_equation_and_never_runs_off():
    u, y = datasets.narma(1_000_000)
    recent = np.convolve(y, np.ones(10), "valid")[:-1]
    assert_allclose(y[10:], 0.3 * y[9:-1] + 0.05 * y[9:-1] * recent + 1.5 * u[1:-9] * u[10:] + 0.1)
    assert y.max() < 1.5
    assert (u == 0).mean() < 1e-3


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_too_much_work_is_refused_at_once(python):
    code = """
import resource, psutil
from echokern.datasets import *
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 700_000_000, -1))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
def refused(kind, words, system, n_steps=2000, **settings):
    try:
        system(n_steps, **settings)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError((system, n_steps, settings))
for system in (lorenz63, rossler, lorenz96, mackey_glass, kuramoto_sivashinsky):
    for huge in (1e9, 1e308):
        refused(ValueError, "limit for this system", system, dt=huge)
        refused(ValueError, "limit for this system", system, transient=huge)
for system in (lorenz63, rossler, lorenz96, mackey_glass, kuramoto_sivashinsky, narma):
    for huge in (10**9, 10**400):
        refused(ValueError, "200,000,000 values", system, huge)
for tau in (1e-9, 5e-324, 1e9):
    refused(ValueError, "tau", mackey_glass, tau=tau)
refused(ValueError, "limit for this system", lorenz63, 1, dt=1e300)
refused(ValueError, "limit for this system", lorenz96, 2, n_variables=10**6)
refused(ValueError, "n_variables must be at most", lorenz96, 2, n_variables=10**10)
refused(ValueError, "limit for this system", kuramoto_sivashinsky, 2, n_points=10**7)
refused(MemoryError, "This series needs", kuramoto_sivashinsky, 2, n_points=10**7, transient=0)
refused(MemoryError, "This series needs", lorenz63, 50_000_000)
refused(MemoryError, "This series needs", mackey_glass, 5_000_000)
refused(MemoryError, "This series needs", narma, 90_000_000)
"""
    python(code)


def test_simulate_states_its_limit(cli):
    assert "limit for this system is 3,333,333,333" in cli("simulate lorenz63 --dt 1e9", status=2).err
