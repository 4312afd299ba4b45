import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import plain_pools
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score

import echokern as ek
from echokern._devices import get_device
from echokern._devices.base import to_host
from echokern._maths.pooling import STATISTICS, Pooling
from echokern._maths.training import without_known
from echokern._maths.validation import leaving_one_out
from echokern._readout import sequences as readout

NAMES = np.array(["slow", "middling", "fast"])


def waves(rng, count, noise=0.3):
    codes = np.arange(count) % 3
    phases = [(0.3 + 0.3 * code) * np.arange(rng.integers(20, 50)) + rng.uniform(0, 6) for code in codes]
    return [np.sin(each) + noise * rng.normal(size=len(each)) for each in phases], NAMES[codes]


@pytest.mark.parametrize(
    "features",
    [None, ek.Reservoir(100), ek.RecurrentKernel(landmarks=200), ek.Deep([ek.Reservoir(50), ek.Reservoir(50)])],
)
def test_unequal_sequences_are_told_apart(features, rng, device, tmp_path):
    model = ek.Classifier(features, device=device).fit(*waves(rng, 45))
    test, truth = waves(rng, 60)
    assert model.score(test, truth) > 0.94
    assert_allclose(model.predict_proba(test)[7], model.predict_proba(test[7:8])[0], atol=1e-9)
    model.save(tmp_path / "model.ekm")
    assert_array_equal(ek.load(tmp_path / "model.ekm").predict(test), model.predict(test))


def test_probabilities_are_about_as_sure_as_they_are_right(rng):
    model = ek.Classifier().fit(*waves(rng, 300, 1.3))
    test, truth = waves(rng, 600, 1.3)
    accuracy = model.score(test, truth)
    assert 0.5 < accuracy < 0.95
    assert model.predict_proba(test).max(1).mean() == pytest.approx(accuracy, abs=0.07)


@pytest.mark.parametrize("shape", [(12, 30), (30, 4)])
def test_leaving_one_out_is_refitting(shape, rng):
    X = rng.normal(size=shape) + 3
    y = rng.normal(size=(shape[0], 2))
    expected = [cross_val_predict(Ridge(alpha), X, y, cv=LeaveOneOut()) for alpha in (1e-3, 5)]
    centred = X - X.mean(axis=0)
    left_out, duals = leaving_one_out(get_device("cpu"), centred, y, [1e-3, 5])
    assert_allclose(left_out, expected, atol=1e-7)
    assert_allclose(centred.T @ duals[1], Ridge(5).fit(X, y).coef_.T, atol=1e-9)


def test_blocks_and_a_validation_sample_learn_from_all(rng, monkeypatch):
    sequences, labels = waves(rng, 90)
    model = ek.Classifier(ek.Reservoir(2), alpha=1e-9)
    whole = model.fit(sequences, labels).weights_
    monkeypatch.setattr(readout, "_MOST_VALIDATED", 40)
    monkeypatch.setattr(readout, "_BLOCK", 32)
    assert_allclose(model.fit(sequences, labels).weights_, whole, rtol=1e-2, atol=1e-3 * abs(whole).max())


def test_forms_of_input(rng):
    sequences, labels = waves(rng, 45)
    table = np.array([each[:20] for each in sequences])
    assert cross_val_score(ek.Classifier(), table, labels, cv=3).mean() > 0.8
    model = ek.Classifier().fit(table, labels)
    assert_array_equal(model.predict(table[:, :, None]), model.predict(table.tolist()))
    with pytest.raises(ValueError, match="pass a list of arrays"):
        model.predict(table[:, :15])
    frames = [pd.DataFrame({"a": each, "b": 0 * each}) for each in sequences]
    model.fit(frames, labels)
    assert_array_equal(model.predict_proba([each[["b", "a"]] for each in frames]), model.predict_proba(frames))
    with pytest.raises(ValueError, match="45 sequences, but y has 44"):
        model.fit(frames, labels[1:])


def test_a_table_goes_by_its_names_and_labels_keep_their_type(rng):
    table = pd.DataFrame(rng.normal(size=(20, 9)).cumsum(1), columns=list("abcdefghi"))
    model = ek.Classifier().fit(table, (table.i > 0).astype("boolean"))
    assert_array_equal(model.predict_proba(table.iloc[:, ::-1]), model.predict_proba(table))
    assert model.predict(table).dtype == bool


@pytest.mark.parametrize("features", [ek.Oscillators(11), ek.Reservoir(11)])
def test_pooling_is_that_of_the_stored_features(features, rng, device):
    sequences = [rng.normal(size=(length, 2)) for length in (1, 30, 7)]
    features = clone(features).fit(sequences)
    thresholds = 0.1 * rng.normal(size=(2, 2, 11))
    expected = [
        [
            plain_pools(features.transform(each[::direction]), levels)
            for direction, levels in zip((1, -1), thresholds, strict=True)
        ]
        for each in sequences
    ]
    feature_map = features._map(device, np.dtype(float))
    batch = without_known(feature_map.device.array(np.vstack(sequences)), np.array([1, 30, 7]))
    summaries = Pooling(thresholds, list(STATISTICS), "float64").summaries(feature_map, batch, np.arange(3))
    assert_allclose(to_host(summaries), np.reshape(expected, (3, -1)), atol=1e-10)


def test_oscillators_are_linear_filters(rng, device):
    X = rng.normal(size=(400, 3))
    bank = ek.Oscillators(13, device=device).fit(X)
    spec = bank.spec_
    poles, gains = spec.poles[:, 0] + 1j * spec.poles[:, 1], spec.gains[:, 0] - 1j * spec.gains[:, 1]
    drives = X @ spec.input_weights
    expected = spec.direct * drives
    for (mode, k), pole in np.ndenumerate(poles):
        expected[:, k] += (gains[mode, k] * lfilter([1], [1, -pole], drives[:, k])).real
    assert_allclose(bank.transform(X), expected, atol=1e-10)
    both = ek.Parallel([ek.Delays(2), ek.Oscillators(13), ek.Reservoir(5)], device=device)
    assert_allclose(both.fit_transform(X)[:, 6:19], expected, atol=1e-10)


def test_oscillators_forecast_and_are_saved(tmp_path):
    y = np.sin(0.3 * np.arange(600)) + np.sin(0.71 * np.arange(600))
    ek.Forecaster(ek.Oscillators(20, memory=4), alpha=1e-10).fit(y[:550]).save(tmp_path / "model.ekm")
    assert_allclose(ek.load(tmp_path / "model.ekm").forecast(50), y[550:], atol=1e-4)


@pytest.mark.parametrize("change", [lambda x: x + 1, lambda x: 1.6 * x], ids=["level", "scale"])
def test_level_and_scale_can_be_the_signal(change, rng):
    labels = np.arange(120) % 2
    sequences = np.array(
        [change(each) if label else each for each, label in zip(rng.normal(size=(120, 60)), labels, strict=True)]
    )
    assert ek.Classifier().fit(sequences[:60], labels[:60]).score(sequences[60:], labels[60:]) > 0.9


def test_padding_gaps_a_single_step_and_a_lone_example(rng):
    sequences, labels = waves(rng, 30)
    sequences += [np.full(30, 9.0)]
    model = ek.Classifier().fit([*sequences, np.array([0.3])], [*labels, "flat", "slow"])
    assert model.predict([np.full(25, 9.0)]).tolist() == ["flat"]
    padded = np.concatenate([[np.nan], sequences[0], [np.nan] * 9])
    assert_array_equal(model.predict_proba([padded]), model.predict_proba(sequences[:1]))
    with_gaps = [np.where(np.arange(len(each)) % 7 == 3, np.nan, each) for each in sequences[:30]]
    assert model.score(with_gaps, labels) > 0.9
    with pytest.raises(ValueError, match="Sequence 1 of X is all NaN"):
        model.predict([padded, padded * np.nan])


def test_a_regressor_recovers_parameters_and_is_saved(rng, tmp_path):
    targets = rng.uniform([0.2, 1e3], [0.9, 3e3], (200, 2))
    sequences = [size * np.sin(speed * np.arange(rng.integers(40, 60)) + rng.uniform(0, 6)) for speed, size in targets]
    model = ek.SequenceRegressor().fit(sequences[:150], targets[:150])
    model.save(tmp_path / "model.ekm")
    assert ek.load(tmp_path / "model.ekm").score(sequences[150:], targets[150:]) > 0.99
    assert model.validation_score_ > 0.99
    with pytest.raises(ValueError, match="needs a number or a row for each"):
        model.fit(sequences, targets[1:])
