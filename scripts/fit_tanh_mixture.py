"""Regenerate `_TANH_MIXTURE` in `echokern/_devices/activations.py`: tanh(z) as a sum of w erf(s z).

The slopes are found by least squares with the weights solved for at each step, under the condition
that they sum to 1, so that the mixture saturates exactly as tanh does.
"""

import numpy as np
from scipy import optimize, special

TERMS = 8
Z = np.linspace(0, 16, 4001)[1:]


def weights_and_errors(slopes):
    basis = special.erf(np.outer(Z, slopes))
    free = np.linalg.lstsq(basis[:, 1:] - basis[:, :1], np.tanh(Z) - basis[:, 0])[0]
    weights = np.append(1 - free.sum(), free)
    return weights, basis @ weights - np.tanh(Z)


if __name__ == "__main__":
    start = np.geomspace(0.35, 2.0, TERMS)
    slopes = optimize.least_squares(lambda s: 1e9 * weights_and_errors(s)[1], start, "3-point", method="lm").x
    weights, errors = weights_and_errors(slopes)
    print(f"# The largest error is {abs(errors).max():.1e}.")
    for pair in zip(weights.tolist(), slopes.tolist(), strict=True):
        print(f"{pair},")
