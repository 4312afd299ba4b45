"""Files and pickles from echokern 0.1.0 answer as they did there."""

import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from released_models import CASES, FILES, FRAME, HORIZON, PICKLED, PICKLES, WAVES, fit, outcomes
from sklearn.exceptions import InconsistentVersionWarning

import echokern as ek
from scripts import convert_pickle

EXPECTED = json.loads((FILES / "wide-outcomes.json").read_text())
PICKLE_EXPECTED = json.loads((PICKLES / "outcomes.json").read_text())
PICKLE_PANDAS = json.loads((PICKLES / "versions.json").read_text())["pandas"]
needs_their_pandas = pytest.mark.skipif(
    pd.__version__.split(".")[:2] != PICKLE_PANDAS.split(".")[:2], reason="pandas' own pickles belong to one version"
)


def assert_same(found, expected, name):
    assert list(found) == list(expected)
    for question, answer in expected.items():
        assert found[question]["labels"] == answer["labels"], question
        assert found[question]["dtype"] == answer["dtype"], question
        if not answer["dtype"]:
            assert found[question]["values"] == answer["values"], question
            continue
        values = np.array(answer["values"])
        assert_allclose(found[question]["values"], values, atol=1e-4 if "float32" in name else 1e-8, err_msg=question)


@pytest.mark.parametrize("name", CASES)
def test_a_version_1_file_answers_as_before_and_again_once_saved_anew(name, tmp_path):
    case = CASES[name]
    model = ek.load(FILES / f"wide-{name}.ekm")
    assert_same(outcomes(model, case), EXPECTED[name], name)
    model.save(tmp_path / "model.ekm", keep_learning=case.keep_learning)
    assert_same(outcomes(ek.load(tmp_path / "model.ekm"), case), EXPECTED[name], name)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.is_fitted])
def test_an_unfitted_model_can_be_fitted(name):
    fit(ek.load(FILES / f"wide-{name}.ekm"), CASES[name])


def test_a_lean_file_still_cannot_learn():
    with pytest.raises(ValueError, match="keep_learning"):
        ek.load(FILES / "wide-lean-regressor.ekm").partial_fit(WAVES[:, :1], WAVES)


def test_an_automatic_choice_keeps_its_record():
    model = ek.load(FILES / "wide-auto-naive.ekm")
    assert model.is_naive_
    assert not model.lost_to_naive_
    assert "seasonal naive" in model.summary_
    assert model.trials_["loss"].is_monotonic_increasing


@pytest.fixture
def converted(tmp_path):
    def convert(name):
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            convert_pickle.convert(PICKLES / name, tmp_path / "new.pkl")
        return pickle.loads((tmp_path / "new.pkl").read_bytes())

    return convert


@needs_their_pandas
@pytest.mark.parametrize("name", PICKLED)
def test_a_converted_pickle_answers_as_before(name, converted):
    assert_same(outcomes(converted(f"{name}.pkl"), PICKLED[name]), PICKLE_EXPECTED[name], name)


@needs_their_pandas
def test_a_converted_calendar_can_be_saved(converted, tmp_path):
    converted("calendar.pkl").save(tmp_path / "model.ekm", keep_learning=True)
    assert_same(outcomes(ek.load(tmp_path / "model.ekm"), PICKLED["calendar"]), PICKLE_EXPECTED["calendar"], "")


@needs_their_pandas
def test_a_compressed_joblib_file_of_several_things(converted, tmp_path):
    converted("several.joblib")
    contents = joblib.load(tmp_path / "new.pkl")
    assert_same(outcomes(contents["models"][0], PICKLED["readout"]), PICKLE_EXPECTED["readout"], "")
    assert isinstance(contents["backtest"], ek.Backtest)
    assert contents["backtest"].model.forecast(HORIZON).columns.equals(FRAME.columns)


def test_a_function_of_the_users_script_is_found_there_again(converted, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "softsign", lambda z: z / (1 + abs(z)), raising=False)
    contents = converted("script.pkl")
    assert_allclose(contents["model"].transform(WAVES[:5]), contents["features"], atol=1e-12)


def test_the_command_converts_and_refuses_clearly(tmp_path):
    def run(old, new):
        command = [sys.executable, Path(convert_pickle.__file__), old, tmp_path / new]
        return subprocess.run(command, capture_output=True, text=True)

    assert run(PICKLES / "activation.pkl", "new.pkl").returncode == 0
    assert "no part of a model of echokern 0.1.0" in run(tmp_path / "new.pkl", "again.pkl").stderr
    assert "not a pickle" in run(FILES / "dense.ekm", "again.pkl").stderr
    assert "exists already" in run(PICKLES / "activation.pkl", "new.pkl").stderr
    assert [file.name for file in tmp_path.iterdir()] == ["new.pkl"]
