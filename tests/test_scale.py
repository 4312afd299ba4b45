import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

import echokern as ek
from echokern._devices import get_device
from echokern._maths import large_ridge
from echokern._readout import fitting
from echokern._support import progress as _progress


@pytest.fixture
def cramped(monkeypatch, device):
    """A device that holds only a few rows at once."""
    monkeypatch.setattr(get_device(device), "block_bytes", 100_000)
    monkeypatch.setattr(fitting, "_SURELY_FITS", 0)
    return get_device(device)


def test_streamed_states_are_the_whole_ones(lorenz):
    reservoir = ek.Reservoir(50).fit(lorenz)
    assert_allclose(np.vstack(list(reservoir.stream(lorenz, 700))), reservoir.transform(lorenz), atol=1e-13)


def test_a_million_units_come_in_blocks(lorenz):
    rows = lorenz[:70].astype(np.float32) / 20
    blocks = [(len(block), np.linalg.norm(block[-1])) for block in ek.Reservoir(1_000_000).fit(rows).stream(rows)]
    assert [size for size, _ in blocks] == [67, 3]
    assert blocks[1][1] ** 2 == pytest.approx(ek.RecurrentKernel().gram(rows)[-1, -1], rel=0.01)


def test_the_streamed_dual_is_the_dual(lorenz, cramped, device):
    series = [lorenz[:200], lorenz[300:450]]
    alphas = [1e-4, 1.0]
    model = ek.Forecaster(ek.Reservoir(600), stride=1, device=device)
    streamed = model.fit_path(series, alphas=alphas)
    cramped.block_bytes = 1 << 28
    for ours, plain in zip(streamed, model.fit_path(series, alphas=alphas), strict=True):
        assert (ours.solver_, plain.solver_) == ("streamed dual", "dual cholesky")
        assert_allclose(*(each.forecast(20, history=lorenz[:99]) for each in (ours, plain)), atol=1e-6)


def test_the_iterative_solver_takes_over_when_no_square_fits(lorenz, cramped, device, monkeypatch, capsys):
    model = ek.Forecaster(ek.Reservoir(300), device=device)
    plain = model.fit_path(lorenz[:1500], alphas=[1e-2, 1.0])
    monkeypatch.setattr(cramped, "free_memory", lambda: 1 << 20)
    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN_LINES", 0)
    for ours, exact in zip(model.fit_path(lorenz[:1500], alphas=[1e-2, 1.0]), plain, strict=True):
        assert (ours.solver_, exact.solver_) == ("iterative", "cholesky")
        assert ours.residual_ < 1e-7
        assert_allclose(ours.forecast(10), exact.forecast(10), atol=1e-2)
    assert "Pass 2: the residual is" in capsys.readouterr().err


def test_an_unfinished_solve_says_so(lorenz, monkeypatch):
    monkeypatch.setattr(large_ridge, "MOST_PASSES", 1)
    monkeypatch.setattr(large_ridge, "_MOST_SAMPLED", 20)
    with pytest.warns(ConvergenceWarning, match="After 1 passes the residual is"):
        ek.Forecaster(ek.Reservoir(100), alpha=1e-3, solver="iterative").fit(lorenz)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("shape", "periodic"), [((7,), True), ((7,), False), ((4, 5), (True, False))])
def test_a_local_forecaster_matches_the_plain_one(shape, periodic, shared, rng, device):
    y = rng.normal(size=(60, *shape))
    X = rng.normal(size=(65, 1))
    options = {"patch": 2, "halo": 1, "periodic": periodic, "shared": shared, "alpha": 0.5}
    model = ek.LocalForecaster(
        ek.Reservoir(12), shape=shape, noise=0, washout=0, standardize=False, device=device, **options
    )
    states = model.fit(y, X[:60]).features_.set_params(device="cpu").transform
    assert_allclose(model.forecast(5, X[60:]), reference.local_forecast(states, Ridge, y, X, **options), atol=1e-9)


@pytest.fixture(scope="module")
def ring():
    return ek.datasets.lorenz96(1200)


def test_defaults_forecast_lorenz_96(ring):
    model = ek.LocalForecaster(periodic=True, shared=True).fit(ring[:1000])
    assert ek.metrics.valid_prediction_time(ring[1000:], model.forecast(200)) * 0.05 * 1.68 > 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_local_forecaster_has_every_forecaster_s_methods(ring, dtype, tmp_path, device):
    field = ring.reshape(-1, 5, 8).copy()
    field[[100, 395], 2, 3] = np.nan
    blank = ek.LocalForecaster(ek.Delays(2), shape=(5, 8), halo=1, alpha=1, washout=9, standardize=False, noise=0)
    model = clone(blank).set_params(dtype=dtype, device=device).fit(field[:300])
    from_history = model.forecast(4, history=[field[:400], field[500:600]])
    model.calibrate(4, field[600:]).save(tmp_path / "model.ekm", keep_learning=True)
    loaded = ek.load(tmp_path / "model.ekm", device).update(field[300:399]).update(field[399])
    assert_allclose(loaded.forecast(4), from_history[0], atol=1e-3)
    assert loaded.forecast_interval(4)[1].shape == (4, 5, 8)
    assert_allclose(model.partial_fit(field[300:500]).forecast(4), blank.fit(field[:500]).forecast(4), atol=1e-3)
    assert_array_equal(blank.forecast(4, history=ring[:50]), blank.forecast(4, history=field[:50]).reshape(4, 40))
    assert ek.backtest(blank, field[:200], 3, n_origins=2).summary.mae.idxmin() == "model"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": (6, 6)}, "40 columns, but a grid of"),
        ({"shape": 40}, "shape must be"),
        ({"periodic": (True, False)}, "periodic"),
        ({"features": ek.RecurrentKernel()}, "to_reservoir"),
    ],
)
def test_bad_local_settings(settings, message, ring):
    with pytest.raises(ValueError, match=message):
        ek.LocalForecaster(**settings).fit(ring)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("features", [ek.Reservoir(20, weights="dense"), ek.Deep([ek.Reservoir(9), ek.Delays(2)])])
def test_fused_patches_are_the_general_loop(features, shared, rng, monkeypatch):
    y = rng.normal(size=(6, 50, 23))
    X = rng.normal(size=(6, 50, 2))
    model = ek.LocalForecaster(features, patch=3, halo=2, shared=shared, alpha=10).fit(y, X)
    fused = model.forecast(7, X[:, :7], history=y, history_X=X)
    monkeypatch.setattr("echokern._devices.cpu.loops.CompiledLoops.closed_loop", lambda *_: None)
    assert_allclose(fused, model.forecast(7, X[:, :7], history=y, history_X=X), atol=1e-12)
