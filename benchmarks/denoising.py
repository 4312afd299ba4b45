"""`denoise` against a Savitzky-Golay filter whose window and order are tuned on the clean signal.

Run `python -m benchmarks.denoising`. It prints the ratio of their root-mean-square errors, so below 1 is better.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import signal

import echokern as ek


def tones(rng, n, count):
    periods = np.exp(rng.uniform(np.log(8), np.log(n / 2), count))
    return np.sin(2 * np.pi * (np.arange(n)[:, None] / periods + rng.random(count))) @ rng.uniform(0.3, 1, count)


def seasonal(rng, n):
    period = rng.choice([7, 12, 24])
    shape = np.cumsum(rng.normal(size=period))
    t = np.arange(n)
    return shape[t % period] / shape.std() + rng.normal(0, 2) * t / n + np.sin(rng.uniform(2, 8) * t / n)


def bumps(rng, n):
    """Like a heartbeat: a spike and a slow wave, at uneven intervals."""
    since = np.arange(n)[:, None] - np.cumsum(rng.uniform(50, 80, n // 50 + 1)) + 40
    return (np.exp(-((since / 2) ** 2)) + 0.3 * np.exp(-(((since - 18) / 6) ** 2))).sum(axis=1)


SIGNALS = {
    "sine": lambda rng, n: tones(rng, n, 1),
    "three tones": lambda rng, n: tones(rng, n, 3),
    "chirp": lambda rng, n: np.sin(rng.uniform(0.1, 0.4) * np.arange(n) ** 2 / n + rng.uniform(0, 6)),
    "Lorenz-63": lambda rng, n: ek.datasets.lorenz63(n, random_state=int(rng.integers(1e6)))[:, 0],
    "Mackey-Glass": lambda rng, n: ek.datasets.mackey_glass(n, random_state=int(rng.integers(1e6))).ravel(),
    "random walk": lambda rng, n: np.cumsum(rng.normal(size=n)),
    "AR(1)": lambda rng, n: signal.lfilter([1], [1, -rng.uniform(0.8, 0.95)], rng.normal(size=n)),
    "seasons and trend": seasonal,
    "steps": lambda rng, n: rng.normal(size=9)[np.searchsorted(np.sort(rng.integers(n, size=8)), np.arange(n))],
    "bumps": bumps,
}
NOISES = {
    "normal": lambda rng, clean, level: clean + level * rng.normal(size=len(clean)),
    "heavy-tailed": lambda rng, clean, level: clean + level * rng.standard_t(3, len(clean)) / 3**0.5,
    "quantised": lambda rng, clean, level: (
        np.round(clean / (2.5 * level) + rng.normal(0, 0.28, len(clean))) * 2.5 * level
    ),
}


def best_savgol_error(noisy, clean):
    """Leaving the series alone is among the choices."""
    windows = np.unique(np.geomspace(3, min(len(clean) - 1, 1000), 26).astype(int) | 1)
    settings = [(window, order) for window, order in product(windows, range(7)) if order < window - 1]
    with warnings.catch_warnings(action="ignore"):
        filtered = [noisy, *(signal.savgol_filter(noisy, *each) for each in settings)]
    return min(np.sqrt(np.mean((each - clean) ** 2)) for each in filtered)


def cases(noise, lengths, repeats, seed):
    """Each signal has a standard deviation of 1, and its noise one of `level`."""
    for number, (name, n, level, _) in enumerate(product(SIGNALS, lengths, (0.01, 0.1, 0.3, 1.0), range(repeats))):
        rng = np.random.default_rng([seed, number])
        clean = SIGNALS[name](rng, n)
        clean = clean / clean.std()
        yield {"signal": name, "rows": n, "level": level}, clean, NOISES[noise](rng, clean, level)


def report(results):
    table = pd.DataFrame(results).assign(log=lambda table: np.log(table.ratio))
    means = [np.exp(table.pivot_table("log", "signal", by, sort=False)) for by in ("rows", "level")]
    print(pd.concat([*means, table.groupby("signal").ratio.max().rename("worst")], axis=1).round(2).to_string())
    shares = ", ".join(f"{(table.ratio > bound).mean():.1%} above {bound}" for bound in (1.01, 1.1))
    print(f"{len(table)} series: geometric mean {np.exp(table.log.mean()):.2f}, {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", choices=NOISES, default="normal")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 500, 5000])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    results = []
    for case, clean, noisy in cases(options.noise, options.rows, options.repeats, options.seed):
        error = np.sqrt(np.mean((ek.denoise(noisy) - clean) ** 2))
        results.append(case | {"ratio": error / best_savgol_error(noisy, clean)})
    report(results)
