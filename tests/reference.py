"""Slow, obvious versions of the mathematics. Nothing here imports the package."""

import dataclasses
import itertools

import numpy as np
from scipy import linalg, special

ACTIVATIONS = {
    "erf": special.erf,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "sign": np.sign,
    "heaviside": lambda z: np.heaviside(z, 0.5),
    "fourier": lambda z: np.concatenate([np.cos(z), np.sin(z)]),
    "linear": lambda z: z,
}


def states(matrices, inputs, activation="erf", leak=1.0, state=None):
    w, w_in, bias = matrices
    function = ACTIVATIONS.get(activation, activation)
    state, rows = np.zeros(w.shape[1]) if state is None else state, []
    for row in inputs:
        state = (1 - leak) * state + leak * function(w @ state + w_in @ row + bias) / np.sqrt(len(bias))
        rows.append(state)
    return np.array(rows)


def structured_matrix(signs):
    """The paper's Eq. 10, with entries of variance 1."""
    size = signs.shape[1]
    h = linalg.hadamard(size) / np.sqrt(size)
    return np.sqrt(size) * h @ np.diag(signs[2]) @ h @ np.diag(signs[1]) @ h @ np.diag(signs[0])


def delays(inputs, lags, degree=1, spacing=1):
    rows = []
    for t in range(len(inputs)):
        past = [inputs[t - k * spacing] if t >= k * spacing else 0 * inputs[0] for k in range(lags)]
        taps = np.concatenate(past)
        terms = (itertools.combinations_with_replacement(taps, order) for order in range(1, degree + 1))
        rows.append([np.prod(term) for term in itertools.chain(*terms)])
    return np.array(rows)


def ridge(features, targets, alpha):
    """Slopes and intercept, by the singular value decomposition."""
    feature_mean, target_mean = features.mean(0), targets.mean(0)
    u, s, vt = np.linalg.svd(features - feature_mean, full_matrices=False)
    gains = np.where(s > 1e-13 * s[0], s / (s**2 + alpha + 1e-300), 0)
    slopes = vt.T @ (gains[:, None] * (u.T @ (targets - target_mean)))
    return slopes, target_mean - feature_mean @ slopes


def forecast(transform, y, horizon, alpha, washout, input_weight, known=None):
    """Fit and forecast without scaling. `transform` maps all inputs so far to their features."""
    known = np.empty((len(y) + horizon, 0)) if known is None else known

    def design(series):
        inputs = np.hstack([series, known[1 : len(series) + 1]])
        return np.hstack([transform(inputs), input_weight * inputs])

    slopes, intercept = ridge(design(y[:-1])[washout:], y[1 + washout :], alpha)
    for _ in range(horizon):
        y = np.vstack([y, design(y)[-1] @ slopes + intercept])
    return y[-horizon:]


def _cosine(dot, a, b):
    with np.errstate(all="ignore"):
        cosine = np.clip(np.where(a * b > 0, dot / np.sqrt(a * b), 0), -1, 1)
    return np.where(abs(cosine) > 1 - 1e-14, np.sign(cosine), cosine)


def _relu_kernel(dot, a, b):
    cosine = _cosine(dot, a, b)
    return (dot * np.arccos(-cosine) + np.sqrt(a * b * (1 - cosine**2))) / (2 * np.pi)


def kernel_by_quadrature(function):
    """The paper's Eq. 31 on a grid, for smooth activations."""
    z = np.linspace(-9, 9, 181)
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()

    def kernel(dot, a, b):
        cosine = _cosine(dot, a, b)
        second = np.sqrt(b) * (cosine * z[:, None] + np.sqrt(1 - cosine**2) * z)
        return (weights * function(np.sqrt(a) * z)) @ function(second) @ weights

    return kernel


# The paper's Table 3, as functions of <u, v>, |u|^2 and |v|^2.
KERNELS = {
    "erf": lambda dot, a, b: 2 / np.pi * np.arcsin(2 * dot / np.sqrt((1 + 2 * a) * (1 + 2 * b))),
    "fourier": lambda dot, a, b: np.exp(-(a + b - 2 * dot) / 2),
    "sign": lambda dot, a, b: 2 / np.pi * np.arcsin(_cosine(dot, a, b)),
    "heaviside": lambda dot, a, b: 0.5 - np.arccos(_cosine(dot, a, b)) / (2 * np.pi),
    "relu": _relu_kernel,
    "linear": lambda dot, a, b: dot,
    "tanh": kernel_by_quadrature(np.tanh),
}


def gram(x, y, activation="erf", radius=0.9, scale=0.4, bias=0.4, leak=1.0, initial=0.0):
    """The recursion entry by entry. Index 0 is the starting state."""
    kernel, keep = KERNELS.get(activation) or kernel_by_quadrature(activation), 1 - leak

    def lattice(x, y, own_x=None, own_y=None):
        k = initial * keep ** np.add.outer(np.arange(len(x) + 1), np.arange(len(y) + 1))
        for t in range(len(x)):
            for s in range(len(y) if own_x is not None else t + 1):
                a, b = (k[t, t], k[s, s]) if own_x is None else (own_x[t], own_y[s])
                parts = zip((k[t, s], a, b), (x[t] @ y[s], x[t] @ x[t], y[s] @ y[s]), strict=True)
                new = kernel(*(radius**2 * old + scale**2 * product + bias**2 for old, product in parts))
                k[t + 1, s + 1] = keep * (k[t, s + 1] + k[t + 1, s]) - keep**2 * k[t, s] + leak**2 * new
                if own_x is None:
                    k[s + 1, t + 1] = k[t + 1, s + 1]
        return k

    if y is None:
        return lattice(x, x)[1:, 1:]
    return lattice(x, y, lattice(x, x).diagonal(), lattice(y, y).diagonal())[1:, 1:]


def smoothed(y, level_rate, slope_rate, season_rate, damping, period, horizon):
    """Holt and Winters' additive method. The level starts as the mean so far, and a gap changes nothing."""
    level, slope, season, seen, out = y[0], 0.0, np.zeros(period), 1, []
    for t, value in enumerate([*y[1:], *[np.nan] * horizon], 1):
        slope *= damping
        level += slope
        out.append(level + season[t % period])
        if not np.isnan(value):
            seen, error = seen + 1, value - out[-1]
            level += max(level_rate, 1 / seen) * error
            slope += slope_rate * error
            season[t % period] += season_rate * error
    return np.array(out[-horizon:])


def local_forecast(states, regression, y, X, patch, halo, periodic, shared, alpha):
    """One patch at a time, running each from the start at every step. `X` goes on past `y`."""
    shape, n_rows = y.shape[1:], len(y)
    corners = list(
        itertools.product(*(sorted({min(at, size - patch) for at in range(0, size, patch)}) for size in shape))
    )

    def design(field, corner):
        for axis, wraps in enumerate(np.broadcast_to(periodic, len(shape)), 1):
            places = corner[axis - 1] + np.arange(-halo, patch + halo)
            field = field.take(places, axis, mode="wrap" if wraps else "clip")
        inputs = np.hstack([field.reshape(len(field), -1), X[1 : len(field) + 1]])
        return np.hstack([states(inputs), inputs])

    def core(corner):
        return tuple(slice(at, at + patch) for at in corner)

    problems = [(design(y[:-1], each), y[1:, *core(each)].reshape(n_rows - 1, -1)) for each in corners]
    if shared:
        problems = [tuple(map(np.vstack, zip(*problems, strict=True)))] * len(corners)
    readouts = [regression(alpha).fit(*problem) for problem in problems]
    while len(y) < len(X):
        row = np.empty(shape)
        for corner, readout in reversed(list(zip(corners, readouts, strict=True))):
            row[core(corner)] = readout.predict(design(y, corner)[-1:]).reshape([patch] * len(shape))
        y = np.concatenate([y, row[None]])
    return y[n_rows:]


def state_space_step(dynamics, state, known):
    """One step of a `StateSpaceForecaster`'s dynamics, within their bounds."""
    basis = dynamics.basis
    if dynamics.prior:
        return corrected_prior_step(dynamics, state, known)

    def field(state):
        variables = np.concatenate([state, known])
        monomials = [
            np.prod(factors)
            for degree in range(basis.degree + 1)
            for factors in itertools.combinations_with_replacement(variables, degree)
        ]
        sums = basis.unit_weights @ np.append(1, variables)
        return dynamics.weights @ np.concatenate([monomials, np.cos(sums), np.sin(sums)])

    first = field(state)
    if not basis.is_flow:
        return state + first
    second = field(state + first / 2)
    third = field(state + second / 2)
    return state + (first + 2 * second + 2 * third + field(state + third)) / 6


def corrected_prior_step(dynamics, state, known):
    """A map's change is added to the prior's step. A flow takes half a step before it, and half after."""
    width = len(dynamics.measurement)

    def prior(state):
        return np.append(dynamics.prior(state[None, :width], known[None]), state[width:])

    if not dynamics.basis.is_flow:
        return prior(state) + state_space_step(dataclasses.replace(dynamics, prior=None), state, known) - state
    half = dataclasses.replace(dynamics, prior=None, weights=dynamics.weights / 2)
    return state_space_step(half, prior(state_space_step(half, state, known)), known)


def state_space_jacobian(dynamics, state, known):
    nudges = 1e-5 * np.eye(len(state))
    ends = [[state_space_step(dynamics, state + sign * nudge, known) for nudge in nudges] for sign in (1, -1)]
    return np.subtract(*ends).T / 2e-5


def extended_kalman(dynamics, state, covariance, rows, known):
    """The state and its covariance after the rows, which measure the first states and may have gaps."""
    for row, inputs in zip(rows, known, strict=True):
        jacobian = state_space_jacobian(dynamics, state, inputs)
        state = state_space_step(dynamics, state, inputs)
        covariance = jacobian @ covariance @ jacobian.T + np.diag(dynamics.process)
        seen = np.flatnonzero(~np.isnan(row))
        gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)] + np.diag(dynamics.measurement[seen]))
        state = state + gain @ (row[seen] - state[seen])
        covariance = covariance - gain @ covariance[seen]
    return state, covariance


def driven_network(weights, unit_weights, shapes, reaches, integrates, limits, start, inputs):
    """The states of an output-error network: its outputs, and then its hidden states."""
    bends = [lambda z: z / np.hypot(1, z), lambda z: np.hypot(1, z), lambda z: z**2, lambda z: z**3]
    slopes = {2: lambda z: 2 * z, 3: lambda z: 3 * z**2}
    outputs, hidden = np.split(start, [len(integrates)])
    states = []
    for row in inputs:
        variables = np.concatenate([[1], hidden, row])
        units = []
        for z, shape, reach in zip(unit_weights @ variables, shapes, reaches, strict=True):
            edge = np.sign(z) * reach
            units.append(bends[shape](z) if abs(z) <= reach else bends[shape](edge) + slopes[shape](edge) * (z - edge))
        on_outputs, on_hidden = np.split(weights @ np.concatenate([variables, units]), [len(integrates)])
        outputs = integrates * outputs + on_outputs
        hidden = hidden + on_hidden
        states.append(np.concatenate([outputs, hidden]))
    return np.array(states)


def plain_pools(states, thresholds):
    """Of one sequence: each statistic, for each level of the thresholds, for each feature."""
    elapsed = ((np.arange(len(states)) + 0.5) / len(states))[:, None, None]
    values = states[:, None]
    above = values > thresholds
    count = above.sum(axis=0)
    return [
        above.mean(axis=0),
        ((above * elapsed).sum(axis=0) + 0.5) / (count + 1),
        np.sqrt((above * (values - thresholds)).sum(axis=0) / np.maximum(count, 1)),
        2 * (above * values * (1 - elapsed)).mean(axis=0),
        2 * (above * values * elapsed).mean(axis=0),
        np.broadcast_to(states.max(axis=0), thresholds.shape),
    ]
