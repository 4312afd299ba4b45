"""The memory and the cores that this process may use, under `ulimit` and Linux's control groups.

Nothing here imports NumPy, so a program can ask before BLAS starts its threads.
"""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_PROC = Path("/proc")
_GROUPS = Path("/sys/fs/cgroup")
# The limit, the usage and the prefix in `memory.stat`, for versions 2 and 1 of control groups.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))
# A core has a thread of ours, of NumPy's BLAS and of SciPy's. A fourth is left for the rest of the program.
_THREADS_PER_CORE = 4
# Their stacks, heaps and buffers reserve about 150 MB of addresses, and the data needs the greater share.
_ADDRESSES_PER_CORE = 512 << 20


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def _number(file: Path) -> int | None:
    """None for a file that is absent, or that spells "no limit" as `max` or -1."""
    words = _words(file)
    return int(words[0]) if words and words[0].isdigit() else None


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, whose limits all apply."""
    folders = []
    with suppress(OSError):
        for line in (_PROC / "self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = _GROUPS / controller if controllers else _GROUPS
                own = Path(path.lstrip("/"))
                # A container may see its own group at the top, whatever its path says.
                folders += [top / group for group in (own, *own.parents)]
    return folders


def _free_in_groups() -> float:
    free = math.inf
    for folder in _groups("memory"):
        for limit_name, usage_name, prefix in _MEMORY_FILES:
            limit = _number(folder / limit_name)
            if limit is None:
                continue
            words = _words(folder / "memory.stat")
            statistics = dict(zip(words[::2], words[1::2], strict=True))
            # Cached files count as used, but give way when the memory is wanted.
            cached = sum(int(statistics.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
            free = min(free, limit - (_number(folder / usage_name) or 0) + cached)
    return free


def _ulimit(name: str) -> float:
    if sys.platform != "linux":
        return math.inf
    limit = psutil.Process().rlimit(getattr(psutil, name))[0]
    return math.inf if limit == psutil.RLIM_INFINITY else limit


def _free_addresses() -> float:
    """What is left of `ulimit -v` and `ulimit -d`."""
    used = psutil.Process().memory_info()
    return min(_ulimit("RLIMIT_AS") - used.vms, _ulimit("RLIMIT_DATA") - getattr(used, "data", 0))


def free_memory() -> int:
    """The bytes that this process can still take."""
    return int(max(0, min(psutil.virtual_memory().available, _free_in_groups(), _free_addresses())))


def _cpu_quota() -> float:
    """In cores."""
    quota = math.inf
    for folder in _groups("cpu"):
        words = _words(folder / "cpu.max")
        if not words:  # version 1 has a file for each of the two numbers
            words = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if words and words[0].isdigit():
            quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def _threads_of_user() -> int:
    count = 0
    for process in psutil.process_iter(["uids", "num_threads"]):
        uids = process.info["uids"]
        if uids and uids.real == os.getuid():
            count += process.info["num_threads"] or 0
    return count


def _free_threads(wanted: int) -> float:
    """How many more can start, or at least `wanted` if that many can."""
    free = _ulimit("RLIMIT_NPROC")
    if free < math.inf:
        load = _words(_PROC / "loadavg")
        running = int(load[3].partition("/")[2]) if load else free
        # The limit is on this user's threads, which are slow to count. Everyone's usually leave room enough.
        if free - running < wanted:
            running = _threads_of_user()
        free -= running
    for folder in _groups("pids"):
        limit = _number(folder / "pids.max")
        if limit is not None:
            free = min(free, limit - (_number(folder / "pids.current") or 0))
    return free


def allowed_cpus() -> set[int]:
    """The numbers of the processors that this process may run on."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many cores to start threads for. A part of a core is left out, since its thread would hold up the rest."""
    cores = min(len(allowed_cpus()), _cpu_quota(), 1 + _free_addresses() / _ADDRESSES_PER_CORE)
    cores = min(cores, 1 + _free_threads(int(cores) * _THREADS_PER_CORE) / _THREADS_PER_CORE)
    return max(1, int(cores))
