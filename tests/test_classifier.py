import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score

import echokern as ek
from echokern._devices import get_device
from echokern._maths.validation import leaving_one_out
from echokern._readout import classification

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
    assert_allclose(leaving_one_out(get_device("cpu"), X, y, [1e-3, 5]), expected, atol=1e-7)


def test_blocks_and_a_validation_sample_learn_from_all(rng, monkeypatch):
    sequences, labels = waves(rng, 90)
    whole = ek.Classifier(ek.Reservoir(20), alpha=1e-9).fit(sequences, labels)
    monkeypatch.setattr(classification, "_MOST_VALIDATED", 40)
    monkeypatch.setattr(classification, "_BLOCK", 32)
    in_blocks = ek.Classifier(ek.Reservoir(20), alpha=1e-9).fit(sequences, labels)
    assert_allclose(in_blocks.weights_, whole.weights_, rtol=1e-2, atol=1e-3 * abs(whole.weights_).max())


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
