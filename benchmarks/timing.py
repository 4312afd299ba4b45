"""Timing and reporting, shared by the benchmarks."""

import os
import platform
import time
from importlib.metadata import version

from threadpoolctl import threadpool_info


def best_time(work, repeats=3, budget=3.0):
    """The fastest of `repeats` or more calls, in seconds. A first call that compiles does not count."""
    time.sleep(0.2)  # BLAS threads spin for a while after their last job
    times = []
    while len(times) < repeats or (sum(times) < budget and len(times) < 30):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds(value):
    if value is None:
        return ""
    unit, factor = next(
        (u, f) for u, f in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if value * f >= 1 or u == "µs"
    )
    return f"{value * factor:.3g} {unit}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(*packages):
    kernels = sorted({info["architecture"] for info in threadpool_info() if "architecture" in info})
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", *packages))
    return f"{os.cpu_count()} {platform.machine()} cores; BLAS kernels: {', '.join(kernels)}; {versions}"
