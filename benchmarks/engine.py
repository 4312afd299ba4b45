"""Time the engine beside its peers: `python -m benchmarks.engine`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import special
from scipy.linalg import blas, lapack

import echokern as ek

from .contestants import HORIZON, PEERS, STARTS, Task, echokern
from .timing import alone, best_time, machine, peak_memory, seconds, table

ROWS, WASHOUT = 10_000, 100
# Our work, its title, the peers' work, steps per call, and the target ratios when small and large.
WORK = [
    ("states32", "States, Hadamard, float32", "states", 1, (10, 10)),
    ("states", "States, Hadamard, float64", "states", 1, (5, 5)),
    ("sparse", "States, sparse, float64", "states", 1, (2, 2)),
    ("fit", "Fit", "fit", 1, (4, 2)),
    ("loop", "Closed loop, per step", "loop", HORIZON, (2, 2)),
    ("batch", f"Closed loop, {STARTS} starts, per step and start", "batch", HORIZON * STARTS, (4, 4)),
]


def measure(contestant, task, wanted=("states", "fit", "loop", "batch")):
    return {name: best_time(work, repeats=2) for name, work in contestant(task).items() if name in wanted}


def against_peers(data, n_units, large):
    ours = alone(measure, echokern, Task(data, n_units))
    for name, task in (("states32", Task(data.astype(np.float32), n_units)), ("sparse", Task(data, n_units, "sparse"))):
        ours[name] = alone(measure, echokern, task, ["states"])["states"]
    peers = [alone(measure, peer, Task(data, n_units)) for peer in PEERS.values()]
    for peer in peers:
        peer.setdefault("batch", peer["loop"] * STARTS)
    rows = []
    for work, title, theirs, steps, targets in WORK:
        ratio = min(peer[theirs] for peer in peers) / ours[work]
        times = [seconds(value / steps) for value in (ours[work], *(peer[theirs] for peer in peers))]
        rows.append([title, *times, f"{ratio:.1f}", targets[large]])
    print(table(["Work", "echokern", *PEERS, "Times faster", "Target"], rows), flush=True)
    return ours


def bare_algebra(n_units):
    states = np.random.default_rng(0).standard_normal((ROWS - 1 - WASHOUT, n_units))
    return best_time(lambda: lapack.dpotrf(blas.dsyrk(1.0, states.T), overwrite_a=True))


def dense(data, n_units):
    reservoir = ek.Reservoir(n_units, weights="dense", input_scale=0.4).fit(data)
    w, w_in, bias = map(np.ascontiguousarray, reservoir.matrices())

    def plain():
        states = np.zeros((len(data) + 1, n_units))
        for t, row in enumerate(data):
            states[t + 1] = special.erf(w @ states[t] + w_in @ row + bias) / n_units**0.5

    return best_time(lambda: reservoir.transform(data), 2), best_time(plain, 1)


def million_rows():
    data, start = ek.datasets.lorenz63(1_000_000), time.perf_counter()
    ek.Forecaster(ek.Reservoir(1024)).fit(data)
    return time.perf_counter() - start, peak_memory()


def lorenz_valid_time():
    """Lyapunov times, over 5 seeds and 20 starts on an independent trajectory."""
    times = []
    for seed in range(5):
        reservoir = ek.Reservoir(
            500, activation="tanh", spectral_radius=0.01, input_scale=0.1, bias_scale=1.0, random_state=seed
        )
        model = ek.Forecaster(reservoir, alpha=1e-24, washout=20).fit(ek.datasets.lorenz63(2000, random_state=seed))
        test = ek.datasets.lorenz63(20 * 2050, random_state=100 + seed).reshape(20, 2050, 3)
        times.append(ek.metrics.valid_prediction_time(test[:, 50:], model.forecast(2000, history=test[:, :50])))
    return np.mean(times) * 0.02 * ek.datasets.LYAPUNOV_EXPONENTS["lorenz63"]


def first_calls():
    """Seconds for a first fit and forecast: with an empty compiler cache, then in a second process."""
    code = (
        "import time, numpy as np, echokern as ek; model = ek.Forecaster(); start = time.perf_counter();"
        "model.fit(np.sin(np.arange(500))).forecast(10); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        return [float(subprocess.check_output([sys.executable, "-c", code], env=environment)) for _ in range(2)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with santafe_laser.npy, to time as well")
    folder = parser.parse_args().data

    print(machine(*PEERS))
    lorenz, field = ek.datasets.lorenz63(ROWS), ek.datasets.kuramoto_sivashinsky(ROWS) / 10
    print(f"\nLorenz-63, {ROWS:,} rows of 3 columns, 509 units\n")
    against_peers((lorenz - lorenz.mean(0)) / lorenz.std(0), 509, large=False)
    print(f"\nKuramoto-Sivashinsky, {ROWS:,} rows of 100 columns, 3,996 units\n")
    fit = against_peers(field, 3996, large=True)["fit"]
    floor = alone(bare_algebra, 3996)
    ours, plain = alone(dense, field, 3996)
    if folder:
        laser = np.load(folder / "santafe_laser.npy").reshape(-1, 1)
        print(f"\nSanta Fe laser, {len(laser):,} rows of 1 column, 1,000 units\n")
        against_peers((laser - laser.mean()) / laser.std(), 1000, large=False)

    (elapsed, peak), (cold, warm) = alone(million_rows), first_calls()
    rows = [
        ["Large fit over the bare `syrk` and Cholesky", f"{fit / floor:.2f} ({seconds(floor)} bare)", "at most 1.25"],
        ["Dense states, 3,996 units, beside a NumPy loop", f"{plain / ours:.1f} times faster ({seconds(ours)})", "4"],
        ["Fit on 1,000,000 rows, 1,024 units", f"{peak / 1e9:.2f} GB at the peak, {seconds(elapsed)}", "under 1 GB"],
        ["Lorenz-63 from 2,000 rows, valid time", f"{lorenz_valid_time():.1f} Lyapunov times", "18"],
        ["First fit and forecast: compiling / next process", f"{seconds(cold)} / {seconds(warm)}", ""],
    ]
    print("\n" + table(["Measure", "Result", "Target"], rows))


if __name__ == "__main__":
    main()
