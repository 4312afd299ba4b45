"""Classification, system identification and diagnostics, beside reservoirpy: `python -m benchmarks.learning`.

echokern runs with default settings. docs/benchmarks.md lists the files that `--data DIR` must hold.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import echokern as ek

from .timing import best_time, machine, remembered, seconds, table

SEEDS, UNITS = range(5), 1024
ACCURACIES = {"JapaneseVowels": 0.985, "BasicMotions": 0.97, "GunPoint": 0.95}


def read_ts(path):
    """The UEA archive's format: a line for each sequence, with its channels and then its label between colons."""
    cases = [line.split(":") for line in path.read_text().split("@data")[1].split()]
    return [np.array([part.split(",") for part in case[:-1]], float).T for case in cases], [case[-1] for case in cases]


def reservoirpy_labels(train, labels, test, seed):
    """As its tutorial has it: the last state of each sequence, and a ridge readout."""
    from reservoirpy.nodes import Reservoir, Ridge

    reservoir = Reservoir(UNITS, sr=0.9, lr=0.1, rc_connectivity=10 / UNITS, seed=seed)
    reservoir.initialize(train[0])
    classes, codes = np.unique(labels, return_inverse=True)

    def last_states(sequences):
        states = []
        for sequence in sequences:
            reservoir.reset()
            states.append(reservoir.run(sequence)[-1])
        return np.array(states)

    def work():
        readout = Ridge(1e-6).fit(last_states(train), np.eye(len(classes))[codes])
        return classes[readout.run(last_states(test)).argmax(1)]

    return work


def classification_row(folder, name):
    (train, labels), (test, truth) = (read_ts(folder / "uea" / f"{name}_{part}.ts") for part in ("TRAIN", "TEST"))
    ours = [lambda seed=seed: ek.Classifier(random_state=seed).fit(train, labels).predict(test) for seed in SEEDS]
    theirs = [reservoirpy_labels(train, labels, test, seed) for seed in SEEDS]
    scores = [[np.mean(work() == truth) for work in each] for each in (ours, theirs)]
    times = [best_time(each[0]) for each in (ours, theirs)]
    accuracies = (f"{np.mean(each):.1%} ({min(each):.1%} to {max(each):.1%})" for each in scores)
    return [name, *accuracies, f"{ACCURACIES[name]:.1%}", *map(seconds, times), f"{times[1] / times[0]:.1f}"]


@remembered
def reservoirpy_outputs(u, y, test, seed, trials=30):
    """The best of random trials on the last fifth, refitted on all rows."""
    from reservoirpy.nodes import Reservoir, Ridge

    def outputs(n_rows, inputs, sr, lr, input_scaling, bias, ridge):
        bias = bias * np.random.default_rng(seed).uniform(-1, 1, UNITS)
        links = {"input_connectivity": 1.0, "rc_connectivity": 10 / UNITS}
        reservoir = Reservoir(UNITS, lr=lr, sr=sr, input_scaling=input_scaling, bias=bias, seed=seed, **links)
        readout = Ridge(ridge).fit(reservoir.run(scaled(u[:n_rows])), y[:n_rows, None], warmup=100)
        reservoir.reset()
        reservoir.run(scaled(inputs[:1].repeat(100)))  # as echokern does, it settles under the first input
        return readout.run(reservoir.run(scaled(inputs)))[:, 0]

    def scaled(inputs):
        return (inputs[:, None] - u.mean()) / u.std()

    ranges, split = np.log10([(0.3, 1.3), (0.03, 1.5), (0.03, 2), (0.1, 2), (1e-9, 10)]), len(u) * 4 // 5
    settings = 10 ** np.random.default_rng(seed).uniform(*ranges.T, (trials, 5))
    settings[:, 1] = settings[:, 1].clip(max=1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about ill-conditioned matrices
        best = min(settings, key=lambda each: ek.metrics.rmse(y[split:], outputs(split, u, *each)[split:]))
        return outputs(len(u), test, *best)


def identification_row(name, u, y, test, truth, skipped):
    ours = [ek.Regressor(random_state=seed).fit(u, y).predict(test) for seed in SEEDS[:3]]
    theirs = [reservoirpy_outputs(u, y, test, seed) for seed in SEEDS[:3]]
    errors = [np.mean([ek.metrics.rmse(truth[skipped:], each[skipped:]) for each in runs]) for runs in (ours, theirs)]
    return [name, *(f"{error:.3g}" for error in errors), seconds(best_time(lambda: ek.Regressor().fit(u, y), 1, 0))]


def spectrum_rows():
    for seed in SEEDS[:3]:
        model = ek.AutoForecaster(verbose=False).fit(ek.datasets.lorenz63(2000, random_state=seed))
        exponents = ek.diagnostics.lyapunov_spectrum(model, dt=0.02)
        yield [seed, *(f"{each:.3f}" for each in (*exponents, ek.diagnostics.kaplan_yorke_dimension(exponents)))]
    yield ["Known", 0.906, 0, -14.572, 2.062]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    folder = parser.parse_args().data
    print(machine("reservoirpy"))
    header = ["Test accuracy", "echokern", "reservoirpy", "Target", "Our time", "Its time", "Times faster"]
    print(table(header, [classification_row(folder, name) for name in ACCURACIES]), end="\n\n")
    tanks = pd.read_csv(folder / "dataBenchmark.csv")[["uEst", "yEst", "uVal", "yVal"]].to_numpy().T
    rows = [
        identification_row("Cascaded tanks", *tanks, 0),
        identification_row("NARMA-10", *ek.datasets.narma(4000), *ek.datasets.narma(2000, random_state=1), 100),
    ]
    print(table(["Test RMSE", "echokern", "reservoirpy, 30 trials", "Our fit"], rows), end="\n\n")
    print(table(["Seed", "First exponent", "Second", "Third", "Dimension"], list(spectrum_rows())))


if __name__ == "__main__":
    main()
