"""How far reservoirs are from their kernel on Gaussian series: the measurement behind Figs. 1 and 3."""

import numpy as np

import echokern as ek

WIDTH = 50
WEIGHTS = ("dense", "hadamard")
SIZE_LABEL, ERROR_LABEL = "units N", "MSE of the state products"


def kernel(activation, variance, device):
    """Inputs have norm about 1, and there is no bias."""
    return ek.RecurrentKernel(
        activation, spectral_radius=variance**0.5, input_scale=WIDTH**-0.5, bias_scale=0, device=device
    )


def errors(model, sizes, lengths, n_units, **reservoir):
    """The reservoir's products minus the kernel's, as (draw, length, series, series)."""
    drawn = []
    for draw in range(sizes.draws):
        series = np.random.default_rng(draw).normal(size=(sizes.series, max(lengths), WIDTH))
        states = model.to_reservoir(n_units, random_state=draw, **reservoir).fit_transform(series)
        drawn.append([states[:, t - 1] @ states[:, t - 1].T - model(series[:, :t]) for t in lengths])
    return np.array(drawn)
