import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import echokern as ek
from echokern._devices import get_device

CASES = {
    "cholesky": {"features": ek.Reservoir(60)},
    "qr": {"features": ek.Reservoir(30), "alpha": 1e-13},
    "cholesky, then qr": {"features": ek.Reservoir(30), "alpha": 1e-10},
    "dual, then not": {"features": ek.Reservoir(400)},
    "stride": {"features": ek.Reservoir(30, weights="sparse"), "stride": 3},
    "delays": {"features": ek.Delays(2, degree=2), "input_weight": 0},
    "direct": {"features": ek.Reservoir(60), "strategy": "direct", "horizon": 5},
    "kernel": {"features": ek.RecurrentKernel(leak_rate=0.9)},
    "landmarks": {"features": ek.RecurrentKernel(landmarks=50)},
    "regressor": {"features": ek.Reservoir(30), "readout": Ridge(0.01)},
}


@pytest.fixture(params=CASES)
def model(request):
    return ek.Forecaster(washout=20, standardize=False, **{"alpha": 1e-4} | CASES[request.param])


@pytest.fixture
def data(lorenz, rng):
    return lorenz[:1505] / 10, rng.normal(size=1505)


def test_update_equals_a_history(model, data, device):
    y, x = data
    model.set_params(device=device).fit(y[:300], x[:300])
    expected = model.forecast(5, x[400:405], history=y[:400], history_X=x[:400])
    model.update(y[300:398], x[300:398]).update(y[398], x[398]).update(y[399:400], x[399:400])
    assert_allclose(model.forecast(5, x[400:405]), expected, atol=1e-8)


def test_partial_fit_equals_one_fit(model, data, device):
    y, x = data
    model.set_params(device=device)
    for begin, end in [(0, 300), (300, 301), (301, 650), (650, 1500)]:
        model.partial_fit(y[begin:end], x[begin:end])
    parts, solver = model.forecast(5, x[1500:]), model.solver_
    assert_allclose(parts, model.fit(y[:1500], x[:1500]).forecast(5, x[1500:]), atol=1e-6)
    assert solver == model.solver_


def test_the_noise_goes_on_where_it_stopped(model, lorenz):
    y = np.tile(lorenz[:300] / 10, (2, 1))  # both halves have the spread of the whole
    model.set_params(noise=0.05, standardize=True)
    parts = model.fit(y[:300]).partial_fit(y[300:410]).partial_fit(y[410:]).forecast(5)
    assert_allclose(parts, model.fit(y).forecast(5), atol=1e-7)


def test_new_series_can_be_added(model, lorenz):
    a, b, c = lorenz[:300] / 10, lorenz[500:700] / 10, lorenz[900:1000] / 10
    parts = model.fit(a).partial_fit([b]).partial_fit(c).forecast(5, history=a)
    assert_allclose(parts, model.fit([a, b, c]).forecast(5, history=a), atol=1e-6)


@pytest.mark.parametrize("strategy", [{}, {"strategy": "direct", "horizon": 3}])
def test_rows_passed_by_update_are_not_learned_from(strategy):
    y = np.sin(0.3 * np.arange(203))
    model = ek.Forecaster(ek.Delays(2), alpha=0, **strategy).fit(y[:60])
    model.update(np.full(40, 9.0)).update(y[100:150]).partial_fit(y[150:200])
    assert_allclose(model.forecast(3), y[200:], atol=1e-9)


def test_update_reads_only_the_new_rows(lorenz, monkeypatch):
    model, read = ek.Forecaster(ek.Reservoir(30)).fit(lorenz), []
    real = ek._maths.predictor.drive
    monkeypatch.setattr("echokern._maths.predictor.drive", lambda *a: read.append(len(a[1])) or real(*a))
    model.update(lorenz[:7])
    assert read == [7]


def test_a_refused_update_changes_nothing():
    y = pd.Series(np.sin(np.arange(300.0)), pd.date_range("2020", periods=300))
    model = ek.Forecaster(ek.Reservoir(20)).fit(y)
    before = model.forecast(3)
    for method in (model.update, model.partial_fit):
        for rows, message in [
            (y.iloc[-205:], "already read up to.*last 200 rows"),
            ([np.inf], "infinity"),
            (np.ones((4, 2)), "2 columns"),
        ]:
            with pytest.raises(ValueError, match=message):
                method(rows)
    pd.testing.assert_series_equal(model.forecast(3), before)


def test_the_models_of_a_path_move_apart(lorenz):
    first, second = ek.Forecaster(ek.Reservoir(30)).fit_path(lorenz[:500], alphas=[1e-20, 1e-20])
    expected = first.partial_fit(lorenz[500:600]).forecast(3)
    assert_array_equal(second.partial_fit(lorenz[500:600]).forecast(3), expected)


@pytest.mark.parametrize("row", [290, 298, 299, 300, 301])
@pytest.mark.parametrize("in_inputs", [False, True])
def test_a_gap_beside_the_boundary_is_left_out_as_in_one_fit(row, in_inputs, data):
    y, x = (values.copy() for values in data)
    (x if in_inputs else y)[row] = np.nan
    model = ek.Forecaster(ek.Delays(3), alpha=1e-4, washout=20, standardize=False)
    model.fit(y[:300], x[:300]).partial_fit(y[300:305], x[300:305]).partial_fit(y[305:400], x[305:400])
    assert_allclose(model.forecast(5, x[400:405]), model.fit(y[:400], x[:400]).forecast(5, x[400:405]), atol=1e-8)


def test_the_fitted_features_cannot_be_changed_from_outside(lorenz):
    features = ek.RecurrentKernel()
    first, second = ek.Forecaster(features).fit_path(lorenz[:200], alphas=[1e-4, 1e-2])
    before = first.forecast(3)
    first.features_.fit(lorenz[:, 0])
    second.set_params(features__leak_rate=0.5)
    assert_array_equal(first.forecast(3), before)
    assert first.features.leak_rate == features.leak_rate == 1


@pytest.mark.parametrize("features", [ek.Reservoir(250), ek.Reservoir(250, leak_rate=0.1, input_scale=0.05)])
@pytest.mark.parametrize("alpha", [1e-8, 1e-2])
def test_learning_row_by_row_equals_one_fit_and_seldom_factorises(features, alpha, data, device, monkeypatch, tmp_path):
    (y, x), model = data, ek.Forecaster(features, alpha=alpha, washout=20, standardize=False, device=device)
    kind, sizes = type(get_device(device)), []
    real = kind.cholesky
    monkeypatch.setattr(kind, "cholesky", lambda self, gram: sizes.append(len(gram)) or real(self, gram))
    model.fit(y[:600], x[:600])
    for begin, end in pairwise([*range(600, 630), 633, 635, 636]):
        model.partial_fit(y[begin:end], x[begin:end])
    assert sum(size > 200 for size in sizes) == 5  # of 33 calls

    model.save(tmp_path / "m", keep_learning=True)
    copies = [model, ek.load(tmp_path / "m", device), pickle.loads(pickle.dumps(model))]
    for begin, end in ((636, 637), (637, 800)):
        expected = clone(model).fit(y[:end], x[:end]).forecast(5, x[:5])
        for each in copies:
            assert_allclose(each.partial_fit(y[begin:end], x[begin:end]).forecast(5, x[:5]), expected, atol=1e-6)


@pytest.mark.parametrize("forgetting", [1, 0.99])
def test_a_regressor_learns_row_by_row_through_missing_targets(forgetting, data):
    X, y = data[0][:640, :1], data[0][:640, 1:].copy()
    y[610], y[620, 0] = np.nan, np.nan
    model = ek.Regressor(ek.Reservoir(250), alpha=1e-4, washout=20, standardize=False, forgetting=forgetting)
    model.fit(X[:600], y[:600])
    for t in range(600, 640):
        model.partial_fit(X[t : t + 1], y[t : t + 1])
    assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X), atol=1e-7)
