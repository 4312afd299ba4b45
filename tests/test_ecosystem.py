import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import echokern as ek

SMALL = ek.Reservoir(20)
ORDERED = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"], "rows are steps in time"
)
FLAT = dict.fromkeys(["check_fit1d", "check_fit2d_predict1d"], "1-D input is a series")


def expected_failures(estimator):
    return (
        {"check_fit2d_predict1d": "1-D input is a sequence"}
        if isinstance(estimator, ek.Classifier | ek.SequenceRegressor)
        else ORDERED | FLAT
    )


@parametrize_with_checks(
    [
        *(SMALL, ek.Delays(2, degree=2), ek.RecurrentKernel(), ek.Parallel([SMALL]), ek.Deep([SMALL, SMALL])),
        *(
            ek.Regressor(SMALL),
            ek.Regressor(ek.RecurrentKernel()),
            ek.Classifier(),
            ek.SequenceRegressor(),
            ek.Oscillators(20),
            ek.Classifier(ek.RecurrentKernel()),
        ),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_pipelines_and_set_output(lorenz):
    frame = pd.DataFrame(lorenz, pd.date_range("2020", periods=3000), list("xyz"))
    steps = make_pipeline(StandardScaler(), ek.Reservoir(50)).set_output(transform="pandas")
    states = steps.fit_transform(frame)
    assert (states.index.equals(frame.index), states.columns[-1]) == (True, "reservoir49")
    assert list(steps[1].feature_names_in_) == ["x", "y", "z"]
    for last in (ek.Regressor(ek.Reservoir(100)), Ridge(1e-6)):
        assert make_pipeline(clone(steps), last).fit(frame[["x"]], frame.z).score(frame[["x"]], frame.z) > 0.95


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (ek.Forecaster(ek.Parallel([SMALL, ek.Delays()])), {"alpha": [1e3, 1e-6]}),
        (ek.Adjusted(ek.Forecaster(ek.Delays()), level_rate=0), {"forecaster__features__lags": [1, 4]}),
        (ek.Ensemble([ek.Adjusted(), ek.Forecaster(ek.Delays())]), {"weights": [(9, 1), (1, 9)]}),
    ],
)
def test_forecasters_in_a_grid_search(model, grid):
    search = GridSearchCV(model, grid, cv=TimeSeriesSplit(2)).fit(pd.Series(np.sin(0.3 * np.arange(300))))
    assert search.best_index_ == 1
    assert_array_equal(
        pickle.loads(pickle.dumps(search.best_estimator_)).forecast(5), search.best_estimator_.forecast(5)
    )


@pytest.mark.filterwarnings("ignore")  # sktime's own checks use what pandas has deprecated
def test_sktime_s_checks():
    from sktime.utils import check_estimator

    from echokern.sktime import EchoForecaster

    results = check_estimator(EchoForecaster, verbose=False)
    assert len(results) > 100
    assert {name: outcome for name, outcome in results.items() if outcome != "PASSED"} == {}


def test_sktime_gives_the_model_s_own_answers(rng):
    from echokern.sktime import EchoForecaster

    index = pd.period_range("2000-01", periods=130, freq="M")
    X = pd.DataFrame({"push": rng.normal(size=130)}, index)
    y = (np.sin(np.arange(130) * np.pi / 6) + X.push + 0.1 * rng.normal(size=130)).rename("level")
    ours = ek.AutoForecaster(6, effort="quick").fit(y[:100], X[:100]).partial_fit(y[100:120], X)
    theirs = EchoForecaster(ek.AutoForecaster(effort="quick")).fit(y[:100], X[:100], fh=[2, 6])
    theirs.update(y[90:120], X[90:120])
    pd.testing.assert_series_equal(theirs.predict(X=X[120:]), ours.forecast(6, X).iloc[[1, 5]], check_freq=False)
    expected = np.transpose(ours.forecast_interval(6, X, coverage=0.8))[[1, 5]]
    assert_allclose(theirs.predict_interval(X=X[120:], coverage=0.8), expected)


def test_sktime_counts_leads_in_the_units_of_a_numbered_index():
    from echokern.sktime import EchoForecaster

    index = pd.RangeIndex(0, 100, 5)
    model = EchoForecaster(ek.Adjusted(drift=1)).fit(pd.Series(index, index, float))
    assert model.predict([5, 15]).round(6).to_dict() == {100: 100, 110: 110}
    with pytest.raises(ValueError, match="multiples of 5"):
        model.predict([1])
