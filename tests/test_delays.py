import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

import echokern as ek

pytestmark = pytest.mark.usefixtures("short_pieces")


@pytest.mark.parametrize("seed", range(12))
def test_matches_the_plain_loop_whole_and_in_parts(seed, device):
    rng = np.random.default_rng(seed)
    width, lags, degree, spacing = rng.integers(1, 4, 4).tolist()
    inputs = rng.normal(size=(150, width))
    delays = ek.Delays(lags, degree=degree, spacing=spacing, device=device).fit(inputs)
    expected = reference.delays(inputs, lags, degree, spacing)
    assert_allclose(delays.transform(inputs), expected, rtol=1e-14)
    assert_allclose(delays.run(inputs[40:], delays.run(inputs[:40])[1])[0], expected[40:], rtol=1e-14)


def test_degree_one_is_autoregression():
    t = np.arange(120)
    y = 0.99**t * np.sin(0.4 * t) + 3
    assert_allclose(ek.Forecaster(ek.Delays(2), alpha=0).fit(y[:100]).forecast(20), y[100:], atol=1e-10)


def test_degree_two_learns_the_henon_map_exactly():
    y = [0.1, 0.1]
    for _ in range(218):
        y.append(1 - 1.4 * y[-1] ** 2 + 0.3 * y[-2])
    assert_allclose(ek.Forecaster(ek.Delays(2, degree=2), alpha=0).fit(y[:200]).forecast(20), y[200:], atol=1e-8)


def test_a_window_is_never_padded():
    y = np.sin(np.arange(100.0))
    model = ek.Forecaster(ek.Delays(5, spacing=2), washout=0).fit(y)
    assert model.washout_ == 8
    with pytest.raises(ValueError, match=r"8 rows, but .* needs 9"):
        model.forecast(1, history=y[:8])
    assert_allclose(model.forecast(3, history=y[-9:]), model.forecast(3))


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="features"):
        ek.Delays(50, degree=4).fit(np.ones((3, 100)))
