"""Choose a model's memory and regularisation, since the command line cannot know how noisy a file is."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from .._forecaster import Forecaster
from .._reservoir import Reservoir
from .._scaling import mean_and_spread

# Noise and ridge each steady a closed loop. Clean data wants neither, and measured data needs some.
_NOISES, _ALPHAS, _LEAKS = [0.0, 0.03, 0.2], [1e-7, 1e-4, 1e-2, 1.0], [1.0, 0.4, 0.15]
_MOST_ROWS, _HORIZON, _ORIGINS, _HISTORY = 4000, 60, 24, 150


def steadied(model: Forecaster, y: Any, known: Any) -> Forecaster:
    """The model with the settings whose forecasts were best on the last fifth of the recent rows."""
    y = y.to_numpy()[-_MOST_ROWS:]
    split = len(y) - len(y) // 5
    horizon = min(_HORIZON, (len(y) - split) // 2)
    cuts = np.unique(np.linspace(split, len(y) - horizon, _ORIGINS).astype(int))[:, None]
    before, after = cuts + np.arange(-min(_HISTORY, split), 0), cuts + np.arange(horizon)
    trained = past = future = None
    if known is not None:
        known = known.interpolate(limit_direction="both").to_numpy()[-_MOST_ROWS:]
        trained, past, future = known[:split], known[before], known[after]
    spread, judged = mean_and_spread(y)[1], ~np.isnan(y[after])

    def loss(candidate: Forecaster) -> float:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*blew up")
            errors = candidate.forecast(horizon, future, history=y[before], history_X=past) - y[after]
        squares = np.where(judged, errors / np.where(spread > 0, spread, 1), 0) ** 2
        return float(np.nan_to_num(np.log(squares.mean((0, 2)) + 1e-12).mean(), nan=np.inf))

    grid = {"noise": _NOISES} | ({"features__leak_rate": _LEAKS} if isinstance(model.features, Reservoir) else {})
    try:
        paths = (
            clone(model).set_params(**each).fit_path(y[:split], trained, alphas=_ALPHAS) for each in ParameterGrid(grid)
        )
        return clone(min((candidate for path in paths for candidate in path), key=loss))
    except ValueError:  # too few rows are left to hold any out; a real fault shows in the fit on all
        return model
