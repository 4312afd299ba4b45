import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echokern.metrics import normalized_error, rmse, valid_prediction_time

TRUTH = np.tile([[3.0, 4.0], [-3.0, -4.0]], (3, 1))  # its summed variances are 25


def off_by(*errors):
    return TRUTH + np.outer(errors, [0.6, 0.8])


def test_valid_time_ends_at_the_first_failure():
    assert valid_prediction_time(TRUTH, off_by(0, 1.9, 2.1, 0, 0, 0)) == 2
    assert valid_prediction_time(TRUTH, off_by(0, 1.9, 2.1, 0, 0, 0), threshold=0.5) == 6
    assert valid_prediction_time(TRUTH, off_by(0, 1.9, 2.1, 0, 0, 0), scale=1) == 1
    assert valid_prediction_time(TRUTH, off_by(0, 0, 0, np.nan, 0, 0)) == 3
    assert_array_equal(valid_prediction_time([TRUTH, TRUTH], [TRUTH, TRUTH + 9]), [6, 0])


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_errors_by_horizon(unit):
    truth = unit * np.stack([TRUTH, TRUTH])
    forecast = unit * np.stack([off_by(*range(6)), TRUTH])
    assert_allclose(normalized_error(truth, forecast), np.arange(6) / 5 / 2**0.5)
    assert_allclose(rmse(truth, forecast, by_horizon=True), unit * np.arange(6) / 2)
    assert_allclose(rmse(truth, forecast), unit * (55 / 24) ** 0.5)


def test_shapes_never_broadcast():
    assert rmse([1, 2], [[1], [2]]) == 0
    with pytest.raises(ValueError, match=r"\(6, 2\).*\(6,\)"):
        rmse(TRUTH, TRUTH[:, 0])
    with pytest.raises(ValueError, match="pass scale"):
        valid_prediction_time([1, 1], [1, 1])
