"""The schema, the classes that are mapped to it and the manual agree."""

import dataclasses
import inspect
import warnings
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from released_models import CASES, FRAME, NOISE, T, made, results
from sklearn.base import BaseEstimator

import echokern as ek
from echokern._persistence.mapping import BY_CLASS, STAND_INS
from echokern._persistence.saveable import Saveable
from echokern._persistence.schema import RECORDS
from echokern._persistence.validation import alternatives
from scripts import write_file_format

PUBLIC = [getattr(ek, name) for name in ek.__all__]  # importing them registers every class
PLAIN_TYPES = {"null", "boolean", "integer", "number", "text", "array", "tuple", "table", "value"}


def declared(mapping):
    return {name for _, name in [*(mapping.parameters or []), *mapping.attributes]} | set(mapping.transient)


def objects_in(value, seen):
    """Every object of echokern's that a model holds, itself included."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    inner = ()
    if isinstance(value, list | tuple):
        inner = value
    if type(value) in BY_CLASS:
        yield value
        mapping = BY_CLASS[type(value)]
        inner = [getattr(value, name, None) for name in declared(mapping) - set(mapping.transient)]
    for each in inner:
        yield from objects_in(each, seen)


def undeclared(model):
    found = set()
    for each in objects_in(model, {}):
        for name in set(getattr(each, "__dict__", ())) - declared(BY_CLASS[type(each)]) - {"device"}:
            if not isinstance(getattr(type(each), name, None), cached_property):
                found.add(f"{type(each).__name__}.{name}")
    return found


def assert_equal_throughout(loaded, model, where="model"):
    model = STAND_INS[type(model)](model) if type(model) in STAND_INS else model
    if type(model) in BY_CLASS:
        assert type(loaded) is type(model), where
        mapping = BY_CLASS[type(model)]
        for _, name in mapping.attributes:
            if hasattr(model, name):
                assert_equal_throughout(getattr(loaded, name), getattr(model, name), f"{where}.{name}")
    elif isinstance(model, list | tuple):
        for ours, theirs in zip(loaded, model, strict=True):
            assert_equal_throughout(ours, theirs, where)
    elif isinstance(model, pd.Index):
        assert (list(loaded), loaded.dtype, loaded.name) == (list(model), model.dtype, model.name), where
    else:
        np.testing.assert_equal(loaded, model, err_msg=where)


def assert_all_is_saved(model, path):
    assert undeclared(model) == set(), "Add a field to the schema, or declare it transient in records.py."
    model.save(path, keep_learning=True)
    assert_equal_throughout(ek.load(path), model)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_fitted])
def test_every_attribute_is_saved_or_declared_transient(name, tmp_path):
    model = made(CASES[name])
    assert_all_is_saved(model, tmp_path / "model.ekm")
    results(model, CASES[name])  # which updates it, and lets it learn
    assert_all_is_saved(model, tmp_path / "model.ekm")


def test_so_it_is_with_tiers_changes_of_level_timetables_and_a_backlog(tmp_path):
    rows = np.arange(400)
    stepped = pd.Series(10 + np.sin(rows**2.0) + 30 * (rows > 330))
    hours = pd.date_range("2024-01-01", periods=24 * 30, freq="h")
    open_hours = hours[(hours.hour > 8) & (hours.hour < 15)]
    months = pd.date_range("2020-01-01", periods=50, freq="MS")
    linear = ek.Forecaster(ek.Delays(2), alpha=0.1)
    with warnings.catch_warnings(action="ignore"):  # of naive forecasts
        models = [
            ek.Forecaster(ek.Delays(2)).fit(FRAME.assign(b=FRAME["b"].where(T > 60))),
            ek.AutoForecaster(4, effort="quick", verbose=False).fit(stepped[:390]).update(stepped[390:]),
            ek.Adjusted(linear).fit(pd.Series(np.sin(np.arange(len(open_hours))), open_hours)),
            ek.Adjusted().fit(pd.Series(NOISE, months.union(months + pd.Timedelta(days=14)))),
            ek.Forecaster(ek.Reservoir(200), alpha=0.1).fit(stepped[:320]).partial_fit(stepped[320:322]),
            ek.Regressor(ek.Reservoir(200), alpha=0.1).fit(np.sin(rows), stepped).partial_fit([0.5], [40.0]),
        ]
    for model in models:
        assert_all_is_saved(model, tmp_path / "model.ekm")


def test_an_undeclared_attribute_is_noticed():
    model = made(CASES["learning-adjusted"])
    model.forecaster_.novelty_ = 1
    assert undeclared(model) == {"Forecaster.novelty_"}


def test_every_public_estimator_has_a_record():
    assert {kind for kind in PUBLIC if inspect.isclass(kind) and issubclass(kind, Saveable)} <= set(BY_CLASS)


@pytest.mark.parametrize("kind", BY_CLASS, ids=lambda kind: kind.__name__)
def test_a_mapping_covers_its_class(kind):
    mapping = BY_CLASS[kind]
    if issubclass(kind, BaseEstimator):
        assert {name for _, name in mapping.parameters} == set(inspect.signature(kind).parameters) - {"device"}
    else:
        names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else kind._fields
        assert declared(mapping) == set(names)


def test_every_type_in_the_schema_is_defined():
    for record in RECORDS.values():
        for field in record.fields:
            names = alternatives(field.type.replace("list of ", ""))
            assert names <= PLAIN_TYPES | set(RECORDS), field


def test_the_manual_has_the_schema():
    assert write_file_format.PAGE.read_text(encoding="utf-8") == write_file_format.page(), "Run that script."
