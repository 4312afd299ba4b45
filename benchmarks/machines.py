"""Simulated machines for the identification benchmark. Each takes a generator and a length, and returns u and y."""

import numpy as np
from scipy import signal

import echokern as ek


def band_limited(rng, n_rows, cutoff):
    """Noise of unit size, with nothing above this share of the highest frequency."""
    noise = signal.lfilter(*signal.butter(4, cutoff), rng.normal(size=n_rows + 200))[200:]
    return noise / noise.std()


def hysteresis(rng, n_rows):
    """A mass on a spring with a Bouc-Wen restoring force."""
    forces = 50 * band_limited(rng, n_rows, 0.35)
    dt = 1 / 15_000
    position = velocity = restoring = 0.0
    positions = []
    for force in forces:
        for _ in range(20):
            acceleration = (force - 5e4 * position - 10 * velocity - restoring) / 2
            restoring += dt * (5e4 * velocity - 800 * abs(velocity) * restoring + 1100 * velocity * abs(restoring))
            velocity += dt * acceleration
            position += dt * velocity
        positions.append(position)
    return forces, np.array(positions)


def wiener_hammerstein(rng, n_rows):
    """A filter, a diode and another filter."""
    u = band_limited(rng, n_rows, 0.4)
    inner = 1.5 * signal.lfilter(*signal.cheby1(3, 0.5, 0.17), u)
    return u, signal.lfilter(*signal.cheby2(3, 40, 0.4), np.minimum(inner, 0.21 + 0.3 * inner))


def two_by_two(rng, n_rows):
    """Two inputs and two outputs, each of which acts on the other."""
    u = np.column_stack([band_limited(rng, n_rows, 0.3) for _ in range(2)])
    y = np.zeros((n_rows, 2))
    for t in range(2, n_rows):
        y[t, 0] = 1.5 * y[t - 1, 0] - 0.7 * y[t - 2, 0] + 0.3 * np.tanh(2 * u[t - 1, 0]) + 0.1 * y[t - 1, 1]
        y[t, 1] = 0.85 * y[t - 1, 1] - 0.2 * np.tanh(y[t - 1, 0]) + 0.3 * u[t - 2, 1] + 0.1 * u[t - 1].prod()
    return u, y


def duffing(rng, n_rows):
    forces = band_limited(rng, n_rows, 0.2)
    position = velocity = 0.0
    positions = []
    for force in forces:
        for _ in range(5):
            velocity += 0.05 * (force - 0.3 * velocity - position - 0.5 * position**3)
            position += 0.05 * velocity
        positions.append(position)
    return forces, np.array(positions)


def dead_time(rng, n_rows):
    """A valve that saturates, 40 rows upstream of a lag."""
    u = rng.normal(size=n_rows // 8).repeat(8)
    return u, signal.lfilter([0] * 40 + [0.1], [1, -0.9], u.clip(-0.8, 0.8))


def friction(rng, n_rows):
    """The position of a mass with dry friction: an integrator."""
    forces = band_limited(rng, n_rows, 0.02)
    velocity = 0.0
    velocities = []
    for force in forces:
        velocity += 0.05 * (force - 0.5 * velocity - 0.4 * np.tanh(50 * velocity))
        velocities.append(velocity)
    return forces, 0.05 * np.cumsum(velocities)


def narma(rng, n_rows):
    return ek.datasets.narma(n_rows, random_state=int(rng.integers(1000)))


# Each with the noise on its output, in standard deviations.
MACHINES = {
    "Bouc-Wen hysteresis": (hysteresis, 0.01),
    "Wiener-Hammerstein chain": (wiener_hammerstein, 0.01),
    "Two inputs and outputs": (two_by_two, 0.01),
    "Duffing, 20% noise": (duffing, 0.2),
    "Saturation and dead time": (dead_time, 0.01),
    "Friction and an integrator": (friction, 0.001),
    "NARMA-10, no noise": (narma, 0.0),
}


def rossler(c, n_rows, dt=0.1, settling=4000):
    """With a and b 0.2, at each of these values of c at once: (values, rows, 3), after some rows to settle."""
    c = np.asarray(c, float)

    def slope(state):
        x, y, z = state
        return np.array([-y - z, x + 0.2 * y, 0.2 + z * (x - c)])

    state = np.ones((3, len(c)))
    rows = []
    h = dt / 4
    for _ in range(4 * (settling + n_rows)):
        first = slope(state)
        second = slope(state + h / 2 * first)
        third = slope(state + h / 2 * second)
        state = state + h / 6 * (first + 2 * second + 2 * third + slope(state + h * third))
        rows.append(state)
    return np.array(rows[-4 * n_rows :: 4]).transpose(2, 0, 1)
