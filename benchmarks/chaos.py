"""Valid time on clean chaotic systems, beside tuned peers: `python -m benchmarks.chaos [lorenz ks flows]`.

Each of three seeds has its own training series. Forecasts start from 10 histories that no search saw.
"""

import argparse
import re
import time
import warnings

import numpy as np

import echokern as ek

from .timing import machine, remembered, seconds, table

SEEDS, STARTS, HISTORY, COVERAGE = range(3), 10, 200, 0.9
SYSTEMS = {  # the generator, its step, the horizon, and the target for each number of rows
    "lorenz": (ek.datasets.lorenz63, 0.02, 2400, {2000: 25, 200: 10}),
    "ks": (ek.datasets.kuramoto_sivashinsky, 0.25, 1800, {10_000: 3, 70_000: 6}),
}
FLOW_ROWS, FLOW_HORIZON, PER_PERIOD = 2000, 2000, 40


def windows(read, truth, horizon, n_starts=STARTS):
    cuts = np.linspace(HISTORY, len(truth) - horizon, n_starts).astype(int)[:, None]
    return read[cuts + np.arange(-HISTORY, 0)], truth[cuts + np.arange(horizon)]


def ours(train, histories, truth):
    """Mean valid steps, the seconds that the fit took, and the share of the truth inside the intervals."""
    start = time.perf_counter()
    model = ek.AutoForecaster(verbose=False).fit(train)
    took, reach = time.perf_counter() - start, model.calibrated_horizon_
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*blew up")
        forecasts = model.forecast(truth.shape[1], history=histories)
        lower, upper = model.forecast_interval(reach, coverage=COVERAGE, history=histories)
    seen = truth[:, :reach]
    return ek.metrics.valid_prediction_time(truth, forecasts).mean(), took, np.mean((lower <= seen) & (seen <= upper))


def resdag(train, histories, truth):
    """After its own `tune()`, with the default preset."""
    import optuna
    import torch
    from resdag import ESN

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    torch.manual_seed(0)
    start = time.perf_counter()
    model = ESN().tune(torch.tensor(train))
    took = time.perf_counter() - start
    forecasts = model.forecast(torch.tensor(histories), horizon=truth.shape[1]).detach().numpy()
    return ek.metrics.valid_prediction_time(truth, forecasts).mean(), took


@remembered
def reservoirpy(train, histories, truth, seed, trials=30, n_units=500):
    """The best of random trials, by valid time from five starts in the last fifth, refitted on all rows."""
    from reservoirpy.nodes import Reservoir, Ridge

    def fitted(rows, sr, lr, input_scaling, bias, ridge):
        bias = bias * np.random.default_rng(seed).uniform(-1, 1, n_units)
        reservoir = Reservoir(
            n_units, lr=lr, sr=sr, input_scaling=input_scaling, bias=bias, input_connectivity=1.0, seed=seed
        )
        return reservoir, Ridge(ridge).fit(reservoir.run(rows[:-1]), rows[1:], warmup=100)

    def valid_steps(reservoir, readout, histories, truth):
        limit, steps = 0.4 * truth.reshape(-1, truth.shape[2]).var(0).sum() ** 0.5, 0
        for history, future in zip(histories, truth, strict=True):
            reservoir.reset()
            row = readout(reservoir.run(history)[-1])
            for true in future:
                if not np.linalg.norm(row - true) <= limit:
                    break
                row, steps = readout(reservoir(row)), steps + 1
        return steps / len(truth)

    ranges = np.log10([(0.05, 1.5), (0.1, 1), (0.03, 2), (0.1, 2), (1e-11, 1e-1)])
    settings, split = 10 ** np.random.default_rng(seed).uniform(*ranges.T, (trials, 5)), len(train) * 4 // 5
    cuts = np.linspace(split, len(train) - 250, 5).astype(int)[:, None]
    held_out = train[cuts + np.arange(-100, 0)], train[cuts + np.arange(250)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about ill-conditioned matrices
        best = max(settings, key=lambda each: valid_steps(*fitted(train[:split], *each), *held_out))
        return valid_steps(*fitted(train, *best), histories, truth)


@remembered
def simulated(name, n_rows, seed):
    return SYSTEMS[name][0](n_rows, random_state=seed)


def system_rows(name, with_peer):
    generate, dt, horizon, targets = SYSTEMS[name]
    per_step, test = dt * ek.datasets.LYAPUNOV_EXPONENTS[generate.__name__], simulated(name, 20_000, 100)
    unseen = windows(test, test, horizon)
    for number, (n_rows, target) in enumerate(targets.items()):
        steps, took, covered = np.mean([ours(simulated(name, n_rows, seed), *unseen) for seed in SEEDS], axis=0)
        row = [f"{name}, {n_rows:,} rows", f"{steps * per_step:.1f}", target, seconds(took), f"{covered:.0%}"]
        if with_peer and not number:
            peer_steps, peer_took = resdag(simulated(name, n_rows, 0), *unseen)
            row += [f"{peer_steps * per_step:.1f}", seconds(peer_took), f"{peer_took / took:.0f}"]
        yield row + [""] * (8 - len(row))


@remembered
def flow(name):
    """Standardised rows, for each seed's training and then for the test."""
    from dysts import flows

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        n_rows = len(SEEDS) * FLOW_ROWS + 2 * FLOW_HORIZON
        rows = getattr(flows, name)().make_trajectory(n_rows, pts_per_period=PER_PERIOD, method="DOP853")
    return (rows - rows.mean(0)) / rows.std(0)


def flow_task(name, seed):
    rows = flow(name)
    test = rows[len(SEEDS) * FLOW_ROWS :]
    return rows[seed * FLOW_ROWS :][:FLOW_ROWS], *windows(test, test, FLOW_HORIZON)


def flow_names(pattern, every):
    from dysts.systems import get_attractor_list

    return [name for name in get_attractor_list("continuous_no_delay") if re.match(pattern, name)][::every]


def flows_row(names):
    ratios, coverages = [], []
    for name in names:
        tasks = [flow_task(name, seed) for seed in SEEDS]
        steps, _, covered = np.mean([ours(*task) for task in tasks], axis=0)
        peer = np.mean([reservoirpy(*task, seed) for task, seed in zip(tasks, SEEDS, strict=True)])
        print(f"{name}: {steps:.0f} steps, reservoirpy {peer:.0f}, covered {covered:.0%}")
        ratios.append(max(steps, 1) / max(peer, 1))
        coverages.append(covered)
    ratio, wins = np.exp(np.log(ratios).mean()), sum(ratio > 1 for ratio in ratios)
    return [f"{ratio:.2f}", 2, f"{wins} of {len(names)}", f"{np.mean(coverages):.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*SYSTEMS, "flows"])
    parser.add_argument("--flows", default="[A-K]", help="a pattern for the start of the flows' names")
    parser.add_argument("--every", type=int, default=3, help="take one matching flow in this many")
    parser.add_argument("--no-resdag", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "No model beat|Chose ")
    print(machine())
    ek.AutoForecaster(verbose=False).fit(ek.datasets.lorenz63(300))  # compiles
    if rows := [row for name in SYSTEMS if name in options.tasks for row in system_rows(name, not options.no_resdag)]:
        header = ["Task", "Lyapunov times", "Target", "Fit", "Covered", "resdag", "Its tuning", "Times faster"]
        print(table(header, rows), end="\n\n")
    if "flows" in options.tasks:
        rows = [flows_row(flow_names(options.flows, options.every))]
        print(table(["Times reservoirpy's valid time", "Target", "Flows won", "Covered"], rows))


if __name__ == "__main__":
    main()
