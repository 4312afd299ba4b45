"""Memory checks and thread counts under `ulimit`, a container's quotas and other jobs."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import echokern as ek
from echokern._devices.cpu import blas_threads, cores, threads
from echokern._support import quotas as _quotas

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
MB = 1 << 20


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Stand in for a machine of 64 cores, with these control groups."""

    def make(membership, files):
        for name, text in {"proc/self/cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(_quotas, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(_quotas, "_GROUPS", tmp_path)
    monkeypatch.setattr(_quotas, "allowed_cpus", lambda: set(range(64)))
    monkeypatch.setattr(_quotas, "_ulimit", lambda name: np.inf)
    return make


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 300 * MB, "memory.current": 200 * MB}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 300 * MB, "job/memory.current": 200 * MB}),
        (
            "0::/",
            {
                "memory.max": 300 * MB,
                "memory.current": 290 * MB,
                "memory.stat": f"anon {200 * MB}\nactive_file {40 * MB}\ninactive_file {50 * MB}",
            },
        ),
        (
            "4:memory:/docker/unseen\n0::/",
            {
                "memory/memory.limit_in_bytes": 300 * MB,
                "memory/memory.usage_in_bytes": 250 * MB,
                "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {50 * MB}",
            },
        ),
    ],
)
def test_free_memory_obeys_control_groups(membership, files, machine):
    machine(membership, files)
    assert _quotas.free_memory() == 100 * MB
    with pytest.raises(MemoryError, match=r"needs 0\.2 GB, but 0\.1 GB is free"):
        ek.RecurrentKernel().gram(np.zeros(5000))


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000", "pids.max": "max"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/job/step", {"job/step/cpu.max": "800000 100000", "job/cpu.max": "250000 100000"}, 2),
        ("2:cpu,cpuacct:/unseen", {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
        ("0::/", {"pids.max": 20, "pids.current": 8}, 4),
        ("8:pids:/", {"pids/pids.max": 8, "pids/pids.current": 8}, 1),
    ],
)
def test_cores_obey_control_groups(membership, files, expected, machine):
    machine(membership, files)
    assert _quotas.usable_cores() == expected


@linux
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_free_memory_obeys_ulimit(limit, used, python):
    code = f"""
import resource, psutil, numpy as np, echokern as ek
kernel = ek.RecurrentKernel()
resource.setrlimit(resource.{limit}, (psutil.Process().memory_info().{used} + 500_000_000, -1))
try:
    kernel.gram(np.zeros(10_000))
except MemoryError as error:
    print(error)
"""
    assert "needs 0.8 GB, but 0.5 GB is free" in python(code)


@linux
@pytest.mark.parametrize(
    "limit", ["resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))", "os.sched_setaffinity(0, [min(allowed_cpus())])"]
)
def test_threads_obey_ulimit_and_affinity(limit, python):
    code = f"""
import os, resource, threading, echokern as ek
from echokern._support.quotas import allowed_cpus
model = ek.Forecaster(ek.Reservoir(400))
{limit}
model.fit(ek.datasets.lorenz63(5000))
print(threading.active_count())
"""
    assert python(code).strip() == "1"


def test_work_is_done_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(threads, "_pool", lambda: threads._Pool(3))
    done = []
    threads.share([lambda number=number: done.append(number) for number in range(4)])
    assert done == [0, 1, 2, 3]


def test_an_error_on_another_thread_reaches_the_caller(monkeypatch):
    pool, begun = threads._Pool(1), threading.Event()
    monkeypatch.setattr(threads, "_pool", lambda: pool)

    def fail():
        begun.set()
        raise MemoryError

    with pytest.raises(MemoryError):
        threads.share([begun.wait, fail])


@pytest.mark.parametrize("before", ["", "fit()"])
def test_a_fit_outlives_the_main_thread(before, python):
    code = f"""
import threading, echokern as ek
def fit():
    return ek.Forecaster(ek.Reservoir(400)).fit(ek.datasets.lorenz63(5000)).forecast(2).shape
def late():
    threading.main_thread().join()
    print(fit())
{before}
threading.Thread(target=late).start()
"""
    assert python(code).strip() == "(2, 3)"


@pytest.mark.parametrize(("busy", "expected"), [(0.2, 8), (3.1, 5), (8.0, 1)])
def test_spinning_threads_leave_other_jobs_their_cores(busy, expected, monkeypatch):
    monkeypatch.setattr(cores, "allowed_cpus", lambda: set(range(8)))
    monkeypatch.setattr(cores, "n_cores", lambda: 8)
    readings = iter([cores._Reading(-20.0, 5.0), cores._Reading(-10.0, 5.0 + 10 * busy)])
    monkeypatch.setattr(cores, "_read_clocks", lambda: next(readings))
    monkeypatch.setattr(cores, "_LOAD", cores._Load())
    assert cores.idle_cores() == expected


class Library:
    """A BLAS of 8 threads, as threadpoolctl shows it."""

    def __init__(self, api, layer, per_thread):
        self.internal_api = api
        self.threading_layer = layer
        self._store = threading.local() if per_thread else SimpleNamespace()

    @property
    def num_threads(self):
        return getattr(self._store, "count", 8)

    def set_num_threads(self, count):
        self._store.count = count

    def clear_controlling_thread(self):
        pass


@pytest.fixture(params=[("openblas", "pthreads", False), ("openblas", "openmp", True), ("mkl", "intel", True)])
def library(request, monkeypatch):
    library = Library(*request.param)
    monkeypatch.setattr(blas_threads, "_libraries", lambda: [library])
    monkeypatch.setattr(blas_threads, "_LIMITS", blas_threads._Limits())
    monkeypatch.setattr(blas_threads, "idle_cores", lambda: 3)
    return library


@linux
def test_each_thread_is_limited_and_gets_its_blas_back(library):
    first, second = blas_threads.blas_threads_for(0), blas_threads.blas_threads_for(0)
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:

        def counts():
            return [each.submit(lambda: library.num_threads).result() for each in (a, b)]

        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        assert counts() == [1, 1]
        a.submit(first.__exit__, None, None, None).result()
        assert counts()[1] == 1
        b.submit(second.__exit__, None, None, None).result()
        assert counts() == [8, 8]


def test_large_work_gets_the_idle_cores_within_the_caller_s_limit(library):
    with blas_threads.blas_threads_for(0):
        with blas_threads.blas_threads_for(1e12):
            assert library.num_threads == 3
        with blas_threads.blas_on_idle_cores():
            assert library.num_threads == 1
    assert library.num_threads == 8
    library.set_num_threads(2)
    with blas_threads.blas_threads_for(1e12):
        assert library.num_threads == 2
