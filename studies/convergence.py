"""Convergence to the kernel (Fig. 1, Theorems 1 and 2).

50 Gaussian series of dimension 50 and norm about 1 drive a reservoir with no bias. The products of
their states are compared with the kernel's, over 10 draws. Slopes are fitted to log MSE against log N.
The bounds are checked on dense weights redrawn at each step, at a failure probability of 5%.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import echokern as ek

from . import limits
from .runner import claim, frame_table, panels, slope, span

FULL = {"units": [78, 206, 462, 974, 1998, 4046], "lengths": [2, 5, 10, 20], "series": 50, "draws": 10}
QUICK = {"units": [78, 206, 462], "lengths": [2, 10], "series": 10, "draws": 2}
ACTIVATIONS, VARIANCES = ("relu", "erf", "fourier"), (0.25, 1, 4)


def _mse(sizes, activation, variance, weights, n_units):
    model = limits.kernel(activation, variance, sizes.device)
    return {"mse": (limits.errors(model, sizes, sizes.lengths, n_units, weights=weights) ** 2).mean((0, 2, 3))}


def _bound(sizes, activation, variance, n_units):
    model = limits.kernel(activation, variance, sizes.device)
    errors = abs(limits.errors(model, sizes, sizes.lengths, n_units, weights="dense", redraw=True))
    shares = errors / np.array([ek.theory.error_bound(model, t, n_units) for t in sizes.lengths])[:, None, None]
    return {"checked": shares.size, "broken": (shares > 1).sum(), "largest_share": shares.max()}


def jobs(sizes):
    for case in product(ACTIVATIONS, VARIANCES, limits.WEIGHTS, sizes.units):
        yield (
            dict(zip(("activation", "variance", "weights", "n_units"), case, strict=True)),
            partial(_mse, sizes, *case),
        )
    for case in product(ACTIVATIONS[1:], VARIANCES, sizes.units[1:4:2]):
        yield (dict(zip(("activation", "variance", "n_units"), case, strict=True)), partial(_bound, sizes, *case))


def analyse(runs, sizes):
    bounds = pd.DataFrame([run for run in runs if "broken" in run])
    errors = pd.DataFrame([run | {"length": sizes.lengths} for run in runs if "mse" in run])
    errors = errors.explode(["length", "mse"]).astype({"mse": float}).drop(columns="job_seconds")
    cases = errors.groupby(["activation", "variance", "length", "weights"])
    slopes = cases.apply(lambda case: slope(case.n_units, case.mse), include_groups=False).unstack()
    levels = cases.mse.apply(lambda mse: np.exp(np.log(mse).mean())).unstack()
    ratios, bounded = levels.hadamard / levels.dense, slopes.dense.drop("relu")
    relu = levels.dense["relu"].unstack()
    growth, calm = relu.iloc[:, -1] / relu.iloc[:, 0], slopes.dense["relu"].loc[[0.25, 1]]
    noise = "The MSE is an average over few draws, so a slope or a ratio near the limit can fall on either side."
    claims = [
        claim(
            "With erf and Fourier features, dense reservoirs converge as 1/N at every variance and length",
            f"Slopes {span(bounded)} in {len(bounded)} cases",
            abs(bounded + 1).max() < 0.25,
            noise,
        ),
        claim(
            "With ReLU they converge for a variance of 0.25 and 1, and diverge with time for 4",
            f"Slopes {span(calm)}. From length {sizes.lengths[0]} to {sizes.lengths[-1]} the MSE changes by "
            + ", ".join(f"{value:.2g}" for value in growth)
            + " times",
            calm.max() < -0.75 and growth[4] > 100 and growth[[0.25, 1]].max() < 100,
            noise,
        ),
        claim(
            "Hadamard weights are always as close to the kernel as dense ones, or closer",
            f"Their MSE is {span(ratios)} times the dense one; "
            f"it is lower in {(ratios < 1).sum()} of {len(ratios)} cases",
            ratios.max() < 1.1,
            noise,
        ),
        claim(
            "Hadamard weights converge at a faster rate",
            f"Median slope {slopes.hadamard.median():.2f}, against {slopes.dense.median():.2f} for dense weights",
            slopes.hadamard.median() < slopes.dense.median() - 0.1,
            "Orthogonal rows remove one part of the variance. What remains still falls as 1/N.",
        ),
        claim(
            "The bounds of Theorems 1 and 2 fail with probability at most 5%",
            f"Broken by {bounds.broken.sum()} of {bounds.checked.sum():,} products; "
            f"the largest error is {bounds.largest_share.max():.2f} of its bound",
            (bounds.broken / bounds.checked).max() <= 0.05,
            "The theorems treat the kernel as a function of the product alone, and ignore errors in the norms.",
        ),
    ]
    return {"claims": claims, "errors": errors, "slopes": slopes.reset_index(), "bounds": bounds}


def tables(results):
    slopes = pd.DataFrame(results["slopes"])
    longest = slopes[slopes.length == slopes.length.max()].drop(columns="length").astype({"variance": str})
    return {f"Slopes at length {slopes.length.max()}:": frame_table(longest, ".2f")}


def figures(results):
    errors, lengths = pd.DataFrame(results["errors"]), results["sizes"]["lengths"]
    figure, axes = panels(3, 3, sharex=True)
    for ax, (activation, variance) in zip(axes.flat, product(ACTIVATIONS, VARIANCES), strict=True):
        case = errors[(errors.activation == activation) & (errors.variance == variance)]
        for (weights, length), line in case.groupby(["weights", "length"]):
            style = f"C{lengths.index(length)}" + ("-" if weights == "dense" else "--")
            ax.loglog(line.n_units, line.mse, style, label=f"{weights}, length {length}")
        ax.set_title(rf"{activation}, $\sigma_r^2$ = {variance}")
    figure.supxlabel(limits.SIZE_LABEL)
    figure.supylabel(limits.ERROR_LABEL)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle("Convergence of reservoirs to their kernel")
    return {"convergence": figure}
