"""How time and memory grow at ten times the rows, units or columns: `python -m benchmarks.growth`.

The bounds are from Table 1 of Dong et al., for n rows and N units. It leaves the d columns out, so they are allowed
to cost in proportion.
"""

import tracemalloc
from math import log

import echokern as ek

from .timing import best_time, machine, signal, table

USUAL = {"rows": 2000, "units": 512, "columns": 7}
# A step's cost, a fit's, and the memory.
BOUNDS = {
    "hadamard": (lambda n, N: N * log(N), lambda n, N: n * N**2 + N**3, lambda n, N: n * N),
    "dense": (lambda n, N: N**2, lambda n, N: n * N**2 + N**3, lambda n, N: n * N + N**2),
    "kernel": (lambda n, N: n, lambda n, N: n**3, lambda n, N: n**2),
}


def measured(kind, rows, units, columns):
    """The times of the states, a fit and a forecast, and a fit's peak memory."""
    y = signal(rows, columns)
    features = ek.RecurrentKernel(landmarks="all") if kind == "kernel" else ek.Reservoir(units, weights=kind).fit(y)
    model = ek.Forecaster(features, alpha=0.01, input_weight=0)
    tracemalloc.start()
    model.fit(y[:300]).forecast(1)  # compiles
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    model.fit(y)
    peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    forward = features.gram if kind == "kernel" else features.transform
    works = lambda: forward(y), lambda: model.fit(y), lambda: model.forecast(200)
    return [*(best_time(work, 1, 1.5) for work in works), peak]


def allowed(kind, rows, units, columns):
    step, fit, memory = (bound(rows, units) * columns for bound in BOUNDS[kind])
    return rows * step, fit, step, memory


def main():
    print(machine(), f"From {USUAL}. Each cell is the factor measured, of the factor allowed.\n", sep="\n")
    print(table(["Model", "Ten times the", "States", "Fit", "Forecast", "Memory of a fit"], []))
    for kind in BOUNDS:
        usual = measured(kind, **USUAL), allowed(kind, **USUAL)
        for axis in (each for each in USUAL if (kind, each) != ("kernel", "units")):
            sizes = USUAL | {axis: 10 * USUAL[axis]}
            pairs = zip(measured(kind, **sizes), allowed(kind, **sizes), *usual, strict=True)
            cells = [f"{new / old:.1f} of {bound / base:.3g}" for new, bound, old, base in pairs]
            print(f"| {kind} | {axis} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
