"""What is particular to devices. Most other tests also run on every device that is present."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import echokern as ek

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
    data, place = torch.tensor(lorenz, dtype=torch.float32), device.removeprefix("torch:")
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
