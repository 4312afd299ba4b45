"""Classification and diagnostics, beside reservoirpy: `python -m benchmarks.learning`.

echokern runs with default settings. docs/benchmarks.md lists the files that `--data DIR` must hold.
"""

import argparse
from pathlib import Path

import numpy as np

import echokern as ek

from .timing import best_time, machine, seconds, table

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
    print(table(["Seed", "First exponent", "Second", "Third", "Dimension"], list(spectrum_rows())))


if __name__ == "__main__":
    main()
