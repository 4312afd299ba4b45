"""Memory, threads, processes and the compiler's cache."""

import gc
import multiprocessing
import pickle
import shutil
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import echokern as ek

NOISY = "import sys; sys.stderr = sys.stdout; "
FIT = "import numpy as np, echokern as ek; print(ek.Forecaster().fit(np.sin(np.arange(99))).forecast(1)[0])"


def memory(work):
    """Bytes held afterwards, and at the peak."""
    work()
    tracemalloc.start()
    work()
    gc.collect()
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return sizes


@pytest.mark.parametrize("setting", [{}, {"alpha": 1e-20}, {"strategy": "direct", "horizon": 100}])
def test_memory_does_not_grow_with_the_series(setting, rng):
    model, y = ek.Forecaster(ek.Reservoir(200), **setting), rng.normal(size=200_000)
    short, long = (memory(lambda n=n: model.fit(y[:n]))[1] for n in (20_000, 200_000))
    assert long < short + 10 * y.nbytes  # all the states would take 200 times the data


def test_repeated_fits_keep_nothing(lorenz):
    model = ek.Forecaster(ek.Reservoir(100))
    assert memory(lambda: [model.fit(lorenz[:200]) for _ in range(100)])[0] < 300_000


def test_a_wide_reservoir_makes_no_square_matrix(lorenz):
    model = ek.Forecaster(ek.Reservoir(130_000))
    assert memory(lambda: model.fit(lorenz[:100]))[1] < 400e6
    assert model.solver_ == "dual cholesky"


def test_clone_and_pickle(lorenz):
    model = ek.Forecaster(ek.Reservoir(50), noise=0.01).fit(lorenz)
    assert_array_equal(pickle.loads(pickle.dumps(model)).forecast(5), model.forecast(5))
    assert_array_equal(clone(model).fit(lorenz).forecast(5), model.forecast(5))


def test_grid_search_in_processes(lorenz):
    grid = {"alpha": [1e3, 1e-6], "features__n_units": [3, 100]}
    search = GridSearchCV(ek.Forecaster(ek.Reservoir()), grid, cv=TimeSeriesSplit(2), n_jobs=2).fit(lorenz)
    assert search.best_params_ == {"alpha": 1e-6, "features__n_units": 100}


def fit_and_forecast(y):
    return ek.Forecaster(ek.Reservoir(400)).fit(y).forecast(5)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks(lorenz):
    expected = fit_and_forecast(lorenz)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit_and_forecast, [lorenz] * 8)), [expected] * 8)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_forecast, [lorenz]).get(60), expected)


def test_one_seed_in_two_processes_with_any_thread_count(python):
    code = """
import hashlib, echokern as ek
model = ek.Forecaster(ek.Reservoir(400, weights="sparse"), noise=0.01).fit(ek.datasets.lorenz63(5000))
print(hashlib.sha1(b"".join(m.tobytes() for m in model.features_.matrices())).hexdigest())
print(*model.forecast(5).flat)
"""
    one, many = (python(code, NUMBA_NUM_THREADS=n, OPENBLAS_NUM_THREADS=n).split() for n in "15")
    assert one[0] == many[0]
    assert_allclose(np.array(one[1:], float), np.array(many[1:], float), rtol=1e-7)


def test_a_second_process_does_not_compile(python, tmp_path):
    first, second = (python(NOISY + FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert "Compiling" in first
    assert "Compiling" not in second


def test_a_first_run_says_once_that_it_compiles_and_only_what_it_uses(python, tmp_path):
    code = "import sys; sys.stderr = sys.stdout; import echokern as ek; ek.Adjusted().fit(range(20)).forecast(2)"
    first, second = (python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.count("Compiling"), second) == (1, "")
    assert [path.name[:17].count("_smooth") for path in tmp_path.rglob("*.nbc")] == [1]


def test_runs_where_no_cache_can_be_written(python, tmp_path):
    # Files stand where the folders should be, which stops even the superuser.
    shutil.copytree(Path(ek.__file__).parent, tmp_path / "echokern", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "echokern/__pycache__/home"))
    note, value = python(NOISY + FIT, PYTHONPATH=str(tmp_path), **blocked).splitlines()
    assert "NUMBA_CACHE_DIR" in note
    assert_allclose(float(value), np.sin(99), atol=0.01)


def overwritten(contents):
    """With the length and the pickle's frame intact, and other bytes in the machine code."""
    return contents[:1000] + bytes(255 - byte for byte in contents[1000:3000]) + contents[3000:]


@pytest.mark.parametrize("damage", ["empty", "cut", "swapped", "overwritten"])
def test_a_damaged_cache_only_costs_a_compilation(damage, python, tmp_path):
    code = """
import numpy as np, echokern as ek
print(*(ek.Reservoir(9, weights=kind).fit_transform([1.0, 2.0]).sum() for kind in ("hadamard", "dense")))
"""
    first = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    one, other = tmp_path.rglob("*.nbc")
    spoilt = {
        "empty": {one: b""},
        "cut": {one: one.read_bytes()[:999]},
        "swapped": {one: other.read_bytes(), other: one.read_bytes()},
        "overwritten": {one: overwritten(one.read_bytes())},
    }
    for path, contents in spoilt[damage].items():
        path.write_bytes(contents)
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == first
    assert python(NOISY + code, NUMBA_CACHE_DIR=str(tmp_path)) == first  # mended, so no word of compiling


def test_blas_gets_its_threads_back_after_overlapping_work(python):
    code = """
import threading, threadpoolctl, scipy.linalg
from echokern._devices.cpu.blas_threads import blas_threads_for
from concurrent.futures import ThreadPoolExecutor
def counts():
    return [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
before, first, second = counts(), blas_threads_for(0), blas_threads_for(0)
with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
    a.submit(first.__enter__).result(), b.submit(second.__enter__).result()
    a.submit(first.__exit__, None, None, None).result()
    during = counts()
    b.submit(second.__exit__, None, None, None).result()
    print(set(during), counts() == before)
"""
    assert python(code, OPENBLAS_NUM_THREADS="2").strip() == "{1} True"


def test_narrow_registers_give_the_same_answer(python):
    narrow = "import llvmlite.binding as b, numba; f = b.get_host_cpu_features(); f['avx512f'] = False; "
    narrow += "b.get_host_cpu_features = lambda: f"
    code = """
import echokern as ek
for kind in ("hadamard", "dense", "sparse"):
    model = ek.Forecaster(ek.Reservoir(300, weights=kind), alpha=1)
    print(*model.fit(ek.datasets.lorenz63(900)).forecast(5).flat)
"""
    assert_allclose(*(np.array(python(start + code).split(), float) for start in (narrow, "")), rtol=1e-9)


@pytest.mark.parametrize(("n_units", "weights"), [(4000, "hadamard"), (2001, "sparse"), (601, "dense")])
def test_helpers_on_large_products_change_nothing(n_units, weights, rng, monkeypatch):
    monkeypatch.setattr("echokern._devices.cpu.loops.idle_cores", lambda: 4)  # however busy the machine is
    y = rng.normal(size=(80, 42))
    model = ek.Forecaster(ek.Reservoir(n_units, weights=weights), alpha=1).fit(y)
    unhelped = model.forecast(100, history=[y, y])[0]
    with ThreadPoolExecutor(4) as pool:  # more leaders than there are helpers
        assert_array_equal(list(pool.map(lambda _: model.forecast(100, history=y), range(8))), [unhelped] * 8)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_absurd_seasons_horizons_and_widths_are_refused_at_once(python, tmp_path):
    (tmp_path / "short.csv").write_text("y\n" + "\n".join(str(row % 7) for row in range(100)) + "\n")
    code = f"""
import contextlib, io, resource, sys, numpy as np, psutil, echokern as ek
from echokern._cli import main
ek.AutoForecaster, ek.read_table
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 700_000_000, -1))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for options in ("--horizon 3 --seasons 1000000", "--horizon 100000000"):
    sys.argv = ["echokern", "forecast", {str(tmp_path / "short.csv")!r}, *options.split()]
    with contextlib.suppress(SystemExit), contextlib.redirect_stderr(io.StringIO()) as errors:
        main()
    print(errors.getvalue().splitlines()[-1])
for model, y in [
    (ek.AutoForecaster(10**8), np.arange(99.0)),
    (ek.Adjusted(seasons=[10**6], season_rate=1), np.arange(99.0)),
    (ek.AutoForecaster(), np.ones((30, 20_000))),
]:
    try:
        model.fit(y)
    except ValueError as error:
        print(error)
"""
    words = ["counted in rows", "shorter horizon", "shorter horizon", "counted in rows", "transpose"]
    assert all(word in line for word, line in zip(words, python(code).splitlines(), strict=True))
