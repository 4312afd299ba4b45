import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import echokern as ek

MAPS = [
    ek.Reservoir(20),
    ek.Reservoir(400),
    ek.RecurrentKernel(landmarks=15),
    ek.Deep([ek.Reservoir(8), ek.Delays(2)]),
]


@pytest.fixture
def system(rng):
    X = rng.normal(size=(300, 2))
    return X, np.column_stack([np.tanh(X[:, 0] + np.roll(X[:, 1], 1)), np.roll(X[:, 0], 2)])


@pytest.mark.parametrize("forgetting", [1, 0.98])
@pytest.mark.parametrize("features", [*MAPS[:2], MAPS[3], ek.RecurrentKernel()])
def test_it_is_weighted_ridge_on_each_target_s_own_rows(features, forgetting, system, device):
    X, y = system
    rows = np.arange(300)
    y[rows % 3 == 0, 0] = y[50:90, 1] = np.nan
    model = ek.Regressor(features, alpha=0.01, washout=5, forgetting=forgetting, standardize=False, device=device)
    settled = np.vstack([X[[0] * 5], X])
    design = np.hstack([clone(features).fit_transform(settled), settled])[5:]
    for column, predicted in enumerate(model.fit(X, y).predict(X).T):
        kept = ~np.isnan(y[:, column]) & (rows >= 5)
        plain = Ridge(0.01).fit(design[kept], y[kept, column], forgetting ** np.arange(kept.sum())[::-1])
        assert_allclose(predicted, plain.predict(design), atol=1e-6)


@pytest.mark.parametrize("forgetting", [1, 0.99])
@pytest.mark.parametrize("features", [*MAPS[:2], MAPS[3]])
def test_learning_in_parts_is_one_fit(features, forgetting, system, device):
    X, y = system
    y[150:160, 0] = y[200] = np.nan
    model = ek.Regressor(features, alpha=0.01, washout=9, forgetting=forgetting, standardize=False, device=device)
    whole = clone(model).fit(X, y)
    model.partial_fit(X[:100], y[:100]).partial_fit(X[100:200], y[100:200]).partial_fit(X[200], y[200])
    model.partial_fit(X[201:], y[201:])
    assert_allclose(model.predict(X), whole.predict(X), atol=1e-7)
    assert_allclose(model.predict(X[:9], follow=True), whole.predict(np.vstack([X, X[:9]]))[300:], atol=1e-7)


def test_forgetting_follows_a_change(rng):
    u = rng.normal(size=1000)
    y = np.where(np.arange(1000) < 500, u, -u)
    model = ek.Regressor(ek.Reservoir(20), forgetting=0.95).fit(u[:500], y[:500]).partial_fit(u[500:900], y[500:900])
    assert model.score(u[900:], y[900:]) > 0.999


@pytest.mark.parametrize("features", [None, ek.Reservoir(300, input_scale=0.02), ek.RecurrentKernel(input_scale=0.02)])
def test_defaults_identify_narma_and_alpha_follows_the_noise(features, rng):
    u, y = ek.datasets.narma(1500)
    clean, noisy = (ek.Regressor(features).fit(u[:1000], each[:1000]) for each in (y, y + rng.normal(0, 0.3, 1500)))
    assert clean.alpha_ < noisy.alpha_
    assert ek.metrics.rmse(y[1000:], clean.predict(u[1000:], follow=True)) < 0.5 * y.std()


@pytest.mark.parametrize("features", MAPS)
def test_several_series_and_their_shapes(features, system):
    X, y = system
    model = ek.Regressor(features).fit([X[:100], X[100:]], [y[:100, 0], y[100:, 0]])
    apart = model.predict([X[:30], X[30:90]])
    assert_allclose(apart[1], model.predict(X[30:90]), atol=1e-9)
    assert model.partial_fit(X.reshape(3, 100, 2), y[:, 0].reshape(3, 100)).predict(X.reshape(6, 50, 2)).shape == (
        6,
        50,
    )
    with pytest.raises(ValueError, match=r"X\[1\] has 200 rows, but y\[1\] has 150"):
        model.fit([X[:100], X[100:]], [y[:100], y[150:]])
    with pytest.raises(ValueError, match="follow=True"):
        model.predict(X, follow=True)


def test_labels(system):
    index = pd.date_range("2020", periods=300)
    X = pd.DataFrame(system[0], index, ["a", "b"])
    y = pd.DataFrame(system[1], index, ["p", "q"])
    model = ek.Regressor(ek.Reservoir(50, input_scale=0.1)).fit(X, y[::-1])
    predicted = model.predict(X[["b", "a"]])
    assert (list(predicted), predicted.index.equals(index)) == (["p", "q"], True)
    assert model.score(X, y[["q", "p"]].mask(y > 2)) > 0.9


@pytest.mark.parametrize("features", MAPS)
def test_saving(features, system, tmp_path):
    X, y = system
    path = tmp_path / "model.ekm"
    model = ek.Regressor(features).fit(X[:200], y[:200])
    model.save(path, keep_learning=True)
    assert_array_equal(ek.load(path).partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X))


def test_targets_that_never_share_a_row_all_have_a_say_in_alpha(rng):
    u = rng.normal(size=400)
    y = np.convolve(u, [0.3, 0.2, 0.1])[:400]
    both = np.column_stack([u, y + 0.2 * rng.normal(size=400)])
    both[1::2, 0] = both[::2, 1] = np.nan
    model = ek.Regressor().fit(u[:300], both[:300])
    assert ek.metrics.rmse(y[300:], model.predict(u[300:])[:, 1]) < 0.12
    assert model.score(u[300:], both[300:] * [1, np.nan]) > 0.99


def test_an_outage_forgets_nothing(system):
    X, y = system
    model = ek.Regressor(ek.Reservoir(20), alpha=0.01, forgetting=0.9).fit(X, y)
    assert_allclose(model.predict(X), model.partial_fit(np.zeros((8000, 2)), np.full((8000, 2), np.nan)).predict(X))


def test_rows_out_of_order_are_refused(system):
    X = pd.DataFrame(system[0], pd.date_range("2020", periods=300))[::-1]
    for work in (
        lambda: ek.Regressor().fit(X, X),
        lambda: ek.Classifier().fit([X, X], [0, 1]),
        lambda: ek.Delays().fit_transform(X),
    ):
        with pytest.raises(ValueError, match="not oldest first"):
            work()
