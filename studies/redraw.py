"""Fixed and redrawn weights (Fig. 3).

50 Gaussian series of dimension 50 and length 10, with a recurrent variance of 0.25, over 10 draws.
The theorems need new weights at each step; reservoirs in use keep theirs.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from . import limits
from .runner import claim, frame_table, panels, slope, span

FULL = {"units": [78, 206, 462, 974, 1998, 4046], "series": 50, "draws": 10}
QUICK = {"units": [78, 206, 462], "series": 10, "draws": 2}
ACTIVATIONS = ("erf", "fourier", "sign", "heaviside", "relu")
LABELS = ("activation", "weights", "redraw", "n_units")


def _mse(sizes, activation, weights, redraw, n_units):
    model = limits.kernel(activation, 0.25, sizes.device)
    return {"mse": (limits.errors(model, sizes, [10], n_units, weights=weights, redraw=redraw) ** 2).mean()}


def jobs(sizes):
    for case in product(ACTIVATIONS, limits.WEIGHTS, (False, True), sizes.units):
        yield dict(zip(LABELS, case, strict=True)), partial(_mse, sizes, *case)


def analyse(runs, sizes):
    cases = pd.DataFrame(runs).groupby(list(LABELS[:3]))
    slopes = cases.apply(lambda case: slope(case.n_units, case.mse), include_groups=False).unstack()
    levels = cases.mse.apply(lambda mse: np.exp(np.log(mse).mean()))
    fixed = levels.unstack()[False] / levels.unstack()[True]
    structured = levels.unstack("weights").hadamard / levels.unstack("weights").dense
    noise = "The MSE is an average over few draws."
    claims = [
        claim(
            "Reservoirs converge without redrawing", f"Slopes {span(slopes[False])}", slopes[False].max() < -0.75, noise
        ),
        claim(
            "Redrawing does not change the speed much",
            f"Slopes {span(slopes[True])} when redrawn; fixed weights have {span(fixed)} times the MSE",
            abs(slopes[True] - slopes[False]).max() < 0.3 and abs(np.log2(fixed)).max() < 1,
            noise,
        ),
        claim(
            "Hadamard weights are generally closer to the kernel",
            f"Their MSE is {span(structured)} times the dense one; "
            f"lower in {(structured < 1).sum()} of {len(structured)} cases",
            (structured < 1).mean() >= 0.75,
            noise,
        ),
    ]
    slopes = slopes.rename(columns={False: "fixed", True: "redrawn"}).reset_index()
    return {"claims": claims, "runs": runs, "slopes": slopes}


def tables(results):
    return {"Slopes of log MSE against log N:": frame_table(pd.DataFrame(results["slopes"]), ".2f")}


def figures(results):
    runs = pd.DataFrame(results["runs"])
    figure, axes = panels(1, 5, width=2.6, height=3.8, sharey=True)
    for ax, activation in zip(axes.flat, ACTIVATIONS, strict=True):
        for (weights, redraw), line in runs[runs.activation == activation].groupby(["weights", "redraw"]):
            style = f"C{limits.WEIGHTS.index(weights)}" + ("x--" if redraw else ".-")
            ax.loglog(line.n_units, line.mse, style, label=f"{weights}, {'redrawn' if redraw else 'fixed'}")
        ax.set(title=activation, xlabel=limits.SIZE_LABEL)
    axes[0, 0].set_ylabel(limits.ERROR_LABEL)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle("Convergence with fixed and with redrawn weights")
    return {"redraw": figure}
