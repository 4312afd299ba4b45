"""Models in a few words."""

from typing import Any

import numpy as np

from .._features.delays import Delays
from .._features.reservoir import Reservoir
from .._forecasting.adjusted import Adjusted
from .naive import naive_forecasters
from .trials import Trial

_VARIED = (
    *("log", "level_rate", "slope_rate", "season_rate", "drift", "components", "lags", "degree", "mix_lags", "n_units"),
    *("spectral_radius", "input_scale", "bias_scale", "leak_rate", "input_weight", "noise", "alpha"),
)


def _adjustment(model: Adjusted) -> str:
    seasons = " and ".join(", ".join(f"{season:.5g}" for season in model.seasons).rsplit(", ", 1))
    parts = {
        "a logarithm": np.any(model.log),
        f"seasons of {seasons} rows" if len(model.seasons) > 1 else f"a season of {seasons} rows": seasons,
        "a trend": model.drift or model.slope_rate,
        "a moving level": model.level_rate and not (model.drift or model.slope_rate),
    }
    return ", ".join(words for words, present in parts.items() if present) or "the mean"


def describe_blend(chosen: dict[Trial, float]) -> str:
    leader = max(chosen, key=chosen.__getitem__)
    if len(chosen) == 1:
        return describe(leader.fitted)
    share = chosen[leader] / sum(chosen.values())
    return f"a blend of {len(chosen)} models, led by {describe(leader.fitted)} ({share:.0%})"


def describe(model: Any) -> str:
    if isinstance(model, Adjusted):
        for name, naive in naive_forecasters(list(model.seasons)):
            if naive.get_params() == model.get_params():
                return f"the {name} forecast"
        return f"{describe(model.forecaster) if model.forecaster else 'smoothing'} with {_adjustment(model)}"
    features, on = model.features, f" on {model.components} components" if model.components else ""
    if isinstance(features, Delays):
        return f"{features.lags} lag{'s' * (features.lags > 1)} at degree {features.degree}{on}"
    return (f"a reservoir of {features.n_units:,} units" if isinstance(features, Reservoir) else "a kernel") + on


def settings_of(model: Any) -> dict[str, Any]:
    """The settings that the search varies, for a row of the table of trials."""
    found = {name.rpartition("__")[2]: value for name, value in model.get_params().items()}
    inner = model.forecaster_ if isinstance(model, Adjusted) else model
    return {name: found[name] for name in _VARIED if name in found} | ({"solver": inner.solver_} if inner else {})
