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
    ("name", "dt", "rounds", "tolerance"), [("lorenz63", 2.0, 2000, 0.02), ("kuramoto_sivashinsky", 50.0, 200, 0.2)]
)
def test_lyapunov_exponents(name, dt, rounds, tolerance, rng):
    system = getattr(datasets, name)
    state, growth = system(1)[0], []
    nudge = rng.normal(size=len(state))
    nudge -= nudge.mean()
    for _ in range(rounds):
        starts = state, state + 1e-7 * nudge / np.linalg.norm(nudge)
        state, nearby = (system(2, dt=dt, initial_state=start)[1] for start in starts)
        nudge = nearby - state
        growth.append(np.log(np.linalg.norm(nudge) / 1e-7) / dt)
    assert_allclose(np.mean(growth), datasets.LYAPUNOV_EXPONENTS[name], rtol=tolerance)


@pytest.mark.parametrize("system", [datasets.lorenz63, datasets.kuramoto_sivashinsky])
def test_seeds(system):
    assert_array_equal(system(5), system(9)[:5])
    assert abs(system(5) - system(5, random_state=1)).max() > 0.5
    with pytest.raises(ValueError, match="dt"):
        system(5, dt=0)
