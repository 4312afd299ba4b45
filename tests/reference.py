"""Slow, obvious versions of the mathematics. Nothing here imports the package."""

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
