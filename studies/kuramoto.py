"""Forecasting Kuramoto-Sivashinsky (Fig. 2).

Models learn from 70,000 rows in float64 with the authors' settings, and each of 10 draws forecasts 20
windows of its own from another trajectory. The MSE is divided by that between independent
trajectories, and valid time is in Lyapunov times at a threshold of 0.4.

The authors' kernel is not their reservoirs' limit: it has another `alpha` and `input_weight`, and
learns from every tenth row. The "identical" runs give reservoirs those settings and rows too,
with 5 draws sharing the same 200 windows.

`AutoForecaster` is our addition: 3 seeds choose their own settings from the same training rows. It
outlasts those windows, so each seed forecasts 20 that are three times as long.
"""

from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

import echokern as ek

from . import field
from .runner import claim, frame_table, panels, span

FULL = {"rows": 70_000, "units": [924, 1948, 3996, 8092], "draws": 10, "starts": 20, "horizon": 600}
FULL |= {"searches": 3, "effort": "normal"}
QUICK = {"rows": 3000, "units": [156, 412, 924], "draws": 2, "starts": 2, "horizon": 40}
QUICK |= {"searches": 2, "effort": "quick"}
AS_THE_KERNEL = field.KERNEL_READOUT | {"stride": 10}


@cache
def _kernel(rows, device):
    return field.forecaster("kernel", None, None, device, **AS_THE_KERNEL).fit(field.series(rows))


def _draws(sizes, settings):
    return sizes.draws if settings == "paper" else max(2, sizes.draws // 2)


def _forecast(sizes, settings, model, n_units, draw):
    if model == "kernel":
        fitted = _kernel(sizes.rows, sizes.device)
    else:
        others = AS_THE_KERNEL if settings == "identical" else {}
        fitted = field.forecaster(model, n_units, draw, sizes.device, **others).fit(field.series(sizes.rows))
    histories, truth = (
        part[draw :: _draws(sizes, settings)] for part in field.windows(sizes.draws * sizes.starts, sizes.horizon)
    )
    forecasts = fitted.forecast(sizes.horizon, history=histories)
    shown = draw == 0 and settings == "paper" and n_units in (0, sizes.units[-2])
    pictures = {"truth": field.thinned(truth[0]), "forecast": field.thinned(forecasts[0])} if shown else {}
    return field.scores(truth, forecasts) | pictures


def _automatic(sizes, seed):
    model = ek.AutoForecaster(effort=sizes.effort, random_state=seed, verbose=False, device=sizes.device)
    windows = field.windows(sizes.searches * sizes.starts, 3 * sizes.horizon)
    histories, truth = (part[seed :: sizes.searches] for part in windows)
    scores = field.scores(truth, model.fit(field.series(sizes.rows)).forecast(truth.shape[1], history=histories))
    return scores | {"mse": scores["mse"][: sizes.horizon]}


def jobs(sizes):
    reservoirs = [*product(["dense"], sizes.units[:-1]), *product(["hadamard"], sizes.units)]
    cases = [("paper", "kernel", 0), *((settings, *each) for settings in ("paper", "identical") for each in reservoirs)]
    for case in cases:
        labels = dict(zip(("settings", "model", "n_units"), case, strict=True))
        for draw in range(_draws(sizes, case[0])):
            yield labels | {"draw": draw}, partial(_forecast, sizes, *case, draw)
    for seed in range(sizes.searches):
        yield {"settings": "its own", "model": "auto", "n_units": 0, "draw": seed}, partial(_automatic, sizes, seed)


def summarise(runs):
    cases = pd.DataFrame(runs).groupby(["settings", "model", "n_units"])
    summary = cases.valid_time.agg(valid_time="mean", standard_error="sem")
    return summary.assign(mse=cases.mse.apply(lambda curves: np.array(list(curves), float).mean(0)))


def analyse(runs, sizes):
    summary = summarise(runs)
    valid, error, shown = summary.valid_time, summary.standard_error, sizes.units[-2]
    kernel, paper = valid["paper", "kernel", 0], valid["paper"].drop("kernel")
    apart = abs(paper["dense"] - paper["hadamard"]).dropna()
    allowed = 2 * np.hypot(error["paper", "dense"], error["paper", "hadamard"]).dropna()

    def listed(values):
        return ", ".join(f"{value:.2f}" for value in values)

    def approaches(settings):
        gaps = abs(valid[settings, "hadamard"] - kernel)
        measured = f"Hadamard {listed(valid[settings, 'hadamard'])} by size; the kernel {kernel:.2f}"
        return measured, gaps.is_monotonic_decreasing

    three = [paper["dense", shown], paper["hadamard", shown], kernel]
    claims = [
        claim(
            f"All three models predict up to a few Lyapunov times ({shown:,} units)",
            f"Mean valid times: dense {three[0]:.2f}, Hadamard {three[1]:.2f}, kernel {three[2]:.2f}",
            min(three) >= 2,
            "The paper judges by eye and sets no threshold. Forecasts keep a likeness to the truth after they "
            "pass 0.4, and these settings are far from the best.",
        ),
        claim(
            "Larger reservoirs predict better",
            f"Dense {listed(paper['dense'])}; Hadamard {listed(paper['hadamard'])}",
            paper["dense"].is_monotonic_increasing and paper["hadamard"].is_monotonic_increasing,
            "The gain stops at the largest size, to within the noise. The authors' `input_weight` shrinks as N grows, "
            "and with fixed settings the gain goes on.",
        ),
        claim(
            "Dense and Hadamard weights perform alike",
            f"Valid times differ by {span(apart)}; two standard errors are {span(allowed)}",
            (apart <= allowed).all(),
            "Hadamard rows are orthogonal, so at one size they are slightly closer to the kernel.",
        ),
        claim(
            "Reservoirs approach the kernel as they grow, with the authors' settings",
            *approaches("paper"),
            "Their kernel learns from a tenth of the rows, with other settings, so it is not these reservoirs' limit.",
        ),
        claim("They do with identical settings and rows", *approaches("identical")),
    ]
    pictures = {run["model"]: run for run in runs if "forecast" in run}
    pictures = {"truth": pictures["kernel"]["truth"]} | {model: run["forecast"] for model, run in pictures.items()}
    return {"claims": claims, "summary": summary.reset_index(), "pictures": pictures}


def tables(results):
    summary = pd.DataFrame(results["summary"])
    summary["cell"] = [f"{a:.2f} ± {b:.2f}" for a, b in zip(summary.valid_time, summary.standard_error, strict=True)]
    cells = summary.query("n_units > 0").pivot(index=["settings", "model"], columns="n_units", values="cell")
    others = summary.query("n_units == 0")[["model", "cell"]].rename(columns={"cell": "valid time"})
    return {
        "Valid time by size, with its standard error:": frame_table(cells.fillna("").iloc[::-1].reset_index()),
        "And of the models that have no size:": frame_table(others),
    }


def figures(results):
    pictures, units = results["pictures"], results["sizes"]["units"]
    fields, axes = panels(4, 2, width=5.5, height=1.9, sharex=True, sharey=True)
    truth = np.array(pictures["truth"])
    mesh = field.draw(axes[0, 0], truth, "truth")
    axes[0, 1].set_axis_off()
    for (left, right), model in zip(axes[1:], ("dense", "hadamard", "kernel"), strict=True):
        field.draw(left, pictures[model], f"{model} forecast")
        field.draw(right, np.array(pictures[model], float) - truth, f"{model} forecast minus truth")
    fields.colorbar(mesh, ax=axes, label="u / 10", shrink=0.6)
    fields.suptitle(f"The first test window, with reservoirs of {units[-2]:,} units")

    curves, axes = panels(1, 2, width=5.5, height=4.2, sharey=True)
    for ax, settings in zip(axes.flat, ("paper", "identical"), strict=True):
        for case in results["summary"]:
            times, mse = field.times(len(case["mse"])), np.array(case["mse"], float)
            if case["model"] == "kernel":
                ax.plot(times, mse, "k", linewidth=2, label="kernel")
            elif case["model"] == "auto":
                ax.plot(times, mse, "C4", linewidth=2, label="AutoForecaster")
            elif case["settings"] == settings:
                style = f"C{units.index(case['n_units'])}" + ("-" if case["model"] == "dense" else "--")
                ax.plot(times, mse, style, label=f"{case['model']}, {case['n_units']:,}")
        ax.set(
            title="the authors' settings" if settings == "paper" else "identical settings and rows",
            xlabel=field.TIME_LABEL,
        )
    axes[0, 0].set_ylabel("normalised MSE")
    curves.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    curves.suptitle("Forecast error on Kuramoto-Sivashinsky")
    return {"fields": fields, "errors": curves}
