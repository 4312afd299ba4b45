"""One small model for each part of the file format.

`python tests/saved_models.py` writes them, with their forecasts, to the folder of the current format
version. Run it once when that version is new; the files of older versions stay for good.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import echokern as ek

FOLDER = Path(__file__).parent / "models"
T = np.arange(90)
Y = pd.DataFrame(
    {"a": np.sin(0.3 * T), "=b": np.cos(0.2 * T)}, pd.date_range("2024-03-28", periods=90, freq="h", tz="Europe/Paris")
)
X = pd.DataFrame({"x": np.sin(T**2.0)}, Y.index)
SETTINGS = {
    "hadamard": {"features": ek.Reservoir(8, activation="fourier"), "noise": 0.01},
    "dense": {"features": ek.Reservoir(6, weights="dense", leak_rate=0.5), "alpha": 0, "stride": 2},
    "sparse": {"features": ek.Reservoir(100, weights="sparse", connections=2), "standardize": False},
    "kernel": {"features": ek.RecurrentKernel("relu", leak_rate=0.99), "alpha": 0.01},
    "landmarks": {"features": ek.RecurrentKernel(landmarks=5), "input_weight": 0},
    "direct": {"features": ek.Delays(2, degree=2), "strategy": "direct", "horizon": 4, "alpha": 0.1},
}


def fitted(name, **others):
    return ek.Forecaster(**SETTINGS[name] | others).fit(Y[:70], X).update(Y[70:75], X)


def outcomes(model):
    """A forecast, and another after learning more."""
    return [model.forecast(4, X).to_numpy().tolist(), model.partial_fit(Y[75:85], X).forecast(4, X).to_numpy().tolist()]


if __name__ == "__main__":
    from echokern._files.models import VERSION

    folder = FOLDER / f"version-{VERSION}"
    folder.mkdir(parents=True)
    for name in SETTINGS:
        fitted(name).save(folder / f"{name}.ekm", keep_learning=True)
    (folder / "outcomes.json").write_text(json.dumps({name: outcomes(fitted(name)) for name in SETTINGS}) + "\n")
