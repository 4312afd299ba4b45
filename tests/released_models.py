"""A wide set of small models as echokern 0.1.0 saved and pickled them, and what they did there.

The files were made once, with that version on the path: `python tests/released_models.py`. They never change.
The tests take the data from here, and ask the loaded models the same questions.
"""

import copy
import json
import pickle
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import echokern as ek

FILES = Path(__file__).parent / "models" / "version-1"
PICKLES = Path(__file__).parent / "models" / "pickles-0.1.0"
N_ROWS = 100
N_FITTED = 70
HORIZON = 4


class Case(NamedTuple):
    model: Any
    y: Any
    X: Any = None
    keep_learning: bool = True
    is_fitted: bool = True
    as_several: bool = False  # whether it is fitted on two series


T = np.arange(N_ROWS)
NOISE = np.sin(T**2.0)
WAVES = np.column_stack([np.sin(0.3 * T), np.cos(0.2 * T)]) + 0.02 * NOISE[:, None]
WAVE = WAVES[:, 0]
FIELD = np.sin(0.3 * T[:, None] + np.arange(6)) + 0.02 * NOISE[:, None]
DAYS = pd.date_range("2024-01-01", periods=N_ROWS)
FRAME = pd.DataFrame(WAVES, DAYS, ["a", "b"])
INPUTS = pd.DataFrame({"x": NOISE, "shift": np.where(T % 3, "day", "night"), "code": pd.Categorical(T % 2)}, DAYS)
RESTING = pd.DataFrame({"sun": np.maximum(np.sin(T * np.pi / 6 + 4.5) + 0.1 * NOISE, 0), "b": WAVES[:, 1]}, DAYS)
WEEKLY = pd.Series(20 + 0.2 * T + 5 * (T % 7 == 0) + 0.3 * NOISE, DAYS, name="sales")
GAPS = FRAME.mask(np.isin(T, [20, 21, 45, 69, 72, 80])[:, None] & [True, False])
LINEAR = ek.Forecaster(ek.Delays(2), alpha=0.01)
SMALL = ek.Reservoir(6)


def dates(freq, start="2024-01-01", **options):
    return pd.date_range(start, periods=N_ROWS, freq=freq, **options)


INDEXES = {
    "range": pd.RangeIndex(N_ROWS, name="step"),
    "range-by-5": pd.RangeIndex(10, 10 + 5 * N_ROWS, 5),
    "years": pd.Index(1900 + T, name="year"),
    "floats": pd.Index(0.1 * T),
    "integer-dates": pd.Index(DAYS.strftime("%Y%m%d").astype(int)),
    "text-dates": pd.Index(DAYS.strftime("%Y-%m-%d")),
    "text-offsets": pd.Index(dates("h").strftime("%Y-%m-%dT%H:%M+05:30")),
    "text": pd.Index([f"row {row}" for row in T]),
    "durations": pd.timedelta_range(0, periods=N_ROWS, freq="250ms"),
    "nanoseconds": dates("3us", "2024-01-01 00:00:00.000000007", unit="ns"),
    "seconds": dates("15min", unit="s"),
    "utc": dates("h", tz="UTC"),
    "clock-change": dates("h", "2024-03-28", tz="Europe/Paris"),
    "local-days": dates("D", "2024-01-15", tz="America/New_York"),
    "weekdays": dates("B"),
    "weeks": dates("W-WED"),
    "month-starts": dates("MS"),
    "month-ends": dates("ME"),
    "mid-months": dates("MS") + pd.Timedelta(days=14),
    "quarters": dates("QE"),
    "last-working-days": dates("BME"),
    "half-months": dates("SMS"),
    "business-hours": dates("bh"),
    "third-fridays": dates("WOM-3FRI"),
    "periods-month": pd.period_range("2010-01", periods=N_ROWS, freq="M"),
    "periods-fiscal": pd.period_range("2000Q1", periods=N_ROWS, freq="Q-MAR"),
}
FEATURE_MAPS = {
    "reservoir": SMALL,
    "redraw": ek.Reservoir(6, redraw=True),
    "given-weights": ek.Reservoir(weights=sparse.eye_array(5, k=1), input_weights=np.ones((5, 2)), bias=0.1),
    "kernel": ek.RecurrentKernel("tanh", landmarks=4),
    "delays": ek.Delays(2, degree=2, spacing=2),
    "parallel": ek.Parallel([SMALL, ek.Delays(2)]),
    "deep": ek.Deep([ek.Reservoir(4, weights="dense"), ek.Parallel([SMALL, ek.Delays(1)])]),
}
ESTIMATORS = {
    "forecaster": Case(ek.Forecaster(SMALL, noise=0.01), FRAME, INPUTS),
    "adjusted": Case(ek.Adjusted(LINEAR, log=True, seasons=(7,), season_rate=0.1), WEEKLY),
    "ensemble": Case(ek.Ensemble([LINEAR, ek.Adjusted()], [2, 1]), FRAME, INPUTS),
    "local": Case(ek.LocalForecaster(ek.Delays(1), shape=(2, 3), halo=1, periodic=[False, True], alpha=0.1), FIELD),
    "auto": Case(ek.AutoForecaster(HORIZON, effort="quick", models=["delays"], verbose=False), WEEKLY),
    "regressor": Case(ek.Regressor(SMALL), FRAME, INPUTS[["x"]]),
    "classifier": Case(ek.Classifier(SMALL), ["up", "down", "up", "down"], WAVES),
}


def auto(**settings):
    return ek.AutoForecaster(HORIZON, effort="quick", verbose=False, **settings)


CASES = {
    **{f"index-{name}": Case(LINEAR, pd.Series(WAVE, index, name="u")) for name, index in INDEXES.items()},
    **{f"map-{name}": Case(features, FRAME) for name, features in FEATURE_MAPS.items()},
    **{f"unfitted-map-{name}": Case(features, WAVES, is_fitted=False) for name, features in FEATURE_MAPS.items()},
    **{f"learning-{name}": case for name, case in ESTIMATORS.items() if name not in ("auto", "classifier")},
    **{f"lean-{name}": case._replace(keep_learning=False) for name, case in ESTIMATORS.items()},
    **{f"unfitted-{name}": case._replace(is_fitted=False) for name, case in ESTIMATORS.items()},
    "flat-array": Case(LINEAR, WAVE, NOISE),
    "float32": Case(ek.Forecaster(SMALL, dtype="float32", alpha=0.1), WAVES.astype("float32")),
    "float32-kernel": Case(ek.Forecaster(ek.RecurrentKernel(landmarks=4), dtype=np.float32, alpha=0.1), WAVES),
    "number-names": Case(LINEAR, pd.DataFrame(WAVES)),
    "tuple-names": Case(LINEAR, FRAME.set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), axis=1)),
    "gaps": Case(ek.Forecaster(SMALL, washout=3), GAPS, INPUTS),
    "gaps-adjusted": Case(ek.Adjusted(LINEAR, seasons=[7.5]), GAPS),
    "few-rows": Case(ek.Forecaster(ek.Delays(5, degree=2), washout=30, alpha=0.1), WAVES),
    "qr": Case(ek.Forecaster(SMALL, alpha=0), WAVES),
    "iterative": Case(ek.Forecaster(SMALL, solver="iterative", alpha=0.1), WAVES),
    "components": Case(ek.Forecaster(SMALL, components=2), FIELD),
    "direct": Case(ek.Forecaster(SMALL, strategy="direct", horizon=HORIZON), FRAME, INPUTS),
    "several": Case(ek.Forecaster(SMALL), WAVES, NOISE, as_several=True),
    "several-adjusted": Case(ek.Adjusted(LINEAR, seasons=[7]), WEEKLY, as_several=True),
    "smoothing": Case(ek.Adjusted(slope_rate=0.1, drift=0.5, seasons=[7]), WEEKLY),
    "seasons-clock-change": Case(ek.Adjusted(seasons=[24]), pd.Series(T % 24 + NOISE, INDEXES["clock-change"])),
    "local-shared": Case(ek.LocalForecaster(SMALL, halo=1, periodic=True, shared=True), FIELD, NOISE),
    "local-grid": Case(ESTIMATORS["local"].model, FIELD.reshape(-1, 2, 3)),
    "resting-forecaster": Case(LINEAR, RESTING),
    "resting-adjusted": Case(ek.Adjusted(LINEAR), RESTING),
    "resting-ensemble": Case(ek.Ensemble([ek.Adjusted(LINEAR), ek.Adjusted(seasons=[12])]), RESTING),
    "resting-mixed": Case(ek.Ensemble([ek.Adjusted(LINEAR), LINEAR]), RESTING),
    "auto-plain": Case(auto(models=["delays"], seasons=[]), WAVES),
    "auto-reservoir": Case(auto(models=["reservoir"]), WAVE, keep_learning=False),
    "auto-kernel": Case(auto(models=["kernel"]), WAVE),
    "auto-naive": Case(auto(), pd.Series(T % 7.0, DAYS)),
    "auto-seasonal": Case(auto(), WEEKLY, keep_learning=False),
    "auto-resting": Case(auto(models=["delays"]), RESTING, INPUTS),
    "auto-several": Case(auto(models=["delays"]), WAVES, as_several=True),
    "regressor-rows": Case(ek.Regressor(ek.RecurrentKernel(), alpha=0.1), WAVE, WAVES),
    "regressor-gaps": Case(ek.Regressor(ek.Delays(2), forgetting=0.98), GAPS, INPUTS[["x"]]),
    "regressor-several": Case(ek.Regressor(SMALL, input_weight=0), WAVES, NOISE, as_several=True),
    "classifier-numbers": Case(ek.Classifier(ek.Delays(2)), [3, 1, 3, 2], WAVE),
    "classifier-objects": Case(ek.Classifier(SMALL), pd.Series(["a", "b", "a", "b"], dtype=object), FRAME),
}
OPENING_HOURS = dates(pd.offsets.BusinessHour(start="08:00", end="14:00"))
PICKLED = {
    "readout": Case(ek.Forecaster(SMALL, readout=Ridge()), FRAME, INPUTS),
    "activation": Case(ek.Forecaster(ek.Reservoir(6, activation=np.sin), alpha=0.1), WAVES),
    "calendar": Case(ek.Adjusted(LINEAR), pd.Series(WAVE, OPENING_HOURS)),
    "pipeline": Case(make_pipeline(ek.Reservoir(6), Ridge()), WAVE, WAVES),
    **{name: CASES[name] for name in ("auto-resting", "learning-local", "regressor-rows", "regressor-gaps")},
    **{name: CASES[name] for name in ("map-deep", "map-given-weights", "classifier-objects", "unfitted-ensemble")},
}


def rows(values, begin, end):
    if values is None:
        return None
    return values.iloc[begin:end] if hasattr(values, "iloc") else values[begin:end]


def training_rows(values, as_several):
    if as_several and values is not None:
        return [rows(values, 0, 40), rows(values, 40, N_FITTED)]
    return rows(values, 0, N_FITTED)


def fit(model, case):
    y = training_rows(case.y, case.as_several) if not isinstance(model, ek.Classifier) else case.y
    X = training_rows(case.X, case.as_several)
    if isinstance(model, ek.Classifier):
        return model.fit([rows(case.X, begin, begin + 20) for begin in (0, 10, 21, 31)], y)
    if hasattr(model, "predict"):
        return model.fit(X, y)
    if hasattr(model, "transform"):
        return model.fit(y)
    model.fit(y, X)
    return model if model.calibrated_horizon_ else model.calibrate(HORIZON, case.y, case.X)


def results(model, case):
    """What a model answers, by the name of the question."""
    if isinstance(model, ek.Classifier):
        sequences = [rows(case.X, 50, 70), rows(case.X, 60, 90)]
        return {"probabilities": model.predict_proba(sequences), "classes": model.predict(sequences)}
    if hasattr(model, "predict"):
        return regressor_results(model, case)
    if hasattr(model, "transform"):
        return {"features": model.transform(rows(case.y, 0, 5))}
    return forecaster_results(model, case)


def regressor_results(model, case):
    found = {"predict": model.predict(rows(case.X, 0, 5))}
    if case.keep_learning and hasattr(model, "partial_fit"):
        model.partial_fit(rows(case.X, 70, 90), rows(case.y, 70, 90))
        found["partial_fit"] = model.predict(rows(case.X, 90, 95), follow=True)
    return found


def forecaster_results(model, case):
    def ahead(origin):
        return rows(case.X, origin, origin + HORIZON)

    history = {"history": rows(case.y, 0, 60), "history_X": rows(case.X, 0, 60)}
    found = {"history": model.forecast(HORIZON, ahead(60), **history)}
    if case.as_several:
        found["lower"], found["upper"] = model.forecast_interval(HORIZON, ahead(60), **history)
        model.partial_fit(rows(case.y, 70, 100), rows(case.X, 70, 100))
        return found | {"partial_fit": model.forecast(HORIZON, ahead(60), **history)}
    found["forecast"] = model.forecast(HORIZON, ahead(70))
    found["lower"], found["upper"] = model.forecast_interval(HORIZON, ahead(70))
    found["update"] = model.update(rows(case.y, 70, 75), rows(case.X, 70, 75)).forecast(HORIZON, ahead(75))
    if case.keep_learning:
        model.partial_fit(rows(case.y, 75, 90), rows(case.X, 75, 90))
        found["partial_fit"] = model.forecast(HORIZON, ahead(90))
    return found


def plain(result):
    labels = [str(label) for axis in getattr(result, "axes", ()) for label in (axis.name, *axis)]
    values = np.asarray(result)
    return {"values": values.tolist(), "labels": labels, "dtype": values.dtype.name if values.dtype.kind == "f" else ""}


def outcomes(model, case):
    """The results in JSON's terms. Of an unfitted model they are its settings, as a fit may differ by version."""
    if not case.is_fitted:
        return {"settings": {"values": " ".join(repr(model).split()), "labels": [], "dtype": ""}}
    return {question: plain(result) for question, result in results(copy.deepcopy(model), case).items()}


def made(case):
    with warnings.catch_warnings(action="ignore"):  # that a naive forecast was chosen
        return fit(clone(case.model), case) if case.is_fitted else case.model


def write(path, found):
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in found.items())
    with path.open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    found = {}
    for name, case in CASES.items():
        model = made(case)
        model.save(FILES / f"wide-{name}.ekm", keep_learning=case.keep_learning)
        found[name] = outcomes(ek.load(FILES / f"wide-{name}.ekm"), case)
        if isinstance(model, ek.AutoForecaster) and case.is_fitted:
            print(name, "chose", type(model.best_estimator_).__name__, model.summary_)
    write(FILES / "wide-outcomes.json", found)

    PICKLES.mkdir()
    models = {name: made(case) for name, case in PICKLED.items()}
    for name, model in models.items():
        (PICKLES / f"{name}.pkl").write_bytes(pickle.dumps(model))
    backtest = ek.backtest(LINEAR, FRAME, HORIZON)
    joblib.dump({"models": [models["readout"]], "backtest": backtest}, PICKLES / "several.joblib", compress=3)
    write(PICKLES / "outcomes.json", {name: outcomes(models[name], case) for name, case in PICKLED.items()})
    write(PICKLES / "versions.json", {"numpy": np.__version__, "pandas": pd.__version__})

    def softsign(z):
        return z / (1 + abs(z))

    softsign.__qualname__ = "softsign"  # as a function of a user's script, which no other program can import
    globals()["softsign"] = softsign
    model = ek.Reservoir(6, activation=softsign).fit(WAVES)
    (PICKLES / "script.pkl").write_bytes(pickle.dumps({"model": model, "features": model.transform(WAVES[:5])}))


if __name__ == "__main__":
    main()
