"""What is particular to devices. Most other tests also run on every device that is present."""

import pickle
import sys
from contextlib import nullcontext
from unittest.mock import MagicMock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import echokern as ek
from echokern._devices import get_device
from echokern._devices.base import Loops

torch = pytest.importorskip("torch")


def test_an_absent_device_is_an_error(cli, tmp_path):
    absent = f"cuda:{torch.cuda.device_count()}"
    for model in (ek.Reservoir(device=absent), ek.Forecaster(device=absent), ek.Forecaster(ek.Delays(device=absent))):
        with pytest.raises(ValueError, match=f"{absent}' is not available"):
            model.fit(np.arange(50))
    np.save(tmp_path / "y.npy", np.arange(50))
    assert "not available" in cli(f"forecast {tmp_path / 'y.npy'} --horizon 1 --device {absent}", status=2).err


@pytest.mark.parametrize("weights", ["hadamard", "dense", "sparse"])
def test_one_seed_is_one_model_everywhere(weights, device, lorenz):
    here, there = (
        ek.Forecaster(ek.Reservoir(300, weights=weights), noise=0.01, device=name).fit(lorenz)
        for name in ("cpu", device)
    )
    assert_array_equal(there.features_.matrices()[0], here.features_.matrices()[0])
    assert_allclose(there.forecast(50), here.forecast(50), atol=1e-5)
    moved = pickle.loads(pickle.dumps(there)).set_params(device="cpu")
    assert_allclose(moved.forecast(50), there.forecast(50), atol=1e-8)
    assert_allclose(there.score(lorenz[:500]), here.score(lorenz[:500]), atol=1e-4)


def test_tensors_come_back_as_tensors_on_the_device(device, lorenz):
    data = torch.tensor(lorenz, dtype=torch.float32)
    place = device.removeprefix("torch:")
    reservoir = ek.Reservoir(50, input_scale=0.02, device=device)
    states = reservoir.fit_transform(data.to(place))
    assert (states.dtype, states.device.type) == (torch.float32, place)
    assert_allclose(states.cpu(), reservoir.transform(lorenz), atol=1e-5)
    model = ek.Forecaster(ek.Reservoir(50), device=device).fit(data)
    forecasts = model.forecast(20, history=data.reshape(10, 300, 3))
    assert (forecasts.shape, forecasts.device.type) == ((10, 20, 3), place)
    assert_allclose(forecasts[-1].cpu(), model.forecast(20).cpu(), atol=1e-4)


def test_a_foreign_readout_runs_beside_any_device(device, lorenz):
    ours, foreign = (
        ek.Forecaster(ek.Reservoir(50), device=device, **setting).fit(lorenz).forecast(30)
        for setting in ({"alpha": 0.1}, {"readout": Ridge(0.1)})
    )
    assert_allclose(foreign, ours, atol=1e-6)


def test_a_reversed_axis_of_one_entry(device):
    y = np.sin(0.3 * np.arange(201))[:, None]
    model = ek.Forecaster(ek.Delays(2), alpha=0, device=device).fit(y[:-1, ::-1]).update(y[::-1][:1])
    assert_allclose(model.forecast(1), [[np.sin(0.3 * 201)]], atol=1e-8)


def test_a_list_of_tensors_comes_back_as_tensors(device, lorenz):
    parts = [torch.tensor(lorenz[:200]), torch.tensor(lorenz[200:500])]
    results = [
        *ek.Reservoir(20, device=device).fit_transform(parts),
        *ek.Regressor(ek.Reservoir(20), device=device).fit(parts, parts).predict(parts),
        ek.RecurrentKernel(device=device)(parts),
        ek.RecurrentKernel(device=device).windowed_gram(parts, stride=50),
        ek.Forecaster(ek.Reservoir(20), device=device).fit(parts).forecast(3, history=parts),
    ]
    assert {result.device.type for result in results} == {device.removeprefix("torch:")}


FLOAT32_WORK = {
    "hadamard": lambda y, device: ek.Reservoir(300, device=device).fit_transform(y),
    "dense": lambda y, device: ek.Reservoir(50, weights="dense", device=device).fit_transform(y),
    "sparse": lambda y, device: ek.Reservoir(50, weights="sparse", device=device).fit_transform(y),
    "gram": lambda y, device: ek.RecurrentKernel(device=device).gram(y),
    "windows": lambda y, device: ek.RecurrentKernel(device=device).windowed_gram(y, tau=5),
    "loop": lambda y, device: (
        ek.Forecaster(ek.Reservoir(50), alpha=1, dtype="float32", device=device).fit(y).forecast(5)
    ),
    "direct": lambda y, device: (
        ek.Forecaster(ek.Reservoir(50), alpha=1, strategy="direct", horizon=5, dtype="float32", device=device)
        .fit(y)
        .forecast(5)
    ),
    "patches": lambda y, device: (
        ek.LocalForecaster(ek.Reservoir(20), alpha=1, dtype="float32", device=device).fit(y).forecast(5)
    ),
}


@pytest.fixture
def field():
    return (ek.datasets.lorenz96(200, 12) / 10).astype(np.float32)


@pytest.mark.parametrize("name", FLOAT32_WORK)
def test_autocast_costs_no_digits(name, device, field):
    expected = FLOAT32_WORK[name](field, device)
    with torch.autocast(device.removeprefix("torch:")):
        assert_array_equal(FLOAT32_WORK[name](field, device), expected)


class NoFloat32Products(torch.overrides.TorchFunctionMode):
    """Only some processors round them coarsely when allowed to, so none may be asked for."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if any(word in function.__name__ for word in ("mm", "matmul", "einsum")):
            assert torch.float32 not in [getattr(each, "dtype", None) for each in arguments]
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("name", FLOAT32_WORK)
def test_coarse_products_cost_no_digits(name, device, field, monkeypatch):
    if device == "cpu":
        pytest.skip("does not use PyTorch")
    expected = FLOAT32_WORK[name](field, device)
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with NoFloat32Products():
        assert_allclose(FLOAT32_WORK[name](field, device), expected, atol=1e-5)
    assert torch.backends.fp32_precision == "tf32"


class BrokenLoops(Loops):
    """Like Triton's on a machine without a C compiler."""

    lanes = 16

    def __init__(self, device):
        self.device = device

    def scan(self, *arguments):
        with self.device.launching():
            raise RuntimeError("Failed to find C compiler.")


@pytest.mark.parametrize("first_call", ["fit", "forecast"])
def test_work_goes_on_where_triton_cannot_compile(first_call, lorenz, monkeypatch, caplog):
    model = ek.Forecaster(ek.Reservoir(50), device="torch:cpu").fit(lorenz)
    expected = model.forecast(20)
    card = get_device("torch:cpu")
    monkeypatch.setattr(card, "_has_triton", True)
    monkeypatch.setattr(card, "fuse", lambda spec, dtype: BrokenLoops(card))
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    model = model.fit(lorenz) if first_call == "fit" else pickle.loads(pickle.dumps(model))
    assert_allclose(model.forecast(20), expected, atol=1e-8)
    assert caplog.text.count("Failed to find C compiler") == 1


def test_work_goes_on_where_triton_cannot_be_imported(lorenz, monkeypatch, caplog):
    monkeypatch.setattr(get_device("torch:cpu"), "_has_triton", True)
    monkeypatch.setitem(sys.modules, "echokern._devices.gpu.hadamard", None)
    assert ek.Reservoir(20, device="torch:cpu").fit_transform(lorenz[:9]).shape == (9, 20)
    assert "Triton cannot compile" in caplog.text


def test_graphs_are_captured_under_one_lock(monkeypatch):
    from echokern._devices.gpu.device import _CAPTURE_LOCK, Torch

    monkeypatch.setattr(torch, "cuda", MagicMock(**{"device_count.return_value": 1}))
    locked = []
    graph = torch.cuda.CUDAGraph.return_value
    for call in (graph.capture_begin, graph.capture_end, graph.replay):
        call.side_effect = lambda *_: locked.append(_CAPTURE_LOCK.locked())
    Torch("cuda").repeat(lambda: None, 20)
    assert locked == [True] * 2 + [False] * 19
