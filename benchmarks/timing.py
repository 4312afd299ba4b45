"""Timing and reporting, shared by the benchmarks."""

import os
import platform
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from joblib import Memory
from threadpoolctl import threadpool_info

# For simulated data and the peers' forecasts, which are slow and do not change. Never for a timing.
remembered = Memory(os.environ.get("BENCHMARK_CACHE", "results/cache"), verbose=0).cache

_COMPILING = 2.5  # seconds of a first call that are not held against the budget


def signal(n_rows, n_columns):
    """Mixtures of a few tones, with noise. Nothing is tuned to it."""
    rng = np.random.default_rng(0)
    tones = np.sin(np.arange(n_rows)[:, None] * rng.uniform(0.02, 0.6, 5) + rng.uniform(0, 6, 5))
    mixed = tones @ rng.standard_normal((5, n_columns)) + 0.05 * rng.standard_normal((n_rows, n_columns))
    return mixed / mixed.std() / n_columns**0.5


def best_time(work, repeats=3, budget=3.0):
    """The fastest of `repeats` or more calls, in seconds. A first call that compiles does not count."""
    time.sleep(0.2)  # BLAS threads spin for a while after their last job
    times = []
    while len(times) < repeats or (sum(times) - min(times[0], _COMPILING) < budget and len(times) < 300):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def alone(function, *arguments):
    """Call in a fresh process, so that no library's idle threads or memory count against another."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory():
    """This process's greatest size so far, in bytes."""
    status = Path("/proc/self/status")  # on Linux, `ru_maxrss` includes the parent's peak
    if status.exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def seconds(value):
    if value is None:
        return ""
    unit, factor = next((u, f) for u, f in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if value * f >= 1 or u == "µs")
    return f"{value * factor:.3g} {unit}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(*packages):
    kernels = sorted({info["architecture"] for info in threadpool_info() if "architecture" in info})
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", *packages))
    return f"{os.cpu_count()} {platform.machine()} cores; BLAS kernels: {', '.join(kernels)}; {versions}"
