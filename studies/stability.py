"""Stability (Fig. 4).

Kuramoto-Sivashinsky rows drive erf models with an input variance of 0.01 and no bias. Dense
reservoirs of 1,000 units start from two random states. Kernels, between 5 stretches of the series,
start from all zeros and from all ones. Curves are means over 100 draws of the weights and the stretches.
"""

from functools import partial
from itertools import product

import numpy as np

import echokern as ek

from . import field
from .runner import claim, panels

FULL = {"units": 1000, "steps": 200, "draws": 100}
QUICK = {"units": 200, "steps": 60, "draws": 2}
VARIANCES = (0.49, 1, 2.25)


def _curve(sizes, model, variance):
    kernel = ek.RecurrentKernel(spectral_radius=variance**0.5, input_scale=0.1, bias_scale=0, device=sizes.device)
    data, curves = field.series(50 * sizes.steps), []
    for draw in range(sizes.draws):
        starts = np.random.default_rng(draw).integers(len(data) - sizes.steps, size=5 if model == "kernel" else 1)
        tested = kernel if model == "kernel" else kernel.to_reservoir(sizes.units, weights="dense", random_state=draw)
        curves.append(ek.theory.stability(tested, data[starts[:, None] + np.arange(sizes.steps)], draw))
    return {"distance": np.mean(curves, axis=0)}


def jobs(sizes):
    for model, variance in product(("reservoir", "kernel"), VARIANCES):
        yield {"model": model, "variance": variance}, partial(_curve, sizes, model, variance)


def analyse(runs, sizes):
    reservoir, kernel = np.reshape([run["distance"] for run in runs], (2, 3, -1))

    def last(curves):
        return ", ".join(f"{value:.1e}" for value in curves[:, -1])

    middle = sizes.steps // 10
    claims = [
        *(
            claim(
                f"Reservoirs forget their start for a variance of {variance}",
                f"The squared distance is {curve[-1]:.1e} after {sizes.steps} steps",
                curve[-1] < 1e-6,
                "It falls and then levels off. The slope of erf at zero is 1.13, so this is the edge of chaos.",
            )
            for variance, curve in zip(VARIANCES[:2], reservoir, strict=False)
        ),
        claim("They are chaotic for 2.25", f"It stays at {reservoir[2, -1]:.2f}", reservoir[2, -1] > 0.1),
        claim(
            "Kernels are more stable than reservoirs",
            f"After {middle} steps: {last(kernel[:, : middle + 1])} for kernels, "
            f"and {last(reservoir[:, : middle + 1])} "
            f"for reservoirs. At 2.25 the kernel ends at {kernel[2, -1]:.1e}",
            (kernel[:, middle] < reservoir[:, middle]).all() and kernel[2, -1] < 1e-2,
        ),
    ]
    return {"claims": claims, "runs": runs}


def tables(results):
    return {}


def figures(results):
    figure, axes = panels(1, 2, width=5, height=3.6, sharey=True)
    for run in results["runs"]:
        ax, distance = axes[0, int(run["model"] == "kernel")], np.maximum(run["distance"], 1e-40)
        ax.semilogy(
            field.LYAPUNOV_PER_STEP * np.arange(len(distance)), distance, label=rf"$\sigma_r^2$ = {run['variance']}"
        )
        ax.set(title=run["model"], xlabel=f"{field.TIME_LABEL}; 1 is 93 steps", ylim=(1e-25, 10))
    axes[0, 0].set_ylabel("squared distance, relative to the start")
    axes[0, 1].legend()
    figure.suptitle("Two runs on the same input, from different starts")
    return {"stability": figure}
