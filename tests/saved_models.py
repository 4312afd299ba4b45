"""One small model for each part of the file format.

`python tests/saved_models.py` writes them, with their forecasts, to the folder of the current format
version. Run it once, when that version is released; the files of older versions stay for good.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

import echokern as ek

FOLDER = Path(__file__).parent / "models"
T = np.arange(90)
Y = pd.DataFrame(
    {"a": np.sin(0.3 * T), "=b": np.cos(0.2 * T)}, pd.date_range("2024-03-28", periods=90, freq="h", tz="Europe/Paris")
)
X = pd.DataFrame({"x": np.sin(T**2.0), "shift": np.where(T % 3, "day", "night")}, Y.index)
SETTINGS = {
    "hadamard": {"features": ek.Reservoir(8, activation="fourier"), "noise": 0.01},
    "dense": {"features": ek.Reservoir(6, weights="dense", leak_rate=0.5), "alpha": 0, "stride": 2},
    "sparse": {"features": ek.Reservoir(100, weights="sparse", connections=2), "standardize": False},
    "kernel": {"features": ek.RecurrentKernel("relu", leak_rate=0.99), "alpha": 0.01},
    "landmarks": {"features": ek.RecurrentKernel(landmarks=5), "input_weight": 0},
    "direct": {"features": ek.Delays(2, degree=2), "strategy": "direct", "horizon": 4, "alpha": 0.1},
}


COMPOSED = {
    "auto": ek.AutoForecaster(4, effort="quick", models=["delays"]),
    "ensemble": ek.Ensemble(
        [
            ek.Adjusted(ek.Forecaster(ek.Reservoir(5)), log=True, seasons=[20.9, 6], season_rate=0.1, drift=0.5),
            ek.Forecaster(ek.Delays(2, degree=2, mix_lags=False), components=1, alpha=0.1),
        ]
    ),
}
COMPOSED["local"] = ek.LocalForecaster(ek.Deep([ek.Reservoir(4), ek.Delays(2)]), halo=1, alpha=0.1)
SUPERVISED = {
    "regressor": ek.Regressor(ek.Parallel([ek.Reservoir(weights=sparse.eye_array(9, k=1))]), forgetting=0.99),
    "classifier": ek.Classifier(ek.Reservoir(weights=[[0, 0.5], [0.5, 0]], bias=0.1)),
}
NAMES = [*SETTINGS, *COMPOSED, *SUPERVISED]


def fitted(name, **others):
    if name == "regressor":
        return clone(SUPERVISED[name]).fit(X[["x"]], Y.mask(Y > 0.9))
    if name == "classifier":
        return clone(SUPERVISED[name]).fit([Y[:9], Y[9:30], Y[30:50], Y[50:]], ["=a", "b", "b", "=a"])
    if name in COMPOSED:
        return clone(COMPOSED[name]).fit(Y[:70], X).calibrate(4, Y, X).update(Y[70:75], X)
    return ek.Forecaster(**SETTINGS[name] | others).fit(Y[:70], X).update(Y[70:75], X)


def outcomes(model):
    """A prediction, any interval, and another prediction after learning more."""
    if isinstance(model, ek.Classifier):
        return model.predict_proba([Y[:20], Y[40:]]).tolist()
    if isinstance(model, ek.Regressor):
        return [model.predict(X[:4]).to_numpy().tolist(), model.partial_fit(X, Y).predict(X[:4]).to_numpy().tolist()]
    results = [model.forecast(4, X), *(model.forecast_interval(4, X) if model.calibrated_horizon_ else ())]
    return [each.to_numpy().tolist() for each in (*results, model.partial_fit(Y[75:85], X).forecast(4, X))]


if __name__ == "__main__":
    from echokern._persistence.archive import VERSION

    folder = FOLDER / f"version-{VERSION}"
    folder.mkdir(parents=True)
    for name in NAMES:
        fitted(name).save(folder / f"{name}.ekm", keep_learning=True)
    (folder / "outcomes.json").write_text(json.dumps({name: outcomes(fitted(name)) for name in NAMES}) + "\n")
