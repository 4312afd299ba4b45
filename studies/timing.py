"""Time and memory (Tables 1 and 2).

10,000 Kuramoto-Sivashinsky rows and one draw, in float32 with ridge sums in float64, each case in a
fresh process. Forward is the states, or the kernel's Gram matrix. Train is the whole fit less the
forward pass; for dense weights that includes the cost of cutting time into shorter pieces to stream
it. Predict is 600 closed-loop steps from 2,000 starts at once, or from fewer where stated.
The paper's figures are from an NVIDIA V100.
"""

import time
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.timing import alone, peak_memory, table

from . import field
from .runner import claim, panels, slope, span

UNITS = [1948, 3996, 8092, 16284, 32668]
FULL = {"rows": 10_000, "units": UNITS, "starts": 2000, "dense_starts": [512, 128, 32, 16, 8], "horizon": 600}
QUICK = {"rows": 1000, "units": [156, 412], "starts": 20, "dense_starts": [8, 4], "horizon": 20}
STAGES = ("forward", "train", "predict")
# Table 2, in seconds. The two largest dense reservoirs did not fit in the card's memory.
V100 = {
    "dense": [(2.6, 0.02, 1.9), (3.1, 0.05, 4.6), (10.4, 0.16, 15.4), (None,) * 3, (None,) * 3],
    "hadamard": [(3.3, 0.02, 1.6), (3.4, 0.05, 2.7), (3.5, 0.16, 3.7), (3.6, 0.57, 6.8), (3.6, 2.57, 13.0)],
    "kernel": [(None,) * 3, (None,) * 3, (0.7, 0.09, 23.0)],
}


def _seconds(work):
    """The best of three, if they are quick."""
    times = []
    while len(times) < 3 and sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _case(data, model, n_units, starts, horizon, device):
    def stages(n_units, data, starts, horizon):
        forecaster = field.forecaster(model, n_units, 0, device, dtype="float32")
        features = forecaster.features.set_params(device=device)
        forward = features.gram if model == "kernel" else features.fit(data).transform
        times = {"forward": _seconds(partial(forward, data))}
        del forward, features
        forecaster = field.forecaster(model, n_units, 0, device, dtype="float32")
        times["train"] = max(_seconds(partial(forecaster.fit, data)) - times["forward"], 1e-4)
        return times | {"predict": _seconds(partial(forecaster.forecast, horizon, history=data[:starts, None]))}

    stages(28, data[:300], 2, 2)  # loads the compiled loops
    before = peak_memory()
    return stages(n_units, data, starts, horizon) | {
        "starts": starts,
        "peak_bytes": peak_memory(),
        "idle_bytes": before,
    }


def _measure(sizes, model, size, starts):
    data = field.series(sizes.rows).astype(np.float32)
    data = data[:size] if model == "kernel" else data
    return alone(_case, data, model, size, min(starts, len(data)), sizes.horizon, sizes.device)


def jobs(sizes):
    """A kernel's size is its number of training rows."""
    cases = [("hadamard", size, sizes.starts) for size in sizes.units]
    cases += [("kernel", sizes.rows // part, sizes.starts) for part in (4, 2, 1)]
    cases += [("dense", *case) for case in zip(sizes.units, sizes.dense_starts, strict=True)]
    for case in cases:
        yield {"model": case[0], "size": case[1]}, partial(_measure, sizes, *case)


def analyse(runs, sizes):
    runs = pd.DataFrame(runs)
    papers = [V100[model][number] for model, number in zip(runs.model, runs.groupby("model").cumcount(), strict=True)]
    runs[[f"v100_{stage}" for stage in STAGES]] = np.array(papers, float) * (1 if sizes.units == UNITS else np.nan)
    runs["predict_per_start"] = runs.predict / runs.starts
    runs["memory"] = np.maximum(runs.peak_bytes - runs.idle_bytes, 1)
    measures = ("forward", "train", "predict_per_start", "memory")
    growth = runs.groupby("model").apply(
        lambda case: pd.Series({m: slope(case["size"], case[m]) for m in measures}), include_groups=False
    )
    dense, hadamard, kernel = (runs[runs.model == name].reset_index() for name in ("dense", "hadamard", "kernel"))
    ours = runs[runs.model != "dense"].dropna(subset="v100_forward")

    def beside_the_v100(text, stage, cases, why=""):
        if cases[f"v100_{stage}"].isna().all():
            return claim(text, "Not run at the paper's sizes", None)
        ratios = cases[f"v100_{stage}"] / cases[stage]
        if ratios.min() > 1:
            return claim(
                text, f"{span(ratios, '.1f') if len(ratios) > 1 else f'{ratios.max():.1f}'} times faster", True
            )
        lost = f"; it loses in {(ratios <= 1).sum()} of {len(ratios)} cases"
        return claim(text, f"It takes {span(1 / ratios, '.1f')} times as long{lost}", False, why)

    arithmetic = "This is matrix arithmetic, of which a V100 does tens of times more than two cores."
    claims = [
        claim(
            "The forward pass grows as N² for dense weights, N log N for Hadamard, and n² for the kernel",
            "Exponents " + ", ".join(f"{growth.forward[name]:.2f}" for name in ("dense", "hadamard", "kernel")),
            (abs(growth.forward - [2, 1.1, 2]) < 0.35).all(),
            "A Gram matrix takes so few milliseconds at these sizes that fixed costs flatten its growth.",
        ),
        claim("Training grows no faster than N³, or n³", f"Exponents {span(growth.train)}", growth.train.max() < 3.2),
        claim(
            "Prediction grows as N² for dense weights, N log N for Hadamard, and n for the kernel",
            "Exponents "
            + ", ".join(f"{growth.predict_per_start[name]:.2f}" for name in ("dense", "hadamard", "kernel")),
            (abs(growth.predict_per_start - [2, 1.1, 1]) < 0.35).all(),
            "The larger dense runs have fewer starts to share each pass over the weights.",
        ),
        claim(
            "Hadamard weights make the forward pass much faster, and need less memory",
            f"{span(dense.forward / hadamard.forward, ',.0f')} times faster; at the largest size the peaks are "
            f"{hadamard.peak_bytes.iloc[-1] / 1e9:.1f} and {dense.peak_bytes.iloc[-1] / 1e9:.1f} GB",
            (dense.forward > hadamard.forward).all() and dense.peak_bytes.iloc[-1] > hadamard.peak_bytes.iloc[-1],
            "At these sizes the dense matrix is small.",
        ),
        claim(
            "The kernel predicts more slowly than any Hadamard reservoir",
            f"{kernel.predict.iloc[-1]:.3g} s, against {span(hadamard.predict, '.3g')} s",
            kernel.predict.iloc[-1] > hadamard.predict.max(),
            "A step here is O(n), where the paper recomputes a window of 50 steps.",
        ),
        beside_the_v100("Ours: this machine beats the V100's Hadamard forward pass", "forward", hadamard),
        beside_the_v100("Ours: it beats the V100's kernel forward pass", "forward", kernel.tail(1)),
        beside_the_v100(
            "Ours: it beats the V100's training", "train", ours, arithmetic + " Our sums are also float64."
        ),
        beside_the_v100("Ours: it beats the V100's batched prediction", "predict", ours, arithmetic),
    ]
    return {"claims": claims, "runs": runs, "growth": growth.reset_index()}


def tables(results):
    def cell(run, stage):
        starts = (
            f" ({run['starts']} starts)" if stage == "predict" and run["starts"] < results["sizes"]["starts"] else ""
        )
        return f"{run[stage]:.3g}{starts}"

    def paper(run):
        if run["v100_forward"]:
            return " / ".join(str(run[f"v100_{stage}"]) for stage in STAGES)
        return "out of memory" if run["model"] == "dense" and not results["quick"] else ""

    rows = [
        [
            run["model"],
            f"{run['size']:,}",
            *(cell(run, stage) for stage in STAGES),
            f"{run['peak_bytes'] / 1e9:.1f}",
            paper(run),
        ]
        for run in results["runs"]
    ]
    header = ["Model", "Units or rows", "Forward", "Train", "Predict", "Peak GB", "V100: forward / train / predict"]
    growth = [[name, *(f"{value:.2f}" for value in values)] for name, *values in map(dict.values, results["growth"])]
    return {
        "Seconds:": table(header, rows),
        "Fitted growth exponents:": table(["Model", "Forward", "Train", "Predict, per start", "Memory"], growth),
    }


def figures(results):
    runs, starts = pd.DataFrame(results["runs"]), results["sizes"]["starts"]
    figure, axes = panels(1, 3, height=4.2, sharey=True)
    for ax, stage in zip(axes.flat, STAGES, strict=True):
        for number, (model, case) in enumerate(runs.groupby("model")):
            ours = case.predict_per_start * starts if stage == "predict" else case[stage]
            ax.loglog(case["size"], ours, f"C{number}o-", label=f"{model}, here")
            ax.loglog(case["size"], case[f"v100_{stage}"].astype(float), f"C{number}x:", label=f"{model}, V100")
        sizes = results["sizes"]["units"]
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
        ax.set(
            title=f"predict, scaled to {starts:,} starts" if stage == "predict" else stage,
            xlabel="units, or the kernel's rows",
        )
    axes[0, 0].set_ylabel("seconds")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("Time for each stage")
    return {"timing": figure}
